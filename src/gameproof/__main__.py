"""The process of the `gameproof` command, and of `python -m gameproof`."""

import gc
import os
import sys

from gameproof._util.startup import INTERRUPTED, loading


def run() -> None:
    # OpenBLAS's idle threads would spin for a tenth of a second each, beside the imports.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    try:
        with loading():
            from gameproof.cli import main
        main()
    except KeyboardInterrupt:  # outside a command, where Typer does not catch it
        sys.exit(INTERRUPTED)
    finally:
        gc.freeze()  # or Python would search every object on its way out


if __name__ == "__main__":
    run()
