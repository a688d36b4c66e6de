"""What an audit keeps, shows per row, and spends on its report."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import gameproof as gp
from gameproof.evaluation.details import sample, thresholds
from gameproof.search.search import Search

THREAT = gp.Threat(gp.FeatureCost({c: {"up": 1} for c in "abcd"}), favorable=1, gain=0.6)


def people(rows=300):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=rows)
    cells = rng.normal(size=(rows, 7)) + 0.8 * y[:, None]
    return pd.DataFrame(cells, rng.permutation(rows) + 1000, list("abcdefg")), y


def trees():
    return LGBMClassifier(n_estimators=25, num_leaves=8, n_jobs=1, verbose=-1)


def test_per_row_agrees_with_the_responses_and_the_figures():
    X, y = people()
    model = LogisticRegression().fit(X, y)
    result = gp.audit(model, X, y, THREAT)
    rows = result.per_row
    assert rows.index.equals(X.index)
    assert rows["score"].tolist() == pytest.approx(model.decision_function(X))
    assert rows["price"].tolist() == pytest.approx(gp.best_response(model, X, THREAT).price, 1e-3)
    best = rows["score"] + 0.6 * model.coef_[0, :4].max()
    assert best.between(rows["best_at_least"], rows["best_at_most"]).all()
    assert (rows["best_at_most"][y == 0] < 0).mean() == pytest.approx(
        result.cheaters_stopped["cheaters"]
    )
    rows["score"] = 0
    assert result.per_row["score"].all()


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
def test_folds_give_each_row_once_and_in_order(form):
    X, y = people()
    threat = gp.Threat(gp.NormCost(), favorable=1, gain=0.5)
    result = gp.compare(form(X), y, threat, "logistic")["plain"]
    assert result.per_row.index.equals(pd.DataFrame(form(X)).index)
    assert 1 - result.per_row["accepted"][y == 1].mean() == pytest.approx(
        result.deserving_rejected["nobody"]
    )
    again = gp.compare(
        form(X), y, threat, "logistic", cv=ShuffleSplit(3, test_size=0.5, random_state=0)
    )
    assert again["plain"].per_row.index.is_unique


def test_a_pickle_holds_neither_rows_nor_model_and_gives_the_same_report():
    X, y = people()
    cost = gp.SeparableCost(lambda M: M[:, 0], lambda M: M[:, 0], X)  # which pickle refuses
    model = LogisticRegression().fit(X, y)
    result = gp.audit(model, X, y, gp.Threat(cost, favorable=1, gain=0.6))
    stored = pickle.dumps(result)
    assert b"sklearn" not in stored
    assert sum(cell.tobytes() in stored for cell in X["g"].to_numpy()) <= 10  # the attacks shown
    loaded = pickle.loads(pickle.dumps(pickle.loads(stored)))
    assert loaded == result
    assert loaded.to_html() == result.to_html()
    assert loaded.per_row.equals(result.per_row)


@pytest.mark.parametrize("model", [LogisticRegression(), trees()])
def test_a_report_takes_at_most_ten_searches(monkeypatch, model):
    X, y = people()
    result, searches = gp.audit(model.fit(X, y), X, y, THREAT), []

    def counted(search):
        def run(*args, **kwargs):
            before = len(searches)
            found = search(*args, **kwargs)
            searches[before:] = [search]  # the steps of one search are not searches of their own
            return found

        return run

    monkeypatch.setattr(Search, "exact_attacks", counted(Search.exact_attacks))
    monkeypatch.setattr(thresholds, "best_scores", counted(thresholds.best_scores))
    monkeypatch.setattr(sample, "QUICK_SEARCH", 2)  # so that proofs are left to do
    result.to_html()
    assert (len(result.details.half_price), len(result.details.unfrozen)) == (4, 3)
    assert 5 <= len(searches) <= 10


def test_thresholds_are_measured_on_all_rows():
    X, y = people(6000)
    model = LogisticRegression().fit(X, y)
    details = gp.audit(model, X, y, THREAT).details
    assert details.rows == 2000
    for line in details.thresholds.dropna()[::4].itertuples():
        direct = gp.audit(model, X, y, THREAT, threshold=line.threshold)
        assert line.floor == pytest.approx(direct.floor)


def test_the_curves_of_trees_do_not_depend_on_the_quick_search(monkeypatch):
    X, y = people()
    model = trees().fit(X, y)
    monkeypatch.setattr(sample, "QUICK_SEARCH", 10)
    details = gp.audit(model, X, y, THREAT).details
    price = gp.best_response(model, X, THREAT, 2.4).price
    for line in details.gains[8:13].itertuples():
        right = np.where(y, price == 0, price >= line.gain)
        exact = (right[y == 0].mean() + right[y == 1].mean()) / 2
        assert exact - 0.01 <= line.floor <= exact + 1e-9
    for line in details.thresholds.dropna()[::4].itertuples():
        direct = gp.audit(model, X, y, THREAT, threshold=line.threshold)
        assert line.floor == pytest.approx(direct.floor)


def test_any_classifier_can_be_the_learner():
    X, y = people()
    learner = DecisionTreeClassifier(max_depth=3, random_state=0)
    threat = gp.Threat(THREAT.cost, favorable=1, gain=0.6, ignore=["g"])
    comparison = gp.compare(X[:200], y[:200], threat, learner, (X[200:], y[200:]))
    assert not hasattr(learner, "tree_")
    assert comparison.learner == "DecisionTreeClassifier"
    learner.fit(X[:200].drop(columns="g"), y[:200])
    assert comparison["hardened"] == gp.audit(learner, X[200:], y[200:], threat)
    with pytest.raises(gp.InputError, match="scikit-learn classifier"):
        gp.compare(X, y, threat, LinearRegression)
    with pytest.raises(gp.InputError, match="takes no sample_weight"):
        gp.compare(X, y, threat, KNeighborsClassifier, sample_weight=1 + y)


def test_partitions_give_the_same_figures_but_no_frame_of_rows():
    array = pytest.importorskip("dask.array")
    X, y = people(40_000)
    threat = gp.Threat(gp.NormCost(), favorable=1, gain=0.5)
    model = LogisticRegression().fit(X := X.to_numpy(), y)
    result = gp.audit(model, array.from_array(X, (10_000, 7)), array.from_array(y, 10_000), threat)
    assert result.floor == pytest.approx(gp.audit(model, X, y, threat).floor)
    with pytest.raises(gp.InputError, match="keeps only sums"):
        result.per_row  # noqa: B018
