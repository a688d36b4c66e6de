"""Run a query on trial rows: in SQLite if it is SQLite's, and otherwise in DuckDB."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import sqlglot
from sqlglot import exp

from gameproof._util.errors import InputError
from gameproof.exporting.sql_scores import INPUT

TABLE = "data"


def run(query: str, dialect: str, answers: dict[str, str], rows: pd.DataFrame) -> pd.DataFrame:
    """The `answers`, each of which is listed with its name in the query."""
    if dialect not in ("duckdb", "sqlite"):
        names = {name: f"c{place}" for place, name in enumerate(rows)}
        query, rows = _for_duckdb(query, dialect, names), rows.rename(columns=names)
    rows = rows.assign(_gp_row=np.arange(len(rows), dtype=float))
    first = ", ".join(f'"{name}"' for name in answers.values())
    query = f"SELECT {first} FROM ({query}) ORDER BY _gp_row"
    try:
        found = (_in_sqlite if dialect == "sqlite" else _in_duckdb)(query, rows)
    except (sqlite3.Error, duckdb.Error) as error:
        raise InputError(
            f"The query failed in its trial, so nothing was written: {error!s:.300}"
        ) from None
    return pd.DataFrame(found, columns=list(answers), dtype=object)


def _in_sqlite(query: str, rows: pd.DataFrame) -> list[tuple[object, ...]]:
    names = ", ".join(exp.Identifier(this=name, quoted=True).sql("sqlite") for name in rows)
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE {TABLE} ({names})")
        insert = f"INSERT INTO {TABLE} VALUES ({', '.join('?' * rows.shape[1])})"
        connection.executemany(insert, rows.itertuples(index=False, name=None))
        return connection.execute(query).fetchall()


def _in_duckdb(query: str, rows: pd.DataFrame) -> list[tuple[object, ...]]:
    is_odd = np.arange(len(rows)) % 2 == 1  # these keep their NaN, and the others get null
    columns = {
        name: pa.array(cells.to_numpy(), mask=cells.isna().to_numpy() & ~is_odd)
        if cells.dtype == float
        else pa.array(cells, pa.string())
        for name, cells in rows.items()
    }
    with duckdb.connect(config={"enable_external_access": False}) as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.register(TABLE, pa.table(columns))
        return connection.execute(query).fetchall()


def _for_duckdb(query: str, dialect: str, names: dict[str, str]) -> str:
    """Read back and translated, with other column `names` and without what only its engine has."""
    tree = sqlglot.parse_one(query, dialect)
    tree.set("where", None)
    for node in list(tree.find_all(exp.Column, exp.Collate)):
        if isinstance(node, exp.Collate):
            node.replace(node.this)
        elif node.text("table") == INPUT and not node.is_star:
            node.set("this", exp.to_identifier(names[node.name]))
    return tree.sql("duckdb", copy=False)
