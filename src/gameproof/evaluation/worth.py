"""What checks are worth: the same model trained and audited with and without each."""

from collections.abc import Hashable, Iterable
from copy import deepcopy
from functools import cache, cached_property

import pandas as pd
from sklearn.base import BaseEstimator, clone

from gameproof._util.errors import InputError
from gameproof._util.progress import progress
from gameproof.data.dataset import Dataset
from gameproof.evaluation.auditing import audit_each
from gameproof.evaluation.result import Audit
from gameproof.evaluation.validation import quietly
from gameproof.evaluation.verdict import lead_of
from gameproof.learners import StrategicClassifier, StrategicLogisticRegression
from gameproof.learners.policy import Policy
from gameproof.learners.splitting import Split, fewest, folds
from gameproof.threat.checks import Check
from gameproof.threat.costs import FeatureCost
from gameproof.threat.followers.survey import followers_in
from gameproof.threat.threat import Threat

MOST_COLUMNS = 10
_SAMPLE = 5_000  # rows of each class, unless a small limit on rejections needs more
_ENOUGH_TESTED = 2_000  # rows of each class, after which further folds are left out
_ENOUGH_TO_HALVE = 500  # rows of each class
_ENOUGH_WITHIN_LIMIT = 5  # deserving rows that a limit allows to reject or to check
_TOL = 1e-5  # further digits of the loss lie far below the sampling error
_ALONE = ["alone", "alone_margin", "alone_stopped"]
_BESIDE = ["beside_others", "beside_others_margin", "beside_others_stopped"]


def few_folds(
    data: Dataset, threat: Threat, policy: Policy | None, seed: int | None
) -> list[Split]:
    """Each column or check takes a fit in each fold, and halves serve unless rows are scarce.

    There are none if a policy's limit needs all the rows that it can get.
    """
    limits = () if policy is None else (policy.max_rejected, policy.max_checked)
    if any(limit and limit * data.effective_sizes[1] < _ENOUGH_WITHIN_LIMIT for limit in limits):
        return []
    return folds(data, threat, 2 if fewest(data) >= _ENOUGH_TO_HALVE else 3, seed=seed)


def sampled_folds(
    pairs: Iterable[tuple[Dataset, Dataset]], limit: float | None
) -> list[tuple[Dataset, Dataset]]:
    """Copies or samples of as many pairs of training and test rows as `Worth` needs."""
    kept, per_class = [], max(_SAMPLE, int(50 / (limit or 1)))
    for train, test in pairs:
        kept.append((train.sample(per_class), test.sample(per_class)))
        if min(sum(rows.sizes[side] for _, rows in kept) for side in (0, 1)) >= _ENOUGH_TESTED:
            break
    return kept


class Worth:
    """The table of `Comparison.worth`, which is worked out when it is first asked for.

    `estimator` is the unfitted hardened model, and `folds` are pairs of training and test rows in
    memory. If many columns have a price, those come first that lead `gamed`. `measured` is the
    `gain` of a policy's only check, which its comparison has already shown.
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        threat: Threat,
        folds: list[tuple[Dataset, Dataset]],
        gamed: list[Hashable],
        measured: list[float] | None = None,
    ) -> None:
        self._measured = measured
        self._threat, self._folds, self._gamed = deepcopy(threat), folds, gamed
        self._policy = clone(estimator) if isinstance(estimator, Policy) else None
        learner = estimator if self._policy is None else self._policy.unfitted_learner()
        is_logistic = isinstance(learner, StrategicLogisticRegression)
        self._learner = clone(learner) if is_logistic else StrategicLogisticRegression(self._threat)
        self._learner.tol = max(self._learner.tol, _TOL)

    @cached_property
    def result(self) -> tuple[pd.DataFrame, str]:
        """The table, and a sentence on how it was measured or why it is empty."""
        nothing = pd.DataFrame(columns=_ALONE, dtype=float).rename_axis("column")
        if not isinstance(self._threat.cost, FeatureCost):
            return nothing, "Only columns with a price of their own can be verified."
        try:
            with quietly():
                if self._policy is not None and self._policy.checks:
                    frame, how = self._of_checks(list(self._policy.checks))
                else:
                    frame, how = self._of_columns()
        except InputError as refusal:  # the hardened learner may take what the logistic one cannot
            return nothing, f"It could not be measured with the logistic learner. {refusal}"
        if self._measured is None:
            tested = sum(test.size for _, test in self._folds)
            how += f" Measured on {tested:,} held-out rows,"
            how += " after retraining with the logistic learner."
        return frame.sort_values("alone", ascending=False, kind="stable"), how

    def __getstate__(self) -> dict[str, object]:
        """The table is worked out now, and the rows stay behind."""
        return {"result": self.result}

    def _of_checks(self, checks: list[Check]) -> tuple[pd.DataFrame, str]:
        @cache
        def having(names: frozenset[str]) -> Audit:
            return self._audit(self._threat, [check for check in checks if check.name in names])

        lines, every = {}, frozenset(check.name for check in checks)
        with progress("Weighing each check", len(checks)) as advance:
            for check in checks:
                one = frozenset([check.name])
                alone = self._measured or self._gain(having(one), having(frozenset()))
                beside = self._measured or self._gain(having(every), having(every - one))
                lines[check.name] = alone + beside
                advance(1)
        frame = pd.DataFrame(list(lines.values()), pd.Index(lines, name="check"), _ALONE + _BESIDE)
        return frame, "Each check is used within the policy's limits, and its cost is taken off."

    def _of_columns(self) -> tuple[pd.DataFrame, str]:
        threat, table = self._threat, self._folds[0][0].table
        features = threat.features(table)
        moves = threat.bind(table, features)
        followers = followers_in(table, threat, moves)[0].names
        priced = [n for n in dict.fromkeys([*self._gamed, *moves.columns]) if n in moves.columns]
        names, lines, before = priced[:MOST_COLUMNS], [], self._audit(threat, [])
        with progress("Weighing each priced column", len(names)) as advance:
            for name in names:
                left = Check("proof", [name]).leaves(threat, table, features, followers)
                lines.append(self._gain(self._audit(left, []), before))
                advance(1)
        how = (
            "Each column is verified alone, for everybody, free of charge and beyond forging. "
            "Several together can be worth more than their sum."
        )
        if len(priced) > len(names):
            how += f" These are the {len(names)} of {len(priced):,} that attacks change most."
        return pd.DataFrame(lines, pd.Index(names, object, name="column"), _ALONE, float), how

    def _audit(self, threat: Threat, checks: list[Check]) -> Audit:
        model: StrategicClassifier = clone(self._learner).set_params(threat=threat)
        if self._policy is not None:
            model = clone(self._policy).set_params(threat=threat, learner=model, checks=checks)
        pairs: list[tuple[object, Dataset]] = [
            (clone(model).fit_dataset(train), test) for train, test in self._folds
        ]
        return audit_each(pairs, threat, with_rows=True)

    def _gain(self, after: Audit, before: Audit) -> list[float]:
        return gain(after, before, [test for _, test in self._folds])


def gain(after: Audit, before: Audit, tests: list[Dataset]) -> list[float]:
    """The lead of `after` on the same `tests`, its margin, and the rise in cheaters stopped."""
    stopped = after.cheaters_stopped["cheaters"] - before.cheaters_stopped["cheaters"]
    return [*lead_of(after, before, tests), stopped]
