"""Run work on partitions, on the current Dask client's workers or else on local threads.

Partitions form a fixed number of groups, and a pass is one task per group. So a pass sends the
same few messages however many rows there are. The scheduler knows how each group was made, and
makes it again if its worker dies.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NoReturn, TypeVar, cast

import numpy as np
from dask.sizeof import sizeof
from dask.system import CPU_COUNT
from distributed import Client, default_client
from distributed.system import MEMORY_LIMIT

from gameproof._util.errors import InputError, NotInMemory
from gameproof._util.threads import map_threads
from gameproof.data.dask.graphs import Piece, Recipe, computed, recipes
from gameproof.data.partitions import added

R = TypeVar("R")
_Source = Recipe | tuple[Piece, ...]  # a partition's rows and columns, or how to compute them
_Step = Callable[[int, Any], object]  # from a partition's number and value to its next value
_GROUPS_PER_THREAD = 2
_HEADROOM = 4  # the raw rows, the encoded ones and their moves, in multiples of the first
_SPILLS_AT = 0.6  # of a worker's memory limit, by Dask's default


@dataclass(frozen=True)
class _Group:
    """Each loader makes a partition, or None if it has no rows. `steps` are still to be done."""

    loaders: Mapping[int, Callable[[], object]]
    steps: tuple[_Step, ...] = ()
    size: int = 0

    def __sizeof__(self) -> int:
        """Dask weighs this before it moves or spills a group."""
        return self.size

    def values(self, steps: tuple[_Step, ...]) -> Iterator[tuple[int, object]]:
        """The number of each partition that has rows, and its value after these further steps."""
        for index, load in self.loaders.items():
            value = load()
            try:
                for step in self.steps + steps:
                    value = None if value is None else step(index, value)
            except InputError as error:
                raise error.in_partition(index) from None
            if value is not None:
                yield index, value


@dataclass(frozen=True)
class DaskPartitions:
    """`Partitions` that are read again for each pass, unless they are held in `size` bytes."""

    groups: list[Any]  # futures of them, if there is a client
    client: Client | None
    steps: tuple[_Step, ...] = ()
    size: int | None = None

    @classmethod
    def of(cls, X: object, *columns: object) -> "DaskPartitions":
        """Each value is the partition's number, its rows, and its piece of each column."""
        try:
            client = default_client()
        except ValueError:
            client = None
        alone = recipes(X, list(columns))
        sources: Sequence[_Source] = alone or computed(X, list(columns), client)
        rows = list(enumerate(sources))
        count = len(rows)  # Dask holds and spills such partitions one by one
        if alone:
            threads = sum(client.nthreads().values()) if client else CPU_COUNT
            count = min(count, _GROUPS_PER_THREAD * max(threads, 1))
        bounds = np.linspace(0, len(rows), count + 1).round().astype(int)
        bundles = [rows[start:stop] for start, stop in pairwise(bounds)]
        run = partial(client.submit, _grouped, pure=False) if client else _grouped
        return cls([run(bundle) for bundle in bundles], client)

    def map(self, work: Callable[..., object], *args: object) -> "DaskPartitions":
        return replace(self, steps=(*self.steps, partial(_apply, work, args)))

    def map_each(
        self, work: Callable[..., object], own: Mapping[int, object], *args: object
    ) -> "DaskPartitions":
        """As `map`, with the partition's entry of `own` as the first argument after its value."""
        return replace(self, steps=(*self.steps, partial(_apply_each, work, own, args)))

    def gather(self, work: Callable[..., R]) -> dict[int, R]:
        """What `work` returns for each partition that has rows, by the partition's number."""
        return self.map(work)._reduce(_by_number) or {}

    def map_reduce(self, work: Callable[..., R], *args: object) -> R:
        return cast(R, self.map(work, *args)._reduce())

    def _reduce(self, *steps: _Step) -> Any:
        sums = self._run(partial(_total, steps=self.steps + steps))
        sums = self.client.gather(sums) if self.client else sums
        found = [each for each in sums if each is not None]
        return reduce(added, found) if found else None

    def persist(self) -> "DaskPartitions":
        """Even where the partitions do not fit, their steps then need not be sent again."""
        size = self.size and self.size // len(self.groups)
        return replace(
            self, groups=self._run(partial(_persisted, steps=self.steps, size=size)), steps=()
        )

    @property
    def single(self) -> NoReturn:
        not_in_memory(self)

    def held_if_room(self, size: int) -> "DaskPartitions":
        """For partitions that take `size` bytes as they are read."""
        spare = MEMORY_LIMIT / 4
        if self.client is not None:
            workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
            spare = sum(_SPILLS_AT * w["memory_limit"] - w["metrics"]["memory"] for w in workers)
        return replace(self, size=size if _HEADROOM * size < spare else None)

    def _run(self, work: Callable[[_Group], object]) -> list[Any]:
        if self.client is None:
            with warnings.catch_warnings():  # threads that filter them can leave a filter behind
                return map_threads(work, self.groups)
        return list(self.client.map(work, self.groups, pure=False))


def not_in_memory(_: object) -> NoReturn:
    """The getter of any property that needs all rows."""
    raise NotInMemory(
        "This needs all rows in memory, but they are read in partitions. Use a linear learner "
        "with its default solver, or give the rows as one file or in memory."
    )


def _apply(work: Callable[..., R], args: tuple[object, ...], number: int, value: object) -> R:
    return work(value, *args)


def _apply_each(
    work: Callable[..., R],
    own: Mapping[int, object],
    args: tuple[object, ...],
    number: int,
    value: object,
) -> R:
    return work(value, own[number], *args)


def _by_number(number: int, value: R) -> dict[int, R]:
    return {number: value}


@dataclass(frozen=True)
class _Ready:
    value: object

    def __call__(self) -> object:
        return self.value


def _grouped(rows: list[tuple[int, _Source]]) -> _Group:
    loaders = {index: partial(_loaded, index, source) for index, source in rows}
    return _Group(loaders, size=sum(sizeof(source) for _, source in rows))


def _loaded(index: int, source: _Source) -> tuple[object, ...] | None:
    rows, *columns = source() if isinstance(source, Recipe) else source
    is_empty = not any(each.shape[0] for each in (rows, *columns))
    return None if is_empty else (index, rows, *columns)


def _total(group: _Group, steps: tuple[_Step, ...]) -> object:
    total = None
    for _, result in group.values(steps):
        total = result if total is None else added(total, result)
    return total


def _persisted(group: _Group, steps: tuple[_Step, ...], size: int | None) -> _Group:
    if size is None:
        return replace(group, steps=group.steps + steps)
    return _Group({index: _Ready(value) for index, value in group.values(steps)}, size=size)
