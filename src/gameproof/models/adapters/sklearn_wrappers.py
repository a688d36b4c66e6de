"""scikit-learn's pipelines, searches, thresholds and calibration."""

from copy import copy

from sklearn.base import BaseEstimator

from gameproof._util.errors import NotExact
from gameproof.models.adapter import WrapperAdapter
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
    changes_decision = True

    def inner(self, wrapper: BaseEstimator) -> BaseEstimator:
        members = getattr(wrapper, "calibrated_classifiers_", None)
        return members[0].estimator if members else None

    def around(self, wrapper: BaseEstimator, stand_in: BaseEstimator) -> BaseEstimator:
        member, *others = wrapper.calibrated_classifiers_
        if others:
            raise NotExact(f"it averages {len(others) + 1} calibrated models")
        for part in (member, *member.calibrators):
            require_known(part)
        wrapper, member = copy(wrapper), copy(member)
        wrapper.calibrated_classifiers_, member.estimator = [member], stand_in
        return wrapper


_SEARCHES = "GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV"
_MONOTONE_CALIBRATORS = "_SigmoidCalibration", "_TemperatureScaling", "IsotonicRegression"

register(Pipeline(), "sklearn", "Pipeline")
register(_Holder("estimator"), "sklearn", "FrozenEstimator")
register(_Holder("best_estimator_"), "sklearn", *_SEARCHES)
register(_Threshold(), "sklearn", "FixedThresholdClassifier", "TunedThresholdClassifierCV")
register(_Calibration(), "sklearn", "CalibratedClassifierCV")
register("part of a calibration", "sklearn", "_CalibratedClassifier", *_MONOTONE_CALIBRATORS)
