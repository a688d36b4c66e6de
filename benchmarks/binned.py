"""Audits of explainable boosting machines, scorecards, and trees behind bins and splines."""

from functools import partial

from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, SplineTransformer

import gameproof as gp
from benchmarks.harness import duration, peer, timed
from benchmarks.trees import held_out


def behind(step, classifier):
    numbers = make_pipeline(SimpleImputer(), step), make_column_selector(dtype_include="number")
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer(numbers, remainder=encoder, sparse_threshold=0)
    return make_pipeline(columns, classifier)


def run(settings):
    """Audits of held-out credit rows, with each model at its library's default size."""
    (train, labels), (X, y), threat = held_out(settings, "credit")
    labels, y = ((each == threat.favorable).astype(int) for each in (labels, y))  # for optbinning
    threat = gp.Threat(threat.cost, favorable=1, gain=threat.gain)
    binning, boosting = peer("optbinning"), partial(LGBMClassifier, verbose=-1)
    process = partial(binning.BinningProcess, list(train))
    models = {
        "EBM": peer("interpret.glassbox").ExplainableBoostingClassifier(),
        "Scorecard": binning.Scorecard(process(), LogisticRegression()),
        "BinningProcess, LightGBM": make_pipeline(process(), boosting()),
        "WOEEncoder, LightGBM": make_pipeline(peer("category_encoders").WOEEncoder(), boosting()),
        "one-hot bins, LightGBM": behind(KBinsDiscretizer(), boosting()),
        "splines, LightGBM": behind(SplineTransformer(), boosting()),
        "splines, random forest": behind(SplineTransformer(), RandomForestClassifier()),
    }
    for name, model in models.items():
        if settings.wants(name.replace(",", "")):
            seconds, result = timed(partial(gp.audit, model.fit(train, labels), X, y, threat))
            yield {
                "model": name,
                "rows": len(X),
                "floor": result.floor,
                "unproven": result.unproven,
                "audit": duration(seconds),
            }
