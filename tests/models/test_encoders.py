"""category_encoders and optbinning before linear models and trees, against enumeration."""

import category_encoders as ce
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from optbinning import BinningProcess, Scorecard
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gameproof as gp
from tests.support.trees import (
    JOBS,
    NUMBERS,
    applicants,
    assert_cheapest,
    make,
    people,
    random_prices,
    threat_of,
)

CLASSIFIERS = {"linear": LogisticRegression(), "trees": make("lightgbm")}
ENCODERS = [
    *(ce.OrdinalEncoder(), ce.OneHotEncoder(use_cat_names=True), ce.RankHotEncoder()),
    *(ce.BaseNEncoder(base=3), ce.BinaryEncoder(), ce.GrayEncoder()),
    *(ce.CountEncoder(normalize=True), ce.CountEncoder(normalize=True, min_group_size=0.17)),
    *(ce.BackwardDifferenceEncoder(), ce.HelmertEncoder(), ce.PolynomialEncoder()),
    *(ce.SumEncoder(drop_invariant=True), ce.WOEEncoder(min_group_size=0.17), ce.TargetEncoder()),
    *(ce.CountTargetEncoder(), ce.MEstimateEncoder(), ce.JamesSteinEncoder()),
    *(ce.QuantileEncoder(), ce.CatBoostEncoder(), ce.LeaveOneOutEncoder()),
]


def with_text(seed, empty=True):
    X, y = people(seed, jobs=True, empty=empty)
    return X.assign(job=X["job"].astype("str").mask(X["job"].isna())), y


def assert_best_claim_is_found(model, X, favorable):
    """For a row of one job, which must learn of the others from the model."""
    rows = X[X["job"] == X["job"].dropna().iloc[0]]
    threat = threat_of({"job": {"switch": 1, "blank": 1}}, favorable)
    response = gp.best_response(model, rows, threat)
    tries = pd.concat([rows.assign(job=job) for job in [*JOBS, "poet", None]], ignore_index=True)
    works = model.predict(tries.astype(X.dtypes)).reshape(-1, len(rows)) == favorable
    assert response.exact.all()
    assert_array_equal(response.price < 2, works.any(axis=0))


@pytest.mark.parametrize("place", range(len(ENCODERS)), ids=lambda p: type(ENCODERS[p]).__name__)
def test_one_price_buys_every_category_and_an_unknown_one(place):
    X, y = with_text(1)
    X[NUMBERS] = X[NUMBERS].fillna(2)
    classifier = CLASSIFIERS[["linear", "trees"][place % 2]]
    model = clone(make_pipeline(ENCODERS[place], classifier)).fit(X, y)
    assert_best_claim_is_found(model, X, favorable=place // 2 % 2)


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize(
    "encoder",
    [
        ce.WOEEncoder(cols=[*NUMBERS[:3], "job"]),
        make_column_transformer((OneHotEncoder(handle_unknown="ignore"), [*NUMBERS, "job"])),
    ],
    ids=["weights of evidence", "one-hot"],
)
def test_a_number_is_an_unknown_category_between_the_known_ones(encoder, kind):
    X, y = with_text(2)
    X["age"] = X["age"].fillna(1)
    model = clone(make_pipeline(encoder, CLASSIFIERS[kind])).fit(X, y)
    assert_cheapest(model, applicants(X, 2, 15), random_prices(2, jobs=True, empty=True), 0)


@pytest.mark.parametrize(
    "encoder",
    [
        ce.HashingEncoder(max_process=1),
        ce.OrdinalEncoder(handle_unknown=lambda value, mapping: len(value)),
        ce.TargetEncoder(composite_cols=[("job", "age")]),
    ],
    ids=["hashing", "a function", "joined columns"],
)
def test_encoders_that_are_only_probed(encoder):
    X, y = with_text(3, empty=False)
    model = make_pipeline(encoder, make("tree")).fit(X, y)
    threat = threat_of({"job": {"switch": {"pilot": 1}}})
    assert not gp.audit(model, X[:20], y[:20], threat, search_limit=5).exact_search


def process(names=(*NUMBERS, "job"), metric="woe", **options):
    """Its bins are not monotone, 3 is a special code, and the rarest jobs share a bin."""
    fit = {name: {"monotonic_trend": None} for name in names}
    fit[names[-1]] = {"cat_cutoff": 0.17, "cat_unknown": 2}
    values = {"metric": metric, "metric_special": "empirical", "metric_missing": "empirical"}
    return BinningProcess(
        list(names),
        special_codes={"three": [3]},
        binning_fit_params=fit,
        binning_transform_params=dict.fromkeys(names, values),
        **options,
    )


def binned(name, kind):
    classifier, (X, y) = clone(CLASSIFIERS[kind]), with_text(0)
    if name == "scorecard":
        card = Scorecard(process().set_params(binning_transform_params=None), classifier)
        return card.fit(X, y, metric_special="empirical", metric_missing=0.7)
    steps = {
        "reordered": [process([*NUMBERS[::-1], "job"], "event_rate")],
        "indices": [process(metric="indices"), OneHotEncoder(handle_unknown="ignore")],
        "selected": [process(selection_criteria={"iv": {"strategy": "highest", "top": 3}})],
        "array": [
            make_column_transformer(
                (make_pipeline(SimpleImputer(), StandardScaler()), NUMBERS[::-1]),
                (ce.OrdinalEncoder(), ["job"]),
            ),
            process([*NUMBERS, "job"], categorical_variables=["job"]),
        ],
    }
    return make_pipeline(*steps[name], classifier).fit(X, y)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    ("name", "kind"),
    [("scorecard", "linear")]
    + [(name, "trees") for name in ("reordered", "indices", "selected", "array")]
    + [(name, "linear") for name in ("reordered", "indices")],
)
def test_binning(name, kind):
    model, seed = binned(name, kind), len(name)
    X = applicants(with_text(seed)[0], seed, 15)
    prices = random_prices(seed, jobs=True, empty=True)
    assert_cheapest(model, X, prices, seed % 2)
    assert_best_claim_is_found(model, with_text(0)[0], seed % 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_within_rounding_of_a_split_or_a_special_code(dtype):
    X, y = people(2)
    binning = BinningProcess(NUMBERS, special_codes=[0.3])
    card = Scorecard(binning, LogisticRegression())
    card.fit(((X + 1) / 10).astype(dtype), y, metric_special=-0.5)
    rows = ((applicants(X, 2, 40) + 1) / 10).astype(dtype)
    rows += np.spacing(rows) * np.random.default_rng(0).integers(-1, 2, rows.shape).astype(dtype)
    prices = {"net income": {"up": 11.0}, "debt": {"down": 13.0}}
    assert_cheapest(card, rows, prices, cuts=dict.fromkeys(prices, np.arange(12) / 20), atol=1e-3)
