"""The rows behind an audit's details, and the figures of any per-row result on them."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from gameproof.data.partitions import added
from gameproof.data.table import Array
from gameproof.evaluation.figures import right_decisions, sums_of
from gameproof.evaluation.result import Audit
from gameproof.evaluation.snapshot import SAMPLE_ROWS, Trial
from gameproof.search.per_row import PerRow

QUICK_SEARCH = 300  # steps per row, where a row that needs more can stay unproven


class Sample:
    """Rows of each trial, weighted so that each class counts as it does in the whole.

    Arrays with one entry per row run through all trials.
    """

    def __init__(self, result: Audit, is_small: bool) -> None:
        size = SAMPLE_ROWS // len(result.trials)
        self.trials = [trial.sampled(size) if is_small else trial for trial in result.trials]
        self.threat = self.trials[0].threat
        self.shares = np.array([result.reject_all, result.accept_all])
        self.deserving = np.concatenate([t.data.deserving for t in self.trials])
        self.counts = np.concatenate([np.asarray(t.data.sample_weight) for t in self.trials])
        self.rows = int(np.count_nonzero(self.counts))

    def figures(self, results: Iterable[PerRow]) -> dict[str, float]:
        """When the cheaters game, from one result for each trial."""
        pairs = zip(results, self.trials, strict=True)
        sums = reduce(added, (sums_of(result, trial.data) for result, trial in pairs))
        worst, attacked, _ = right_decisions(sums, "cheaters")
        return {
            "floor": float(self.shares @ worst),
            "accuracy": float(self.shares @ attacked),
            "cheaters_stopped": worst[0],
            "stopped_at_most": attacked[0],
            "stopped_ungamed": right_decisions(sums, "nobody")[0][0],
            "deserving_rejected": 1 - worst[1],
        }

    def class_shares(self, rows: Array) -> Array:
        """The share of the cheaters, and of the deserving, that these rows make up."""
        chosen, everybody = (
            np.bincount(self.deserving, counts, 2) for counts in (self.counts * rows, self.counts)
        )
        return np.asarray(chosen / everybody)


def quick_limit(trial: Trial) -> int:
    return min(trial.search_limit or QUICK_SEARCH, QUICK_SEARCH)
