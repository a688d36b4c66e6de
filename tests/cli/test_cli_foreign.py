"""The audit command on the files of other libraries."""

import json
import pickle
import re
import sys
from copy import copy
from functools import partial
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from xgboost import XGBClassifier

import gameproof as gp
from tests.support.commands import FIT, THREAT, extreme, forest, light, save

skops = pytest.importorskip("skops.io")
AUDIT = "audit model data.csv --threat threat.toml"
NUMBERS = ["net income", "years"]


@pytest.fixture
def X(rows):
    """Training columns with a space in a name, and categories that are not in sorted order."""
    rows = rows.rename(columns={"income": "net income"})
    rows.to_csv("data.csv", index=False)
    threat = THREAT.replace("income", '"net income"') + "[features.branch]\nswitch = 6\n"
    Path("threat.toml").write_text(threat)
    return rows[[*NUMBERS, "branch"]].astype(
        {"branch": pd.CategoricalDtype(["x12", "north", "007"])}
    )


@pytest.fixture
def good(rows):
    return (rows["status"] == "good").astype(int)


@pytest.fixture
def audit(run):
    return lambda options="", status=0: run(f"{AUDIT} {options}", status)


def enumerated_floor(model, X, good):
    """Try every branch with every raise on a fine grid, asking the library itself."""
    gets_in = np.zeros(len(X), bool)
    for branch in X["branch"].cat.categories:
        budget = 10 - 6 * (X["branch"] != branch)
        for share in np.linspace(0, 1 - 1e-10, 60):
            moved = X.copy()
            moved["net income"] += share * budget
            moved.loc[:, "branch"] = branch
            gets_in |= model.predict(moved) == 1
    return (np.mean(~gets_in[good == 0]) + np.mean(model.predict(X)[good == 1])) / 2


@pytest.mark.parametrize(
    ("train", "kind"),
    [
        (light, "lightgbm"),
        (light, "skops"),
        (extreme, "json"),
        (extreme, "ubj"),
        (extreme, "skops"),
        (forest, "skops"),
    ],
)
def test_the_floor_of_a_file_is_that_of_enumeration(audit, quick, X, good, train, kind):
    save(model := train(X, good), kind)
    printed = audit().out
    assert printed.startswith(f"Floor: {enumerated_floor(model, X, good):.1%}")
    assert "class 1 is taken to be 'good'" in printed


def test_new_categories_are_mentioned_or_refused(audit, quick, X, good):
    pd.read_csv("data.csv").replace("north", "moon").to_csv("data.csv", index=False)
    save(light(X, good), "lightgbm")
    assert "'moon' (100 of 300 rows)" in audit().err
    save(extreme(X, good), "json")
    assert re.fullmatch("Error: data.csv: Column 'branch' holds 'moon'.*\n", audit(status=2).err)


def test_ordered_categories_are_found_by_their_text(audit, quick, X, good):
    X["branch"] = X["branch"].cat.as_ordered()
    save(model := light(X, good), "lightgbm")
    assert audit().out.startswith(f"Floor: {enumerated_floor(model, X, good):.1%}")


@pytest.mark.parametrize(
    ("train", "kind"), [(light, "lightgbm"), (extreme, "json"), (light, "skops")]
)
def test_a_model_without_names_takes_the_columns_in_order(audit, quick, X, good, train, kind):
    Path("threat.toml").write_text(THREAT.replace("income", '"net income"'))
    save(train(X[NUMBERS], good), kind)
    named = audit().out.splitlines()[:3]
    save(train(X[NUMBERS].to_numpy(), good), kind)
    assert "trained on 2 columns without names" in audit(status=2).err
    pd.read_csv("data.csv").drop(columns="branch").to_csv("data.csv", index=False)
    printed = audit().out
    assert printed.splitlines()[:3] == named
    assert "without column names" in printed


def test_swapped_classes_are_refused_even_if_the_decision_is_constant(audit, quick, X, good):
    save(model := light(X, 1 - good, learning_rate=0.001), "lightgbm")
    assert not model.predict(X).any()
    assert "add --class-one 'bad'" in audit(status=2).err
    assert "Did you mean 'bad'" in audit("--class-one badd", status=2).err
    save(model := light(X, 1 - good), "lightgbm")
    printed = json.loads(audit("--class-one bad --json").out)
    assert printed["deserving_rejected"]["nobody"] == pytest.approx(
        model.predict(X)[good == 1].mean()
    )


@pytest.mark.parametrize(
    ("train", "kind"), [(light, "lightgbm"), (extreme, "ubj"), (forest, "skops")]
)
def test_three_classes_are_refused(audit, quick, X, good, train, kind):
    save(train(X, good + (X["years"] > 3)), kind)
    assert re.fullmatch("Error: model: .*two classes.*\n", audit(status=2).err)


@pytest.mark.parametrize(
    ("train", "kind", "damage"),
    [
        (light, "lightgbm", lambda content: content.replace(b"leaf_value=", b"leaf_vaXue=")),
        (light, "lightgbm", lambda content: content[: content.index(b"end of trees")]),
        (extreme, "ubj", lambda content: content[:900]),
        (forest, "skops", lambda content: content[:900]),
    ],
)
def test_a_damaged_file_gets_one_message(audit, X, good, train, kind, damage):
    save(train(X, good), kind)
    Path("model").write_bytes(damage(Path("model").read_bytes()))
    assert re.fullmatch("Error: model: .* is damaged.*\n", audit(status=2).err)


def test_a_sound_file_passes_the_rehearsal_and_needs_a_threat(run, audit, X, good):
    save(light(X, good), "lightgbm")
    assert audit().out.startswith("Floor")
    assert "--threat" in run("audit model data.csv", status=2).err
    assert "only audit and monitor read" in run("predict model data.csv", status=2).err


class LeavesAMark:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_a_pickle_runs_only_behind_the_flag(run, audit, X, rows):
    Path("model").write_bytes(pickle.dumps(LeavesAMark()))
    assert "--run-pickled-code" in audit(status=2).err
    assert not Path("ran").exists()
    assert "not a fitted classifier" in audit("--run-pickled-code", status=2).err
    assert Path("ran").exists()
    joblib.dump(model := forest(X, rows["status"]), "model.joblib", compress=3)
    command = AUDIT.replace("model", "model.joblib")
    assert "--run-pickled-code" in run(command, status=2).err
    wanted = gp.audit(model, X, rows["status"], gp.Threat.from_toml("threat.toml"))
    assert run(command + " --run-pickled-code").out.startswith(f"Floor: {wanted.floor:.1%}")


def test_skops_types_that_could_run_code_are_named(audit, quick, X):
    skops.dump(
        make_pipeline(FunctionTransformer(partial(np.load, "x")), LogisticRegression()), "model"
    )
    assert "could run code: 'numpy.load'" in audit(status=2).err


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingClassifier(max_iter=3),
        CalibratedClassifierCV(HistGradientBoostingClassifier(max_iter=3), cv=2),
        TunedThresholdClassifierCV(HistGradientBoostingClassifier(max_iter=3), cv=2),
    ],
)
def test_skops_trusts_what_ordinary_models_hold(audit, quick, X, good, model):
    save(model.fit(X, good), "skops")
    rejected = 1 - model.predict(X)[good == 1].mean()
    assert f"{rejected:.1%} of deserving people are rejected" in audit().out


def test_a_missing_library_is_named(audit, quick, X, good, monkeypatch):
    save(extreme(X, good), "json")
    monkeypatch.setitem(sys.modules, "xgboost", None)
    assert "pip install xgboost" in audit(status=2).err


def test_a_native_xgboost_file_uses_all_its_trees_and_a_classifier_its_best(audit, quick, X, good):
    model = XGBClassifier(n_estimators=30, enable_categorical=True, early_stopping_rounds=20)
    model.set_params(learning_rate=0.02, base_score=0.3)
    model.fit(X, good, eval_set=[(X, 1 - good)], verbose=False)
    all_trees = model.get_booster().inplace_predict(X) > 0.5
    assert (all_trees != model.predict(X)).any()
    for saver, accepted in (model, model.predict(X)), (model.get_booster(), all_trees):
        saver.save_model("model.json")
        Path("model.json").replace("model")
        rejected = json.loads(audit("--json").out)["deserving_rejected"]["nobody"]
        assert rejected == pytest.approx(1 - accepted[good == 1].mean())


def one_hot(*steps):
    encoder = make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore"))
    columns = make_column_transformer((encoder, ["branch"]), remainder="passthrough")
    return make_pipeline(columns, LogisticRegression(max_iter=999))


@pytest.mark.parametrize(
    ("model", "names", "dtype"),
    [
        (one_hot(SimpleImputer(strategy="most_frequent")), ["1", "2", "3"], object),
        (one_hot(), ["a", None, "c"], object),
        (GridSearchCV(one_hot(), {}, cv=2), [" a", " b", " c"], object),
        (make_pipeline(FunctionTransformer(copy), one_hot()), [" a", " b", " c"], object),
        (HistGradientBoostingClassifier(max_iter=5), [" a", " b", " c"], "category"),
        (lightgbm.LGBMClassifier(n_estimators=5, verbose=-1), [30, 10, 20], "category"),
        (make_pipeline(lightgbm.LGBMClassifier(verbose=-1)), ["a", "b", "c"], "category"),
        (XGBClassifier(n_estimators=5, enable_categorical=True), ["é", "Ulm", "日本"], "category"),
    ],
)
def test_the_model_gets_the_table_that_it_gets_in_python(audit, X, good, model, names, dtype):
    codes = np.where(np.arange(len(X)) % 3, good, 2)
    X = X.assign(branch=pd.Series([names[code] for code in codes], dtype=object).astype(dtype))
    X.assign(status=np.where(good, "good", "bad")).to_csv("data.csv", index=False)
    Path("threat.toml").write_text(THREAT.replace("income", '"net income"'))
    Path("model").write_bytes(pickle.dumps(model.fit(X, good)))
    threat = gp.Threat.from_toml("threat.toml").set_params(favorable=1, label=None)
    printed = json.loads(audit("--json --run-pickled-code").out)
    wanted = gp.audit(model, X, good, threat)
    assert printed["floor"] == pytest.approx(wanted.floor)
    assert printed["accuracy"]["nobody"] == pytest.approx(wanted.accuracy["nobody"])


def test_lightgbm_categories_belong_to_the_typed_column_and_not_the_declared_one(
    audit, quick, X, good
):
    X = X.assign(branch=pd.Categorical(np.where(good, 30, 10)), zip=X.index % 2)
    X.assign(status=np.where(good, "good", "bad")).to_csv("data.csv", index=False)
    model = lightgbm.LGBMClassifier(n_estimators=8, verbose=-1)
    save(model.fit(X, good, categorical_feature=["zip"]), "lightgbm")
    assert json.loads(audit("--json").out)["accuracy"]["nobody"] == model.score(X, good) == 1


def cat_boosted(X, labels):
    catboost = pytest.importorskip("catboost")
    options = {"allow_writing_files": False, "thread_count": 1, "verbose": False}
    return catboost.CatBoostClassifier(12, 0.5, 3, **options).fit(X, labels, ["branch"])


@pytest.mark.parametrize(
    ("kind", "names"),
    [("cbm", ["x12", "north", "007"]), ("json", [12, 1, 7]), ("cbm", ["NA", " north", "1.0"])],
)
def test_catboost_files(audit, quick, X, good, kind, names):
    X["branch"] = X["branch"].cat.rename_categories(names)
    pd.read_csv("data.csv").assign(branch=X["branch"]).to_csv("data.csv", index=False)
    (model := cat_boosted(X, good)).save_model("model", kind)
    X["branch"] = X["branch"].cat.add_categories(99)  # made up
    printed = audit()
    assert printed.out.startswith(f"Floor: {enumerated_floor(model, X, good):.1%}")
    assert "does not know" not in printed.err
    Path("data.csv").write_text(Path("data.csv").read_text().replace(f",{names[0]},", ",,", 1))
    assert "empty cell among the categories of column 'branch'" in audit(status=2).err


@pytest.mark.parametrize("kind", ["cbm", "json"])
def test_a_catboost_file_that_is_cut_short(audit, quick, X, good, kind):
    cat_boosted(X, good).save_model("model", kind)
    Path("model").write_bytes(Path("model").read_bytes()[:-40])
    assert "This CatBoost file is damaged" in audit(status=2).err


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content.pop("ctr_data"),
        lambda content: content["oblivious_trees"][0]["leaf_values"].pop(),
    ],
)
def test_a_catboost_file_whose_parts_do_not_fit(audit, quick, X, good, damage):
    cat_boosted(X, good).save_model("model", "json")
    damage(content := json.loads(Path("model").read_text()))
    Path("model").write_text(json.dumps(content))
    assert "This CatBoost file is damaged" in audit(status=2).err


def test_calibrated_ensemble_is_typed_for_its_members(X, good, audit):
    member = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1)
    save(model := CalibratedClassifierCV(member, cv=2).fit(X, good), "skops")
    result = json.loads(audit("--json --search-limit 2000").out)
    assert result["floor"] == pytest.approx(enumerated_floor(model, X, good))


def test_rules_in_the_threat_file(X, good, audit, run):
    """The model does not read the column that rejects, and the rule spells it in its own case."""
    save(model := light(X[["net income", "branch"]], good), "lightgbm")
    rules = '[rules]\nreject = ["Years < 2"]\naccept = ["branch == \'007\' and Years > 6"]\n'
    Path("threat.toml").write_text(
        Path("threat.toml").read_text().replace("years", "Years") + rules
    )

    class ByHand:
        def predict(self, rows):
            accepted = model.predict(rows[["net income", "branch"]]) == 1
            return (rows.years >= 2) & (accepted | ((rows.branch == "007") & (rows.years > 6)))

    expected = enumerated_floor(ByHand(), X, good)
    assert expected != enumerated_floor(
        make_pipeline(FunctionTransformer(lambda rows: rows[["net income", "branch"]]), model),
        X,
        good,
    )
    assert json.loads(audit("--json").out)["floor"] == pytest.approx(expected)
    compared = run(f"{FIT} --current model --json")
    assert "[rules] apply to audit and --current" in compared.err
    assert "Rules decide before the model" in compared.out
    ruled = gp.Rules.from_toml("threat.toml", model)
    assert (ruled.reject, ruled.favorable) == (["Years < 2"], "good")
