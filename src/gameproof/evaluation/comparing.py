"""Audit a hardened model beside its baselines, on rows that none of them has seen."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from gameproof._util.errors import InputError, NotInMemory, require_count
from gameproof._util.progress import progress
from gameproof._util.threads import map_threads
from gameproof.data.dataset import MANAGEABLE_BYTES, MANAGEABLE_ROWS, Dataset
from gameproof.evaluation.auditing import audit_each, audited_rows
from gameproof.evaluation.baselines import fit_baselines
from gameproof.evaluation.choosing import candidates, fitted, name_of, periods, practical, within
from gameproof.evaluation.current import cut_within, is_movable, notes_on, read_current
from gameproof.evaluation.groups import groups_in
from gameproof.evaluation.plain_values import plain
from gameproof.evaluation.result import Audit
from gameproof.evaluation.validation import choose, choose_by_fold, quietly, tuned
from gameproof.evaluation.verdict import Verdict, crossing, judge
from gameproof.evaluation.worth import Worth, few_folds, gain, sampled_folds
from gameproof.learners.boosting import trains_on_one_core
from gameproof.learners.policy import Policy
from gameproof.learners.splitting import (
    Split,
    Splitter,
    folds,
    overlap_notes,
    splits_by,
)
from gameproof.threat.checks import require_usable
from gameproof.threat.datasets import dataset_of, left_out_columns, with_context
from gameproof.threat.threat import Threat, checked

_FOLDS = 5


class _Fold(NamedTuple):
    models: dict[str, object]
    unseen: Dataset
    cut: float | None  # of the current model


@dataclass(frozen=True)
class Comparison:
    """Audits of several models on the same unseen rows.

    Attributes
    ----------
    audits
        Of the "hardened" model, the "plain" one, the plain one with its threshold "retuned" for the
        threat, and a plain one on "unchangeable" columns only. A policy with checks is also there
        "unchecked", trained without them, and the team's own model as "current". With
        `retrain`, the plain model is also there "retrained".
    learner
        The name of the hardened model's learner.
    method
        Where the unseen rows came from.
    choice
        Why that learner was taken, if there was a choice. Each fold makes its own.
    estimator
        The hardened model's learner or policy with its chosen settings, ready to fit on all rows.
    verdict
        The model that is `recommended`, and the hardened one's `lead` over its closest `rival`.
    """

    audits: dict[str, Audit]
    learner: str
    method: str
    choice: str
    estimator: BaseEstimator = field(repr=False, compare=False)
    verdict: Verdict
    _worth: Worth = field(repr=False, compare=False)

    def __getitem__(self, model: str) -> Audit:
        return self.audits[model]

    @property
    def incumbent(self) -> str:
        """The model that the hardened one would replace: "current", or else "plain"."""
        return "current" if "current" in self.audits else "plain"

    @property
    def break_even(self) -> float | None:
        """The share of cheaters who must game before the hardened model beats the `incumbent`.

        It goes by loss if the stakes are money, and else by accuracy. It is 0 if the hardened
        model always pays, and None if it does not even when all game. Unproven rows count
        against it.
        """
        share, pays_in_the_end = crossing(self["hardened"], self[self.incumbent])
        return (share or 0.0) if pays_in_the_end else None

    @property
    def worth(self) -> pd.DataFrame:
        """What each check of a policy wins, or without any, what verifying a priced column would.

        `alone` is the loss saved per row, or else the accuracy won, at the threat's share. Up to
        `alone_margin`, that may be sampling error. `alone_stopped` is the rise in the share of
        gaming cheaters who are stopped. Checks have the same three for `beside_others`. The best
        comes first. The first use takes several more fits.

        Except for a policy with one check, it is measured with the logistic learner, and on a
        sample of a large table, as `worth_method` says. Without checks, each column counts as
        verified for everybody, free of charge and beyond forging.
        """
        return self._worth.result[0]

    @property
    def worth_method(self) -> str:
        """How `worth` was measured, or why it is empty."""
        return self._worth.result[1]

    @cached_property
    def _detailed(self) -> dict[str, Audit]:
        """The audits whose details the report draws. The plain one has just those that it shows."""
        from gameproof.evaluation.details import details_of

        brief = replace(self["plain"])
        brief.__dict__["details"] = details_of(brief, is_brief=True)
        return {"hardened": self["hardened"], "plain": brief}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_detailed": self._detailed}

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain values, ready for JSON."""
        return {model: result.to_dict() for model, result in self.audits.items()} | {
            "learner": self.learner,
            "method": self.method,
            "choice": self.choice,
            "recommended": self.verdict.recommended,
            "lead": {"over": self.verdict.rival, **self.verdict.lead._asdict()},
            "break_even": self.break_even,
            "worth": plain(self.worth.reset_index()),
            "worth_method": self.worth_method,
        }

    def to_frame(self) -> pd.DataFrame:
        """One row per model and scenario."""
        frames = {model: result.to_frame() for model, result in self.audits.items()}
        return pd.concat(frames, names=["model"])

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """The report as one self-contained page, also written to `path` if one is given."""
        from gameproof.report.html import report

        return report(self, path)

    def _repr_html_(self) -> str:
        from gameproof.report.html import inline

        return inline(self)

    def __str__(self) -> str:
        from gameproof.report.terminal import as_text

        return as_text(self)


def compare(
    X: object,
    y: ArrayLike,
    threat: Threat,
    learner: str | BaseEstimator | type[BaseEstimator] | None = None,
    test: tuple[Any, ...] | None = None,
    sample_weight: ArrayLike | None = None,
    order_by: str | None = None,
    *,
    cv: int | Splitter | None = None,
    random_state: int | None = 0,
    current: object = None,
    by: Hashable = None,
    retrain: int | None = None,
) -> Comparison:
    """Train a hardened model and three baselines, and audit them on unseen rows.

    Parameters
    ----------
    X, y
        Raw rows and their labels, in memory or as Dask collections.
    threat : Threat
    learner : name, class, estimator or Policy, optional
        By default the best of those that can use the cost, validated within the training rows.
        Any scikit-learn classifier can stand in as the hardened model. A policy's
        `max_rejected` holds for every model, and if it names no learner, "logistic" or "boosting"
        is chosen.
    test : (X, y) or (X, y, sample_weight), optional
        Your own test rows. Without them, five stratified folds take turns.
    sample_weight : array, optional
        Takes the place of the threat's weight column.
    order_by : column name, optional
        Train on the earliest 60% of rows, choose the learner, `alpha` and the retuned threshold on
        the next 20%, and test on the latest. The column is not a feature.
    cv : int or scikit-learn splitter, optional
        The number of folds, or what makes them. Copies of a row, and the rows of one `person` of
        the threat, are never on both sides of a split.
    random_state : int or None
        Shuffles the rows into folds.
    current : fitted classifier, optional
        The team's own model, which is audited beside the others without being trained again.
    by : column name, optional
        Gives each audit its `by_group`.
    retrain : int, optional
        Adds the baseline "retrained": the plain model after so many rounds in which people game
        it, and it is trained again on all rows so far.

    Notes
    -----
    The first learner that can use the cost is taken untried if a class has fewer than 30 rows. With
    text only linear learners compete, and boosting sits out on a sparse matrix of over 1,000
    columns. A policy's learner is chosen without its limits and checks. Another library's
    classifier is fitted with the row weights, but not the stakes.

    `current` is cut at a policy's limit, unless its own threshold keeps the limit and is more
    accurate on the training rows. If it is a policy or gives no score, it stands as it is, and is
    not recommended when it rejects too many.

    Copies are equal in every feature, whatever their identifier or label. Equal rows count as
    different people if chance would give ten of them, or if they are over a tenth of the table;
    name a `person` if they are not. Where copies would chain a large part of all people together,
    or in partitions where different people hold them, only each person's rows stay together, and a
    note counts the copies. A splitter that takes `groups` is given these groups. With few people
    there are fewer folds.
    """
    if order_by is not None and test is not None:
        raise InputError("Give either test rows or a column to order by, not both.")
    if cv is not None and (order_by is not None or test is not None):
        raise InputError("cv chooses the test rows, so it cannot go with test or order_by.")
    require_seed(random_state)
    if retrain is not None:
        require_count(retrain, "retrain")
    if order_by is not None:
        threat = clone(checked(threat)).set_params(
            ignore=[*dict.fromkeys([*threat.ignore, order_by])]
        )
    data, estimators, policy = prepared(X, y, threat, learner, sample_weight)
    limit = None if policy is None else policy.max_rejected
    if by is not None and test is None:
        groups_in(data.preview.table, by)  # so that a wrong column fails before the work
    own = None if current is None else read_current(current, data, threat)
    moves = own is not None and is_movable(own) and limit != 1

    def trained(estimator: BaseEstimator, train: Dataset, tune: Dataset, unseen: Dataset) -> _Fold:
        hardened = fitted(within(policy, estimator, threat), train, threat)
        baselines = fit_baselines(hardened, train, tune.at_most(MANAGEABLE_ROWS), threat, retrain)
        cut = cut_within(current, train, threat, limit) if limit and moves else None
        team = {} if own is None else {"current": current}
        return _Fold({"hardened": hardened, **baselines, **team}, unseen, cut)

    if order_by is not None:
        train, tune, unseen = periods(data, order_by)
        estimator, choice = tuned(estimators, train, tune, threat)
        done = [trained(estimator, train, tune, unseen)]
        notes, weighed = overlap_notes(train, unseen, threat), iter([(train, unseen)])
        method = (
            f"the latest {unseen.size:,} rows by {order_by}, after training on the first "
            f"{train.size:,} and tuning on the next {tune.size:,}"
        )
    elif test is None:
        splits, notes = splits_of(data, threat, cv, random_state), []
        chosen, (estimator, choice) = choose_by_fold(estimators, data, splits, threat)

        def train_on(turn: int) -> _Fold:
            train, unseen = splits[turn]()
            fold = trained(chosen[turn], train, train, unseen)
            advance(1)
            return fold

        with progress("Training on each fold", len(splits)) as advance:
            if not moves and all(trains_on_one_core(each, data) for each in chosen):
                with quietly():
                    done = map_threads(train_on, range(len(splits)))
            else:
                done = [train_on(turn) for turn in range(len(splits))]
        if threat.person is not None:  # copies that different people hold can still be apart
            notes = [f"In the last split: {note}" for note in overlap_notes(*splits[-1](), threat)]
        tested = sum(fold.unseen.size for fold in done)
        method = f"{len(splits)}-fold cross-validation on {data.size:,} rows"
        if len(splits) == 1:
            method = f"{tested:,} rows held out of {data.size:,}"
        elif tested != data.size:
            method = f"{tested:,} test rows from {len(splits)} splits of {data.size:,} rows"
        if tested > data.size:
            notes.append("Some rows are tested more than once, so the intervals are too narrow.")
        has_own_folds = cv is None and len(splits) > 1
        fewer = few_folds(data, threat, policy, random_state) if has_own_folds else []
        weighed = (split() for split in fewer or splits)
    else:
        if not (isinstance(test, tuple | list) and len(test) in (2, 3)):
            raise InputError("Give the test rows as (X, y) or (X, y, sample_weight).")
        unseen = audited_rows(test[0], test[1], threat, *test[2:])
        estimator, choice = choose(estimators, data, threat)
        done = [trained(estimator, data, data, unseen)]
        notes, weighed = overlap_notes(data, unseen, threat), iter([(data, unseen)])
        method = f"{unseen.size:,} separate test rows"
    audits, cuts = {}, [fold.cut for fold in done]
    with progress("Auditing", len(done[0].models)) as advance:
        for name in done[0].models:
            pairs = [(fold.models[name], fold.unseen) for fold in done]
            audits[name] = audit_each(
                pairs, threat, in_full=True, by=by, cuts=cuts if name == "current" else None
            )
            audits[name].notes.extend(notes)
            advance(1)
    barred = []
    if own is not None:
        audits["current"].notes[:0] = notes_on(own, limit, cuts)
        if limit and not moves and audits["current"].deserving_rejected["nobody"] > limit:
            barred.append("current")
    tests, measured = [fold.unseen for fold in done], None
    verdict = judge(audits, tests, barred)
    if policy is not None and len(policy.checks) == 1:
        measured = gain(audits["hardened"], audits["unchecked"], tests)
    hardened = within(policy, estimator, threat)
    samples = sampled_folds(weighed, limit)
    worth = Worth(hardened, threat, samples, list(audits["plain"].gamed), measured)
    return Comparison(audits, name_of(estimator), method, choice, hardened, verdict, worth)


def require_seed(random_state: int | None) -> None:
    is_seed = isinstance(random_state, int | np.integer) and 0 <= random_state < 2**32
    if not (is_seed or random_state is None):
        raise InputError(f"random_state must be None or from 0 to 2**32 - 1, not {random_state!r}.")


def prepared(
    X: object, y: ArrayLike, threat: Threat, learner: object, sample_weight: ArrayLike | None
) -> tuple[Dataset, list[BaseEstimator], Policy | None]:
    """Rows ready to split, the learners to choose from, and `learner` if it is a policy."""
    estimators = candidates(learner, checked(threat))  # so that a wrong learner fails at once
    data = dataset_of(X, y, threat, sample_weight).collect(MANAGEABLE_ROWS, MANAGEABLE_BYTES)
    try:
        for name in data.table.names.intersection(threat.text_columns()):
            data.table.bag(name)  # split once, for all folds
        estimators = practical(estimators, data.table)
    except NotInMemory:
        estimators = candidates(learner, threat, only_linear=True)
    if threat.person is not None:
        data.preview.table.require(threat.person, "the threat names as person")
    data.map_reduce(_check_numbers, threat)
    data = with_context(data, threat, left_out_columns(data, threat))  # the same in every fold
    return data, estimators, _usable_policy(learner, threat, data)


def _usable_policy(learner: object, threat: Threat, data: Dataset) -> Policy | None:
    """The learner if it is a policy. A wrong check fails here, before any learner is tried."""
    if not isinstance(learner, Policy):
        return None
    require_usable(learner.checks, threat, data.preview.table)
    return learner


def splits_of(
    data: Dataset, threat: Threat, cv: int | Splitter | None, seed: int | None
) -> list[Split]:
    """The splits that `compare`'s `cv` asks for. There is at least one."""
    if cv is None:
        splits = folds(data, threat, _FOLDS, seed=seed)
    elif isinstance(cv, int | np.integer) and cv >= 2:
        splits = folds(data, threat, int(cv), enough=data.size, seed=seed)
    elif isinstance(cv, Splitter):
        splits = splits_by(cv, data, threat)
    else:
        raise InputError(f"cv must be 2 or more folds, or a splitter, not {cv!r:.60}.")
    if not splits:
        raise InputError(
            "One class has a single row, or only copies of one row or the rows of one person, so "
            "it cannot be both trained on and tested."
        )
    return splits


def _check_numbers(data: Dataset, threat: Threat) -> None:
    """Before the rows are split, so that a message gives a row's own number."""
    table = data.table
    table.with_missing(table.numeric(threat.features(table)))
    threat.gains(table)
