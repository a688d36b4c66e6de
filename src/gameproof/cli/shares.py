"""Read a share as people type it."""

import re

from gameproof._util.errors import InputError, quoted

_SHARE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(%?)\s*")


def share_of(text: str | None, option: str, one_is_all: bool = False) -> float | None:
    """From "0.05" or "5%". A bare 1 is refused like a bare 5, since it is as likely to mean 1%.

    `one_is_all` takes it as 100%, for an option where that errs on the safe side.
    """
    if text is None:
        return None
    if not (match := _SHARE.fullmatch(text)):
        raise InputError(f"{option} takes a share such as 0.05 or 5%, not {quoted(text)}.")
    number, is_percent = match.groups()
    if one_is_all and not is_percent and float(number) == 1:
        return 1.0
    share = float(f"{number}e-2")  # exact, which dividing by 100 is not
    if share > 1:
        raise InputError(f"{option} takes a share of at most 100%, not {quoted(text)}.")
    if not is_percent and float(number) >= 1:
        raise InputError(
            f"{option} takes a share. For {number} in 100, write {number}% or {share}."
        )
    return share if is_percent else float(number)
