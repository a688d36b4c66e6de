"""imbalanced-learn's pipeline and ensembles. Those differ from scikit-learn's only in training."""

from sklearn.base import BaseEstimator

from gameproof.models.adapters import sklearn_ensembles, sklearn_trees
from gameproof.models.adapters.sklearn_wrappers import Pipeline
from gameproof.models.registry import register


class _Pipeline(Pipeline):
    def steps(self, wrapper: BaseEstimator) -> list[BaseEstimator]:
        """Samplers act only in training, even those that have a `transform`."""
        return [step for step in super().steps(wrapper) if not hasattr(step, "fit_resample")]


register(_Pipeline(), "imblearn", "Pipeline")
register(sklearn_trees.MeanOfTrees(), "imblearn", "BalancedRandomForestClassifier")
register(sklearn_ensembles.AdaBoost(), "imblearn", "RUSBoostClassifier")
register(
    sklearn_ensembles.Bagging(), "imblearn", "BalancedBaggingClassifier", "EasyEnsembleClassifier"
)
