"""Who games a decision, what it is worth to them, and what its mistakes cost."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from graphlib import CycleError, TopologicalSorter
from os import PathLike
from typing import Annotated, Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr

from gameproof._util.errors import InputError, nearest, quoted
from gameproof._util.parameters import Parameters
from gameproof._util.schema import Schema, validated
from gameproof.data.dataset import Dataset
from gameproof.data.dummies import Dummies, group_of, in_groups
from gameproof.data.labels import Stakes, non_negative
from gameproof.data.table import Array, Table
from gameproof.threat.costs import Cost, FeatureCost, NormCost, QuadraticCost
from gameproof.threat.costs.base import Moves
from gameproof.threat.costs.empty import without_codes
from gameproof.threat.costs.feature import ColumnMoves
from gameproof.threat.dummies import among_members, require_valid
from gameproof.threat.formulas.amounts import amount_formula, amounts
from gameproof.threat.formulas.conditions import WANTED_FORMULAS, Formulas
from gameproof.threat.formulas.formula import Formula, spelt
from gameproof.threat.stakes import StatedStakes, stake_formulas

Scenario: TypeAlias = Literal["nobody", "cheaters", "everyone"]
SCENARIOS: tuple[Scenario, ...] = get_args(Scenario)
Label: TypeAlias = StrictStr | StrictBool | StrictInt | StrictFloat


class Settings(Schema):
    """All of a threat but its cost."""

    favorable: Label = Field(description='the label that people want, such as 0 or "good"')
    gain: Annotated[StrictFloat, Field(ge=0)] | StrictStr = Field(
        description="what acceptance is worth: a number of zero or more, a column or a formula"
    )
    who: Literal["cheaters", "everyone"] = Field("cheaters", description='"cheaters" or "everyone"')
    stakes: Literal["balanced", "equal"] | dict[str, Any] = Field(
        "balanced", description='"balanced", "equal", or a table of false_accept and false_reject'
    )
    share: StrictFloat = Field(1.0, ge=0, le=1, description="a number from 0 to 1")
    label: StrictStr | None = Field(None, description="a column's name")
    ignore: list[StrictStr] = Field([], description="a list of column names")
    keep: list[StrictStr] = Field([], description="a list of column names")
    text: list[StrictStr] = Field([], description="a list of column names")
    weight: StrictStr | None = Field(None, description="a column's name")
    person: StrictStr | None = Field(None, description="a column's name")
    frozen: list[StrictStr | StrictInt] = Field([], description="a list of column names")
    constraints: Formulas = Field(default=[], description=WANTED_FORMULAS)
    derived: dict[StrictStr | StrictInt, StrictStr] | None = Field(
        None, description='a table of formulas such as ratio = "Debt / Income"'
    )
    dummies: dict[StrictStr, Annotated[list[StrictStr], Field(min_length=1)]] | None = Field(
        None, description='a table of lists of columns such as Home = ["Home_owner", "Home_rent"]'
    )


class Threat(Parameters):
    """A description of how a decision is gamed. Its parameters work as in scikit-learn.

    Parameters
    ----------
    cost : Cost
        The price of each change, in the units of the raw columns.
    favorable : label
        The decision that people want.
    gain : float or str
        What acceptance is worth, or the column or formula that says so per person. People move
        only when the price is strictly below it.
    who : "cheaters" or "everyone"
        The scenario that learners train for.
    stakes : "balanced", "equal" or dict
        What each kind of mistake costs, as a number or a formula of columns that cannot change:
        `{"false_accept": "0.6 * Amount", "false_reject": 40}`.
        "balanced" gives both classes the same total weight; "equal" is plain accuracy.
    share : float
        Learners train for this share of those in `who` gaming. The floor assumes that all do.
    label, ignore, weight : column names
        The true labels, columns to leave out, and row weights. No learner reads these.
    text : column names
        Free text, read as a bag of words. A column with prices of words need not be listed.
    keep : column names
        Columns to read as they are, even if they look like identifiers, dates or damaged numbers.
    derived : dict, optional
        Columns that are recomputed after every move: `{"ratio": "Debt / Income"}`.
    person : column name, optional
        Says whose each row is. Rows of one person stay in one fold. No learner reads it.
    frozen : column names
        Columns that look computed from a priced column, but do not change with it.
    constraints : formulas
        Conditions that no claimed row can break, such as `"distinct_words <= words"`.
    dummies : dict, optional
        Groups of 0/1 columns, each priced as one categorical column whose categories are their
        names: `{"Home": ["Home_owner", "Home_rent"]}`.

    Notes
    -----
    A dummy is in one group only, is not ignored and has no formula, though formulas may read it. A
    group's name is that of no column. A check verifies the whole group.

    A row that a check has verified need not keep a constraint on the verified cells. Nested flags
    that constraints tie together are not taken for copies of each other if the wider one has a
    price. Without one it follows unless it is `frozen`, and a narrower flag without a price is
    doubtful.

    Examples
    --------
    >>> from gameproof import FeatureCost
    >>> threat = Threat(FeatureCost({"Income": {"up": 1.0}}), favorable="good", gain=100)
    >>> threat.set_params(gain=50).gain
    50
    """

    def __init__(
        self,
        cost: Cost,
        *,
        favorable: Any,
        gain: float | str,
        who: Literal["cheaters", "everyone"] = "cheaters",
        stakes: Stakes = "balanced",
        share: float = 1.0,
        label: str | None = None,
        ignore: Sequence[str] = (),
        weight: str | None = None,
        derived: Mapping[str, str] | None = None,
        text: Sequence[str] = (),
        keep: Sequence[str] = (),
        person: str | None = None,
        frozen: Sequence[str] = (),
        constraints: Sequence[str] = (),
        dummies: Dummies | None = None,
    ) -> None:
        self.cost = cost
        self.favorable = favorable
        self.gain = gain
        self.who = who
        self.stakes = stakes
        self.share = share
        self.label = label
        self.ignore = ignore
        self.weight = weight
        self.derived = derived
        self.text = text
        self.keep = keep
        self.person = person
        self.frozen = frozen
        self.constraints = constraints
        self.dummies = dummies
        self.settings()

    @classmethod
    def from_toml(cls, path: str | PathLike[str]) -> "Threat":
        """Read a threat file."""
        from gameproof.threat.threat_file import read_threat

        return read_threat(path)

    def to_toml(self, path: str | PathLike[str] | None = None) -> str:
        """The text of its threat file, also written to `path` if one is given."""
        from gameproof.threat.threat_file import write_threat

        return write_threat(self, path)

    def settings(self) -> Settings:
        """All but the cost, as checked plain values. `set_params` checks nothing."""
        if not isinstance(self.cost, Cost):
            raise InputError(f"A threat needs a cost such as FeatureCost, not {self.cost!r:.60}.")
        values = {name: getattr(self, name) for name in Settings.model_fields}
        plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in values.items()}
        settings = validated(Settings, plain, "the threat")
        if isinstance(settings.stakes, dict):
            validated(StatedStakes, settings.stakes, "the stakes")
        for role in ("label", "weight", "person"):
            if plain[role] is not None and plain[role] in self.cost.named_columns():
                raise InputError(
                    f"Column {plain[role]!r} is the {role}, so it cannot have a price."
                )
        if isinstance(self.cost, FeatureCost):
            for name in (
                set(self.text)
                .intersection(self.cost.prices)
                .difference(self.cost.reworded_columns())
            ):
                raise InputError(
                    f"Column {name!r} is text, so price it with add_word or drop_word."
                )
        if both := set(self.frozen).intersection(self.derived or ()):
            raise InputError(f"Column {min(both)!r} is both derived and frozen. Keep one.")
        if settings.dummies:
            roles = {key: [plain[key]] for key in ("label", "weight", "person")}
            roles |= {key: plain[key] or [] for key in ("ignore", "text", "derived")}
            require_valid(settings.dummies, self.cost, roles)
        return settings

    @property
    def groups(self) -> Dummies:
        """`dummies`, or none."""
        return self.dummies or {}

    @property
    def states_stakes(self) -> bool:
        """Whether the stakes are money, so that a loss can be given."""
        return not isinstance(self.stakes, str)

    def text_columns(self) -> list[Hashable]:
        return list(dict.fromkeys([*self.text, *self.cost.reworded_columns()]))

    def bind(self, table: Table, features: pd.Index) -> Moves:
        """The cost on this table. One `scale` for all columns covers the words of text too."""
        cost = self.cost
        if self._has_one_scale() and len(text := features.intersection(self.text)):
            movable = table.numeric(features).union(text, sort=False)
            cost = copy(cost).set_params(scale=dict.fromkeys(movable, cost.get_params()["scale"]))
        moves = cost.bind(table, features)
        if not (groups := self.groups):
            return moves
        prices = dict(moves.prices)
        for group in groups.keys() & prices.keys():
            prices[group] = among_members(prices[group], groups[group])
        return ColumnMoves.of(prices)

    def without_codes(self, table: Table) -> Table:
        """The rows as the threat's formulas and the learners see them: each `empty` code is NaN."""
        return without_codes(table, self.cost.empty_codes(table.names))

    def formulas(self, names: Collection[Hashable]) -> dict[Hashable, Formula]:
        """Those of the derived columns, read against a table's column `names`."""
        odd = [name for name in names if spelt(name) != name] if self.derived else []
        formulas: dict[Hashable, Formula] = {}
        for name, text in (self.derived or {}).items():
            try:  # a column called "a/b" may well be a/b
                formulas[name] = Formula.parse(text, (n for n in odd if n != name), self.groups)
            except InputError as error:
                raise InputError(f"In the formula of {quoted(name)}: {error}") from None
        try:
            TopologicalSorter({name: each.inputs for name, each in formulas.items()}).prepare()
        except CycleError as error:
            raise InputError(
                f"The derived column {error.args[1][0]!r} depends on itself."
            ) from None
        return formulas

    def stake_columns(self, names: Collection[Hashable]) -> list[Hashable]:
        """The columns that the stakes read, for a table with the columns `names`."""
        formulas = stake_formulas(self.stakes, names).values()
        return in_groups((name for each in formulas for name in each.inputs), self.groups)

    def constrained_columns(self, names: Collection[Hashable]) -> Iterator[tuple[Hashable, ...]]:
        """The columns of each constraint, for a table with the columns `names`."""
        for text in self.constraints:
            with suppress(InputError):  # said where the constraint meets the rows
                yield Formula.parse(text, names).inputs

    def named_columns(self, names: Collection[Hashable]) -> list[Hashable]:
        """Every column that the threat names, for a table with the columns `names`."""
        gain = self.gain_columns(names)
        derived = [c for name, f in self.formulas(names).items() for c in (name, *f.inputs)]
        named = [*self._set_aside(), *gain, *self.cost.named_columns(), *derived]
        named += self.stake_columns(names)
        named += [name for each in self.cost.formulas(names) for name in each.inputs]
        named += [name for inputs in self.constrained_columns(names) for name in inputs]
        return list(dict.fromkeys([*named, *self.text, *self.keep, *self.frozen, *self.groups]))

    def goes_by_name(self) -> bool:
        """Whether the cost means the same if the table loses a column that it does not name."""
        if named := self.cost.named_columns():
            return all(isinstance(name, str) for name in named)
        return isinstance(self.cost, FeatureCost) or self._has_one_scale()

    def features(self, table: Table) -> pd.Index:
        """The columns that a learner may read. Of a grouped table, no member of a group."""
        members = [name for name, group in group_of(self.groups).items() if group in table.names]
        set_aside = [*self._set_aside(), *members]
        if not set_aside or not table.is_frame:
            return table.names
        features = table.names.drop(set_aside, errors="ignore")
        for name in self._set_aside():
            # The user may have dropped the column already, but a misspelling would leak it.
            if name not in table.names and nearest(name, features, cutoff=0.85) is not None:
                table.require(name, "the threat sets aside")
        if features.empty:
            raise InputError("The data has no columns beside the label and those ignored.")
        return features

    def gain_formula(self, names: Collection[Hashable]) -> Formula | None:
        """The gain, if it is a formula and no mere name, for a table with the columns `names`."""
        if isinstance(self.gain, str) and self.gain not in names:
            with suppress(InputError):  # then it is a name, and its column is missing
                formula = amount_formula(self.gain, names, "the gain")
                if formula.inputs and formula.inputs != (self.gain,):
                    return formula
        return None

    def gain_columns(self, names: Collection[Hashable]) -> list[Hashable]:
        """The columns that the gain reads, for a table with the columns `names`."""
        if formula := self.gain_formula(names):
            return list(formula.inputs)
        return [self.gain] if isinstance(self.gain, str) else []

    def gains(self, table: Table) -> Array:
        """Each person's gain, read before any move."""
        if not isinstance(self.gain, str):
            return np.broadcast_to(float(self.gain), len(table))
        if formula := self.gain_formula(table.names):
            gains = amounts(formula, self.without_codes(table), "the threat's gain")
            return non_negative(gains, f"The gain {self.gain!r}", None)
        table.require(self.gain, "holds the threat's gain")
        gains = self.without_codes(table).numbers(self.gain)
        return non_negative(gains, f"The gain in column {self.gain!r}", self.gain)

    def gaming(self, deserving: Array) -> Array:
        """Shape (rows,): which rows a learner expects to game, if they gain by it."""
        if not self.share:
            return np.zeros_like(deserving)
        return ~deserving if self.who == "cheaters" else np.ones_like(deserving)

    def players(self, data: Dataset) -> tuple[Array, Array]:
        """The positions of the rows that are expected to game, and their gains, all positive."""
        gains = self.gains(data.table)
        rows = np.flatnonzero(self.gaming(data.deserving) & (gains > 0))
        return rows, gains[rows]

    def with_idle_copies(self, data: Dataset) -> tuple[Dataset, Array | slice]:
        """The rows that a learner's loss runs over, and where in `data` each of them is.

        The `players` keep their positions, and `share` of their weight. The rest of it goes to
        copies of them at the end, which do not game.
        """
        if self.share in (0, 1):
            return data, slice(None)
        split = data.split(self.players(data)[0], self.share)
        return split, np.asarray(split.positions)

    def _has_one_scale(self) -> bool:
        return isinstance(self.cost, NormCost | QuadraticCost) and np.isscalar(self.cost.scale)

    def _set_aside(self) -> list[str]:
        names = (self.label, self.weight, self.person, *self.ignore)
        return [name for name in names if name is not None]


def checked(threat: object) -> Threat:
    """The threat, if it is one and its parameters are still valid."""
    if not isinstance(threat, Threat):
        raise InputError(f"Expected a Threat, not {threat!r:.60}. See Threat.from_toml.")
    threat.settings()
    return threat
