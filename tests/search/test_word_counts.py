"""Prices of words under counts, TF-IDF and models that can only be probed, against brute force."""

from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, Normalizer

import gameproof as gp
from gameproof.data.table import Table
from gameproof.models.model import Model
from gameproof.search.search import Search

WORDS = ["cheap", "pills", "the", "café", "agenda"]
PRICES, GAIN = {"add_word": 1.0, "drop_word": 1.3, "fee": 0.1}, 3.5
LINEAR = LogisticRegression(C=3)


def messages(seed, rows):
    rng = np.random.default_rng(seed)
    ham = rng.random(rows) < 0.35
    rates = np.where(ham[:, None], [0.2, 0.1, 2, 0.5, 1.5], [2, 0.7, 2, 0.2, 0.4])
    texts = [", ".join(rng.permutation(np.repeat(WORDS, n))).title() for n in rng.poisson(rates)]
    return pd.DataFrame({"text": texts}), np.where(ham, "ham", "spam")


def threat(favorable, prices=PRICES, **others):
    return gp.Threat(gp.FeatureCost({"text": prices, **others}), favorable=favorable, gain=GAIN)


def counts_in(text):
    found = Counter(CountVectorizer().build_analyzer()(text))
    return np.array([found[word] for word in WORDS])


def price_of(before, after):
    added, dropped = np.maximum(after - before, 0).sum(axis=-1), (after < before).sum(axis=-1)
    return added + 1.3 * dropped + 0.1 * (added + dropped > 0)


def rewordings(X):
    """Every affordable count of each word. A drop may remove any number of its uses."""
    parts = []
    for row, text in enumerate(X.text):
        before = counts_in(text)
        after = np.array(list(product(*(range(uses + 4) for uses in before))))
        after = after[price_of(before, after) < GAIN]
        texts = [" ".join(np.repeat(WORDS, uses)) for uses in after]
        parts.append(pd.DataFrame({"row": row, "text": texts, "price": price_of(before, after)}))
    return pd.concat(parts, ignore_index=True)


TRAIN, ROWS = messages(0, 200), messages(1, 24)[0]
TRIED = rewordings(ROWS)


def fitted(*steps):
    return clone(make_pipeline(*steps)).fit(TRAIN[0].text, TRAIN[1])


def cheapest(accepted):
    return TRIED.price.where(accepted, np.inf).groupby(TRIED.row).min().to_numpy()


def assert_real(response, predict, favorable):
    moved = response.moved
    assert moved.sum() >= 3
    assert (predict(response.X.text)[moved] == favorable).all()
    paid = [
        price_of(*map(counts_in, pair)) for pair in zip(ROWS.text, response.X.text, strict=True)
    ]
    assert (np.array(paid)[moved] <= response.price[moved] + 1e-9).all()


PROVEN = {
    "counts": (CountVectorizer(), LINEAR),
    "binary": (CountVectorizer(binary=True), LINEAR),
    "stop word": (CountVectorizer(stop_words=["the"], vocabulary=WORDS), MultinomialNB()),
    "complement": (CountVectorizer(), ComplementNB()),
    "bernoulli": (CountVectorizer(), BernoulliNB()),
    "unscaled": (TfidfVectorizer(norm=None), LINEAR),
    "tf-idf": (TfidfVectorizer(), LINEAR),
    "binary idf": (TfidfVectorizer(binary=True), LINEAR),
    "two steps": (CountVectorizer(), TfidfTransformer(), MultinomialNB()),
}


@pytest.mark.parametrize("favorable", ["ham", "spam"])
@pytest.mark.parametrize("kind", PROVEN)
def test_prices_equal_brute_force(kind, favorable):
    model = fitted(*PROVEN[kind])
    response = gp.best_response(model, ROWS, threat(favorable))
    least, exact = cheapest(model.predict(TRIED.text) == favorable), response.exact
    assert_allclose(response.price[exact], least[exact])
    assert (~exact).sum() <= (kind in ("tf-idf", "binary idf", "two steps"))
    assert_real(response, model.predict, favorable)


@pytest.mark.parametrize("seed", range(8))
def test_bounds_hold_the_best_score_under_any_weights(seed):
    """With weights of one sign the best score is negative, where the bound is not tight."""
    model, rng = fitted(TfidfVectorizer(binary=seed == 7), LINEAR), np.random.default_rng(seed)
    model[0].idf_ = rng.uniform(1, 6, 5)
    model[1].coef_ = rng.normal(seed % 3 - 1.0, 0.7, (1, 5))
    table, words = Table.of(ROWS), threat("spam")
    search = Search(Model(model, table, words), table, words, None)
    low, high = search.exact_reach(np.full(len(ROWS), GAIN), None)
    best = pd.Series(model.decision_function(TRIED.text)).groupby(TRIED.row).max().to_numpy()
    assert (low <= best + 1e-9).all()
    assert (best <= high + 1e-9).all()
    assert np.median(high - low) < 0.02


def forest():
    return RandomForestClassifier(4, max_depth=4, random_state=0)


PROBED = {
    "bigrams": (CountVectorizer(ngram_range=(1, 2)), LINEAR),
    "tokenizer": (CountVectorizer(token_pattern=r"\w{4,}"), LINEAR),
    "sublinear": (TfidfVectorizer(sublinear_tf=True), LINEAR),
    "normalizer": (CountVectorizer(), Normalizer(), LINEAR),
    "binarized later": (TfidfVectorizer(), BernoulliNB(binarize=0.3)),
    "union": (make_union(CountVectorizer(), TfidfVectorizer(analyzer="char")), LINEAR),
    "trees": (CountVectorizer(), forest()),
}


@pytest.mark.parametrize("kind", [*PROBED, "function"])
def test_other_models_are_probed(kind):
    model = fitted(*PROBED.get(kind, PROVEN["counts"]))
    subject = (lambda X: model.predict(X.text)) if kind == "function" else model
    response = gp.best_response(subject, ROWS, threat("ham"))
    assert_array_equal(response.exact, response.price == 0)
    assert_real(response, model.predict, "ham")
    can = np.isfinite(cheapest(model.predict(TRIED.text) == "ham")) & ~response.exact
    assert response.moved[can].mean() >= 0.9


@pytest.mark.parametrize("is_proven", [True, False])
def test_words_share_the_gain_with_other_columns(is_proven):
    (X, y), rng = TRAIN, np.random.default_rng(0)
    X, rows = X.assign(links=rng.poisson(1 + 2 * (y == "spam"))), ROWS.assign(links=6)
    columns = make_column_transformer((TfidfVectorizer(), "text"), remainder="passthrough")
    model = make_pipeline(columns, clone(LINEAR)).fit(X, y)
    subject = model if is_proven else lambda X: model.predict_proba(X)[:, 0]
    both = threat("ham" if is_proven else 1, links={"down": 0.45, "min": 0, "integer": True})
    response = gp.best_response(subject, rows, both, threshold=0.5)
    tries = [
        cheapest(model.predict(TRIED[["text"]].assign(links=6 - fewer)) == "ham") + 0.45 * fewer
        for fewer in range(7)
    ]
    least = np.where(np.min(tries, axis=0) < GAIN, np.min(tries, axis=0), np.inf)
    assert_allclose(response.price[response.exact], least[response.exact])
    assert (response.price >= least - 1e-9).all()
    assert response.moved[np.isfinite(least) & (least > 0)].mean() >= 0.8
    assert response.exact.mean() > 0.9 or not is_proven
    assert set(response.changes.column) == {"text", "links"}


def test_free_words_have_no_bound_and_are_probed():
    model = fitted(CountVectorizer(), LINEAR)
    response = gp.best_response(model, ROWS, threat("ham", {"add_word": 0}))
    assert (model.predict(response.X.text) == "ham").all()


@pytest.mark.parametrize("steps", [PROVEN["counts"], PROVEN["tf-idf"], PROBED["sublinear"]])
def test_prices_may_differ_by_row(steps):
    model, table, words = fitted(*steps), Table.of(ROWS), threat("ham")
    factors = np.resize([1, 1.5, np.inf], len(ROWS))
    search = Search(Model(model, table, words), table, words, None).repriced({"text": factors})
    found = search.attacks(np.full(len(ROWS), GAIN), with_moves=True)
    least = cheapest(model.predict(TRIED.text) == "ham").copy()
    least[least > 0] *= factors[least > 0]
    least[least >= GAIN] = np.inf
    assert_array_equal(np.isfinite(found.price), np.isfinite(least))
    assert_allclose(found.price[found.exact], least[found.exact])


def test_a_report_shows_every_use_of_an_added_word():
    model, rows = (
        fitted(CountVectorizer(), LINEAR),
        pd.DataFrame({"text": ["agenda " * 3, "agenda"]}),
    )
    model[1].coef_, model[1].intercept_ = np.array([[-1.0, 0, 0, 0, 0]]), np.array([2.5])
    result = gp.audit(model, rows, ["ham", "spam"], threat("ham"))
    assert result.details.attacks["to"].tolist() == ["agenda, agenda"]


def test_a_mean_of_models_that_each_read_the_texts_is_bounded():
    model = fitted(CalibratedClassifierCV(make_pipeline(CountVectorizer(), LINEAR), cv=2))
    response = gp.best_response(model, ROWS, threat("ham"))
    least = cheapest(model.predict(TRIED.text) == "ham")
    assert_allclose(response.price[response.exact], least[response.exact])
    assert_array_equal(np.isfinite(response.price), np.isfinite(least))


def test_a_model_of_texts_gets_the_texts():
    model, words = fitted(CountVectorizer(), LINEAR), threat("ham")
    beside = pd.concat([pd.Series("the", ROWS.index, name="sender"), ROWS], axis=1)
    assert_array_equal(*(gp.best_response(model, X, words).price for X in (ROWS, beside)))
    with pytest.raises(gp.InputError, match="1 answers for 24 rows"):
        gp.best_response(fitted(FunctionTransformer(list), CountVectorizer(), LINEAR), ROWS, words)
