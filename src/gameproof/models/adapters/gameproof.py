"""gameproof's own learners, which give their form themselves, and its wrappers."""

from sklearn.base import BaseEstimator

from gameproof._util.errors import NotExact
from gameproof.data.dummies import Dummies
from gameproof.models.adapter import ClassifierAdapter, Values, WrapperAdapter
from gameproof.models.form import Codes, Inputs, Score
from gameproof.models.registry import register
from gameproof.models.relabelled import Relabelled


class _Learner(ClassifierAdapter):
    takes_unknown, needs_sample = True, False

    def score(self, model: BaseEstimator, X: Inputs) -> Score:
        score: Score = model.form().score
        return score

    def dummies(self, model: BaseEstimator) -> Dummies:
        dummies: Dummies = model.dummies_
        return dummies

    def categories(self, model: BaseEstimator, values: Values) -> Codes:
        if not model.categories_:  # a cutoff on a finite domain has no form
            return {}
        codes: Codes = model.form().score.codes
        return codes


class _TableReader(_Learner):
    takes_table = True


class _Policy(_TableReader):
    def categories(self, model: BaseEstimator, values: Values) -> Codes:
        return {model.features_.get_loc(name): known for name, known in model.categories_.items()}


class _Function(ClassifierAdapter):
    def score(self, model: BaseEstimator, X: Inputs) -> Score:
        raise NotExact("it is a function, whose code cannot be read")


class _Relabelled(WrapperAdapter):
    def inner(self, wrapper: BaseEstimator) -> BaseEstimator:
        return wrapper.model

    def around(self, wrapper: BaseEstimator, stand_in: BaseEstimator) -> BaseEstimator:
        return Relabelled(stand_in, wrapper.classes_)


register(_Relabelled(), "gameproof", "Relabelled")
register(_Function(), "gameproof", "Function")
register(_Policy(), "gameproof", "Policy")
register(_TableReader(), "gameproof", "LinearLearner", "StrategicBoostingClassifier")
register(_Learner(), "gameproof", "CutoffClassifier")
