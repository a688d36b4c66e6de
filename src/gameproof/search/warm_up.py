"""Compile the knapsack on another core during a first run. It passes through Numba's disk cache."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

import numpy as np

from gameproof._util.compiled import exit_between_writes, is_missing_on_disk
from gameproof._util.progress import progress
from gameproof._util.startup import loading
from gameproof._util.threads import has_spare_core
from gameproof.search import knapsack
from gameproof.threat.costs.rules import price_changes

# Arguments without rows or columns. Only their types matter.
_FLOATS, _INTS = np.empty(0), np.empty(0, np.int64)
_MATRIX, _PAIRS = np.empty((0, 0)), np.empty((0, 2), np.int64)


@contextmanager
def compiling_search() -> Iterator[None]:
    """Around work that needs no search. If the child fails, the first search compiles as usual."""
    with loading():
        is_needed = is_missing_on_disk(knapsack._solve) and has_spare_core()
    if not is_needed:
        yield
        return
    line, quiet = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet) as child:
        yield
        with progress("Compiling, on the first run only"):
            _compile_pricing()
            child.wait()


def _compile_knapsack() -> None:
    moves = _MATRIX, _MATRIX, _PAIRS, _MATRIX, _INTS, _FLOATS
    score, question = (_FLOATS, _MATRIX, _INTS, _INTS), (_INTS, _FLOATS, _FLOATS, _FLOATS)
    knapsack.solve_rows(*moves, *score, *question, (0.0, 0.0, 0.0))


def _compile_pricing() -> None:
    fixed = np.empty((1, 0)), _INTS, _FLOATS, _PAIRS, _MATRIX, np.empty(1, bool), _MATRIX
    price_changes(*fixed, _INTS, _FLOATS, 0, _INTS, _FLOATS, _FLOATS)


def _exit_with_parent() -> None:
    os.read(0, 1)  # the pipe closes however the parent ends
    exit_between_writes()


if __name__ == "__main__":
    Thread(target=_exit_with_parent, daemon=True).start()
    _compile_knapsack()
    exit_between_writes()  # the parent need not wait for Python to clean up
