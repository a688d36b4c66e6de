"""Columns that follow priced ones are found, and no row that can use them is called safe."""

import json
import re
import tomllib
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gameproof as gp
from gameproof.data.table import Table
from gameproof.demo import signups
from gameproof.threat.followers import survey
from gameproof.threat.followers.steps import fitted_points

YEARS = {"none": 8, "school": 12, "bachelor": 16, "master": 18}
# How each is computed, and a formula that declares it.
FOLLOWERS = {
    "copy": (lambda t: t.income, "income"),
    "unit": (lambda t: (t.income / 12).round(2), "income / 12"),
    "log": (lambda t: np.log(t.income), "log(income)"),
    "bucket": (lambda t: t.income // 10, "income // 10"),
    "flag": (lambda t: 1 * (t.income > 50), "income > 50"),
    "band": (
        lambda t: np.where(t.income > 58, "high", np.where(t.income > 44, "mid", "low")),
        'where(income > 58, "high", where(income > 44, "mid", "low"))',
    ),
    "percent": (lambda t: (100 * t.debt / t.income).round(1), "100 * debt / income"),
    "capped": (lambda t: np.minimum(t.debt / t.income, 0.5), "min(debt / income, 0.5)"),
    "long ratio": (
        lambda t: (t.debt + t.rent) / (t.income + t.age),
        "(debt + rent) / (income + age)",
    ),
    "difference": (lambda t: t.income - t.debt, "income - debt"),
    "sum": (lambda t: t.income + t.rent + t.age - t.debt, "income + rent + age - debt"),
    "larger": (lambda t: np.maximum(t.income, t.age), "max(income, age)"),
    "ratio flag": (lambda t: 1 * (t.debt / t.income > 0.4), "debt / income > 0.4"),
    "both": (lambda t: 1 * ((t.income > 50) & (t.age < 50)), "income > 50 and age < 50"),
    "scorecard": (
        lambda t: (
            10 * (t.income > 45) + 15 * (t.income > 55) + 10 * (t.age > 40) + 5 * (t.debt < 20)
        ),
        "10 * (income > 45) + 15 * (income > 55) + 10 * (age > 40) + 5 * (debt < 20)",
    ),
    "sum over one": (
        lambda t: (t.debt + t.rent + t.age) / t.income,
        "(debt + rent + age) / income",
    ),
    "hump": (lambda t: (t.income - 52) ** 2, "(income - 52) ** 2"),
    "years": (lambda t: t.degree.map(YEARS), "lookup(degree)"),
    "by category": (
        lambda t: t.income * np.where(t.degree == "master", 1.5, 1),
        'income * where(degree == "master", 1.5, 1)',
    ),
}
PRICES = {"income": {"up": 1}, "degree": {"switch": {"master": 7, "bachelor": 3}}}


def people(rows=1000, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    X = pd.DataFrame(
        {
            "income": rng.normal(42 + 16 * y, 7).round(2),
            "debt": rng.normal(22 - 3 * y, 3).round(2),
            "rent": rng.lognormal(2, 0.5, rows).round(2),
            "age": rng.integers(18, 70, rows) + 5 * y,
            "degree": np.array(list(YEARS))[rng.integers(3, size=rows) + y],
        }
    )
    return X, y


def threat_of(prices=PRICES, gain=10, **more):
    return gp.Threat(gp.FeatureCost(prices), favorable=1, gain=gain, **more)


def encoded(classifier):
    text = make_column_selector(dtype_exclude=["number", "bool"])
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(
        make_column_transformer((encoder, text), remainder=StandardScaler()), classifier
    )


def with_stale_cells(X, name, seed=0):
    rng = np.random.default_rng(seed)
    return X.assign(**{name: X[name].mask(rng.random(len(X)) < 0.05, rng.permutation(X[name]))})


def relations(X):
    return survey.relations_in(Table.of(X), threat_of())


@pytest.mark.parametrize("stale", [False, True])
@pytest.mark.parametrize("kind", FOLLOWERS)
def test_each_kind_is_found_and_its_printed_line_is_accepted(kind, stale):
    X, y = people()
    X = X.assign(twin=FOLLOWERS[kind][0])
    X = with_stale_cells(X, "twin") if stale else X
    model = gp.StrategicLogisticRegression(threat_of()).fit(X, y)
    assert "twin" in model.followers_
    assert "twin" not in model.feature_names_in_
    result = gp.audit(model, X[:500], y[:500], threat_of())
    assert result.unproven == 0
    note = next(note for note in result.notes if note.startswith("Column 'twin'"))
    derived = tomllib.loads(re.search(r"add (twin = .*) under \[derived\]", note)[1])
    declared = gp.StrategicLogisticRegression(threat_of(derived=derived)).fit(X, y)
    assert list(declared.followers_) == ["twin"]


@pytest.mark.parametrize("kind", ["difference", "scorecard"])
@pytest.mark.parametrize("name", ["", " ", "-", "`", "a + -b", "{0}"])
def test_the_name_of_an_input_changes_no_formula(kind, name):
    X, y = people()
    X = X.assign(twin=FOLLOWERS[kind][0]).drop(columns="degree")
    usual = gp.StrategicLogisticRegression(threat_of({"income": {"up": 1}})).fit(X, y)
    X, prices = X.rename(columns={"income": name}), {name: {"up": 1}}
    formula = gp.StrategicLogisticRegression(threat_of(prices)).fit(X, y).followers_["twin"]
    assert formula == usual.followers_["twin"].replace("income", f"`{name.replace('`', '``')}`")
    declared = gp.StrategicLogisticRegression(threat_of(prices, derived={"twin": formula}))
    assert declared.fit(X, y).followers_ == {"twin": formula}


def test_two_names_that_a_formula_spells_alike_are_refused():
    X, y = people()
    with pytest.raises(gp.InputError, match="two columns named '1'"):
        gp.StrategicLogisticRegression(threat_of()).fit(
            X.rename(columns={"age": 1, "rent": "1"}), y
        )


MODELS = [
    lambda threat: encoded(LogisticRegression(C=100, max_iter=2000)),
    lambda threat: encoded(LGBMClassifier(n_estimators=15, num_leaves=8, verbose=-1, n_jobs=1)),
    lambda threat: encoded(RandomForestClassifier(5, max_depth=4, random_state=0)),
    gp.StrategicLogisticRegression,
    lambda threat: gp.StrategicBoostingClassifier(threat, n_estimators=10),
]


def random_game(seed):
    """Rows with shuffled columns and one or two followers, some of them declared, and prices."""
    rng = np.random.default_rng(seed)
    X, y = people(600, seed)
    kinds = rng.choice(list(FOLLOWERS), rng.integers(1, 3), replace=False)
    rules = {f"twin{place}": FOLLOWERS[kind] for place, kind in enumerate(kinds)}
    X = X.assign(**{name: rule for name, (rule, _) in rules.items()})
    X = with_stale_cells(X, "twin0", seed) if rng.random() < 0.25 else X
    derived = {name: text for name, (_, text) in rules.items() if rng.random() < 0.5}
    optional = {
        "degree": {"switch": {"master": 7, "bachelor": 3}},
        "debt": {"down": 2, "min": 15},
        "age": {"up": 1.5, "down": 1.5, "integer": True},
    }
    prices = {name: price for name, price in optional.items() if rng.random() < 0.4}
    prices["income"] = [{"up": 1}, {"up": 1, "down": 0.7, "max": 62}][rng.integers(2)]
    if rng.random() < 0.2 and X["twin0"].dtype.kind == "f":
        prices["twin0"] = {"up": 12 / X["twin0"].std()}
    threat = threat_of(prices, float(rng.uniform(4, 12)), derived=derived)
    order = rng.permutation(X.columns) if rng.random() < 0.5 else X.columns
    return X[order], y, {name: rule for name, (rule, _) in rules.items()}, threat


def brute_force(model, X, rules, threat):
    """Who gets in by some way of sharing the gain out in quarters, with followers recomputed."""
    prices, budget = threat.cost.prices, threat.gain * 0.9999
    numeric = [name for name in prices if name != "degree"]
    claims = [(None, 0), *prices.get("degree", {"switch": {}})["switch"].items()]
    tries = []
    for (claim, paid), shares in product(claims, product(range(-4, 5), repeat=len(numeric))):
        ways = ["up" if share > 0 else "down" for share in shares]
        possible = all(
            w in prices[n] or not s for n, w, s in zip(numeric, ways, shares, strict=True)
        )
        if paid >= budget or np.abs(shares).sum() > 4 or not possible:
            continue
        moved, own = X.assign(degree=claim or X["degree"]), {}
        for name, way, share in zip(numeric, ways, shares, strict=True):
            price = prices[name]
            step = share / 4 * (budget - paid) / price.get(way, 1)
            own[name] = np.trunc(step) if price.get("integer") else step
            low, high = (
                np.fmin(X[name], price.get("min", -1e9)),
                np.fmax(X[name], price.get("max", 1e9)),
            )
            moved[name] = X[name] if name in rules else (X[name] + own[name]).clip(low, high)
        for name, rule in rules.items():
            follows = np.asarray(rule(moved) != rule(X))
            moved[name] = X[name].mask(follows, pd.Series(rule(moved), X.index))
            moved[name] = moved[name] + own[name] if name in own else moved[name]
        tries.append(moved)
    return (model.predict(pd.concat(tries)) == 1).reshape(len(tries), -1).any(axis=0)


def check_random_game(seed):
    X, y, rules, threat = random_game(seed)
    model = MODELS[seed % len(MODELS)](threat).fit(X, y)
    response = gp.best_response(model, X, threat, search_limit=2000)
    called_safe = response.exact & np.isinf(response.price)
    assert not (called_safe & brute_force(model, X, rules, threat)).any()
    assert (model.predict(response.X)[response.moved] == 1).all()
    return response


@pytest.mark.parametrize("seed", range(30))
def test_no_row_that_brute_force_gets_in_is_called_safe(seed):
    check_random_game(seed)


@pytest.mark.parametrize("model", range(2))
@pytest.mark.parametrize("kind", [k for k in FOLLOWERS if k != "years"])
def test_declared_formulas_give_tight_bounds(kind, model):
    (X, y), (rule, formula) = people(400), FOLLOWERS[kind]
    X, threat = X.assign(twin=rule), threat_of(derived={"twin": formula})
    fitted = MODELS[model](threat).fit(X, y)
    result = gp.audit(fitted, X, y, threat)
    gets_in = brute_force(fitted, X, {"twin": rule}, threat)
    assert result.cheaters_stopped["cheaters"] <= 1 - gets_in[y == 0].mean() + 1e-12
    assert result.accuracy["cheaters"] - result.floor <= 0.01


def test_a_lookup_is_tight_at_the_categories_that_the_rows_show():
    X, y = people(400)
    X, threat = X.assign(twin=FOLLOWERS["years"][0]), threat_of(derived={"twin": "lookup(degree)"})
    model = MODELS[0](threat).fit(X, y)
    assert gp.audit(model, X, y, threat).unproven == 0
    moved = gp.best_response(model, X, threat).X
    assert (moved["degree"] != X["degree"]).any()
    assert moved["twin"].tolist() == moved["degree"].map(YEARS).tolist()


def correlated(seed):
    """Chains and common factors, in several shapes, with correlations up to 0.98."""
    rng = np.random.default_rng(seed)
    rows, width = rng.choice([300, 1000]), rng.integers(3, 8)
    strength, cells = rng.choice([0.9, 0.95, 0.98, 0.98]), rng.normal(size=(rows, width))
    for column in range(1, width):
        parent = cells[:, rng.integers(column)] * rng.choice([1, -1])
        cells[:, column] = strength * parent + np.sqrt(1 - strength**2) * cells[:, column]
    shapes = [
        np.asarray,
        np.exp,
        lambda z: (50 + 10 * z).round(2),
        lambda z: (40 + 12 * z).round(),
        lambda z: np.exp(z + 2).round(),
        lambda z: (3 * z).round(),
        lambda z: np.maximum(z, 0),
    ]
    return pd.DataFrame({f"c{k}": shapes[rng.integers(7)](z) for k, z in enumerate(cells.T)})


def test_no_column_of_200_correlated_tables_is_taken_for_a_follower():
    found = [each for seed in range(200) for each in relations(correlated(seed))]
    assert [each for each in found if set(each.formulas).difference(each.doubtful)] == []


def test_nor_is_a_flag_or_a_band_on_a_correlated_column():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        income = rng.normal(size=2000)
        bureau = 0.98 * income + 0.2 * rng.normal(size=2000)
        for column in (bureau > 0, bureau > 1.5, bureau.round(), np.digitize(bureau, [-1, 1])):
            found = relations(pd.DataFrame({"income": income, "other": column}))
            assert all("other" in each.doubtful for each in found)


def test_nor_is_one_of_the_demo_or_of_credit(data_folder):
    assert relations(signups(6000, seed=1).drop(columns="outcome")) == []
    assert relations(pd.read_csv(data_folder / "credit.csv").drop(columns="Status")) == []


def test_rows_of_one_person_show_no_function():
    X, _ = people(300)
    visits = X.loc[X.index.repeat(5)].assign(amount=np.random.default_rng(0).normal(size=1500))
    assert relations(visits) == []


@pytest.mark.parametrize("order", [["income", "yearly"], ["yearly", "income"]])
def test_of_two_priced_columns_the_dearer_follows(order):
    X, y = people()
    X = X.assign(yearly=12 * X["income"])[[*order, "debt"]]
    threat = threat_of({"income": {"up": 1}, "yearly": {"up": 5}})
    assert list(gp.StrategicLogisticRegression(threat).fit(X, y).followers_) == ["yearly"]


@pytest.mark.parametrize("drop_first", [False, True])
def test_dummies_clear_each_other(drop_first):
    X, y = people()
    X = pd.get_dummies(X[["debt", "degree"]], drop_first=drop_first)
    threat = threat_of({"degree_master": {"up": 1}})
    moved = X.assign(**{name: name == "degree_master" for name in X if name != "debt"})
    for model in (LogisticRegression().fit(X, y), gp.StrategicLogisticRegression(threat).fit(X, y)):
        response = gp.best_response(model, X, threat)
        assert not (response.exact & np.isinf(response.price) & (model.predict(moved) == 1)).any()
        assert (response.X.drop(columns="debt").sum(axis=1) <= 1).all()


@pytest.mark.parametrize(
    "learner", [gp.StrategicLogisticRegression, gp.StrategicBoostingClassifier]
)
def test_in_an_array_a_follower_stays_in_place_without_a_weight(learner):
    X, y = people()
    X = np.column_stack([12 * X["income"], X["income"], X["debt"]])
    threat = threat_of({1: {"up": 1}})
    model = learner(threat).fit(X, y)
    assert model.followers_ == {0: "12 * `1`"}
    assert np.array_equal(model.decision_function(X), model.decision_function(X * [3, 1, 1]))
    assert gp.audit(model, X, y, threat).unproven == 0


def test_a_column_that_a_norm_freezes_can_follow_and_one_that_it_moves_cannot():
    X, y = people()
    X = X[["income", "debt"]].assign(yearly=12 * X["income"])
    some, every = (gp.Threat(gp.NormCost(2, s), favorable=1, gain=5) for s in ({"income": 1}, 1))
    assert list(gp.StrategicLogisticRegression(some).fit(X, y).followers_) == ["yearly"]
    assert gp.StrategicLogisticRegression(every).fit(X, y).followers_ == {}
    plain = LogisticRegression(max_iter=2000).fit(X, y)
    assert not gp.audit(plain, X[:200], y[:200], some, search_limit=20).exact_search


def test_the_length_of_a_text_follows_its_words():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    texts = [" ".join(rng.choice(["aa", "bbb", "cccc"], rng.integers(1, 20) + 25 * k)) for k in y]
    X = pd.DataFrame({"text": texts, "words": [len(text.split()) for text in texts]})
    threat = threat_of({"text": {"add_word": 1}}, 40)
    assert list(gp.StrategicLogisticRegression(threat).fit(X, y).followers_) == ["words"]
    bag = TfidfVectorizer(binary=True, use_idf=False)
    steps = make_column_transformer((bag, "text"), remainder="passthrough")
    plain = make_pipeline(steps, LogisticRegression()).fit(X, y)
    assert gp.audit(plain, X, y, threat).cheaters_stopped["cheaters"] == 0


def test_a_flag_for_an_empty_cell_follows_blanking():
    X, y = people()
    X = X[["income", "debt"]].assign(income=X["income"].mask((y == 1) & (X["age"] > 40)))
    X["unknown"] = 1 * X["income"].isna()
    model = LogisticRegression().fit(X[["unknown", "debt"]], y)
    blanks, stays = ({"income": {"up": 1, "missing": "stays", **b}} for b in ({"blank": 1}, {}))
    assert gp.audit(model, X, y, threat_of(blanks)).cheaters_stopped["cheaters"] == 0
    result = gp.audit(model, X, y, threat_of(stays))
    assert result.floor == result.accuracy["nobody"]


@pytest.mark.parametrize("code", [-1, 0, 999])
@pytest.mark.parametrize("cause", ["an empty input", "chance"])
def test_a_ratio_that_is_a_code_for_some_people(cause, code):
    X, y = people()
    is_coded = np.random.default_rng(1).random(len(X)) < 0.3
    X["twin"] = (X["debt"] / X["income"]).mask(is_coded, code)
    X["debt"] = X["debt"].mask(is_coded & (cause != "chance"))
    assert "twin" in gp.StrategicLogisticRegression(threat_of()).fit(X, y).followers_


@pytest.mark.parametrize("regions", [8, 200])
def test_an_amount_relative_to_its_region(regions):
    X, y = people()
    rng = np.random.default_rng(1)
    region = rng.integers(regions, size=len(X))
    X = X.assign(region=region.astype(str), twin=X["income"] / rng.uniform(40, 60, regions)[region])
    assert "twin" in gp.StrategicLogisticRegression(threat_of()).fit(X, y).followers_


@pytest.mark.parametrize("is_group", [False, True])
def test_an_amount_that_gives_away_the_choice_that_it_is_computed_from(is_group):
    rng = np.random.default_rng(0)
    home = rng.integers(3, size=500)
    X = pd.DataFrame({"pay": rng.uniform(1, 9, 500), "owns": home == 1, "rents": home == 2}) * 1
    X["spare"] = X.pay / (2 - X.owns)
    cost = gp.FeatureCost({"home": {"switch": 1}} if is_group else {"owns": {"up": 1, "max": 1}})
    dummies = {"home": ["owns", "rents"]} if is_group else None
    threat = gp.Threat(cost, favorable=True, gain=2, dummies=dummies)
    model = LogisticRegression().fit(X[["spare"]], X.spare > 4)
    gets_in = model.predict(pd.DataFrame({"spare": X.pay})) & ~model.predict(X[["spare"]])
    response = gp.best_response(model, X, threat)
    assert gets_in.sum() > 100
    assert not (gets_in & response.exact & ~response.moved).any()


def test_a_number_that_goes_with_one_of_very_many_categories():
    rng = np.random.default_rng(0)
    zips = rng.integers(20_000, size=40_000)
    X = pd.DataFrame(
        {
            "zip": zips.astype(str),
            "median": rng.normal(size=20_000)[zips],
            "a": rng.normal(size=40_000),
        }
    )
    rows = survey.evidence(Table.of(X), threat_of())
    assert {"median": "lookup(zip)"} in [
        each.formulas for each in survey.relations_in(rows, threat_of())
    ]


def test_a_total_that_is_named_so_leaves_its_parts_unchangeable():
    X, y = people()
    model = gp.StrategicLogisticRegression(threat_of())
    assert list(model.fit(X.assign(total=X["income"] + X["debt"]), y).followers_) == ["total"]
    assert set(model.fit(X.assign(x=X["income"] + X["debt"]), y).followers_) == {"x", "debt"}


def test_rare_flags_with_like_names_are_no_dummies():
    X = pd.DataFrame({"has_phone": np.arange(1000) < 20, "has_default": np.arange(1000) > 990})
    assert relations(X.assign(a=np.random.default_rng(0).normal(size=1000))) == []


@pytest.mark.parametrize("declared", [False, True])
def test_bands_that_are_encoded_get_a_tight_floor(declared):
    X, y = people(400)
    X = X.assign(twin=pd.cut(X["income"], [0, 40, 50, 60, 99], labels=list("abcd")).astype(str))
    formula = 'where(income > 60, "d", where(income > 50, "c", where(income > 40, "b", "a")))'
    model = MODELS[0](None).fit(X[["twin", "debt"]], y)
    result = gp.audit(
        model,
        X,
        y,
        threat_of({"income": {"up": 1}}, derived={"twin": formula} if declared else None),
    )
    assert result.accuracy["cheaters"] - result.floor <= 0.01


@pytest.mark.parametrize("formula", ["debt / Income", "debt / rent", "lookup(debt)"])
def test_a_wrong_input_does_not_freeze_a_column(formula):
    X, y = people()
    X, threat = X.assign(twin=X["debt"] / X["income"]), threat_of(derived={"twin": formula})
    if formula.startswith("lookup"):
        assert "twin" in gp.StrategicLogisticRegression(threat).fit(X, y).followers_
    else:
        with pytest.raises(gp.InputError, match="twin"):
            gp.StrategicLogisticRegression(threat).fit(X, y)


def test_frozen_overrules():
    X, y = people()
    X = X.assign(bureau=X["income"])
    threat = threat_of(frozen=["bureau"])
    result = gp.audit(gp.StrategicLogisticRegression(threat).fit(X, y), X, y, threat)
    assert "bureau" in result.unchangeable
    assert result.followers == {}
    with pytest.raises(gp.InputError, match="Did you mean 'bureau'"):
        gp.StrategicLogisticRegression(threat_of(frozen=["buerau"])).fit(X, y)


def test_a_doubtful_column_gets_the_floor_if_it_moves():
    X, y = people()
    X["bureau"] = (X["income"] + np.random.default_rng(1).normal(0, 0.5, len(X))).round(2)
    X = X[["income", "bureau", "debt"]]
    threat = threat_of({"income": {"up": 1}})
    model = gp.StrategicLogisticRegression(threat).fit(X, y)
    result = gp.audit(model, X, y, threat)
    assert result.doubtful == ["bureau"]
    gets_in = model.predict(X.assign(income=X["income"] + 9.99, bureau=X["income"] + 9.99)) == 1
    assert (
        result.floor_if_doubtful
        <= (2 - result.deserving_rejected["nobody"] - gets_in[y == 0].mean()) / 2 + 1e-9
    )
    assert result.floor_if_doubtful < result.floor - 0.05
    assert any(f"the floor is {result.floor_if_doubtful:.1%}" in note for note in result.notes)


def test_with_few_rows_an_audit_says_so_and_uses_what_the_model_learned(tmp_path):
    X, y = people()
    X = X.assign(twin=X["debt"] * 3)
    gp.save(gp.StrategicLogisticRegression(threat_of()).fit(X, y), tmp_path / "model.json")
    model = gp.load(tmp_path / "model.json")
    result = gp.audit(model, X[:6], y[:6], threat_of({"debt": {"down": 1}}))
    assert result.followers == {"twin": "3 * debt"}
    assert any("too few" in note for note in result.notes)


@pytest.mark.parametrize("wrong", ["debt / income", "100 * income / debt", "100 * debt / age"])
def test_a_formula_that_the_rows_contradict_is_refused(wrong):
    X, y = people()
    X = X.assign(debt=X["debt"].where(X["rent"] > 15, 0))  # any ratio fits where it is zero
    X, threat = X.assign(twin=100 * X["debt"] / X["income"]), threat_of(derived={"twin": wrong})
    threat.cost = gp.FeatureCost({"income": {"up": 1}, "age": {"up": 1}})
    with pytest.raises(gp.InputError, match=r"'twin' is not .* in [\d,]+ of"):
        gp.StrategicLogisticRegression(threat).fit(X, y)


def test_inputs_that_were_rounded_afterwards_contradict_nothing():
    X, y = people()
    X = X.assign(twin=X["debt"] / X["income"]).round({"debt": 0, "income": 0})
    model = gp.StrategicLogisticRegression(threat_of(derived={"twin": "debt / income"})).fit(X, y)
    assert list(model.followers_) == ["twin"]


def test_a_table_is_searched_once(monkeypatch):
    searched = []
    monkeypatch.setattr(survey, "find_relations", lambda *given: searched.append(given) or [])
    X, y = people(2500, seed=99)
    comparison = gp.compare(X, y, threat_of(), "logistic")
    comparison.estimator.fit(X, y)
    assert len(comparison["hardened"].details.half_price) == 2
    assert len(searched) == 1


def test_init_writes_the_lines_and_audit_reads_columns_that_the_model_does_not(run):
    X, y = people()
    rows = X.assign(**{"debt %": 100 * X["debt"] / X["income"], "12": 12 * X["rent"], "y": y})
    rows.to_csv("rows.csv", index=False)
    run("init rows.csv --label y --favorable 1")
    derived = tomllib.loads(Path("threat.toml").read_text())["derived"]
    assert derived == {"debt %": "100 * debt / income", "12": "12.0 * rent"}
    model = LGBMClassifier(n_estimators=10, verbose=-1).fit(rows[["debt %", "age"]], y)
    model.booster_.save_model("model.txt")
    Path("threat.toml").write_text('label = "y"\nfavorable = 1\ngain = 10\nfeatures.income.up = 1')
    printed = json.loads(run("audit model.txt rows.csv --threat threat.toml --json").out)
    assert printed["followers"] == {"debt %": "100 * debt / income"}
    assert printed["floor"] < printed["accuracy"]["nobody"] - 0.05


def test_a_column_of_zeros_with_a_few_strays_is_no_sum_of_points():
    inputs, cells = np.arange(200)[:, None], np.zeros(200)
    cells[160::3] = 5
    assert fitted_points(cells, ["x"], inputs.astype(float), inputs) is None
