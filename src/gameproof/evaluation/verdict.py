"""Whether the hardened model pays: its lead over each rival, and that lead's sampling error."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from gameproof.data.dataset import Dataset
from gameproof.data.table import Array
from gameproof.evaluation.figures import Z
from gameproof.evaluation.money import charges
from gameproof.evaluation.result import Audit
from gameproof.search.per_row import PerRow

SHORTCUTS = "plain", "retuned", "retrained", "unchangeable"
_WORK = {"current": -1, "unchecked": 1, "retrained": 1}  # to put into use, against a shortcut
_ROUNDING = 1e-12


class Lead(NamedTuple):
    """What one model wins over another at the threat's share, by the proven figures of both.

    `amount` is the loss saved per row where the stakes are money, and otherwise accuracy. `margin`
    is half the width of its 95% sampling interval.
    """

    amount: float
    margin: float

    @property
    def is_clear(self) -> bool:
        return self.amount > self.margin + _ROUNDING


class Verdict(NamedTuple):
    """`recommended` is "hardened" if it has a clear `lead` over all, and otherwise the `rival`.

    `unsettled` names the models that are as good under the attacks found, but not proven to be.
    `hardening` is the lead of a policy without its checks over the best shortcut.
    """

    recommended: str
    rival: str
    lead: Lead
    unsettled: list[str]
    hardening: Lead | None


def judge(
    audits: Mapping[str, Audit], tested: list[Dataset], barred: Collection[str] = ()
) -> Verdict:
    """From audits in full on the folds `tested`. No model that is `barred` is recommended."""
    hardened = audits["hardened"]
    rivals = [name for name in audits if name != "hardened" and name not in barred]
    leads = {name: lead_of(hardened, audits[name], tested) for name in rivals}
    as_good = [name for name in rivals if not leads[name].is_clear]
    ranked = sorted(as_good or rivals, key=lambda name: leads[name].amount)
    # Of those that the best does not clearly beat, the one that takes the least work.
    rival = min(
        (n for n in ranked if not lead_of(audits[ranked[0]], audits[n], tested).is_clear),
        key=lambda name: _WORK.get(name, 0) if as_good else 0,
    )
    unsettled = [
        name
        for name in rivals
        if not as_good and merit(hardened) - merit(audits[name], proven=False) <= leads[name].margin
    ]
    hardening = None
    if "unchecked" in audits:
        shortcut = max((audits[name] for name in SHORTCUTS if name in audits), key=merit)
        hardening = lead_of(audits["unchecked"], shortcut, tested)
    return Verdict(rival if as_good else "hardened", rival, leads[rival], unsettled, hardening)


def merit(audit: Audit, share: float | None = None, proven: bool = True) -> float:
    """Minus the loss, or else the accuracy, if this share of the cheaters game.

    The share is by default the threat's. Unless `proven`, only the attacks found count.
    """
    share = audit.share if share is None else share
    if (loss := audit.loss if proven else audit.loss_at_least) is not None:
        return -((1 - share) * loss["nobody"] + share * loss["cheaters"])
    gamed = audit.floor if proven else audit.accuracy["cheaters"]
    return (1 - share) * audit.accuracy["nobody"] + share * gamed


def crossing(hardened: Audit, rival: Audit) -> tuple[float | None, bool]:
    """The share of gaming cheaters at which the better of two models changes, if it does.

    Also whether the hardened one is the better when all game. Unproven rows count against it, in
    both audits.
    """
    calm, gamed = (merit(hardened, share) - merit(rival, share, proven=False) for share in (0, 1))
    calm, gamed = (0.0 if abs(each) < _ROUNDING else each for each in (calm, gamed))
    return calm / (calm - gamed) if calm * gamed < 0 else None, (gamed or calm) > 0


def lead_of(audit: Audit, other: Audit, tested: list[Dataset]) -> Lead:
    """Both audits are in full, on the folds `tested`.

    Two models mostly err on the same rows, so the margin comes from their difference row by row.
    """
    amount, size = merit(audit) - merit(other), sum(data.size for data in tested)
    if not audit.tested:  # rows in partitions leave only each audit's own, wider, interval
        widths = (_half_width(each) for each in (audit, other))
        stake = sum(data.map_reduce(_mean_stake) * data.size / size for data in tested)
        return Lead(amount, math.hypot(*widths) * (1 if audit.loss is None else stake))
    gaps, weights = [], []
    for data, *results in zip(tested, audit.tested, other.tested, strict=True):
        mine, theirs = (_row_losses(each.result, data, audit.share) for each in results)
        gaps.append(theirs - mine)
        weights.append((data.weights if audit.loss is None else data.fractions) * data.size / size)
    gap, weight = np.concatenate(gaps), np.concatenate(weights)
    return Lead(amount, Z * float(np.linalg.norm(weight * (gap - weight @ gap))))


def _row_losses(rows: PerRow, data: Dataset, share: float) -> Array:
    """Shape (n_rows,): the most that each row costs, in money or else in mistakes."""
    money = data.money
    costs = charges(rows, data.deserving, np.ones(data.size) if money is None else money)
    calm, gamed = (costs[f"mistakes{case}"] + costs[f"checks{case}"] for case in ("", "_worst"))
    return np.asarray(calm + share * ~data.deserving * (gamed - calm))


def _half_width(audit: Audit) -> float:
    """Of the accuracy's interval at the threat's share."""
    calm, gamed = (audit.bounds[w][0] - audit.intervals[w][0] for w in ("nobody", "cheaters"))
    return (1 - audit.share) * calm + audit.share * gamed


def _mean_stake(data: Dataset) -> float:
    money = data.money
    return 0.0 if money is None else float(data.fractions @ money)
