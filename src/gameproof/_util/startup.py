"""What a command does while it loads its libraries, which is most of a short run."""

import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from gameproof._util.garbage import collector_paused

INTERRUPTED = 128 + signal.SIGINT  # as an exit status


@contextmanager
def loading() -> Iterator[None]:
    """Around a command's imports, before it has written anything.

    Modules stay for good, so the garbage collector need not search them, now or later. Ctrl-C ends
    the process at once: a library that is half loaded would lose the exception, or call it damage.
    """
    known, on_interrupt = len(sys.modules), signal.getsignal(signal.SIGINT)
    if on_interrupt is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda number, frame: os._exit(INTERRUPTED))
    with collector_paused():
        try:
            yield
        finally:
            if len(sys.modules) > known:
                gc.freeze()
            signal.signal(signal.SIGINT, on_interrupt)
