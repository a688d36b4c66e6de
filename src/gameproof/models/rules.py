"""Hand-written rules that decide before a fitted model does."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from gameproof._util.errors import InputError, NotExact
from gameproof._util.schema import validated
from gameproof.data.dummies import grouped
from gameproof.data.labels import favorable_position
from gameproof.data.table import Array, Table
from gameproof.models.form import Form
from gameproof.models.layers import Layers, as_classifier
from gameproof.models.model import Model
from gameproof.models.registry import register, require_known
from gameproof.models.steps import Walk
from gameproof.threat.costs import FeatureCost
from gameproof.threat.formulas.conditions import Conditions
from gameproof.threat.threat import Threat
from gameproof.threat.threat_file import StatedRules, read_threat_file

# The acceptance score of a row that a rule accepts: beyond every threshold, and yet a number.
RULED_SCORE = 1e12


class Rules:
    """A fitted model behind hand-written rules, which are audited with it.

    Parameters
    ----------
    model : fitted classifier
        Decides on the rows that no rule does.
    accept, reject : lists of formulas
        Such as `"Income >= 100000"`. They may read columns that the model does not. Rejecting
        rules come first. A comparison with an empty cell is false.
    favorable : label, optional
        The decision that accepts. An audit takes it from the threat, and a gameproof model knows
        its own. For any other, `predict` needs it.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LogisticRegression
    >>> X = pd.DataFrame({"Income": [1, 2, 8, 9], "Age": [30, 40, 50, 16]})
    >>> model = LogisticRegression().fit(X[["Income"]], ["bad", "bad", "good", "good"])
    >>> Rules(model, reject=["Age < 18"], favorable="good").predict(X).tolist()
    ['bad', 'bad', 'good', 'bad']
    """

    def __init__(
        self,
        model: Any,
        accept: Sequence[str] = (),
        reject: Sequence[str] = (),
        favorable: object = None,
    ) -> None:
        if isinstance(model, Rules):
            raise InputError("The model has rules already. Put all of them in one Rules.")
        self.model, self.accept, self.reject, self.favorable = model, accept, reject, favorable
        self.stated()

    @classmethod
    def from_toml(cls, path: str | PathLike[str], model: Any) -> "Rules":
        """The `[rules]` of a threat file, before this model."""
        file = read_threat_file(path)
        return cls(model, file.rules.accept, file.rules.reject, file.threat.favorable)

    def __repr__(self) -> str:
        return f"Rules({self.model!r}, accept={self.accept!r}, reject={self.reject!r})"

    @property
    def classes_(self) -> Array:
        return np.asarray(as_classifier(self.model).classes_)

    def stated(self) -> StatedRules:
        """The rules as checked plain values."""
        return validated(StatedRules, {"accept": self.accept, "reject": self.reject}, "the rules")

    def predict(self, X: object) -> Array:
        """The label of each row, of shape (n_rows,)."""
        reader, table = self._reader(X)
        return np.asarray(np.take(reader.classes, reader.accepts(table) == reader.favors_last))

    @available_if(lambda self: hasattr(as_classifier(self.model), "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: object) -> Array:
        """Shape (n_rows, 2): the model's probabilities, or 0 and 1 where a rule decides."""
        reader, table = self._reader(X)
        verdicts = reader.sign * reader.verdicts(table)
        chances = (verdicts > 0).astype(float)
        if len(rows := np.flatnonzero(verdicts == 0)):
            chances[rows] = reader.ask_model("predict_proba", table.take(rows))[:, 1]
        return np.column_stack([1 - chances, chances])

    def _reader(self, X: object) -> tuple["RuledModel", Table]:
        threat = getattr(self.model, "threat", None)
        if self.favorable is not None:
            layers = Layers(self.model)
            dummies = layers.adapter.dummies(layers.classifier)
            threat = Threat(FeatureCost({}), favorable=self.favorable, gain=0, dummies=dummies)
        if not isinstance(threat, Threat):
            raise InputError(
                "The rules do not know which of the model's labels accepts. Give it to Rules as "
                f"favorable={self.classes_.tolist()[0]!r} or {self.classes_.tolist()[1]!r}."
            )
        table = grouped(Table.of(X), threat.groups)
        return RuledModel.of(self, table, threat), table


class RuledModel(Model):
    """A model behind rules. Its `features` include theirs, and `bare` is without them.

    The rules are added to any that `model` has.
    """

    accept = reject = Conditions()

    def __init__(self, model: Model, accept: Conditions, reject: Conditions) -> None:
        vars(self).update(vars(model))  # the classes, the classifier and the threshold
        vars(self).pop("form", None)
        self._bare = model.bare
        self.accept = Conditions(self.accept.formulas + accept.formulas)
        self.reject = Conditions(self.reject.formulas + reject.formulas)
        kinds = {"accept": self.accept.formulas, "reject": self.reject.formulas}
        self.rules = {kind: [*map(str, formulas)] for kind, formulas in kinds.items() if formulas}
        added = pd.Index([*accept.inputs, *reject.inputs]).unique()
        self.features = self.features.append(added.difference(self.features, sort=False))

    @classmethod
    def of(cls, rules: Rules, table: Table, threat: Threat, threshold: float | None = None) -> Self:
        model, stated = Model(rules.model, table, threat, threshold), rules.stated()
        wanted = threat.favorable if rules.favorable is None else rules.favorable
        if bool(favorable_position(wanted, model.classes)) != model.favors_last:
            raise InputError(
                f"The rules accept with {wanted!r}, but the threat says that people want "
                f"{threat.favorable!r}. Correct one of the two."
            )
        texts = stated.accept, stated.reject
        return cls(
            model, *(Conditions.parse(each, table, "the rule", threat.groups) for each in texts)
        )

    @property
    def bare(self) -> Model:
        return self._bare

    @cached_property
    def form(self) -> Form:
        raise NotExact("rules come before it, and their search takes per-column prices")

    @cached_property
    def boundary(self) -> float | None:
        return self.bare.boundary

    @cached_property
    def categories(self) -> dict[Hashable, list[Hashable]]:
        return self.bare.categories

    def verdicts(self, table: Table) -> Array:
        rejected, accepted = (
            each.holding(table).any(axis=0) for each in (self.reject, self.accept)
        )
        return np.where(rejected, -1, accepted.astype(int))

    def cut_at(self, boundary: float) -> Model:
        model = copy(self)
        model._bare = self.bare.cut_at(boundary)
        model.boundary = model.bare.boundary
        return model

    def probability_at(self, boundary: float) -> float | None:
        return self.bare.probability_at(boundary)

    def boundary_at(self, probability: float) -> float:
        return self.bare.boundary_at(probability)

    def walk(self, is_category: Mapping[Hashable, bool], with_knots: bool = False) -> Walk:
        """With the categories that the rules name, where claiming them can get a decision."""
        walk = Walk.joined([self.bare.walk(is_category, with_knots)])
        for conditions in (self.accept, self.reject):
            for name, texts in conditions.compared(self._table).items():
                is_read = name in self.bare.features
                if conditions is self.accept or not is_read or walk.takes_unknown(name):
                    walk.add_categories(name, texts, is_open=not is_read)
        return walk

    def accepts(self, table: Table) -> Array:
        verdicts = self.verdicts(table)
        return self._elsewhere(verdicts, verdicts > 0, self.bare.accepts, table)

    def acceptance_scores(self, table: Table) -> Array:
        verdicts = self.verdicts(table)
        return self._elsewhere(verdicts, RULED_SCORE * verdicts, self.bare.acceptance_scores, table)

    def leanings(self, table: Table) -> Array | None:
        return self.acceptance_scores(table) if self.has_score else None

    def ask_model(self, method: str, table: Table) -> Array:
        return self.bare.ask_model(method, table)

    @staticmethod
    def _elsewhere(
        verdicts: Array, answers: Array, ask: Callable[[Table], Array], table: Table
    ) -> Array:
        """`answers`, with the model's where no rule decides. A rule may guard it from a bad row."""
        if len(rows := np.flatnonzero(verdicts == 0)):
            answers[rows] = ask(table if len(rows) == len(table) else table.take(rows))
        return answers


def model_of(
    estimator: object, table: Table, threat: Threat, threshold: float | None = None
) -> Model:
    """Any model as a decision, `Rules` too. The arguments are those of `Model`."""
    if isinstance(estimator, Rules):
        with suppress(NotExact):  # a subclass is asked through its own `predict`
            require_known(estimator)
            if not (estimator.accept or estimator.reject):
                return Model(estimator.model, table, threat, threshold)
            return RuledModel.of(estimator, table, threat, threshold)
    return Model(estimator, table, threat, threshold)


register("rules before a model", "gameproof", "Rules")
