"""Slow, plain answers to check gameproof against.

They follow from the definitions and general solvers, and import nothing from gameproof.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise, product

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.optimize import Bounds, LinearConstraint, milp
from sklearn.linear_model import LogisticRegression

# Models and accuracy


def linear_model(w, b, favorable=1, dtype=np.float64):
    """A scikit-learn model with labels 0 and 1 whose score for `favorable` is w·x + b."""
    sign = 1 if favorable == 1 else -1
    model = LogisticRegression()
    model.classes_ = np.array([0, 1])
    model.coef_ = sign * np.array([w], dtype=dtype)
    model.intercept_ = sign * np.array([b], dtype=dtype)
    model.n_features_in_ = len(w)
    return model


def score(model, X, favorable):
    """The model's score, oriented so that high means accepted."""
    sign = 1 if favorable == model.classes_[1] else -1
    return sign * model.decision_function(X)


def row_weights(deserving, sample_weight, stakes):
    """Sample weights times stakes, normalized to sum 1."""
    if stakes == "balanced":
        stakes = {
            "false_reject": 1 / sample_weight[deserving].sum(),
            "false_accept": 1 / sample_weight[~deserving].sum(),
        }
    elif stakes == "equal":
        stakes = {"false_reject": 1, "false_accept": 1}
    weights = sample_weight * np.where(deserving, stakes["false_reject"], stakes["false_accept"])
    return weights / weights.sum()


# Per-column prices


def written_out(prices, row):
    """The prices with each formula replaced by what Python makes of it on this row, a dict."""

    def value(text):
        names = {"where": lambda test, a, b: a if test else b}
        for place, name in enumerate(sorted(row, key=lambda name: -len(str(name)))):
            if isinstance(name, str) and not name.isidentifier():
                text = text.replace(name, f"_{place}")
                names[f"_{place}"] = row[name]
        return float(eval(text, names, dict(row)))

    def numbers(rule):
        keys = ["up", "down", "fee", *([] if "order" in rule else ["min", "max"])]
        return rule | {key: value(rule[key]) for key in keys if isinstance(rule.get(key), str)}

    return {column: numbers(rule) for column, rule in prices.items()}


def cell_price(old, new, rule):
    """What it costs to turn one cell from `old` to `new`; infinite if the rule forbids it."""
    if pd.isna(new) if pd.isna(old) else not pd.isna(new) and old == new:
        return 0.0
    if "empty" in rule:
        old, new = (math.nan if cell in rule["empty"] else cell for cell in (old, new))
        if pd.isna(old) and pd.isna(new):  # one kind of empty cell never becomes another
            return math.inf
    return rule.get("fee", 0.0) + _change_price(old, new, rule)


def _change_price(old, new, rule):
    if pd.isna(new):
        return rule.get("blank", math.inf)
    if pd.isna(old) and rule.get("missing") == "stays":
        return math.inf
    if "order" in rule or "switch_from" in rule:
        return _chain_prices(rule.get("missing") if pd.isna(old) else old, rule).get(new, math.inf)
    if isinstance(new, str) or isinstance(rule.get("switch"), dict):
        return rule.get("switch", {}).get(new, math.inf)
    old, new = float(rule.get("missing", math.nan) if pd.isna(old) else old), float(new)
    if rule.get("integer") and new != round(new):
        return math.inf
    if new > old and new <= rule.get("max", math.inf):
        return (new - old) * rule.get("up", math.inf)
    if new < old and new >= rule.get("min", -math.inf):
        return (old - new) * rule.get("down", math.inf)
    return 0.0 if new == old else math.inf


def _chain_prices(old, rule):
    """Of each category that some chain of single claims leads to. The fee is paid once."""
    order, inf = rule.get("order", []), math.inf
    low, high = (order.index(rule[k]) if k in rule else v for k, v in [("min", 0), ("max", inf)])
    claims = [(old, new, price) for new, price in rule.get("switch", {}).items()]
    claims += [(a, b, p) for a, to in rule.get("switch_from", {}).items() for b, p in to.items()]
    for rank, (lower, higher) in enumerate(pairwise(order)):
        claims.append((lower, higher, rule.get("up", inf) if rank < high else inf))
        claims.append((higher, lower, rule.get("down", inf) if rank >= low else inf))
    prices, before = {old: 0.0}, None
    while prices != before:
        before = dict(prices)
        for a, b, price in claims:
            prices[b] = min(prices.get(b, inf), prices.get(a, inf) + price)
    return {new: price for new, price in prices.items() if new is not None and price < inf}


def row_price(old, new, prices):
    """What it costs to turn one row, a dict, into another."""
    prices = written_out(prices, old)
    return sum(cell_price(old[column], new[column], prices.get(column, {})) for column in old)


@dataclass
class Option:
    """One way to change a cell: jump to `start`, then go up to `length` units along `sign`."""

    column: object
    start: object
    entry: float
    sign: int = 0
    length: float = 0.0
    rate: float = 0.0
    integer: bool = False

    def value(self, units):
        return self.start + self.sign * units if units else self.start


def cell_options(column, old, rule, limit):
    """Every way to change one cell for at most `limit`. A free direction needs a bound."""
    if pd.isna(old) and rule.get("missing") == "stays":
        return []
    if "order" in rule or "switch_from" in rule:
        chains = _chain_prices(rule.get("missing") if pd.isna(old) else old, rule)
        claims = [*(new for new, price in chains.items() if price <= limit), np.nan]
        priced = [Option(column, new, cell_price(old, new, rule)) for new in claims]
        return [option for option in priced if option.entry < math.inf]
    options = [Option(column, name, price) for name, price in rule.get("switch", {}).items()]
    if "blank" in rule and not pd.isna(old):
        options.append(Option(column, np.nan, rule["blank"]))
    if pd.isna(old) and "missing" in rule:
        old = rule["missing"]
        options.append(Option(column, old, 0.0))
    for key, bound, sign in [("up", "max", 1), ("down", "min", -1)]:
        if key not in rule:
            continue
        rate, integer = rule[key], rule.get("integer", False)
        start = sign * math.ceil(sign * old) if integer else float(old)
        length = sign * (rule.get(bound, sign * math.inf) - start)
        if rate > 0:
            length = min(length, limit / rate)
        if length >= 0:
            length = math.floor(length) if integer else length
            entry = rate * abs(start - float(old))
            options.append(Option(column, start, entry, sign, length, rate, integer))
    return [replace(o, entry=o.entry + rule.get("fee", 0.0)) for o in options]


def row_options(row, prices, limit):
    prices = written_out(prices, row)
    return [o for name, rule in prices.items() for o in cell_options(name, row[name], rule, limit)]


def cheapest_prices(score_of, rows, prices, limit):
    """Each row's cheapest price of a score of 0, by one integer program per row.

    `score_of` maps a list of rows to scores, and must be a sum of terms in one column each.
    """
    options = [row_options(row, prices, limit) for row in rows]
    probes = [
        {**row, o.column: o.value(units)}
        for row, own in zip(rows, options, strict=True)
        for o in own
        for units in (0, o.length)
    ]
    ends = np.asarray(score_of(probes), dtype=float).reshape(-1, 2)
    ends = np.split(ends, np.cumsum([len(own) for own in options])[:-1])
    found = np.array(list(map(_cheapest_price, score_of(rows), options, ends)))
    return np.where(found < limit, found, np.inf)


def _cheapest_price(now, options, ends):
    if now > 0:
        return 0.0
    if not options:
        return math.inf
    # Two variables per option: whether it is taken, and how many units beyond its start.
    k = len(options)
    length = np.array([o.length for o in options], dtype=float)
    slope = (ends[:, 1] - ends[:, 0]) / np.where(length > 0, length, 1)
    columns = dict.fromkeys(o.column for o in options)
    same_column = np.array([[o.column == c for o in options] + [0] * k for c in columns])
    result = milp(
        [o.entry for o in options] + [o.rate for o in options],
        integrality=[1] * k + [int(o.integer) for o in options],
        bounds=Bounds(0, np.r_[np.ones(k), length]),
        constraints=[
            LinearConstraint(1e3 * np.r_[ends[:, 0] - now, slope], lb=-1e3 * now),
            LinearConstraint(np.hstack([-np.diag(length), np.eye(k)]), ub=0),
            LinearConstraint(same_column, ub=1),
        ],
        options={"mip_rel_gap": 0, "presolve": False},
    )
    assert result.status in (0, 2), result.message  # optimal or infeasible
    return result.fun if result.status == 0 else math.inf


def extreme_moves(row, prices, gain):
    """Rows whose convex hull is the closure of all that `row` can become for less than `gain`.

    At a corner every cell is at a whole number or an end of its range, except for at most one
    continuous cell, which takes the rest of the budget.
    """
    stops = []
    for column, rule in written_out(prices, row).items():
        stops.append([(Option(column, row[column], 0.0), 0)])
        for o in cell_options(column, row[column], rule, gain):
            units = range(o.length + 1) if o.integer else {0, o.length}
            stops[-1] += [(o, u) for u in units]
    moves = {}
    for choice in product(*stops):
        left = gain - sum(o.entry + o.rate * u for o, u in choice)
        if left <= 0:
            continue
        corner = {**row, **{o.column: o.value(u) for o, u in choice}}
        spent = [
            {**corner, o.column: o.value(min(o.length, left / o.rate))}
            for o, u in choice
            if u == 0 and o.rate > 0 and not o.integer
        ]
        moves.update({repr(move): move for move in [corner, *spent]})
    return list(moves.values())


# Costs of the difference δ = z − x, as cvxpy expressions


@dataclass
class Conic:
    """A convex price of δ, and a formula for its reach that cvxpy can minimize over w."""

    price: object
    reach: object
    frozen: tuple = ()

    def _move(self, width):
        delta = cp.Variable(width)
        return delta, [delta[j] == 0 for j in self.frozen]

    def paid(self, delta):
        return math.inf if delta[list(self.frozen)].any() else float(self.price(delta).value)

    def cheapest(self, w, scores):
        """The cheapest price of a score of 0, by one conic program per row."""
        delta, fixed = self._move(len(w))
        deficit = cp.Parameter()
        problem = cp.Problem(cp.Minimize(self.price(delta)), [w @ delta >= deficit, *fixed])
        found = np.zeros(len(scores))
        for i in np.flatnonzero(scores <= 0):
            deficit.value = -scores[i]
            found[i] = problem.solve(cp.CLARABEL)
        return found

    def most_score(self, w, gain):
        """The reach of a given w, from its definition."""
        delta, fixed = self._move(len(w))
        problem = cp.Problem(cp.Maximize(w @ delta), [self.price(delta) <= gain, *fixed])
        return problem.solve(cp.CLARABEL)


def _finite(scale):
    scale = np.asarray(scale, dtype=float)
    frozen = np.isinf(scale)
    return np.where(frozen, 0, scale), 1 / scale, tuple(np.flatnonzero(frozen))


def norm_cost(p, scale):
    scale, inverse, frozen = _finite(scale)
    q = {1: np.inf, np.inf: 1}.get(p) or p / (p - 1)
    return Conic(
        lambda delta: cp.norm(cp.multiply(scale, delta), p),
        lambda w, gain: gain * cp.norm(cp.multiply(inverse, w), q),
        frozen,
    )


def quadratic_cost(scale):
    scale, inverse, frozen = _finite(scale)
    return Conic(
        lambda delta: cp.sum(cp.multiply(scale, cp.square(delta))),
        lambda w, gain: math.sqrt(gain) * cp.norm(cp.multiply(np.sqrt(inverse), w)),
        frozen,
    )


def mixed_cost(direction, epsilon, scale):
    direction = np.asarray(direction, dtype=float)

    def price(delta):
        return scale * ((1 - epsilon) * cp.pos(direction @ delta) + epsilon * cp.sum_squares(delta))

    def reach(w, gain):
        # The affordable moves are the intersection of two balls, so their support function is
        # the least sum of the balls' own over all ways to split w.
        centre = -(1 - epsilon) / (2 * epsilon) * direction
        square = gain / scale / epsilon
        part = cp.Variable(len(direction))
        shifted = centre @ part + math.sqrt(square + centre @ centre) * cp.norm(part)
        return math.sqrt(square) * cp.norm(w - part) + shifted

    return Conic(price, reach)


# The logistic objective


class Design:
    """The features that the logistic learner is documented to use, and their penalty scales."""

    def __init__(self, X, prices, sample_weight):
        self.numeric = list(X.select_dtypes("number"))
        self.means, spread = {}, []
        for name in self.numeric:
            filled = X[name].notna().to_numpy()
            values, weights = X[name].to_numpy()[filled], sample_weight[filled]
            self.means[name] = np.average(values, weights=weights)
            spread.append(np.sqrt(np.average((values - self.means[name]) ** 2, weights=weights)))
        self.emptied = [c for c in X if X[c].isna().any() or "blank" in prices.get(c, {})]
        self.levels = [(c, v) for c in X if c not in self.numeric for v in X[c].dropna().unique()]
        self.scales = np.r_[spread, np.ones(len(self.emptied) + len(self.levels))]

    def __call__(self, X):
        numbers = [X[name].astype(float).fillna(self.means[name]) for name in self.numeric]
        flags = [X[name].isna() for name in self.emptied] + [X[c] == v for c, v in self.levels]
        return np.column_stack(numbers + flags).astype(float)


def logistic_objective(gamed_scores, deserving, weights, scaled_coef, alpha):
    margins = np.where(deserving, gamed_scores, -gamed_scores)
    return weights @ np.logaddexp(0, -margins) + alpha / 2 * scaled_coef @ scaled_coef


def least_logistic_objective(features, deserving, weights, scales, alpha, reach):
    """The optimum when cheaters game. `reach(w)` gives their reach, and constraints on it."""
    scaled, b = cp.Variable(features.shape[1]), cp.Variable()
    w = cp.multiply(scaled, 1 / scales)
    features = features - features.mean(axis=0)
    bought, constraints = reach(w)
    loss = weights[deserving] @ cp.logistic(-(features[deserving] @ w + b))
    loss += weights[~deserving] @ cp.logistic(features[~deserving] @ w + b + bought)
    problem = cp.Problem(cp.Minimize(loss + alpha / 2 * cp.sum_squares(scaled)), constraints)
    problem.solve(cp.CLARABEL)
    assert problem.status == cp.OPTIMAL
    return problem.value


# Finite games


def rule_accuracies(rules, costs, points, deserving, weights, gain, who):
    """The accuracy of each rule, a row of booleans over the points, when `who` games.

    Person i stands at `points[i]`, and `costs[a, b]` is the price of going from a to b.
    """
    affordable = costs[points] < np.reshape(gain, (-1, 1))
    games = ~deserving if who == "cheaters" else np.ones_like(deserving)
    accepted = rules[:, points] | (games & (rules @ affordable.T))
    return (accepted == deserving) @ weights


def all_rules(size):
    return np.array(list(product([False, True], repeat=size)))
