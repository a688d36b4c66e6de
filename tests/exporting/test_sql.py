"""Exported SQL decides as the model does, in DuckDB, SQLite and PostgreSQL."""

import sqlite3
from copy import deepcopy
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
import sqlglot
from sqlglot import exp

import gameproof as gp
from gameproof.exporting import sql_query
from gameproof.exporting.rule import Number, Rule, rule_of
from gameproof.exporting.sql_dialects import DIALECTS
from gameproof.models.forest import Forest
from tests.exporting.cases import (
    ODD,
    assert_decides_alike,
    each_public_case,
    odd_case,
    public_case,
)

pytestmark = pytest.mark.xdist_group("exports")  # they share the fitted models and the server
THREAT = gp.Threat(gp.FeatureCost({"a": {"up": 1, "missing": "stays"}}), favorable=1, gain=0.1)


def only(*dialects):
    return pytest.mark.parametrize("database", dialects, indirect=True)


@cache
def small(*names, trees=0):
    """A model of a column a and those named, and its rows."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(200, 1 + len(names))), columns=["a", *names])
    y = (X.sum(axis=1) > 0).astype(int)
    if trees:
        return gp.StrategicBoostingClassifier(THREAT, trees, num_leaves=3).fit(X, y), X
    return gp.StrategicLogisticRegression(THREAT).fit(X, y), X


@each_public_case
def test_public_rows_and_best_responses(database, data_folder, name, kind):
    model, rows = public_case(data_folder, name, kind)
    database.load(rows)
    answers = database.untried_answers(rule_of(model))
    assert_decides_alike(answers, model, rows)
    added = ["decision", "check", "score"] if "policy" in kind else ["decision", "score"]
    assert list(answers) == [*added, *rows]


@pytest.mark.parametrize("kind", ["boosting", "logistic policy"])
def test_odd_names_and_categories(database, kind):
    model, rows = odd_case(kind)
    database.load(rows)
    if database.dialect == "postgres":  # a backslash then escapes a quote
        database.connection.execute("SET standard_conforming_strings = off")
    answers = database.answers(model)
    assert_decides_alike(answers, model, rows)
    if "policy" in kind:
        assert set(answers["check"].dropna()) == {"some", "it's all"}
        assert_decides_alike(database.answers(model, checked="some"), model, rows, "some")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_odd_texts_stay_text_in_every_dialect(tmp_path, dialect):
    categories = (*ODD, "a\r\nb", "${x}", "{{ x }}", "\\'", "`", "*/", "$$", "%s", "?")
    model, rows = odd_case("logistic policy", (*ODD, "`", "*", "%s"), categories)
    gp.export(model, tmp_path / "model.sql", dialect)
    text = (tmp_path / "model.sql").read_text("utf-8")
    [query] = sqlglot.parse(text, dialect)
    assert isinstance(query, exp.Select)
    assert [table.name for table in query.find_all(exp.Table)] == ["data"]
    assert {each.name for each in query.find_all(exp.Column) if each.table} == {*rows} | {"*"}
    assert "'; DROP TABLE data; --" in [each.name for each in query.find_all(exp.Literal)]
    assert "${" not in text
    assert "{{" not in text


def test_a_lenient_collation_changes_nothing(database):
    model, rows = odd_case("logistic")
    collations = {"duckdb": ["NOCASE"], "sqlite": ["NOCASE", "RTRIM"], "postgres": ["lenient"]}
    if database.dialect == "postgres":
        database.connection.execute(
            "CREATE COLLATION lenient "
            "(provider = icu, locale = '@colStrength=primary', deterministic = false)"
        )
    for collation in collations[database.dialect]:
        database.load(rows, {"kind": f"TEXT COLLATE {collation}"})
        same = database.connection.execute("SELECT COUNT(*) FROM data WHERE kind = 'x'")
        assert same.fetchone()[0] > (rows["kind"] == "x").sum()
        assert_decides_alike(database.answers(model), model, rows)


@pytest.mark.parametrize("trees", [0, 5])
def test_columns_of_every_numeric_type(database, trees):
    model, X = small("b", "c", "d", trees=trees)
    rows = X.assign(a=X.a.astype("f4").astype(float), b=X.b.round(3), c=X.c.astype(int), d=X.d > 0)
    database.load(rows, {"a": "REAL", "b": "DECIMAL(9, 3)", "c": "SMALLINT"})
    assert_decides_alike(database.answers(model), model, rows)


@cache
def of_categories(*categories):
    X = small()[1].assign(kind=np.resize(categories, 200))
    return gp.StrategicLogisticRegression(THREAT).fit(X, X["kind"] == categories[0]), X


@pytest.mark.parametrize(
    ("cells", "stored"),
    [({"Yes": True, "no": False}, "BOOLEAN"), ({"1.50": 1.5, "02": 2.0}, "REAL")],
)
def test_categories_that_were_loaded_as_booleans_or_numbers(database, cells, stored):
    model, rows = of_categories(*cells)
    database.load(rows.assign(kind=rows["kind"].map(cells)), {"kind": stored})
    assert_decides_alike(database.answers(model), model, rows)
    database.load(rows := rows[:4].assign(kind=["true", "1.5", "many", None]))
    assert_decides_alike(database.answers(model), model, rows)


def test_a_boolean_that_may_be_either_of_two_categories_is_refused(database):
    model, rows = of_categories("yes", "YES", "no")
    database.load(rows[:2].assign(kind=[True, False]))
    assert database.answers(model)["score"].isna().tolist() == [True, False]


@only("duckdb")
def test_a_file_as_duckdb_loads_it(database, data_folder):
    model, _ = public_case(data_folder, "credit", "logistic")
    rows = pd.read_csv(path := data_folder / "credit.csv")
    load = "CREATE TABLE data AS SELECT *, ROW_NUMBER() OVER () AS place FROM READ_CSV(?)"
    database.connection.execute(load, [str(path)])
    assert_decides_alike(database.answers(model), model, rows)


@only("duckdb", "postgres")  # SQLite stores no floats
def test_a_column_of_floats_holds_its_codes_rounded(database):
    cost = gp.FeatureCost({"a": {"up": 1, "missing": "stays", "empty": [99_999_999]}})
    X = small()[1]
    model = gp.StrategicLogisticRegression(gp.Threat(cost, favorable=True, gain=1)).fit(X, X.a > 0)
    for kind, stored in ("f4", "REAL"), ("f8", "DOUBLE PRECISION"):
        rows = pd.DataFrame({"a": [99_999_999, 1e8, 1]}, dtype=kind)
        database.load(rows, {"a": stored})
        assert_decides_alike(database.answers(model), model, rows)


@pytest.mark.parametrize("trees", [0, 5])
@only("duckdb", "postgres")  # SQLite stores no NaN
def test_nan_is_an_empty_cell(database, trees):
    model, X = small("b", trees=trees)
    rows = X.mask(X > 0.5)
    database.load(rows)
    database.connection.execute("UPDATE data SET a = COALESCE(a, 'NaN'), b = COALESCE(b, 'NaN')")
    assert_decides_alike(database.answers(model), model, rows)


def test_a_refused_row_is_rejected_and_a_tiny_number_is_scored(database):
    model, _ = small("b")
    model = deepcopy(model)
    model.coef_ /= 1000
    rows = pd.DataFrame({"a": [5e-324, 1e300, np.inf, 0], "b": [-5e-324, 0, 0, -np.inf]})
    database.load(rows)
    answers = database.answers(model)
    assert_decides_alike(answers[:2], model, rows[:2])
    assert answers["score"][2:].isna().all()
    assert answers["decision"][2:].tolist() == [0, 0]


def test_products_that_overflow_let_nobody_in(database):
    model, _ = small("b")
    database.load(pd.DataFrame({"a": [1.7e308], "b": [-1.7e308]}))
    assert database.answers(model).iloc[0, :2].tolist() == [0, None]


@only("sqlite")
def test_text_among_numbers_is_not_zero(database):
    model, _ = small()
    database.load(pd.DataFrame({"a": ["1.5", "", "many", "2 or 3"]}))
    answers = database.answers(model)
    assert_decides_alike(answers[:2], model, pd.DataFrame({"a": [1.5, np.nan]}))
    assert answers["score"][2:].isna().all()


@only("postgres")
def test_a_server_that_rounds_doubles_says_so(database):
    model, rows = small()
    database.load(rows)
    database.connection.execute("SET extra_float_digits = 0")
    with pytest.raises(psycopg.Error, match="SET extra_float_digits = 1"):
        database.answers(model)


def test_doubles_come_back_to_the_last_bit(database):
    random = np.random.default_rng(0)
    values = [*(random.normal(size=400) * 10.0 ** random.integers(-300, 300, 400)).tolist(), 0.1]
    values += [0.0, 3.0, 2.0**53 + 2, 5e-324, np.finfo(float).max, np.inf, -np.inf]
    query = exp.select(*map(DIALECTS[database.dialect].double, values)).sql(database.dialect)
    found = database.connection.execute(query).fetchone()
    assert [(type(each), each) for each in found] == [(float, each) for each in values]


def test_a_thousand_trees_and_a_deep_one(database):
    def ladder(steps, start):
        """Its leaf is the number of whole steps from `start` that the cell is above."""
        nodes = np.arange(2 * steps + 1)
        feature = np.where((nodes % 2 == 0) & (nodes < 2 * steps), 0, -1)
        children = np.column_stack([nodes + 1, nodes + 2])
        return Forest.tree(children, feature, start + nodes // 2, nodes * 0, nodes // 2, {})

    forest = Forest.joined([ladder(300, 0), *(ladder(1, start) for start in range(1100))])
    rule = Rule([Number("a")], forest, {}, None, (0, 1), False)
    rows = pd.DataFrame({"a": [np.nan, 0, 0.5, 299, 299.5, 2000]})
    database.load(rows)
    assert database.untried_answers(rule)["score"].tolist() == [0, 0, 2, 598, 600, 1400]


def test_a_wide_table(database):
    model, rows = small(*(f"x{place}" for place in range(1100)))
    rows = rows[:20].astype("f4").astype(float)  # a row of PostgreSQL holds 8 kB
    database.load(rows, dict.fromkeys(rows, "REAL"))
    assert_decides_alike(database.untried_answers(rule_of(model)), model, rows)


def test_an_answer_gives_way_to_a_column_of_the_model(database):
    model, rows = small("Score")
    database.load(rows)
    with pytest.warns(UserWarning, match="gameproof_score"):
        answers = database.answers(model)
    assert list(answers) == ["decision", "gameproof_score", "a", "Score"]
    assert_decides_alike(answers.rename(columns={"gameproof_score": "score"}), model, rows)


@only("duckdb", "sqlite")  # PostgreSQL calls the name ambiguous
def test_old_answers_in_the_table_do_not_hide_the_new(database):
    model, rows = odd_case("logistic policy")
    database.load(rows.assign(score=1.0, Decision="accept", check="old"))
    database.answers(model)
    query = f'SELECT score, decision, "check" FROM ({database.path.read_text("utf-8")})'
    answers = database.connection.execute(query).fetchall()
    assert_decides_alike(pd.DataFrame(answers, columns=["score", "decision", "check"]), model, rows)


def test_a_missing_column_is_an_error(database):
    model, rows = small("b")
    database.load(rows[["a"]])
    with pytest.raises((duckdb.Error, sqlite3.Error, psycopg.Error), match="column"):
        database.answers(model)


@only("postgres")
def test_names_that_differ_in_case(database):
    model, rows = small("A", "b" * 70)
    database.load(rows)
    assert_decides_alike(database.answers(model), model, rows)


def test_a_table_by_name(database):
    model, rows = small()
    schema = "public" if database.dialect == "postgres" else "main"
    database.load(rows, table='"it\'s; a ""table"""')
    answers = database.answers(model, table=f'{schema}."it\'s; a ""table"""')
    assert_decides_alike(answers, model, rows)


@pytest.mark.parametrize(
    "table",
    [
        "",
        "t; DROP TABLE t",
        "t x",
        "t, u",
        "t -- x\n, u",
        "f('x')",
        "(SELECT 1)",
        '"t',
        "t JOIN u",
        "?",
    ],
)
def test_a_table_is_only_a_name(tmp_path, table):
    for dialect in DIALECTS:
        with pytest.raises(gp.InputError, match="not a table's name"):
            gp.export(small()[0], tmp_path / "model.sql", dialect, table)


def test_a_table_of_bigquery(tmp_path):
    gp.export(small()[0], tmp_path / "model.sql", "bigquery", "my-project.sales.orders")
    assert "FROM my-project.sales.orders AS" in (tmp_path / "model.sql").read_text("utf-8")


@pytest.mark.parametrize(
    ("dialect", "names", "reason"),
    [
        ("duckdb", ["A"], "for one column"),
        ("sqlite", ["A"], "for one column"),
        ("postgres", ["é" * 31 + "é", "é" * 31 + "è"], "for one column"),
        ("postgres", ["b\x00"], "cannot be spelt in postgres"),
        ("duckdb", [""], "is empty"),
        ("bigquery", ["b.c"], "holds '.'"),
        ("spark", ["${b}"], "holds '\\${'"),
        ("oracle", [], "no dialect 'oracle'"),
    ],
)
def test_what_a_dialect_cannot_spell_is_refused(tmp_path, dialect, names, reason):
    with pytest.raises(gp.InputError, match=reason):
        gp.export(small(*names)[0], tmp_path / "model.sql", dialect)


def test_too_many_categories_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sql_query, "MOST_CATEGORIES", 5)
    with pytest.raises(gp.InputError, match="'kind' has 13 categories"):
        gp.export(odd_case("logistic")[0], tmp_path / "model.sql")
