"""Fixtures shared by all tests."""

import os
import shlex
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from gameproof.cli import main


@pytest.fixture(autouse=True)
def _seeded():
    """An estimator without a `random_state` draws from NumPy's global generator."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture(scope="session")
def data_folder():
    """The folder of public data sets, which are not part of the repository."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("GAMEPROOF_DATA", default))
    if not (folder / "credit.csv").is_file():
        pytest.skip("the public data is absent; name its folder in GAMEPROOF_DATA")
    return folder


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in this process and in an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    # A shell starts background jobs with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)

    def run(command, status=0):
        monkeypatch.setattr(sys, "argv", ["gameproof", *shlex.split(command)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    yield run
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def workers():
    """A Dask cluster of two processes on loopback. Its users share the xdist group "cluster"."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="3GB",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster
