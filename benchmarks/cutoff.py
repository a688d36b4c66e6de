"""The cutoff classifier, against the least that any sorted sweep must do."""

from functools import partial

import numpy as np

import gameproof as gp
from benchmarks.harness import duration, peak_memory, timed, times


def run(settings):
    """Fitting the cutoff on generated rows of 10 columns.

    The peer is one matrix product and one `numpy.sort`. Peak memory includes the data.
    """
    rng, rows = np.random.default_rng(0), settings.rows(10_000_000)
    X, direction = rng.normal(size=(rows, 10)), rng.normal(size=10)
    y = (X @ direction + rng.normal(size=rows) > 0).astype(int)
    theirs, _ = timed(lambda: np.sort(X @ direction))
    for who, weight in [("cheaters", None), ("everyone", None), ("cheaters", rng.random(rows))]:
        threat = gp.Threat(gp.LinearCost(direction), favorable=1, gain=2, who=who)
        fit = partial(gp.CutoffClassifier(threat).fit, X, y, sample_weight=weight)
        ours, _ = timed(fit)
        yield {
            "who games": who,
            "row weights": "no" if weight is None else "yes",
            "rows": f"{rows:,}",
            "gameproof": duration(ours),
            "product and sort": duration(theirs),
            "time / peer": times(ours / theirs),
            "peak memory / data": peak_memory(fit, X),
        }
