"""Figures as plain phrases. All return plain text, which the template escapes."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gameproof.data.labels import MISTAKES
from gameproof.evaluation import Audit
from gameproof.evaluation.snapshot import Assumptions
from gameproof.threat.costs.column import ColumnPrice

MODELS = {
    "model": "This model",
    "hardened": "Hardened",
    "plain": "Plain",
    "retuned": "Plain, threshold retuned",
    "unchangeable": "Unchangeable columns only",
}


def percent(share: float) -> str:
    """Rounding never turns a few into none, or nearly all into all."""
    if 1e-9 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 - 1e-9 else f"{share:.1%}"


def points(change: float) -> str:
    return "none" if abs(change) < 0.0005 else f"{100 * change:+.1f}".replace("-", "\N{MINUS SIGN}")


def number(value: float, digits: int = 4) -> str:
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:,.{digits}g}"


def notes(audit: Audit) -> list[str]:
    unproven = (
        f"{audit.unproven:,} of {audit.rows:,} rows are unproven: they may have a way in that was "
        "not found. The floor lets those cheaters in. Under the attacks found, accuracy is "
        f"{percent(audit.accuracy['cheaters'])}."
    )
    rest = audit.notes[audit.on_training_rows :]  # that note stands above the headline
    return [unproven, *rest] if audit.unproven and audit.exact_search else rest


def move(cell: Mapping[str, Any], is_text: bool = False) -> tuple[str, str]:
    """The words before and after the column's name."""
    old, new = cell["from"], cell["to"]
    if is_text:
        edits = [f"{verb} {words}" for verb, words in (("dropping", old), ("adding", new)) if words]
        return "reword", "by " + "; ".join(edits)
    if pd.isna(new):
        return "leave", "empty"
    if not _is_amount(new):
        return "claim", f"= {new} (was {'empty' if pd.isna(old) else old})"
    if not _is_amount(old):
        return "fill in", f"with {number(new)}"
    # A small move must not read as "from 100 to 100".
    digits = next((d for d in range(4, 17) if number(old, d) != number(new, d)), 17)
    verb = "raise" if new > old else "lower"
    return verb, f"from {number(old, digits)} to {number(new, digits)}"


def band(line: Mapping[str, Any], gain: float | str) -> str:
    if line["kind"] in ("accepted", "unproven"):
        return "Accepted as they are" if line["kind"] == "accepted" else "Unproven: may get in"
    if math.isnan(line["high"]):
        return "Price unknown, but at least the gain"
    unit, scale = (" of the gain", 1.0) if isinstance(gain, str) else ("", gain)
    low, high = (
        f"{line[end]:.0%}" if unit else number(line[end] * scale) for end in ("low", "high")
    )
    if math.isinf(line["high"]):
        return f"{low}{unit} or more, or no way in"
    return f"{low} to {high}{unit}" if line["low"] else f"Under {high}{unit}"


def prices(stated: Mapping[str, Any]) -> str:
    price = ColumnPrice.model_validate(stated)
    parts = [
        f"{way} at {number(rate)} a unit"
        for way, rate in (("up", price.up), ("down", price.down))
        if rate is not None
    ]
    parts += [
        f"{verb} a word for {number(amount)}"
        for verb, amount in (("add", price.add_word), ("drop", price.drop_word))
        if amount is not None
    ]
    parts += [
        f"{side} {number(bound)}"
        for side, bound in (("at least", price.min), ("at most", price.max))
        if math.isfinite(bound)
    ]
    if price.integer:
        parts.append("whole numbers")
    if isinstance(price.switch, dict):
        parts += [f"claim {name} for {number(amount)}" for name, amount in price.switch.items()]
    elif price.switch is not None:
        parts.append(f"claim any category for {number(price.switch)}")
    if price.missing == "stays":
        parts.append("an empty cell stays empty")
    elif price.missing is not None:
        parts.append(f"an empty cell is priced from {number(price.missing)}")
    if price.blank is not None:
        parts.append(f"empty it for {number(price.blank)}")
    if price.fee:
        parts.append(f"a fee of {number(price.fee)} for any change")
    return "; ".join(parts) or "no moves"


def stakes(threat: Assumptions) -> str:
    if threat.stakes == "balanced":
        return "cheaters and deserving people each make up half of it"
    if isinstance(threat.stakes, str):
        return "every mistake counts the same"
    stated = (threat.stakes[mistake] for mistake in MISTAKES)
    accept, reject = (each if isinstance(each, str) else number(each) for each in stated)
    return f"accepting a cheater costs {accept}, and rejecting a deserving person {reject}"


def _is_amount(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool | np.bool_) and value == value
