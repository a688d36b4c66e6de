"""The team's own model in a comparison, and its threshold at the limit on rejections."""

import numpy as np
from sklearn.exceptions import NotFittedError

from gameproof._util.errors import InputError
from gameproof.data.dataset import Dataset
from gameproof.data.table import Array
from gameproof.evaluation.operating_point import cut_for
from gameproof.learners.policy import Policy
from gameproof.models.model import Model
from gameproof.models.rules import model_of
from gameproof.threat.threat import Threat

_SEEN = (
    "It was not trained again, and may have been trained on the tested rows. If so, its figures "
    "are likely too good."
)


def read_current(estimator: object, data: Dataset, threat: Threat) -> Model:
    """Raises `InputError` unless it is a fitted classifier whose columns these rows have."""
    try:
        return model_of(estimator, data.preview.table, threat)
    except NotFittedError:
        raise InputError(
            f"current takes the model that you use today, and this {type(estimator).__name__} is "
            "not fitted. To have it trained in each fold, give it as the learner."
        ) from None


def is_movable(model: Model) -> bool:
    """Whether it has one threshold on a score."""
    return model.has_score and not isinstance(model.classifier, Policy)


def cut_within(estimator: object, train: Dataset, threat: Threat, limit: float) -> float | None:
    """The acceptance score at the limit on these rows, or None for the model's own threshold.

    That stays if it keeps the limit and does better, for no other model must use up the limit.
    """
    cut = cut_for(estimator, train, threat, limit)
    own, moved = (train.map_reduce(_errors, estimator, threat, each) for each in (None, cut))
    return None if own[0] <= limit * train.totals[1] and own[1] < moved[1] else cut


def notes_on(model: Model, limit: float | None, cuts: list[float | None]) -> list[str]:
    """What a reader must know, given the limit on rejections and each fold's `cut_within`."""
    if limit is None:
        return [_SEEN]
    if not is_movable(model):
        return [_SEEN, "It has no single threshold to move, so it was not put at the limit."]
    if all(cut is None for cut in cuts):
        return [_SEEN, "It keeps its own threshold, which is within the limit and does better."]
    moved = f"to reject at most {100 * limit:g}% of the deserving among the training rows"
    return [_SEEN, f"Its threshold was moved, {moved}."]


def _errors(data: Dataset, estimator: object, threat: Threat, cut: float | None) -> Array:
    """Shape (2,): the weight of the deserving who are rejected, and the accuracy that is lost."""
    model = model_of(estimator, data.table, threat)
    is_wrong = (model if cut is None else model.cut_at(cut)).accepts(data.table) != data.deserving
    weights = 1.0 if data.sample_weight is None else data.sample_weight
    return np.array([(weights * (is_wrong & data.deserving)).sum(), data.weights @ is_wrong])
