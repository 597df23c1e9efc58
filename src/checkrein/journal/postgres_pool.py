"""Connections to PostgreSQL: psycopg's async pool on a loop of its own, with a time limit on every answer.

Statements are bound here and sent as one message. The server then runs them all or none, and counts the client as
idle in between, so a process that freezes loses its locks. In psycopg's pipeline mode it would keep them.
"""

import asyncio
import logging
import os
import re
import select
import socket
import threading
import time
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cache, lru_cache
from typing import Any, Self, TypeVar

import psycopg
from psycopg.pq import Escaping
from psycopg_pool import AsyncConnectionPool

from checkrein.core.forks import ProcessLock
from checkrein.journal import database
from checkrein.journal.transaction import Statement

T = TypeVar("T")
MOST_CONNECTIONS = 10
CONNECT_SECONDS = 5
TRUSTED_SECONDS = 10
"""A connection that has been idle for longer is tried before use."""
# A frozen process loses its locks well before those who wait for them give up.
SETTINGS = """SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '25s'; SET jit = off;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"""
_PLACEHOLDER = re.compile(r"(?<![:\w]):([a-z_]\w*)")
_STARTING = ProcessLock()
# Each failure is raised to whoever asked, so the pool's own account of it is only for hosts that want logs.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())


class Connection(psycopg.AsyncConnection[Any]):
    """A connection that sends many statements in one round trip."""

    used_at = 0.0

    @classmethod
    async def open(cls, options: dict[str, Any]) -> Self:
        connection = await super().connect(**options, autocommit=True, prepare_threshold=None)
        try:
            require_utf8(connection.info)
            await connection.exchange([SETTINGS.encode()], CONNECT_SECONDS)
        except BaseException:
            await connection.close()
            raise
        return connection

    def bind(self, statement: Statement) -> bytes:
        texts, names = _split(statement[0])
        parts = [texts[0]]
        for name, text in zip(names, texts[1:], strict=True):
            parts += self.literal(statement[1][name]), text
        return b"".join(parts)

    def literal(self, value: object) -> bytes:
        if value is None:
            return b"NULL"
        if type(value) is bytes:
            return b"E'\\\\x%s'" % value.hex().encode()
        # libpq would end a text at its NUL. None is stored, so one that is sought becomes what no name can hold.
        return Escaping(self.pgconn).escape_literal(str(value).replace("\0", "\uffff").encode())

    async def exchange(self, statements: Sequence[bytes], seconds: float | None = None, last: int = 0) -> list[Any]:
        """Returns the rows of each of the `last` statements."""
        seconds = seconds or database.TIMEOUT_SECONDS
        loop = asyncio.get_running_loop()
        # Cancelling would ask the server, which is what does not answer.
        timer = loop.call_later(seconds, self._hang_up)
        try:
            cursor = await self.execute(b";".join(statements))
        except psycopg.OperationalError:
            if loop.time() >= timer.when():
                raise psycopg.OperationalError(f"the server gave no answer within {seconds:g} seconds") from None
            raise
        finally:
            timer.cancel()
        self.used_at = time.monotonic()
        return [await (await cursor.set_result(place)).fetchall() for place in range(-last, 0)]

    async def is_alive(self) -> bool:
        """A server that stops says so, which makes the socket readable. One that vanishes does not."""
        with suppress(psycopg.Error):
            (poll := select.poll()).register(self.fileno(), select.POLLIN)
            if time.monotonic() - self.used_at > TRUSTED_SECONDS or poll.poll(0):
                await self.exchange([b""], CONNECT_SECONDS)
            return True
        return False

    def _hang_up(self) -> None:
        with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(self.fileno())) as wire:
            wire.shutdown(socket.SHUT_RDWR)


class Pool:
    """Lends connections, and says at once why none can be made."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        self._pools: dict[int, AsyncConnectionPool[Connection]] = {}
        """By process. A forked child must neither use nor close its parent's connections."""
        self._borrowers: set[asyncio.Future[psycopg.Error]] = set()

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        pool = await self._pool()
        if not await (connection := await self._borrow(pool)).is_alive():
            await connection.close()
            # The others are as old.
            await pool.drain()
            await pool.putconn(connection)
            connection = await self._borrow(pool)
        try:
            yield connection
        finally:
            if connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
                try:
                    await connection.exchange([b"ROLLBACK"], CONNECT_SECONDS)
                except psycopg.Error:
                    await connection.close()
            await pool.putconn(connection)

    async def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            await pool.close()

    def abandon(self) -> None:
        """Close it soon. The garbage collector calls this, on any thread."""
        if os.getpid() in self._pools:
            asyncio.run_coroutine_threadsafe(self.close(), _loop(os.getpid()))

    async def _borrow(self, pool: AsyncConnectionPool[Connection]) -> Connection:
        lent = asyncio.ensure_future(pool.getconn(database.TIMEOUT_SECONDS))
        self._borrowers.add(failure := asyncio.Future[psycopg.Error]())
        await asyncio.wait((lent, failure), return_when=asyncio.FIRST_COMPLETED)
        self._borrowers.discard(failure)
        if lent.cancel():
            raise failure.result()
        return lent.result()

    async def _pool(self) -> AsyncConnectionPool[Connection]:
        if (pool := self._pools.get(os.getpid())) is None:
            owner = self

            class Pooled(Connection):
                """Tells those who wait why it could not connect, which the pool would only log."""

                @classmethod
                async def connect(cls, *_: Any, **__: Any) -> Self:
                    try:
                        return await cls.open(owner._options)
                    except psycopg.Error as error:
                        owner._refuse_borrowers(error)
                        raise

            self._borrowers = set()
            pool = self._pools[os.getpid()] = AsyncConnectionPool[Connection](
                connection_class=Pooled, min_size=0, max_size=MOST_CONNECTIONS, reconnect_timeout=0, open=False
            )
            await pool.open()
        return pool

    def _refuse_borrowers(self, error: psycopg.Error) -> None:
        # A server that is only full leaves the connections that are already open to be shared.
        if (pool := self._pools.get(os.getpid())) and (pool.get_stats()["pool_size"] > 1):
            return
        while self._borrowers:
            self._borrowers.pop().set_result(error)


def require_utf8(info: psycopg.ConnectionInfo) -> None:
    if (encoding := info.parameter_status("server_encoding")) != "UTF8":
        raise psycopg.OperationalError(f"its encoding is {encoding}, and it must be created with UTF8")


def wait_for(job: Coroutine[Any, Any, T]) -> T:
    """Block until the connections' own loop has run a job."""
    with _STARTING:
        loop = _loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(job, loop).result()


@cache
def _loop(_process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(_report)
    threading.Thread(target=loop.run_forever, name="checkrein-postgres", daemon=True).start()
    return loop


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """A pool's idle tasks end with the process, or in a forked child were never its own. That is no fault."""
    if "exception" in context:
        loop.default_exception_handler(context)


@lru_cache(maxsize=1024)
def _split(sql: str) -> tuple[list[bytes], list[str]]:
    parts = _PLACEHOLDER.split(sql)
    return [text.encode() for text in parts[::2]], parts[1::2]
