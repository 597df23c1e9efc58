"""This process's connections to SQLite files, none of which a forked child may keep.

SQLite notes in memory which locks the process holds on each file, and a child inherits the notes but not the locks.
Its own new connections would then take none, and another process would delete the log that it is writing to.
"""

import os
import sqlite3
import weakref
from collections.abc import Callable
from contextlib import suppress

from checkrein.core.forks import ForkBarrier

NO_FORK = ForkBarrier()
"""Every call into SQLite is made inside this, since a child would wait for ever for the mutexes of one."""
_POOLS = weakref.WeakSet["Connections"]()


class Connections:
    """Lends the connections to one file. Its methods are called inside `NO_FORK`."""

    def __init__(self, connect: Callable[[], sqlite3.Connection]) -> None:
        self._connect = connect
        self._idle: list[sqlite3.Connection] = []
        self._lent: dict[sqlite3.Connection, list[sqlite3.Cursor]] = {}
        """Each with its cursors. While one of them is open, a connection neither closes nor sees new commits."""
        with NO_FORK:
            _POOLS.add(self)

    def borrow(self) -> sqlite3.Cursor:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._connect()
        self._lent[connection] = []
        return self.cursor(connection)

    def cursor(self, connection: sqlite3.Connection) -> sqlite3.Cursor:
        self._lent[connection].append(cursor := connection.cursor())
        return cursor

    def give_back(self, connection: sqlite3.Connection) -> None:
        # A connection that cannot even roll back is not lent again.
        with suppress(sqlite3.Error):
            self._release(connection)
            connection.rollback()
            self._idle.append(connection)

    def close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def close_lent(self) -> None:
        for connection in list(self._lent):
            self._release(connection)
            connection.close()

    def _release(self, connection: sqlite3.Connection) -> None:
        for cursor in self._lent.pop(connection, ()):
            cursor.close()


def _before_fork() -> None:
    for pool in list(_POOLS):
        pool.close_idle()


def _in_child() -> None:
    """These were in the middle of a long read. The parent still has them open, so closing them changes no file."""
    for pool in list(_POOLS):
        pool.close_lent()


NO_FORK.when_empty.append(_before_fork)
os.register_at_fork(after_in_child=_in_child)
