"""How each dialect spells a double, a text and a name, and reads a cell as the model does."""

import math
import re
from collections.abc import Callable, Iterable
from functools import reduce
from typing import TYPE_CHECKING

import sqlglot
from sqlglot import exp

from gameproof._util.errors import InputError, quoted

if TYPE_CHECKING:
    Node = exp.Expr  # the base class since sqlglot 30
else:
    Node = exp.Expression
# Line ends change in transit, a backslash depends on settings, and `${` and `{{` are templates.
_FRAGILE = re.compile(r"([\x00-\x1f\x7f\\{])")
_BLOCK = 200  # terms in a row; engines refuse expressions that are about 1,000 deep


def case(branches: Iterable[tuple[Node, Node]], default: Node, of: Node | None = None) -> Node:
    whens = [exp.If(this=test, true=value) for test, value in branches]
    return exp.Case(this=of, ifs=whens, default=default) if whens else default


def cast(node: Node, to: str) -> Node:
    return exp.Cast(this=node, to=exp.DataType(this=exp.DataType.Type[to]))


def call(name: str, *arguments: Node) -> Node:
    return exp.Anonymous(this=name, expressions=list(arguments))


def chain(operator: type[exp.Binary], terms: list[Node]) -> Node:
    """The terms from left to right, or in blocks if they are many."""
    if len(terms) > _BLOCK:
        blocks = [terms[start : start + _BLOCK // 2] for start in range(0, len(terms), _BLOCK // 2)]
        return chain(operator, [exp.Paren(this=chain(operator, block)) for block in blocks])
    return reduce(lambda left, right: operator(this=left, expression=right), terms)


class Dialect:
    """DuckDB, and what the others share with it."""

    name = "duckdb"
    collation: Node = exp.to_identifier("C", quoted=True)  # one that compares letter for letter
    unspellable = "\x00"  # a pattern, in a column's name
    fold: Callable[[str], object] = staticmethod(str.lower)  # names that fold alike are one
    # As `type_name` spells them. There are none where no test runs the engine itself.
    single_types: tuple[str, ...] = ("FLOAT",)
    numeric_types: tuple[str, ...] = (
        *("BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "FLOAT", "DOUBLE"),
    )

    def double(self, value: float) -> Node:
        if not math.isfinite(value):
            return _parsed(value)
        digits = repr(float(value))  # without an exponent, they would be a decimal
        return exp.Literal(this=digits if "e" in digits else f"{digits}e0", is_string=False)

    def leaf(self, value: float) -> Node:
        return self.double(value)

    def text(self, value: str) -> Node:
        self._require_spelling(value, "\x00", "text")
        parts = [
            call("CHAR" if self.name == "sqlite" else "CHR", exp.Literal.number(ord(part)))
            if _FRAGILE.match(part)
            else exp.Literal.string(part)
            for part in [part for part in _FRAGILE.split(value) if part] or [""]
        ]
        return parts[0] if len(parts) == 1 else exp.Paren(this=chain(exp.DPipe, parts))

    def number_in(self, cell: Node) -> Node:
        """A cell of any numeric type as a double, and null for NaN."""
        return exp.Nullif(this=cast(cell, "DOUBLE"), expression=_parsed(math.nan))

    def text_in(self, cell: Node) -> Node:
        return exp.Collate(this=cast(cell, "TEXT"), expression=self.collation.copy())

    def type_name(self, cell: Node) -> Node:
        return call("TYPEOF", cell)

    def has_type(self, cell: Node, types: tuple[str, ...]) -> Node:
        return exp.In(this=self.type_name(cell), expressions=[*map(exp.Literal.string, types)])

    def product(self, slope: float, number: Node) -> Node:
        return exp.Mul(this=self.double(slope), expression=number)

    def table(self, name: str) -> exp.Table:
        """The table that `name` spells, which must hold nothing else."""
        self._require_spelling(name, "\x00", "table")
        try:
            table, *more = sqlglot.Dialect.get_or_raise(self.name).parse_into(exp.Table, name)
        except (sqlglot.errors.SqlglotError, RecursionError):
            table, more = None, []
        if (
            more
            or not isinstance(table, exp.Table)
            or any(value for key, value in table.args.items() if key not in _PARTS)
            or any(type(node) not in _NAMES or node.comments for node in table.walk())
        ):
            example = exp.table_("my table", "sales", quoted=True).sql(self.name)
            raise InputError(
                f"{quoted(name)} is not a table's name in {self.name}. "
                f"Write it as in a query, such as sales.orders or {example}."
            )
        return table

    def require_columns(self, names: Iterable[str]) -> None:
        seen: dict[object, str] = {}
        for name in names:
            self._require_spelling(name, f"{self.unspellable}|\\A\\Z", "column name")
            if (other := seen.setdefault(self.fold(name), name)) != name:
                raise InputError(
                    f"This model cannot be exported to {self.name}, which takes {quoted(other)} "
                    f"and {quoted(name)} for one column. Rename one, and train it again."
                )

    def _require_spelling(self, text: str, pattern: str, kind: str) -> None:
        if found := re.search(f"{pattern}|[\ud800-\udfff]", text):
            reason = f"holds {found[0]!r}" if text else "is empty"
            raise InputError(
                f"The {kind} {quoted(text)} cannot be spelt in {self.name}, because it {reason}."
            )


_PARTS, _NAMES = ("this", "db", "catalog"), (exp.Table, exp.Identifier, exp.Dot)


def _parsed(value: float) -> Node:
    """A double that the engine reads from a text."""
    digits = repr(float(value))
    digits = {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}.get(digits, digits)
    return cast(exp.Literal.string(digits), "DOUBLE")


class SQLite(Dialect):
    name = "sqlite"
    collation = exp.var("BINARY")
    single_types, numeric_types = (), ("integer", "real")

    def double(self, value: float) -> Node:
        """A whole number times or over powers of two, as some builds misread a last digit."""
        if math.isinf(value):
            return exp.Literal(this="9e999" if value > 0 else "-9e999", is_string=False)
        top, bottom = float(value).as_integer_ratio()
        whole = top >> (shift := max(top.bit_length() - 53, 0))
        node: Node = exp.Literal(this=f"{whole}.0", is_string=False)
        power = shift or bottom.bit_length() - 1
        for done in range(0, power, 62):
            factor = exp.Literal.number(2 ** min(62, power - done))
            node = (
                exp.Mul(this=node, expression=factor)
                if shift
                else exp.Div(this=node, expression=factor, typed=True, safe=True)
            )
        return exp.Paren(this=node) if power else node

    def leaf(self, value: float) -> Node:
        """In digits: preparing a query takes the square of the number of its distinct quotients."""
        return super().double(value)

    def number_in(self, cell: Node) -> Node:
        """Any column can hold text, which a cast reads as 0. Here it is infinite, unless empty."""
        number = cast(cell.copy(), "DOUBLE")
        is_number = number.eq(cell).or_(call("TYPEOF", cell.copy()).eq("integer"))
        return case([(is_number, number), (cell.neq(""), self.double(math.inf))], exp.null())


class Postgres(Dialect):
    name = "postgres"
    fold = staticmethod(lambda name: name.encode()[:63].decode(errors="ignore"))
    single_types = ("real",)
    numeric_types = (
        "boolean",
        "smallint",
        "integer",
        "bigint",
        "real",
        "double precision",
        "numeric",
    )
    # Below 1, a double loses digits as text. The failing cast is the only way to raise an error.
    guard = sqlglot.parse_one(
        "CAST(CASE WHEN CAST(CURRENT_SETTING('extra_float_digits') AS INT) > 0 THEN 'true' "
        "ELSE 'gameproof needs: SET extra_float_digits = 1' END AS BOOLEAN)",
        "postgres",
    )

    def double(self, value: float) -> Node:
        return _parsed(value)

    def type_name(self, cell: Node) -> Node:
        """With COALESCE, a domain gives its base type."""
        return cast(call("PG_TYPEOF", call("COALESCE", cell, exp.null())), "TEXT")

    def number_in(self, cell: Node) -> Node:
        """Through text, since no cast to a double takes both numbers and booleans."""
        text, kind = cast(cell.copy(), "TEXT"), self.type_name(cell)
        by_kind = {"boolean": cast(cast(text.copy(), "BOOLEAN"), "INT")}
        by_kind["real"] = cast(text.copy(), "FLOAT")
        branches = [(exp.Literal.string(name), value) for name, value in by_kind.items()]
        return super().number_in(case(branches, cast(text, "DOUBLE"), kind))

    def product(self, slope: float, number: Node) -> Node:
        """A product that rounds to zero is an error there."""
        least = self.double(1e-320 / abs(slope) if slope else 0.0)
        is_tiny = call("ABS", number.copy()) < least
        return case([(is_tiny, self.double(0.0))], super().product(slope, number))


class BigQuery(Dialect):
    name = "bigquery"
    single_types = numeric_types = ()
    collation = exp.Literal.string("")
    unspellable = r"[\x00.]"

    def number_in(self, cell: Node) -> Node:
        """Only here is NaN unequal to itself."""
        number = cast(cell, "DOUBLE")
        return case([(exp.IsNan(this=number.copy()), exp.null())], number)


class Snowflake(Dialect):
    name = "snowflake"
    single_types = numeric_types = ()
    collation = exp.Literal.string("")
    fold = staticmethod(str)

    def double(self, value: float) -> Node:
        return _parsed(value)


class Spark(Dialect):
    name = "spark"
    single_types = numeric_types = ()
    collation = exp.var("UTF8_BINARY")
    unspellable = r"\x00|\$\{"  # it would put a variable there


DIALECTS = {each.name: each() for each in (Dialect, SQLite, Postgres, BigQuery, Snowflake, Spark)}
