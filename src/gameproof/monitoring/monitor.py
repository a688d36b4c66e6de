"""Watch a model after launch, without labels."""

from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from gameproof._util.errors import InputError, quoted
from gameproof.monitoring.estimating import with_estimates
from gameproof.monitoring.jump import jump_test
from gameproof.monitoring.periods import Period
from gameproof.monitoring.repeats import repeats_in
from gameproof.monitoring.result import Monitoring
from gameproof.monitoring.samples import Sample, marked_rows, persons_in, samples_of
from gameproof.search.search import checked_limit
from gameproof.threat.threat import Threat, checked

_MANY = 0.02  # of a period's rows: fewer returning customers hardly move the jump
_CLEAR = 3  # standard errors
_RETURNING = (
    "Returning customers could explain this: those who come back were mostly accepted, which makes "
    "the same jump. "
)
_RETURNED_BEFORE = (
    "Many people came back from the earlier period. If it holds returning customers too, whose "
    "first rows are older than the data, they hide gaming and make its share look lower. Leave "
    "such customers out of the earlier rows."
)
_MASKED = (
    "The recent scores jump at the threshold, but no more than the earlier ones, whose returning "
    "customers could make that jump."
)
_REVERSED = (
    "The scores jump the other way. Fewer people may game than before, or the periods are swapped, "
    "or accepted rows are missing from the recent one. Monitor it without the earlier rows too."
)
_NO_BEFORE = "The share and the gain are not estimated. For those, give earlier rows as 'before'."
_NO_SCORE = "The model's decision is not a threshold on a score that it gives."


def monitor(
    model: object,
    X: object,
    threat: Threat,
    before: object = None,
    *,
    y_before: ArrayLike | None = None,
    threshold: float | None = None,
    level: float = 0.05,
    search_limit: int | None = None,
    allow_lower: bool = False,
) -> Monitoring:
    """Test whether people game a model, and estimate how many do, and at what gain.

    People who game vanish from just below the threshold, which drift does not make them do.

    Parameters
    ----------
    model : fitted classifier, policy, `Rules` or function
        Any that `best_response` takes, if it gives a score.
    X
        All recent rows, rejected ones too, from the earliest. It may be a Dask collection.
    threat : Threat
        With a `person`, returning customers are left out and repeated applications are priced.
    before : optional
        Rows with the same columns from an earlier period. The estimates need them.
    y_before : array, optional
        The true labels of `before`. With them, the share is that of the cheaters.
    threshold : float, optional
        The probability of `classes_[1]` at which the model decides for that class.
    level : float
        How often the alarm may fire when nobody games.
    search_limit : int, optional
        As in `best_response`.
    allow_lower : bool
        Whether the updated threat may have a lower gain or share than the given one.

    Notes
    -----
    A quiet test that could have missed half of those who can game ends in "unknown". So does one in
    which over 2% of the recent rows are of people from `before`, if the recent first rows jump on
    their own. A policy's verdict is "unknown" if no threshold fires and the one that most rows fail
    cannot be tested. `Rules` are tested on the rows that no rule decides, and a function needs a
    `threshold`.

    Rejected rows are priced up to 8 times the stated gain, or 100 times if its end does not show by
    then. If people may have paid the highest price, the gain's interval is open above.
    `allow_lower` has no effect then, nor if an unchangeable column moved or many people came back
    from `before`.

    Examples
    --------
    >>> import gameproof as gp
    >>> before, now = np.random.default_rng(0).normal(size=(2, 5000, 1))
    >>> threat = gp.Threat(gp.NormCost(), favorable=1, gain=1)
    >>> score = lambda rows: rows[:, 0]
    >>> gp.monitor(score, now, threat, before, threshold=0).verdict
    'none'
    >>> now[:2000] = np.where(now[:2000] > -0.5, abs(now[:2000]), now[:2000])
    >>> gp.monitor(score, now, threat, before, threshold=0).verdict
    'gaming'
    """
    if not (isinstance(level, Real) and 0 < level <= 0.5):
        raise InputError(f"level must lie above 0 and be at most 0.5, like 0.05, not {level!r}.")
    search_limit = checked_limit(search_limit)
    samples = samples_of(X, before, y_before, checked(threat))
    tested, notes = samples, _on_rows(samples, threat)
    came_back = False
    if threat.person is not None:
        persons = persons_in(samples, threat.person)
        is_first = ~pd.Index(persons).duplicated()
        tested = marked_rows(samples, is_first & np.concatenate([each.drawn for each in samples]))
        old, new = np.split(persons, [len(persons) - len(samples[-1].table)])
        came_back = bool(np.isin(new, old).mean() > _MANY)
        if not is_first.all():
            notes.append(
                f"Rows of people who applied before are not tested ({(~is_first).sum():,})."
            )
    periods = {each.period: _period(model, each, threat, threshold) for each in reversed(tested)}
    now, earlier = periods["now"], periods.get("before")

    seen = _tested(periods, float(level), threat)
    if seen.verdict == "gaming" and (advice := _to_rule_out_returning(samples, threat)):
        seen.notes.append(_RETURNING + advice)
    if came_back:
        # Only the recent rows are rid of such customers, so those are tested alone as well.
        if seen.verdict == "none" and _tested({"now": now}, level, threat).verdict == "gaming":
            seen = replace(seen, verdict="unknown", p_value=None, detectable=None)
            seen.notes.append(_MASKED)
        seen.notes.append(_RETURNED_BEFORE)
    if earlier is None:
        seen.notes.append(_NO_BEFORE)
    elif seen.verdict == "gaming":
        seen = with_estimates(
            seen, earlier, now, threat, search_limit, allow_lower and not came_back
        )
    if threat.person is not None:
        is_repeated = np.bincount(persons)[persons] > 1
        repeated = marked_rows(samples, is_repeated)
        repeats, on_repeats = repeats_in(repeated, persons[is_repeated], now.model, threat)
        seen = replace(seen, repeats=repeats, notes=seen.notes + on_repeats)
    return replace(seen, notes=seen.notes + notes)


def _period(model: object, sample: Sample, threat: Threat, threshold: float | None) -> Period:
    if not len(sample.table):
        raise InputError(
            f"Everybody in the period {sample.period!r} has applied before, going by column "
            f"{quoted(threat.person)}, and only first applications can be tested. Give periods "
            "that do not overlap, or leave out the threat's person."
        )
    with sample.naming_rows():
        period = Period.of(model, sample.table, threat, threshold, sample.deserving)
        # A fault in the threat must not wait for the first alarm.
        threat.bind(period.table, period.model.features)
        threat.gains(period.table)
    if period.accepted.all() and not (period.margins < 0).any():
        raise InputError(
            f"The model rejects no row of the period {sample.period!r}, and gaming shows among the "
            "rejected. Give all applications, rejected ones too, and check the threshold."
        )
    return period


def _tested(periods: dict[str, Period], level: float, threat: Threat) -> Monitoring:
    """The verdict over all thresholds, with Bonferroni's allowance for their number."""
    now = periods["now"]
    earlier = periods["before"].margins if "before" in periods else [None] * len(now.margins)
    failing = (now.margins < 0).sum(axis=1)
    main = int(failing.argmax())
    # A policy's model may be idle, and must then take none of the level.
    is_used = np.any([(each.margins < 0).any(axis=1) for each in periods.values()], axis=0)
    used = np.flatnonzero(is_used).tolist() or [main]
    jumps = {
        place: jump_test(now.margins[place], earlier[place], level / len(used)) for place in used
    }
    known = {place: jump for place, jump in jumps.items() if jump.why_unknown is None}
    clearest = max(known, key=lambda place: known[place].z, default=main)
    p_value = min(1.0, len(used) * known[clearest].p_value) if known else 1.0
    seen = Monitoring(
        "unknown",
        None,
        level,
        rows={name: len(each) for name, each in periods.items()},
        rejected={name: float(np.mean(~each.accepted)) for name, each in periods.items()},
        threat=clone(threat),
        stated_gain=threat.gain,
        margins={
            now.thresholds[place]: {
                name: each.margins[place][~np.isnan(each.margins[place])]
                for name, each in periods.items()
            }
            for place in dict.fromkeys([clearest, *used])
            if np.isfinite(now.margins[place]).any()
        },
    )
    for place in (place for place in used if place not in known):
        reason = _NO_SCORE if np.isnan(now.margins).all() else jumps[place].why_unknown
        where = f"The threshold of {quoted(now.thresholds[place])} is not tested. "
        seen.notes.append(f"{where * (len(used) > 1)}{reason}")
    if p_value < level:
        if len(used) > 1:
            name = quoted(now.thresholds[clearest])
            seen.notes.append(f"Of {len(used)} thresholds, that of {name} has the clearest jump.")
        return replace(seen, verdict="gaming", p_value=p_value)
    if main not in known:  # quiet side doors say nothing of the main one
        return seen
    if "before" in periods and known[main].z < -_CLEAR:
        seen.notes.append(_REVERSED)
    detectable = max(jump.detectable for jump in known.values())
    return replace(seen, verdict="none", p_value=p_value, detectable=detectable)


def _to_rule_out_returning(samples: list[Sample], threat: Threat) -> str | None:
    """What the user must still do for that, if anything."""
    if threat.person is None:
        return "Name the column that says whose each row is as the threat's person."
    if len(samples) == 1:
        return "Those whose first row is older than the data count as new, so give earlier rows."
    if max(each.table.column(threat.person).isna().mean() for each in samples) > _MANY:
        return f"Rows that are empty in {quoted(threat.person)} count as new people, so fill it."
    return None


def _on_rows(samples: list[Sample], threat: Threat) -> list[str]:
    """Notes on the rows that are not read, or not as the threat has it."""
    whole = "" if threat.person is None else ", with all rows of each drawn person"
    notes = [
        f"The period {each.period!r} is a sample of {each.drawn.sum():,} of its {each.size:,} "
        f"rows{whole}."
        for each in samples
        if each.drawn.sum() < each.size
    ]
    if threat.weight in samples[-1].table.names:
        notes.append(f"Each row counts once: the weights in {quoted(threat.weight)} are not read.")
    return notes
