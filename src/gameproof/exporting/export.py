"""Choose the format, check the export, and write it."""

from importlib.util import find_spec
from os import PathLike
from pathlib import Path

from gameproof._util.errors import InputError, installing
from gameproof._util.files import replacing
from gameproof.exporting.checking import Draft, check
from gameproof.exporting.rule import Rule, rule_of
from gameproof.fitted import FittedModel


def export(
    model: FittedModel,
    path: str | PathLike[str],
    dialect: str | None = None,
    table: str | None = None,
    checked: str | None = None,
) -> None:
    """Write a fitted learner or policy as SQL or ONNX, which reads raw columns and decides alike.

    The export is first run on rows at and beside every split, bound and category. If it differs
    from the model, or the model cannot be exported, this raises `InputError` and writes nothing.

    Parameters
    ----------
    model : gameproof learner or Policy
    path : path
        Ends in .sql or .onnx. An existing file is replaced whole or not at all.
    dialect : str, optional
        For SQL: "duckdb", the default, "sqlite", "postgres", "bigquery", "snowflake" or "spark".
    table : str, optional
        For SQL: the table to select from, as the dialect spells it. By default, `data`.
    checked : str, optional
        The name of a policy's check. The export then decides on rows that it has verified.
    """
    path = Path(path)
    rule = rule_of(model, checked)
    draft = _draft(rule, path, dialect, table)
    check(draft, rule, model, checked)
    with replacing(path) as file:
        file.write_bytes(draft.content)


def _draft(rule: Rule, path: Path, dialect: str | None, table: str | None) -> Draft:
    if path.suffix.lower() == ".onnx":
        if dialect is not None or table is not None:
            raise InputError(f"{path}: A dialect and a table are only for SQL. Leave them out.")
        _require("onnx", "onnx", "onnxruntime")
        from gameproof.exporting.onnx_graph import onnx_draft

        return onnx_draft(rule)
    if path.suffix.lower() == ".sql":
        _require("sql", "sqlglot", "duckdb")
        from gameproof.exporting.sql_query import sql_draft

        return sql_draft(rule, dialect, table)
    raise InputError(f"{path}: The name must end in .sql or .onnx, which chooses the format.")


def _require(extra: str, *packages: str) -> None:
    if missing := [package for package in packages if find_spec(package) is None]:
        raise InputError(f"This export needs {' and '.join(missing)}. {installing(extra)}")
