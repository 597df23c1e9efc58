"""Group commit: transactions that are ready together share one commit, which a thread carries out."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from checkrein.core.errors import StoreError
from checkrein.core.threads import ThreadPool
from checkrein.journal.database import Database, Deadlock, UnstorableValue, WriteConflict, require_in_time
from checkrein.journal.transaction import Statement, Transaction, Writes

LARGEST_BATCH = 256
MOST_DEADLOCKS = 5
Outcome = BaseException | None


class Commit(asyncio.Future[Outcome]):
    """The outcome of a commit. A task that is cancelled while it waits for one learns of that once it is known."""

    def cancel(self, msg: Any = None) -> bool:
        return False


class _Queued(NamedTuple):
    """A transaction that waits for the writer."""

    transaction: Transaction
    commit: Commit
    since: float


class Writer:
    """Carries out one journal's transactions for every event loop of this process."""

    def __init__(self, database: Database) -> None:
        self._database, self._thread = database, ThreadPool(1)
        self._queue, self._process = deque[_Queued](), os.getpid()

    def submit(self, transaction: Transaction) -> Commit:
        if self._process != os.getpid():
            # What a parent had queued when it forked is the parent's to commit.
            self._queue, self._process = deque(), os.getpid()
        self._queue.append(_Queued(transaction, commit := Commit(), time.monotonic()))
        if self._database.shared:
            # A commit takes a round trip, so the tasks that are ready on this loop get their turn to join it.
            commit.get_loop().call_soon(self._thread.submit, self._drain)
        else:
            self._thread.submit(self._drain)
        return commit

    def _drain(self) -> None:
        while self._queue:
            outcomes: dict[Commit, Outcome] = {}
            batch = self._next_batch(outcomes)
            found = commit_together(self._database, [queued.transaction for queued in batch])
            outcomes.update(zip((queued.commit for queued in batch), found, strict=True))
            for loop in {commit.get_loop() for commit in outcomes}:
                with suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(_announce, loop, outcomes)

    def _next_batch(self, refused: dict[Commit, Outcome]) -> list[_Queued]:
        batch, later, now = list[_Queued](), list[_Queued](), time.monotonic()
        held: dict[str, bool] = {}
        while self._queue and len(batch) < LARGEST_BATCH:
            queued = self._queue.popleft()
            try:
                require_in_time(now - queued.since)
            except StoreError as error:
                refused[queued.commit] = error
                continue
            locks = queued.transaction.locks
            if any(lock.name in held and (lock.alone or held[lock.name]) for lock in locks):
                later.append(queued)
            else:
                batch.append(queued)
                held.update((lock.name, lock.alone) for lock in locks)
        self._queue.extendleft(reversed(later))
        return batch


def _announce(loop: asyncio.AbstractEventLoop, outcomes: dict[Commit, Outcome]) -> None:
    for commit, outcome in outcomes.items():
        if commit.get_loop() is loop:
            commit.set_result(outcome)


def commit_together(database: Database, batch: Sequence[Transaction], deadlocks: int = 0) -> list[Outcome]:
    """It blocks. One transaction's conflict or refusal leaves the others to be committed."""
    try:
        return _attempt(database, batch) if batch else []
    except BaseException as error:
        if isinstance(error, Deadlock) and deadlocks < MOST_DEADLOCKS:
            return commit_together(database, batch, deadlocks + 1)
        # A database that failed may have committed all the same, so nothing is sent to it twice.
        if len(batch) == 1 or not isinstance(error, WriteConflict | UnstorableValue | ValueError | OverflowError):
            return [error] * len(batch)
    half = len(batch) // 2
    return commit_together(database, batch[:half]) + commit_together(database, batch[half:])


def commit_now(database: Database, transaction: Transaction) -> None:
    """It blocks, and raises what refused the transaction."""
    if error := commit_together(database, [transaction])[0]:
        raise error


def _attempt(database: Database, batch: Sequence[Transaction]) -> list[Outcome]:
    queries = {_key(query): query for transaction in batch for query, _ in transaction.reads}
    outcomes: list[Outcome] = []

    def plan(answers: list[list[Any]]) -> Writes:
        found, writes = dict(zip(queries, answers, strict=True)), Writes()
        for transaction in batch:
            own = Writes(writes)
            own.include(transaction)
            try:
                for query, decide in transaction.reads:
                    decide(found[_key(query)], own)
            except Exception as refusal:
                outcomes.append(refusal)
            else:
                outcomes.append(None)
                writes.include(own)
        # In order, so that two processes take the rows' locks in the same order.
        for (total, key), amounts in sorted(item for item in writes.totals.items() if item[0][0].sql):
            values = dict(zip(total.keys + total.amounts, key + amounts, strict=True), shard=database.shard)
            writes.statements.append((str(total.sql), values))
        return writes

    locks = sorted({lock for transaction in batch for lock in transaction.locks}) if database.shared else []
    database.transact(locks, list(queries.values()), plan)
    return outcomes


def _key(query: Statement) -> tuple[object, ...]:
    return query[0], *query[1].values()
