"""Explainable boosting machines, against enumeration with the library's own `predict`."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from interpret.glassbox import ExplainableBoostingClassifier
from numpy.testing import assert_allclose, assert_array_equal

import gameproof as gp
from gameproof.data.table import Table
from gameproof.models.model import Model
from tests.support.trees import (
    JOBS,
    NUMBERS,
    PRICES,
    applicants,
    assert_cheapest,
    people,
    random_prices,
    threat_of,
)

pytestmark = pytest.mark.filterwarnings("ignore:(Missing values detected|Interactions with 3)")


def machine(**options):
    quick = {"max_rounds": 6, "smoothing_rounds": 0, "interaction_smoothing_rounds": 0}
    options = {"interactions": 0, "outer_bags": 1, "learning_rate": 0.3} | quick | options
    return ExplainableBoostingClassifier(n_jobs=1, random_state=0, **options)


@cache
def with_interactions():
    """Its pairs have coarser bins than its main effects."""
    terms = [(0, 1), (0, 3), (2, 4), (1, 2, 4)]
    model = machine(interactions=terms, max_interaction_bins=5)
    return model.fit(*people(0, jobs=True, empty=True))


@pytest.mark.parametrize("seed", range(4))
def test_prices(seed):
    X = applicants(people(seed, jobs=True, empty=True)[0], seed, 20)
    prices = random_prices(seed, jobs=True, empty=True)
    prices["debt"]["fee"] = 0.2 * seed
    assert_cheapest(with_interactions(), X, prices, seed % 2, threshold=[None, 0.6][seed // 2])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scores_at_the_edges_of_bins_and_in_unknown_ones(dtype):
    model, rng = with_interactions(), np.random.default_rng(0)
    X = pd.DataFrame(index=range(500))
    for name, levels in zip(NUMBERS, model.bins_, strict=False):
        cuts = np.concatenate(levels).astype(dtype)
        near = [cuts, np.nextafter(cuts, dtype(9)), np.nextafter(cuts, dtype(-9))]
        X[name] = rng.choice(np.concatenate([*near, [np.nan, -1e30, 1e30]]), len(X)).astype(dtype)
    X["job"] = rng.choice(np.array([*JOBS, "poet", None]), len(X))
    X["age"] = X["age"].astype(object).mask(X.index % 7 == 0, "no number")
    trees = Model(model, Table.of(X), threat_of(PRICES)).form.score
    assert_allclose(trees.forest.scores(trees.matrix(X)), model.decision_function(X), atol=1e-12)


@pytest.mark.parametrize("names", [JOBS, [3, 1, 4, 15, 9], [0.5, 1.0, 2.0, 2.5, -1.0]], ids=str)
def test_one_price_buys_every_category_and_an_unknown_one(names):
    X, y = people(1, jobs=True)
    X["job"] = np.array(names)[X["job"].cat.codes]
    model = machine(feature_types=[None] * 4 + ["nominal"]).fit(X, y)
    rows = X[X["job"] == names[0]]
    threat = threat_of({"job": {"switch": 1}})
    for unknown_score in (0, 3):
        model.term_scores_[4][-1] = unknown_score
        response = gp.best_response(model, rows, threat)
        tries = [model.predict(rows.assign(job=job)) for job in [*names, 77]]
        assert response.exact.all()
        assert_array_equal(response.price < 2, np.any(tries, axis=0))


@pytest.mark.filterwarnings("ignore:Pandas dataframe X does not contain")
def test_a_machine_without_names_reads_a_frame_in_order():
    X, y = people(2)
    model = machine().fit(X.to_numpy(), y)
    named = gp.best_response(machine().fit(X, y), X[:20], threat_of(PRICES))
    assert_allclose(gp.best_response(model, X[:20], threat_of(PRICES)).price, named.price)


@pytest.mark.parametrize("favorable", [0, 1])
def test_a_number_that_it_reads_as_categories_is_unknown_between_them(favorable):
    X, y = people(3)
    model = machine(feature_types=["nominal"] * 4, interactions=[(0, 1)]).fit(X, y)
    assert_cheapest(model, applicants(X, 3, 20), random_prices(3), favorable)
