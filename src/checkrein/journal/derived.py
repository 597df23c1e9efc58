"""Tables whose rows follow from signed events, so that an audit can compare the two and rebuild them.

A table joins by being listed in `tables.DERIVED`. Its rows can come from events in three ways: `Table.follows`,
`Table.derive`, or `record`, which suits a row that no event's own fields describe.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple

from checkrein.core.events import Event
from checkrein.core.state import State
from checkrein.journal.transaction import Total, Transaction, Writes


class Change(NamedTuple):
    """A new row, the removal of every row that has these values, or amounts to add to a running total."""

    action: Literal["put", "remove", "add"]
    table: str
    row: Mapping[str, Any]


class Table(NamedTuple):
    """A table, and how its rows follow from events.

    Within a run, changes count in order. Between runs, a removal wins over a new row, unless that row's run has a
    later `Started.turn`.
    """

    name: str
    key: tuple[str, ...]
    values: tuple[str, ...]
    on: tuple[type[Event], ...] = ()
    follows: Callable[[State, Event], Iterable[Change]] = lambda *_: ()
    """The changes for an event of a kind in `on`. They are written in its commit."""
    derive: Callable[[State], Iterable[Change]] | None = None
    """What a whole run leaves in a table that is written in some other way."""
    implies: Callable[[Mapping[str, Any]], Iterable[Change]] | None = None
    """What each of its rows adds to tables that are listed after it."""
    total: Total | None = None
    """Set where its values are running totals."""
    keeps_first: bool = False
    """Whether a new row with a key that is in use is dropped. Otherwise its commit has a write conflict."""
    in_baseline: bool = False
    """Whether the events of the first format do not say enough to derive it."""
    optional: "Table | None" = None
    """Gathers the keys whose rows may or may not be there. It exists only while the tables are compared."""

    @property
    def columns(self) -> tuple[str, ...]:
        return self.key + self.values

    def put(self, **row: Any) -> Change:
        return Change("put", self.name, row)

    def remove(self, **matching: Any) -> Change:
        return Change("remove", self.name, matching)

    def add(self, **row: Any) -> Change:
        return Change("add", self.name, row)

    def write(self, writes: Writes, change: Change) -> None:
        row = change.row
        if change.action == "put":
            sql = f"INSERT INTO {self.name} ({', '.join(row)}) VALUES (:{', :'.join(row)})"
            writes.write(sql + " ON CONFLICT DO NOTHING" * self.keeps_first, **row)
        elif change.action == "remove":
            where = " AND ".join(f"{column} = :{column}" for column in row)
            writes.write(f"DELETE FROM {self.name} WHERE {where or '1 = 1'}", **row)
        else:
            assert self.total is not None
            writes.add(self.total, tuple(row[column] for column in self.key), *(row[name] for name in self.values))

    def record(self, tx: Transaction, change: Change) -> None:
        """Write a change, and have the first event of the same commit carry it."""
        self.write(tx, change)
        tx.changes.append(list(change))
