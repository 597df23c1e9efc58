"""One project's journal: appending to a run, and reading runs back."""

import hmac
import json
import logging
import os
import re
import time
from base64 import b32hexencode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from checkrein.core.errors import StoreError
from checkrein.core.events import Event, Pruned
from checkrein.core.state import State
from checkrein.journal import baseline, chain
from checkrein.journal.bootstrap import name_of_salt, open_database, open_keys
from checkrein.journal.chain import COLUMNS, BrokenChain, Head, Row
from checkrein.journal.database import Snapshot
from checkrein.journal.file_locks import OwnLocks, RunLocks
from checkrein.journal.keys import Source
from checkrein.journal.transaction import Transaction
from checkrein.journal.writer import Writer

RUN_ID = re.compile("[0-9a-v]{20}")
_LOG = logging.getLogger("checkrein.receipts")


class Listing(NamedTuple):
    """What the list of runs says of one."""

    seq: int
    status: str
    name: str
    flow: str
    actor: str
    tenant: str | None


@contextmanager
def reading(run: str) -> Iterator[None]:
    """Around the use of records that were not verified, and so may have any shape."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise StoreError(f"run {run} is damaged; run checkrein audit verify") from error


def new_run_id() -> str:
    """Microseconds, then 48 random bits: ids sort by age, and are safe as file names."""
    number = (time.time_ns() // 1000 << 48 | int.from_bytes(os.urandom(6))) << 4
    return b32hexencode(number.to_bytes(13)).decode()[:20].lower()


def _prepare(folder: Path) -> None:
    for made in (folder, folder / "locks"):
        made.mkdir(mode=0o700, exist_ok=True)
    # A full disk leaves it empty, which would let git take the key.
    if not (ignore := folder / ".gitignore").exists() or not ignore.stat().st_size:
        ignore.touch(mode=0o600)
        ignore.write_text("*\n")


class Journal:
    """A database, the keys that sign what goes into it, and the locks on its runs. Only `commit` does not block."""

    def __init__(self, folder: Path, url: str | None, *, dispatched: bool = False, keys: Source | None = None) -> None:
        self._lingering, self._forgot_at = False, ""
        try:
            if not folder.exists() or os.access(folder, os.W_OK):
                _prepare(folder)
            self.locks = (OwnLocks if dispatched else RunLocks)(folder / "locks")
            self.database = database = open_database(url, folder.absolute())
            self.keys, self._salt = open_keys(database, folder.absolute(), keys)
            if not database.read_only and baseline.is_due(database.rows):
                baseline.sign(database, self.keys)
            self._baseline, self._salted = baseline.name_of(database.rows), name_of_salt(database.rows)
            self.writer = Writer(database)
        except OSError as error:
            raise StoreError(f"{folder} cannot be written: {error.strerror}; nothing goes ahead without it") from None

    def blind(self, text: str) -> str:
        """A digest for finding a value again, which someone who has only receipts cannot make."""
        return hmac.digest(self._salt, text.encode(), "sha256")[:16].hex()

    async def commit(self, tx: Transaction) -> None:
        """Raises what one of its reads refused it with, WriteConflict or StoreError."""
        if error := await self.writer.submit(tx):
            raise error

    def seal(self, tx: Transaction, run: str, events: Sequence[Event], head: Head) -> tuple[list[Row], Head]:
        """The commit raises WriteConflict if another writer got to these sequence numbers first."""
        # An earlier attempt at this commit may have left other changes there.
        (first := events[0]).facts.pop("changes", None)
        if tx.changes:
            first.facts["changes"] = tx.changes
        if not head.seq:
            first.facts.update(baseline=self._baseline, salted=self._salted)
        rows, head = chain.seal(run, events, head, self.keys)
        tx.insert("events", *rows)
        return rows, head

    def must_forget(self, unless_since: str | None) -> bool:
        """Whether the write-ahead log may still hold content that this process pruned."""
        return self._lingering and (unless_since is None or self._forgot_at <= unless_since)

    def forget(self, now: str) -> None:
        """Clear the write-ahead log, if that needs no waiting."""
        self._lingering, self._forgot_at = False, now
        try:
            self.database.forget(wait=False)
        except StoreError:
            self._lingering = True

    def announce(self, rows: Sequence[Row], before: Head) -> None:
        """Hand committed receipts to the host's log pipeline."""
        self._lingering |= rows[-1].kind == Pruned.kind
        if _LOG.isEnabledFor(logging.INFO):
            for receipt, _ in chain.receipts(rows, before.hash):
                _LOG.info("%s", json.dumps(receipt), extra={"receipt": receipt})

    def rows(self, run: str, after: int = 0) -> list[Row]:
        if not RUN_ID.fullmatch(run):
            return []
        sql = f"SELECT {COLUMNS} FROM events WHERE run = :run AND seq > :after ORDER BY seq"
        return list(map(Row._make, self.database.rows(sql, run=run, after=after)))

    def event(self, run: str, seq: int) -> Event:
        """One that is only to be read."""
        rows = self.database.rows(f"SELECT {COLUMNS} FROM events WHERE run = :run AND seq = :seq", run=run, seq=seq)
        with reading(run):
            return Row._make(rows[0]).event()

    def all_rows(self) -> Iterator[list[Row]]:
        """Each run's rows, oldest run first, from one snapshot."""
        with self.database.snapshot() as snapshot:
            yield from chain.rows_by_run(snapshot)

    def all_runs(self, snapshot: Snapshot) -> Iterator[tuple[str, list[Row], Listing | None]]:
        """For an audit: each run's rows, beside its listing."""
        columns = ", ".join(f"events.{column}" for column in Row._fields)
        listed, split = ", ".join(f"runs.{column}" for column in Listing._fields), len(Row._fields)
        sql = f"SELECT {columns}, {listed} FROM events LEFT JOIN runs ON runs.run = events.run"
        for run, group in groupby(snapshot(f"{sql} ORDER BY events.run, events.seq"), itemgetter(0)):
            found = list(group)
            listing = None if found[0][split] is None else Listing._make(found[0][split:])
            yield run, [Row._make(row[:split]) for row in found], listing
        sql = f"SELECT run, {listed} FROM runs WHERE NOT EXISTS (SELECT 1 FROM events WHERE events.run = runs.run)"
        for row in snapshot(sql):
            yield row[0], [], Listing._make(row[1:])

    def load(self, run: str) -> tuple[State, Head] | None:
        """A run to be acted on, so only if it is as it was signed."""
        # Read first, so that a commit between the two reads cannot look like lost records.
        known = self.database.rows("SELECT seq FROM runs WHERE run = :run", run=run) if RUN_ID.fullmatch(run) else []
        if not (rows := self.rows(run)) and not known:
            return None
        try:
            if known and known[0][0] > len(rows):
                raise BrokenChain(len(rows) + 1, "is missing")
            receipts = list(chain.receipts(rows))
            chain.check_chain(receipts, self.keys)
            chain.check_content(rows)
        except BrokenChain as broken:
            raise StoreError(f"run {run} cannot be trusted: {broken}; run checkrein audit verify") from None
        return State(run, map(Row.event, rows)), Head(len(rows), receipts[-1][1])

    def load_more(self, state: State, head: Head) -> Head | None:
        """Bring a loaded run up to date. None where it must be loaded afresh, which also says what is wrong."""
        rows = self.rows(state.run, head.seq - 1)
        # The last known row is read again, since the journal may have been restored from before it.
        if not rows or (rows[0].seq, rows[0].at) != (len(state.events), state.events[-1].at):
            return None
        if any(row.kind == Pruned.kind for row in rows):
            return None
        new = rows[1:]
        try:
            receipts = list(chain.receipts(new, head.hash))
            chain.check_chain(receipts, self.keys, head)
            chain.check_content(new)
        except BrokenChain:
            return None
        for row in new:
            state.apply(row.event())
        return Head(new[-1].seq, receipts[-1][1]) if new else head

    def fold(self, rows: Sequence[Row]) -> State:
        """A run that is only to be read. Its signatures are not checked."""
        with reading(rows[0].run):
            state = State(rows[0].run, map(Row.event, rows))
            state.actor, state.name  # noqa: B018
        return state
