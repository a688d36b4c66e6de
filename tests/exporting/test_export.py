"""What all formats share: refusals, the trial before writing, and the command."""

import sys
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

import gameproof as gp
from gameproof.exporting.checking import check
from gameproof.exporting.rule import Category, Group, Number, rule_of
from gameproof.exporting.sql_query import sql_draft
from tests.exporting.cases import assert_decides_alike, odd_case

pytestmark = pytest.mark.xdist_group("exports")
THREAT = gp.Threat(gp.FeatureCost({"a": {"up": 1}}), favorable=1, gain=1)
X = pd.DataFrame({"a": np.linspace(-1, 1, 40)})
y = np.arange(40) // 20


class Own(gp.StrategicLogisticRegression):
    pass


def reading_text():
    threat = gp.Threat(THREAT.cost, favorable=1, gain=1, text=["note"])
    return gp.StrategicLogisticRegression(threat).fit(X.assign(note=["so so", "very good"] * 20), y)


def with_categories(*categories):
    rows = X.assign(kind=pd.Categorical(list(categories) * 20))
    return gp.StrategicLogisticRegression(THREAT).fit(rows, y)


def separable():
    cost = gp.SeparableCost(lambda x: x[:, 0], lambda x: x[:, 0], X.to_numpy())
    return gp.CutoffClassifier(gp.Threat(cost, favorable=1, gain=1)).fit(X.to_numpy(), y)


@pytest.mark.parametrize("name", ["model.sql", "model.onnx"])
@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (reading_text, "'note' as text"),
        (separable, "Python functions"),
        (lambda: Own(THREAT).fit(X, y), "not Own"),
        (lambda: LogisticRegression().fit(X, y), "not LogisticRegression"),
        (lambda: with_categories("one", 2), "both texts and numbers"),
        (lambda: with_categories(2**53, 2**53 + 1), "too long for a double"),
    ],
)
def test_what_cannot_be_exported_is_refused_with_the_reason(tmp_path, name, model, reason):
    model = model()
    with pytest.raises(gp.InputError, match=reason):
        gp.export(model, tmp_path / name)
    assert list(tmp_path.iterdir()) == []


def test_bad_arguments(tmp_path, monkeypatch):
    model, path = odd_case("logistic")[0], tmp_path / "model.sql"
    with pytest.raises(NotFittedError):
        gp.export(gp.StrategicLogisticRegression(THREAT), path)
    with pytest.raises(gp.InputError, match="must end in"):
        gp.export(model, tmp_path / "model.txt")
    for write in gp.save, gp.export:
        with pytest.raises(FileNotFoundError, match=r"absent.model\.sql"):
            write(model, tmp_path / "absent" / "model.sql")
    for each in (model, odd_case("logistic policy")[0]):
        with pytest.raises(gp.InputError, match="'payslip'"):
            gp.export(each, path, checked="payslip")
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(gp.InputError, match=r'needs sqlglot.*pip install "\.\[sql\]"'):
        gp.export(model, path)
    assert list(tmp_path.iterdir()) == []


def with_features(rule, kind, change):
    features = [change(each) if isinstance(each, kind) else each for each in rule.features]
    return replace(rule, features=features)


def with_split(rule, field, change):
    """With a change to the last tree's first split of a number."""
    forest = rule.first
    node = [n for n in forest.roots if isinstance(rule.features[forest.feature[n]], Number)][-1]
    values = getattr(forest, field).copy()
    values[node] = change(values[node])
    return replace(rule, first=forest._replace(**{field: values}))


def without_last_space(feature):
    known = tuple("y" if each == "x " else each for each in feature.known)
    return feature._replace(known=known)


@pytest.mark.parametrize(
    ("kind", "damage"),
    [
        ("boosting", lambda r: with_split(r, "threshold", lambda t: np.nextafter(t, np.inf))),
        ("boosting", lambda r: with_split(r, "threshold", lambda t: np.nextafter(t, -np.inf))),
        ("boosting", lambda r: with_split(r, "empty_side", lambda side: 1 - side)),
        ("logistic", lambda r: replace(r, labels=r.labels[::-1])),
        ("logistic", lambda r: with_features(r, Number, lambda f: f._replace(codes=(0.1,)))),
        ("logistic", lambda r: with_features(r, Category, without_last_space)),
        ("logistic", lambda r: with_features(r, Group, lambda f: f._replace(values=(0, 0, 0)))),
        (
            "logistic",
            lambda r: replace(r, first=[r.first[0]._replace(intercept=r.first[0][1] + 1e-7)]),
        ),
        ("logistic policy", lambda r: replace(r, veto=None)),
        ("logistic policy", lambda r: replace(r, checks=dict(reversed(r.checks.items())))),
    ],
)
def test_the_trial_catches_a_wrong_export(kind, damage):
    model, _ = odd_case(kind)
    rule = rule_of(model)
    with pytest.raises(gp.InputError, match="differs from the model"):
        check(sql_draft(damage(rule), "sqlite", None), rule, model, None)


def test_the_trial_catches_an_accepted_row_without_a_score():
    model, _ = odd_case("logistic")
    draft = sql_draft(rule := rule_of(model), "sqlite", None)

    def lenient(rows):
        answers = draft.run(rows)
        answers.loc[answers["score"].isna(), "decision"] = rule.labels[1]
        return answers

    with pytest.raises(gp.InputError, match="the model refuses it"):
        check(draft._replace(run=lenient), rule, model, None)


def test_a_failed_trial_leaves_the_old_file(tmp_path, monkeypatch):
    monkeypatch.setattr("gameproof.exporting.sql_dialects.Dialect.product", lambda _, w, x: x)
    (tmp_path / "model.sql").write_text("old")
    with pytest.raises(gp.InputError, match="nothing was written"):
        gp.export(odd_case("logistic")[0], tmp_path / "model.sql")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_command(run):
    rows = pd.DataFrame({"a": np.random.default_rng(0).normal(np.arange(400) % 2 * 3)})
    model = gp.Policy(THREAT, "logistic", checks=[gp.Check("some", ["a"])])
    model.fit(rows, np.arange(400) % 2)
    gp.save(model, "model.json")
    run("export model.json --out model.sql --table people --checked some")
    with duckdb.connect() as connection:
        connection.register("people", rows)
        answers = connection.sql(Path("model.sql").read_text("utf-8")).df()
    assert_decides_alike(answers, model, rows, "some")
    for options, reason in [
        ("--out other.sql --dialect oracle", "no dialect"),
        ("--out other.sql --table 'a; DROP TABLE a'", "not a table's name"),
        ("--out model.json", "model.json"),
    ]:
        assert reason in run(f"export model.json {options}", status=2).err
    assert sorted(path.name for path in Path().iterdir()) == ["model.json", "model.sql"]


def test_the_command_tells_of_a_renamed_answer_and_of_the_engine(run):
    rows = X.assign(score=np.random.default_rng(0).normal(y))
    gp.save(gp.StrategicLogisticRegression(THREAT).fit(rows, y), "model.json")
    said = " ".join(run("export model.json --out model.sql --dialect spark").err.split())
    assert "query's own is gameproof_score" in said
    assert "Translated and run in DuckDB" in said
