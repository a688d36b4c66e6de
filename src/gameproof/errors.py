"""The exceptions, and the wording shared by their messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The data, threat or model cannot be used. The message names the cause and a remedy."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def nearest(name: object, known: Iterable[object], cutoff: float = 0.6) -> object | None:
    """The known name that `name` most likely misspells."""
    by_spelling = {str(option).casefold(): option for option in known}
    close = get_close_matches(str(name).casefold(), by_spelling, n=1, cutoff=cutoff)
    return by_spelling[close[0]] if close else None


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    known = list(known)
    close = nearest(name, known)
    return f"Choose from {listing(known)}." if close is None else f"Did you mean {close!r}?"


class NotExact(Exception):
    """No exact search fits this model and cost. The message says why, as a clause."""
