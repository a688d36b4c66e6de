"""Databases to run exported SQL in. PostgreSQL is a server that the tests start for themselves."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import pandas as pd
import psycopg
import pytest

import gameproof as gp
from gameproof.exporting.sql_query import sql_draft
from tests.exporting.cases import exported_bytes


@pytest.fixture(scope="session")
def postgres_folder():
    """The folder of a server's socket. It listens on no port."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (initdb := debian[-1] if debian else shutil.which("initdb")):
        pytest.skip("PostgreSQL's server is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root

    # Only root may enter pytest's folders, and their paths can be too long for a socket.
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/db", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        run("initdb", "--no-sync", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale")
        options = f"-k {folder} -p 5432 -c listen_addresses= -c fsync=off -c jit=off"
        run("pg_ctl", "start", "-l", "log", "-o", options)
        try:
            yield folder
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


class Database:
    def __init__(self, dialect, connection, folder):
        self.dialect, self.connection, self.path = dialect, connection, folder / "model.sql"

    def load(self, rows, types=None, table="data"):
        """Empty cells become nulls. `types` has the columns that are not of the usual type."""
        rows = rows.assign(place=range(len(rows)))
        usual = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN"}
        types = {name: usual.get(rows[name].dtype.kind, "TEXT") for name in rows} | (types or {})
        columns = ['"{}" {}'.format(name.replace('"', '""'), types[name]) for name in rows]
        self.connection.execute(f"DROP TABLE IF EXISTS {table}")
        self.connection.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
        cells = rows.astype(object).where(rows.notna(), None).to_numpy().tolist()
        if self.dialect == "duckdb":
            self.connection.register("loaded", rows.set_axis(range(rows.shape[1]), axis=1))
            self.connection.execute(f"INSERT INTO {table} SELECT * FROM loaded")
        elif self.dialect == "sqlite":
            marks = ", ".join("?" * rows.shape[1])
            self.connection.executemany(f"INSERT INTO {table} VALUES ({marks})", cells)
        else:
            with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in cells:
                    copy.write_row(row)

    def answers(self, model, checked=None, table=None):
        if table is None:
            self.path.write_bytes(exported_bytes(model, "model.sql", self.dialect, checked))
        else:
            gp.export(model, self.path, self.dialect, table, checked)
        return self._run(self.path.read_text("utf-8"))

    def untried_answers(self, rule):
        """Without the trial before writing, which takes seconds for a large model."""
        return self._run(sql_draft(rule, self.dialect, None).content.decode())

    def _run(self, query):
        cursor = self.connection.execute(query)
        names = [column[0] for column in cursor.description]
        answers = pd.DataFrame(cursor.fetchall(), columns=names)
        return answers.sort_values("place", ignore_index=True).drop(columns="place")


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "postgres":
        folder = request.getfixturevalue("postgres_folder")
        connection = psycopg.connect(
            host=folder, hostaddr="", port=5432, user="test", dbname="postgres", autocommit=True
        )
    else:
        connection = {"duckdb": duckdb, "sqlite": sqlite3}[request.param].connect(":memory:")
    with closing(connection):
        yield Database(request.param, connection, tmp_path)
