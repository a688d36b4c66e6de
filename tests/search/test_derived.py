"""Derived columns, against a fine grid of moves on which they are recomputed."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import gameproof as gp
from tests.support.opaque import Probabilities
from tests.support.oracles import row_price
from tests.support.trees import make

GAIN = 1.013
PRICES = {"Income": {"up": 1.0}, "Debt": {"down": 1.5, "min": 0.5}}
FORMULAS = ["Debt / Income", "Income - Debt", "Income * Age", "Debt + Age"]
MODELS = ["linear", "forest", "lightgbm"]


def threat_of(formula=None, prices=PRICES):
    derived = {"derived": {"extra": formula}} if formula else {}
    return gp.Threat(gp.FeatureCost(prices), favorable=1, gain=GAIN, **derived)


def borrowers(formula, rows=500):
    """People whose label follows the derived column, `extra`."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(1, 5, size=(rows, 3)), columns=["Income", "Debt", "Age"])
    X["extra"] = X.eval(formula)
    merit = X["extra"].rank(pct=True) * (1 if formula.startswith("Income") else -1)
    merit += rng.normal(scale=0.08, size=rows)
    return X, (merit > merit.median()).to_numpy(int)


def case(name, formula):
    X, y = borrowers(formula)
    linear = make_pipeline(StandardScaler(), LogisticRegression())
    return (linear if name == "linear" else make(name)).fit(X, y), X[:40], y[:40]


def grid_prices(model, X, formula):
    """Upper bounds on the cheapest prices, from splitting the gain in steps of 0.025."""
    spent = np.array([s for s in product(np.arange(41) / 40, repeat=2) if sum(s) < GAIN])
    tries = X.loc[X.index.repeat(len(spent))].reset_index(drop=True)
    on_income, on_debt = np.tile(spent, (len(X), 1)).T
    tries["Income"] += on_income
    tries["Debt"] -= on_debt / 1.5
    tries["extra"] = tries.eval(formula)
    works = (model.predict(tries) == 1) & (tries["Debt"] >= 0.5)
    return np.where(works, on_income + on_debt, np.inf).reshape(len(X), -1).min(axis=1)


def gamed_accuracy(model, X, y, gets_in):
    return ((model.predict(X)[y == 1] == 1).mean() + (~gets_in[y == 0]).mean()) / 2


def assert_valid(response, model, X, formula):
    assert_allclose(response.X["extra"], response.X.eval(formula), rtol=1e-9)
    old, new = (rows.drop(columns="extra").to_dict("records") for rows in (X, response.X))
    paid = np.array([row_price(a, b, PRICES) for a, b in zip(old, new, strict=True)])
    assert_allclose(paid, np.where(response.moved, response.price, 0), atol=1e-6)
    assert (paid < GAIN).all()
    assert_array_equal(model.predict(response.X) == 1, (model.predict(X) == 1) | response.moved)


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("name", MODELS)
def test_attacks_recompute_and_proofs_hold(name, formula):
    model, X, y = case(name, formula)
    response, grid = gp.best_response(model, X, threat_of(formula)), grid_prices(model, X, formula)
    assert_valid(response, model, X, formula)
    assert (response.price[response.exact] <= grid[response.exact] + 1e-6).all()
    assert response.moved.sum() >= 0.85 * ((grid > 0) & (grid < GAIN)).sum() > 0
    result = gp.audit(model, X, y, threat_of(formula))
    assert result.floor <= gamed_accuracy(model, X, y, grid < GAIN) + 1e-12
    assert result.cheaters_stopped["cheaters"] > 0
    assert "extra" not in result.unchangeable


def test_general_search_recomputes():
    model, X, _ = case("lightgbm", FORMULAS[0])
    response = gp.best_response(Probabilities(model), X, threat_of(FORMULAS[0]))
    assert_valid(response, model, X, FORMULAS[0])
    assert response.moved.any()


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("name", ["linear", "lightgbm"])
def test_audit_notices_an_undeclared_column(name, formula):
    model, X, y = case(name, formula)
    result, declared = (gp.audit(model, X, y, threat_of(f)) for f in (None, formula))
    assert result.accuracy == pytest.approx(declared.accuracy)
    assert result.floor <= declared.floor
    assert any("extra" in note for note in result.notes)


def test_an_unrelated_column_stays_frozen():
    model, X, y = case("lightgbm", FORMULAS[0])
    X = X.assign(extra=X["extra"].to_numpy()[::-1])
    result = gp.audit(model, X, y, threat_of())
    assert "extra" in result.unchangeable
    assert result.unproven == 0


def test_a_column_derived_from_fixed_ones_loses_no_proof():
    model, X, _ = case("lightgbm", "Debt + Age")
    prices = {"Income": {"up": 1.0}}
    declared = gp.best_response(model, X, threat_of("Debt + Age", prices))
    assert declared.exact.all()
    assert_allclose(declared.price, gp.best_response(model, X, threat_of(None, prices)).price)


@pytest.mark.parametrize("name", MODELS)
def test_nobody_is_safe_who_can_drive_a_divisor_through_zero(name):
    model, X, _ = case(name, "Debt / Income")
    X = X.assign(Income=0.5, extra=X["Debt"] / 0.5)
    response = gp.best_response(model, X, threat_of("Debt / Income", {"Income": {"down": 1.0}}))
    works = model.predict(X.assign(Income=-0.01, extra=X["Debt"] / -0.01)) == 1
    assert (works & (model.predict(X) == 0)).any()
    assert not (works & response.exact & np.isinf(response.price)).any()


@pytest.mark.parametrize("learner", ["StrategicLogisticRegression", "StrategicBoostingClassifier"])
def test_learners_give_no_weight_to_a_derived_column(learner, tmp_path):
    X, y = borrowers("Debt / Income")
    model = getattr(gp, learner)(threat_of("Debt / Income")).fit(X, y)
    # Both are copies: in pandas 2 a copy has another layout, which changes the last bit of a sum.
    assert_array_equal(model.predict_proba(X.copy()), model.predict_proba(X.assign(extra=7.0)))
    gp.save(model, tmp_path / "model.json")
    loaded = gp.load(tmp_path / "model.json")
    assert gp.audit(loaded, X, y, loaded.threat).unproven == 0
    assert_valid(gp.best_response(loaded, X, loaded.threat), loaded, X, "Debt / Income")


def test_the_file_declares_the_same(tmp_path):
    (tmp_path / "threat.toml").write_text(
        f"""favorable = 1
        gain = {GAIN}
        [features]
        Income = {{ up = 1.0 }}
        Debt = {{ down = 1.5, min = 0.5 }}
        [derived]
        extra = "Debt / Income"
        """
    )
    model, X, _ = case("linear", "Debt / Income")
    response = gp.best_response(model, X, gp.Threat.from_toml(tmp_path / "threat.toml"))
    pd.testing.assert_frame_equal(
        response.X, gp.best_response(model, X, threat_of("Debt / Income")).X
    )


@pytest.mark.parametrize("formula", ["Debt / Incme", "Debt /", "extra + Debt", "len(Debt)"])
def test_a_bad_formula_is_refused(formula):
    model, X, _ = case("linear", "Debt / Income")
    with pytest.raises(gp.InputError):
        gp.best_response(model, X, threat_of(formula))


@pytest.mark.parametrize(
    ("prices", "moved", "make"),
    [
        ({"blank": 1}, lambda income: income * np.nan, lambda ratio: ratio),
        ({"down": 1}, lambda income: income - 9, lambda ratio: ratio.round(1)),
        (
            {"down": 0.01, "min": 0},
            lambda income: income * 0,
            lambda ratio: ratio.replace(np.inf, -1),
        ),
    ],
    ids=["emptied", "rounded", "guarded"],
)
def test_no_proof_rests_on_how_a_formula_is_finished(prices, moved, make):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"income": rng.integers(20, 100, 400), "debt": rng.integers(10, 100, 400)})

    def finished(rows):
        return rows.assign(ratio=make(rows.debt / rows.income))

    train = finished(pd.concat([X, X.assign(income=moved(X.income))]))
    model = DecisionTreeClassifier(max_depth=2).fit(train[["ratio"]], ~train.ratio.between(0, 0.85))
    cost = gp.FeatureCost({"income": prices})
    threat = gp.Threat(cost, favorable=True, gain=10, derived={"ratio": "debt / income"})
    response = gp.best_response(model, finished(X), threat, search_limit=40)
    gets_in = model.predict(finished(X.assign(income=moved(X.income)))[["ratio"]])
    assert gets_in.any()
    assert not (gets_in & response.exact & np.isinf(response.price)).any()
