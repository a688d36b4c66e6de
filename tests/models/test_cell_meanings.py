"""Empty cells, huge numbers, made-up categories and odd words mean what they do to the model."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import gameproof as gp

CLASSIFIERS = [LogisticRegression(), DecisionTreeClassifier(max_depth=4, random_state=0)]


def threat(prices, gain=2):
    return gp.Threat(gp.FeatureCost(prices), favorable=1, gain=gain)


def rows(values, merits):
    rng = np.random.default_rng(0)
    codes, u = rng.integers(len(values), size=400), rng.normal(size=400)
    X = pd.DataFrame({"c": pd.Series([values[code] for code in codes], dtype=object), "u": u})
    return X, (u + np.take(merits, codes) + rng.normal(size=400) / 3 > 0).astype(int)


def encoded(classifier, *steps):
    encoder = make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore"))
    columns = make_column_transformer((encoder, ["c"]), remainder="passthrough")
    return make_pipeline(columns, clone(classifier))


def with_cell(X, value):
    return X.assign(c=pd.Series([value] * len(X), X.index, object))


def assert_gets_in(model, X, prices, tries):
    """Just those rows get in that the model accepts as they are, or in one of the tries."""
    response = gp.best_response(model, X, threat(prices))
    expected = np.any([model.predict(rows) for rows in [X, *tries]], axis=0)
    assert response.exact.all()
    assert response.moved.any()
    assert_array_equal(response.price < 2, expected)
    assert_array_equal(model.predict(response.X), expected)


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=["linear", "tree"])
@pytest.mark.parametrize("filled", [["a", "b"], [False, True]], ids=["text", "flags"])
@pytest.mark.parametrize("empty", [None, np.nan])
@pytest.mark.parametrize("shown", [True, False])
def test_a_blank_is_the_empty_cell_of_training(classifier, filled, empty, shown):
    X, y = rows([*filled, empty], [-1, -0.5, 1.5])
    model, X = encoded(classifier).fit(X, y), X if shown else X.dropna()
    assert_gets_in(model, X, {"c": {"blank": 1}}, [with_cell(X, empty)])


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=["linear", "tree"])
@pytest.mark.parametrize("merits", [[-1, 1.5, -2, 0], [-1, 1.5, 0, -2]])
def test_none_and_nan_in_one_column_stay_apart(classifier, merits):
    X, y = rows(["a", "b", None, np.nan], merits)
    model = encoded(classifier).fit(X, y)
    assert_gets_in(model, X, {"c": {"blank": 1}}, [with_cell(X, None), with_cell(X, np.nan)])
    assert_gets_in(model, X, {"c": {"switch": {"b": 1}}}, [with_cell(X, "b")])
    filled_move = X.assign(c=X.c.where(X.c.isna(), "b"))
    assert_gets_in(model, X, {"c": {"switch": {"b": 1}, "missing": "stays"}}, [filled_move])


def test_none_that_an_imputer_fills():
    X, y = rows(["a", "b", None], [-1, -0.5, 1.5])
    imputer = SimpleImputer(missing_values=None, strategy="constant")
    model, X = encoded(CLASSIFIERS[0], imputer).fit(X, y), X.dropna()
    assert_gets_in(model, X, {"c": {"blank": 1}}, [with_cell(X, None)])


def test_none_in_an_array_of_objects():
    X, y = rows(["a", "b", None], [-1, 1, -2])
    X = X[["c"]].to_numpy()
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X, y)
    assert_gets_in(model, X, {0: {"switch": 1}}, [np.full_like(X, "b")])


@pytest.mark.parametrize("empty", [None, np.nan])
def test_dask_text_keeps_its_empty_cells(empty):
    X, y = rows(["a", "b", empty], [-1, -0.5, 1.5])
    model, rules = encoded(CLASSIFIERS[0]).fit(X, y), threat({"c": {"switch": {"b": 1}}})
    spread = dd.from_pandas(X.assign(y=y), npartitions=2)
    result = gp.audit(model, spread[["c", "u"]], spread.y, rules)
    assert result.accuracy == pytest.approx(gp.audit(model, X, y, rules).accuracy)


@pytest.mark.parametrize(
    ("model", "unit"),
    [
        (LGBMClassifier(n_estimators=3, verbose=-1), 1e200),
        (HistGradientBoostingClassifier(max_iter=3), -1e25),
        (XGBClassifier(n_estimators=3), 1e30),
        (make_pipeline(MaxAbsScaler(), StandardScaler(), CLASSIFIERS[1]), 1e100),
        (make_pipeline(MaxAbsScaler(), StandardScaler(), CLASSIFIERS[1]), 1e-12),
        (make_pipeline(StandardScaler(), LogisticRegression()), 1e30),
    ],
)
def test_numbers_of_any_magnitude(model, unit):
    y = np.arange(200) % 2
    X = pd.DataFrame({"x": 2.0 * y * unit})
    model, price = clone(model).fit(X, y), 1 / abs(unit)
    response = gp.best_response(model, X, threat({"x": {"up": price, "down": price}}, 3))
    assert response.exact.all()
    assert (model.predict(response.X) == 1).all()
    assert not model.predict(response.X[y == 0] * 0.99 - 1e-6 * unit).any()


@pytest.mark.parametrize(
    "learner", [gp.StrategicLogisticRegression, gp.StrategicBoostingClassifier]
)
def test_our_learners_are_offered_a_made_up_category(learner):
    X, y = rows(["a", "b", *(f"rare {k}" for k in range(150))] + ["a", "b"] * 150, [0] * 452)
    y = np.where(X.c.isin(["a", "b"]), y * (X.u > 1), 1)
    model, X = learner(threat({"u": {"up": 9}})).fit(X, y), X[X.c.isin(["a", "b"])]
    tries = [with_cell(X, value) for value in [*model.categories_["c"], "made up"]]
    assert_gets_in(model, X, {"c": {"switch": 1}}, tries)


@pytest.mark.parametrize("names", [["Köln", "Mainz", "München", "Ulm"], ["é", "ü", "ö", "日本"]])
def test_xgboost_categories_beyond_ascii(names):
    X, y = rows(names, [-1, 1, -2, 0])
    X = X.astype({"c": "category"})
    model = XGBClassifier(n_estimators=5, enable_categorical=True).fit(X, y)
    tries = [with_cell(X, name).astype(X.dtypes) for name in names]
    assert_gets_in(model, X, {"c": {"switch": 1}}, tries)


def test_a_written_word_that_the_vectorizer_splits_is_dropped_at_one_price():
    texts = pd.DataFrame({"text": ["DİYARBAKIR lunch", "DİYARBAKIR", "lunch", "monday lunch"] * 9})
    y = np.array([0, 0, 1, 1] * 9)
    words = make_column_transformer((TfidfVectorizer(binary=True, use_idf=False), "text"))
    model = make_pipeline(words, LogisticRegression(C=100)).fit(texts, y)
    model[-1].intercept_ -= model.decision_function(texts)[2] - 0.01  # only "lunch" alone passes
    prices = {"text": {"drop_word": 1}}
    response = gp.best_response(model, texts, threat(prices, 1.5))
    assert response.moved[0] or not response.exact[0]
    response = gp.best_response(model, texts, threat(prices, 2.5))
    assert response.moved[0]
    assert_allclose(model.predict(response.X)[0], 1)


def test_trees_do_not_ignore_prices_of_words():
    texts, y = pd.DataFrame({"text": ["cheap pills", "monday lunch"] * 9}), [0, 1] * 9
    words = make_column_transformer((TfidfVectorizer(binary=True, use_idf=False), "text"))
    model = make_pipeline(words, clone(CLASSIFIERS[1])).fit(texts, y)
    result = gp.audit(model, texts, y, threat({"text": {"add_word": 1, "drop_word": 1}}))
    assert not result.exact_search
    assert result.floor == 0.5
