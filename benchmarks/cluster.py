"""Fit and audit a table that is several times the memory of the workers."""

import os
import resource
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.base import clone

import gameproof as gp
from benchmarks.harness import duration, peer, times
from gameproof._util.threads import map_threads

WORKERS, WORKER_BYTES = 2, 1_000_000_000
COLUMNS = [f"x{k}" for k in range(24)]
FILE_ROWS, FILES = 100_000, 420

PRICES = gp.FeatureCost({name: {"up": 1.0 + k} for k, name in enumerate(COLUMNS[:6])})
PRICED = gp.Threat(PRICES, favorable=True, gain=1, label="y")
QUADRATIC = gp.Threat(gp.QuadraticCost(10), favorable=True, gain=2, label="y")
LEARNERS = {
    "logistic": gp.StrategicLogisticRegression(PRICED),
    "nash": gp.NashLogisticRegression(QUADRATIC),
    "stackelberg": gp.StackelbergClassifier(QUADRATIC),
}


def run(settings):
    """A folder of Parquet files on two worker processes of 1 GB each, over loopback.

    A scan is Dask's sum of every column. Traffic is what the loopback interface carried during the
    median pass over the rows, less the heartbeats of a cluster that is busy as long with no data.
    The error is the largest difference from the weights or the floor found in memory.
    """
    distributed, frames = peer("distributed"), peer("dask.dataframe")
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": WORKER_BYTES}
    with (
        tempfile.TemporaryDirectory() as folder,
        distributed.Client(n_workers=WORKERS, threads_per_worker=1, **options) as client,
    ):
        count = max(20, round(FILES * settings.size))
        files = map_threads(lambda k: write(Path(folder), k), range(count))
        workers, warm = client.run(os.getpid), frames.read_parquet(files[:4])
        for learner in LEARNERS.values():  # loads the kernels in each worker
            gp.audit(clone(learner).fit(warm, warm["y"]), warm, warm["y"], learner.threat)
        chatter = heartbeats(client)
        for some in (files[: count // 10], files):
            rows = frames.read_parquet(some)
            scan = watched(lambda rows=rows: rows[COLUMNS].sum().compute())[0]
            size = len(some) * FILE_ROWS * len(COLUMNS) * 8
            for name, seconds, passes, error in jobs(rows, check=len(some) < count):
                traffic = np.median([sent - chatter * spent for spent, sent in passes])
                yield {
                    "job": name,
                    "rows": f"{len(some) * FILE_ROWS:,}",
                    "table / workers' memory": times(size / (WORKERS * WORKER_BYTES)),
                    "time": duration(seconds),
                    "in scans": times(seconds / scan),
                    "passes": len(passes),
                    "traffic per pass": f"{traffic / 1000:.0f} kB",
                    "worker's peak": f"{max(client.run(peak_bytes).values()) / 1e6:.0f} MB",
                    "error": f"{error:.0e}" if error is not None else "",
                }
        if client.run(os.getpid) != workers:
            raise RuntimeError("A worker ran out of memory and was restarted.")


def jobs(rows, check):
    whole = rows.compute(scheduler="threads") if check else None
    for name, learner in LEARNERS.items():
        seconds, passes, model = watched(lambda own=learner: clone(own).fit(rows, rows["y"]))
        expected = clone(learner).fit(whole, whole["y"]).coef_ if check else None
        error = np.abs(model.coef_ - expected).max() if check else None
        yield f"fit {name}", seconds, passes, error
        if name == "logistic":
            seconds, passes, found = watched(lambda m=model: gp.audit(m, rows, rows["y"], PRICED))
            floor = gp.audit(model, whole, whole["y"], PRICED).floor if check else None
            yield "audit", seconds, passes, abs(found.floor - floor) if check else None


def write(folder, number):
    rng = np.random.default_rng(number)
    y = rng.random(FILE_ROWS) < 0.7
    X = rng.normal(size=(FILE_ROWS, len(COLUMNS))) + np.outer(y, np.linspace(0.7, 0, len(COLUMNS)))
    path = folder / f"{number}.parquet"
    table = pd.DataFrame(X, columns=COLUMNS).assign(y=y)
    table.to_parquet(path, compression=None, use_dictionary=False)
    return path


def watched(job):
    """Its time, the time and the traffic of each pass over the rows, and its result."""
    from gameproof.data.dask.partitions import DaskPartitions

    passes, total = [], DaskPartitions.map_reduce

    def metered(*arguments):
        start, before = time.perf_counter(), loopback_bytes()
        result = total(*arguments)
        passes.append((time.perf_counter() - start, loopback_bytes() - before))
        return result

    with patch.object(DaskPartitions, "map_reduce", metered):
        start = time.perf_counter()
        result = job()
        return time.perf_counter() - start, passes, result


def heartbeats(client, seconds=20):
    """Bytes per second."""
    busy = client.map(time.sleep, [seconds + 2] * WORKERS, pure=False)
    time.sleep(1)
    before = loopback_bytes()
    time.sleep(seconds)
    sent = loopback_bytes() - before
    client.gather(busy)
    return sent / seconds


def loopback_bytes():
    counters = peer("psutil").net_io_counters(pernic=True)
    return next(each.bytes_sent for name, each in counters.items() if name.startswith("lo"))


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
