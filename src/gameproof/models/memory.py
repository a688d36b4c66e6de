"""Lets a series of audits read each model and its rows once."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from gameproof.data.table import Table

T = TypeVar("T")

_notes: ContextVar[dict[tuple[int, int], dict[Hashable, Any]]] = ContextVar("notes")


@contextmanager
def remembering(pairs: Iterable[tuple[Any, Table]]) -> Iterator[None]:
    """Keep what is learnt about each of these models on its table. Neither may change meanwhile."""
    pairs = list(pairs)  # kept alive, so that no other object gets their ids
    token = _notes.set({(id(model), id(table)): {} for model, table in pairs})
    try:
        yield
    finally:
        _notes.reset(token)


def recall(model: Any, table: Table, question: Hashable, answer: Callable[[], T]) -> T:
    """The earlier answer if there is one, so callers must not write to it."""
    notes = _notes.get({}).get((id(model), id(table)), {})
    if question not in notes:
        notes[question] = answer()
    known: T = notes[question]
    return known
