"""The formula language, against pandas and against points drawn inside each interval."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gameproof import InputError
from gameproof.threat.followers.rule import evaluated
from gameproof.threat.formulas.formula import Formula, codes, spelt
from gameproof.threat.formulas.intervals import Interval


def filled(*columns):
    return np.all([np.isfinite(column) for column in columns], axis=0)


# Each beside the same in NumPy, where a result that is not finite stands for an empty cell.
FORMULAS = {
    "100 * a / b - -1": lambda a, b: 100 * a / b + 1,
    "a // b": lambda a, b: a // b,
    "a ** 2 - b ** 3": lambda a, b: a**2 - b**3,
    "a ** -1 + b ** -2 + a ** 0.5": lambda a, b: a**-1.0 + b**-2.0 + a**0.5,
    "a ** b": lambda a, b: np.where(filled(a, b), a**b, np.nan),
    "log(a) + log1p(b)": lambda a, b: np.log(a) + np.log1p(b),
    "exp(a) * sqrt(b)": lambda a, b: np.exp(a) * np.sqrt(b),
    "abs(a - b) + floor(a) + round(b) + round(a / 3, 1)": lambda a, b: (
        abs(a - b) + np.floor(a) + np.round(b) + np.round(a / 3, 1)
    ),
    "min(a, b, 1) - max(a, 0)": lambda a, b: np.minimum(np.minimum(a, b), 1) - np.maximum(a, 0),
    "where(a > b, a, 2 * b)": lambda a, b: np.where(a > b, a, 2 * b),
    "0 <= a < b": lambda a, b: (a >= 0) & (a < b),
    "a == a": lambda a, b: filled(a),
    "a != b": lambda a, b: (a != b) & filled(a, b),
    "not a >= 1 or b == 2 and a": lambda a, b: ~(a >= 1) | ((b == 2) & (a != 0) & filled(a)),
    "(a in [1, -2]) + (b not in [0, 1])": lambda a, b: (
        1.0 * np.isin(a, [1, -2]) + (~np.isin(b, [0, 1]) & filled(b))
    ),
    "1 / a > 0": lambda a, b: a > 0,
}
GRID = np.array([np.nan, *np.arange(-3, 3.1, 0.5)])


def expected(text, a, b):
    with np.errstate(all="ignore"):
        values = np.asarray(FORMULAS[text](a, b), float)
    return np.where(np.isfinite(values), values, np.nan)


@pytest.mark.parametrize("text", FORMULAS)
def test_values(text):
    a, b = (axis.ravel() for axis in np.meshgrid(GRID, GRID))
    formula = pickle.loads(pickle.dumps(Formula.parse(text)))
    assert_allclose(evaluated(formula, {"a": a, "b": b}), expected(text, a, b), atol=1e-12)


@pytest.mark.parametrize("text", FORMULAS)
def test_an_interval_holds_every_value_within_it(text):
    rng = np.random.default_rng(0)
    ends = np.sort(rng.choice(GRID[1:], (2, 2, 400)), axis=1)
    empty = rng.random((2, 400)) < 0.2
    inputs = {name: Interval(*ends[k], empty[k]) for k, name in enumerate("ab")}
    result = Formula.parse(text).interval(inputs).widened(1e-9)
    for _ in range(60):
        points = np.clip(rng.integers(-12, 13, (2, 400)) / 4, ends[:, 0], ends[:, 1])
        points[empty & (rng.random((2, 400)) < 0.3)] = np.nan
        assert result.contains(expected(text, *points)).all()


def test_an_interval_is_tight_where_each_column_comes_once():
    one_to = {
        n: Interval(np.ones(1), np.array([end]), np.zeros(1, bool))
        for n, end in [("a", 4.0), ("b", 2.0)]
    }
    result = Formula.parse("min(sqrt(a) / b, 1.5)").interval(one_to)
    assert (result.low.item(), result.high.item(), result.empty.item()) == (0.5, 1.5, False)


@pytest.mark.parametrize(
    ("text", "names", "inputs"),
    [
        ("Net income / Debt", ["Net income", "income", "Debt"], ["Net income", "Debt"]),
        ("debt-total / 2023", ["debt-total", "2023", "debt"], ["debt-total", "2023"]),
        ("debt-total / 2023", ["debt", "total"], ["debt", "total"]),
        ("x / 20230 + 2023.5", ["x", "2023"], ["x"]),
        ("owner's debt * pay (net)", ["owner's debt", "pay (net)"], ["owner's debt", "pay (net)"]),
        ("`a``b` + `class` + class", ["a`b", "class"], ["a`b", "class"]),
        ("min(min, max)", ["min", "max"], ["min", "max"]),
        ('job == "Net income"', ["job", "Net income"], ["job"]),
        ("`0` * 12", [0, 1, 12], [0]),
        ("größe * ﬁn", ["größe", "ﬁn"], ["größe", "ﬁn"]),
    ],
)
def test_names(text, names, inputs):
    assert list(Formula.parse(text, names).inputs) == inputs


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("a_ `'\"\\\n-+()é"), min_size=2, max_size=2, unique=True))
@example(["", "a"])
@example(["`a b`", "a b"])
@example([" ", "-"])
@example(["", " `"])
@example([0, ("a", 1)])
def test_every_name_is_read_back_as_it_is_spelt(names):
    first, second = names
    # A table's own names are matched first, so "(a)" cannot mean a beside a column "a)".
    assume(not any(spelt(one) == one and one in other for one, other in (names, names[::-1])))
    formula = Formula.parse(f"({spelt(first)}) - 2 * {spelt(second)}", names)
    cells = {first: Interval.of(np.array([7.0])), second: Interval.of(np.array([3.0]))}
    for each in (formula, pickle.loads(pickle.dumps(formula))):
        assert each.inputs == (first, second)
        assert each.interval(cells).low.item() == 1


def test_pickling_turns_no_number_into_a_column():
    formula = pickle.loads(pickle.dumps(Formula.parse("`12` * 12")))
    assert formula.interval({"12": Interval.of(np.array([2.0]))}).low.item() == 24


def test_text():
    job = codes(pd.Series(["fixed", "temp", None, "Fixed"]))
    assert evaluated(Formula.parse("job in ['fixed', 'x']"), {"job": job}).tolist() == [1, 0, 0, 0]
    assert evaluated(Formula.parse('job != "temp"'), {"job": job}).tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a +", "is no formula"),
        ("a.real", "is no formula"),
        ("[x for x in a]", "is no formula"),
        ("a % 2", "is no formula"),
        ("(" * 400 + "a" + ")" * 400, "is no formula"),
        ("__import__('os')", "calls '__import__'"),
        ("log(a, 2)", "log takes 1 argument"),
        ("a + 'b'", "reckons with the text 'b'"),
        ("a in b", "takes a list"),
        ("2 * lookup(a)", "whole formula"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        Formula.parse(text)
