"""Dask collections give the results of the same rows in memory, on real worker processes."""

import os
import signal
from collections import Counter

import dask.array as da
import dask.dataframe as dd
import lightgbm
import numpy as np
import pandas as pd
import pytest
from distributed import Client, wait
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gameproof as gp
from gameproof.data.dask import graphs, partitions
from gameproof.data.dask.partitions import DaskPartitions
from gameproof.threat.datasets import dataset_of

pytestmark = pytest.mark.xdist_group("cluster")

ROWS = 40_000  # above the size that is simply collected
# The order of the rows picks a solver's warm start. At this tolerance it leaves no trace.
ANY_ORDER = 1e-11
PRICES = {
    "income": {"up": 1.0, "missing": 0, "blank": 3},
    "years": {"up": 0.8, "integer": True, "max": 12},
    "job": {"switch": {"clerk": 0.7, "pilot": 1.2}},
}
PRICED = gp.Threat(gp.FeatureCost(PRICES), favorable="good", gain=1.5, label="y", weight="w")
QUADRATIC = gp.Threat(
    gp.QuadraticCost({"debt": 2.0, "years": 5.0}), favorable="good", gain=2, label="y", weight="w"
)


def applicants(rows=ROWS, seed=0):
    """Sorted by label, so that most partitions hold one class. Only the last row is a pilot."""
    rng = np.random.default_rng(seed)
    good = np.arange(rows) >= 0.3 * rows
    table = pd.DataFrame(
        {
            "loan_id": rng.permutation(rows),
            "income": rng.normal(10 + 2 * good),
            "debt": rng.normal(-1.0 * good),
            "years": rng.poisson(3 + good),
            "job": np.where(rng.random(rows) < 0.3 + 0.3 * good, "clerk", "none"),
            "w": rng.integers(0, 4, rows),
            "y": np.where(good, "good", "bad"),
        }
    )
    table.loc[rng.choice(rows // 2, 500), "income"] = np.nan
    table.loc[rows - 1, "job"] = "pilot"
    return table


def points(rows=ROWS, width=6):
    rng = np.random.default_rng(1)
    y = rng.random(rows) < 0.4
    return rng.normal(size=(rows, width)) + np.outer(y, np.linspace(1, 0, width)), y


def split(table, count=7):
    return dd.from_pandas(table, npartitions=count)


def assert_same_model(on_dask, whole):
    assert on_dask.coef_names_ == whole.coef_names_
    np.testing.assert_allclose(on_dask.coef_, whole.coef_, rtol=0, atol=1e-6)
    np.testing.assert_allclose(on_dask.intercept_, whole.intercept_, rtol=0, atol=1e-6)
    assert on_dask.objective_ == pytest.approx(whole.objective_, abs=1e-9)


def assert_same_audit(on_dask, whole):
    figures = whole.to_dict()
    for name, found in on_dask.to_dict().items():
        if isinstance(found, dict):
            assert list(found) == list(figures[name])
            np.testing.assert_allclose(
                list(found.values()), list(figures[name].values()), rtol=0, atol=1e-6
            )
        else:
            assert found == pytest.approx(figures[name], abs=1e-6), name


@pytest.fixture
def client(workers):
    with Client(workers) as connection:
        yield connection


@pytest.fixture
def too_large(monkeypatch):
    """As if the rows did not fit in memory, so that every pass reads them again."""
    monkeypatch.setattr(partitions, "_HEADROOM", 10**9)


def test_rows_stay_on_the_workers(client):
    frame = split(applicants())
    data = dataset_of(frame, frame["y"], PRICED)
    assert set(data.map_reduce(lambda part: [os.getpid()])) <= {*client.run(os.getpid).values()}


@pytest.mark.parametrize(
    "learner",
    [
        gp.StrategicLogisticRegression(PRICED),
        gp.StrategicLogisticRegression(clone(PRICED).set_params(who="everyone")),
        gp.StrategicLogisticRegression(QUADRATIC),
        gp.NashLogisticRegression(QUADRATIC),
        gp.NashSVM(QUADRATIC),
        gp.StackelbergClassifier(QUADRATIC),
    ],
    ids=["priced", "everyone", "quadratic", "nash", "nash-svm", "stackelberg"],
)
def test_fit_on_a_frame(client, learner):
    table = applicants()
    frame = split(table)
    on_dask, whole = clone(learner).fit(frame, frame["y"]), clone(learner).fit(table, table["y"])
    assert_same_model(on_dask, whole)
    assert on_dask.left_out_ == {"loan_id": "an identifier"}
    if hasattr(whole, "certificate_"):
        assert vars(on_dask.certificate_) == pytest.approx(vars(whole.certificate_))


@pytest.mark.parametrize(
    ("kind", "cost", "options"),
    [
        (gp.StrategicLogisticRegression, gp.NormCost(p=1), {}),
        (gp.StrategicLogisticRegression, gp.LinearCost([1, 1, 0, 0, 0, 0]), {}),
        (gp.StackelbergClassifier, gp.QuadraticCost(3), {"adversary_loss": "linear"}),
    ],
)
def test_fit_on_arrays_that_are_cut_differently(client, too_large, kind, cost, options):
    X, y = points()
    weights = 1.0 + np.arange(ROWS) % 3
    learner = kind(gp.Threat(cost, favorable=True, gain=1, who="everyone"), **options)
    chunked = da.from_array(X, (9000, 4)), da.from_array(y, 15_000)
    assert_same_model(clone(learner).fit(*chunked, weights), learner.fit(X, y, weights))


@pytest.mark.parametrize("kind", [gp.StrategicLogisticRegression, gp.NashLogisticRegression])
def test_wide_sparse_arrays_on_local_threads(kind):
    X = sparse.random_array((ROWS, 400), density=0.02, format="csr", random_state=0)
    y = X @ np.random.default_rng(0).normal(size=400) > np.random.default_rng(1).normal(size=ROWS)
    learner = kind(gp.Threat(gp.QuadraticCost(30), favorable=True, gain=1))
    chunked = da.from_array(X, (15_000, 400), asarray=False)
    assert_same_model(clone(learner).fit(chunked, y), learner.fit(X, y))


def test_text_on_local_threads():
    rng = np.random.default_rng(0)
    y = rng.random(ROWS) < 0.5
    words = rng.integers(0, 30, (ROWS, 4)) + 8 * y[:, None]
    table = pd.DataFrame({"body": [" ".join(f"w{k}" for k in row) for row in words]})
    shifts = gp.Threat(gp.QuadraticCost(9), favorable=True, gain=1, text=["body"])
    learner = gp.NashLogisticRegression(shifts)
    assert_same_model(clone(learner).fit(split(table), y), learner.fit(table, y))
    threat = gp.Threat(gp.FeatureCost({"body": {"add_word": 1}}), favorable=True, gain=1.5)
    learner = gp.StrategicLogisticRegression(threat, alpha=0.1)
    on_dask = clone(learner).fit(split(table, 2), y)
    # Training against words stops short of the optimum, at a place that rounding can move.
    assert on_dask.objective_ == pytest.approx(learner.fit(table, y).objective_, rel=1e-4)
    assert_same_audit(
        gp.audit(on_dask, split(table), y, threat), gp.audit(on_dask, table, y, threat)
    )


@pytest.mark.parametrize("held", [True, False], ids=["held", "read again"])
@pytest.mark.parametrize("learner", [gp.StrategicLogisticRegression(PRICED), gp.NashSVM(QUADRATIC)])
def test_a_worker_is_killed_during_the_fit(client, monkeypatch, request, learner, held):
    if not held:
        request.getfixturevalue("too_large")
    client.wait_for_workers(2, timeout=60)
    table, passes, total = applicants(), [], DaskPartitions.map_reduce

    def killing(parts, *work):
        passes.append(work)
        if len(passes) == 7:  # the solver has started
            wait(parts.groups)
            owner = client.who_has(parts.groups[:1])[parts.groups[0].key][0]
            os.kill(client.run(os.getpid, workers=[owner])[owner], signal.SIGKILL)
        return total(parts, *work)

    monkeypatch.setattr(DaskPartitions, "map_reduce", killing)
    frame = split(table)
    on_dask = clone(learner).fit(frame, frame["y"])
    assert len(passes) > 8
    assert_same_model(on_dask, clone(learner).fit(table, table["y"]))


def test_formulas_are_read_in_each_partition():
    table = applicants()
    prices = {"income": {"up": "where(job == 'pilot', 9, 1)", "max": "1.1 * income"}}
    prices["income"]["missing"] = "stays"
    threat = clone(PRICED).set_params(cost=gp.FeatureCost(prices))
    learner, frame = gp.StrategicLogisticRegression(threat, tol=ANY_ORDER), split(table, 3)
    whole = clone(learner).fit(table, table["y"])
    assert_same_model(learner.fit(frame, frame["y"]), whole)
    assert_same_audit(
        gp.audit(whole, frame, frame["y"], threat), gp.audit(whole, table, table["y"], threat)
    )


def test_a_frame_that_dask_holds(client):
    frame = split(applicants()).persist()
    table, learner = frame.compute(), gp.NashLogisticRegression(QUADRATIC)
    assert_same_model(clone(learner).fit(frame, frame["y"]), learner.fit(table, table["y"]))


@pytest.mark.parametrize("on_workers", [True, False])
def test_labels_follow_their_rows_through_a_shuffle(request, on_workers):
    if on_workers:
        request.getfixturevalue("client")
    table, learner = applicants(), gp.NashLogisticRegression(QUADRATIC, tol=ANY_ORDER)
    frame = split(table).shuffle("loan_id", npartitions=3)
    on_dask = clone(learner).fit(frame.drop(columns="y"), frame["y"])
    assert_same_model(on_dask, learner.fit(table, table["y"]))


def test_parquet_files_whose_labels_dask_would_read_in_fewer_pieces(client, too_large, tmp_path):
    table, learner = applicants(), gp.NashLogisticRegression(QUADRATIC)
    split(table, 9).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    assert len(DaskPartitions.of(frame, frame["y"]).groups) == 4
    assert_same_model(clone(learner).fit(frame, frame["y"]), learner.fit(table, table["y"]))
    split(table, 4).to_parquet(tmp_path / "_labels")
    labels = dd.read_parquet(tmp_path / "_labels")["y"]
    assert_same_model(clone(learner).fit(frame, labels), learner)
    scored = frame.assign(score=learner.acceptance_score(frame)).compute()
    np.testing.assert_allclose(scored["score"], learner.acceptance_score(table), atol=1e-9)


def test_labels_follow_rows_that_come_in_a_new_order_each_time(too_large):
    table, learner = applicants(), gp.NashLogisticRegression(QUADRATIC, tol=ANY_ORDER)
    reads = Counter()

    def reordered(part):
        reads[part.index[0]] += 1
        return part.sample(frac=1, random_state=reads[part.index[0]])

    frame = split(table).map_partitions(reordered, meta=table[:0])
    assert_same_model(clone(learner).fit(frame, frame["y"]), learner.fit(table, table["y"]))
    assert min(reads.values()) > 1
    with pytest.raises(gp.InputError, match="different orders"):
        learner.fit(frame, split(table)["y"])


def test_a_shared_constant_does_not_load_all_partitions():
    frame = split(applicants())
    frame = frame[frame["years"].isin([2, 3, 4])]
    assert len(graphs.recipes(frame, [frame["y"]])) == 7


def test_categories_that_differ_between_partitions():
    table = applicants()[["debt", "job", "y"]].assign(w=1)
    threat = gp.Threat(gp.FeatureCost({"debt": {"down": 1}}), favorable="good", gain=1)
    coded = table.astype({"job": "category"})
    model = lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1)
    model.fit(coded[["debt", "job"]], table["y"])
    frame = split(table).astype({"job": "category"})
    on_dask = gp.audit(model, frame, frame["y"], threat)
    assert_same_audit(on_dask, gp.audit(model, coded, table["y"], threat))
    assert len(on_dask.details.gains)


def test_a_filter_that_empties_partitions_and_shares_work():
    table = applicants(60_000).assign(row=np.arange(60_000))
    frame = split(table)
    frame = frame[~frame["row"].between(8000, 28_000)].drop(columns="row")
    frame = frame.assign(debt=frame["debt"] - frame["debt"].mean())
    table, learner = frame.compute(), gp.NashLogisticRegression(QUADRATIC)
    assert_same_model(clone(learner).fit(frame, frame["y"]), learner.fit(table, table["y"]))
    assert learner.predict(frame).compute().tolist() == learner.predict(table).tolist()


def own_linear(X, y, threat):
    return gp.StrategicLogisticRegression(threat).fit(X, y)


def own_trees(X, y, threat):
    return gp.StrategicBoostingClassifier(threat, n_estimators=5).fit(X, y)


def encoded(classifier):
    def train(X, y, threat):
        steps = (StandardScaler(), ["debt", "years"]), (OneHotEncoder(), ["job"])
        return make_pipeline(make_column_transformer(*steps), classifier).fit(X, y)

    return train


@pytest.mark.parametrize(
    "train",
    [
        own_linear,
        own_trees,
        encoded(LogisticRegression()),
        encoded(lightgbm.LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1)),
    ],
    ids=["linear", "boosting", "pipeline", "lightgbm"],
)
def test_audit_and_predict(client, train):
    known, table = applicants(2000, seed=1), applicants()
    model, frame = train(known, known["y"], PRICED), split(table)
    whole = gp.audit(model, table, table["y"], PRICED)
    assert whole.floor < whole.accuracy["nobody"]
    assert_same_audit(gp.audit(model, frame, frame["y"], PRICED), whole)
    if hasattr(model, "threat"):
        assert model.predict(frame).compute().tolist() == model.predict(table).tolist()
        for method in (model.decision_function, model.predict_proba):
            np.testing.assert_allclose(method(frame).compute(), method(table), atol=1e-9)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_cutoff_and_a_probed_model_on_arrays():
    X, y = points()
    threat = gp.Threat(gp.LinearCost([1, 1, 0, 0, 0, 0]), favorable=True, gain=0.5)
    chunked, cutoff = da.from_array(X, 9000), gp.CutoffClassifier(threat).fit(X, y)
    assert_same_audit(gp.audit(cutoff, chunked, y, threat), gp.audit(cutoff, X, y, threat))
    assert cutoff.predict(chunked).chunks == chunked.chunks[:1]
    assert np.array_equal(cutoff.predict(chunked).compute(), cutoff.predict(X))
    network = MLPClassifier((3,), "tanh", max_iter=20, random_state=0).fit(X[:500], y[:500])
    on_dask, whole = (gp.audit(network, rows, y, threat, search_limit=4) for rows in (chunked, X))
    assert not on_dask.exact_search
    assert on_dask.floor == pytest.approx(whole.floor, abs=1e-6)
    assert on_dask.accuracy["nobody"] == pytest.approx(whole.accuracy["nobody"], abs=1e-6)


def test_a_derived_column_is_noticed_in_short_partitions():
    table = applicants().dropna().assign(ratio=lambda t: t["debt"] / t["income"])
    model = LogisticRegression().fit(table[["ratio"]], table["y"])
    pieces = [table[:5], table[5:10], table[10:]]
    frame = dd.from_map(lambda k: pieces[k], range(3), meta=table[:0])
    whole = gp.audit(model, table, table["y"], PRICED, search_limit=2)
    on_dask = gp.audit(model, frame, frame["y"], PRICED, search_limit=2)
    assert "'ratio' equals debt / income" in on_dask.notes[0]
    assert on_dask.floor == pytest.approx(whole.floor, abs=1e-9)


def test_compare_and_its_report(client, monkeypatch):
    for module in (gp.learners.splitting, gp.evaluation.comparing):
        monkeypatch.setattr(module, "MANAGEABLE_ROWS", 8000)
    monkeypatch.setattr(gp.evaluation.comparing, "_FOLDS", 2)
    table = applicants(100_000)
    frame = split(table)
    on_dask = gp.compare(frame, frame["y"], PRICED)
    whole = gp.compare(table, table["y"], PRICED, "logistic")
    assert (on_dask.learner, on_dask.method) == ("logistic", whole.method)
    for name in whole.audits:
        assert_same_audit(on_dask[name], whole[name])
    assert on_dask["hardened"].details.rows == 2000
    assert on_dask.break_even == pytest.approx(whole.break_even, abs=1e-3)
    assert on_dask.verdict.lead.margin >= whole.verdict.lead.margin > 0
    assert on_dask.worth.to_numpy() == pytest.approx(whole.worth.to_numpy(), abs=0.01)


def test_mistakes_are_named():
    table = applicants()
    frame, learner = split(table), gp.StrategicLogisticRegression(PRICED)
    with pytest.raises(gp.InputError, match="all rows in memory"):
        gp.StrategicBoostingClassifier(PRICED).fit(frame, frame["y"])
    with pytest.raises(gp.InputError, match="map_partitions"):
        gp.best_response(learner.fit(table, table["y"]), frame, PRICED)
    with pytest.raises(gp.InputError, match="40,000 rows but 10 labels"):
        learner.fit(frame, table["y"][:10])
    with pytest.raises(gp.InputError, match=r"Partition \d has"):
        learner.fit(frame, split(table[1:])["y"])
    with pytest.raises(gp.InputError, match="one class, 'good'"):
        learner.fit(frame, frame.assign(y="good")["y"])
    table.loc[:5714, "y"] = "unsure"
    with pytest.raises(gp.InputError, match="3 classes"):
        learner.fit(frame, split(table)["y"])
    table = applicants()
    table.loc[20_000, "debt"] = np.inf
    with pytest.raises(gp.InputError, match=r"In partition 3, .*'debt' holds infinity") as caught:
        learner.fit(split(table), table["y"])
    assert (caught.value.partition, caught.value.column) == (3, "debt")


def test_many_counts_reach_the_same_optimum_on_partitions():
    X, y = points()
    order = y.argsort()  # so that some partitions hold no cheater
    table = pd.DataFrame((3 * X[order]).round()).add_prefix("c").assign(y=y[order])
    prices = {f"c{j}": {"up": 0.1 + j / 50, "max": 9, "integer": True} for j in range(6)}
    threat = gp.Threat(gp.FeatureCost(prices), favorable=True, gain=1, label="y")
    rows, learner = split(table), gp.StrategicLogisticRegression(threat)
    on_dask = learner.fit(rows, rows["y"]).objective_
    assert on_dask == pytest.approx(learner.fit(table, table["y"]).objective_, rel=1e-4)
