"""Linear models behind bins and curves."""

import tomllib
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import milp
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    PowerTransformer,
    QuantileTransformer,
    SplineTransformer,
    StandardScaler,
)

import gameproof as gp
from benchmarks.harness import duration, once, timed, times
from benchmarks.trees import cell_choices, load, share

PROGRAMS = 100


def bins(count):
    return KBinsDiscretizer(count, quantile_method="averaged_inverted_cdf")


def behind(steps, X, y):
    numbers = make_pipeline(SimpleImputer(strategy="median"), *steps)
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    return make_pipeline(columns, LogisticRegression(max_iter=1000)).fit(X, y)


def by_program(model, row, rules, threat):
    """HiGHS's time and price for one row, with a binary for each bin or category in reach."""
    numbers = model[0].transformers_[0][1]
    edges = dict(zip(numbers.feature_names_in_, numbers[-1].bin_edges_, strict=True))
    for name, rule in rules.items():
        if rule.get("integer"):  # a bin begins on its edge
            edges[name] = np.ceil(edges[name]) - 0.5
    choices = [
        (name, *choice)
        for name, rule in rules.items()
        for choice in cell_choices(
            row[name], rule, edges.get(name, np.zeros(0))[1:-1], threat.gain
        )[1:]
    ]
    variants = pd.DataFrame([row, *({**row, name: value} for name, value, _ in choices)])
    sign = 1 if model.classes_[1] == threat.favorable else -1
    now, *scores = sign * model.decision_function(variants)
    columns, _, prices = zip(*choices, strict=True)
    constraints = [
        (np.equal.outer(list(rules), columns).astype(float), 0, 1),
        ([np.subtract(scores, now)], 1e-6 - now, np.inf),
        ([prices], 0, threat.gain * (1 - 1e-6)),
    ]
    seconds, result = once(
        partial(milp, prices, integrality=1, bounds=(0, 1), constraints=constraints)
    )
    return seconds, result.fun if result.success else np.inf


def run(settings):
    """Best responses to a scorecard on credit, against a HiGHS program for each row.

    The rejected rows are drawn 100,000 times, and times are per row. The programs cover the first
    100 and hold only the bins that the row can reach. Their time leaves out building them.
    """
    X, y, threat = load(settings, "credit")
    rules = tomllib.loads(settings.file("credit.toml").read_text("utf-8"))["features"]
    for count in (5, 20):
        model = behind([bins(count)], X, y)
        rejected = X[model.predict(X) != threat.favorable]
        rejected = rejected.sample(settings.rows(100_000), replace=True, random_state=0)
        seconds, response = timed(partial(gp.best_response, model, rejected, threat))
        sample = rejected[: share(settings, PROGRAMS)].to_dict("records")
        peer_seconds, prices = np.transpose([by_program(model, r, rules, threat) for r in sample])
        same = np.isclose(response.price[: len(sample)], prices, rtol=1e-4, atol=1e-3)
        yield {
            "bins": count,
            "proven": response.exact.mean(),
            "gameproof": duration(seconds / len(rejected)),
            "HiGHS": duration(peer_seconds.mean()),
            "faster by": times(peer_seconds.mean() * len(rejected) / seconds),
            "same price": f"{same.sum()} of {len(same)}",
        }


def audits(settings):
    """Audits of logistic regression behind each step, on credit or on rows drawn from it."""
    X, y, threat = load(settings, "credit")
    many = X.sample(settings.rows(1_000_000), replace=True, random_state=0)
    for name, steps, rows in [
        ("5 bins", [bins(5)], many),
        ("5 bins", [bins(5)], X),
        ("log", [FunctionTransformer(np.log1p), StandardScaler()], X),
        ("power", [PowerTransformer()], X),
        ("quantiles", [QuantileTransformer()], X),
        ("splines", [SplineTransformer()], X),
        ("splines of a log", [FunctionTransformer(np.log1p), SplineTransformer()], X),
    ]:
        model = behind(steps, X, y)
        seconds, audit = timed(partial(gp.audit, model, rows, y[rows.index], threat))
        yield {
            "steps": name,
            "rows": f"{len(rows):,}",
            "unproven": audit.unproven,
            "floor": audit.floor,
            "time": duration(seconds),
            "times its predict": times(seconds / timed(partial(model.predict, rows))[0]),
        }
