"""Parse a formula against a table's column names, and evaluate it on intervals."""

import ast
import keyword
import math
import re
import warnings
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import blake2b
from itertools import pairwise
from operator import methodcaller

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError, listing, quoted
from gameproof.data.dummies import Dummies, group_of
from gameproof.data.table import Array
from gameproof.threat.formulas import intervals as iv
from gameproof.threat.formulas.intervals import Interval

_Operation = Callable[..., Interval]
_ARITHMETIC: dict[type, _Operation] = {
    ast.Add: iv.add,
    ast.Sub: iv.subtract,
    ast.Mult: iv.multiply,
    ast.Div: iv.divide,
    ast.FloorDiv: partial(iv.divide, quotient=np.floor_divide),
    ast.Pow: iv.power,
    ast.UAdd: lambda x: x,
    ast.USub: lambda x: Interval(-x.high, -x.low, x.empty),
    ast.Lt: iv.less,
    ast.LtE: lambda a, b: iv.less(a, b, np.less_equal),
    ast.Gt: lambda a, b: iv.less(b, a),
    ast.GtE: lambda a, b: iv.less(b, a, np.less_equal),
}
# These take text too.
_LOGIC: dict[type, _Operation] = {
    ast.Eq: iv.equal,
    ast.NotEq: iv.unequal,
    ast.In: lambda x, *options: iv.extreme(np.maximum, *(iv.equal(x, each) for each in options)),
    ast.NotIn: lambda x, *others: iv.extreme(np.minimum, *(iv.unequal(x, each) for each in others)),
    ast.Not: iv.negated,
    ast.And: lambda *xs: iv.extreme(np.minimum, *map(iv.is_true, xs)),
    ast.Or: lambda *xs: iv.extreme(np.maximum, *map(iv.is_true, xs)),
}
# Each function, with the fewest and the most arguments that it takes.
_FUNCTIONS: dict[str, tuple[_Operation, int, float]] = {
    "log": (partial(iv.rising, np.log, start=0, is_open=True), 1, 1),
    "log1p": (partial(iv.rising, np.log1p, start=-1, is_open=True), 1, 1),
    "exp": (partial(iv.rising, np.exp), 1, 1),
    "sqrt": (partial(iv.rising, np.sqrt, start=0), 1, 1),
    "abs": (iv.absolute, 1, 1),
    "floor": (partial(iv.rising, np.floor), 1, 1),
    "round": (partial(iv.rising, np.round), 1, 1),
    "min": (partial(iv.extreme, np.minimum), 2, math.inf),
    "max": (partial(iv.extreme, np.maximum), 2, math.inf),
    "where": (iv.where, 3, 3),
}
_TICKED = r"`(?P<ticked>(?:[^`]|``)*)`"
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# A name of nothing but the language's own signs, such as "-" or " ", counts only in backticks.
_SIGNS = re.compile(r"""[-+*/<>=!(),\[\]"'\s]*""")
_PLAIN_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


@dataclass(frozen=True)
class Formula:
    """An expression over a row's cells. Text stands in it as its `code`.

    `inputs` are the columns that it reads, and `numeric` those of them that must hold numbers.
    A lookup names its inputs, and leaves the function to the rows.
    """

    text: str
    inputs: tuple[Hashable, ...]
    numeric: frozenset[Hashable]
    literals: tuple[str, ...]  # the quoted text in it
    is_lookup: bool
    # In postfix order: a column, a constant, an operation with its number of arguments, or the mark
    # of a value that can be the result.
    _steps: tuple[tuple[str, object, int], ...] = field(repr=False, compare=False)
    # The names that it takes to read the text again. With more, a number might become a column.
    _names: tuple[Hashable, ...] = field(repr=False, compare=False)
    _dummies: Dummies = field(repr=False, compare=False)

    @classmethod
    def parse(
        cls, text: str, names: Iterable[Hashable] = (), dummies: Dummies | None = None
    ) -> "Formula":
        """`names` are the table's columns. They are matched first, and the longest first.

        A member of the `dummies` is read from its group's column, as moves change only that.
        """
        reader = _Reader(text, names, group_of(dummies or {}))
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(reader.source, mode="eval").body
            is_lookup = reader.read_formula(tree)
        except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(
                f'{quoted(text)} is no formula such as "Debt / Income". Check the spelling of its '
                "columns, and put odd names in backticks."
            ) from None
        facts = tuple(reader.inputs), frozenset(reader.numeric), tuple(reader.literals)
        return cls(
            text, *facts, is_lookup, tuple(reader.steps), tuple(reader.matched), dummies or {}
        )

    def __str__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[object, ...]:
        return Formula.parse, (self.text, self._names, self._dummies)

    @property
    def has_numbers(self) -> bool:
        """Whether a number is written in it."""
        return sum(kind == "constant" for kind, _, _ in self._steps) > len(self.literals)

    def negated(self) -> "Formula":
        steps = (*self._steps, ("operation", iv.negated, 1))
        return replace(self, text=f"not ({self.text})", _steps=steps)

    def with_empty(self, codes: Mapping[Hashable, Array]) -> "Formula":
        """The same, but these numbers of each column count as empty cells."""
        steps = []
        for kind, step, count in self._steps:
            steps.append((kind, step, count))
            if kind == "column" and step in codes:
                steps.append(("operation", partial(iv.emptied, codes[step]), 1))
        return replace(self, _steps=tuple(steps))

    def atoms(self) -> list["Formula"]:
        """The parts that `and`, `or` and `not` join, such as comparisons. They keep its text."""
        joins = [_LOGIC[sign] for sign in (ast.And, ast.Or, ast.Not)]
        stack: list[tuple[int, list[slice]]] = []  # each operand's first step, and its atoms
        for end, (kind, step, count) in enumerate(self._steps, 1):
            if kind == "result":
                continue
            operands = [stack.pop() for _ in range(count)][::-1]
            start = operands[0][0] if operands else end - 1
            inner = [span for _, spans in operands for span in spans]
            is_join = kind == "operation" and step in joins
            stack.append((start, inner if is_join else [slice(start, end)]))
        return [self._part(self._steps[span]) for span in stack[0][1]]

    def _part(self, steps: tuple[tuple[str, object, int], ...]) -> "Formula":
        inputs = tuple(dict.fromkeys(step for kind, step, _ in steps if kind == "column"))
        texts = {code(text): text for text in self.literals}
        constants = (float(step.low) for _, step, _ in steps if isinstance(step, Interval))
        literals = tuple(texts[each] for each in constants if each in texts)
        numeric = self.numeric.intersection(inputs)
        return replace(self, inputs=inputs, numeric=numeric, literals=literals, _steps=steps)

    def interval(
        self, columns: Mapping[Hashable, Interval], wanted: Array | None = None
    ) -> Interval:
        """All that it can give while each input stays within its interval.

        With a value `wanted` for each row, it gives 1 where the result is that value, and else 0.
        """
        stack: list[Interval] = []
        with np.errstate(all="ignore"):
            for kind, step, count in self._steps:
                if callable(step) and kind == "operation":
                    stack[-count:] = [step(*stack[-count:])]
                elif kind == "result":
                    stack[-1] = (
                        stack[-1] if wanted is None else iv.equal(stack[-1], Interval.of(wanted))
                    )
                else:
                    stack.append(step if isinstance(step, Interval) else columns[step])
        return stack[0]


def code(value: object) -> float:
    """A cell as a number. Text gets one of its own, which is fit only to test for equality."""
    if isinstance(value, int | float | np.number | np.bool_):
        return float(value)
    digest = blake2b(str(value).encode(errors="surrogatepass"), digest_size=6).digest()
    return float(2**52 + int.from_bytes(digest))


def codes(cells: pd.Series | Array) -> Array:
    """The `code` of each cell, and NaN for an empty one."""
    if cells.dtype.kind in "biuf":
        return np.asarray(pd.Series(cells, copy=False).to_numpy(np.float64, na_value=np.nan))
    places, distinct = pd.factorize(cells)
    return np.asarray(np.array([*map(code, distinct.tolist()), np.nan])[places])


def spelt(name: Hashable) -> str:
    """A column as a formula names it."""
    return str(name) if _is_plain(name) else "`{}`".format(str(name).replace("`", "``"))


def _is_plain(name: Hashable) -> bool:
    is_word = isinstance(name, str) and _PLAIN_NAME.fullmatch(name) is not None
    return is_word and not keyword.iskeyword(str(name))


class _Reader:
    """Puts placeholders for odd names, and turns Python's syntax tree into steps."""

    def __init__(
        self, text: str, names: Iterable[Hashable], groups: Mapping[Hashable, str]
    ) -> None:
        self._groups = groups
        self.steps: list[tuple[str, object, int]] = []
        self.inputs: dict[Hashable, None] = {}
        self.numeric: set[Hashable] = set()
        self.literals: list[str] = []
        self.matched: list[Hashable] = []
        self._placeholders: dict[str, Hashable] = {}
        present = {str(name): name for name in names if str(name).replace("`", "``") in text}
        odd = [n for n in present.values() if isinstance(n, str) and not _is_plain(n)]
        odd = [name for name in odd if not _SIGNS.fullmatch(name.partition("`")[0])]
        choices = "|".join(map(re.escape, sorted(odd, key=len, reverse=True))) or "(?!)"

        def placeholder(match: re.Match[str]) -> str:
            if match.lastgroup is None:  # quoted text
                return match[0]
            name = match["odd"] or match["ticked"].replace("``", "`")
            key = f"_{len(self._placeholders)}_"
            self._placeholders[key] = column = present.get(name, name)
            if match["odd"] or not isinstance(column, str):
                self.matched.append(column)
            return f" {key} "

        pattern = rf"{_TICKED}|(?<![\w.])(?P<odd>{choices})(?![\w.])|{_QUOTED}"
        self.source = re.sub(pattern, placeholder, text).replace("\n", " ").strip()

    def read_formula(self, tree: ast.expr) -> bool:
        """Returns whether it is a lookup."""
        match tree:
            case ast.Call(ast.Name("lookup"), [_, *_] as keys, []):
                if not all(isinstance(key, ast.Name) for key in keys):
                    raise InputError("lookup takes the names of columns.")
                self._read_all(keys, needs_numbers=False)
                return True
        self._read_result(tree)
        return False

    def _read_result(self, node: ast.expr) -> None:
        match node:
            case ast.Call(ast.Name("where"), [condition, if_true, if_false], []):
                self._read(condition, needs_numbers=False)
                self._read_result(if_true)
                self._read_result(if_false)
                self.steps.append(("operation", iv.where, 3))
            case _:
                self._read(node, needs_numbers=False)
                self.steps.append(("result", None, 0))

    def _read(self, node: ast.expr, needs_numbers: bool) -> None:
        match node:
            case ast.Name(word) if (name := self._placeholders.get(word, word)) in self._groups:
                self.inputs[self._groups[name]] = None
                self.steps.append(("column", self._groups[name], 0))
                self._read(ast.Constant(str(name)), needs_numbers=False)
                self.steps.append(("operation", iv.equal, 2))
            case ast.Name(word):
                name = self._placeholders.get(word, word)
                self.inputs[name] = None
                self.numeric |= {name} if needs_numbers else set()
                self.steps.append(("column", name, 0))
            case ast.Constant(str(literal)):
                if needs_numbers:
                    raise InputError(f"It reckons with the text {quoted(literal)}.")
                self.literals.append(literal)
                self.steps.append(("constant", Interval.of(code(literal)), 0))
            case ast.Constant(int(number) | float(number)):
                self.steps.append(("constant", Interval.of(float(number)), 0))
            case ast.BinOp(left, sign, right):
                self._apply(sign, [left, right])
            case ast.UnaryOp(sign, operand):
                self._apply(sign, [operand])
            case ast.BoolOp(sign, operands):
                self._apply(sign, operands)
            case ast.Compare(first, signs, others):
                for order, pair in zip(signs, pairwise([first, *others]), strict=True):
                    self._compare(order, *pair)
                self.steps.append(("operation", _LOGIC[ast.And], len(signs)))
            case ast.Call(ast.Name("round"), [number, digits], []):
                self._read(number, needs_numbers=True)
                rounded = partial(iv.rising, methodcaller("round", int(ast.literal_eval(digits))))
                self.steps.append(("operation", rounded, 1))
            case ast.Call(ast.Name(function), arguments, []):
                self._call(function, arguments, needs_numbers)
            case _:
                raise SyntaxError

    def _read_all(self, nodes: Collection[ast.expr], needs_numbers: bool) -> None:
        for node in nodes:
            self._read(node, needs_numbers)

    def _apply(self, sign: ast.AST, operands: list[ast.expr]) -> None:
        if not (operation := _ARITHMETIC.get(type(sign)) or _LOGIC.get(type(sign))):
            raise SyntaxError
        self._read_all(operands, needs_numbers=type(sign) in _ARITHMETIC)
        self.steps.append(("operation", operation, len(operands)))

    def _compare(self, sign: ast.AST, left: ast.expr, right: ast.expr) -> None:
        if isinstance(sign, ast.Eq) and ast.dump(left) == ast.dump(right):
            self._read(left, needs_numbers=False)  # intervals would forget that both are the same
            self.steps.append(("operation", iv.is_filled, 1))
        elif not isinstance(sign, ast.In | ast.NotIn):
            self._apply(sign, [left, right])
        elif isinstance(right, ast.List | ast.Tuple) and right.elts:
            self._apply(sign, [left, *right.elts])
        else:
            raise InputError('"in" takes a list, such as ["fixed", "freelance"].')

    def _call(self, function: str, arguments: list[ast.expr], needs_numbers: bool) -> None:
        if function == "lookup":
            raise InputError("lookup(...) must be the whole formula, and name its columns.")
        if function not in _FUNCTIONS:
            known = listing([*_FUNCTIONS, "lookup"], most=20)
            raise InputError(f"It calls {quoted(function)}. The functions are {known}.")
        operation, fewest, most = _FUNCTIONS[function]
        if not fewest <= len(arguments) <= most:
            count = f"{fewest} or more" if most > fewest else fewest
            raise InputError(f"{function} takes {count} argument{'s' * (fewest > 1)}.")
        self._read(arguments[0], needs_numbers=function != "where")
        self._read_all(arguments[1:], needs_numbers or function != "where")
        self.steps.append(("operation", operation, len(arguments)))
