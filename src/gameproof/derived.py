"""Columns that are computed from two others, and so change when those do."""

import re
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gameproof.errors import InputError
from gameproof.table import Array

OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}


@dataclass(frozen=True)
class Formula:
    left: Hashable
    sign: str
    right: Hashable

    @classmethod
    def parse(cls, name: str, text: str) -> "Formula":
        """Spaces around the sign set it apart from one inside a column's name."""
        for pattern in (r"(?<!\s)\s+([-+*/])\s+", r"([-+*/])"):
            if len(parts := re.split(pattern, text.strip())) == 3 and parts[0] and parts[2]:
                return cls(parts[0].strip(), parts[1], parts[2].strip())
        raise InputError(
            f"The formula of {name!r} must be two columns around one of + - * /, such as "
            f'"Debt / Income", not {text!r:.60}.'
        )

    def __str__(self) -> str:
        return f"{self.left} {self.sign} {self.right}"

    def value(self, left: Array, right: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(OPERATIONS[self.sign](left, right))

    def span(self, left: Array, right: Array) -> Array:
        """Lowest, highest and whether it can be empty, from the same for each input."""
        ends, empty = right[:2], np.maximum(left[2], right[2])
        crosses = np.zeros(len(empty), bool)
        if self.sign == "/":
            crosses = (right[0] < 0) & (right[1] > 0)
            empty = np.maximum(empty, (right[0] <= 0) & (right[1] >= 0))
            ends = np.where(ends == 0, [[1e-300], [-1e-300]], ends)
        corners = self.value(np.clip(left[:2, None], -1e150, 1e150), np.clip(ends, -1e150, 1e150))
        low, high = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
        return np.array([np.where(crosses, -np.inf, low), np.where(crosses, np.inf, high), empty])


def affected(
    formulas: Mapping[Any, Formula], changeable: Collection[Hashable]
) -> dict[Any, Formula]:
    """The formulas that a change can reach, each after those that it reads."""
    found: dict[Any, Formula] = {}
    waiting = dict(formulas)
    while waiting:
        ready = [n for n, f in waiting.items() if f.left not in waiting and f.right not in waiting]
        if not ready:
            raise InputError(f"The derived column {next(iter(waiting))!r} depends on itself.")
        for name in ready:
            formula = waiting.pop(name)
            if any(c in changeable or c in found for c in (formula.left, formula.right)):
                found[name] = formula
    return found
