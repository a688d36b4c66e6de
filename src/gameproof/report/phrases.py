"""Figures as plain phrases. All return plain text, which the template escapes."""

import math
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gameproof.data.labels import MISTAKES
from gameproof.evaluation import Audit
from gameproof.evaluation.snapshot import Assumptions
from gameproof.threat.costs.column import ColumnPrice
from gameproof.threat.threat import Scenario

MODELS = {
    "model": "This model",
    "hardened": "Hardened",
    "unchecked": "Hardened, without checks",
    "plain": "Plain",
    "retuned": "Plain, threshold retuned",
    "retrained": "Plain, retrained",
    "unchangeable": "Unchangeable columns only",
    "current": "Current",
}
LOSS_PARTS = {
    "cheaters_let_in": "cheaters let in",
    "deserving_lost": "good customers lost",
    "checks": "checks paid for",
}
GAMED_MEANING = (
    "Simulated attacks show neither who games you today nor what is worth "
    "verifying: when one column is closed, cheaters turn to the next."
)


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


def money(amount: float, audit: Audit) -> str:
    """With the same decimals throughout an audit: enough for three digits of its largest loss."""
    largest = max((losses(audit) or {}).values(), default=0)
    if not 1e-6 <= largest < 1e15:
        return number(amount)
    return f"{amount:,.{max(2 - math.floor(math.log10(largest)), 0)}f}"


def expected(audit: Audit) -> str:
    """The figures if only the stated share of the cheaters game. Empty if all do."""
    if audit.share == 1:
        return ""
    start = f"If only {100 * audit.share:g}% of the cheaters game, accuracy is"
    accuracy, loss = by_share(audit, audit.share)
    gain, cost = ("at least", "at most") if audit.exact_search else ("at most", "at least")
    lost = "" if loss is None else f", and the loss {cost} {money(loss, audit)} per applicant"
    return f"{start} {gain} {percent(accuracy)}{lost}."


def by_share(audit: Audit, share: float) -> tuple[float, float | None]:
    """Accuracy and loss if this share of the cheaters game: proven, or as probing found them."""
    gamed = audit.floor if audit.exact_search else audit.accuracy["cheaters"]
    accuracy = (1 - share) * audit.accuracy["nobody"] + share * gamed
    loss = losses(audit)
    return accuracy, None if loss is None else (1 - share) * loss["nobody"] + share * loss[
        "cheaters"
    ]


def losses(audit: Audit) -> dict[Scenario, float] | None:
    return audit.loss if audit.exact_search else audit.loss_at_least


def loss_parts(audit: Audit) -> dict[str, str]:
    """The parts worth showing, with their headings. A probed model's are only upper bounds."""
    parts = LOSS_PARTS.items() if audit.exact_search else ()
    return {part: heading for part, heading in parts if audit.checks or part != "checks"}


def unforgeable(audit: Audit) -> list[str]:
    """The checks that are assumed to be beyond forging."""
    return [name for name, terms in audit.checks.items() if terms["forge"] is None]


def group_lines(audit: Audit) -> tuple[list[str], list[tuple[str, int, list[tuple[str, str]]]]]:
    """The headings of `by_group`, and each group's name, rows, and figures with their intervals."""
    assert audit.by_group is not None
    gaming = "cheaters_stopped" if audit.exact_search else "stopped_at_most"
    headings = {
        "deserving_rejected": "deserving rejected",
        **({"deserving_checked": "deserving checked"} if audit.checks else {}),
        "stopped_ungamed": "cheaters stopped, not gaming",
        gaming: "cheaters stopped, gaming" + ("" if audit.exact_search else ", at most"),
    }

    def cell(line: pd.Series, name: str) -> tuple[str, str]:
        if math.isnan(line[name]):
            return "-", ""
        if name == "stopped_at_most":  # the interval lies around bounds that say nothing here
            return percent(line[name]), ""
        low, high = (f"{100 * line[f'{name}_{end}']:.1f}" for end in ("low", "high"))
        return percent(line[name]), f"{low} to {high}"

    return list(headings.values()), [
        (_group_name(group), int(line["rows"]), [cell(line, name) for name in headings])
        for group, line in audit.by_group.iterrows()
    ]


def _group_name(group: object) -> str:
    if group is None:
        return "(empty)"
    return str(group) if str(group).strip() else repr(group)


def notes(audit: Audit) -> list[str]:
    unproven = (
        f"{audit.unproven:,} of {audit.rows:,} rows are unproven: they may have a way in that was "
        "not found. The floor lets those cheaters in. Under the attacks found, accuracy is "
        f"{percent(audit.accuracy['cheaters'])}."
    )
    rest = audit.notes[audit.on_training_rows :]  # that note stands above the headline
    return [unproven, *rest] if audit.unproven and audit.exact_search else rest


def move(
    cell: Mapping[str, Any], is_text: bool = False, empty: Collection[float] = ()
) -> tuple[str, str]:
    """The words before and after the column's name. `empty` are the column's codes."""
    old, new = cell["from"], cell["to"]
    if is_text:
        edits = [f"{verb} {words}" for verb, words in (("dropping", old), ("adding", new)) if words]
        return "reword", "by " + "; ".join(edits)
    if pd.isna(new):
        return "leave", "empty"
    if new in empty:
        return "leave", f"empty, as {number(new)}"
    if not _is_amount(new):
        return "claim", f"= {new} (was {'empty' if pd.isna(old) else old})"
    if not _is_amount(old) or old in empty:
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

    def amount(key: str) -> str:
        if price.order and key in ("min", "max", "missing"):
            return str(stated[key])
        return price.formulas.get(key) or number(getattr(price, key))

    unit = "step" if price.order else "unit"
    parts = ["in the order " + " < ".join(map(str, price.order))] if price.order else []
    parts += [
        f"{way} at {amount(way)} a {unit}" for way in ("up", "down") if stated.get(way) is not None
    ]
    parts += [
        f"{verb} a word for {number(rate)}"
        for verb, rate in (("add", price.add_word), ("drop", price.drop_word))
        if rate is not None
    ]
    parts += [
        f"{side} {amount(key)}"
        for side, key in (("at least", "min"), ("at most", "max"))
        if key in price.formulas or math.isfinite(getattr(price, key))
    ]
    if price.integer:
        parts.append("whole numbers")
    if isinstance(price.switch, dict):
        parts += [f"claim {name} for {number(amount)}" for name, amount in price.switch.items()]
    elif price.switch is not None:
        parts.append(f"claim any category for {number(price.switch)}")
    for source, targets in (price.switch_from or {}).items():
        parts += [f"from {source} claim {name} for {number(n)}" for name, n in targets.items()]
    if price.empty:
        parts.append(" or ".join(map(number, price.empty)) + " is an empty cell")
    if price.missing == "stays":
        parts.append("an empty cell stays empty")
    elif price.missing is not None:
        parts.append(f"an empty cell is priced from {amount('missing')}")
    if price.blank is not None:
        parts.append(f"empty it for {number(price.blank)}")
    if stated.get("fee"):
        parts.append(f"a fee of {amount('fee')} for any change")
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
