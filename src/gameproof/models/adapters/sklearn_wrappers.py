"""scikit-learn's pipelines, searches, thresholds and calibration."""

from copy import copy

from sklearn.base import BaseEstimator

from gameproof.models.adapter import ClassifierAdapter, WrapperAdapter
from gameproof.models.registry import register, require_known


class Pipeline(WrapperAdapter):
    def inner(self, wrapper: BaseEstimator) -> BaseEstimator:
        return wrapper.steps[-1][1]

    def steps(self, wrapper: BaseEstimator) -> list[BaseEstimator]:
        return [step for _, step in wrapper.steps[:-1] if step not in (None, "passthrough")]


class _Holder(WrapperAdapter):
    def __init__(self, attribute: str) -> None:
        self.attribute = attribute

    def inner(self, wrapper: BaseEstimator) -> BaseEstimator:
        return getattr(wrapper, self.attribute, None)


class _Threshold(WrapperAdapter):
    changes_decision = True

    def inner(self, wrapper: BaseEstimator) -> BaseEstimator:
        return getattr(wrapper, "estimator_", wrapper.estimator)

    def around(self, wrapper: BaseEstimator, stand_in: BaseEstimator) -> BaseEstimator:
        wrapper = copy(wrapper)
        wrapper.estimator = wrapper.estimator_ = stand_in
        return wrapper


class _Calibration(WrapperAdapter):
    """With one member. With more it is a `_CalibratedMean`."""

    changes_decision = True

    def inner(self, wrapper: BaseEstimator) -> BaseEstimator:
        members = getattr(wrapper, "calibrated_classifiers_", [])
        return members[0].estimator if len(members) == 1 else None

    def around(self, wrapper: BaseEstimator, stand_in: BaseEstimator) -> BaseEstimator:
        (member,) = wrapper.calibrated_classifiers_
        for part in (member, *member.calibrators):
            require_known(part)
        member = copy(member)
        member.estimator = stand_in
        return _with_one(wrapper, member)


class _CalibratedMean(ClassifierAdapter):
    def members(self, model: BaseEstimator) -> list[tuple[float, BaseEstimator]]:
        members = getattr(model, "calibrated_classifiers_", [])
        return [(1 / len(members), _with_one(model, member)) for member in members]


def _with_one(calibration: BaseEstimator, member: object) -> BaseEstimator:
    calibration = copy(calibration)
    calibration.calibrated_classifiers_ = [member]
    return calibration


_SEARCHES = "GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV"
_MONOTONE_CALIBRATORS = "_SigmoidCalibration", "_TemperatureScaling", "IsotonicRegression"

register(Pipeline(), "sklearn", "Pipeline")
register(_Holder("estimator"), "sklearn", "FrozenEstimator")
register(_Holder("best_estimator_"), "sklearn", *_SEARCHES)
register(_Threshold(), "sklearn", "FixedThresholdClassifier", "TunedThresholdClassifierCV")
register(_Calibration(), "sklearn", "CalibratedClassifierCV")
register(_CalibratedMean(), "sklearn", "CalibratedClassifierCV")
register("part of a calibration", "sklearn", "_CalibratedClassifier", *_MONOTONE_CALIBRATORS)
