"""Bring the estimates into the threat, on the safe side."""

import math
from collections.abc import Collection, Hashable
from decimal import ROUND_CEILING, Context

import numpy as np
from sklearn.base import clone

from gameproof.monitoring.thinning import Estimate, Thinning
from gameproof.threat.costs import QuadraticCost
from gameproof.threat.formulas.formula import spelt
from gameproof.threat.threat import Threat


def updated(
    threat: Threat, thinning: Thinning, names: Collection[Hashable], is_labelled: bool, lower: bool
) -> Threat:
    """A copy of the threat with the upper ends of the intervals, for a table with these `names`.

    `thinning` has its gain in multiples of the stated one. Where that interval is open above, the
    gain covers every price that was seen. Nothing falls unless `lower` is set.
    """
    threat = clone(threat)
    if is_labelled and (lower or thinning.share.high > threat.share):
        threat.set_params(share=_rounded_up(thinning.share.high))
    if thinning.gain is None:
        return threat
    is_open = math.isinf(thinning.gain.high)
    factor = math.nextafter(thinning.dearest, math.inf) if is_open else thinning.gain.high
    if factor > 1 or lower:
        threat.set_params(gain=_scaled(threat, factor, names))
    return threat


def implied_rho(threat: Threat, gain: Estimate) -> Estimate | None:
    """Brückner's ρ: the scale of a quadratic cost under which a gain of 2 buys what `gain` does.

    None unless the cost has one scale for all columns, and the gain is one number.
    """
    cost = threat.cost
    if not isinstance(cost, QuadraticCost) or isinstance(threat.gain, str):
        return None
    if not np.isscalar(cost.scale):
        return None
    with np.errstate(divide="ignore"):
        return Estimate(*(2 * np.asarray(cost.scale) / [gain.value, gain.high, gain.low]).tolist())


def _scaled(threat: Threat, factor: float, names: Collection[Hashable]) -> float | str:
    if not isinstance(threat.gain, str):
        return _rounded_up(factor * threat.gain)
    each = f"({threat.gain})" if threat.gain_formula(names) else spelt(threat.gain)
    return f"{_rounded_up(factor)} * {each}"


def _rounded_up(value: float) -> float:
    """To three digits, for a file that people read."""
    return float(Context(prec=3, rounding=ROUND_CEILING).create_decimal(repr(float(value))))
