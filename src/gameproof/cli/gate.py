"""Judge an audit against the least floor that a pipeline lets through."""

from typing import TYPE_CHECKING

from gameproof._util.errors import listing

if TYPE_CHECKING:
    from gameproof import Audit

_ROUNDING = 1e-12  # so that a floor of 17 in 20 meets 0.85


def gate(result: "Audit", least: float) -> tuple[bool, str]:
    """Whether the model passes, and the sentences that say why."""
    if not result.exact_search:
        return False, "The gate fails: the model could only be probed, so no floor is proven."
    floor, wanted = _percent(result.floor, least), f"{100 * least:.10g}%"
    if not result.floor >= least - _ROUNDING:
        reason = f"The gate fails: the floor of {floor} is below {wanted}."
        if result.bounds["cheaters"][1] >= least - _ROUNDING:
            reason += " Unproven rows make the difference; a higher --search-limit may prove them."
        return False, reason
    if not result.floor_if_doubtful >= least - _ROUNDING:
        return False, (
            f"The gate fails: the floor is {floor}, but it is "
            f"{_percent(result.floor_if_doubtful, least)} if {listing(result.doubtful)} can change "
            "with priced columns. Settle that in the threat, under frozen or [derived]."
        )
    reason = f"The gate passes: the floor of {floor} is at least {wanted}."
    if result.on_training_rows:
        reason += " But these are the training rows; gate on rows that the model has not seen."
    return True, reason


def _percent(floor: float, least: float) -> str:
    """With enough digits to show on which side of `least` it lies."""
    digits = next((n for n in range(1, 11) if abs(floor - least) >= 10 ** -(n + 2)), None)
    return f"{100 * floor:.10g}%" if digits is None else f"{floor:.{digits}%}"
