"""How often the monitor's alarm fires: when nobody games, and when some do."""

import warnings

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp
from sklearn.base import clone

import gameproof as gp
from benchmarks.people import MODELS, People, applicants, rejecting
from benchmarks.trees import load, share
from gameproof.monitoring.jump import jump_test

ROWS, LEVEL, GAMING = 10_000, 0.05, 0.15
NULL_RUNS, RUNS = 2000, 200
POPULATION = 500_000
# All runs share the chance jump of their population, which must be small beside that of a period.
NULL_POPULATION = 200 * ROWS
STABLE = 0.1  # the usual limit of the population stability index
LADDER = [1000, 2000, 3000, 5000, 10_000, 20_000, 50_000, 100_000, 200_000]


def fitted(name, X, y):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Bins whose width")
        return MODELS[name](X, y)


def verdict(jump):
    if jump.why_unknown is not None:
        return "unknown"
    return "gaming" if jump.p_value < LEVEL else "none"


def first_rows_verdict(now, before=None):
    """The verdict and p-value of `gp.monitor` on these draws, from each person's first row."""
    draws = [each for each in (before, now) if each is not None]
    is_first = ~pd.Index(np.concatenate([each.person for each in draws])).duplicated()
    firsts = np.split(is_first, [len(draws[0].rows)])
    margins = [each.margins[first] for each, first in zip(draws, firsts, strict=False)][::-1]
    jump = jump_test(*margins)
    came_back = before is not None and not firsts[1].all()
    if came_back and verdict(jump) == "none" and verdict(jump_test(margins[0])) == "gaming":
        return "unknown", jump.p_value
    return verdict(jump), jump.p_value


def check_monitor(now, before=None):
    """Make sure that the shortcut of `first_rows_verdict` gives what the whole monitor does."""
    people, (found, p_value) = now.people, first_rows_verdict(now, before)
    threat = clone(people.threat).set_params(person="person")
    X, earlier = (each and each.X.assign(person=each.person) for each in (now, before))
    seen = gp.monitor(people.model, X, threat, earlier, threshold=people.threshold)
    assert seen.verdict == found
    assert seen.verdict == "unknown" or np.isclose(seen.p_value, p_value, atol=1e-3)


def stability_index(now, before):
    """The population stability index, over the deciles of the earlier scores."""
    edges = np.r_[-np.inf, np.quantile(before, np.arange(1, 10) / 10), np.inf]
    new, old = (np.histogram(each, edges)[0] / len(each) for each in (now, before))
    return np.sum((new - old) * np.log(new / old))


def percent(flags):
    return f"{np.mean(flags):.1%}"


def honest_periods(rng, case, people, drifted):
    """The periods now and before, and a period to test alone."""
    before = people.draw(rng, ROWS)
    now = (drifted if case == "drift" else people).draw(rng, ROWS)
    if case == "returning":
        return now.with_returning(rng, before), before, now.with_returning(rng, now)
    return now, before, now


def false_alarms(settings):
    """Alarms at the 5% level when nobody games: 2,000 runs of 10,000 credit-like rows a period.

    Each model rejects a third. Drift is 10% inflation and people three years older. Of the
    accepted, 30% return; the threat names `person`, and the data hold their first rows. The last
    three columns are of 200 runs on all rows: our test without `person`, a Kolmogorov-Smirnov test
    at 5%, and a population stability index above 0.1.
    """
    X, y, threat = load(settings, "credit")
    size = max(4 * ROWS, settings.rows(NULL_POPULATION))
    # The test's constants were not chosen on these seeds, and must not be.
    rows, later = applicants(X, y, size, seed=71), applicants(X, y, size, seed=72, drift=True)
    rng = np.random.default_rng(70)
    for name in MODELS:
        model = fitted(name, X, y)
        threshold = rejecting(model, rows[0][:ROWS], 1 / 3)
        people, drifted = (People(*each, model, threat, threshold) for each in (rows, later))
        for case in ["no drift", "drift", "returning"]:
            verdicts, rivals = [], []
            for run in range(share(settings, NULL_RUNS)):
                now, before, alone = honest_periods(rng, case, people, drifted)
                if run == 0:
                    check_monitor(now, before)
                    check_monitor(alone)
                verdicts.append([first_rows_verdict(now, before)[0], first_rows_verdict(alone)[0]])
                if run < RUNS:
                    margins = now.margins, before.margins
                    rivals.append(
                        {
                            "no `person`": verdict(jump_test(*margins)) == "gaming",
                            "KS": ks_2samp(*margins, method="asymp").pvalue < LEVEL,
                            "PSI": stability_index(*margins) > STABLE,
                        }
                    )
            both, one = np.transpose(verdicts)
            yield {
                "model": name,
                "case": case,
                "alarms": percent(both == "gaming"),
                "unknown": percent(both == "unknown"),
                "alarms without `before`": percent(one == "gaming"),
                "unknown without": percent(one == "unknown"),
            } | {rival: percent(fired) for rival, fired in pd.DataFrame(rivals).items()}


def jumps(settings, people, rows, with_before=True):
    rng = np.random.default_rng(rows)
    for _ in range(share(settings, RUNS)):
        now = people.draw(rng, rows, GAMING).margins
        yield jump_test(now, people.draw(rng, rows).margins if with_before else None)


def fired(found):
    return np.mean([verdict(jump) == "gaming" for jump in found])


def power(settings):
    """Alarms when 15% of those who can afford it game: 200 runs of 10,000 rows a period.

    "Detectable" is the median of the share that a quiet result would state. The rows needed for 95%
    are the fewest of 1, 2, 3, 5, 10, 20, 50, 100 and 200 thousand a period.
    """
    X, y, threat = load(settings, "credit")
    rows, labels = applicants(X, y, POPULATION, seed=3)
    deserving = rows[:100_000][labels[:100_000] == threat.favorable]
    for name in ["linear", "boosted"]:
        model = fitted(name, X, y)
        # Every rejected row is searched, so the model that rejects more gets fewer people.
        for rejects, threshold, size in [
            ("a third", rejecting(model, rows[:ROWS], 1 / 3), POPULATION // 8),
            ("2% of the deserving", rejecting(model, deserving, 0.02), POPULATION),
        ]:
            size = max(4 * ROWS, settings.rows(size))
            people = People(rows[:size], labels[:size], model, threat, threshold)
            found = list(jumps(settings, people, ROWS))
            ladder = [count for count in LADDER if count < size / 2]
            enough = (count for count in ladder if fired(jumps(settings, people, count)) >= 0.95)
            yield {
                "model": name,
                "rejects": rejects,
                "alarms": percent(fired(found)),
                "unknown": percent([verdict(jump) == "unknown" for jump in found]),
                "detectable": f"{np.nanmedian([jump.detectable for jump in found]):.0%}",
                "alarms without `before`": percent(fired(jumps(settings, people, ROWS, False))),
                "rows needed": next(map("{:,}".format, enough), f"over {ladder[-1]:,}"),
            }


def inspection_jumps(settings):
    """By cut, the test of second visits against first ones. Scores up to the cut pass."""
    counts = pd.read_csv(settings.file("inspections.csv"))
    now, before = (np.repeat(counts["score"], counts[c]) for c in ("reinspection", "initial"))
    return {
        cut: jump_test(cut - now.to_numpy(), cut - before.to_numpy()) for cut in counts["score"]
    }


def inspections(settings):
    """Restaurant inspections in New York, second visits against first: the five highest cuts.

    The grades change after 13 and after 27.
    """
    found = {cut: jump for cut, jump in inspection_jumps(settings).items() if np.isfinite(jump.z)}
    for cut in sorted(found, key=lambda cut: -found[cut].z)[:5]:
        jump = found[cut]
        yield {
            "cut": cut,
            "z": f"{jump.z:.1f}",
            "p": f"{jump.p_value:.1g}",
            "verdict": verdict(jump),
        }
