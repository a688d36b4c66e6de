"""imbalanced-learn's pipeline."""

from typing import Any

from gameproof.models.adapters.sklearn_wrappers import Pipeline
from gameproof.models.registry import register


class _Pipeline(Pipeline):
    def steps(self, wrapper: Any) -> list[Any]:
        """Samplers act only in training, even those that have a `transform`."""
        return [step for step in super().steps(wrapper) if not hasattr(step, "fit_resample")]


register(_Pipeline(), "imblearn", "Pipeline")
