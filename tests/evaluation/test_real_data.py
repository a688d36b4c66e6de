"""Accuracy on public data. Skipped where the data is absent."""

import numpy as np
import pandas as pd
import pytest

import gameproof as gp


@pytest.mark.parametrize(
    ("name", "label", "least", "plain", "unchangeable"),
    [("credit", "Status", 0.675, 0.583, 0.661), ("apontador", "label", 0.815, 0.627, 0.754)],
)
def test_five_fold_floor(data_folder, name, label, least, plain, unchangeable):
    X = pd.read_csv(data_folder / f"{name}.csv")
    y = X.pop(label)
    audits = gp.compare(
        X, y, gp.Threat.from_toml(data_folder / f"{name}.toml"), learner="logistic"
    ).audits
    floors = {model: audit.floor for model, audit in audits.items()}
    assert floors["hardened"] >= least
    assert max(floors, key=floors.get) == "hardened"
    # The baselines agree with scikit-learn's logistic regression, so they are not straw men.
    assert floors["plain"] == pytest.approx(plain, abs=0.02)
    assert floors["unchangeable"] == pytest.approx(unchangeable, abs=0.02)


def gamed_accuracy(model, X, y, scale):
    """Accuracy when everyone may pay up to 2 at the price scale·‖z − x‖²."""
    reach = np.sqrt(2 / scale) * np.linalg.norm(model.coef_)
    return np.mean((model.decision_function(X) + reach > 0) == (y == 1))


def serm_accuracy(rows, scale):
    parts = {
        part: (group.filter(regex=r"^x\d").to_numpy(), group["y"].to_numpy())
        for part, group in rows.groupby("part")
    }
    threat = gp.Threat(gp.QuadraticCost(scale), favorable=1, gain=2, who="everyone", stakes="equal")
    models = [
        gp.StrategicLogisticRegression(threat, alpha=alpha).fit(*parts["train"])
        for alpha in (1, 0.1, 0.01, 1e-3, 1e-4)
    ]
    chosen = max(models, key=lambda model: gamed_accuracy(model, *parts["validation"], scale))
    accuracy = gamed_accuracy(chosen, *parts["test"], scale)
    assert gp.audit(chosen, *parts["test"], threat).accuracy["everyone"] == pytest.approx(accuracy)
    return accuracy


def test_mean_accuracy_on_the_splits_of_levanon_and_rosenfeld(data_folder):
    accuracies = []
    for name, runs in pd.read_csv(data_folder / "serm" / "published.csv").groupby("dataset"):
        rows = pd.read_parquet(data_folder / "serm" / f"{name}.parquet")
        accuracies += [
            serm_accuracy(rows[rows["split"] == run.split], run.scale) for run in runs.itertuples()
        ]
    assert len(accuracies) == 72
    assert np.mean(accuracies) >= 0.850
