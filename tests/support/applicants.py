"""Applicants before and after launch, and a model whose score is income + age."""

import numpy as np
import pandas as pd

import gameproof as gp
from tests.support.oracles import linear_model


def model():
    fitted = linear_model([1.0, 1.0], 0.5)
    fitted.feature_names_in_ = np.array(["income", "age"], object)
    return fitted


def threat(**settings):
    return gp.Threat(gp.FeatureCost({"income": {"up": 1}}), favorable=1, **{"gain": 1, **settings})


def applicants(seed, share=0.0, rows=4000, older=0.0):
    """`share` of those who are less than 1 short of the threshold raise their income past it."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, 2)), columns=["income", "age"])
    X["age"] += older
    short = -(X["income"] + X["age"] + 0.5)
    games = (short > 0) & (short < 1) & (random.random(rows) < share)
    return X.assign(income=X["income"] + games * (short + random.exponential(0.2, rows)))
