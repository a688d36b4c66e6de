"""The choice of learner: what it sees, when it stops, and what it takes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, ShuffleSplit

import gameproof as gp
from gameproof.evaluation import validation
from gameproof.evaluation.comparing import prepared, splits_of

THREAT = gp.Threat(gp.FeatureCost({"a": {"up": 4.0}}), favorable=True, gain=1)


def people(rows, is_bent):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"])
    merit = 2 - 4 * X["b"] ** 2 if is_bent else 3 * X["b"]
    return X, (merit + X["a"] + random.logistic(size=rows) > 0).to_numpy()


def choices(X, y, cv=None):
    data, estimators, _ = prepared(X, y, THREAT, None, None)
    estimators[1].set_params(n_estimators=20)
    splits = splits_of(data, THREAT, cv, 0)
    chosen, (final, _) = validation.choose_by_fold(estimators, data, splits, THREAT)
    return [estimators.index(each) for each in [*chosen, final]], splits


@pytest.mark.parametrize("is_bent", [False, True])
def test_a_clear_case_takes_three_fits(is_bent, monkeypatch):
    fits, fitted = [], gp.StrategicLogisticRegression._fit
    monkeypatch.setattr(
        gp.StrategicLogisticRegression, "_fit", lambda *job: fits.append(job) or fitted(*job)
    )
    assert choices(*people(8000, is_bent))[0] == [int(is_bent)] * 6
    assert len(fits) == 3  # boosting starts from the same fits


@pytest.mark.parametrize(
    "cv", [None, 4, 3, KFold(5), ShuffleSplit(4, test_size=0.2, random_state=0)], ids=str
)
def test_no_fold_is_chosen_for_on_its_own_rows(cv, monkeypatch):
    """Each mark's weights are replaced by the rows that went into it."""
    raced = []

    def rows_used(estimators, train, unseen, threat, parts=(slice(None),)):
        trained, tested = train.table.data.index, [unseen.table.data.index[p] for p in parts]
        assert not any(trained.isin(each).any() for each in tested)
        used = [trained.append(each).to_numpy() for each in tested]
        return [validation._Marks(np.zeros((2, len(rows))), rows) for rows in used]

    def note(estimators, seen, threat):
        raced.append({row for marks in seen for row in marks.weights})
        return estimators[0], ""

    monkeypatch.setattr(validation, "_marks", rows_used)
    monkeypatch.setattr(validation, "_settles", lambda seen: False)
    monkeypatch.setattr(validation, "_choice", note)
    splits = choices(*people(400, False), cv)[1]
    assert len(raced) >= len(splits)
    for split, used in zip(splits, raced, strict=False):
        assert used == set(split()[0].table.data.index)


@pytest.mark.parametrize("who", ["cheaters", "everyone"])
def test_marks_add_up_to_the_audit(who):
    X, y = people(600, False)
    threat = gp.Threat(THREAT.cost, favorable=True, gain=3, who=who, share=0.7)
    data, (learner,), _ = prepared(X, y, threat, "logistic", np.arange(600) % 3 + 1)
    result = gp.audit(learner.fit_dataset(data), X, y, threat, data.sample_weight)
    wanted = 0.3 * result.accuracy["nobody"] + 0.7 * result.bounds[who][0]
    assert validation._marks([learner], data, data, threat)[0].floors == pytest.approx([wanted])


@pytest.mark.parametrize(
    ("rows", "wins", "losses", "best", "is_settled"),
    [
        (1000, 40, 45, 0, True),
        (1000, 48, 40, 0, False),
        (1000, 52, 40, 1, False),
        (1000, 80, 40, 1, True),
        (100_000, 4800, 4000, 1, True),
        (100_000, 4400, 4000, 0, True),
        (100, 0, 0, 0, False),
    ],
)
def test_a_later_learner_needs_a_lead(rows, wins, losses, best, is_settled):
    right = np.ones((3, rows))
    right[0, :wins], right[1, rows - losses :], right[2] = 0, 0, np.nan
    marks = validation._Marks(right, np.full(rows, 1 / rows))
    assert (marks.best, marks.is_settled) == (best, is_settled)


@pytest.mark.parametrize("codes", [[], [-9]])
def test_boosting_is_the_same_above_a_given_logistic_fit(codes):
    X, y = people(600, True)
    X = X.assign(a=X["a"].mask(X.index % 7 == 0, -9), twice=lambda rows: 2 * rows["a"])
    cost = gp.FeatureCost({"a": {"up": 4.0, "empty": codes, "missing": "stays"}})
    threat = gp.Threat(cost, favorable=True, gain=1)
    data, (logistic, boosting), _ = prepared(X, y, threat, None, None)
    alone = boosting.set_params(n_estimators=5).fit_dataset(data).acceptance_score(X)
    for start in logistic, gp.StrategicLogisticRegression(threat, alpha=10):
        above = boosting.fit_above(start.fit_dataset(data), data)
        assert above.acceptance_score(X) == pytest.approx(alone, abs=0.02)
