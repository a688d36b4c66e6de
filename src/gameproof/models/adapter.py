"""What an adapter says about a classifier, or about a wrapper around one."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeAlias

import pandas as pd
from sklearn.base import BaseEstimator

from gameproof._util.errors import InputError, NotExact, listing
from gameproof.data.dummies import Dummies
from gameproof.models.form import Codes, Inputs, Score
from gameproof.models.registry import USE_RULES

# The distinct values that a table holds in the column at a position. Finding them may be slow.
Values: TypeAlias = Callable[[int], list[Hashable]]


class ClassifierAdapter:
    """Reads a fitted classifier. The defaults describe one of which nothing is known."""

    takes_unknown = False  # it decides on a category that it was not trained on
    needs_sample = True  # for `score`. A pipeline is slow to transform even one row
    takes_table = False  # its methods take gameproof's `Table`, with the words already split
    needs_category_dtype = False  # for its categories, and it takes only numbers beside them
    drops_spaces = False  # it stores a space in a column's name as an underscore
    hashes_categories = False  # as written, and never empty; it takes only numbers beside them

    def inputs(self, model: BaseEstimator) -> BaseEstimator:
        """What has its `n_features_in_` and `feature_names_in_`, where it knows them."""
        return model

    def score(self, model: BaseEstimator, X: Inputs) -> Score:
        """Its score for the second class, given a sample `X` of its input. Or raises `NotExact`."""
        hint = "" if type(model).__module__.startswith("sklearn.") else USE_RULES
        raise NotExact(f"{type(model).__name__} is of no kind that can be read{hint}")

    def members(self, model: BaseEstimator) -> list[tuple[float, BaseEstimator]]:
        """If its probability is a weighted mean of theirs on the same input: weights and models.

        It then needs no `score`.
        """
        return []

    def categories(self, model: BaseEstimator, values: Values) -> Codes:
        """The categories that it stores, by input column, for typing a table that has no types."""
        return {}

    def dummies(self, model: BaseEstimator) -> Dummies:
        """The groups that it reads as one column each. Its `features_` then has their names."""
        return {}

    def as_classifier(self, model: BaseEstimator) -> BaseEstimator:
        """The library's object with the methods of a scikit-learn classifier. It stays as it is."""
        return model

    def from_file(self, model: BaseEstimator) -> BaseEstimator:
        """The object that a file held, as it was before saving. Damage in it should fail here."""
        return model


class WrapperAdapter:
    """Sees through an estimator that holds a classifier. By default it only passes rows on."""

    changes_decision = False

    def inner(self, wrapper: BaseEstimator) -> BaseEstimator:
        """The fitted estimator inside, or None if there is none yet."""
        raise NotImplementedError

    def steps(self, wrapper: BaseEstimator) -> list[BaseEstimator]:
        """The transformers that rows pass on their way to it."""
        return []

    def around(self, wrapper: BaseEstimator, stand_in: BaseEstimator) -> BaseEstimator:
        """An estimator that treats `stand_in` as the wrapper treats the estimator inside."""
        return stand_in


def category_columns(X: Inputs, expected: int) -> list[int]:
    """The positions of a frame's columns of the type 'category', of which some are `expected`."""
    if not isinstance(X, pd.DataFrame):
        return []
    found = [p for p, dtype in enumerate(X.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
    if len(found) < expected:
        text = listing(X.select_dtypes(exclude=["number", "bool", "category"]).columns)
        raise InputError(
            f"The model was trained with {expected} columns of the type 'category'. Give them that "
            f"type again{': ' if text else ''}{text}."
        )
    return found


def require_filled_categories(rows: pd.DataFrame, names: Iterable[Hashable]) -> None:
    """For a classifier that `hashes_categories`, whose own error would not name the column."""
    for name in names:
        if rows[name].hasnans:
            raise InputError(
                f"The model cannot read an empty cell among the categories of column {name!r}. "
                "Write the word that stood for one in training.",
                column=name,
            )


def require_whole_categories(rows: pd.DataFrame, names: Iterable[Hashable]) -> None:
    """Such a classifier takes no floats among them either."""
    for name in (name for name in names if rows[name].dtype.kind == "f"):
        raise InputError(
            f"Column {name!r} holds categories, so the model takes no floats there. Give it "
            "integers or text, and price it with 'switch' or leave it out of the cost.",
            column=name,
        )


def require_objective(found: str, *binary: str) -> None:
    """For a booster, which has no `predict` for classes of its own."""
    if found not in binary:
        raise InputError(
            f"Only a model that gives the probability of one of two classes can be audited, and "
            f"this one has the objective {found!r}. Train it with {binary[0]!r}."
        )


def require_one_output(count: int) -> None:
    if count > 1:
        raise InputError(
            f"The model has {count} outputs. It must make one decision between two classes for "
            "each row, so audit a model of one output."
        )
