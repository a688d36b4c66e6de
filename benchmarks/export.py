"""An exported model in DuckDB, against LightGBM's own scoring."""

import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import gameproof as gp
from benchmarks.harness import duration, peer, timed, times


def run(settings):
    """Scoring rows drawn from a public data set with 100 boosted trees of 31 leaves.

    DuckDB plans and runs the query on a table in memory, and hands back decisions and scores. The
    peer is `Booster.predict` on a ready array, with as many trees trained on the same rows.
    """
    for name in ("credit", "apontador"):
        threat = gp.Threat.from_toml(settings.file(f"{name}.toml"))
        X = pd.read_csv(settings.file(f"{name}.csv"))
        y = X.pop(threat.label)
        yield {"data": name} | _measure(X, y, threat, settings.rows(1_000_000))


def _measure(X, y, threat, size):
    model = gp.StrategicBoostingClassifier(threat).fit(X, y)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        gp.export(model, Path(folder, "model.sql"))
        exporting = time.perf_counter() - start
        query = Path(folder, "model.sql").read_text("utf-8")

    drawn = np.random.default_rng(0).integers(len(X), size=size)
    codes = {name: X[name].factorize()[0] for name in X.select_dtypes(exclude="number")}
    array = X.assign(**codes).to_numpy(float)
    booster = lightgbm.LGBMClassifier(verbose=-1).fit(array, y).booster_
    array = np.ascontiguousarray(array[drawn])
    theirs, _ = timed(lambda: booster.predict(array))

    with peer("duckdb").connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.from_df(X.iloc[drawn]).create("data")
        scoring = f"SELECT decision, score FROM ({query})"
        ours, answers = timed(lambda: connection.sql(scoring).to_arrow_table())
    decisions = answers["decision"].to_numpy()
    return {
        "rows": f"{size:,}",
        "DuckDB": duration(ours),
        "LightGBM": duration(theirs),
        "time / peer": times(ours / theirs),
        "decisions that differ": int((decisions != model.predict(X)[drawn]).sum()),
        "query": f"{len(query) / 1000:.0f} kB",
        "export and trial": duration(exporting),
    }
