"""A dataset gives the same answers in memory and in partitions, and its errors say where."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gameproof._util.errors import InputError, NotInMemory, naming_files
from gameproof.data.inputs import as_dataset
from gameproof.data.labels import Target

TARGET = Target("good", {"false_accept": 3, "false_reject": 1}, "w")


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    y = np.sort(rng.choice(["bad", "good"], 300, p=[0.3, 0.7]))  # so a partition has one class
    return pd.DataFrame({"x": np.arange(300.0), "w": rng.uniform(0.5, 2, 300), "y": y})


@pytest.fixture(params=["memory", "dask"])
def dataset(request, monkeypatch):
    def make(rows):
        if request.param == "dask":
            rows = pytest.importorskip("dask.dataframe").from_pandas(rows, 3)
            monkeypatch.setattr("gameproof.data.dask.dataset._COLLECTED_ROWS", 0)
        return as_dataset(rows, rows["y"], TARGET, None)

    return make


def test_weights_are_sample_weights_times_stakes(rows, dataset):
    expected = rows["w"] * np.where(rows["y"] == "good", 1, 3)
    weights = dataset(rows).map_reduce(lambda data: data.weights.tolist())
    assert_allclose(weights, expected / expected.sum())


def test_a_filter_gives_a_dataset_of_its_own(rows, dataset):
    even = dataset(rows).filter(lambda data: data.ranks % 2 == 0)
    expected = rows[rows.groupby("y").cumcount() % 2 == 0]
    assert_array_equal(even.sample(300).table.numbers("x"), expected["x"])
    assert_allclose(even.totals, expected.groupby("y")["w"].sum())
    assert even.map_reduce(lambda data: data.weights.sum()) == pytest.approx(1)


@pytest.mark.parametrize("dataset", ["dask"], indirect=True)
def test_partitions_give_the_same_sample_but_not_all_rows(rows, dataset):
    data = dataset(rows)
    ours, theirs = data.sample(20), as_dataset(rows, rows["y"], TARGET, None).sample(20)
    assert_array_equal(ours.table.numbers("x"), theirs.table.numbers("x"))
    assert_allclose(ours.sample_weight, theirs.sample_weight)
    with pytest.raises(NotInMemory):
        data.take(np.arange(5))


@pytest.mark.parametrize(("column", "cell"), [("w", -1.0), ("w", 1e200), ("y", None)])
def test_an_error_finds_its_row_in_the_file(rows, dataset, column, cell):
    rows.loc[234, column] = cell
    with pytest.raises(InputError) as inner:
        dataset(rows)
    with (
        pytest.raises(InputError, match=r"^a\.csv: The .* in row 235\.") as caught,
        naming_files("other.csv"),
        naming_files("a.csv", None, starts=[0, 100, 200]),
    ):
        raise pickle.loads(pickle.dumps(inner.value))  # as from a worker
    assert (caught.value.row, caught.value.partition) == (234, None)
    assert caught.value.column == ("w" if column == "w" else None)
