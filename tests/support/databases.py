"""Runs the tests of the store and of the guarantees once on SQLite and once on PostgreSQL."""

from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
ON_BOTH = (
    "journal/",
    "guarantees/",
    "audit/",
    "kernel/test_webhooks.py",
    "kernel/test_worker.py",
    "console/test_tokens.py",
    "console/test_mounting.py",
    "flows/test_agent_children.py",
    "flows/test_decision_repeats.py",
    "flows/test_waiting.py",
)
_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename != 'alembic_version' ORDER BY 1"


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("databases"):
        metafunc.parametrize("database", marker.args, indirect=True)
    elif metafunc.definition.path.relative_to(TESTS).as_posix().startswith(ON_BOTH):
        metafunc.parametrize("database", ["sqlite", "postgres"], indirect=True)


def empty(url):
    """End every other session and delete every row, in a tenth of the time that a new database takes."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        others = "FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"
        connection.execute(f"SELECT pg_terminate_backend(pid) {others} AND backend_type = 'client backend'")
        tables = [name for (name,) in connection.execute(_TABLES)]
        connection.execute("".join(f"DELETE FROM {name};" for name in tables))
        return tables


class _Shared:
    def __init__(self, server):
        self.server, self._url, self._tables = server, None, None

    def blank(self):
        """A test that dropped a table leaves a database that is not used again."""
        if self._url is None or empty(self._url) != self._tables:
            self._url = self.server.database()
            self._tables = empty(self._url)
        return self._url


@pytest.fixture(scope="session")
def postgres():
    """One server for all tests that do not stop it."""
    from support.postgres import Server

    with Server() as server:
        yield _Shared(server)


@pytest.fixture(autouse=True)
def database(request):
    """On PostgreSQL, the URL of an empty journal, which is also in CHECKREIN_DB."""
    if getattr(request, "param", "sqlite") == "sqlite":
        return None
    url = request.getfixturevalue("postgres").blank()
    request.getfixturevalue("monkeypatch").setenv("CHECKREIN_DB", url)
    return url
