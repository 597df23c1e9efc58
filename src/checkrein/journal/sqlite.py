"""The journal in one file. Statements run on the driver's own cursor, and there is one writer at a time."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from checkrein.core.errors import ConfigError, StoreError
from checkrein.core.threads import ForkBarrier
from checkrein.journal import database, migrations
from checkrein.journal.database import Database, Plan, UnstorableValue, WriteConflict
from checkrein.journal.file_locks import exclusive
from checkrein.journal.transaction import Lock, Statement

_INHERITED: list[list[sqlite3.Connection]] = []
_NO_FORK = ForkBarrier()
"""SQLite tracks its locks in memory, so a child forked during a commit would wait for that commit for ever."""
ROWS_AT_ONCE = 32


class Sqlite(Database):
    """The journal's tables in a SQLite file."""

    shared = False

    def __init__(self, url: str | None, folder: Path) -> None:
        self._process = os.getpid()
        self._idle: list[sqlite3.Connection] = []
        self.name = _parse(url) if url else str((folder / "journal.db").absolute())
        try:
            self._migrate()
        except Exception as error:
            self._translate(error)
            raise

    @property
    def files(self) -> list[Path]:
        return [Path(f"{self.name}{ending}") for ending in ("", "-wal", "-shm")]

    def transact(self, locks: Sequence[Lock], queries: Sequence[Statement], plan: Plan) -> None:
        with _NO_FORK, self.writing() as cursor:
            writes = plan([cursor.execute(*query).fetchall() for query in queries])
            for table, rows in writes.rows.items():
                # Each statement hands the interpreter to the event loop, and then has to wait for it.
                for start in range(0, len(rows), ROWS_AT_ONCE):
                    some = rows[start : start + ROWS_AT_ONCE]
                    cursor.execute(_insert(table, rows[0]._fields, len(some)), list(chain.from_iterable(some)))
            for statement in writes.statements:
                cursor.execute(*statement)

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Cursor]:
        """A transaction that locks the whole file against other writers."""
        with self._cursor() as cursor:
            cursor.execute("BEGIN IMMEDIATE")
            yield cursor
            cursor.execute("COMMIT")

    def rows(self, sql: str, /, **values: Any) -> list[Any]:
        with _NO_FORK, self._cursor() as cursor:
            return cursor.execute(sql, values).fetchall()

    def stream(self, sql: str, /, **values: Any) -> Iterator[Any]:
        with self._cursor() as cursor:
            yield from cursor.execute(sql, values)

    def forget(self, *, wait: bool = True) -> None:
        """Drop the write-ahead log's copies of what was deleted."""
        patient = round(database.TIMEOUT_SECONDS * 1000)
        with _NO_FORK, self._cursor() as cursor:
            cursor.execute(f"PRAGMA busy_timeout={patient if wait else 0}")
            try:
                [(blocked, _, _)] = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            finally:
                cursor.execute(f"PRAGMA busy_timeout={patient}")
        if blocked:
            raise StoreError(
                f"pruned content is still on disk, as another process is reading {self.name}; "
                "prune again when it has finished"
            )

    def settled(self) -> bool:
        """With one writer at a time and no event ever deleted, row numbers rise with each commit."""
        return True

    def close(self) -> None:
        while (connection := self._spare()) is not None:
            connection.close()

    @contextmanager
    def _cursor(self) -> Iterator[sqlite3.Cursor]:
        try:
            connection = self._spare() or self._connect()
            cursor = connection.cursor()
            try:
                yield cursor
            finally:
                # A connection that cannot even roll back is not lent again.
                with suppress(sqlite3.Error):
                    cursor.close()
                    connection.rollback()
                    self._idle.append(connection)
        except Exception as error:
            self._translate(error)
            raise

    def _spare(self) -> sqlite3.Connection | None:
        if self._process != os.getpid():
            # A forked child must neither use nor close its parent's connections.
            _INHERITED.append(self._idle)
            self._idle, self._process = [], os.getpid()
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.name, timeout=database.TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            connection.executescript("PRAGMA synchronous=FULL; PRAGMA secure_delete=ON")
        except BaseException:
            connection.close()
            raise
        # Bytes that someone damaged must reach the audit as a changed record, not stop it.
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        return connection

    def _translate(self, error: BaseException) -> None:
        """Raise a driver's error as one of ours."""
        if isinstance(error, sqlite3.IntegrityError):
            if error.sqlite_errorcode == sqlite3.SQLITE_CONSTRAINT_TRIGGER:
                raise StoreError(f"the journal at {self.name} cannot be used: {error}; set CHECKREIN_DB") from None
            raise WriteConflict from error
        if isinstance(error, sqlite3.Error | OSError):
            raise (UnstorableValue if isinstance(error, sqlite3.DataError) else StoreError)(
                f"the journal at {self.name} cannot be used: {error}. "
                "Nothing goes ahead without a record; check its disk and its permissions"
            ) from error

    def _migrate(self) -> None:
        path = Path(self.name)
        if path.exists() and self._version() == migrations.LATEST:
            return
        with exclusive(path.with_name(f"{path.name}.lock")):
            if not path.exists():
                path.touch(mode=0o600)
            self.rows("PRAGMA journal_mode=WAL")
            self._refuse_newer(self._version())
            if self.rows("SELECT 1 FROM sqlite_master"):
                self._upgrade()
            else:
                with self.writing() as cursor:
                    for statement in migrations.BLANK_SQLITE.read_text("utf-8").splitlines():
                        cursor.execute(statement)

    def _upgrade(self) -> None:
        if self._version() != migrations.LATEST:
            with migrations.connected("sqlite://", self._connect) as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                migrations.upgrade(connection)

    def _version(self) -> str | None:
        if not self.rows("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'"):
            return None
        return next((str(row[0]) for row in self.rows("SELECT version_num FROM alembic_version")), None)


@cache
def _insert(table: str, columns: tuple[str, ...], rows: int) -> str:
    row = f"({', '.join('?' * len(columns))})"
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES {', '.join([row] * rows)}"


def _parse(url: str) -> str:
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    with suppress(ArgumentError, ValueError):
        parsed = make_url(url)
        if parsed.drivername == "sqlite" and parsed.database not in (None, "", ":memory:"):
            return str(Path(str(parsed.database)).absolute())
    raise ConfigError(
        "CHECKREIN_DB must be the URL of a database, such as postgresql://user@host/name "
        "or sqlite:////var/lib/checkrein/journal.db"
    )
