"""The estimator contract that all learners share."""

from abc import abstractmethod
from collections.abc import Hashable
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gameproof._util.errors import InputError
from gameproof._util.schema import Schema, validated
from gameproof._util.threads import serial_blas
from gameproof.data.dataset import Dataset
from gameproof.data.edits import Edit
from gameproof.data.inputs import map_rows
from gameproof.data.table import Array, Table
from gameproof.fitted.base import FittedModel
from gameproof.learners.hashing import fingerprint
from gameproof.threat.constraints import constraints_in
from gameproof.threat.costs import FeatureCost
from gameproof.threat.costs.column import ColumnPrice
from gameproof.threat.costs.empty import without_codes
from gameproof.threat.datasets import dataset_of, left_out_columns
from gameproof.threat.followers.survey import followers_in, require_fixed_stakes
from gameproof.threat.threat import checked

# By the name that the command line and the model file use. Learners enter as they are defined.
LEARNERS: dict[str, type["StrategicClassifier"]] = {}


class StrategicClassifier(FittedModel, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A binary classifier that is trained for a threat.

    A learner is a `FittedModel` of some kind that also trains, in `_fit`.
    """

    kinds = LEARNERS
    reads_text: ClassVar[bool] = False
    _parameters: ClassVar[type[Schema]] = Schema  # what the parameters may hold

    def fit(self, X: object, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on raw rows.

        Columns that the threat sets aside are not read. Nor are identifiers and dates that it does
        not name; `left_out_` lists those. Nor are the columns that follow priced ones, which are in
        `followers_`. The model keeps its own copy of the threat, `threat_`.
        """
        threat = checked(self.threat)
        self.check_cost(threat.cost)
        data = dataset_of(X, y, threat, sample_weight)
        self.fit_dataset(data)
        self._fingerprint = fingerprint(data, self.select_features)
        return self

    def was_trained_on(self, data: Dataset) -> bool:
        """Whether these are the very rows that `fit` was given."""
        known = self._fingerprint
        if known is None or known[0] != data.size:
            return False
        return known == fingerprint(data, self.select_features)

    def fit_dataset(self, data: Dataset) -> Self:
        """`fit` on rows that are already checked, without noting them for `was_trained_on`."""
        self._check_parameters()
        table = data.preview.table
        features = self._readable(table)
        left_out = {
            name: kind
            for name, kind in left_out_columns(data, self.threat).items()
            if name in features
        }
        features = features.drop(list(left_out))
        require_fixed_stakes(table, self.threat, features)
        constraints_in(table, self.threat)
        moves = self.threat.bind(table, features)
        followers, survey = followers_in(table, self.threat, moves)
        # No floor on a follower is tight, and a learner would lean on just that column.
        unread = features[features.isin(followers.names)]
        if len(unread) == len(features):
            unread = unread.difference(moves.columns)
        if table.has_names and self.threat.goes_by_name() and len(unread) < len(features):
            features = features.drop(unread)
        elif len(unread):  # the columns go by position, so these stay in place without a weight
            data = data.map_tables(_flattened, unread)
        if codes := self.threat.cost.empty_codes(table.names):
            data = data.map_tables(without_codes, codes)
        self._start(data.classes, features, table.has_names)
        self.left_out_, self.survey_ = left_out, survey
        self.followers_ = {n: text for n, text in followers.formulas.items() if n in unread}
        with serial_blas():
            self._fit(data)
        self._is_fitted = True
        return self

    @available_if(lambda self: self._is_logistic())  # type: ignore[untyped-decorator]
    def predict_proba(self, X: object) -> Array:
        """The logistic function of the score, for each class in the order of `classes_`."""
        return map_rows(self._predict_proba, X, np.zeros((0, 2)))

    def _predict_proba(self, X: object) -> Array:
        scores = self.decision_function(X)
        return np.column_stack([expit(-scores), expit(scores)])

    def _is_logistic(self) -> bool:
        """Whether the score is a log-odds."""
        return True

    @abstractmethod
    def _fit(self, data: Dataset) -> None: ...

    def _readable(self, table: Table) -> pd.Index:
        threat = self.threat
        features: pd.Index = threat.features(table)
        if not self.reads_text and len(text := features.intersection(threat.text_columns())):
            raise InputError(
                f"{type(self).__name__} cannot read text such as {text[0]!r}. "
                "Use StrategicLogisticRegression."
            )
        return features

    def _prices(self, table: Table) -> dict[Hashable, ColumnPrice]:
        """The per-column prices of the model's own columns."""
        cost = self.threat_.cost
        prices = cost.bind(table, self._features).prices if isinstance(cost, FeatureCost) else {}
        read = self._features.difference(list(self.followers_))
        # Learners see NaN in place of every code.
        plain = {n: p.model_copy(update={"empty": []}) for n, p in prices.items() if p.empty}
        return {name: price for name, price in (dict(prices) | plain).items() if name in read}

    def _check_parameters(self) -> None:
        given = {name: getattr(self, name) for name in self._parameters.model_fields}
        plain = {n: v.item() if isinstance(v, np.generic) else v for n, v in given.items()}
        validated(self._parameters, plain, type(self).__name__)

    @classmethod
    def public_name(cls) -> str:
        return cls.__name__

    def require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():  # quicker, and every prediction comes here
            check_is_fitted(self)

    def __sklearn_is_fitted__(self) -> bool:
        return bool(getattr(self, "_is_fitted", False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags


def _flattened(table: Table, names: pd.Index) -> Table:
    """The same rows with one value throughout each of these columns."""
    rows = np.arange(len(table))
    fills = {name: 0.0 if table.is_numeric(name) else "" for name in names}
    edits = (Edit(name, rows, np.full(len(rows), fill, object)) for name, fill in fills.items())
    return table.edited(edits).with_context(table.context)
