"""What the learners of a linear score on encoded columns share."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from gameproof.data.dataset import Dataset
from gameproof.data.partitions import InMemory, Partitions
from gameproof.data.table import Array, Table
from gameproof.learners.base import StrategicClassifier
from gameproof.learners.encoding import Encoded, Encoding, encoded, with_numbers
from gameproof.search.shifts import require_filled
from gameproof.solvers.sample import Sampled, sample_size
from gameproof.threat.costs import FeatureCost, GeometricCost
from gameproof.threat.costs.base import priced_column


class LinearLearner(StrategicClassifier):
    """`coef_` and `intercept_` are in the units of the raw columns, numeric ones first."""

    reads_text = True

    @property
    def categories_(self) -> dict[Hashable, list[Any]]:
        return dict(self.encoding_.categories)

    @property
    def vocabularies_(self) -> dict[Hashable, pd.Index]:
        """The words of each text column."""
        return dict(self.encoding_.vocabularies)

    @property
    def coef_names_(self) -> list[str]:
        """What each weight multiplies."""
        return self.encoding_.names()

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
        self.encoding_, numbers = Encoding.learn(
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
        sample = with_numbers(data.sample(size), self.encoding_.numeric)
        return Sampled(parts, InMemory(encoded(sample, self.encoding_))), center

    def _geometry(self, table: Table) -> tuple[Any, Array]:
        """The geometric cost, and where its columns are among the encoded ones."""
        geometry = self.threat_.bind(table, self._features)
        if self.encoding_.flagged:
            require_filled(geometry.columns.intersection(self.encoding_.flagged))
        return self.encoding_.movable(geometry)

    def _keep(self, w: Array, intercept: float) -> None:
        self.coef_ = self._sign * w[None] + 0.0
        self.intercept_ = np.array([self._sign * intercept])

    def _score(self, table: Table) -> Array:
        numeric = self.encoding_.numeric
        numbers = table.matrix(numeric)
        gappy = table.with_missing(numeric)
        if len(gappy) and isinstance(self.threat_.cost, GeometricCost):
            require_filled(gappy.intersection(self.threat_.bind(table, self._features).columns))
        w = self._sign * self.coef_[0]
        # Making a category up must not pay: where one can be claimed, unknown counts as worst.
        keys = self.threat_.cost.named_columns() if self.encoding_.categories else []
        keys = [key for key in keys if not isinstance(key, str) or key in self._features]
        worst = self.encoding_.lowest(w, (priced_column(key, table, table.names) for key in keys))
        scores = self.encoding_.design(table, numbers, gappy, worst).times(w)
        scores += self._sign * self.intercept_[0]
        return scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = isinstance(getattr(self.threat, "cost", None), FeatureCost)
        return tags


def _other_means(rows: Encoded, has_numbers: bool) -> Array:
    """Of the indicators, categories and words."""
    weights = rows.data.fractions
    return np.concatenate([weights @ part for part in rows.design.parts[has_numbers:]])
