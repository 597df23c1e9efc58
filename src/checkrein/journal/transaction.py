"""A transaction as data, so that many can be carried out together in two round trips to the database."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Statement = tuple[str, Mapping[str, Any]]
"""SQL with `:name` placeholders, and their values."""
Decide = Callable[[list[Any], "Writes"], None]


class Lock(NamedTuple):
    """A lock that lasts until the commit. Locks are taken in the order in which they sort."""

    rank: int
    name: str
    sql: str
    """Takes it, given `:name`. A database with one writer at a time leaves this out."""
    alone: bool = True
    """Whether its holder must see all that the last holder wrote, so that the two cannot share a commit."""


class Total(NamedTuple):
    """A kind of running total. What one commit adds to the same key is summed, and written once."""

    keys: tuple[str, ...]
    amounts: tuple[str, ...]
    sql: str | None
    """Adds the amounts to the row of the keys and `:shard`. None where other writes store what is counted."""


class Writes:
    """What is to be written: first the new rows, then the statements in order, then the totals."""

    def __init__(self, earlier: "Writes | None" = None) -> None:
        self.rows: dict[str, list[Any]] = {}
        self.statements: list[Statement] = []
        self.totals: dict[tuple[Total, tuple[str, ...]], tuple[int, ...]] = {}
        self._earlier = earlier

    def insert(self, table: str, *rows: NamedTuple) -> None:
        """Each field is named after its column."""
        self.rows.setdefault(table, []).extend(rows)

    def write(self, sql: str, /, **values: Any) -> None:
        self.statements.append((sql, values))

    def add(self, total: Total, key: tuple[str, ...], *amounts: int) -> None:
        before = self.totals.get((total, key))
        self.totals[total, key] = amounts if before is None else tuple(map(int.__add__, before, amounts))

    def added(self, total: Total, key: tuple[str, ...]) -> tuple[int, ...]:
        """What this commit adds so far, which no query can show yet."""
        own = self.totals.get((total, key)) or (0,) * len(total.amounts)
        return own if self._earlier is None else tuple(map(int.__add__, own, self._earlier.added(total, key)))

    def include(self, other: "Writes") -> None:
        for table, rows in other.rows.items():
            self.insert(table, *rows)
        self.statements += other.statements
        for (total, key), amounts in other.totals.items():
            self.add(total, key, *amounts)


class Transaction(Writes):
    """Locks, reads that are made under them, and writes. All of it is committed, or none."""

    def __init__(self, shard: int = 0) -> None:
        super().__init__()
        self.shard = shard
        """Which of a running total's rows to add to, so that processes seldom meet on one."""
        self.locks: list[Lock] = []
        self.reads: list[tuple[Statement, Decide]] = []
        self.changes: list[list[Any]] = []
        """Those of its writes that its first event is to carry."""

    def read(self, sql: str, decide: Decide, /, **values: Any) -> None:
        """`decide` is given the rows. It may add writes, or raise to refuse the transaction.

        It runs on the writer's thread, and again if the commit is retried, so it must change nothing else.
        """
        self.reads.append(((sql, values), decide))
