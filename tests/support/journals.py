"""A journal as someone with access to its database could see it and change it."""

import asyncio
import itertools
import os
import re
import sqlite3
import subprocess
import threading
from contextlib import closing, contextmanager

from checkrein.journal.transaction import Transaction
from checkrein.kernel.threads import background_loop

ACT = """
from pathlib import Path

def apply(request):
    with open(Path(__file__).with_name("acts"), "a") as file:
        file.write(request["id"] + "\\n")
"""


# SQLite's functions, so that one statement does the same damage to both.
_LIKE_SQLITE = """
CREATE FUNCTION pg_temp.zeroblob(size int) RETURNS bytea RETURN decode(repeat('00', size), 'hex');
CREATE FUNCTION pg_temp.json_set(body text, path text, value text) RETURNS text
RETURN jsonb_set(body::jsonb || CASE WHEN path LIKE '$.input.%' THEN '{"input": {}}' ELSE '{}' END::jsonb,
    string_to_array(substr(path, 3), '.'), to_jsonb(value))::text;
"""


def on_postgres():
    return os.environ.get("CHECKREIN_DB", "").startswith("postgresql")


def stored(folder):
    """Every byte of a state folder, and every row of the journal if that is on PostgreSQL."""
    # Another process reads, since closing a file here would drop this process's SQLite locks on it.
    held = subprocess.check_output(["cat", os.devnull, *(path for path in folder.rglob("*") if path.is_file())])
    if on_postgres():
        tables = sql(None, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        held += repr(sql(None, " UNION ALL ".join(f"SELECT t::text FROM {name} t" for (name,) in tables))).encode()
    return held


def _on_server(statement, values):
    import psycopg

    numbers = itertools.count(1)
    with psycopg.connect(os.environ["CHECKREIN_DB"], cursor_factory=psycopg.RawCursor) as connection:
        statement, uses = re.subn(r"\b(zeroblob|json_set)\(", r"pg_temp.\1(", statement)
        if uses:
            connection.execute(_LIKE_SQLITE)
        cursor = connection.execute(re.sub(r"\?", lambda _: f"${next(numbers)}", statement), values or None)
        return cursor.fetchall() if cursor.description else []


def sql(project, statement, *values):
    if on_postgres():
        return _on_server(statement, values)
    with closing(sqlite3.connect(project.database)) as connection, connection:
        return connection.execute(statement, values).fetchall()


@contextmanager
def stalled(journal):
    """Every commit of this process waits meanwhile, behind one that holds the database."""
    begun, release, tx = threading.Event(), threading.Event(), Transaction()
    tx.read("SELECT 1", lambda *_: (begun.set(), release.wait(60)))

    async def commit():
        await journal.commit(tx)

    committed = asyncio.run_coroutine_threadsafe(commit(), background_loop())
    assert begun.wait(60)
    try:
        yield
    finally:
        release.set()
        committed.result()


def with_act(project):
    """Staging is acted on at once, and production waits for a person."""
    project.write("deploy.py", ACT)
    return project.decision(flow='act = "deploy.py:apply"\nfloor = "auto_approve"')


def acts(project):
    path = project.root / "acts"
    return path.read_text().split() if path.exists() else []
