"""How well `monitor` estimates the share, the gain and the columns, and what a refit then gains.

Each population is priced once, and a run hands its draws to the same functions that `monitor`
calls after an alarm.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from sklearn.base import clone

import gameproof as gp
from benchmarks.people import MODELS, People, applicants, rejecting
from benchmarks.trees import load, share
from gameproof.data.table import Table
from gameproof.models.rules import model_of
from gameproof.monitoring.estimating import HORIZON, Priced, columns_of, rows_of
from gameproof.monitoring.thinning import fit_thinning
from gameproof.monitoring.updating import updated
from gameproof.search.routes import search_for

POPULATION, ROWS, RUNS, SHARE, SEED = 150_000, 10_000, 200, 0.3, 2024
OVERLOOKED = "Job"  # a column that people change, and that one threat takes for unchangeable


class Prices:
    """What `monitor` finds out about these people under a stated threat."""

    def __init__(self, people, threat):
        self.people, self.threat = people, threat
        table = Table.of(people.X)
        model = model_of(people.model, table, threat, people.threshold)
        self.search = search_for(model, table, threat, None)
        self.attacks = self.search.attacks(HORIZON * threat.gains(table), with_moves=True)

    def of(self, draw, labelled=False):
        places = np.full(len(self.people.X), -1)
        places[draw.rows] = np.arange(len(draw.rows))
        moves = [move.subset(places[move.rows] >= 0) for move in self.attacks.moves]
        return Priced(
            Table.of(draw.X),
            draw.margins,
            np.where(draw.games, 0, self.attacks.price[draw.rows] / self.threat.gain),
            [replace(move, rows=places[move.rows]) for move in moves],
            (draw.y == self.threat.favorable).to_numpy() if labelled else None,
        )


def one_run(before, now, rng, who="everyone"):
    """The thinning and the columns of two drawn periods. Where only cheaters game, with labels."""
    earlier = before.of(before.people.draw(rng, ROWS), labelled=who == "cheaters")
    present = now.of(now.people.draw(rng, ROWS, SHARE, who))
    rows = rows_of(earlier, present, before.threat)
    thinning = fit_thinning(rows)
    columns = columns_of(earlier, present, rows, thinning, before.search, before.threat, 0.05)
    return thinning, pd.DataFrame(columns=["column", "changeable"]) if columns is None else columns


def most_used(people, who):
    """The column for which those who game really pay the most, overshoots included."""
    games = people.can_game & ((people.y != people.threat.favorable) | (who == "everyone"))
    true, claimed, paid = people.X[games], people.gamed[games], {}
    for name, price in people.threat.cost.prices.items():
        if "switch" in price:
            claims = claimed[name][claimed[name] != true[name]].astype(object)
            paid[name] = claims.map(price["switch"]).sum()
        else:
            paid[name] = (claimed[name] - true[name]).abs().sum() * price.get(
                "up", price.get("down")
            )
    return max(paid, key=paid.get)


def named(columns):
    return columns["column"][~columns["changeable"].astype(bool)].tolist()


def percent(flags):
    return f"{np.mean(flags):.1%}"


@cache
def populations(settings, name):
    """Without and with drift, before a model that rejects a third of the first."""
    X, y, threat = load(settings, "credit")
    size = max(2 * ROWS, settings.rows(POPULATION))
    model, drawn = MODELS[name](X, y), [applicants(X, y, size, SEED, drift) for drift in (0, 1)]
    threshold = rejecting(model, drawn[0][0], 1 / 3)
    return [People(*each, model, threat, threshold) for each in drawn]


def run(settings):
    """Estimates from 10,000 rows a period of credit-like applicants, of whom a third are rejected.

    Of those who can afford it, 30% game. Drift is 10% inflation and three more years of age. Where
    only cheaters game, the earlier rows have labels. Errors are medians over 200 runs, and for the
    gain over those that give one. "Falsely named" is any unchangeable column. For "found", the
    threat overlooks that Job can change.
    """
    for name in ("linear", "boosted"):
        people = populations(settings, name)
        threat = people[0].threat
        kept = {key: price for key, price in threat.cost.prices.items() if key != OVERLOOKED}
        blind = clone(threat).set_params(cost=gp.FeatureCost(kept))
        right, wrong = ([Prices(each, own) for each in people] for own in (threat, blind))
        for drift, who in [(0, "everyone"), (1, "everyone"), (0, "cheaters")]:
            rng, runs = np.random.default_rng(SEED), range(share(settings, RUNS))
            results = [one_run(right[0], right[drift], rng, who) for _ in runs]
            fits, columns = zip(*results, strict=True)
            shares = np.array([fit.share for fit in fits])
            gains = np.array([fit.gain for fit in fits if fit.gain])
            first = [most_used(people[drift], who)]
            found = "-"
            if who == "everyone":
                overlooking = (one_run(wrong[0], wrong[drift], rng)[1] for _ in runs)
                found = percent([OVERLOOKED in named(each) for each in overlooking])
            yield {
                "model": name,
                "drift": "yes" if drift else "no",
                "who games": who,
                "gain given": percent([fit.gain is not None for fit in fits]),
                "error": f"{np.median(abs(gains[:, 0] - 1)):.1%}",
                "covered": percent((gains[:, 1] <= 1) & (gains[:, 2] >= 1)),
                "share: error": np.median(abs(shares[:, 0] - SHARE)),
                "covered ": percent((shares[:, 1] <= SHARE) & (shares[:, 2] >= SHARE)),
                "most used first": percent([[*each["column"][:1]] == first for each in columns]),
                "falsely named": percent([bool(named(each)) for each in columns]),
                "found": found,
            }


def refits(settings):
    """A model is hardened against a third of the true gain, monitored, and fitted to `seen.threat`.

    Of those who can afford it at the true gain, 30% game, in 10,000 rows a period. Floors are under
    the true threat, on 10,000 other rows. The 200 runs are sorted by their updated gain, and the
    middle one of each tenth is refitted. The last column counts those ten.
    """
    X, y, truth = load(settings, "credit")
    low = clone(truth).set_params(gain=truth.gain / 3)
    unseen = applicants(X, y, ROWS, SEED + 1)
    crowd = applicants(X, y, max(2 * ROWS, settings.rows(POPULATION // 2)), SEED)
    for name, learner in [
        ("linear", gp.StrategicLogisticRegression),
        ("boosted", gp.StrategicBoostingClassifier),
    ]:

        def floor(model):
            return gp.audit(model, *unseen, truth).floor

        model, rng = learner(low).fit(X, y), np.random.default_rng(SEED)
        prices, gains = Prices(People(*crowd, model, truth), low), []
        for _ in range(share(settings, RUNS)):
            periods = (prices.of(prices.people.draw(rng, ROWS, each)) for each in (0, SHARE))
            thinning = fit_thinning(rows_of(*periods, low))
            gains.append(updated(low, thinning, X.columns, is_labelled=False, lower=False).gain)
        tenths = np.quantile(gains, np.arange(0.05, 1, 0.1), method="nearest").tolist()
        threats = (clone(low).set_params(gain=gain) for gain in tenths)
        floors = np.array([floor(learner(each).fit(X, y)) for each in threats])
        told = floor(learner(truth).fit(X, y))
        yield {
            "model": name,
            "floor at first": floor(model),
            "told the truth": told,
            "updated gain, 5% to 95%": f"{tenths[0]:g} to {tenths[-1]:g}",
            "refitted: median": np.median(floors),
            "worst": floors.min(),
            "within 0.01": f"{np.sum(floors >= told - 0.01)} of 10",
        }
