"""What a comparison says, as plain text for the terminal and the page alike."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from gameproof.evaluation import Audit, Comparison
from gameproof.evaluation.verdict import Lead, crossing, merit
from gameproof.report.phrases import MODELS, number, percent

_NAMES = {
    "hardened": "the hardened model",
    "unchecked": "the policy without its checks",
    "plain": "the plain model",
    "retuned": "the plain model with its threshold retuned",
    "retrained": "the plain model retrained on gamed rows",
    "unchangeable": "the model on unchangeable columns",
    "current": "your current model",
}


class Grid(NamedTuple):
    headings: list[str]
    rows: list[list[str]]


def recommendation(comparison: Comparison) -> str:
    name = comparison.verdict.recommended
    return f"Recommended: {'keep ' * (name == 'current')}{_NAMES[name]}."


def reasons(comparison: Comparison) -> str:
    """How far the hardened model is ahead, and where that comes from."""
    verdict, hardened = comparison.verdict, comparison["hardened"]
    lead, rival = verdict.lead, _NAMES[verdict.rival]
    role = "" if verdict.recommended != "hardened" else "the best alternative, "
    standing = f"the hardened model is {_standing(lead.amount, hardened)} {role}{rival}"
    sentences = [f"If {_gaming(hardened.share)}, {standing}."]
    if lead.margin:
        side = "beyond" if abs(lead.amount) > lead.margin else "within"
        sentences.append(f"That is {side} the sampling error of {_size(lead.margin, hardened)}.")
    if not hardened.exact_search:
        found = merit(hardened, proven=False) - merit(comparison[verdict.rival])
        sentences.append(
            "This counts only what is proven, and the hardened model could only be probed. Under "
            f"the attacks found, it is {_standing(found, hardened)} that model."
        )
    if verdict.unsettled:
        names = " or ".join(_NAMES[name] for name in verdict.unsettled)
        sentences.append(f"It is not clearly ahead of {names} if only the attacks found count.")
    if verdict.hardening is not None and verdict.recommended == "hardened":
        sentences.append(_source(verdict.hardening, hardened))
    return " ".join(sentences)


def break_even(comparison: Comparison) -> str:
    hardened, incumbent = comparison["hardened"], comparison[comparison.incumbent]
    share, pays_in_the_end = crossing(hardened, incumbent)
    is_settled = not (hardened.unproven or incumbent.unproven)
    if share is not None:
        when = "when more" if pays_in_the_end else "only when fewer"
        outcome = f"pays {when} than {percent(share)} of the cheaters game"
    elif pays_in_the_end:
        outcome = "pays however few of the cheaters game"
    else:
        outcome = f"{'does not' if is_settled else 'is not proven to'} pay, however many game"
    measure = "accuracy" if hardened.loss is None else "loss"
    return f"Against {_NAMES[comparison.incumbent]}, by {measure}, the hardened one {outcome}."


def limit(comparison: Comparison) -> str:
    """Empty unless the models stand at a limit on rejections."""
    if (most := getattr(comparison.estimator, "max_rejected", None)) is None:
        return ""
    return (
        f"Thresholds were set on the training rows, to reject at most {100 * most:g}% of the "
        "deserving."
    )


def outcomes(comparison: Comparison) -> Grid:
    """What each model does to cheaters and to the deserving."""
    stops = ["cheaters\nstopped if\nnot gaming", "cheaters\nstopped\nif gaming"]
    headings = ["model", *stops, "deserving\nrejected"]
    has_checks = any(audit.checks for audit in comparison.audits.values())
    rows = []
    for name, audit in comparison.audits.items():
        stopped = audit.cheaters_stopped if audit.exact_search else audit.stopped_at_most
        shares = [stopped["nobody"], stopped["cheaters"], audit.deserving_rejected["cheaters"]]
        shares += [audit.deserving_checked["cheaters"], audit.all_checked["cheaters"]] * has_checks
        rows.append([label(name, audit), *map(percent, shares)])
    return Grid(headings + ["deserving\nchecked", "all\nchecked"] * has_checks, rows)


def losses(comparison: Comparison) -> Grid | None:
    """Each model's loss by the share of cheaters who game, or None unless the stakes are money."""
    if comparison["hardened"].loss is None:
        return None
    shares = sorted({0.0, comparison["hardened"].share, 1.0})
    return Grid(
        ["loss per applicant", *(f"if {100 * share:g}% of\ncheaters game" for share in shares)],
        [
            [label(name, audit), *(number(0 - merit(audit, s, audit.exact_search)) for s in shares)]
            for name, audit in comparison.audits.items()
        ],
    )


def worth(comparison: Comparison) -> Grid:
    """A gain that sampling error could explain is not given as a gain."""
    frame, hardened = comparison.worth, comparison["hardened"]
    ways = {"alone": "worth\nalone"}
    if "beside_others" in frame and len(frame) > 1:
        ways["beside_others"] = "worth beside\nthe others"

    def cells(line: pd.Series) -> Iterator[str]:
        for way in ways:
            lead = Lead(line[way], line[f"{way}_margin"])
            yield _size(lead.amount, hardened) if lead.is_clear else "nothing"
            yield _size(lead.margin, hardened)
            yield f"{round(100 * line[f'{way}_stopped'], 1) + 0.0:+.1f}"

    after = "sampling\nerror", "cheaters\nstopped"
    headings = [part for title in ways.values() for part in (title, *after)]
    rows = [[str(name), *cells(line)] for name, line in frame.iterrows()]
    return Grid([str(frame.index.name), *headings], rows)


def worth_legend(comparison: Comparison) -> str:
    if comparison.worth.empty:
        return comparison.worth_method
    hardened = comparison["hardened"]
    unit = "points of accuracy won" if hardened.loss is None else "the loss saved per applicant"
    return (
        f'Worth is {unit} if {_gaming(hardened.share)}, and "nothing" unless it is above its '
        "sampling error. Cheaters stopped is the rise in points among those who game. "
        + comparison.worth_method
    )


def label(name: str, audit: Audit) -> str:
    return MODELS[name].lower() + ("" if audit.exact_search else " (attacks found)")


def _source(hardening: Lead, audit: Audit) -> str:
    """Whether a policy's gain is that of its checks, given its lead without them."""
    standing = f"{_standing(hardening.amount, audit)} the best shortcut"
    if hardening.is_clear:
        return f"Hardening and checks both help: without checks, it is still {standing}."
    return f"The lead comes from the checks, not from hardening: without them, it is {standing}" + (
        ", within sampling error." if 0 < abs(hardening.amount) <= hardening.margin else "."
    )


def _standing(amount: float, audit: Audit) -> str:
    if (size := _size(abs(amount), audit)) == _size(0, audit):
        return "level with"
    unit = "points of accuracy" if audit.loss is None else "per applicant"
    return f"{size} {unit} {'ahead of' if amount > 0 else 'behind'}"


def _size(amount: float, audit: Audit) -> str:
    """In points of accuracy, or in money."""
    if audit.loss is None:
        return f"{round(100 * amount, 1) + 0.0:.1f}"
    return number(round(amount, 9) + 0.0, 3)


def _gaming(share: float) -> str:
    return "the cheaters game" if share == 1 else f"{100 * share:g}% of the cheaters game"
