"""Followers that few rows of a random sample would show: of rare flags, and of many merchants."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import gameproof as gp
from gameproof.data.table import Table
from gameproof.threat.followers.drawing import MOST_ROWS, sampled

THREAT = gp.Threat(gp.FeatureCost({"income": {"up": 1.0}}), favorable=1, gain=1000)


def people(rows, shops=1, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.lognormal(0, 0.6, (rows, 3)), columns=["income", "debt", "other"])
    shop = random.integers(shops, size=rows)
    return X.assign(shop=shop, income=X["income"] * random.lognormal(0, 0.4, shops)[shop])


def above_shop(X, income):
    by_shop = X.groupby("shop")["income"]
    return ((income - by_shop.transform("mean")) / by_shop.transform("std")).fillna(0)


def stopped(X, own, cut):
    """The cheaters that a model is proven to stop, if it accepts where `own` is above the cut."""
    X, y = X.assign(own=own), 1 * (own > cut)
    reader = make_column_transformer(("passthrough", ["own"]))
    model = make_pipeline(reader, DecisionTreeClassifier(max_depth=1)).fit(X, y)
    return gp.audit(model, X, y, THREAT).cheaters_stopped["cheaters"]


@pytest.mark.parametrize("kind", [str, int])
@pytest.mark.parametrize(("rows", "shops"), [(2000, 300), (20_000, 500), (60_000, 12_000)])
@pytest.mark.parametrize("is_flag", [False, True])
def test_a_score_within_many_small_groups_is_not_held_fixed(rows, shops, kind, is_flag):
    X = people(rows, shops).astype({"shop": kind})
    z = above_shop(X, X["income"])
    assert stopped(X, 1 * (z > 0) if is_flag else z, 0) == 0


@pytest.mark.parametrize("shops", [500, 12_000])
def test_a_close_correlation_within_small_groups_stays_fixed(shops):
    X = people(60_000, shops)
    noisy = X["income"] * np.random.default_rng(1).lognormal(0, 0.2, len(X))
    assert stopped(X, above_shop(X, noisy), -0.5) == 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("rows", "share"), [(600, 0.02), (50_000, 0.005), (200_000, 0.0005)])
def test_a_rare_flag_of_a_ratio_is_not_held_fixed(rows, share, seed):
    X = people(rows, seed=seed)
    ratio = X["debt"] / X["income"]
    assert stopped(X, 1 * (ratio < ratio.quantile(1 - share)), 0.5) == 0


def test_a_rare_flag_that_only_goes_with_income_stays_fixed():
    X = people(50_000)
    noisy = X["income"] * np.random.default_rng(1).lognormal(0, 0.4, len(X))
    assert stopped(X, 1 * (noisy > noisy.quantile(0.005)), 0.5) == 1


def test_rows_are_chosen_only_for_rare_columns_that_go_with_others():
    X = people(50_000)
    unrelated = X.assign(rare=1 * (np.arange(len(X)) % 1000 == 0))
    related = X.assign(rare=1 * (X["income"].rank() <= 50))
    plain, same, richer = (sampled(Table.of(each), THREAT) for each in (X, unrelated, related))
    assert same.data.index.equals(plain.data.index)
    assert len(richer) == MOST_ROWS
    assert richer.numbers("rare").sum() >= 40
    assert sampled(richer, THREAT) is richer
