"""What the journal asks of a database. `sqlite.py` and `postgres.py` each provide it.

Every method here blocks. An event loop reaches them through the journal's writer and the kernel's reader threads.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from checkrein.core.errors import StoreError
from checkrein.journal import migrations
from checkrein.journal.transaction import Lock, Statement, Writes

TIMEOUT_SECONDS = 30.0
"""How long a database may keep a read or a commit waiting."""
Plan = Callable[[list[list[Any]]], Writes]
"""Is given the rows of each query, and says what to write."""


class Snapshot(Protocol):
    """Reads the database as it was at one moment, without holding all the rows of a query."""

    def __call__(self, sql: str, /, **values: Any) -> Iterator[Any]: ...


class WriteConflict(Exception):
    """Another writer used the same key first."""


class Deadlock(WriteConflict):
    """The database gave this commit up, so that another could go on."""


class UnstorableValue(StoreError):
    """The database works, and refuses a value in this commit."""


class Database(ABC):
    """A store for the journal's tables."""

    name: str
    """Where it is, fit to be shown."""
    shared: bool
    """Whether it is a server, which other machines may be writing to."""
    read_only = False

    @property
    def shard(self) -> int:
        """Which of a running total's rows this process adds to."""
        return 0

    @property
    def files(self) -> list[Path]:
        return []

    def risks(self) -> list[str]:
        """What in its own settings could lose a record."""
        return []

    @abstractmethod
    def transact(self, locks: Sequence[Lock], queries: Sequence[Statement], plan: Plan) -> None:
        """Lock, read, then write. It is all or nothing, and on disk when this returns."""

    @abstractmethod
    def rows(self, sql: str, /, **values: Any) -> list[Any]: ...

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[Snapshot]:
        """For several long reads that must agree with each other, while others commit."""

    def stream(self, sql: str, /, **values: Any) -> Iterator[Any]:
        """The rows of one snapshot, without holding them all."""
        with self.snapshot() as snapshot:
            yield from snapshot(sql, **values)

    @abstractmethod
    def forget(self, *, wait: bool = True) -> None:
        """Drop what copies of deleted content can be dropped."""

    @abstractmethod
    def settled(self) -> bool:
        """Whether no event can still appear with a `rowid` below those that were visible before this call."""

    @abstractmethod
    def close(self) -> None:
        """Release its connections. Its next use opens them again."""

    def _refuse_newer(self, version: str | None) -> None:
        if version is not None and version > migrations.LATEST:
            raise StoreError(f"the journal at {self.name} has the newer format {version}; upgrade Checkrein")


def require_in_time(waited: float) -> None:
    """Work that has queued behind a database that hangs is refused, so that no wait grows with the queue."""
    if waited > TIMEOUT_SECONDS:
        raise StoreError(
            f"the journal gave no answer within {TIMEOUT_SECONDS:g} seconds. Nothing goes ahead without a record"
        )
