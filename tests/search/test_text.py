"""Text columns and prices of words, against scikit-learn's vectorizer and brute force."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import gameproof as gp
from gameproof.data.words import Bag, vocabulary

WORDS = ["cheap", "pills", "win", "the", "café", "agenda", "lunch"]
PRICES = {"add_word": 1.0, "drop_word": 1.3}


def messages(seed, rows=200):
    rng = np.random.default_rng(seed)
    ham = rng.random(rows) < 0.5
    chances = np.where(ham[:, None], np.linspace(0.05, 0.6, 7), np.linspace(0.7, 0.03, 7))

    def texts():
        held = rng.random((rows, 7)) < chances
        return [", ".join(w.title() + "! " + w for w in np.compress(row, WORDS)) for row in held]

    X = pd.DataFrame({"text": texts(), "links": rng.poisson(3 - 2 * ham), "subject": texts()})
    return X, np.where(ham, "ham", "spam")


def vectorizer():
    return TfidfVectorizer(binary=True, use_idf=False)


def threat(prices, gain=0, **options):
    return gp.Threat(gp.FeatureCost(prices), **{"favorable": "ham", "gain": gain, **options})


def rewordings(text, gain):
    """Every affordable set of words, as text, with its price."""
    held = {word for word in WORDS if word in text}
    for changed in (set(c) for size in range(int(gain) + 1) for c in combinations(WORDS, size)):
        price = len(changed - held) * PRICES["add_word"] + len(changed & held) * PRICES["drop_word"]
        if price < gain:
            yield " ".join(held ^ changed), price


def test_bag_equals_scikit_learn():
    texts = [
        "Größe: 5½ kg — ÉTÉ… été",
        "",
        "a b_c d-e 42 x",
        "naïve\N{EM SPACE}日本語\ttab\x00nul",
        "A!",
    ]
    bag, peer = Bag.of(pd.Series([*texts, None])), vectorizer().fit(texts)
    known = vocabulary(bag.frequencies(np.ones(6)))
    assert known.tolist() == peer.get_feature_names_out().tolist()
    assert_allclose(bag.unit_rows(known).toarray(), peer.transform([*texts, ""]).toarray())


@pytest.mark.parametrize("favorable", ["ham", "spam"])
@pytest.mark.parametrize("kind", ["own", "pipeline"])
@pytest.mark.parametrize("priced", [["text"], ["text", "links"], ["subject", "text"]])
def test_responses_equal_brute_force(priced, kind, favorable):
    (X, y), gain = messages(0), 3.5
    moves = {"up": 0.9, "down": 0.9, "min": 0, "integer": True}
    prices = {name: moves if name == "links" else PRICES for name in priced}
    columns = [(vectorizer(), "text"), (vectorizer(), "subject"), ("passthrough", ["links"])]
    model = make_pipeline(make_column_transformer(*columns), LogisticRegression())
    if kind == "own":
        model = gp.StrategicLogisticRegression(threat(prices, text=["subject"]), alpha=1)
    model.fit(X, y)
    rows = messages(1, 30)[0]
    response = gp.best_response(model, rows, threat(prices, gain, favorable=favorable))

    def choices(name, cell):
        if name not in priced:
            return [(cell, 0)]
        steps = range(max(-3, -cell), 4) if name == "links" else None
        return [(cell + k, 0.9 * abs(k)) for k in steps] if steps else list(rewordings(cell, gain))

    tried = pd.DataFrame(
        [index, *(cell for cell, _ in option), price]
        for index, row in rows.iterrows()
        for option in product(*(choices(name, cell) for name, cell in row.items()))
        if (price := sum(part for _, part in option)) < gain
    ).set_axis(["row", *X, "price"], axis=1)
    accepted = tried[model.predict(tried[list(X)]) == favorable]
    assert_allclose(
        response.price, accepted.groupby("row").price.min().reindex(rows.index).fillna(np.inf)
    )
    assert response.exact.all()
    assert response.moved.sum() >= 3
    assert (model.predict(response.X)[response.moved] == favorable).all()
    assert_allclose(response.changes.groupby("row").price.sum(), response.price[response.moved])


def test_bare_text_pipeline():
    X, y = messages(0)
    words = threat({"text": PRICES}, 3.5)
    model = make_pipeline(vectorizer(), LogisticRegression()).fit(X.text, y)
    response = gp.best_response(model, X[["text"]], words)
    assert (model.predict(response.X.text) == "ham").sum() > (model.predict(X.text) == "ham").sum()


def test_training_against_words_raises_the_floor():
    (X, y), test = messages(0, 1000), messages(1, 1000)
    words = threat({"text": PRICES}, 2.5, text=["subject"])
    floors = {name: a.floor for name, a in gp.compare(X, y, words, test=test).audits.items()}
    assert floors["hardened"] > floors["plain"] + 0.05
    assert floors["hardened"] >= max(floors.values()) - 0.01


@pytest.mark.parametrize("learner", [gp.NashLogisticRegression, gp.StackelbergClassifier])
def test_games_on_text_equal_games_on_the_matrix(learner):
    X, y = messages(0)
    on_matrix = gp.Threat(gp.QuadraticCost(30), favorable="ham", gain=2)
    on_text = gp.Threat(gp.QuadraticCost(30), favorable="ham", gain=2, text=["text"])
    matrix = vectorizer().fit_transform(X.text)
    peer, model = learner(on_matrix).fit(matrix, y), learner(on_text).fit(X[["text"]], y)
    assert_allclose(model.coef_, peer.coef_, atol=1e-5)
    result = gp.audit(model, X[["text"]], y, on_text)
    assert result.accuracy == gp.audit(peer, matrix, y, on_matrix).accuracy
    assert result.gamed == {"text": 1}
    with pytest.raises(gp.InputError, match="no text"):
        gp.best_response(model, X[["text"]], on_text)


def test_vocabulary_is_saved_and_any_frame_will_do(tmp_path):
    X, y = messages(0)
    X.loc[0, "text"] = None
    model = gp.StrategicLogisticRegression(threat({"text": PRICES}, 2, text=["subject"])).fit(X, y)
    gp.save(model, tmp_path / "model.json")
    loaded = gp.load(tmp_path / "model.json")
    assert loaded.vocabularies_["text"].tolist() == sorted(WORDS)
    assert_array_equal(loaded.decision_function(pl.from_pandas(X)), model.decision_function(X))


def test_forward_evaluation_never_looks_ahead():
    X, y = messages(0, 500)
    X["day"] = pd.date_range("2026-01-01", periods=500).strftime("%Y-%m-%d")
    words = threat({"text": PRICES}, 2, text=["subject"])
    order = np.random.default_rng(0).permutation(500)
    flipped = np.where(np.arange(500) < 400, y, np.where(y == "ham", "spam", "ham"))
    honest, turned = (
        gp.compare(X.iloc[order], labels[order], words, order_by="day") for labels in (y, flipped)
    )
    assert honest["hardened"].rows == 100
    assert honest["hardened"].accuracy["nobody"] == pytest.approx(
        1 - turned["hardened"].accuracy["nobody"]
    )
    assert "day" not in honest.estimator.fit(X, y).feature_names_in_
    with pytest.raises(gp.InputError, match="by numbers or by dates"):
        gp.compare(X.assign(day="01/02/2026"), y, words, order_by="day")


@pytest.mark.parametrize("word", ["ΚΕΡΔΟΣ", "İNDİRİM"])
def test_any_word_can_be_dropped(word):
    X = pd.DataFrame({"text": [f"{word} monday"] * 2 + ["monday", "monday lunch", "lunch"]})
    model = gp.StrategicLogisticRegression(threat({"text": PRICES})).fit(
        X, ["spam"] * 2 + ["ham"] * 3
    )
    assert (
        gp.best_response(model, X, threat({"text": {"drop_word": 1}}, 1.5)).X.text[0] == " monday"
    )


def test_nobody_to_move_and_no_words_to_learn():
    X, y = messages(0)
    words = threat({"text": PRICES}, 2, text=["subject"])
    model = gp.StrategicLogisticRegression(words).fit(X, y)
    assert not gp.best_response(model, X[model.predict(X) == "ham"], words).moved.any()
    assert model.fit(X.assign(text="!"), y).vocabularies_["text"].empty


def test_second_reading_of_a_priced_column_is_only_probed():
    X, y = messages(0)
    twice = make_column_transformer((vectorizer(), "text"), (TfidfVectorizer(), 0))
    model = make_pipeline(twice, LogisticRegression()).fit(X, y)
    assert not gp.audit(model, X[:20], y[:20], threat({"text": PRICES}, 2)).exact_search
