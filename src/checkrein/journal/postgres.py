"""The journal on a PostgreSQL server, with many writers at a time: READ COMMITTED, and locks on rows."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, cast

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import DeadlockDetected, UniqueViolation
from psycopg.pq.abc import PGresult

from checkrein.core.errors import ConfigError, StoreError
from checkrein.journal import migrations
from checkrein.journal.database import Database, Transaction, WriteConflict
from checkrein.journal.pipeline import Pipeline, Statement

SHARDS = 64
MOST_IDLE = 8
MOST_DEADLOCKS = 5
CONNECT_SECONDS = 5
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
# A frozen process loses its locks well before those who wait for them give up.
_SETTINGS = """SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '30s'; SET jit = off;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"""
_MIGRATING = int.from_bytes(b"checkrei")
_WRITERS = """SELECT virtualtransaction FROM pg_locks WHERE relation = 'events'::regclass AND mode = 'RowExclusiveLock'
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
_BEGIN: Statement = ("BEGIN", {})
_ROLLBACK: Statement = ("ROLLBACK", {})


class _Batch:
    """A transaction whose statements wait until an answer is needed, and then travel together."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self.shard = pipeline, 1 + pipeline.backend % SHARDS
        self._statements = [_BEGIN]
        self._sent = 0
        self._seen: dict[int, PGresult] = {}
        """The answers that the caller has acted on, by the place of their statement."""

    def rows(self, sql: str, /, **values: Any) -> list[Any]:
        return self._pipeline.rows(self._ask(sql, values))

    def execute(self, sql: str, /, **values: Any) -> int:
        return self._ask(sql, values).command_tuples or 0

    def send(self, sql: str, /, **values: Any) -> None:
        self._statements.append((sql, values))

    lock = send

    def send_each(self, sql: str, rows: Iterable[Mapping[str, Any]]) -> None:
        self._statements += ((sql, row) for row in rows)

    def commit(self) -> None:
        try:
            ended = self._ask("COMMIT", {}).command_status
        except psycopg.Error as error:
            if not self._pipeline.closed:
                raise
            raise psycopg.OperationalError(
                f"the connection was lost during a commit, which may or may not be on record ({_reason(error)})"
            ) from error
        if ended != b"COMMIT":
            raise psycopg.OperationalError("the server rolled the transaction back")

    def _ask(self, sql: str, values: Mapping[str, Any]) -> PGresult:
        self._statements.append((sql, values))
        for deadlocks in range(MOST_DEADLOCKS):
            with suppress(DeadlockDetected):
                if deadlocks:
                    self._replay()
                unsent, self._sent = self._statements[self._sent :], len(self._statements)
                answer = self._pipeline.exchange(unsent)[-1]
                self._seen[self._sent - 1] = answer
                return answer
        raise WriteConflict

    def _replay(self) -> None:
        """The loser of a deadlock has committed nothing. It may go on if it is given the same answers again."""
        count, rows = max(self._seen, default=0) + 1, self._pipeline.rows
        again = self._pipeline.exchange([_ROLLBACK, *self._statements[:count]])[1:]
        for place, seen in self._seen.items():
            if (seen.command_status, rows(seen)) != (again[place].command_status, rows(again[place])):
                raise WriteConflict
        self._sent = count


class Postgres(Database):
    shared = True

    def __init__(self, url: str) -> None:
        super().__init__()
        self._options = _parse(url)
        user, host, port, name = (self._options.get(part, "") for part in ("user", "host", "port", "dbname"))
        self.name = f"postgresql://{user}{'@' * bool(user)}{host}{':' * bool(port)}{port}/{name}"
        if (version := self._version()) != migrations.LATEST:
            self._refuse_newer(version)
            self._migrate()

    def _transaction(self) -> AbstractContextManager[Transaction, None]:
        # It swallows no error, which the type of a generator's context cannot say.
        return cast("AbstractContextManager[Transaction, None]", self._batch())

    @contextmanager
    def _batch(self) -> Iterator[Transaction]:
        with self._loan() as pipeline:
            yield (batch := _Batch(pipeline))
            batch.commit()

    def rows(self, sql: str, /, **values: Any) -> list[Any]:
        with self._loan() as pipeline:
            return pipeline.rows(pipeline.exchange([(sql, values)])[0])

    def stream(self, sql: str, /, **values: Any) -> Iterator[Any]:
        # It locks no row, and whoever reads it may be slow.
        unhurried = f"SET LOCAL idle_in_transaction_session_timeout = '{STREAM_SECONDS}s'"
        with self._loan() as pipeline:
            pipeline.exchange([_BEGIN, (unhurried, {}), (f"DECLARE stream NO SCROLL CURSOR FOR {sql}", values)])
            fetch: Statement = (f"FETCH {FETCHED_AT_ONCE} FROM stream", {})
            while rows := pipeline.rows(pipeline.exchange([fetch], STREAM_SECONDS)[0]):
                yield from rows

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
        with self._translated(), self._connect() as connection:
            connection.execute("SET idle_in_transaction_session_timeout = '1min'")
            connection.autocommit = False
            yield connection

    @contextmanager
    def _loan(self) -> Iterator[Pipeline]:
        with self._translated():
            if (pipeline := self._spare()) is not None and not pipeline.is_alive(CONNECT_SECONDS):
                # The others are older still.
                self.close()
                pipeline = None
            pipeline = pipeline or Pipeline(self._connect())
            try:
                yield pipeline
            finally:
                if not pipeline.closed and pipeline.in_transaction:
                    with suppress(psycopg.Error):
                        pipeline.exchange([_ROLLBACK])
                if pipeline.closed or pipeline.in_transaction or len(self.idle) >= MOST_IDLE:
                    pipeline.close()
                else:
                    self.idle.append(pipeline)

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(**self._options, autocommit=True, prepare_threshold=None)
        try:
            if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
                raise psycopg.OperationalError(f"its encoding is {encoding}, and it must be created with UTF8")
            connection.execute(_SETTINGS)
        except BaseException:
            connection.close()
            raise
        return connection

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except UniqueViolation as error:
            raise WriteConflict from error
        except psycopg.Error as error:
            raise StoreError(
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
