"""A rule's score and check as SQL expressions over named features."""

import math
import re

import numpy as np
from sqlglot import exp

from gameproof.data.table import Array
from gameproof.exporting.rule import TINY, Category, Group, Number, Rule, Scorer, Sum
from gameproof.exporting.sql_dialects import Dialect, Node, call, case, cast, chain
from gameproof.models.forest import Forest

INPUT = "input"  # the table's alias
_LARGEST = float(np.finfo(np.float64).max)
_MOST_PRODUCT = 1e303  # an overflow fails PostgreSQL's query, and elsewhere a NaN is above zero
_CASE_LEVELS = 4  # of a staircase, before lists take over
_MOST_ARGUMENTS = 100  # of a function; SQLite takes 127
_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "on"], 1.0)
_FLAGS |= dict.fromkeys(["false", "f", "no", "n", "off"], 0.0)
_NUMERAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?")


class Scores:
    """Writes expressions, and collects in `features` those of the table's cells that they name."""

    def __init__(self, rule: Rule, dialect: Dialect) -> None:
        self.features: dict[str, Node] = {}
        self.rounds: list[dict[str, Node]] = []  # each may name the features and earlier rounds
        self._names: dict[tuple[int, float | None], str] = {}
        self._rule, self._dialect, self._double = rule, dialect, dialect.double

    def score(self) -> Node:
        """Null for a row that the model refuses, or in which a product could overflow."""
        rule = self._rule
        refusals: list[Node] = []
        limits = [math.inf] * len(rule.features)
        for total in (each for s in rule.scorers if isinstance(s, list) for each in s):
            for position, slope, _ in (term for term in total.terms if term.slope):
                limits[position] = min(limits[position], _MOST_PRODUCT / abs(slope))
        for position, feature in enumerate(rule.features):
            if isinstance(feature, Number):
                number = self._feature(position, math.inf if feature.is_required else None)
                refusals.append(call("ABS", number) >= self._double(limits[position]))
            elif isinstance(feature, Group) or self._as_numbers(feature):
                refusals.append(self._feature(position).is_(exp.null()))
        scorers = [rule.first] if rule.veto is None else [rule.first, rule.veto]
        score = self._least([self._scorer(each) for each in scorers])
        return case([(refusal, exp.null()) for refusal in refusals], score)

    def check(self) -> Node:
        """The check to ask for, if the row is not accepted."""
        rule, zero = self._rule, self._double(0.0)
        branches: list[tuple[Node, Node]] = [
            (exp.GT(this=self._scorer(scorer), expression=zero.copy()), self._dialect.text(name))
            for name, scorer in rule.checks.items()
        ]
        if branches and rule.veto is not None:
            branches.insert(0, (exp.LTE(this=self._scorer(rule.veto), expression=zero), exp.null()))
        return case(branches, cast(exp.null(), "TEXT"))

    def _scorer(self, scorer: Scorer) -> Node:
        if not isinstance(scorer, Forest):
            return self._least([self._sum(each) for each in scorer])
        sizes = _sizes(scorer)
        trees = [
            self._staircase(scorer, root, sizes) or self._tree(scorer, root, sizes)
            for root in scorer.roots.tolist()
        ]
        return chain(exp.Add, trees or [self._double(0.0)])

    def _least(self, values: list[Node]) -> Node:
        if len(values) > _MOST_ARGUMENTS:
            values = [*values[:-_MOST_ARGUMENTS], self._least(values[-_MOST_ARGUMENTS:])]
            return self._least(values)
        name = "MIN" if self._dialect.name == "sqlite" else "LEAST"
        return call(name, *values) if len(values) > 1 else values[0]

    def _sum(self, total: Sum) -> Node:
        terms = []
        for position, slope, empty in total.terms:
            feature = self._rule.features[position]
            if isinstance(feature, Number) and feature.is_required:
                terms.append(self._dialect.product(slope, self._feature(position, math.inf)))
            elif isinstance(feature, Number):
                product = self._dialect.product(slope, self._feature(position))
                terms.append(call("COALESCE", product, self._double(empty)))
            else:
                terms.append(self._feature(position))
        value = chain(exp.Add, [*terms, self._double(total.intercept)])
        if total.tie is None:
            return value
        is_tied = exp.LTE(this=call("ABS", value.copy()), expression=self._double(total.tie))
        return case([(is_tied, self._double(TINY))], value)

    def _tree(self, forest: Forest, node: int, sizes: list[int]) -> Node:
        """One CASE follows the larger side, so that even the deepest tree nests only a little."""
        branches = []
        while forest.feature[node] >= 0:
            left, right = forest.children[node].tolist()
            number = self._split_number(forest, node)
            threshold = self._double(min(forest.threshold[node], _LARGEST))
            test, side, node = (
                (exp.LTE, left, right) if sizes[left] <= sizes[right] else (exp.GT, right, left)
            )
            branches.append(
                (test(this=number, expression=threshold), self._tree(forest, side, sizes))
            )
        return case(branches, self._dialect.leaf(forest.value[node]))

    def _staircase(self, forest: Forest, root: int, sizes: list[int]) -> Node | None:
        """For DuckDB, a large tree of one feature as a binary search in lists.

        Each branch of a CASE costs it as much for a few rows as for hundreds.
        """
        if self._dialect.name != "duckdb" or sizes[root] <= 2 ** (_CASE_LEVELS + 1):
            return None
        nodes = _in_order(forest, root)
        splits, leaves = nodes[1::2], nodes[::2]
        edges = np.minimum(forest.threshold[splits], _LARGEST)
        ways = {(forest.feature[node], forest.empty_side[node]) for node in splits}
        if len(ways) > 1 or (np.diff(edges) < 0).any():
            return None
        # As a heap: place i holds a split, and places 2i and 2i + 1 hold its sides.
        depth = len(edges).bit_length()
        edges = np.append(edges, np.full(2**depth - 1 - len(edges), np.inf))
        heap = np.concatenate([edges[2**k - 1 :: 2 ** (k + 1)] for k in reversed(range(depth))])
        number = self._split_number(forest, root)

        def top(place: int) -> Node:
            if place >= 2**_CASE_LEVELS:
                return cast(exp.convert(place), "BIGINT")
            return case(
                [(number > self._double(heap[place - 1]), top(2 * place + 1))], top(2 * place)
            )

        place = self._in_round(0, top(1))
        for level in range(_CASE_LEVELS, depth):
            side = cast(
                number > _element(heap[2**level - 1 : 2 ** (level + 1) - 1], place, level), "BIGINT"
            )
            place = self._in_round(level - _CASE_LEVELS + 1, place + place + side)
        return _element(forest.value[leaves], place, depth)

    def _in_round(self, index: int, value: Node) -> Node:
        if index == len(self.rounds):
            self.rounds.append({})
        name = f"_gp{index}_{len(self.rounds[index])}"
        self.rounds[index][name] = value
        return exp.column(name)

    def _split_number(self, forest: Forest, node: int) -> Node:
        empty = math.inf if forest.empty_side[node] else -math.inf
        return self._feature(int(forest.feature[node]), empty)

    def _feature(self, position: int, empty: float | None = None) -> Node:
        """With `empty` for an empty number, which takes it to its side in one comparison."""
        feature = self._rule.features[position]
        key = position, empty if isinstance(feature, Number) else None
        if key not in self._names:
            self._names[key] = name = f"_gp{len(self._names)}"
            if isinstance(feature, Number):
                self.features[name] = self._number(feature, empty)
            elif isinstance(feature, Category):
                self.features[name] = self._category(feature)
            else:
                self.features[name] = self._group(feature)
        return exp.Column(this=exp.Identifier(this=self._names[key], quoted=False))

    def _number(self, feature: Number, empty: float | None) -> Node:
        number = self._dialect.number_in(cell(feature.column))
        if feature.codes:
            is_code: Node = exp.In(
                this=number.copy(), expressions=[*map(self._double, feature.codes)]
            )
            with np.errstate(over="ignore"):
                rounded = np.array(feature.codes, np.float32).tolist()
            if tuple(rounded) != feature.codes and (singles := self._dialect.single_types):
                # As in the model, a column of floats holds its codes rounded.
                is_single = self._dialect.has_type(cell(feature.column), singles)
                is_rounded = exp.In(this=number.copy(), expressions=[*map(self._double, rounded)])
                is_code = case([(is_single, is_rounded)], is_code)
            number = case([(is_code, exp.null())], number)
        return number if empty is None else call("COALESCE", number, self._double(empty))

    def _category(self, feature: Category) -> Node:
        dialect, raw = self._dialect, cell(feature.column)
        read = dialect.text_in(raw) if feature.is_text else dialect.number_in(raw)
        known = [dialect.text(k) if isinstance(k, str) else self._double(k) for k in feature.known]
        *values, empty, unknown = map(self._double, feature.values)
        listed = case(zip(known, values, strict=True), unknown, read.copy())
        if numbers := self._as_numbers(feature):
            # Null where the engine has made one number of categories that score differently.
            branches = [
                (self._double(number), exp.null() if len(own) > 1 else self._double(min(own)))
                for number, own in numbers.items()
            ]
            by_number = case(branches, unknown.copy(), dialect.number_in(cell(feature.column)))
            is_number = dialect.has_type(cell(feature.column), dialect.numeric_types)
            listed = case([(is_number, by_number)], listed)
        return case([(exp.Paren(this=read).is_(exp.null()), empty)], listed)

    def _as_numbers(self, feature: Category) -> dict[float, set[float]]:
        """The values of the texts that an engine may have loaded as each number.

        DuckDB reads a file's yes and no as booleans, which as texts would be unknown categories.
        """
        numbers: dict[float, set[float]] = {}
        if feature.is_text and self._dialect.numeric_types:
            for known, value in zip(feature.known, feature.values, strict=False):
                text = str(known).strip().lower()
                if (
                    number := float(text) if _NUMERAL.fullmatch(text) else _FLAGS.get(text)
                ) is not None:
                    numbers.setdefault(number, set()).add(value)
        return numbers

    def _group(self, feature: Group) -> Node:
        """Null unless the members are zeros and at most a single one."""
        places = []
        for place, member in enumerate(feature.members):
            # Two ones add up to more than any single one.
            codes = {0.0: 0, 1.0: len(feature.members) + place}
            branches = [(self._double(bit), exp.convert(code)) for bit, code in codes.items()]
            places.append(case(branches, exp.null(), self._dialect.number_in(cell(member))))
        totals = [*range(len(places), 2 * len(places)), 0]
        values = zip(map(exp.convert, totals), map(self._double, feature.values), strict=True)
        return case(values, exp.null(), chain(exp.Add, places))


def cell(column: str) -> Node:
    """With the table's alias, or SQLite would read a name that it lacks as a text."""
    name = exp.Identifier(this=column, quoted=True)
    return exp.Column(this=name, table=exp.to_identifier(INPUT, quoted=True))


def _element(values: Array, place: Node, level: int) -> Node:
    """The one of a heap's `level`, which holds these values, that is at this place."""
    digits = exp.Literal.string(str(values.tolist()))
    listed = exp.Cast(this=digits, to=exp.DataType.build("DOUBLE[]", "duckdb"))
    return call("LIST_EXTRACT", listed, place - (2**level - 1))


def _in_order(forest: Forest, root: int) -> list[int]:
    """A tree's nodes from left to right, so leaves and splits in turn."""
    order, above, node = [], [], root
    while True:
        while forest.feature[node] >= 0:
            above.append(node)
            node = forest.children[node, 0]
        order.append(node)
        if not above:
            return order
        order.append(above.pop())
        node = forest.children[order[-1], 1]


def _sizes(forest: Forest) -> list[int]:
    """The leaves under each node."""
    order, children, sizes = (
        forest.roots.tolist(),
        forest.children.tolist(),
        [1] * len(forest.value),
    )
    for node in order:  # which grows, and has parents before their children
        order += children[node] if forest.feature[node] >= 0 else []
    for node in reversed(order):
        if forest.feature[node] >= 0:
            sizes[node] = sum(sizes[child] for child in children[node])
    return sizes
