"""A PostgreSQL server of the tests' own, in a temporary folder, if its programs are on the PATH."""

import atexit
import os
import shutil
import subprocess
import tempfile
from contextlib import closing
from functools import cache

import pandas as pd
import psycopg
from psycopg.sql import SQL, Identifier

INSTALLED = os.name == "posix" and shutil.which("initdb") is not None
TYPES = {"floating": "float8", "integer": "bigint", "boolean": "boolean", "string": "text"}


@cache
def socket_folder():
    """Start the server. It listens only on a socket in its folder, and stops at exit."""
    folder, user = tempfile.mkdtemp(), "nobody" if os.geteuid() == 0 else None  # it refuses root
    atexit.register(shutil.rmtree, folder)
    if user:
        shutil.chown(folder, user)

    def run(program, *arguments):
        command = [program, "--pgdata", f"{folder}/data", *arguments]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    run("initdb", "--username=tests", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
    options = f"-c listen_addresses= -c unix_socket_directories={folder} -p 5432"
    run("pg_ctl", "start", "--log", f"{folder}/log", "--options", options)
    atexit.register(run, "pg_ctl", "stop", "--mode=immediate")
    return folder


def column_type(cells):
    if cells.dtype.kind == "M":
        return "timestamptz" if cells.dt.tz else "timestamp"
    if cells.dtype.kind == "m":
        return "interval"
    return TYPES.get(pd.api.types.infer_dtype(cells.dropna().astype(object)), "float8")


def connect(database, **options):
    return psycopg.connect(
        host=socket_folder(), port=5432, user="tests", dbname=database, **options
    )


@cache
def database_in(encoding):
    with connect("postgres", autocommit=True) as connection:
        connection.execute(f'CREATE DATABASE "{encoding}" ENCODING {encoding} TEMPLATE template0')
    return encoding


def with_table(X, table, encoding="UTF8"):
    """Connect, and store a frame. Nothing is committed, so the table ends with the connection."""
    connection = connect(database_in(encoding), client_encoding="UTF8")
    connection.execute("SET jit = off")  # as the query's first line asks
    columns = SQL(", ").join(Identifier(name) + SQL(f" {column_type(X[name])}") for name in X)
    connection.execute(SQL("CREATE TABLE {} ({})").format(Identifier(table), columns))
    with connection.cursor().copy(SQL("COPY {} FROM STDIN").format(Identifier(table))) as copy:
        for row in X.astype(object).to_numpy().tolist():
            copy.write_row([None if pd.isna(cell) else cell for cell in row])
    return closing(connection)
