"""Audits of the kinds of model that have no benchmark of their own."""

from functools import partial

from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, SplineTransformer, StandardScaler
from sklearn.svm import LinearSVC

import gameproof as gp
from benchmarks.harness import duration, once, peer
from benchmarks.trees import held_out


def behind(step, classifier):
    numbers = make_pipeline(SimpleImputer(), step), make_column_selector(dtype_include="number")
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer(numbers, remainder=encoder, sparse_threshold=0)
    return make_pipeline(columns, classifier)


def run(settings):
    """Audits of held-out credit rows, with each model at its library's default size.

    The gap is the widest of the audit's `bounds`.
    """
    (train, labels), (X, y), threat = held_out(settings, "credit")
    labels, y = ((each == threat.favorable).astype(int) for each in (labels, y))  # for optbinning
    threat = gp.Threat(threat.cost, favorable=1, gain=threat.gain)
    binning, boosting = peer("optbinning"), partial(LGBMClassifier, verbose=-1)
    process = partial(binning.BinningProcess, list(train))
    members = [LogisticRegression(), RandomForestClassifier(), boosting()]
    vote = VotingClassifier([(type(each).__name__, each) for each in members], voting="soft")
    models = {
        "EBM": peer("interpret.glassbox").ExplainableBoostingClassifier(),
        "Scorecard": binning.Scorecard(process(), LogisticRegression()),
        "BinningProcess, LightGBM": make_pipeline(process(), boosting()),
        "WOEEncoder, LightGBM": make_pipeline(peer("category_encoders").WOEEncoder(), boosting()),
        "one-hot bins, LightGBM": behind(KBinsDiscretizer(), boosting()),
        "splines, LightGBM": behind(SplineTransformer(), boosting()),
        "splines, random forest": behind(SplineTransformer(), RandomForestClassifier()),
        "calibrated LinearSVC": CalibratedClassifierCV(behind(StandardScaler(), LinearSVC())),
        "calibrated LightGBM": behind(None, CalibratedClassifierCV(boosting())),
        "calibrated random forest": behind(None, CalibratedClassifierCV(RandomForestClassifier())),
        "vote of logistic regression, forest, LightGBM": behind(StandardScaler(), vote),
        "EasyEnsemble": behind(None, peer("imblearn.ensemble").EasyEnsembleClassifier()),
        "LightGBM behind three rules": behind(None, boosting()),
    }
    rules = {"accept": ["Income >= 500"], "reject": ["Age < 20", "Expenses / Income > 0.9"]}
    for name, model in models.items():
        if settings.wants(name.replace(",", "")):
            seeds = [key for key in model.get_params() if key.endswith("random_state")]
            model.set_params(**dict.fromkeys(seeds, 0)).fit(train, labels)
            audited = gp.Rules(model, **rules) if "rules" in name else model
            gp.audit(audited, X[:50], y[:50], threat)  # compiles
            seconds, result = once(gp.audit, audited, X, y, threat)
            yield {
                "model": name,
                "rows": len(X),
                "floor": result.floor,
                "gap": max(high - low for low, high in result.bounds.values()),
                "unproven": result.unproven,
                "audit": duration(seconds),
            }
