"""What the commands print."""

import json
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import gameproof as gp
from gameproof._util.errors import printable
from gameproof._util.progress import progress

if TYPE_CHECKING:
    from gameproof import Audit, Comparison, Monitoring


def say(*lines: str) -> None:
    """Progress and messages go to standard error, so that results can be piped."""
    print(*map(printable, lines), sep="\n", file=sys.stderr)


def command_line(*arguments: str | Path) -> str:
    """A command to copy and paste."""
    return "  gameproof " + shlex.join(
        a.as_posix() if isinstance(a, Path) else a for a in arguments
    )


def deliver(result: "Audit | Comparison | Monitoring", as_json: bool, report: Path | None) -> None:
    """Write the report first, so that a pipe closed early does not cost it."""
    if report is not None:
        with progress("Writing the report"):
            result.to_html(report)
    if as_json:
        figures = result.to_dict()
        audit = result["hardened"] if isinstance(result, gp.Comparison) else result
        if isinstance(audit, gp.Audit):
            with progress("Working out the details"):
                figures["details"] = audit.details.to_dict()
        print(json.dumps(figures, indent=2), flush=True)
    else:
        from gameproof.report.terminal import show

        show(result)
    if report is not None:
        say("", f"Wrote the report to {report}.")
