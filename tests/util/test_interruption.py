"""A run that is stopped, or fills the disk, leaves the earlier model and report whole."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gameproof._util.files import replacing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and file size limits")

# Each case is a fork, so that the libraries load once. A file size limit stops the write part of
# the way through, and the signal for that is answered with the one under test.
PROGRAM = """
import json, os, resource, signal, sys
from pathlib import Path
import pandas as pd
import gameproof as gp

model = gp.load(sys.argv[1])
rows = pd.DataFrame({"income": range(20), "job": ["fixed", "none"] * 10})
audit = gp.audit(model, rows, ["bad"] * 10 + ["good"] * 10, model.threat)
writers = {"model": lambda path: gp.save(model, path), "report": audit.to_html}
outcomes = {}
for output, write in writers.items():
    write(output)
    for stop in "full", "SIGINT", "SIGTERM", "SIGKILL":
        path = Path(f"{output}-{stop}", output)
        path.parent.mkdir()
        path.write_text("earlier")
        if not (child := os.fork()):
            signal.signal(signal.SIGINT, signal.default_int_handler)
            if stop != "full":
                signal.signal(signal.SIGXFSZ, lambda *_: signal.raise_signal(signal.Signals[stop]))
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
            status = 0
            try:
                write(path)
            except KeyboardInterrupt:
                status = 130
            except OSError as error:
                status = 2 if error.filename == str(path) else 1
            os._exit(status)
        outcomes[path.parent.name] = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
print(json.dumps(outcomes))
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stopped")
    command = [
        sys.executable,
        "-c",
        PROGRAM,
        Path(__file__).parents[1] / "released" / "version1.json",
    ]
    return folder, json.loads(subprocess.check_output(command, cwd=folder, timeout=300))


@pytest.mark.parametrize("output", ["model", "report"])
def test_earlier_output_stays_whole(runs, output):
    folder, statuses = runs
    ends = {"full": 2, "SIGINT": 130, "SIGTERM": -signal.SIGTERM, "SIGKILL": -signal.SIGKILL}
    for stop, status in ends.items():
        place = folder / f"{output}-{stop}"
        assert statuses[place.name] == status
        assert (place / output).read_text() == "earlier"
        # Only a process that dies at once leaves its draft, which shows how far it had come.
        drafts = [draft.stat().st_size for draft in place.glob(".*")]
        assert drafts == ([100] if status < 0 else [])


def test_a_fault_in_another_file_keeps_its_name(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"), replacing(tmp_path / "out"):
        (tmp_path / "absent").read_text()
    assert list(tmp_path.iterdir()) == []
