"""Requests for proof, and the limits of a policy."""

from collections.abc import Collection, Hashable, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import Field, StrictFloat, StrictInt, StrictStr

from gameproof._util.errors import InputError, quoted
from gameproof._util.schema import Content, Schema, validated
from gameproof.data.dummies import Dummies, in_groups
from gameproof.data.table import Table
from gameproof.threat.costs import FeatureCost, NormCost, QuadraticCost
from gameproof.threat.costs.base import priced_column
from gameproof.threat.costs.column import holds_categories
from gameproof.threat.formulas.formula import Formula
from gameproof.threat.threat import Threat

MOST_CHECKS = 12
_UNAFFORDABLE = 1e100
_SHARE = "a share from 0 to 1, such as 0.05 for 5%"


class Limits(Schema):
    """The most deserving people that a policy may reject, and may check."""

    max_rejected: StrictFloat | None = Field(None, ge=0, le=1, description=_SHARE)
    max_checked: StrictFloat | None = Field(None, ge=0, le=1, description=_SHARE)


class _Terms(Schema):
    verifies: list[StrictStr | StrictInt] = Field(min_length=1, description="a list of columns")
    cost: StrictFloat = Field(0.0, ge=0, description="an amount of zero or more")
    forge: StrictFloat | None = Field(None, ge=0, description="a price of zero or more")


@dataclass(frozen=True)
class Check:
    """A request for proof, such as a payslip, which shows the true values of some columns.

    Parameters
    ----------
    name : str
    verifies : column names
        Columns that the threat prices.
    cost : float
        What one use costs you, in the unit of the threat's stakes.
    forge : float, optional
        What it costs a cheater to pass with false values. By default nobody can.

    Examples
    --------
    >>> Check("payslip", verifies=["Income", "Job"], cost=8)
    Check(name='payslip', verifies=['Income', 'Job'], cost=8.0, forge=None)
    """

    name: str
    verifies: Sequence[Hashable]
    cost: float = 0.0
    forge: float | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip()):
            raise InputError(f"A check needs a name such as 'payslip', not {quoted(self.name)}.")
        given = {key: getattr(self, key) for key in _Terms.model_fields}
        plain = {k: v.tolist() if isinstance(v, np.generic) else v for k, v in given.items()}
        if isinstance(self.verifies, list | tuple):
            plain["verifies"] = [
                k.item() if isinstance(k, np.generic) else k for k in self.verifies
            ]
        for key, value in validated(_Terms, plain, f"the check {quoted(self.name)}"):
            object.__setattr__(self, key, value)

    def columns(self, table: Table, features: pd.Index, dummies: Dummies) -> list[Hashable]:
        """The names of the columns that it verifies, some of which it may give by position.

        A group of dummies is verified whole or not at all.
        """
        for key in self.verifies:
            if isinstance(key, str):
                table.require(key, f"the check {quoted(self.name)} verifies")
        names = [priced_column(key, table, features) for key in self.verifies]
        for group, members in dummies.items():
            if group not in names and 0 < len(set(members).intersection(names)) < len(members):
                raise InputError(
                    f"The check {quoted(self.name)} verifies only some dummies of {quoted(group)}. "
                    "Name the group if it shows which one is true, or else leave them out."
                )
        return in_groups(names, dummies)

    def leaves(
        self, threat: Threat, table: Table, features: pd.Index, followers: Collection[Hashable]
    ) -> Threat:
        """The threat to a verified row. The `followers` still change with unverified columns."""
        verified, left = self.columns(table, features, threat.groups), copy(threat)
        # Constraints bind the claimed row. One with some of its true cells put back can break them.
        restored = {*verified, *followers}
        left.constraints = [
            text
            for text in threat.constraints
            if restored.isdisjoint(Formula.parse(text, table.names, threat.groups).inputs)
        ]
        if isinstance(threat.cost, NormCost | QuadraticCost):
            return left  # a part of a move costs no more than all of it, which may remain
        cost = _by_column(threat)
        prices, bound = {}, cost.bind(table, features).prices
        for key, price in cost.prices.items():
            if (name := priced_column(key, table, features)) not in verified:
                prices[key] = price
            elif price.get("empty"):
                prices[key] = {"empty": price["empty"]}
            elif holds_categories(table, name, bound[name]) == table.is_numeric(name):
                # Only its price tells that these numbers are codes, or that this text is numbers.
                prices[key] = {**price, "fee": _UNAFFORDABLE}
        left.cost = FeatureCost(prices)
        text = [name for name in cost.reworded_columns() if name in verified]
        # Or a column that has lost its price could be taken for a follower of one that has not.
        computed = {*followers, *(threat.derived or ())}
        frozen = [name for name in verified if name not in computed]
        left.set_params(text=[*threat.text, *text], frozen=[*threat.frozen, *frozen])
        return left


def checks_from_dict(content: Content) -> list[Check]:
    """From a table for each check, by name."""
    if len(content) > MOST_CHECKS:
        raise InputError(f"There are {len(content):,} checks; the limit is {MOST_CHECKS}.")
    return [
        Check(name, **dict(validated(_Terms, terms, f"the check {quoted(name)}")))
        for name, terms in content.items()
    ]


def checks_to_dict(checks: Sequence[Check]) -> Content:
    return {each.name: {k: getattr(each, k) for k in _Terms.model_fields} for each in checks}


def require_usable(checks: Sequence[Check], threat: Threat, table: Table) -> None:
    """Raises `InputError` unless each check can take something from this threat."""
    if not isinstance(checks, list | tuple) or not all(isinstance(c, Check) for c in checks):
        raise InputError(f"checks must be a list of Check, not {quoted(checks)}.")
    if len(checks_from_dict(checks_to_dict(checks))) < len(checks):
        raise InputError("Two checks have the same name. Give each its own.")
    features = threat.features(table)
    for check in checks:
        priced = _by_column(threat).bind(table, features).columns
        for name in check.columns(table, features, threat.groups):
            if name not in priced:
                raise InputError(
                    f"The check {quoted(check.name)} verifies {quoted(name)}, which has no price, "
                    "so nobody can fake it. Price it in the threat, or take it out of the check."
                )
        if check.cost and not threat.states_stakes:
            raise InputError(
                f"The check {quoted(check.name)} has a cost, but the threat does not say what "
                "mistakes cost. State its stakes in the same unit, such as "
                "stakes = { false_accept = 500, false_reject = 40 }."
            )


def _by_column(threat: Threat) -> FeatureCost:
    if not isinstance(threat.cost, FeatureCost):
        raise InputError(
            f"Checks need a price for each column, which {type(threat.cost).__name__} does "
            "not give. Use FeatureCost, or [features] in the threat file."
        )
    return threat.cost
