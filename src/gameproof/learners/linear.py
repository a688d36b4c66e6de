"""What the learners of a linear score on encoded columns share."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from gameproof.costs import FeatureCost, GeometricCost
from gameproof.costs.base import priced_column
from gameproof.learners.base import StrategicClassifier
from gameproof.learners.encoding import Encoding
from gameproof.population import Population
from gameproof.response.shifts import require_filled
from gameproof.solvers.design import Design
from gameproof.table import Array, Table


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

    def _encode(self, table: Table, population: Population) -> tuple[Design, Array, Array]:
        """Learn the encoding. Returns the encoded rows, their shares and their mean."""
        shares = np.ones(len(table)) if population.counts is None else population.counts.copy()
        shares /= shares.sum()
        for name in self.threat.text:
            table.require(name, "the threat reads as text")
        prices = self._prices(table)
        text = [
            n
            for n in self._features[: None if table.is_frame else 0]
            if n in self.threat.text or (n in prices and prices[n].rewords)
        ]
        self.encoding_, design = Encoding.learn(table, self._features, prices, text, shares)
        others = [shares @ part for part in design.parts[int(len(self.encoding_.numeric) > 0) :]]
        return design, shares, np.concatenate([self.encoding_.means, *others])

    def _geometry(self, table: Table) -> tuple[Any, Array]:
        """The geometric cost, and where its columns are among the encoded ones."""
        geometry = self.threat.bind(table, self._features)
        if self.encoding_.flagged:
            require_filled(geometry.columns.intersection(self.encoding_.flagged))
        return self.encoding_.movable(geometry)

    def _keep(self, w: Array, intercept: float) -> None:
        self.coef_ = self._sign * w[None] + 0.0
        self.intercept_ = np.array([self._sign * intercept])

    def _score(self, table: Table) -> Array:
        numeric = self.encoding_.numeric
        numbers = table.matrix(numeric)
        gappy = table.gappy(numeric)
        if len(gappy) and isinstance(self.threat.cost, GeometricCost):
            require_filled(gappy.intersection(self.threat.bind(table, self._features).columns))
        w = self._sign * self.coef_[0]
        # Making a category up must not pay: where one can be claimed, unknown counts as worst.
        keys = self.threat.cost.named_columns() if self.encoding_.categories else []
        keys = [key for key in keys if not isinstance(key, str) or key in self._features]
        worst = self.encoding_.lowest(w, (priced_column(key, table, table.names) for key in keys))
        scores = self.encoding_.design(table, numbers, gappy, worst).times(w)
        scores += self._sign * self.intercept_[0]
        return scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = isinstance(getattr(self.threat, "cost", None), FeatureCost)
        return tags
