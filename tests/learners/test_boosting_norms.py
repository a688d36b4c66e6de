"""The boosted learner under norms and quadratic costs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gameproof as gp

# With a gain of 4, each lets `size` move by 0.5 and `claim` by 4, and freezes `age`.
COSTS = {
    **{p: gp.NormCost(p, {"size": 8.0, "claim": 1.0}) for p in (1, 2, np.inf)},
    "quadratic": gp.QuadraticCost({"size": 16.0, "claim": 0.25}),
}
BOX = gp.Threat(COSTS[np.inf], favorable=1, gain=4)


def people(seed, rows=600):
    """The deserving have a `size` within 1 of zero, and the others one of 1.6 to 3 on either side.

    So only a model that rises and falls in `size`, and turns between 1 and 1.1, gets all right.
    `claim` tells the classes apart too, but anybody can afford a good one.
    """
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    size = np.where(y, rng.uniform(0, 1, rows), rng.uniform(1.6, 3, rows))
    columns = {
        "age": rng.normal(size=rows),
        "size": size * rng.choice([-1, 1], rows),
        "claim": y + rng.uniform(0, 0.9, rows),
    }
    return pd.DataFrame(columns), y


def boosted(threat):
    return gp.StrategicBoostingClassifier(threat, n_estimators=30, num_leaves=6)


@pytest.mark.parametrize(("kind", "favorable"), list(zip(COSTS, [0, 1, 0, 1], strict=True)))
def test_it_finds_a_safe_interval_that_no_monotone_model_can(kind, favorable):
    threat = gp.Threat(COSTS[kind], favorable=favorable, gain=4)
    train, test = ((X, y if favorable else 1 - y) for X, y in (people(0), people(1, 200)))
    result = gp.audit(boosted(threat).fit(*train), *test, threat)
    assert (result.exact_search, result.unproven) == (True, 0)
    assert result.floor > 0.97


def test_no_point_of_the_box_beats_the_response():
    model, (X, _) = boosted(BOX).fit(*people(0)), people(1, 40)
    X["size"] *= 0.7
    steps = np.linspace(-0.999, 0.999, 21)
    shifts = np.array([[0, 0.5 * a, 4 * b] for a in steps for b in steps])
    points = pd.DataFrame((X.to_numpy()[:, None] + shifts).reshape(-1, 3), columns=X.columns)
    gets_in = model.predict(points).reshape(len(X), -1).any(axis=1)
    response = gp.best_response(model, X, BOX)
    assert 0 < response.moved.sum() < gets_in.sum() < len(X)
    assert_array_equal(np.isfinite(response.price), gets_in)


def test_each_cheater_moves_by_their_own_gain():
    X, y = people(0)
    X["gain"] = np.where(X["size"] > 0, 4.0, 0.0)
    X.loc[(y == 0) & (X["size"] < 0), "size"] += 0.5  # these need no margin, and have none
    threat = gp.Threat(BOX.cost, favorable=1, gain="gain", ignore=["gain"])
    assert gp.audit(boosted(threat).fit(X, y), X, y, threat).floor > 0.99


@pytest.mark.parametrize("as_policy", [False, True])
def test_round_trip(as_policy, tmp_path):
    model = gp.Policy(BOX, boosted(BOX), max_rejected=0.1) if as_policy else boosted(BOX)
    gp.save(model.fit(*people(0)), tmp_path / "model.json")
    loaded, (X, y) = gp.load(tmp_path / "model.json"), people(1, 200)
    assert_array_equal(loaded.acceptance_score(X), model.acceptance_score(X))
    assert gp.audit(loaded, X, y, loaded.threat).floor > 0.9


def test_compare_chooses_it_and_hides_what_can_change_from_the_shortcut():
    comparison = gp.compare(*people(0, 300), BOX, test=people(1, 200))
    assert comparison.learner == "boosting"
    assert comparison["hardened"].floor > 0.95
    assert comparison["plain"].floor < 0.8
    frozen = comparison["unchangeable"]
    assert frozen.floor == frozen.accuracy["nobody"] < 0.65


def test_a_wide_sparse_matrix_is_not_made_dense_unasked():
    X, y = people(0, 300)
    cells = np.column_stack([X["size"], X["age"] + 2 * y])  # boosting would win on these
    wide = sparse.hstack([cells, sparse.csr_array((300, 1000))], format="csr")
    threat = gp.Threat(gp.NormCost(2), favorable=1, gain=0.5)
    assert gp.compare(wide, y, threat, test=(wide, y)).learner == "logistic"


def test_empty_cells_of_a_changeable_column_are_refused():
    X, y = people(0, 100)
    X.loc[0, "size"] = np.nan
    with pytest.raises(gp.InputError, match="'size' can change but has empty cells"):
        boosted(BOX).fit(X, y)
