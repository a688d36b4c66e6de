"""ReLU networks."""

import warnings

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, StandardScaler

import gameproof as gp
from benchmarks.harness import duration, once
from benchmarks.trees import held_out, share

CASES = [
    ((100,), StandardScaler()),
    ((64, 64), StandardScaler()),
    ((64, 64), QuantileTransformer()),
    ((128, 128, 128), StandardScaler()),
]


def run(settings):
    """`MLPClassifier` on held-out credit rows. The gap is the widest of the audit's `bounds`."""
    train, (X, y), threat = held_out(settings, "credit")
    X, y = X[: share(settings, len(X))], y[: share(settings, len(X))]
    text = list(X.select_dtypes(exclude="number"))
    for layers, scaler in CASES:
        columns = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), text),
            remainder=make_pipeline(SimpleImputer(add_indicator=True), scaler),
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = make_pipeline(columns, MLPClassifier(layers, random_state=0)).fit(*train)
        gp.best_response(model, X[:50], threat)  # compiles
        auditing, audit = once(gp.audit, model, X, y, threat)
        responding, response = once(gp.best_response, model, X, threat)
        yield {
            "layers": ", ".join(map(str, layers)),
            "numbers pass": type(scaler).__name__,
            "rows": len(X),
            "floor": audit.floor,
            "gap": max(np.ptp(bounds) for bounds in audit.bounds.values()),
            "unproven": (~audit.per_row["proven"]).sum(),
            "audit": duration(auditing),
            "prices unproven": (~response.exact).sum(),
            "best_response": duration(responding),
        }
