"""Play rounds of publishing, gaming and retraining."""

from collections.abc import Iterator
from itertools import islice, repeat
from operator import itemgetter
from os import PathLike

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from gameproof._util.errors import require_count
from gameproof._util.progress import progress
from gameproof.data.dataset import MANAGEABLE_ROWS, Dataset
from gameproof.evaluation import Audit
from gameproof.evaluation.auditing import audit_each
from gameproof.evaluation.baselines import plain_learners
from gameproof.evaluation.choosing import fitted, name_of, within
from gameproof.evaluation.comparing import prepared, require_seed, splits_of
from gameproof.evaluation.retraining import Belief, responses, retrainings
from gameproof.evaluation.validation import choose
from gameproof.learners.policy import Policy
from gameproof.models.rules import model_of
from gameproof.search.routes import search_for
from gameproof.threat.threat import Threat

STRATEGIES = "left alone", "latest rows", "all rows", "hardened"
_FOLDS = 3  # of which one is held out


class Rounds(pd.DataFrame):  # type: ignore[misc]
    """What `simulate` returns: a data frame that can draw itself. Its slices are plain frames.

    `attrs` holds the `learner`, `sees`, and the numbers of `training_rows` and `test_rows`.
    """

    def to_chart(self, path: str | PathLike[str] | None = None) -> str:
        """The chart as one self-contained HTML page, also written to `path` if one is given."""
        from gameproof.report.html import report

        return report(self, path)

    def _repr_html_(self) -> str:
        from gameproof.report.html import inline

        return inline(self) + str(super()._repr_html_() or "")


def simulate(
    X: object,
    y: ArrayLike,
    threat: Threat,
    rounds: int = 12,
    learner: str | BaseEstimator | type[BaseEstimator] | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    sees: int | None = None,
    random_state: int | None = 0,
) -> Rounds:
    """Publish a model, let people respond, retrain on what they hand in, and repeat.

    Parameters
    ----------
    X, y
        True rows and their labels. A third is held out for the figures, split as in `compare`.
    threat : Threat
        Its `who` and `share` say who responds.
    rounds : int
    learner, sample_weight
        As in `compare`. The plain models are of the learner's family.
    sees : int, optional
        People do not know the model. In each round they see its decisions on so many training
        rows, fit a plain model to those, and respond to that. The real model judges them.
    random_state : int or None
        For the split, and for the decisions that people see.

    Returns
    -------
    data frame
        A line for each `round`, from 1, and `strategy`: the plain model "left alone", retrained on
        the "latest rows" or on "all rows" so far, and the "hardened" one. `accuracy` is that under
        the simulated people, and proves nothing. `floor`, `expected`, `cheaters_stopped`,
        `deserving_rejected`, `unproven` and, with stakes in money, `expected_loss` are those of an
        `Audit`, in which cheaters know the model. `accuracy_ungamed` is that if nobody games.

    Notes
    -----
    The same people respond in every round, each time from their true rows. A `share` below 1 splits
    the weight of each row that moves. If all the decisions that people see are the same, nobody
    moves. With `sees` and `who="everyone"`, `accuracy` can fall below the floor, since a wrong copy
    misleads deserving people too.
    """
    require_count(rounds, "rounds")
    if sees is not None:
        require_count(sees, "sees", least=2)
    require_seed(random_state)
    data, estimators, policy = prepared(X, y, threat, learner, sample_weight)
    train, unseen = splits_of(data.at_most(MANAGEABLE_ROWS), threat, _FOLDS, random_state)[0]()
    estimator = choose(estimators, train, threat)[0]
    hardened = fitted(within(policy, estimator, threat), train, threat)
    plain = plain_learners(hardened, threat)[0].fit_dataset(train)
    seed = np.random.SeedSequence(random_state)  # so that all strategies show the same rows
    lines = []
    with progress("Playing rounds", rounds * len(STRATEGIES)) as advance:
        for strategy in STRATEGIES:
            believed = _belief(hardened, train, threat, sees, np.random.default_rng(seed))
            models: Iterator[tuple[object, object]]
            if strategy in ("latest rows", "all rows"):
                models = retrainings(plain, train, threat, strategy == "all rows", believed)
            else:
                fixed = hardened if strategy == "hardened" else plain
                models = ((model, believed(model)) for model in repeat(fixed))
            audited = None
            for count, (model, target) in enumerate(islice(models, rounds), 1):
                if model is not audited:
                    audited, audit = model, audit_each([(model, unseen)], threat)
                gamed = audit.accuracy[threat.who]
                if target is not model:
                    gamed = _accuracy(model, target, unseen, threat)
                lines.append({"round": count, "strategy": strategy, **_figures(audit, gamed)})
                advance(1)
    frame = Rounds(sorted(lines, key=itemgetter("round")))
    sizes = {"training_rows": train.size, "test_rows": unseen.size}
    frame.attrs = {"learner": name_of(estimator), "sees": sees, **sizes}
    return frame


def _belief(
    hardened: BaseEstimator,
    data: Dataset,
    threat: Threat,
    sees: int | None,
    random: np.random.Generator,
) -> Belief:
    """People who see `sees` decisions on rows of `data` copy them with a plain model."""
    if sees is None:
        return lambda model: model
    learner = hardened.unfitted_learner() if isinstance(hardened, Policy) else hardened
    # A copy imitates decisions, in which no mistake is dearer than another.
    imitator = plain_learners(learner, clone(threat).set_params(stakes="equal"))[0]
    target = data.target._replace(stakes="equal", row_stakes=None)

    def copy(model: object) -> object:
        table = data.table.take(random.choice(data.size, sees, p=data.fractions))
        accepted = model_of(model, table, threat).accepts(table)
        if accepted.all() or not accepted.any():
            return None
        return clone(imitator).fit_dataset(Dataset(table, accepted, None, data.classes, target))

    return copy


def _accuracy(model: object, target: object, data: Dataset, threat: Threat) -> float:
    """That of `model` when all in the threat's `who` respond to `target`."""
    search = search_for(model_of(model, data.table, threat), data.table, threat, None)
    accepted = search.accepts_after(responses(target, data, threat, with_followers=False))
    return float(data.weights @ (accepted == data.deserving))


def _figures(audit: Audit, gamed: float) -> dict[str, float]:
    """One line of the frame. `gamed` is the accuracy if all of the simulated people respond."""
    calm = audit.accuracy["nobody"]
    return {
        "floor": audit.floor,
        "expected": audit.expected,
        "accuracy": (1 - audit.share) * calm + audit.share * gamed,
        "accuracy_ungamed": calm,
        "cheaters_stopped": audit.cheaters_stopped["cheaters"],
        "deserving_rejected": audit.deserving_rejected["cheaters"],
        **({} if audit.expected_loss is None else {"expected_loss": audit.expected_loss}),
        "unproven": audit.unproven,
    }
