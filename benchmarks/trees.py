"""Tree ensembles: the exact search, the general search and the boosted learner."""

import tomllib
from collections import namedtuple
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy import sparse
from scipy.optimize import milp
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gameproof as gp
from benchmarks.harness import duration, once, timed, times

LABELS = {"credit": "Status", "apontador": "label"}
HELD_OUT, PROGRAMS, PROGRAM_SECONDS = 2000, 10, 5

Split = namedtuple("Split", "feature threshold missing_left left right")


def load(settings, name):
    X = pd.read_csv(settings.file(f"{name}.csv"))
    y = X.pop(LABELS[name])
    return X, y, gp.Threat.from_toml(settings.file(f"{name}.toml"))


def share(settings, full):
    """A count that a small --size shrinks."""
    return max(2, round(full * min(1, settings.size)))


def held_out(settings, name):
    """Training rows and labels, unseen rows and labels, and the threat."""
    X, y, threat = load(settings, name)
    train, test = train_test_split(X.index, test_size=HELD_OUT, random_state=0, stratify=y)
    test = test[: share(settings, HELD_OUT)]
    return (X.loc[train], y[train]), (X.loc[test], y[test]), threat


def credit_models(X, y):
    text = list(X.select_dtypes(exclude="number"))
    for name, model in [
        ("LightGBM", LGBMClassifier(verbose=-1)),
        ("forest of depth 5", RandomForestClassifier(max_depth=5, random_state=0)),
    ]:
        encoder = OneHotEncoder(sparse_output=False, handle_unknown="ignore")
        columns = make_column_transformer(
            (encoder, text), remainder="passthrough", verbose_feature_names_out=False
        )
        yield name, make_pipeline(columns, model).fit(X, y)


# The peer: one integer program per row


def read_trees(model):
    """Nested splits, whose leaves sum to more than 0 where the model predicts its last class."""

    def boosted(node):
        if "leaf_value" in node:
            return node["leaf_value"]
        threshold = node["threshold"]
        missing_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
        children = boosted(node["left_child"]), boosted(node["right_child"])
        return Split(node["split_feature"], threshold, missing_left, *children)

    def bagged(tree, i):
        if tree.children_left[i] < 0:
            return tree.value[i, 0, 1] - 0.5
        children = bagged(tree, tree.children_left[i]), bagged(tree, tree.children_right[i])
        return Split(tree.feature[i], tree.threshold[i], tree.missing_go_to_left[i], *children)

    if isinstance(model, LGBMClassifier):
        return [boosted(t["tree_structure"]) for t in model.booster_.dump_model()["tree_info"]]
    return [bagged(member.tree_, 0) for member in model.estimators_]


def splits(node):
    return [node, *splits(node.left), *splits(node.right)] if isinstance(node, Split) else []


def cell_choices(old, rule, cuts, gain):
    """The price of staying, and of the nearest value beyond each split that is affordable."""
    cuts = cuts[np.isfinite(cuts)]  # an infinite split only tells empty cells from others
    choices = {new: price for new, price in rule.get("switch", {}).items() if new != old}
    for key, bound, sign in [("up", "max", 1), ("down", "min", -1)]:
        if key in rule and not pd.isna(old):
            values = cuts + sign * 2e-7 * np.maximum(1, np.abs(cuts))
            if rule.get("integer"):
                values = sign * np.ceil(sign * values)
            values = sign * np.minimum(sign * values, sign * rule.get(bound, sign * np.inf))
            choices |= {v: rule[key] * abs(v - old) for v in values if sign * (v - old) > 0}
    return [(old, 0.0), *(pair for pair in choices.items() if pair[1] < gain)]


class Program:
    """The program for one row: a binary per value of a cell, and a share per leaf.

    Branches that the row cannot afford, or that its fixed cells rule out, are left out.
    """

    def __init__(self, pipeline, trees, row, rules, gain):
        features = pipeline[0].get_feature_names_out()
        self.owner = [feature.split("_")[0] for feature in features]
        nodes = [node for tree in trees for node in splits(tree)]
        choices = []
        for column, old in row.items():
            cuts = np.unique([n.threshold for n in nodes if self.owner[n.feature] == column])
            choices += [(column, *c) for c in cell_choices(old, rules.get(column, {}), cuts, gain)]
        variants = pd.DataFrame([{**row, column: value} for column, value, _ in choices])
        self.encoded = pipeline[0].transform(variants)
        self.build(trees, choices, gain)

    def build(self, trees, choices, gain):
        """From each choice's column, value and price. `encoded` holds what the trees see of it."""
        self.prices = {i: price for i, (_, _, price) in enumerate(choices)}
        columns = np.array([column for column, _, _ in choices])
        own = {column: np.flatnonzero(columns == column) for column, _, _ in choices}
        self.scores = {}
        self.constraints = [(dict.fromkeys(ids, 1), 1, 1) for ids in own.values()]
        for tree in trees:
            self.constraints.append((dict.fromkeys(self.leaves(tree, own), 1), 1, 1))
        self.constraints += [(self.scores, 1e-6, np.inf), (self.prices, 0, gain)]

    def leaves(self, node, alive):
        if not isinstance(node, Split):
            self.scores[leaf := len(self.prices) + len(self.scores)] = node
            return [leaf]
        column = self.owner[node.feature]
        values = self.encoded[alive[column], node.feature]
        left = np.where(np.isnan(values), bool(node.missing_left), values <= node.threshold)
        found = []
        for child, ids in [(node.left, alive[column][left]), (node.right, alive[column][~left])]:
            if len(ids):
                below = self.leaves(child, {**alive, column: ids})
                found += below
                if len(ids) < len(values):
                    terms = dict.fromkeys(below, 1) | dict.fromkeys(ids, -1)
                    self.constraints.append((terms, -np.inf, 0))
        return found

    def solve(self):
        """HiGHS's time, and the cheapest price: infinite if there is none, NaN if time ran out."""
        terms, low, high = zip(*self.constraints, strict=True)
        i, j, values = zip(*((i, *t) for i, r in enumerate(terms) for t in r.items()), strict=True)
        matrix = sparse.csc_matrix((np.array(values, float), (i, j)))
        padding = [0] * len(self.scores)
        seconds, result = once(
            lambda: milp(
                [*self.prices.values(), *padding],
                integrality=[1] * len(self.prices) + padding,
                bounds=(0, 1),
                constraints=(matrix, low, high),
                options={"time_limit": PROGRAM_SECONDS},
            )
        )
        return seconds, {0: result.fun, 2: np.inf}.get(result.status, np.nan)


# The benchmarks


def run(settings):
    """Best responses of held-out credit rows to 100 trees, against a HiGHS program for each row.

    Times are per rejected row. The programs cover the first ten such rows and hold only the
    branches that the row can reach. Their time leaves out building them, and stops at 5 s a row.
    """
    train, (X, _), threat = held_out(settings, "credit")
    rules = tomllib.loads(settings.file("credit.toml").read_text("utf-8"))["features"]
    for name, model in credit_models(*train):
        rejected = X[model.predict(X) != threat.favorable]
        seconds, response = timed(partial(gp.best_response, model, rejected, threat))
        trees, sample = read_trees(model[-1]), rejected[: share(settings, PROGRAMS)]
        programs = [Program(model, trees, r, rules, threat.gain) for r in sample.to_dict("records")]
        peer_seconds, prices = np.transpose([program.solve() for program in programs])
        same = np.isclose(response.price[: len(sample)], prices, rtol=1e-4, atol=1e-3)
        yield {
            "model": name,
            "rejected rows": len(rejected),
            "proven": response.exact.mean(),
            "gameproof": duration(seconds / len(rejected)),
            "HiGHS": duration(peer_seconds.mean()),
            "faster by": times(peer_seconds.mean() * len(rejected) / seconds),
            "same price": f"{same.sum()} of {(~np.isnan(prices)).sum()} solved",
        }


def wide(settings):
    """An audit of a default LightGBM on held-out apontador rows, with 51 changeable columns."""
    train, (X, y), threat = held_out(settings, "apontador")
    model = LGBMClassifier(verbose=-1).fit(*train)
    gp.audit(model, *(part.groupby(y).head(2) for part in (X, y)), threat)  # compiles the search
    seconds, audit = once(gp.audit, model, X, y, threat)
    yield {
        "rows": audit.rows,
        "unproven": audit.unproven,
        "floor": audit.floor,
        "widest bounds": max(high - low for low, high in audit.bounds.values()),
        "time": duration(seconds),
    }


def hidden(model, methods):
    return SimpleNamespace(classes_=model.classes_, **{m: getattr(model, m) for m in methods})


def any_model(settings):
    """The share of the exact attacks on held-out credit rows that the general search finds."""
    train, (X, _), threat = held_out(settings, "credit")
    for name, model in credit_models(*train):
        exact = gp.best_response(model, X, threat)
        for methods in [("predict", "predict_proba"), ("predict",)]:
            seconds, found = once(gp.best_response, hidden(model, methods), X, threat)
            both = found.moved & exact.moved
            yield {
                "model": name,
                "it shows": ", ".join(methods),
                "exact attacks": exact.moved.sum(),
                "found": both.sum() / exact.moved.sum(),
                "price paid": times(found.price[both].sum() / exact.price[both].sum()),
                "time": duration(seconds),
            }


def boosting(settings):
    """Five-fold floors of the boosted learner with default settings."""
    for name in LABELS:
        X, y, threat = load(settings, name)
        X = X.sample(min(len(X), settings.rows(len(X))), random_state=0).sort_index()
        seconds, comparison = once(gp.compare, X, y[X.index], threat, "boosting")
        audit = comparison.audits["hardened"]
        yield {
            "data": name,
            "rows": audit.rows,
            "floor": audit.floor,
            "unproven": audit.unproven,
            "nobody games": audit.accuracy["nobody"],
            "time": duration(seconds),
        }


def boosting_fit(settings):
    """One fit of 100 trees to generated rows with 20 columns, 8 of them changeable."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(settings.rows(1_000_000), 20))
    y = X @ rng.normal(size=20) + 2 * X[:, 0] * X[:, -1] + rng.logistic(size=len(X)) > 0
    prices = {j: {"up": 1.0 + j, "down": 1.0 + j} for j in range(8)}
    model = gp.StrategicBoostingClassifier(
        gp.Threat(gp.FeatureCost(prices), favorable=True, gain=1)
    )
    model.fit(X[:1000], y[:1000])  # compiles the search
    seconds, plain = (once(m.fit, X, y)[0] for m in (model, LGBMClassifier(verbose=-1)))
    yield {
        "rows": f"{len(X):,}",
        "gameproof": duration(seconds),
        "plain LightGBM": duration(plain),
        "ratio": times(seconds / plain),
    }
