"""The journal in one file. Statements run on the driver's own cursor, and there is one writer at a time."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from checkrein.core.errors import ConfigError, StoreError
from checkrein.journal import migrations
from checkrein.journal.database import Database, WriteConflict
from checkrein.journal.file_locks import exclusive

BUSY_SECONDS = 60


class _Loan:
    """A connection on loan. It is a class, not a generator, since every step of a run enters two."""

    shard = 0

    def __init__(self, database: "Sqlite", *, writing: bool) -> None:
        self._database, self._writing = database, writing

    def __enter__(self) -> "_Loan":
        self._connection = None
        try:
            self._connection = self._database.borrow()
            self.cursor = self._connection.cursor()
            if self._writing:
                self.cursor.execute("BEGIN IMMEDIATE")
        except BaseException as error:
            self._fail(error)
            raise
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if error is not None:
            return self._fail(error)
        try:
            if self._writing:
                self.cursor.execute("COMMIT")
            self.cursor.close()
        except BaseException as late:
            self._fail(late)
            raise
        return self._database.idle.append(self._connection)

    def _fail(self, error: BaseException) -> None:
        if self._connection is not None:
            # A connection that cannot even roll back is not lent again.
            with suppress(Exception):
                self.cursor.close()
                self._connection.rollback()
                self._database.idle.append(self._connection)
        self._database.translate(error)

    def execute(self, sql: str, /, **values: Any) -> int:
        return int(self.cursor.execute(sql, values).rowcount)

    send = execute

    def send_each(self, sql: str, rows: Iterable[Mapping[str, Any]]) -> None:
        self.cursor.executemany(sql, rows)

    def rows(self, sql: str, /, **values: Any) -> list[Any]:
        return list(self.cursor.execute(sql, values).fetchall())

    def lock(self, sql: str, /, **values: Any) -> None:
        """The whole file is locked already."""


class Sqlite(Database):
    shared = False

    def __init__(self, url: str | None, folder: Path) -> None:
        super().__init__()
        self.name = _parse(url) if url else str((folder / "journal.db").absolute())
        try:
            self._migrate()
        except Exception as error:
            self.translate(error)
            raise

    @property
    def files(self) -> list[Path]:
        return [Path(f"{self.name}{ending}") for ending in ("", "-wal", "-shm")]

    def _transaction(self) -> _Loan:
        return _Loan(self, writing=True)

    def rows(self, sql: str, /, **values: Any) -> list[Any]:
        with _Loan(self, writing=False) as reading:
            return reading.rows(sql, **values)

    def stream(self, sql: str, /, **values: Any) -> Iterator[Any]:
        with _Loan(self, writing=False) as reading:
            yield from reading.cursor.execute(sql, values)

    def forget(self, *, wait: bool = True) -> None:
        """Drop the write-ahead log's copies of what was deleted."""
        with _Loan(self, writing=False) as outside:
            outside.execute(f"PRAGMA busy_timeout={BUSY_SECONDS * 1000 if wait else 0}")
            try:
                [(blocked, _, _)] = outside.rows("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                outside.execute(f"PRAGMA busy_timeout={BUSY_SECONDS * 1000}")
        if blocked:
            raise StoreError(
                f"pruned content is still on disk, as another process is reading {self.name}; "
                "prune again when it has finished"
            )

    def settled(self) -> bool:
        """With one writer at a time and no event ever deleted, row numbers rise with each commit."""
        return True

    def borrow(self) -> Any:
        return self._spare() or self._connect()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.name, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            connection.executescript("PRAGMA synchronous=FULL; PRAGMA secure_delete=ON")
        except BaseException:
            connection.close()
            raise
        # Bytes that someone damaged must reach the audit as a changed record, not stop it.
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        return connection

    def translate(self, error: BaseException) -> None:
        """Raise a driver's error as one of ours."""
        if isinstance(error, sqlite3.IntegrityError):
            if error.sqlite_errorcode == sqlite3.SQLITE_CONSTRAINT_TRIGGER:
                raise StoreError(f"the journal at {self.name} cannot be used: {error}; set CHECKREIN_DB") from None
            raise WriteConflict from error
        if isinstance(error, sqlite3.Error | OSError):
            raise StoreError(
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
                with _Loan(self, writing=True) as writing:
                    for statement in migrations.BLANK_SQLITE.read_text("utf-8").splitlines():
                        writing.execute(statement)

    def _upgrade(self) -> None:
        if self._version() != migrations.LATEST:
            with migrations.connected("sqlite://", self._connect) as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                migrations.upgrade(connection)

    def _version(self) -> str | None:
        if not self.rows("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'"):
            return None
        return next((str(row[0]) for row in self.rows("SELECT version_num FROM alembic_version")), None)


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
