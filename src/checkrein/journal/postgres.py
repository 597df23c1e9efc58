"""The journal on a PostgreSQL server, with many writers at a time: READ COMMITTED, and locks on rows."""

import os
import re
import time
import weakref
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import DeadlockDetected, ProgramLimitExceeded, UniqueViolation

from checkrein.core.errors import ConfigError, StoreError
from checkrein.journal import migrations
from checkrein.journal.database import Database, Deadlock, Plan, Snapshot, UnstorableValue, WriteConflict
from checkrein.journal.postgres_pool import CONNECT_SECONDS, SETTINGS, Connection, Pool, require_utf8, wait_for
from checkrein.journal.transaction import Lock, Statement

T = TypeVar("T")
SHARDS = 64
FETCHED_AT_ONCE = 500
STREAM_SECONDS = 3600
SETTLES_WITHIN = 0.05
"""Seconds for which a reader of the feed waits for commits that are under way."""
_DEFAULTS = {
    "connect_timeout": CONNECT_SECONDS,
    "fallback_application_name": "checkrein",
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}
_MIGRATING = int.from_bytes(b"checkrei")
_WRITERS = """SELECT virtualtransaction FROM pg_locks WHERE relation = 'events'::regclass AND mode = 'RowExclusiveLock'
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""


class Postgres(Database):
    """The journal's tables in a PostgreSQL database."""

    shared = True

    def __init__(self, url: str) -> None:
        self._options = _parse(url)
        user, host, port, name = (self._options.get(part, "") for part in ("user", "host", "port", "dbname"))
        self.name = f"postgresql://{user}{'@' * bool(user)}{host}{':' * bool(port)}{port}/{name}"
        self._pool, self._first_shard = Pool(self._options), os.urandom(1)[0]
        weakref.finalize(self, self._pool.abandon).atexit = False
        if (version := self._version()) != migrations.LATEST:
            self._refuse_newer(version)
            self._migrate()

    @property
    def shard(self) -> int:
        return 1 + (self._first_shard + os.getpid()) % SHARDS

    def transact(self, locks: Sequence[Lock], queries: Sequence[Statement], plan: Plan) -> None:
        self._wait(self._transact(locks, queries, plan))

    async def _transact(self, locks: Sequence[Lock], queries: Sequence[Statement], plan: Plan) -> None:
        async with self._pool.connection() as connection:
            bind, answers = connection.bind, []
            unsent = [b"BEGIN", *(bind((lock.sql, {"name": lock.name})) for lock in locks)]
            if queries:
                answers, unsent = await connection.exchange([*unsent, *map(bind, queries)], last=len(queries)), []
            writes = plan(answers)
            for table, rows in writes.rows.items():
                values = b"),(".join(b",".join(map(connection.literal, row)) for row in rows)
                unsent.append(f"INSERT INTO {table} ({', '.join(rows[0]._fields)}) VALUES (".encode() + values + b")")
            try:
                await connection.exchange([*unsent, *map(bind, writes.statements), b"COMMIT"])
            except psycopg.Error as error:
                if not connection.closed:
                    raise
                raise psycopg.OperationalError(
                    f"the connection was lost during a commit, which may or may not be on record ({_reason(error)})"
                ) from error

    def rows(self, sql: str, /, **values: Any) -> list[Any]:
        async def fetch() -> list[Any]:
            async with self._pool.connection() as connection:
                return list((await connection.exchange([connection.bind((sql, values))], last=1))[0])

        return self._wait(fetch())

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        # It locks no row, and whoever reads it may be slow. So it has a connection of its own, and more time.
        begin = f"""BEGIN ISOLATION LEVEL REPEATABLE READ;
            SET LOCAL idle_in_transaction_session_timeout = '{STREAM_SECONDS}s'"""
        connection, numbers = self._wait(Connection.open(self._options)), count()

        def read(sql: str, /, **values: Any) -> Iterator[Any]:
            cursor = f"stream_{next(numbers)}"
            declare = connection.bind((f"DECLARE {cursor} NO SCROLL CURSOR FOR {sql}", values))
            fetch = f"FETCH {FETCHED_AT_ONCE} FROM {cursor}".encode()
            self._wait(connection.exchange([declare]))
            while rows := self._wait(connection.exchange([fetch], STREAM_SECONDS, last=1))[0]:
                yield from rows
            self._wait(connection.exchange([f"CLOSE {cursor}".encode()]))

        try:
            self._wait(connection.exchange([begin.encode()]))
            yield read
        finally:
            connection.pgconn.finish()

    def close(self) -> None:
        self._wait(self._pool.close())

    def risks(self) -> list[str]:
        sql = "SELECT name FROM pg_settings WHERE name IN ('fsync', 'full_page_writes') AND setting = 'off'"
        return [f"the server has {name} off, so a power cut can lose records" for (name,) in self.rows(sql)]

    def forget(self, *, wait: bool = True) -> None:
        """Old rows stay in the server's files until it reuses their room, and no client can hasten that."""

    def settled(self) -> bool:
        """A writer locks the table before it draws a number, and until its commit is visible."""
        ends, writers = time.monotonic() + SETTLES_WITHIN, set(self.rows(_WRITERS))
        while writers and time.monotonic() < ends:
            time.sleep(0.002)
            writers.intersection_update(self.rows(_WRITERS))
        return not writers

    @contextmanager
    def connection(self) -> Iterator[psycopg.Connection[Any]]:
        """One of its own, for long work in one transaction."""
        with self._translated(), psycopg.connect(**self._options, autocommit=True, prepare_threshold=None) as own:
            require_utf8(own.info)
            own.execute(f"{SETTINGS}; SET idle_in_transaction_session_timeout = '1min'")
            own.autocommit = False
            yield own

    def _wait(self, job: Coroutine[Any, Any, T]) -> T:
        with self._translated():
            return wait_for(job)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except UniqueViolation as error:
            raise WriteConflict from error
        except DeadlockDetected as error:
            raise Deadlock from error
        except psycopg.Error as error:
            raise (UnstorableValue if isinstance(error, psycopg.DataError | ProgramLimitExceeded) else StoreError)(
                f"the journal at {self.name} cannot be used: {_reason(error)}. "
                "Nothing goes ahead without a record; check the server and CHECKREIN_DB"
            ) from None

    def _migrate(self) -> None:
        with self.connection() as own, migrations.connected("postgresql+psycopg://", lambda: own) as connection:
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock({_MIGRATING})")
            self._refuse_newer(version := self._version())
            if version != migrations.LATEST:
                migrations.upgrade(connection)

    def _version(self) -> str | None:
        if not self.rows("SELECT 1 FROM pg_tables WHERE tablename = 'alembic_version' AND schemaname = current_schema"):
            return None
        return next((str(row[0]) for row in self.rows("SELECT version_num FROM alembic_version")), None)


def _parse(url: str) -> dict[str, Any]:
    """No part of a URL that cannot be read is quoted, since any part may be the password."""
    with suppress(psycopg.Error, ValueError):
        given = conninfo_to_dict(f"postgresql://{url.partition('://')[2]}")
        place = f"{given.get('host', '')}{given.get('dbname', '')}"
        if "@" not in place and re.fullmatch("[0-9,]*", str(given.get("port", ""))):
            defaults = {k: v for k, v in _DEFAULTS.items() if f"PG{k.upper()}" not in os.environ}
            return defaults | given | {"client_encoding": "UTF8"}
    raise ConfigError(
        "the PostgreSQL URL cannot be read; CHECKREIN_DB has the form postgresql://user:password@host:5432/name, "
        "with any @, / or % in the password written as %40, %2F or %25"
    )


def _reason(error: BaseException) -> str:
    """Without the details, in which the server quotes rows."""
    primary = error.diag.message_primary if isinstance(error, psycopg.Error) else None
    return " ".join((primary or str(error)).partition("\n")[0].split()).rstrip(".")
