"""Trees under a box of moves, against the tools that are built for just that."""

import os
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale
from xgboost import XGBClassifier

import gameproof as gp
from benchmarks.harness import Skipped, duration, once, peer, timed, times
from benchmarks.trees import HELD_OUT, share

SIZES, BOXES = [(100, 6), (500, 8)], [0.02, 0.1]
ROW_SECONDS = 0.1
FOCAL = [0.001, 0.02, 0.2, 0.8]  # Veritas's own robustness search has 0.2, and its default is 0.8
TUNING_ROWS = 25
OUT, UNDECIDED, IN = -1, 0, 1


def veritas_verdicts(trees, box, focal, rows):
    """Each row's search ends at the first accepted point, or when no state can reach one."""
    library, verdicts = peer("veritas"), []
    config = library.Config(library.HeuristicType.MAX_OUTPUT)
    config.ignore_state_when_worse_than, config.stop_when_num_solutions_exceeds = 0.0, 1
    config.focal_eps = focal
    for row in rows.tolist():
        reach = [library.Interval(x - box, x + box) for x in row]
        search = config.get_search(trees.prune(reach), reach)  # pruning first is faster
        search.step_for(ROW_SECONDS, 10)
        verdicts.append(IN if search.num_solutions() else UNDECIDED if search.num_open() else OUT)
    return np.array(verdicts)


def fastest(call):
    """As `timed`, but a call that takes seconds is not repeated."""
    seconds, result = once(call)
    return (seconds, result) if seconds > 2 else timed(call)


def against_veritas(model, X, y, box):
    """The seconds and the verdicts on the rejected cheaters, by who gave them."""
    threat = gp.Threat(gp.NormCost(np.inf), favorable=1, gain=box)
    is_asked = (y == 0) & (model.predict(X) == 0)
    rows = X[is_asked]
    # An audit needs both labels. An accepted row takes no search.
    audited = np.append(np.flatnonzero(is_asked), np.argmax((y == 1) & (model.predict(X) == 1)))
    audit_time, audit = timed(lambda: gp.audit(model, X[audited], y[audited], threat))
    response_time, response = fastest(lambda: gp.best_response(model, rows, threat))
    reading, trees = timed(lambda: peer("veritas").get_addtree(model, silent=True))
    search = partial(veritas_verdicts, trees, box)
    focal = min(FOCAL, key=lambda focal: once(partial(search, focal, rows[:TUNING_ROWS]))[0])
    searching, verdicts = fastest(lambda: search(focal, rows))
    found = audit.per_row[:-1]
    return {
        "Veritas": (reading + searching, verdicts),
        "audit": (audit_time, np.select([found.gets_in, found.proven], [IN, OUT])),
        "best_response": (response_time, np.select([response.moved, response.exact], [IN, OUT])),
    }, searching


def veritas(settings):
    """XGBoost on standardized apontador: can each rejected cheater of 2,000 held-out rows get in?

    All on one thread. Each time includes reading the model. Veritas prunes the trees to each box,
    and stops at its first attack or proof, or after 0.1 s on one row. It has the fastest of four
    settings of `focal_eps`. `audit` answers the same question, and `best_response` also seeks each
    row's smallest box. Undecided rows are those of Veritas, `audit` and `best_response`.
    """
    peer("veritas")
    if os.environ.get("OMP_NUM_THREADS") != "1":
        raise Skipped("Veritas has one thread; set OMP_NUM_THREADS=1")
    data = pd.read_csv(settings.file("apontador.csv"))
    labels = (data.pop("label") == "notspam").to_numpy(int)
    X_train, X, y_train, y = train_test_split(
        scale(data.to_numpy()), labels, test_size=HELD_OUT, random_state=0, stratify=labels
    )
    X, y = X[: share(settings, HELD_OUT)], y[: share(settings, HELD_OUT)]
    models = {
        (trees, depth): XGBClassifier(n_estimators=trees, max_depth=depth).fit(X_train, y_train)
        for trees, depth in SIZES
    }
    lines, ratios = [], {"audit": [], "best_response": []}
    for (trees, depth), box in product(SIZES, BOXES):
        results, searching = against_veritas(models[trees, depth], X, y, box)
        their_time, theirs = results["Veritas"]
        line = {"trees": trees, "depth": depth, "box": str(box), "rows": len(theirs)}
        line |= {"get in": (results["audit"][1] == IN).sum(), "Veritas": duration(their_time)}
        line["its search alone"] = duration(searching)
        for name, own in ratios.items():
            own.append(their_time / results[name][0])
            line |= {name: duration(results[name][0]), f"{name}, faster": times(own[-1])}
        verdicts = np.array([verdict for _, verdict in results.values()])
        line["undecided"] = ", ".join(map(str, (verdicts == UNDECIDED).sum(axis=1)))
        line["contradictions"] = (np.ptp(verdicts, axis=0) == IN - OUT).sum()
        lines.append(line)
    yield from lines
    means = {f"{name}, faster": times(gmean(own)) for name, own in ratios.items()}
    yield dict.fromkeys(lines[0], "") | {"trees": "geometric mean"} | means
