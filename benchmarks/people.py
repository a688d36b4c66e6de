"""Simulated applicants after launch: who drift, come back, and game.

Scores, prices and gamed rows are worked out once for a large population, so that a period is only
a draw of row numbers:

    X, y, threat = load(settings, "credit")
    people = People(*applicants(X, y, 200_000, seed=1), linear(X, y), threat)
    before, now = people.draw(rng, 10_000), people.draw(rng, 10_000, share=0.3)
    gp.monitor(people.model, now.X, threat, before=before.X)
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.special import expit, logit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gameproof as gp
from benchmarks.scorecards import behind, bins

MONEY = ["Expenses", "Income", "Assets", "Debt", "Amount", "Price"]
YEARS = ["Seniority", "Age"]
LIMITS = {"Income": (0, 959), "Expenses": (35, None), "Seniority": (0, 48), "Age": (18, None)}
NOISE = 0.15  # of the logarithm of each number
INFLATION, AGEING = 0.1, 3
# The log-odds by which people aim to clear the threshold: exponential, with a mean of 0.3.
OVERSHOOTS = -0.3 * np.log1p(-np.arange(24) / 24)


def applicants(X, y, rows, seed, drift=False):
    """Rows and labels drawn from credit, with noise on the numbers so that no two are alike.

    With `drift`, all sums of money are 10% higher, and people three years older.
    """
    rng = np.random.default_rng(seed)
    drawn = rng.integers(len(X), size=rows)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    X, y = X.iloc[drawn].reset_index(drop=True), y.iloc[drawn].reset_index(drop=True)
    for name in MONEY + YEARS:
        X[name] = X[name] * rng.lognormal(sigma=NOISE, size=rows)
    if drift:
        X[MONEY] *= 1 + INFLATION
        X["Age"] += AGEING
    X[YEARS] = X[YEARS].round()
    return X.assign(**{name: X[name].clip(*span) for name, span in LIMITS.items()}), y


def linear(X, y):
    return behind([StandardScaler()], X, y)


def scorecard(X, y):
    return behind([bins(5)], X, y)


def boosted(X, y):
    encoder = OneHotEncoder(sparse_output=False, handle_unknown="ignore")
    columns = make_column_transformer(
        (encoder, make_column_selector(dtype_exclude="number")), remainder="passthrough"
    )
    trees = LGBMClassifier(n_estimators=60, num_leaves=8, random_state=0, verbose=-1)
    return make_pipeline(columns, trees).fit(X, y)


MODELS = {"linear": linear, "boosted": boosted, "scorecard": scorecard}


def rejecting(model, X, share):
    """The `threshold` at which the model rejects this share of the rows."""
    return float(np.quantile(model.predict_proba(X)[:, 1], share))


@dataclass
class People:
    """A population, and a model that accepts from the probability `threshold` on."""

    X: pd.DataFrame
    y: pd.Series
    model: object
    threat: gp.Threat
    threshold: float = 0.5

    def margins_of(self, X):
        return logit(self.model.predict_proba(X)[:, 1]) - logit(self.threshold)

    def respond(self, X, overshoot=0.0):
        aim = float(expit(logit(self.threshold) + overshoot))
        return gp.best_response(self.model, X, self.threat, threshold=aim)

    @cached_property
    def margins(self):
        """The log-odds by which each honest row clears the threshold."""
        return self.margins_of(self.X)

    @cached_property
    def prices(self):
        """Of acceptance: 0 for the accepted, and infinite for those who cannot afford it."""
        return self.respond(self.X).price

    @cached_property
    def can_game(self):
        return (self.margins < 0) & np.isfinite(self.prices)

    @cached_property
    def gamed(self):
        """The rows if all game who can. Who cannot afford an overshoot draws a smaller one."""
        rng = np.random.default_rng(0)
        aims = np.where(self.can_game, rng.integers(len(OVERSHOOTS), size=len(self.X)), -1)
        parts = [self.X[~self.can_game]]
        for aim in reversed(range(len(OVERSHOOTS))):
            rows = np.flatnonzero(aims == aim)
            if len(rows):
                response = self.respond(self.X.iloc[rows], OVERSHOOTS[aim])
                done = response.moved | (aim == 0)
                parts.append(response.X[done])
                aims[rows[~done]] = rng.integers(max(aim, 1), size=np.sum(~done))
        return pd.concat(parts).loc[self.X.index].astype(self.X.dtypes)

    @cached_property
    def gamed_margins(self):
        return self.margins_of(self.gamed)

    def draw(self, rng, rows, share=0.0, who="everyone"):
        """A period of different people, in which `share` of those who can afford it game.

        With `who="cheaters"`, the deserving never do.
        """
        drawn = rng.choice(len(self.X), rows, replace=False)
        games = rng.random(rows) < share
        if share:
            games &= self.can_game[drawn]
        if who == "cheaters":
            games &= self.y.iloc[drawn].to_numpy() != self.threat.favorable
        return Draw(self, drawn, games, person=rng.integers(2**62, size=rows))


@dataclass
class Draw:
    """One period: for each of its rows, the place in `people`, whether it games, and who it is."""

    people: People
    rows: np.ndarray
    games: np.ndarray
    person: np.ndarray

    @property
    def margins(self):
        honest = self.people.margins[self.rows]
        if not self.games.any():
            return honest
        return np.where(self.games, self.people.gamed_margins[self.rows], honest)

    @property
    def X(self):
        """The rows as the model sees them. `X.assign(person=draw.person)` says who they are."""
        X = self.people.X.iloc[self.rows].reset_index(drop=True)
        if not self.games.any():
            return X
        gamed = self.people.gamed.iloc[self.rows[self.games]].set_axis(X.index[self.games])
        return pd.concat([X[~self.games], gamed]).sort_index()

    @property
    def y(self):
        return self.people.y.iloc[self.rows].reset_index(drop=True)

    def with_returning(self, rng, before, share=0.3):
        """This period, and `share` of those accepted `before`, who apply again just as they did.

        Both periods must be of the same people.
        """
        back = (before.margins >= 0) & (rng.random(len(before.rows)) < share)
        return Draw(
            self.people,
            np.r_[self.rows, before.rows[back]],
            np.r_[self.games, before.games[back]],
            np.r_[self.person, before.person[back]],
        )
