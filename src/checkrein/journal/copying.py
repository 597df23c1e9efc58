"""Copying a SQLite journal into PostgreSQL, in one transaction."""

from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from typing import Any

from psycopg import Connection

from checkrein.core.errors import InputError, StoreError
from checkrein.journal.postgres import Postgres
from checkrein.journal.sqlite import Sqlite

_TABLES = """SELECT name FROM sqlite_master
    WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name != 'alembic_version' ORDER BY name"""
_OTHERS = """SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'checkrein'
    AND pid != pg_backend_pid()"""
# Two journals that both went on from one record would each use its approvals.
_CLOSE = """CREATE TRIGGER IF NOT EXISTS copied BEFORE INSERT ON events
    BEGIN SELECT RAISE(ABORT, 'it was copied to PostgreSQL, and takes no more records'); END"""


def copy(source: Sqlite, url: str, check_source: Callable[[], None]) -> None:
    """The source takes no write meanwhile, and none afterwards."""
    target = Postgres(url.strip())
    target.close()
    with source.writing() as frozen:
        check_source()
        tables = [name for (name,) in source.rows(_TABLES)]
        frozen.execute(_CLOSE)
        with target.connection() as connection:
            _make_room(connection, target, tables)
            for table in tables:
                _copy_table(source, connection, table)
            connection.execute("SELECT setval(pg_get_serial_sequence('events', 'rowid'), MAX(rowid)) FROM events")
            connection.execute(f"ANALYZE {', '.join(tables)}")


def _make_room(connection: Connection[Any], target: Postgres, tables: list[str]) -> None:
    connection.execute(f"LOCK TABLE {', '.join(tables)} IN ACCESS EXCLUSIVE MODE")
    if connection.execute("SELECT 1 FROM events LIMIT 1").fetchone():
        raise InputError(f"{target.name} holds runs already; copy into an empty database")
    connection.execute("DELETE FROM latches")
    # Merely opening a journal gives it a salt, which a process that is still alive would go on using.
    if connection.execute("DELETE FROM meta").rowcount and connection.execute(_OTHERS).fetchone():
        raise InputError(f"another process has {target.name} open; stop it, then copy")


def _copy_table(source: Sqlite, connection: Connection[Any], table: str) -> None:
    described = source.rows("SELECT name, pk FROM pragma_table_info(:table)", table=table)
    # With their numbers, a client of the event stream goes on from where it was.
    columns = ", ".join([name for name, _ in described] + ["rowid"] * (table == "events"))
    order = ", ".join(name for name, place in sorted(described, key=lambda column: column[1]) if place)
    select = f"SELECT {columns} FROM {table} ORDER BY {order}"
    with connection.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as copying:
        for row in source.stream(select):
            copying.write_row(row)
    if not _same(source.stream(select), _read_back(connection, select)):
        raise StoreError(f"the copy of the table {table} differs from the original, so nothing was copied")


def _read_back(connection: Connection[Any], select: str) -> Iterator[Any]:
    with connection.cursor("copied") as cursor:
        yield from cursor.execute(select)


def _same(first: Iterable[Any], second: Iterable[Any]) -> bool:
    return all(one == other for one, other in zip_longest(first, second))
