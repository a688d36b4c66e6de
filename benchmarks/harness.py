"""What all benchmarks share: settings, the clock, the memory gauge and the table."""

import inspect
import os
import platform
import time
import tracemalloc
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from gameproof.models.adapters import lightgbm
from gameproof.search import forests
from gameproof.threat.followers import survey


class Skipped(Exception):
    """A benchmark lacks its peer or its data."""


@dataclass(frozen=True)
class Settings:
    data: Path | None
    size: float
    only: tuple[str, ...] = ()

    def wants(self, line):
        """Whether a line's name has all the words of one of the `only` phrases."""
        words = set(line.split())
        return not self.only or any(words.issuperset(phrase.split()) for phrase in self.only)

    def rows(self, full):
        return max(1000, round(full * self.size))

    def file(self, name):
        if self.data is None or not (self.data / name).is_file():
            raise Skipped(f"needs {name}; name the folder that holds it with --data")
        return self.data / name


def peer(module):
    try:
        return import_module(module)
    except ImportError as error:
        raise Skipped(f"{error}; run pip install -r benchmarks/requirements.txt") from error


def forget():
    """Empty gameproof's caches, so that a repeated call does the work of a first one."""
    for cache in survey._known, forests._GRIDS, lightgbm._FORESTS:
        cache.__init__(cache._most, cache._size)


def once(call, *arguments):
    forget()
    start = time.perf_counter()
    result = call(*arguments)
    return time.perf_counter() - start, result


def timed(call, before=forget):
    """The least time of at least three calls that fill a second, and the last result.

    Taking the least leaves out compilation and late imports, for gameproof and its peers alike.
    """
    times = []
    while len(times) < 3 or sum(times[1:]) < 1:
        before()
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def allocated(call):
    """The most bytes that the call holds at once.

    Counts what Python, NumPy and Numba allocate. Arrow's buffers would escape it, so the
    generated tables hold categories rather than Arrow strings.
    """
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def peak_memory(call, data):
    """The data plus the most that the call holds at once, as a multiple of the data."""
    size = data.memory_usage(deep=True).sum() if isinstance(data, pd.DataFrame) else data.nbytes
    return times(1 + allocated(call) / size)


def times(ratio):
    return f"{ratio:,.0f}x" if ratio >= 20 else f"{ratio:.2f}x"


def duration(seconds):
    for unit, factor in [("s", 1), ("ms", 1e3), ("µs", 1e6)]:
        if seconds * factor >= 1:
            return f"{seconds * factor:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def markdown(caption, rows):
    """A caption and a table, from dicts with the same keys."""
    lines = [list(rows[0]), ["---"] * len(rows[0])]
    lines += [[f"{v:.3f}" if isinstance(v, float) else str(v) for v in r.values()] for r in rows]
    return "\n".join([inspect.cleandoc(caption), "", *(f"| {' | '.join(r)} |" for r in lines)])


def machine():
    packages = ", ".join(f"{p} {version(p)}" for p in ["gameproof", "numpy", "scikit-learn"])
    system = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    return f"{system}; Python {platform.python_version()}, {packages}."
