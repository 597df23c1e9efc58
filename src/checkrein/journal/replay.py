"""Works out what the derived tables should hold, and where they differ from that.

The rows are gathered in a temporary file, so memory does not grow with the journal.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

from checkrein.core.errors import StoreError
from checkrein.core.events import Event, Granted
from checkrein.core.state import State
from checkrein.journal.chain import Row
from checkrein.journal.database import Snapshot
from checkrein.journal.derived import Change, Table
from checkrein.journal.sqlite_connections import NO_FORK

AT_ONCE = 1000
Values = dict[str, Any]


class Difference(NamedTuple):
    """One key of a table, with the row that the events give and the row that is stored. Either may be missing."""

    table: Table
    key: Values
    expected: Values | None
    stored: Values | None

    def changes(self, old: Values | None, new: Values | None) -> Iterator[Change]:
        """What turns one of the two rows into the other.

        A stored row is removed by its key, whatever is in it. One that the events give is named in full.
        """
        table = self.table
        if table.total:
            amounts = {name: (new[name] if new else 0) - (old[name] if old else 0) for name in table.values}
            yield table.add(**self.key, **amounts)
            return
        if old is not None:
            yield table.remove(**self.key, **(old if old is self.expected else {}))
        if new is not None:
            yield table.put(**self.key, **new)


class Replay:
    """Is given every run, in any order, and then compares."""

    def __init__(self, tables: Sequence[Table], scratch: sqlite3.Connection) -> None:
        tables = [*tables, *(table.optional for table in tables if table.optional)]
        self._tables, self._scratch, self._count = {table.name: table for table in tables}, scratch, 0
        self._followed = tuple(kind for table in tables for kind in table.on)
        self._unsaved: dict[str, list[Sequence[Any]]] = {}
        self._sums: dict[tuple[str, ...], list[int]] = {}
        self._removals: dict[tuple[str, tuple[str, ...]], str] = {}
        """For each table and set of columns to match, the scratch table that holds such removals."""
        for table in tables:
            self._run(f"CREATE TABLE {table.name} ({', '.join(table.columns)}, _turn, _run, _place)")

    def add_run(self, run: str, events: Iterable[Event]) -> State:
        state, changes = State(run), list[Change]()
        for event in events:
            state.apply(event)
            changes += (Change(*change) for change in event.changes)
            if isinstance(event, self._followed):
                for table in self._tables.values():
                    changes += table.follows(state, event) if isinstance(event, table.on) else ()
        for table in self._tables.values():
            changes += table.derive(state) if table.derive else ()
        self.add(changes, run, state.started.turn)
        return state

    def add(self, changes: Iterable[Change], run: str = "", turn: int = 0) -> None:
        for action, name, row in changes:
            if (table := self._tables.get(name)) is None:
                continue
            self._count += 1
            if action == "add":
                sums = self._sums.setdefault((name, *map(row.get, table.key)), [0] * len(table.values))  # type: ignore[arg-type]
                sums[:] = (total + row[column] for total, column in zip(sums, table.values, strict=True))
            else:
                into, columns = (name, table.columns) if action == "put" else self._removals_like(table, row)
                self._unsaved.setdefault(into, []).append((*map(row.get, columns), turn, run, self._count))
            if not self._count % AT_ONCE:
                self._save()

    def differences(self, table: Table, snapshot: Snapshot) -> Iterator[Difference]:
        """Ask once for each table, in their order."""
        name, key, columns = table.name, ", ".join(table.key), ", ".join(table.columns)
        self._save()
        self._apply_removals(table)
        self._run(f"CREATE TABLE stored ({columns}, _turn, _place)")
        rows = snapshot(f"SELECT {columns}, 0, 0 FROM {name}")
        while some := list(islice(rows, AT_ONCE)):
            self._insert("stored", some)
        if table.total:
            sums = ", ".join(f"CAST(SUM({value}) AS INTEGER) AS {value}" for value in table.values)
            some_total = " OR ".join(f"SUM({value}) != 0" for value in table.values)
            select = f"SELECT {key}, {sums} FROM %s GROUP BY {key} HAVING {some_total}"
        else:
            # Beside MIN, SQLite takes the other columns from the same row.
            select = f"SELECT {columns} FROM (SELECT *, MIN(_turn) FROM %s GROUP BY {key})"
        for side, source in (("expected", name), ("found", "stored")):
            self._run(f"CREATE TABLE {side} AS {select % source}", f"CREATE INDEX {side}_key ON {side} ({key})")
        if optional := table.optional:
            self._apply_removals(optional)
            listed = f"({key}) IN (SELECT {key} FROM {optional.name})"
            self._run(f"DELETE FROM expected WHERE {listed}", f"DELETE FROM found WHERE {listed}")
        if table.implies:
            for row in self._rows("SELECT * FROM expected"):
                self.add(table.implies(dict(zip(table.columns, row, strict=True))))
        yield from self._compare(table)
        self._run(*(f"DROP TABLE {used}" for used in (name, "stored", "expected", "found")))

    def _compare(self, table: Table) -> Iterator[Difference]:
        size, width = len(table.key), len(table.columns)
        join = "LEFT JOIN %s AS b ON " + " AND ".join(f"a.{column} = b.{column}" for column in table.key)
        unlike = " OR ".join(f"a.{column} IS NOT b.{column}" for column in table.columns)

        def values(row: Sequence[Any]) -> Values | None:
            return None if row[0] is None else dict(zip(table.values, row[size:], strict=True))

        for row in self._rows(f"SELECT a.*, b.* FROM expected AS a {join % 'found'} WHERE {unlike}"):
            yield Difference(table, dict(zip(table.key, row, strict=False)), values(row[:width]), values(row[width:]))
        for row in self._rows(f"SELECT a.* FROM found AS a {join % 'expected'} WHERE b.{table.key[0]} IS NULL"):
            yield Difference(table, dict(zip(table.key, row, strict=False)), None, values(row))

    def _removals_like(self, table: Table, row: Mapping[str, Any]) -> tuple[str, tuple[str, ...]]:
        columns = tuple(column for column in table.columns if column in row)
        if (table.name, columns) not in self._removals:
            name = self._removals[table.name, columns] = f"removals_{len(self._removals)}"
            self._run(f"CREATE TABLE {name} ({', '.join((*columns, '_turn', '_run', '_place'))})")
        return self._removals[table.name, columns], columns

    def _apply_removals(self, table: Table) -> None:
        for (name, columns), removals in self._removals.items():
            if name == table.name:
                same = "".join(f"r.{column} IS {name}.{column} AND " for column in columns)
                self._run(
                    f"CREATE INDEX {removals}_key ON {removals} ({', '.join((*columns, '_turn'))})",
                    f"""DELETE FROM {name} WHERE EXISTS (SELECT 1 FROM {removals} AS r WHERE {same}
                    r._turn >= {name}._turn AND (r._run != {name}._run OR r._place > {name}._place))""",
                )

    def _save(self) -> None:
        for (name, *key), sums in self._sums.items():
            self._unsaved.setdefault(name, []).append((*key, *sums, 0, "", 0))
        for name, rows in self._unsaved.items():
            self._insert(name, rows)
        self._sums, self._unsaved = {}, {}

    def _insert(self, table: str, rows: list[Sequence[Any]]) -> None:
        with NO_FORK:
            self._scratch.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)

    def _run(self, *statements: str) -> None:
        for statement in statements:
            with NO_FORK:
                self._scratch.execute(statement)

    def _rows(self, sql: str) -> Iterator[Any]:
        with NO_FORK:
            cursor = self._scratch.execute(sql)
        while True:
            with NO_FORK:
                rows = cursor.fetchmany(AT_ONCE)
            if not rows:
                return
            yield from rows


@contextmanager
def replaying(tables: Sequence[Table]) -> Iterator[Replay]:
    with NO_FORK:
        scratch = sqlite3.connect("", isolation_level=None)
        scratch.executescript("PRAGMA temp_store=FILE; PRAGMA journal_mode=OFF; PRAGMA cache_size=-1000; BEGIN")
    try:
        yield Replay(tables, scratch)
    except sqlite3.Error as error:
        raise StoreError(f"the tables cannot be compared in a temporary file: {error}") from None
    finally:
        with NO_FORK:
            scratch.close()


def for_tables(rows: Iterable[Row]) -> Iterator[Event]:
    """Content can be pruned, so it is left out. A grant's row may depend on it, as it goes when the content does."""
    for row in rows:
        yield (
            row.event()
            if row.kind == Granted.kind
            else Event.stored(row.kind, row.at, json.loads(row.facts), {}, row.seq)
        )
