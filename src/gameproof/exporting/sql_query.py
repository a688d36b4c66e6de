"""A rule as one SELECT, which puts its answers before the table's own columns."""

import warnings
from functools import partial

from sqlglot import exp

from gameproof._util.errors import InputError, quoted
from gameproof.exporting.checking import Draft
from gameproof.exporting.rule import Category, Rule
from gameproof.exporting.sql_dialects import DIALECTS, Dialect, Node, Postgres, SQLite, case
from gameproof.exporting.sql_engines import TABLE, run
from gameproof.exporting.sql_scores import INPUT, Scores, cell
from gameproof.models.forest import Forest

MOST_CATEGORIES = 10_000  # in a column; a CASE tries them one by one
_MOST_COLUMNS = 1000  # of a subquery; PostgreSQL takes 1,664 and SQLite 2,000
_SCORE, _CHECK = "_gp_score", "_gp_check"


def sql_draft(rule: Rule, dialect_name: str | None, table_name: str | None) -> Draft:
    dialect_name = "duckdb" if dialect_name is None else dialect_name
    table_name = TABLE if table_name is None else table_name
    if (dialect := DIALECTS.get(dialect_name)) is None:
        raise InputError(
            f"There is no dialect {quoted(dialect_name)}. Choose from {', '.join(DIALECTS)}."
        )
    table = dialect.table(table_name)
    dialect.require_columns(rule.columns)
    for feature in rule.features:
        if isinstance(feature, Category) and len(feature.known) > MOST_CATEGORIES:
            raise InputError(
                f"Column {quoted(feature.column)} has {len(feature.known):,} categories, and SQL "
                f"takes {MOST_CATEGORIES:,}. Export to ONNX, or merge the rare ones."
            )
    names = _answer_names(rule)
    query = _query(rule, dialect, names)
    # Indented trees would pass the megabyte that some warehouses allow a query.
    is_pretty = not any(isinstance(scorer, Forest) for scorer in rule.scorers)
    # Older releases of sqlglot would also indent the lines of a name.
    is_pretty &= not any("\n" in name for name in (*rule.columns, table_name))
    tried = written = query.sql(dialect.name, pretty=is_pretty, copy=False)
    if table_name != TABLE:
        [source] = query.find_all(exp.Table)
        table.set("alias", source.args["alias"])
        source.replace(table)
        written = query.sql(dialect.name, pretty=is_pretty, copy=False)
    return Draft(f"{written}\n".encode(), partial(run, tried, dialect.name, names))


def _answer_names(rule: Rule) -> dict[str, str]:
    """What each answer is called. It gives way to a column that the model reads."""
    taken, names = {column.lower() for column in rule.columns}, {}
    for answer in ["decision", "check", "score"] if rule.is_policy else ["decision", "score"]:
        names[answer] = answer
        while names[answer] in taken:
            names[answer] = f"gameproof_{names[answer]}"
        if names[answer] != answer:
            message = f"The model reads a column {answer}, so the query's own is {names[answer]}."
            warnings.warn(message, stacklevel=5)
    return names


def _query(rule: Rule, dialect: Dialect, names: dict[str, str]) -> exp.Select:
    if isinstance(dialect, SQLite):
        return _with_subqueries(rule, dialect, names)
    scores, score = Scores(rule, dialect), exp.column(_SCORE)
    steps = [{_SCORE: scores.score()}]
    if rule.is_policy:
        steps.append({_CHECK: case([(score <= 0, scores.check())], exp.null())})
    answers: dict[str, Node] = {"score": score, "check": exp.column(_CHECK)}
    answers["decision"] = _decision(rule, dialect, score, answers["check"])
    chosen = {name: answers[answer] for answer, name in names.items()}
    if isinstance(dialect, Postgres):
        query = _with_lateral(list(rule.columns), [*_chunks(scores.features), *steps], chosen)
        return query.where(dialect.guard.copy(), copy=False)
    source: Node = _table()
    steps = [scores.features, *scores.rounds, *steps]
    for step in filter(None, steps):
        source = _select(step, source, exp.Star()).subquery("_gp_step", copy=False)
    helpers = [exp.column(name) for step in steps for name in step]
    return _select(chosen, source, exp.Star(except_=helpers))


def _with_lateral(
    columns: list[str], steps: list[dict[str, Node]], answers: dict[str, Node]
) -> exp.Select:
    """PostgreSQL cannot drop a column from `*`, so the steps are worked out beside each row."""

    def once(query: exp.Select) -> Node:
        """Without the offset, each expression would be worked out wherever it is named."""
        return query.offset(0, copy=False).subquery(copy=False)

    def beside(query: exp.Select, step: exp.Select, name: str) -> exp.Select:
        alias = exp.TableAlias(this=exp.to_identifier(name))
        query.append("joins", exp.Join(this=exp.Lateral(this=once(step), alias=alias)))
        return query

    # Each cell enters once. The planner may cache by every mention, and fails past 1,664 of them.
    cells = once(exp.Select(expressions=[*map(cell, columns)] or [exp.null()]))
    cells.set("alias", exp.TableAlias(this=_input()))
    row = _select(answers, cells)
    for place, step in enumerate(steps):
        beside(row, _select(step), f"_gp_step{place}")
    both = [
        exp.Column(this=exp.Star(), table=name) for name in (exp.to_identifier("_gp"), _input())
    ]
    return beside(_select({}, _table(), *both), row, "_gp")


def _with_subqueries(rule: Rule, dialect: Dialect, names: dict[str, str]) -> exp.Select:
    """SQLite cannot drop a column either, so each answer has its features in a subquery."""

    def alone(scores: Scores, value: Node) -> Node:
        query = _select({"_gp": value})
        for place, chunk in enumerate(_chunks(scores.features)):
            source = _select(chunk).subquery(f"_gp_step{place}", copy=False)
            query = query.join(source, copy=False) if place else query.from_(source, copy=False)
        return query.subquery(copy=False)

    def on_top(query: exp.Select, answer: str, value: Node) -> exp.Select:
        return _select({names[answer]: value}, query.subquery(_input(), copy=False), exp.Star())

    score, check = (exp.column(names.get(each, each), quoted=True) for each in ("score", "check"))
    scores = Scores(rule, dialect)
    query = _select({names["score"]: alone(scores, scores.score())}, _table(), exp.Star())
    if rule.is_policy:
        scores = Scores(rule, dialect)
        asked = case([(score <= 0, alone(scores, scores.check()))], exp.null())
        query = on_top(query, "check", asked)
    return on_top(query, "decision", _decision(rule, dialect, score, check))


def _decision(rule: Rule, dialect: Dialect, score: Node, check: Node) -> Node:
    rejected, accepted = (
        dialect.text(label) if isinstance(label, str) else exp.convert(label)
        for label in rule.labels
    )
    asked = [(check.is_(exp.null()).not_(), dialect.text("check"))] if rule.checks else []
    return case([(score > 0, accepted), *asked], rejected)


def _select(values: dict[str, Node], source: Node | None = None, *rest: Node) -> exp.Select:
    named = [
        exp.Alias(this=value, alias=exp.to_identifier(name, quoted=not name.startswith("_gp")))
        for name, value in values.items()
    ]
    query = exp.Select(expressions=[*named, *rest])
    return query if source is None else query.from_(source, copy=False)


def _chunks(features: dict[str, Node]) -> list[dict[str, Node]]:
    items = list(features.items())
    return [dict(items[at : at + _MOST_COLUMNS]) for at in range(0, len(items), _MOST_COLUMNS)]


def _input() -> exp.Identifier:
    return exp.to_identifier(INPUT, quoted=True)


def _table() -> exp.Table:
    return exp.table_(TABLE, alias=_input())
