"""A linear score on encoded columns."""

from collections.abc import Collection, Hashable
from dataclasses import asdict, dataclass
from typing import ClassVar, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr

from gameproof._util.errors import InputError, quoted
from gameproof._util.schema import Content, Schema, validated
from gameproof.data.names import positions_of
from gameproof.data.table import Array, Table
from gameproof.fitted.base import FittedModel
from gameproof.fitted.encoding import Encoding
from gameproof.fitted.one_row import LinearScorer
from gameproof.fitted.state import (
    Items,
    Name,
    Weight,
    from_plain,
    require_distinct,
    to_plain,
)
from gameproof.models.form import Linear
from gameproof.threat.costs import Cost, FeatureCost, GeometricCost
from gameproof.threat.costs.geometry import Geometry, Halfspaces, require_filled
from gameproof.threat.threat import Label, Threat

_Figure: TypeAlias = Literal["objective", "n_iter", "equilibrium_gap"]


class _Fitted(Schema):
    """Weights in the order of `Encoding`, with scikit-learn's sign."""

    means: Items[Weight]
    flagged: Items[Name]
    categories: Items[tuple[Name, Items[Label]]]
    vocabularies: Items[tuple[Name, Items[StrictStr]]] = Field(default_factory=list)
    coef: Items[Weight]
    intercept: Weight
    figures: dict[_Figure, StrictInt | StrictFloat] = Field(default_factory=dict)
    certificate: Content | None = None


class _Certificate(Schema):
    holds: StrictBool
    factor: StrictFloat | None = Field(None, allow_inf_nan=True)
    smallest_eigenvalue: StrictFloat | None = None


@dataclass(frozen=True)
class Certificate:
    """Brückner, Kanzow and Scheffer's sufficient condition for a unique equilibrium.

    Attributes
    ----------
    holds
        Whether it is met. If not, the equilibrium may be unique all the same.
    factor
        By how much it is met (above 1) or missed. None where the condition does not apply.
    smallest_eigenvalue
        Of the arrowhead matrix at the solution. Positive is a local check only.
    """

    holds: bool
    factor: float | None = None
    smallest_eigenvalue: float | None = None


class FittedLinear(FittedModel):
    """`coef_` and `intercept_` are in the units of the raw columns, numeric ones first."""

    encoding_: Encoding
    coef_: Array
    intercept_: Array

    @property
    def categories_(self) -> dict[Hashable, list[Hashable]]:
        return dict(self.encoding_.categories)

    @property
    def vocabularies_(self) -> dict[Hashable, pd.Index]:
        """The words of each text column."""
        return dict(self.encoding_.vocabularies)

    @property
    def coef_names_(self) -> list[str]:
        """What each weight multiplies."""
        return self.encoding_.names()

    def _lower_score(self, amount: float) -> None:
        self.intercept_ = self.intercept_ - self._sign * amount

    def score_form(self) -> Linear:
        encoding, inputs, w = self.encoding_, self._features, self.coef_[0]
        slopes, empty = np.zeros((2, len(inputs)))
        count = len(encoding.numeric)
        numeric = slice(None) if count == len(inputs) else positions_of(encoding.numeric, inputs)
        slopes[numeric] = w[:count]
        empty[numeric] = slopes[numeric] * encoding.means
        for name in encoding.flagged:
            empty[inputs.get_loc(name)] += w[encoding.starts[name]]
        codes, terms, claimable = {}, {}, self._priced_columns() if encoding.categories else set()
        for name, known in encoding.categories.items():
            weights = w[encoding.starts[name] :][: len(known) + 1]
            # Making a category up must not pay: where one can be claimed, unknown counts as worst.
            worst = self._sign * (self._sign * weights[:-1]).min() if known else 0.0
            position = inputs.get_loc(name)
            codes[position] = known
            terms[position] = np.append(weights, worst if name in claimable else 0.0)
        words = {
            inputs.get_loc(name): pd.Series(w[span], encoding.vocabularies[name])
            for name, span in encoding.word_spans.items()
        }

        def in_bags(cost: Geometry | Halfspaces) -> tuple[Geometry | Halfspaces, Array]:
            cost, positions = encoding.movable(cost)
            return cost, w[positions]

        return Linear(
            slopes,
            self.intercept_[0],
            codes,
            empty=empty,
            terms=terms,
            words=words,
            in_bags=in_bags,
        )

    def _priced_columns(self) -> set[Hashable]:
        """Those of the model's columns that the cost names, or gives the position of."""
        inputs, keys = self._features, self.threat_.cost.named_columns()
        places = [key for key in keys if not isinstance(key, str) and key not in inputs]
        return {*keys, *(inputs[p] for p in places if p in range(len(inputs)))}

    def required_columns(self) -> pd.Index:
        """Those that a geometric cost moves, since it has no price for an empty cell."""
        if not isinstance(self.threat_.cost, GeometricCost):
            return super().required_columns()
        zeros = Table.of(pd.DataFrame(0.0, [0], self._features))
        return self.threat_.bind(zeros, self._features).columns

    def _score(self, table: Table) -> Array:
        if isinstance(self.threat_.cost, GeometricCost) and len(
            missing := table.with_missing(self.encoding_.numeric)
        ):
            require_filled(missing.intersection(self.required_columns()))
        return super()._score(table)

    def _row_scorer(self) -> LinearScorer:
        linear = self.score_form()
        assert linear.empty is not None
        linear.empty[self._features.isin(self.required_columns())] = np.nan
        return LinearScorer(self._features, linear, self._sign)

    def _get_fitted(self) -> Content:
        encoding, certificate = self.encoding_, getattr(self, "certificate_", None)
        figures = [name for name in get_args(_Figure) if hasattr(self, f"{name}_")]
        return {
            "means": encoding.means.tolist(),
            "flagged": encoding.flagged,
            "categories": list(encoding.categories.items()),
            "vocabularies": [(name, words.tolist()) for name, words in self.vocabularies_.items()],
            "coef": self.coef_[0].tolist(),
            "intercept": float(self.intercept_[0]),
            "figures": {name: getattr(self, f"{name}_") for name in figures},
            "certificate": None if certificate is None else to_plain(asdict(certificate)),
        }

    def _set_fitted(self, fitted: Content) -> None:
        state = validated(_Fitted, fitted, "the fitted values")
        listed: list[tuple[Hashable, Collection[Label]]] = [*state.categories, *state.vocabularies]
        for name, values in listed:
            require_distinct(values, f"the values of column {quoted(name)}")
        special = [*(name for name, _ in listed), *state.flagged]
        require_distinct(special, "its columns of categories, of text and with empty cells")
        if unknown := set(special).difference(self._features):
            raise InputError(
                f"It has weights for {quoted(min(unknown, key=str))}, which is no column."
            )
        self.encoding_ = Encoding(
            self._features.drop([name for name, _ in listed]),
            np.array(state.means),
            list(state.flagged),
            {name: list(known) for name, known in state.categories},
            {name: pd.Index(words, object) for name, words in state.vocabularies},
        )
        if (len(state.means), len(state.coef)) != (
            len(self.encoding_.numeric),
            self.encoding_.width,
        ):
            raise InputError("Its weights do not match its columns.")
        self.coef_, self.intercept_ = np.array([state.coef]), np.array([state.intercept])
        for figure, value in state.figures.items():
            setattr(self, f"{figure}_", value)
        if state.certificate is not None:
            certificate = validated(_Certificate, from_plain(state.certificate), "the certificate")
            self.certificate_ = Certificate(**certificate.model_dump())


class FittedLogistic(FittedLinear, name="logistic"):
    trained_by = "StrategicLogisticRegression"
    usable_costs: ClassVar[tuple[type[Cost], ...]] = (FeatureCost, GeometricCost)

    def __init__(
        self, threat: Threat, alpha: float = 1e-3, tol: float = 1e-8, max_iter: int = 1000
    ) -> None:
        self.threat = threat
        self.alpha = alpha
        self.tol = tol
        self.max_iter = max_iter
