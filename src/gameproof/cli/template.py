"""A commented threat file that describes the data, and leaves every price to the user."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gameproof.data.dummies import Dummies, grouped, in_groups
from gameproof.data.inputs import as_dataset
from gameproof.data.labels import Target, favorable_position
from gameproof.data.roles import left_out
from gameproof.data.table import Table
from gameproof.threat import suggestions
from gameproof.threat.costs import NormCost
from gameproof.threat.followers.declaring import declarations, toml_key, toml_value
from gameproof.threat.followers.survey import evidence, relations_in
from gameproof.threat.formulas.formula import codes as cell_codes
from gameproof.threat.threat import Threat

_SHOWN_CATEGORIES = 12
_SHOWN_CONSTRAINTS = 50

_PREAMBLE = """\
# A threat file for gameproof. To fill it in:
#   1. Set the gain.
#   2. For each column that people can fake, remove the "# " before its [features] line
#      and before the keys that apply, and give those keys values.
#   3. Under [policy], set max_rejected.
# A column without a price is assumed to be unchangeable.

label = {label}
favorable = {favorable}  # the decision that people want; the other is {other}

# What acceptance is worth to one person, in the unit of the prices: a number, or a
# column's name in quotes. People game only when the price is strictly below it.
# gain =

who = "cheaters"  # who the model is trained against: "cheaters" or "everyone"

# "balanced" gives both classes the same total weight, and "equal" is plain accuracy.
# Or say what each mistake costs you in money, as numbers or formulas of columns, such as
# {{ false_accept = "0.6 * amount", false_reject = 40 }}
stakes = "balanced"

# The share of the cheaters who game, if you expect that not all do. For example:
# share = 0.3

# Columns that no model may read. Any listed here looked like identifiers or dates.
ignore = [{ignore}]

# Columns of free text, which are read as their words. Any listed here looked like it.
text = [{text}]

{suggested}[policy]
# The largest share of deserving people that you may reject, such as 0.05 for 5%.
# Without it, the model rejects as many as the stakes favor, which is often a quarter.
# max_rejected =

# With checks, the largest share of deserving people that you may ask for proof.
# max_checked =

# A check shows the true values of priced columns. Its cost per use needs stakes in money,
# and forge is what a cheater pays to beat it. Both may be left out. For example:
# [checks.payslip]
# verifies = ["income", "job"]
# cost = 8
# forge = 150

# The keys of a column:
#   up, down   price per unit of increase or decrease; without one, that move is impossible
#   min, max   the furthest that a value can be pushed
#   integer    true if only whole numbers can be claimed
#   missing    "stays" if an empty cell stays empty, or the number that filling it starts from
#   blank      price of emptying the cell
#   empty      numbers that mean "no record" and count as empty cells, such as [-7, -9]
#   switch     price of claiming a category: one number for all, or {{ "name" = price, ... }}
#   switch_from   price from one category to others: {{ "from" = {{ "to" = price, ... }}, ... }}
#   order      all the categories, from the lowest; up and down are then prices per step
#   add_word, drop_word   price of adding one word to free text, or of removing one
#   fee        paid once for any change to the column, on top of the other prices
# up, down, min, max and fee also take a formula of the true row: max = "1.5 * income"
"""

_DUMMIES = """\
# No row has two of these 0/1 columns. If they are one answer, remove the "# " to price
# them as one categorical column. Its [features] table is below.
"""

_CONSTRAINTS = """\
# These hold on every row, but what held on past rows does not bind a liar. Remove the "# "
# only if no row that breaks the line can be submitted. "not A or B" means: if A, then B.
"""

_DERIVED = """\
# In the data, each of these columns follows from others, so it is recomputed after every
# move. The rows cannot always say which column is the computed one: check each formula.
# A line that starts with "# " is another way round, or is less sure. For lookup(...),
# write the real formula if there is one. List a column that does not follow under frozen.
[derived]
"""


def threat_template(
    data: pd.DataFrame, label: str, favorable: str, text: Sequence[str], rows: int
) -> str:
    """The text of the file. `favorable` is spelt as typed; `text` names the free text.

    `data` may be a sample of the table's `rows`.
    """
    other, wanted = _labels(data, label, favorable)
    columns = [name for name in data.columns if name != label]
    ignored = left_out(Table.of(data), data.columns.drop([label, *text]), rows)
    features = [name for name in columns if name not in ignored]
    numbers = suggestions.numbers_in(data[features])
    flags = suggestions.flags_in(numbers)
    nested = suggestions.nested_flags(flags)
    groups = suggestions.dummy_groups(flags, data.columns)
    blank = Threat(NormCost(), favorable=wanted, gain=0, text=text)
    found = relations_in(evidence(Table.of(data[features]), blank), blank) if features else []
    relations = [
        each
        for each in found
        if not any(each.columns <= set(members) for members in groups.values())
        and not suggestions.are_nested(cell_codes(data[name]) for name in each.columns)
    ]
    derived, lines = declarations(relations, data.columns)
    # A column that is computed keeps all of these by itself.
    groups = {name: members for name, members in groups.items() if set(members).isdisjoint(derived)}
    numbers = {name: cells for name, cells in numbers.items() if name not in derived}
    codes = {name: suggestions.empty_codes(cells) for name, cells in numbers.items()}
    amounts = {n: np.where(np.isin(x, codes[n]), np.nan, x) for n, x in numbers.items()}
    constraints = suggestions.constraints([p for p in nested if numbers.keys() >= set(p)], amounts)
    preamble = _PREAMBLE.format(
        label=toml_value(label),
        favorable=toml_value(wanted),
        other=toml_value(other),
        ignore=", ".join(map(toml_value, ignored)),
        text=", ".join(map(toml_value, text)),
        suggested=_suggested(groups, constraints),
    )
    sections = [
        _group_section(name, groups[name], data)
        if name in groups
        else _section(name, data[name], name in text, codes.get(name, []))
        for name in map(str, in_groups(features, groups))
        if name not in derived
    ]
    if lines:
        sections.append(_DERIVED + "".join(f"{line}\n" for line in lines))
    return "\n".join([preamble, *sections])


def _labels(data: pd.DataFrame, label: str, favorable: str) -> tuple[object, object]:
    """The other label and the favorable one, checked as `fit` will check them."""
    classes = as_dataset(data, data[label], Target(favorable), None).classes
    position = favorable_position(favorable, classes)
    return classes.tolist()[1 - position], classes.tolist()[position]


def _suggested(groups: Dummies, constraints: list[str]) -> str:
    """Top-level keys, in lines that each work once their "# " is gone."""
    parts = []
    if groups:
        lines = (
            f"# dummies.{toml_key(name)} = [{', '.join(map(toml_value, members))}]\n"
            for name, members in groups.items()
        )
        parts += [_DUMMIES, *lines, "\n"]
    if constraints:
        lines = (f"    # {toml_value(each)},\n" for each in constraints[:_SHOWN_CONSTRAINTS])
        parts += [_CONSTRAINTS, "constraints = [\n", *lines, "]\n\n"]
    return "".join(parts)


def _group_section(name: str, members: list[str], data: pd.DataFrame) -> str:
    chosen = grouped(Table.of(data[members]), {name: members}).column(name)
    return _section(name, chosen, False, [])


def _section(name: str, column: pd.Series, is_text: bool, codes: list[int]) -> str:
    filled = (column[~column.isin(codes)] if codes else column).dropna()
    empty = len(column) - len(filled)
    if filled.empty:
        facts, keys = "no values", []
    elif is_text:
        facts = f"free text, median {filled.str.len().median():,.0f} characters"
        keys = ["add_word =", "drop_word ="]
    elif column.dtype.kind in "iuf":
        whole = bool((filled == np.rint(filled)).all())
        facts = "whole numbers" if whole else "numbers"
        facts += f" from {filled.min():.10g} to {filled.max():.10g}, median {filled.median():.10g}"
        keys = ["up =", "down =", "min =", "max =", *["integer = true"] * whole]
        keys += [f"empty = {codes}  # if these stand for no value, as they seem to"] * bool(codes)
        keys += ['missing = "stays"'] * bool(empty)
    else:
        counts = filled.value_counts()
        shown = counts.iloc[:_SHOWN_CATEGORIES]
        facts = f"{len(counts):,} categories: " if len(counts) > 1 else "one category: "
        facts += ", ".join(
            f"{toml_value(_cut(value))} ({count:,})" for value, count in shown.items()
        )
        facts += ", ..." * (len(counts) > len(shown))
        keys = ["switch ="]
    facts += f"; empty{' or a code' * bool(codes)} in {empty:,} of {len(column):,} rows" * bool(
        empty
    )
    key = toml_key(name)
    description = textwrap.wrap(f"{key}: {facts}", 86, break_long_words=False)
    return "".join(
        [
            *(f"## {line}\n" for line in description),
            *(f"# {line}\n" for line in [f"[features.{key}]", *keys]),
        ]
    )


def _cut(value: object) -> object:
    return value[:60] + "..." if isinstance(value, str) and len(value) > 60 else value
