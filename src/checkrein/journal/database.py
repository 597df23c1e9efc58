"""What the journal asks of a database. `sqlite.py` and `postgres.py` each provide it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from checkrein.core.errors import StoreError
from checkrein.journal import migrations

_INHERITED: list[list[Any]] = []


class WriteConflict(Exception):
    """Another writer used the same key first."""


class Transaction(Protocol):
    """Each statement sees what others have committed by then. To act on what was read, lock first."""

    shard: int
    """Which of a running total's rows to add to, so that writers seldom meet on one."""

    def rows(self, sql: str, /, **values: Any) -> list[Any]: ...

    def execute(self, sql: str, /, **values: Any) -> int:
        """Returns how many rows changed."""

    def send(self, sql: str, /, **values: Any) -> object:
        """A statement whose answer is not needed, and which may therefore travel with the next."""

    def send_each(self, sql: str, rows: Iterable[Mapping[str, Any]]) -> None:
        """`send`, for each row."""

    def lock(self, sql: str, /, **values: Any) -> None:
        """`send` a statement that only takes a lock. A database with one writer at a time leaves it out."""


class Database(ABC):
    name: str
    """Where it is, fit to be shown."""
    shared: bool
    """Whether it is a server, which other machines may be writing to."""

    def __init__(self) -> None:
        self._process = os.getpid()
        self.idle: list[Any] = []
        """Open connections. A list lends one in a fiftieth of the time that SQLAlchemy's pool takes."""

    @property
    def files(self) -> list[Path]:
        return []

    def risks(self) -> list[str]:
        """What in its own settings could lose a record."""
        return []

    def write(self) -> AbstractContextManager[Transaction, None]:
        """All or nothing, and on disk when the block ends."""
        return self._transaction()

    @abstractmethod
    def _transaction(self) -> AbstractContextManager[Transaction, None]: ...

    @abstractmethod
    def rows(self, sql: str, /, **values: Any) -> list[Any]: ...

    @abstractmethod
    def stream(self, sql: str, /, **values: Any) -> Iterator[Any]:
        """The rows of one snapshot, without holding them all."""

    @abstractmethod
    def forget(self, *, wait: bool = True) -> None:
        """Drop what copies of deleted content can be dropped."""

    @abstractmethod
    def settled(self) -> bool:
        """Whether no event can still appear with a `rowid` below those that were visible before this call."""

    def close(self) -> None:
        while (connection := self._spare()) is not None:
            connection.close()

    def _spare(self) -> Any:
        if self._process != os.getpid():
            # A forked child must neither use nor close its parent's connections.
            _INHERITED.append(self.idle)
            self.idle, self._process = [], os.getpid()
        try:
            return self.idle.pop()
        except IndexError:
            return None

    def _refuse_newer(self, version: str | None) -> None:
        if version is not None and version > migrations.LATEST:
            raise StoreError(f"the journal at {self.name} has the newer format {version}; upgrade Checkrein")
