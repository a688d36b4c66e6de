"""`decide_one` answers as `predict` and `decide` do, errors and warnings included."""

import pickle
import warnings
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import gameproof as gp
from gameproof.data.words import Bag, words_of
from tests.support.own_models import LEARNERS, POLICIES, fitted

CELLS = [
    *(None, np.nan, pd.NA, pd.NaT, True, np.False_, 2, -7, 0.1, 1e-36, 2**53 + 1, 10**30, -np.inf),
    *(np.int8(1), np.float32(0.1), np.float32(1.7), np.float16(2), np.float64(-7), np.uint64(3)),
    *(Decimal("1.25"), Decimal("0.1"), Decimal("NaN"), "1", "-7", "2.50", " 1e1", "", "1,5", "nan"),
    *("fixed", np.str_("temp"), "Fixed ", "new", "fixed\0", "Cheap PILLS, día", b"fixed"),
]


def by_table(model, X, **options):
    if isinstance(model, gp.Policy):
        return model.decide(X, **options).to_dict("records")
    pairs = zip(model.predict(X).tolist(), model.acceptance_score(X).tolist(), strict=True)
    return [{"decision": decision, "score": score} for decision, score in pairs]


def near(answer):
    numbers = answer.keys() & {"score", "risk"}
    return answer | {key: pytest.approx(answer[key], rel=1e-9, abs=1e-12) for key in numbers}


def assert_alike(model, X, **options):
    ours = [model.decide_one(row, **options) for row in X.to_dict("records")]
    assert ours == list(map(near, by_table(model, X, **options)))
    return ours


@pytest.mark.filterwarnings("ignore:Every row is empty")
@pytest.mark.parametrize("name", LEARNERS + POLICIES)
def test_rows_and_best_responses(name):
    model, X, _ = fitted(name)
    gamed = model.routes_.first if isinstance(model, gp.Policy) else model
    response = gp.best_response(gamed, X, model.threat)
    assert response.moved.any()
    assert len({answer["decision"] for answer in assert_alike(model, X[:80])}) > 1
    assert_alike(model, response.X[response.moved][:40])


@pytest.mark.parametrize("name", ["policy", "tree policy"])
def test_checks_and_vetoes(name):
    policy, X, _ = fitted(name)
    policy, decisions = deepcopy(policy), set()
    for veto in None, policy.routes_.checks[0][1].shifted(0.3), policy.routes_.first:
        policy.routes_ = policy.routes_._replace(veto=veto)
        policy._risk = policy._risk._replace(knots=[np.array([-3, 3])] * len(policy._models))
        policy._risk = policy._risk._replace(heights=[np.array([1, -1])] * len(policy._models))
        decisions |= {answer["decision"] for answer in assert_alike(policy, X[:25])}
        assert_alike(policy, X[:10], checked="payslip")
    assert decisions == {"accept", "check", "reject"}
    with pytest.raises(gp.InputError, match="no check 'pay'"):
        policy.decide_one(X.iloc[0], checked="pay")


@pytest.mark.parametrize("name", ["text", "boosting", "nash", "cutoff", "policy", "tree policy"])
def test_plain_rows_need_no_table(name, monkeypatch):
    model, X, _ = fitted(name)
    monkeypatch.setattr(type(model), "_frame_of", None)
    assert all(model.decide_one(row) for row in X.to_dict("records"))


def outcome(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call()
        except gp.InputError as error:
            result = {"error": str(error)}
    return result, {str(warning.message) for warning in caught}


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("text", ["income", "job", "owner", "note"]),
        ("boosting", ["years", "zone"]),
        ("nash", ["income"]),
        ("cutoff", ["years"]),
        ("policy", ["zone"]),
        ("tree policy", ["job"]),
    ],
)
def test_cells_of_any_type(name, columns):
    model, X, _ = fitted(name)
    refused = X[model.acceptance_score(X) < 0].dropna().iloc[0].to_dict()
    for column in columns:
        for cell in CELLS:
            row = refused | {column: cell}
            frame = pd.DataFrame({key: [value] for key, value in row.items()})
            theirs, warned = outcome(lambda frame=frame: by_table(model, frame)[0])
            assert outcome(lambda row=row: model.decide_one(row)) == (near(theirs), warned), row


@pytest.mark.parametrize("name", ["logistic", "boosting", "policy"])
def test_keys(name):
    model, X, _ = fitted(name)
    row = X.to_dict("records")[1]
    expected = model.decide_one(row)
    extra = {"other": [1, {}], 3: "x"}
    for cells in dict(reversed(row.items())), row | extra, pd.Series(row):
        assert model.decide_one(cells) == expected
    assert model.decide_one(row | extra | {"years": f" {row['years']!r}"}) == near(expected)
    short = {key: cell for key, cell in row.items() if key != "years"}
    for cells, message in [
        (short | {"Years": 1}, "no column 'years'.*'Years'"),
        (defaultdict(float, short), "no column 'years'"),
        ({}, "no cells. The model reads 'job'"),
        (row | {"owner": 1, "renter": 1}, "not exclusive"),
        (row | {"home": "owner"}, "has a column 'home'"),
        (row | {"job": ["fixed"]}, "'job' must hold one number or text"),
        (row | {"years": 10**400}, "'years'"),
        (row | {"job": "\ud800"}, "'job'"),
        (pd.Series([1, 2], ["years", "years"]), "two cells of one name"),
        (list(row.values()), "takes a dict"),
    ]:
        with pytest.raises(gp.InputError, match=message):
            model.decide_one(cells)


def test_columns_without_names_go_by_position():
    _, X, y = fitted("cutoff")
    threat = gp.Threat(gp.FeatureCost({0: {"up": 1}}), favorable="good", gain=1)
    for model in gp.StrategicLogisticRegression(threat), gp.Policy(threat, max_rejected=0.1):
        expected = near(by_table(model.fit(X.to_numpy(), y), np.array([[3.0, -1.0]]))[0])
        assert model.decide_one({1: -1, 0: 3}) == expected
        assert model.decide_one({1: np.float16(-1), 0: 3}) == expected
        with pytest.raises(gp.InputError, match="by position"):
            model.decide_one({"years": -1, "income": 3})


@pytest.mark.parametrize("name", ["logistic", "boosting", "cutoff", "policy"])
def test_copies_and_refits(name, tmp_path):
    model, X, y = fitted(name)
    model, few = deepcopy(model), X[:8]
    size, before = len(pickle.dumps(model)), assert_alike(model, few)
    assert len(pickle.dumps(model)) == pytest.approx(size, rel=0.02)
    gp.save(model, tmp_path / "model.json")
    for twin in gp.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        assert assert_alike(twin, few) == before
    with pytest.raises(NotFittedError):
        clone(model).decide_one(few.iloc[0])
    if name != "policy":
        assert assert_alike(model.shifted(1), few) != before
    assert assert_alike(model.set_params(threat__gain=2), few) == before
    assert assert_alike(model.fit(X, y), few) != before


def test_edited_weights_and_subclasses():
    class Generous(gp.StrategicLogisticRegression):
        def predict(self, X):
            return np.full(len(X), "good")

    model, X, y = fitted("logistic")
    model = deepcopy(model)
    before = assert_alike(model, X[:8])
    model.coef_[0, 0] += 1
    assert assert_alike(model, X[:8]) != before
    assert_alike(Generous(model.threat).fit(X, y), X[:8])


@pytest.mark.parametrize("name", ["boosting", "policy"])
def test_threads_share_a_fresh_model(name):
    model, X, _ = fitted(name)
    rows = X.to_dict("records") * 3
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(deepcopy(model).decide_one, rows)) == list(map(model.decide_one, rows))


def test_a_code_is_no_typical_amount():
    policy, X, y = fitted("policy")
    X = X.assign(income=X["income"].where(X.index % 3 == 0, -7))
    usual = X["income"][(y == "good") & (X["income"] != -7)].quantile(0.5, "lower")
    added = clone(policy).fit(X, y).contributions(X[:1].assign(income=usual))
    assert added["income"].item() == 0


def test_words_are_those_of_a_bag():
    for text in ["", "A bb,BB_c\x1c42\0x9", "İstanbul ΟΔΟΣ Straße—é ée\u00a0x²½ 你好"]:
        assert words_of(text) == set(Bag.of(pd.Series([text])).words)


def with_debts_and_jobs():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"debt": random.normal(size=200), "job": random.choice(["a", "b"], 200)})
    threat = gp.Threat(gp.FeatureCost({"debt": {"down": 3}}), favorable=1, gain=1)
    return X, 1 * (X["debt"] + random.normal(size=200) < 0), threat


@pytest.mark.parametrize(
    "learner", [gp.StrategicLogisticRegression, gp.StrategicBoostingClassifier]
)
def test_not_a_time_is_an_empty_cell(learner):
    X, y, threat = with_debts_and_jobs()
    model = learner(threat).fit(X, y)
    empty = model.decide_one({"debt": None, "job": "a"})
    assert model.decide_one({"debt": pd.NaT, "job": "a"}) == pytest.approx(empty)
    assert model.acceptance_score(X.assign(debt=pd.NaT, job="a")) == pytest.approx(empty["score"])


def test_a_list_among_categories_is_refused_by_name():
    X, y, threat = with_debts_and_jobs()
    with pytest.raises(gp.InputError, match="'job' must hold one number or text"):
        gp.StrategicLogisticRegression(threat).fit(X, y).predict(X[:1].assign(job=[["a"]]))


def test_boosting_takes_a_negative_seed():
    X, y, threat = with_debts_and_jobs()
    assert gp.StrategicBoostingClassifier(threat, random_state=-1).fit(X, y).score(X, y) > 0.6
