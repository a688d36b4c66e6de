"""How much accuracy survives gaming."""

import numpy as np
import pandas as pd

import gameproof as gp

ALPHAS = (1, 0.1, 0.01, 1e-3, 1e-4)


def floors(settings):
    """Five-fold floors with default settings, beside the three baselines."""
    for name, label in [("credit", "Status"), ("apontador", "label")]:
        X = pd.read_csv(settings.file(f"{name}.csv"))
        y = X.pop(label)
        audits = gp.compare(
            X, y, gp.Threat.from_toml(settings.file(f"{name}.toml")), "logistic"
        ).audits
        yield {"data": name, **{model: audit.floor for model, audit in audits.items()}}


def rare_cheaters(settings):
    """Generated data with 1% cheaters, who game; five folds, default settings."""
    rng, rows = np.random.default_rng(0), settings.rows(100_000)
    fraud = rng.random(rows) < 0.01
    X = rng.normal(size=(rows, 3)) - np.outer(fraud, [3, 1.5, 1])
    threat = gp.Threat(gp.FeatureCost({0: {"up": 0.25}, 1: {"up": 4}}), favorable=False, gain=1)
    for model, audit in gp.compare(X, fraud, threat, learner="logistic").audits.items():
        yield {
            "model": model,
            "floor": audit.floor,
            "cheaters stopped": audit.cheaters_stopped["cheaters"],
            "deserving rejected": audit.deserving_rejected["cheaters"],
        }


def serm_parts(settings, name, split):
    """The train, validation and test parts of one published split, each as (X, y)."""
    rows = pd.read_parquet(settings.file(f"serm/{name}.parquet"))
    return {
        part: (group.filter(regex=r"^x\d").to_numpy(copy=True), group["y"].to_numpy())
        for part, group in rows[rows["split"] == split].groupby("part")
    }


def serm_accuracy(parts, scale):
    threat = gp.Threat(gp.QuadraticCost(scale), favorable=1, gain=2, who="everyone", stakes="equal")

    def accuracy(model, part):
        return gp.audit(model, *parts[part], threat).accuracy["everyone"]

    models = [gp.StrategicLogisticRegression(threat, alpha=a).fit(*parts["train"]) for a in ALPHAS]
    return accuracy(max(models, key=lambda model: accuracy(model, "validation")), "test")


def serm(settings):
    """Mean test accuracy when everyone games, on the splits of Levanon and Rosenfeld (2021).

    `alpha` is chosen on the validation part. The published figures were not measured in this run,
    and their people respond to a smoothed sign, so the comparison is close but not identical.
    """
    runs = pd.read_csv(settings.file("serm/published.csv"))
    runs["gameproof"] = [
        serm_accuracy(serm_parts(settings, run.dataset, run.split), run.scale)
        for run in runs.itertuples()
    ]
    for name, group in [*runs.groupby("dataset"), ("all", runs)]:
        yield {
            "data": name,
            "runs": len(group),
            "gameproof": group["gameproof"].mean(),
            "published": group["serm_gamed"].mean(),
            "published plain model": group["plain_gamed"].mean(),
        }
