"""Whatever is passed as X either works or gets an InputError, in every public function."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import gameproof as gp
from gameproof.data.table import Table

y = np.arange(120) % 2
# Eighths, which every floating-point type holds exactly.
X = pd.DataFrame(np.random.default_rng(0).normal(8 * y, 8, (2, 120)).round().T / 8)
X.columns = ["priced", "fixed"]


def threat(column="priced"):
    return gp.Threat(gp.FeatureCost({column: {"up": 1}}), favorable=1, gain=0.55)


def uses(plain=X, threat=threat):
    """Each takes rows and returns numbers. The models are trained on `plain`."""
    learner = gp.StrategicLogisticRegression
    linear, tree = LogisticRegression(), DecisionTreeClassifier(max_depth=3, random_state=0)
    return {
        "fit": lambda rows: learner(threat()).fit(rows, y).coef_,
        "predict": lambda rows: learner(threat()).fit(plain, y).acceptance_score(rows),
        "audit": lambda rows: gp.audit(learner(threat()).fit(plain, y), rows, y, threat()).floor,
        "compare": lambda rows: gp.compare(rows, y, threat(), "logistic")["hardened"].floor,
        "audit trees": lambda rows: gp.audit(tree.fit(plain, y), rows, y, threat()).floor,
        "best_response": lambda rows: gp.best_response(linear.fit(plain, y), rows, threat()).price,
    }


@pytest.mark.parametrize("use", uses())
@pytest.mark.parametrize(
    "dtype", [pd.SparseDtype(float, 0), pd.SparseDtype("float32"), "float16"], ids=str
)
def test_column_types_change_no_result(use, dtype):
    stored = X.astype({"priced": dtype})
    assert_allclose(uses()[use](stored), uses()[use](X), atol=1e-4)
    assert stored["priced"].dtype == dtype


@pytest.mark.parametrize("use", uses())
def test_a_float16_array_changes_no_result(use):
    run = uses(X.to_numpy(), lambda: threat(0))[use]
    assert_allclose(run(X.to_numpy(np.float16)), run(X.to_numpy()), atol=1e-4)


@pytest.mark.parametrize("use", uses())
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("loans.csv", "not a path .* 'loans.csv'"),
        (Path("loans.csv"), "not a path .* 'loans.csv'"),
        ([0.5, 1.5], "matrix of rows.* 1D"),
        (np.zeros((120, 2, 2)), "matrix of rows"),
        ([[0.5, 1.5], [1.0]], "matrix of rows"),
    ],
)
def test_what_is_no_table_is_refused(use, rows, message):
    with pytest.raises(gp.InputError, match=message):
        uses()[use](rows)


def damaged(name, cell):
    return X.assign(**{name: [*X[name][:5], cell, *X[name][6:]]})


@pytest.mark.parametrize("use", ["fit", "predict", "audit", "compare"])
@pytest.mark.parametrize("name", X.columns)
@pytest.mark.parametrize("cell", ["n/a", pd.Timestamp("2026-01-31")])
def test_text_or_a_date_among_numbers_is_named(use, name, cell):
    with pytest.raises(gp.InputError, match=repr(name)):
        uses()[use](damaged(name, cell))


@pytest.mark.parametrize(
    ("rows", "row"),
    [
        (damaged("fixed", "n/a"), 5),
        (damaged("fixed", pd.Timestamp("2026-01-31")), 5),
        (X.assign(fixed=pd.date_range("2026", periods=len(X))), 0),
    ],
)
def test_the_cell_that_a_model_cannot_read_is_named(rows, row):
    model = LogisticRegression().fit(X, y)
    with pytest.raises(gp.InputError, match="'fixed'") as caught, Table.of(rows).naming_bad_cells():
        model.predict(rows)
    assert (caught.value.row, caught.value.column) == (row, "fixed")


def test_categories_are_not_blamed_for_a_model_that_fails():
    with pytest.raises(TypeError), Table.of(X.assign(job="clerk")).naming_bad_cells():
        raise TypeError


@pytest.mark.parametrize("other", [1, 1.5, None, pd.NA, "1"])
@pytest.mark.parametrize(
    ("cell", "fault"),
    [(10**400, "too large"), ("a\ud800", "valid Unicode")],
    ids=["number", "text"],
)
def test_a_cell_that_only_python_can_hold_is_named(other, cell, fault):
    rows = pd.DataFrame({"a": pd.Series([other, cell], dtype=object)})
    with pytest.raises(gp.InputError, match=f"'a' holds .*{fault}") as caught:
        Table.of(rows)
    assert caught.value.row == 1
