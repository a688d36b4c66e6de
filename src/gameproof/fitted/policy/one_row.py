"""A policy's answer for one person, without a table."""

import math

from gameproof.fitted.base import FittedModel
from gameproof.fitted.one_row import NeedsTable, Row, RowScorer, prepared, selected
from gameproof.fitted.policy.reasons import reasons_of_one
from gameproof.fitted.policy.risk import Risk
from gameproof.models.routes import Routes


def answer(
    routes: Routes[FittedModel], risk: Risk, typical: Row, row: Row, route: int
) -> dict[str, object]:
    """One line of `Policy.decide` on this route, for a row that is `selected`."""
    vetoes = [] if routes.veto is None else [routes.veto]
    read = [_read(model, row) for model in [*routes.models, *vetoes]]
    scores = [scorer.score(inputs) for scorer, inputs in read]
    own, veto = scores[route], scores[-1] if vetoes else math.inf
    decision, check, reasons = "accept", None, []
    if min(own, veto) < 0:
        if route == 0 and veto > 0:
            behind = zip(routes.checks, scores[1:], strict=False)
            check = next((each.name for (each, _), score in behind if score > 0), None)
        decision = "reject" if check is None else "check"
        scorer, inputs = read[-1 if veto < own else route]
        if math.isclose(own, veto, abs_tol=1e-9):  # rounding picks whose reasons count
            raise NeedsTable
        added = scorer.contributions(inputs, scorer.inputs(typical))
        reasons = reasons_of_one(dict(zip(scorer.names, added, strict=True)), typical)
    return {
        "decision": decision,
        "check": check,
        "score": min(own, veto),
        "risk": risk.chances(scores).item(),
        "reasons": reasons,
    }


def _read(model: FittedModel, row: Row) -> tuple[RowScorer, list[float]]:
    if (scorer := prepared(model, model._one_row).scorer) is None:
        raise NeedsTable
    return scorer, scorer.inputs(selected(row, {}, model.empty_codes_))
