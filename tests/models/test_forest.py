"""A forest has the same scores with Numba and without."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier

from gameproof.models import forest
from gameproof.models.adapters.lightgbm import read_lightgbm
from gameproof.models.form import as_lightgbm_sees
from gameproof.models.stairs import constant


@pytest.mark.parametrize(("leaves", "categorical"), [(2, []), (31, []), (400, []), (31, [0])])
def test_numpy_and_the_kernel_agree_with_lightgbm(monkeypatch, leaves, categorical):
    random = np.random.default_rng(0)
    X = np.column_stack([random.integers(9, size=3000), random.normal(size=(3000, 3))])
    X[random.random(X.shape) < 0.1] = np.nan
    y = np.nansum(np.sin(X), axis=1) + random.normal(size=3000) > 0
    model = LGBMClassifier(n_estimators=4, num_leaves=leaves, min_child_samples=1, verbose=-1)
    model.fit(X, y, categorical_feature=categorical)
    trees = forest.Forest.joined([read_lightgbm(model.booster_.model_to_string()), constant(2.0)])
    numeric = np.flatnonzero((trees.feature > 0) & np.isfinite(trees.threshold))[:3000]
    X[np.arange(len(numeric)), trees.feature[numeric]] = trees.threshold[numeric]  # on the splits
    X, scores = np.tile(X, (12, 1)), {}
    for compiled in True, False:
        monkeypatch.setattr(forest, "is_worth_loading", lambda seconds, answer=compiled: answer)
        scores[compiled] = trees.scores(as_lightgbm_sees(X))
    np.testing.assert_array_equal(scores[False], scores[True])
    np.testing.assert_allclose(scores[False], model.booster_.predict(X, raw_score=True) + 2)
