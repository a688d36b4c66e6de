"""The time of monitoring, against that of one best response."""

from functools import partial

import numpy as np
import pandas as pd

import gameproof as gp
from benchmarks.harness import duration, timed, times
from benchmarks.people import MODELS, applicants
from benchmarks.trees import load

SHARE = 0.3


def speed(settings):
    """`monitor` on two periods of credit-like rows, against one `best_response` on the later one.

    30% of those who can afford it game, so an alarm and the estimates are included. With `person`,
    a tenth of the later rows are of people who applied before. The aim is at most 3x.
    """
    X, y, threat = load(settings, "credit")
    rows = settings.rows(1_000_000)
    before, honest = (applicants(X, y, rows, seed)[0] for seed in (1, 2))
    by_person = gp.Threat(**threat.get_params(deep=False) | {"person": "person"})
    for name in ("linear", "boosted"):
        model, players = MODELS[name](X, y), round(SHARE * rows)
        gamed = gp.best_response(model, honest[:players], threat).X
        now = pd.concat([gamed, honest[players:]]).astype(honest.dtypes)
        response, _ = timed(partial(gp.best_response, model, now, threat))
        alone, seen = timed(partial(gp.monitor, model, now, threat, before))
        persons = np.arange(rows)
        periods = (
            now.assign(person=persons + rows * 9 // 10),
            by_person,
            before.assign(person=persons),
        )
        with_person, _ = timed(partial(gp.monitor, model, *periods))
        yield {
            "model": name,
            "rows a period": f"{rows:,}",
            "verdict": seen.verdict,
            "best_response": duration(response),
            "monitor": duration(alone),
            "ratio": times(alone / response),
            "with person": times(with_person / response),
        }
