"""The journal in one file. Statements run on the driver's own cursor, and there is one writer at a time."""

import os
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from checkrein.core.errors import ConfigError, StoreError
from checkrein.journal import database, migrations
from checkrein.journal.database import Database, Plan, Snapshot, UnstorableValue, WriteConflict
from checkrein.journal.file_locks import exclusive
from checkrein.journal.sqlite_connections import NO_FORK, Connections
from checkrein.journal.transaction import Lock, Statement

ROWS_AT_ONCE = 32
FETCHED_AT_ONCE = 64


class Sqlite(Database):
    """The journal's tables in a SQLite file."""

    shared = False

    def __init__(self, path: Path) -> None:
        self.name, self._path, self._connections = str(path), path, Connections(self._connect)
        self.read_only = path.exists() and not (
            os.access(path, os.W_OK) and (os.access(path.parent, os.W_OK) or self.files[1].exists())
        )
        with self._translated():
            if self.read_only:
                self._open_read_only()
            else:
                self._migrate()
            self._inode = os.stat(path).st_ino

    @property
    def files(self) -> list[Path]:
        return [Path(f"{self.name}{ending}") for ending in ("", "-wal", "-shm")]

    def transact(self, locks: Sequence[Lock], queries: Sequence[Statement], plan: Plan) -> None:
        with NO_FORK, self.writing() as cursor:
            # A file that was deleted or replaced would go on taking commits, which nobody could read again.
            if os.stat(self.name).st_ino != self._inode:
                raise StoreError(f"the journal at {self.name} was replaced while it was in use; restart this process")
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
        with NO_FORK, self._cursor() as cursor:
            return cursor.execute(sql, values).fetchall()

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        def read(sql: str, /, **values: Any) -> Iterator[Any]:
            with self._translated():
                with NO_FORK:
                    cursor = self._connections.cursor(first.connection).execute(sql, values)
                while True:
                    with NO_FORK:
                        rows = cursor.fetchmany(FETCHED_AT_ONCE)
                    if not rows:
                        return
                    yield from rows

        with self._cursor() as first:
            with NO_FORK:
                first.execute("BEGIN")
            yield read

    def forget(self, *, wait: bool = True) -> None:
        """Drop the write-ahead log's copies of what was deleted."""
        patient = round(database.TIMEOUT_SECONDS * 1000)
        with NO_FORK, self._cursor() as cursor:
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
        with NO_FORK:
            self._connections.close_idle()

    @contextmanager
    def _cursor(self) -> Iterator[sqlite3.Cursor]:
        with self._translated():
            with NO_FORK:
                cursor = self._connections.borrow()
            try:
                yield cursor
            finally:
                with NO_FORK:
                    self._connections.give_back(cursor.connection)
                    if self.read_only:
                        # Someone who may write could change the file, which an immutable connection would not notice.
                        self._connections.close_idle()

    def _connect(self) -> sqlite3.Connection:
        # Reading a file with no log would otherwise create one.
        mode = "rw" if not self.read_only else "ro" if Path(f"{self._path}-wal").exists() else "ro&immutable=1"
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode={mode}",
            timeout=database.TIMEOUT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        try:
            connection.executescript("PRAGMA synchronous=FULL; PRAGMA secure_delete=ON")
        except BaseException:
            connection.close()
            raise
        # Bytes that someone damaged must reach the audit as a changed record, not stop it.
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        return connection

    @contextmanager
    def _translated(self) -> Iterator[None]:
        """Raises the driver's errors as ours."""
        try:
            yield
        except sqlite3.IntegrityError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_CONSTRAINT_TRIGGER:
                raise StoreError(f"the journal at {self.name} cannot be used: {error}; set CHECKREIN_DB") from None
            raise WriteConflict from error
        except (sqlite3.Error, OSError) as error:
            raise (UnstorableValue if isinstance(error, sqlite3.DataError) else StoreError)(
                f"the journal at {self.name} cannot be used: {error}. "
                "Nothing goes ahead without a record; check its disk and its permissions"
            ) from error

    def _open_read_only(self) -> None:
        """One that needs migrating, or whose log needs recovering, is read from a temporary copy."""
        with suppress(StoreError):
            if self._version() == migrations.LATEST:
                return
        self._copy = TemporaryDirectory(prefix="checkrein-")
        self._path = Path(self._copy.name, "journal.db")
        for file, ending in zip(self.files, ("", "-wal"), strict=False):
            with suppress(FileNotFoundError):
                shutil.copyfile(file, f"{self._path}{ending}")
        Sqlite(self._path).close()

    def _migrate(self) -> None:
        if (path := self._path).exists() and self._version() == migrations.LATEST:
            return
        with exclusive(path.with_name(f"{path.name}.lock")), NO_FORK:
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


def path_in(url: str) -> Path:
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    with suppress(ArgumentError, ValueError):
        parsed = make_url(url)
        if parsed.drivername == "sqlite" and parsed.database not in (None, "", ":memory:"):
            return Path(str(parsed.database)).absolute()
    raise ConfigError(
        "CHECKREIN_DB must be the URL of a database, such as postgresql://user@host/name "
        "or sqlite:////var/lib/checkrein/journal.db"
    )
