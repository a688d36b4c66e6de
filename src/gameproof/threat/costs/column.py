"""How one column can change: the keys of its table in the threat file."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import (
    Field,
    PrivateAttr,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    model_validator,
)

from gameproof._util.errors import InputError, suggestion
from gameproof._util.schema import Schema
from gameproof.data.table import Array, Table
from gameproof.data.values import as_number, find_value, value_finder
from gameproof.threat.costs.empty import MOST_CODES, as_stored, past_codes
from gameproof.threat.costs.paths import Paths
from gameproof.threat.costs.rules import DOWN, FEE, HIGH, LOW, UP, reach
from gameproof.threat.formulas.intervals import Interval

Amount = Annotated[StrictFloat, Field(ge=0)]
_PRICE = "a price of zero or more"
_RATE, _BOUND = f"a formula or {_PRICE}", "a formula or a number"
# The keys that take a formula, each with the value that no row's own can undercut.
_LOOSEST = {"up": 0.0, "down": 0.0, "min": -math.inf, "max": math.inf, "fee": 0.0}
_FIELDS = {"up": UP, "down": DOWN, "min": LOW, "max": HIGH, "fee": FEE}
_LONGEST_FORMULA = 1000


class ColumnPrice(Schema):
    """How one column can change. A move without a price is impossible.

    A key that is stated as a formula holds its loosest value here. `by_row.py` gives each row's.
    """

    up: Amount | None = Field(None, description=_RATE)
    down: Amount | None = Field(None, description=_RATE)
    min: StrictFloat = Field(-math.inf, allow_inf_nan=True, lt=math.inf, description=_BOUND)
    max: StrictFloat = Field(math.inf, allow_inf_nan=True, gt=-math.inf, description=_BOUND)
    integer: StrictBool = Field(False, description="true or false")
    missing: StrictFloat | Literal["stays"] | None = Field(None, description='a number or "stays"')
    blank: Amount | None = Field(None, description=_PRICE)
    empty: list[StrictFloat] = Field(
        [],
        max_length=MOST_CODES,
        description=f"a list of up to {MOST_CODES} numbers, such as [-7, -9]. A category such as "
        '"unknown" needs no code: it has its own score, and is priced like any other',
    )
    fee: Amount = Field(0.0, description=_RATE)
    add_word: Amount | None = Field(None, description=_PRICE)
    drop_word: Amount | None = Field(None, description=_PRICE)
    switch: Amount | dict[Any, Amount] | None = Field(
        None, description=f"{_PRICE}, or a table of such prices by category"
    )
    switch_from: dict[Any, dict[Any, Amount]] | None = Field(
        None, description="a table of prices from one category to others, like { a = { b = 10 } }"
    )
    # With an order, `min`, `max` and `missing` hold ranks in it.
    order: list[StrictStr | StrictBool | StrictInt | StrictFloat] | None = Field(
        None, min_length=2, description="a list of two or more categories, from the lowest"
    )
    _formulas: dict[str, str] = PrivateAttr({})

    @property
    def formulas(self) -> Mapping[str, str]:
        """The text of each key that is stated as a formula."""
        return self._formulas

    @property
    def is_categorical(self) -> bool:
        """Whether its keys say that the column holds categories."""
        return not (self.switch is None and self.switch_from is None and self.order is None)

    @property
    def named_categories(self) -> list[Any]:
        """All that its keys name, as they spell them."""
        names = [*(self.order or ()), *(self.switch if isinstance(self.switch, dict) else ())]
        for source, targets in (self.switch_from or {}).items():
            names += [source, *targets]
        return list(dict.fromkeys(names))

    @property
    def slides(self) -> bool:
        return self.order is None and (self.up is not None or self.down is not None)

    @property
    def rewords(self) -> bool:
        return self.add_word is not None or self.drop_word is not None

    @property
    def only_names_codes(self) -> bool:
        """Whether the column cannot change, and is listed for its `empty` codes alone."""
        return bool(self.empty) and self.model_fields_set == {"empty"}

    @property
    def fill(self) -> float:
        """Where a move from an empty numeric cell starts; NaN if the cell stays empty."""
        return self.missing if isinstance(self.missing, float) and not self.order else math.nan

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.only_names_codes:
            return self
        if self.rewords:
            if others := self.model_fields_set - {"add_word", "drop_word", "fee"}:
                raise ValueError(f"{min(others)!r} does not go with prices of words")
            return self
        if self.order is not None:
            self._check_order(self.order)
            return self
        fills = not math.isnan(self.fill)
        claims = self.switch not in (None, {}) or any((self.switch_from or {}).values())
        if not self.slides and not claims and self.blank is None and not fills:
            raise ValueError("no price is given. Set 'up', 'down' or 'switch', or leave it out")
        numeric_keys = {"up", "down", "min", "max", "integer", "empty"} & self.model_fields_set
        if self.is_categorical and (numeric_keys or fills):
            key = min(numeric_keys, default="missing")
            other = "switch_from" if self.switch is None else "switch"
            raise ValueError(f"{other!r} is for categories and {key!r} for numbers; keep one")
        if self.min > self.max:
            raise ValueError(f"'min' ({self.min:g}) is above 'max' ({self.max:g})")
        if fills and not self.min <= self.fill <= self.max:
            raise ValueError(f"'missing' ({self.fill:g}) must lie between 'min' and 'max'")
        if self.fill in self.empty:
            raise ValueError(f"'missing' ({self.fill:g}) is an amount, so it cannot be in 'empty'")
        if fills and self.integer and not self.fill.is_integer():
            raise ValueError("'missing' must be a whole number in an integer column")
        return self

    def _check_order(self, order: list[Any]) -> None:
        category, count = Counter(order).most_common(1)[0]
        if count > 1:
            raise ValueError(f"'order' lists {category!r} more than once")
        if self.up is None and self.down is None:
            raise ValueError("'order' needs the price of a step. Set 'up' or 'down'")
        if keys := {"integer", "empty"} & self.model_fields_set:
            raise ValueError(f"'order' is for categories and {min(keys)!r} for numbers; keep one")
        if self.min > self.max:
            raise ValueError("'min' comes after 'max' in 'order'")
        if isinstance(self.missing, float) and not self.min <= self.missing <= self.max:
            raise ValueError("'missing' must lie between 'min' and 'max' in 'order'")

    @model_validator(mode="wrap")
    @classmethod
    def _with_formulas(cls, stated: object, validate: Callable[[object], Self]) -> Self:
        if not isinstance(stated, Mapping):
            return validate(stated)
        keys: dict[str, Any] = {**stated, **_ranks(stated)}
        formulas = {key: keys[key] for key in _LOOSEST if isinstance(keys.get(key), str)}
        price = validate({**keys, **{key: _LOOSEST[key] for key in formulas}})
        for key, text in formulas.items():
            if len(text) > _LONGEST_FORMULA:
                raise ValueError(f"the formula of {key!r} has over {_LONGEST_FORMULA:,} letters")
            if price.rewords:
                raise ValueError(f"with prices of words, {key!r} must be a number")
            if key != "fee" and (price.switch is not None or price.switch_from is not None):
                raise ValueError(f"beside 'switch' or 'switch_from', {key!r} must be a number")
        price._formulas = formulas
        return price

    def rule(self, categories: int | None = None) -> Array:
        """The fields of `rules.py`, for numbers or for a column with that many categories."""
        up, down, blank = (math.inf if p is None else p for p in (self.up, self.down, self.blank))
        start = self.fill
        if is_categorical := categories is not None:
            start = categories if self.missing == "stays" else -1
        limits = [self.min, self.max, self.integer, start]
        up, down = abs(up), abs(down)  # a budget divided by −0.0 would buy nothing
        return np.array([up, down, *limits, blank, is_categorical, 1, self.fee, 0], float)

    def with_stored_codes(self, table: Table, name: Hashable) -> Self:
        """For a table's column: `empty` ends in NaN if it holds that, and no bound is a code."""
        codes = as_stored(self.empty, table, name)
        ends, inward = np.array([self.min, self.max]), np.array([True, False])
        low, high = past_codes(ends, codes, inward, self.integer, table.float_type(name)).tolist()
        gappy = table.context.gappy if table.context else ()
        holds_nan = name in gappy or np.isnan(table.numbers(name)).any()
        empty = [*dict.fromkeys(codes.tolist()), *[math.nan] * int(holds_nan)]
        return self.model_copy(update={"empty": empty, "min": low, "max": high})

    def reach(self, cells: Array, gains: Array, own: Mapping[str, Array]) -> Interval:
        """All that each numeric cell can become if its row's whole gain is spent on it.

        `own` holds the values of the `formulas` on the same rows.
        """
        if self.is_categorical or self.rewords:
            return Interval.anything(len(cells))
        rule = np.tile(self.rule()[:, None], len(cells)) if own else self.rule()
        for key, values in own.items():
            rule[_FIELDS[key]] = values
        return reach(rule, cells, gains)

    def word_prices(self, edits: Array) -> Array:
        """Of each edit of a text, given as the numbers of words dropped and added: (edits, 2)."""
        per_word = np.array([self.drop_word or 0.0, self.add_word or 0.0])
        return np.asarray(edits @ per_word + self.fee * edits.any(axis=1))

    def numeric_claims(self) -> list[float]:
        """The categories that its keys name and that are numbers."""
        numbers = map(as_number, self.named_categories)
        return [number for number in numbers if not math.isnan(number)]

    def offers(self, column: Hashable, categories: list[Any]) -> dict[int, float]:
        """Each claim's price before the fee, by position. One past the last is the empty cell."""
        offers = {} if self.blank is None else {len(categories): self.blank}
        if isinstance(self.switch, float):
            return offers | dict.fromkeys(range(len(categories)), self.switch)
        code = _coder(column, categories)
        return offers | {code(category): price for category, price in (self.switch or {}).items()}

    def paths(self, column: Hashable, categories: list[Any]) -> Paths | None:
        """`order` and `switch_from` by position, if either is given."""
        if self.order is None and self.switch_from is None:
            return None
        code = _coder(column, categories)
        order = [code(category) for category in self.order or ()]
        for position, count in Counter(order).items():
            if count > 1:  # once as text, and once as a number
                twice = categories[position]
                raise InputError(
                    f"The 'order' of column {column!r} lists {twice!r} more than once."
                )
        links: dict[tuple[int, int], float] = {}
        for source, targets in (self.switch_from or {}).items():
            start = code(source)
            for target, price in targets.items():
                link = start, code(target)
                links[link] = min(price, links.get(link, math.inf))
        fill = order[int(self.missing)] if isinstance(self.missing, float) else None
        return Paths(order, links, fill)


def _ranks(stated: Mapping[str, Any]) -> dict[str, int]:
    """For each of a column's keys that names a category of its order, that one's rank."""
    order, ranks = stated.get("order"), {}
    for key in ("min", "max", "missing") if isinstance(order, list | tuple) else ():
        if stated.get(key) is None or (key == "missing" and stated[key] == "stays"):
            continue
        if (rank := find_value(stated[key], stated["order"])) is None:
            wanted = '"stays" or a category' if key == "missing" else "a category"
            raise ValueError(f"{key!r} must be {wanted} of 'order', not {stated[key]!r}")
        ranks[key] = rank
    return ranks


def _coder(column: Hashable, categories: list[Any]) -> Callable[[object], int]:
    """A function from a category that the threat names to its position. It must have one."""
    find = value_finder(categories)

    def code(category: object) -> int:
        position = find(category)
        if position is None:
            raise InputError(
                f"The threat prices {category!r} in column {column!r}, but neither the data "
                f"nor the model has that category. {suggestion(category, categories)}"
            )
        return position

    return code


Prices: TypeAlias = Mapping[Hashable, ColumnPrice]


def holds_categories(table: Table, name: Hashable, price: ColumnPrice | None) -> bool:
    """Whether the column counts as categories. Its prices decide, or else its type."""
    if price is not None and price.is_categorical:
        return True
    if price is not None and (price.slides or price.empty or not math.isnan(price.fill)):
        return False
    return not table.is_numeric(name)
