"""What policies stop, whether they keep their limits, and what they take to fit."""

import tomllib

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

import gameproof as gp
from benchmarks.harness import duration, timed, times
from gameproof import demo
from gameproof.threat.threat_file import threat_from_dict

PAYSLIP, ALL = "Income, Job, Seniority", "all priced"
CASES = [
    ("demo", "logistic", 1, 0.02, None),
    ("demo", "logistic", 0.3, 0.02, None),
    ("demo", "logistic", 1, 0.05, ALL),
    ("credit", "logistic", 1, 0.02, None),
    ("credit", "logistic", 1, 0.05, ALL),
    ("credit", "logistic", 1, None, PAYSLIP),
    ("credit", "logistic", 1, None, ALL),
    ("apontador", "logistic", 1, 0.02, None),
    ("apontador", "boosting", 1, 0.02, None),
]


def _data(settings, name, rows=6000, seed=1):
    if name == "demo":
        X, threat = demo.signups(rows, seed), threat_from_dict(tomllib.loads(demo.THREAT))
        threat.set_params(stakes="balanced", share=1)
    else:
        X = pd.read_csv(settings.file(f"{name}.csv"))
        threat = gp.Threat.from_toml(settings.file(f"{name}.toml"))
    return X, X[threat.label], threat


def _policy(threat, learner, max_rejected, verified):
    columns = list(threat.cost.prices) if verified == ALL else str(verified).split(", ")
    checks = [gp.Check("proof", columns)] if verified else []
    return gp.Policy(threat, learner, max_rejected, checks, 0.3 if checks else None)


def floors(settings):
    """Means over five folds. Checks are free, and at most 30% of the deserving may get one."""
    for name, learner, share, limit, verified in CASES:
        X, y, threat = _data(settings, name)
        policy, figures = _policy(threat.set_params(share=share), learner, limit, verified), []
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
            policy.fit(X.iloc[train], y.iloc[train])
            result = gp.audit(policy, X.iloc[test], y.iloc[test], threat)
            figures.append(
                {
                    "floor": result.floor,
                    "stopped, not gaming": result.cheaters_stopped["nobody"],
                    "stopped, gaming": result.cheaters_stopped["cheaters"],
                    "rejected": result.deserving_rejected["cheaters"],
                    "checked": result.deserving_checked["cheaters"],
                }
            )
        case = {"data": name, "learner": learner, "share": str(share)}
        case |= {"max_rejected": str(limit or ""), "check": verified or ""}
        yield case | pd.DataFrame(figures).mean().to_dict()


def limits(settings):
    """Mean shares of new deserving people, over 200 samples of 2,000 of the demo's rows."""
    X, y, threat = _data(settings, "demo", 200_000, seed=1000)
    new = X[y == threat.favorable]
    for learner, limit, verified in [
        ("logistic", 0.02, None),
        ("logistic", 0.02, ALL),
        ("boosting", 0.02, ALL),
    ]:
        policy, shares = _policy(threat, learner, limit, verified), []
        for seed in range(max(int(200 * settings.size), 2)):
            policy.fit(*_data(settings, "demo", 2000, seed)[:2])
            decisions = policy.decide(new.sample(5000, random_state=seed))["decision"]
            shares.append([(decisions == "reject").mean(), (decisions == "check").mean()])
        rejected, checked = np.mean(shares, axis=0)
        yield {
            "learner": learner,
            "check": verified or "",
            f"rejected, limit {limit}": f"{rejected:.4f}",
            "checked, limit 0.3": f"{checked:.4f}",
        }


def fit(settings):
    """A policy with one check and both limits, against one fit of its learner."""
    learners = {
        "logistic": gp.StrategicLogisticRegression,
        "boosting": gp.StrategicBoostingClassifier,
    }
    for name, verified in ("credit", PAYSLIP), ("demo", "accounts_on_device, network"):
        X, y, threat = _data(settings, name, settings.rows(1_000_000))
        for learner, kind in learners.items():
            if settings.wants(f"{name} {learner}"):
                policy, alone = _policy(threat, learner, 0.05, verified), kind(threat)
                own, one = (timed(lambda m=m, X=X, y=y: m.fit(X, y))[0] for m in (policy, alone))
                case = {"data": name, "rows": f"{len(X):,}", "learner": learner}
                yield case | {"policy": duration(own), "of one fit": times(own / one)}
