"""What the learners of a linear score on encoded columns share."""

from dataclasses import replace
from typing import cast

import numpy as np
from sklearn.utils import Tags

from gameproof.data.dataset import Dataset
from gameproof.data.partitions import InMemory, Partitions
from gameproof.data.table import Array, Table
from gameproof.fitted.linear import FittedLinear
from gameproof.learners.base import StrategicClassifier
from gameproof.learners.encoding import Encoded, encoded, learn_encoding, with_numbers
from gameproof.solvers.sample import Sampled, sample_size
from gameproof.threat.costs import FeatureCost
from gameproof.threat.costs.geometry import Geometry, require_filled


class LinearLearner(FittedLinear, StrategicClassifier):
    """Encodes the training rows, and keeps the weights that a subclass finds for them."""

    reads_text = True

    def _learn_encoding(self, data: Dataset) -> Partitions[Encoded]:
        """Returns the rows with just their numbers."""
        table = data.preview.table
        for name in self.threat_.text:
            table.require(name, "the threat reads as text")
        prices = self._prices(table)
        text = [
            n
            for n in self._features[: None if table.is_frame else 0]
            if n in self.threat_.text or (n in prices and prices[n].rewords)
        ]
        self.encoding_, numbers = learn_encoding(
            data, self._features, prices, text, self.threat_.keep
        )
        return numbers

    def _encode(
        self, data: Dataset, numbers: Partitions[Encoded], per_column: int
    ) -> tuple[Sampled[Encoded], Array]:
        """The encoded rows and their mean. `per_column` sets the size of the solver's sample."""
        parts = numbers.map(encoded, self.encoding_)
        center = self.encoding_.means
        if self.encoding_.width > len(center):
            center = np.append(center, parts.map_reduce(_other_means, len(center) > 0))
        size = sample_size(data.size, len(center), per_column)
        if size is None:
            return Sampled(parts), center
        # Weighed as among all rows.
        drawn = replace(data.sample(size), parent_totals=data.totals, parent_staked=data.staked)
        sample = with_numbers(drawn, self.encoding_.numeric)
        return Sampled(parts, InMemory(encoded(sample, self.encoding_))), center

    def _geometry(self, table: Table) -> tuple[Geometry, Array]:
        """The geometric cost, and where its columns are among the encoded ones."""
        geometry = cast(Geometry, self.threat_.bind(table, self._features))
        if self.encoding_.flagged:
            require_filled(geometry.columns.intersection(self.encoding_.flagged))
        return self.encoding_.movable(geometry)

    def _keep(self, w: Array, intercept: float) -> None:
        self.coef_ = self._sign * w[None] + 0.0
        self.intercept_ = np.array([self._sign * intercept])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = isinstance(getattr(self.threat, "cost", None), FeatureCost)
        return tags


def _other_means(rows: Encoded, has_numbers: bool) -> Array:
    """Of the indicators, categories and words."""
    weights = rows.data.fractions
    return np.concatenate([weights @ part for part in rows.design.parts[has_numbers:]])
