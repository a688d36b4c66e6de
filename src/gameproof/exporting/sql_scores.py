"""A rule's score and check as SQL expressions over named features."""

import math

import numpy as np
from sqlglot import exp

from gameproof.exporting.rule import TINY, Category, Group, Number, Rule, Scorer, Sum
from gameproof.exporting.sql_dialects import Dialect, Node, call, case, cast, chain
from gameproof.models.forest import Forest

INPUT = "input"  # the table's alias
_MOST_ARGUMENTS = 100  # of a function; SQLite takes 127


class Scores:
    """Writes expressions, and collects in `features` those of the table's cells that they name."""

    def __init__(self, rule: Rule, dialect: Dialect) -> None:
        self.features: dict[str, Node] = {}
        self._names: dict[tuple[int, float | None], str] = {}
        self._rule, self._dialect, self._double = rule, dialect, dialect.double

    def score(self) -> Node:
        """Null for a row that the model refuses."""
        rule = self._rule
        refusals: list[Node] = []
        for position, feature in enumerate(rule.features):
            if isinstance(feature, Number):
                number = self._feature(position, math.inf if feature.is_required else None)
                refusals.append(call("ABS", number).eq(self._double(math.inf)))
            elif isinstance(feature, Group):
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
        trees = [self._tree(scorer, root, sizes) for root in scorer.roots.tolist()]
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
        while (position := int(forest.feature[node])) >= 0:
            left, right = forest.children[node].tolist()
            number = self._feature(position, math.inf if forest.empty_side[node] else -math.inf)
            threshold = self._double(min(forest.threshold[node], np.finfo(float).max))
            test, side, node = (
                (exp.LTE, left, right) if sizes[left] <= sizes[right] else (exp.GT, right, left)
            )
            branches.append(
                (test(this=number, expression=threshold), self._tree(forest, side, sizes))
            )
        return case(branches, self._dialect.leaf(forest.value[node]))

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
            is_code = exp.In(this=number.copy(), expressions=[*map(self._double, feature.codes)])
            number = case([(is_code, exp.null())], number)
        return number if empty is None else call("COALESCE", number, self._double(empty))

    def _category(self, feature: Category) -> Node:
        dialect, raw = self._dialect, cell(feature.column)
        read = dialect.text_in(raw) if feature.is_text else dialect.number_in(raw)
        known = [dialect.text(k) if isinstance(k, str) else self._double(k) for k in feature.known]
        *values, empty, unknown = map(self._double, feature.values)
        listed = case(zip(known, values, strict=True), unknown, read.copy())
        return case([(exp.Paren(this=read).is_(exp.null()), empty)], listed)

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
