"""Stakes that are formulas of a row, and stakes that are tilted."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import gameproof as gp
from gameproof.threat.datasets import dataset_of

STAKES = {"false_accept": "0.6 * Loan amount", "false_reject": 'where(kind == "new", 40, 15)'}
PRICES = gp.FeatureCost({"income": {"up": 1.0}})
THREAT = gp.Threat(
    PRICES, favorable="good", gain=1, label="y", stakes=STAKES, ignore=["Loan amount", "kind"]
)
LEARNERS = [
    (gp.StrategicLogisticRegression, PRICES),
    (gp.StrategicBoostingClassifier, PRICES),
    (gp.NashLogisticRegression, gp.QuadraticCost(3)),
    (gp.CutoffClassifier, gp.LinearCost({"income": 1, "years": 1})),
]


def loans(rows=300):
    """The rows, who deserves a loan, and the money on each row. A tenth of the amounts are zero."""
    rng = np.random.default_rng(0)
    good = rng.random(rows) < 0.6
    amount = rng.lognormal(4, 1, rows).round() * (rng.random(rows) < 0.9)
    X = pd.DataFrame(
        {
            "income": rng.normal(10 + 2 * good),
            "years": rng.normal(5 + good),
            "Loan amount": amount,
            "kind": rng.choice(["new", "old"], rows),
            "y": np.where(good, "good", "bad"),
        }
    )
    return X, good, np.where(good, np.where(X.kind == "new", 40, 15), 0.6 * amount)


def changed(**settings):
    return clone(THREAT).set_params(**settings)


def test_money_weights_and_tilt_survive_every_subset():
    X, good, money = loans()
    counts = np.linspace(1, 2, len(X))
    data = dataset_of(X, X.y, THREAT, counts).tilted(3)
    weights = money * counts * np.where(good, 3, 1)
    assert_allclose(data.money, money)
    assert_allclose(data.weights, weights / weights.sum())
    assert data.shares[1] == pytest.approx(weights[good].sum() / weights.sum())
    assert_allclose(data.take(np.arange(50)).weights, weights[:50] / weights[:50].sum())
    assert_allclose(data.sample(len(X)).weights, data.weights)


def test_a_sample_keeps_a_row_with_much_money():
    X, good, _ = loans(5000)
    X.loc[good.argmin(), "Loan amount"] = 1e6
    data = dataset_of(X, X.y, THREAT)
    assert data.sample(100).shares == pytest.approx(data.shares, abs=0.02)


@pytest.mark.parametrize(("learner", "cost"), LEARNERS)
def test_learners_weigh_each_row_by_its_money_and_the_tilt(learner, cost):
    X, good, money = loans()
    threat = changed(cost=cost, share=0.5)
    model = learner(threat).fit_dataset(dataset_of(X, X.y, threat).tilted(4))
    # Sample weights would change the columns' scales too, so this column holds the tilted money.
    stated = changed(cost=cost, share=0.5, stakes=dict.fromkeys(STAKES, "Loan amount"))
    X["Loan amount"] = money * np.where(good, 4, 1)
    scores = learner(stated).fit(X, X.y).decision_function(X)
    assert_allclose(model.decision_function(X[["income", "years"]]), scores, atol=1e-3)


@pytest.mark.parametrize(("learner", "cost"), LEARNERS[2:])
def test_money_acts_as_sample_weights_in_a_loss_without_scales(learner, cost):
    X, _, money = loans()
    model = learner(changed(cost=cost)).fit(X, X.y)
    weighted = learner(changed(cost=cost, stakes="equal")).fit(X, X.y, money)
    assert_allclose(model.decision_function(X), weighted.decision_function(X), atol=1e-6)


def test_accuracy_counts_money_and_rates_count_people():
    X, good, money = loans()
    model = LogisticRegression().fit(X[["income", "years"]], X.y)
    result = gp.audit(model, X, X.y, THREAT)
    best = X[["income", "years"]].assign(income=X.income + ~good)
    right = model.predict(best) == X.y
    assert result.floor == pytest.approx(np.average(right, weights=money))
    assert result.cheaters_stopped["cheaters"] == pytest.approx(right[~good].mean())
    assert result.accept_all == pytest.approx(money[good].sum() / money.sum())
    for curve in (result.details.gains, result.details.thresholds):
        assert np.isclose(curve["floor"], result.floor).any()
    assert "0.6 * Loan amount" in result.to_html()


@pytest.mark.xdist_group("cluster")
def test_dask_gives_the_results_of_the_same_rows_in_memory(workers):
    X, threat = loans(40_000)[0].sort_values("y", ignore_index=True), changed(share=0.3)

    def results(rows):
        data = dataset_of(rows, rows.y, threat).tilted(2)
        model = gp.StrategicLogisticRegression(threat, tol=1e-11).fit_dataset(data)
        floor = gp.audit(model, rows, rows.y, threat).floor
        return [*data.shares, *data.sample(500).shares, *model.coef_[0], floor]

    with Client(workers):
        assert_allclose(results(dd.from_pandas(X, npartitions=4)), results(X), rtol=1e-4)


def test_the_other_class_needs_no_money():
    X, good, money = loans()
    X.loc[good, "Loan amount"] = np.nan
    assert_allclose(dataset_of(X, X.y, THREAT).money, money)


BAD = {
    "years - 6": r"false_accept = 'years - 6' must be zero or more, but is -[\d.]+ in row",
    "log(years - 6)**2": "must be zero or more, but is empty in row",
    "yeers": "no column 'yeers', which the stakes' false_accept reads. Did you mean 'years'",
    "kind": "'kind' must hold numbers",
    'where(kind == "new", kind, 1)': "gives text",
    "0 * years": "false_accept is zero in all rows",
    "years +": "In the stakes' false_accept: .* is no formula",
    "lookup(kind)": "cannot be a lookup",
    "2 * income": "read column 'income', which the threat lets people change",
    "declared": r"read column 'declared', which changes when people game, as 12 \* income\. [^']*$",
    "found": "read column 'found', which changes when people game.*'frozen'",
}


@pytest.mark.parametrize("formula", BAD)
def test_bad_stakes_get_one_message_everywhere(formula):
    X, _, _ = loans()
    X = X.assign(declared=12 * X.income, found=X.income / X.years)
    threat = changed(stakes=STAKES | {"false_accept": formula}, derived={"declared": "12 * income"})
    model = LogisticRegression().fit(X[["income", "years"]], X.y)
    for call in (
        lambda: gp.StrategicLogisticRegression(threat).fit(X, X.y),
        lambda: gp.audit(model, X, X.y, threat),
        lambda: gp.compare(X, X.y, threat),
    ):
        with pytest.raises(gp.InputError, match=BAD[formula]):
            call()


def test_a_cost_on_all_columns_moves_all_but_the_ignored_ones():
    X, _, _ = loans()
    threat = changed(cost=gp.NormCost())
    assert gp.StrategicLogisticRegression(threat).fit(X, X.y).n_features_in_ == 2
    with pytest.raises(gp.InputError, match="'Loan amount', which the threat lets people change"):
        gp.StrategicLogisticRegression(changed(cost=gp.NormCost(), ignore=["kind"])).fit(X, X.y)
    X["Loan amount"] = 3 * X.income
    with pytest.raises(gp.InputError, match="'Loan amount', which changes when people game"):
        gp.StrategicLogisticRegression(threat).fit(X, X.y)
    gp.StrategicLogisticRegression(threat.set_params(frozen=["Loan amount"])).fit(X, X.y)


def test_files_and_commands_keep_the_share_and_the_formulas(run):
    X, _, _ = loans()
    X.to_csv("loans.csv", index=False)
    X[["income", "years"]].to_csv("new.csv", index=False)
    Path("threat.toml").write_text(
        'label = "y"\nfavorable = "good"\ngain = 1\nshare = 0.3\nignore = ["Loan amount", "kind"]\n'
        "[features.income]\nup = 1\n[stakes]\n"
        + "".join(f"{mistake} = '{formula}'\n" for mistake, formula in STAKES.items())
    )
    run("fit loans.csv --threat threat.toml --out model.json --learner logistic")
    model = gp.load("model.json")
    assert (model.threat.share, model.threat.stakes) == (0.3, STAKES)
    assert_array_equal(model.predict(X), clone(model).fit(X, X.y).predict(X))
    printed = json.loads(run("audit model.json loans.csv --json").out)
    assert printed["floor"] == pytest.approx(gp.audit(model, X, X.y, THREAT).floor)
    run("predict model.json new.csv")
