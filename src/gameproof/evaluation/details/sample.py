"""The rows behind an audit's details, and the figures of any per-row result on them."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from gameproof.data.partitions import added
from gameproof.data.table import Array
from gameproof.evaluation.figures import (
    deserving_rejected,
    outcomes,
    people_and_stakes,
    right_decisions,
)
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
        self.staked = np.concatenate([np.asarray(t.data.relative_weights) for t in self.trials])
        self.rows = int(np.count_nonzero(self.counts))

    def figures(self, results: Iterable[PerRow]) -> dict[str, float]:
        """When the cheaters game, from one result for each trial."""
        pairs = zip(results, self.trials, strict=True)
        people, staked = reduce(added, (people_and_stakes(outcomes(r), t.data) for r, t in pairs))
        floor, accuracy, _ = (self.shares @ right for right in right_decisions(staked, "cheaters"))
        worst, attacked, _ = right_decisions(people, "cheaters")
        return {
            "floor": float(floor),
            "accuracy": float(accuracy),
            "cheaters_stopped": worst[0],
            "stopped_at_most": attacked[0],
            "stopped_ungamed": right_decisions(people, "nobody")[0][0],
            "deserving_rejected": deserving_rejected(people, "cheaters"),
        }

    def class_shares(self, rows: Array, by_stakes: bool = False) -> Array:
        """The share of the cheaters, and of the deserving, that these rows make up.

        `by_stakes` counts each row as accuracy does, and not as one person.
        """
        weights = self.staked if by_stakes else self.counts
        chosen, everybody = (np.bincount(self.deserving, w, 2) for w in (weights * rows, weights))
        return np.asarray(chosen / everybody)


def quick_limit(trial: Trial) -> int:
    return min(trial.search_limit or QUICK_SEARCH, QUICK_SEARCH)
