"""The threat, its file, and the messages for mistakes in both."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import gameproof as gp

HEAD = 'favorable = "good"\ngain = 10\n'


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "threat.toml").write_text(text, encoding)
        return gp.Threat.from_toml(tmp_path / "threat.toml")

    return read


@pytest.fixture
def loans():
    rng = np.random.default_rng(1)
    y = rng.choice(["bad", "good"], 200)
    X = pd.DataFrame({"income": rng.normal(size=200) + 2 * (y == "good")})
    return X.assign(job=rng.choice(["fixed", "none"], 200), account_id=range(200)), y


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_file_sets_every_parameter(read, encoding):
    threat = read(
        """
        label = "état"
        favorable = 0
        gain = "amount"
        who = "everyone"
        share = 0.3
        ignore = ["id"]
        keep = ["rank"]
        weight = "w"
        person = "customer"
        frozen = ["bureau"]
        stakes = { false_accept = 2.5, false_reject = 1 }
        [features.job]
        switch = { fixed = 70 }
        """,
        encoding,
    )
    assert threat.get_params() == {
        "label": "état",
        "favorable": 0,
        "gain": "amount",
        "who": "everyone",
        "share": 0.3,
        "ignore": ["id"],
        "weight": "w",
        "person": "customer",
        "frozen": ["bureau"],
        "derived": None,
        "dummies": None,
        "constraints": (),
        "text": (),
        "keep": ["rank"],
        "stakes": {"false_accept": 2.5, "false_reject": 1},
        "cost": threat.cost,
        "cost__prices": {"job": {"switch": {"fixed": 70}}},
    }


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ('kind = "norm"\np = inf', gp.NormCost(np.inf)),
        ('kind = "quadratic"\nscale = { a = 2 }', gp.QuadraticCost({"a": 2})),
        ('kind = "linear"\ndirection = { a = -1 }', gp.LinearCost({"a": -1})),
        ('kind = "mixed"\ndirection = { a = 1 }\nepsilon = 0.2', gp.MixedCost({"a": 1}, 0.2)),
    ],
)
def test_cost_table(read, table, expected):
    assert repr(read(f"{HEAD}[cost]\n{table}").cost) == repr(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gain = 1\n[features.a]\nup = 1", "'favorable' is missing"),
        ("favorable = 1\n[features.a]\nup = 1", "'gain' is missing"),
        ("favourable = 1\ngain = 1\n[features.a]\nup = 1", "Did you mean 'favorable'"),
        ("favorable = 1\ngain = -1\n[features.a]\nup = 1", "'gain'.*zero or more.*not -1"),
        ("favorable = 1\ngain = nan\n[features.a]\nup = 1", "'gain'.*not nan"),
        (HEAD, "prices nothing"),
        (HEAD + 'who = "all"\n[features.a]\nup = 1', '\'who\'.*"cheaters" or "everyone"'),
        (HEAD + 'ignore = "id"\n[features.a]\nup = 1', "'ignore'.*a list"),
        (HEAD + "[features.a]\nup = -1", "'up'.*column 'a'.*zero or more, not -1"),
        (HEAD + "[features.a]\nup = true", "'up'.*not True"),
        (HEAD + "[features.a]\nswitch = { x = -2 }", "'switch'.*zero or more"),
        (HEAD + "[features.a]\nup = 1\nmaxx = 2", "'maxx'.*Did you mean 'max'"),
        (HEAD + "[features.a]\nmax = 2", "no price is given"),
        (HEAD + "[features]\na = 3", "column 'a' as a table"),
        (HEAD + "[features.a]\nup = 1\nmin = 3\nmax = 2", "'min'.*above 'max'"),
        (HEAD + "[features.a]\nup = 1\nmin = nan", "'min'"),
        (HEAD + "[features.a]\nup = 1\nswitch = 2", "keep one"),
        (HEAD + "[features.a]\nup = 1\nmin = 3\nmissing = 0", "'missing'.*between"),
        (HEAD + "[stakes]\nfalse_accept = 1\n[features.a]\nup = 1", "'false_reject' is missing"),
        (HEAD + '[cost]\nkind = "nrom"', "Did you mean 'norm'"),
        (HEAD + '[cost]\nkind = "norm"\nscal = 1', "Did you mean 'scale'"),
        (HEAD + '[cost]\nkind = "norm"\nscale = 0', "everybody in for free"),
        (HEAD + '[cost]\nkind = "linear"', "'direction' is missing"),
        (HEAD + '[cost]\nkind = "norm"\n[features.a]\nup = 1', "Keep one"),
        ("favorable = good", "not valid TOML.*line 1"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(read, text, message):
    with pytest.raises(gp.InputError, match=f"threat.toml: .*{message}"):
        read(text)


@pytest.mark.parametrize(
    ("prices", "options", "message"),
    [
        ({"incme": {"up": 1}}, {}, "no column 'incme'.*Did you mean 'income'"),
        ({7: {"up": 1}}, {}, "prices column 7"),
        ({"job": {"up": 1}}, {}, "'job' must hold numbers"),
        ({"job": {"switch": {"fixd": 1}}}, {}, "Did you mean 'fixed'"),
        ({"income": {"up": 1}}, {"favorable": "god"}, "Did you mean 'good'"),
        ({"income": {"up": 1}}, {"ignore": ["acount_id"]}, "Did you mean 'account_id'"),
        ({"income": {"up": 1}}, {"weight": "w"}, "no column 'w'"),
        ({"income": {"up": 1}}, {"gain": "income"}, "gain in column 'income' must be zero or more"),
    ],
)
def test_threat_that_does_not_fit_the_data(loans, prices, options, message):
    threat = gp.Threat(gp.FeatureCost(prices), **{"favorable": "good", "gain": 1, **options})
    with pytest.raises(gp.InputError, match=message):
        gp.StrategicLogisticRegression(threat).fit(*loans)


@pytest.mark.parametrize(
    ("labels", "message"),
    [(["good"], "one class"), (["good", "bad", "ugly"], "3 classes"), (["good", None], "empty")],
)
def test_labels_must_be_two_classes(loans, labels, message):
    threat = gp.Threat(gp.NormCost(), favorable="good", gain=1)
    with pytest.raises(gp.InputError, match=message):
        gp.StrategicLogisticRegression(threat).fit(loans[0], np.resize(labels, 200))


def test_columns_set_aside_are_never_read(loans):
    X, y = loans
    cost = gp.FeatureCost({"income": {"up": 1}})
    options = {"label": "status", "ignore": ["account_id"], "weight": "w"}
    threat = gp.Threat(cost, favorable="good", gain=1, **options)
    model = gp.StrategicLogisticRegression(threat).fit(X.assign(status=y, w=1 + (y == "bad")), y)
    assert list(model.feature_names_in_) == ["income", "job"]


def test_parameters_can_be_searched_and_are_checked_again(loans):
    threat = gp.Threat(gp.NormCost(scale={"income": 1}), favorable="good", gain=1)
    model = gp.StrategicLogisticRegression(threat)
    search = GridSearchCV(model, {"threat__gain": [0, 1]}, scoring=gp.scorer(threat)).fit(*loans)
    assert search.best_params_ == {"threat__gain": 1}
    for change in {"threat__gain": -1}, {"threat__cost__p": 0}:
        with pytest.raises(gp.InputError):
            clone(model).set_params(**change).fit(*loans)


def test_unusable_cost_names_a_learner_that_can_use_it(loans):
    threat = gp.Threat(gp.NormCost(), favorable="good", gain=1)
    with pytest.raises(gp.InputError, match="Use StrategicLogisticRegression"):
        gp.CutoffClassifier(threat).fit(*loans)


def test_parameters_work_as_in_scikit_learn():
    threat = gp.Threat(gp.NormCost(p=1), favorable=1, gain=2, label="y")
    assert gp.NashSVM(threat).get_params()["threat__cost__p"] == 1
    assert repr(threat) == "Threat(cost=NormCost(p=1), favorable=1, gain=2, label='y')"
    changed = clone(threat).set_params(cost__scale=3.0, cost=gp.QuadraticCost(1), gain=5)
    assert repr(changed) == "Threat(cost=QuadraticCost(scale=3.0), favorable=1, gain=5, label='y')"
    assert (threat.gain, threat.cost.p) == (2, 1)
    with pytest.raises(ValueError, match=r"Invalid parameter 'gian' for Threat.*'gain'"):
        threat.set_params(gian=1)
