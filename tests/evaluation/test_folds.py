"""Copies of a row, and the rows of one person, are never both trained on and tested."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import model_selection as splitters

import gameproof as gp
from gameproof.evaluation import comparing
from gameproof.learners import boosting, splitting
from gameproof.threat.datasets import dataset_of


def threat(priced="a", **settings):
    return gp.Threat(gp.FeatureCost({priced: {"up": 1}}), favorable=1, gain=0.5, **settings)


def repeated(people=200, times=5, noise=0.0):
    """Labels are coin flips, so a floor well above a half comes from a leak."""
    rng = np.random.default_rng(0)
    who = rng.permutation(np.repeat(np.arange(people), times))
    cells = rng.normal(size=(people, 4))[who] + noise * rng.normal(size=(len(who), 4))
    return pd.DataFrame(cells, columns=list("abcd")), rng.permutation(people)[who] % 2, who


def assert_apart(splits, column, rows=None):
    tested = 0
    for split in splits:
        train, test = (data.sample(data.size).table.column(column) for data in split())
        assert not test.isin(train).any()
        tested += len(test)
    assert len(splits) > 1
    assert rows in (None, tested)


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_trees_gain_nothing_by_remembering_people(noise):
    X, y, who = repeated(noise=noise)
    game = threat(person="who") if noise else threat()
    X = X.assign(who=who) if noise else X.assign(row_id=np.arange(len(X)))
    learner = gp.StrategicBoostingClassifier(game, n_estimators=20)
    assert gp.compare(X, y, game, learner, cv=2)["hardened"].floor < 0.58


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_copies_stay_together_whatever_their_label(form):
    X, y, _ = repeated()
    assert_apart(
        splitting.folds(dataset_of(form(X), np.sort(y), threat(0)), threat(0), 5), 0, len(X)
    )


def test_people_who_share_a_copy_stay_together():
    X, y, who = repeated(times=2)
    X = X.assign(who=who + 200 * X.duplicated())
    others = X.assign(a=X["a"] + X["who"])
    X = pd.concat([X, others]).assign(group=np.tile(who, 2))
    game = threat(person="who", ignore=["group"])
    data = dataset_of(X, np.tile(y, 2), game)
    assert_apart(splitting.folds(data, game, 5), "group", len(X))


@pytest.mark.parametrize("unknown", [None, ""])
def test_rows_without_repeats_get_scikit_learns_folds(unknown):
    X, y, _ = repeated(noise=1)
    game = threat(person="who")
    splits = splitting.folds(dataset_of(X.assign(who=unknown), y, game), game, 5, seed=3)
    expected = splitters.StratifiedKFold(5, shuffle=True, random_state=3).split(X, y)
    for split, (_, rows) in zip(splits, expected, strict=True):
        assert np.array_equal(split()[1].table.data.index, rows)


@pytest.mark.parametrize("in_partitions", [False, True])
@pytest.mark.parametrize("noise", [0, 1])
def test_large_tables(monkeypatch, in_partitions, noise):
    monkeypatch.setattr(splitting, "MANAGEABLE_ROWS", 400)
    monkeypatch.setattr(splitting, "_MOST_KEYS", 300)
    monkeypatch.setattr("gameproof.data.dask.dataset._COLLECTED_ROWS", 0)
    X, y, who = repeated(noise=noise)
    X = X.assign(who=who, y=y)
    if in_partitions:
        X = pytest.importorskip("dask.dataframe").from_pandas(X, 3)
    game = threat(label="y", **{"person": "who"} if noise else {"ignore": ["who"]})
    assert_apart(splitting.folds(dataset_of(X, X["y"], game), game, 3), "who", len(y))


def test_boosting_validates_on_unseen_people(monkeypatch):
    seen, regrouped = [], boosting.regrouped
    monkeypatch.setattr(boosting, "regrouped", lambda *a: seen.append(regrouped(*a)) or seen[0])
    X, y, who = repeated(noise=1)
    gp.StrategicBoostingClassifier(threat(person="who"), 2).fit(X.assign(who=who), y)
    assert (pd.Series(seen[0]).groupby(who).nunique() == 1).all()


@pytest.mark.parametrize("table", ["rare flags", "one category", "dummies"])
def test_rows_that_are_equal_by_chance_are_no_copies(table):
    rng = np.random.default_rng(0)
    level = rng.integers(20, size=1000)
    y = (level > 0).astype(int) if table == "rare flags" else level % 2
    X = {
        "rare flags": pd.DataFrame(dict.fromkeys("bcd", 1 - y)),
        "one category": pd.DataFrame({"b": level.astype(str)}),
        "dummies": pd.get_dummies(level, prefix="b"),
    }[table]
    assert gp.compare(X.assign(a=0), y, threat(), "logistic")["hardened"].floor == 1


def test_chance_does_not_chain_all_people_into_one_group():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(8, size=(1000, 3)), columns=list("abc"))
    X["who"] = rng.integers(100, size=1000)
    y, game = (X["b"] > 3).astype(int), threat(person="who")
    assert_apart(splitting.folds(dataset_of(X, y, game), game, 5), "who", len(X))
    result = gp.compare(X, y, game, "logistic")["hardened"]
    assert result.floor > 0.95
    assert "copies of training rows" in result.notes[-1]


def test_few_people_give_fewer_folds_and_one_gives_an_error():
    X, y, _ = repeated(noise=1)
    who = np.where(y, np.arange(len(y)), -1 - np.arange(len(y)) % 3)
    comparison = gp.compare(X.assign(who=who), y, threat(person="who"), "logistic")
    assert comparison.method.startswith("3-fold")
    with pytest.raises(gp.InputError, match="rows of one person"):
        gp.compare(X.assign(who=y), y, threat(person="who"))
    with pytest.raises(gp.InputError, match="no column 'who'"):
        gp.compare(X, y, threat(person="who"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "cv",
    [
        np.int64(3),
        splitters.KFold(3),
        splitters.GroupKFold(3),
        splitters.TimeSeriesSplit(3),
        splitters.ShuffleSplit(2, random_state=0),
    ],
)
def test_any_splitter_keeps_groups_apart(cv):
    X, y, _ = repeated(times=3)
    assert_apart(comparing.splits_of(dataset_of(X, y, threat()), threat(), cv, 0), "a")


def test_random_state_picks_the_folds():
    X, y, _ = repeated(times=1)
    a, b, c = (gp.compare(X, y, threat(), "logistic", cv=2, random_state=s) for s in (1, 1, 2))
    assert a.to_dict() == b.to_dict() != c.to_dict()
    assert a.method == "2-fold cross-validation on 200 rows"


@pytest.mark.parametrize(
    "options",
    [
        {"cv": 1},
        {"cv": "5"},
        {"cv": splitters.LeaveOneOut()},
        {"cv": splitters.KFold(999)},
        {"cv": 2, "order_by": "b"},
        {"random_state": -1},
    ],
)
def test_bad_splits_are_named(options):
    with pytest.raises(gp.InputError, match=next(iter(options))):
        gp.compare(*repeated(times=1)[:2], threat(), "logistic", **options)


def test_given_test_rows_stand_but_their_overlap_is_counted():
    X, y, who = repeated(times=2)
    X, game = X.assign(who=who, day=np.arange(400)), threat(person="who", ignore=["day"])
    given = gp.compare(X[:240], y[:240], game, "logistic", test=(X[320:], y[320:]))
    shared = np.isin(who[320:], who[:240]).sum()
    for comparison in (given, gp.compare(X, y, game, "logistic", order_by="day")):
        people, copies = comparison["hardened"].notes[-2:]
        assert people.startswith(f"{shared} of 80 test rows belong to a person")
        assert copies.startswith(f"{shared} of 80 test rows are copies")
