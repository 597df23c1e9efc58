"""The tables that follow from events, changed in the same transaction as those events."""

from collections.abc import Iterator, Sequence
from typing import Any

from checkrein.core.events import (
    Accepted,
    Answered,
    Approved,
    Checked,
    Elapsed,
    Event,
    Expired,
    Granted,
    Held,
    Parked,
    Pruned,
    Rejected,
    Resumed,
    Returned,
    Rotated,
    Signalled,
    Started,
    Stopped,
    Switched,
)
from checkrein.core.state import State
from checkrein.core.status import RESUMABLE
from checkrein.journal import balances, db_locks, quotas, search_index, tallies
from checkrein.journal.database import WriteConflict
from checkrein.journal.derived import Change, Table
from checkrein.journal.queries import REQUESTS
from checkrein.journal.token_rows import TOKENS
from checkrein.journal.transaction import Transaction, Writes

ALL = "*"
"""The switch that stops everything."""


def follow(tx: Transaction, state: State, events: Sequence[Event], *, has_roles: bool) -> None:
    """Bring the tables in line with events. `state` includes them, but for a last claim and the call that it is for."""
    run, moved = state.run, None
    for event in events:
        if isinstance(event, (Started, Stopped, Resumed)):
            moved = event
            if not state.lineage:
                _follow_waits(tx, state, event)
        tallies.count(tx, state, event)
        search_index.follow(tx, state, event)
        if isinstance(event, Answered):
            balances.settle(tx, state, event, has_roles=has_roles)
        elif isinstance(event, _WITH_TABLES):
            _follow_event(tx, state, event)
        if isinstance(event, _FOLLOWED):
            for table in DERIVED:
                for change in table.follows(state, event) if isinstance(event, table.on) else ():
                    table.write(tx, change)
    # A step of a running run leaves the row alone, which saves a page of writing in each commit.
    if moved is None and state.status == "running":
        return
    status, keep = (
        ("running", state.keep_while_running) if isinstance(moved, Resumed) else (state.status, state.keep_until)
    )
    row = {"run": run, "status": status, "seq": events[-1].seq, "at": events[-1].at, "keep": keep}
    row["words"] = search_index.words_of(state, events[-1])
    if isinstance(started := events[0], Started):
        tx.write(
            """INSERT INTO runs
            (run, name, flow, actor, tenant, parent, status, seq, started_at, changed_at, keep_until, pruned_at, words)
            VALUES (:run, :name, :flow, :actor, :tenant, :parent, :status, :seq, :started_at, :at, :keep,
            :pruned_at, :words)""",
            **row,
            name=started.name,
            flow=started.flow,
            actor=state.actor.id,
            tenant=state.actor.tenant,
            parent=started.parent,
            started_at=started.at,
            pruned_at=events[-1].at if state.pruned else None,
        )
    else:
        tx.write(
            """UPDATE runs SET status = :status, seq = :seq, changed_at = :at, keep_until = :keep, words = :words
            WHERE run = :run""",
            **row,
        )


def _approvals(state: State, event: Event) -> Iterator[Change]:
    match event:
        case Held():
            yield APPROVALS.put(
                id=event.approval, run=state.run, tenant=state.actor.tenant, opened_at=event.at, expires=event.expires
            )
        case Approved(needs=[]) | Rejected() | Expired():
            yield APPROVALS.remove(id=event.approval)
        case Returned() if approval := state.proposal(event.proposal).approval:
            yield APPROVALS.remove(id=approval.id)
        case Stopped() if state.approvals and event.status not in RESUMABLE:
            yield APPROVALS.remove(run=state.run)
        case Pruned() if state.approvals:
            yield APPROVALS.remove(run=state.run)


def _parked(state: State, _: Event) -> Iterator[Change]:
    if state.parked:
        yield PARKED.remove(run=state.run)
        yield from (PARKED.put(id=wait.id, run=state.run, expires=wait.opened.until) for wait in state.open_waits)


def _switches(state: State, event: Event) -> Iterator[Change]:
    """The moves of the first format have no turns, so the baseline stands for them."""
    if isinstance(event, Switched) and state.started.turn:
        if event.to == "off":
            yield SWITCHES.put(name=event.target, actor=event.by.id, at=event.at)
        else:
            yield SWITCHES.remove() if event.target == ALL else SWITCHES.remove(name=event.target)


APPROVALS = Table(
    "approvals",
    ("id",),
    ("run", "tenant", "opened_at", "expires"),
    (Held, Approved, Rejected, Expired, Returned, Stopped, Pruned),
    _approvals,
)
PARKED = Table("parked", ("id",), ("run", "expires"), (Parked, Signalled, Elapsed, Stopped, Pruned), _parked)
SWITCHES = Table("switches", ("name",), ("actor", "at"), (Switched,), _switches, keeps_first=True, in_baseline=True)
DERIVED = (TOKENS, SWITCHES, REQUESTS, APPROVALS, PARKED, balances.RESERVATIONS, balances.BALANCES, quotas.TOTALS)
"""The tables that `audit verify` compares with the events, and that `audit rebuild` restores."""
_FOLLOWED = tuple({kind for table in DERIVED for kind in table.on})
_WITH_TABLES = (Granted, Accepted, Checked, Rotated, Pruned)


def _follow_event(tx: Transaction, state: State, event: Event) -> None:
    run = state.run
    match event:
        case Granted():
            tx.write("INSERT INTO grants VALUES (:run, :subject)", run=run, subject=event.subject_key)
        case Accepted():
            _use_grant(tx, state, event.at)
        case Checked() if event.inputs:
            sql = "INSERT INTO checks VALUES (:inputs, :run) ON CONFLICT (inputs) DO UPDATE SET run = :run"
            tx.write(sql, inputs=event.inputs, run=run)
        case Rotated():
            tx.write("UPDATE meta SET value = :key WHERE name = 'key'", key=event.new_key)
        case Pruned():
            tx.write("UPDATE events SET salt = NULL, content = NULL WHERE run = :run", run=run)
            # In the order in which the use of a grant takes these rows.
            tx.write("DELETE FROM grants WHERE run = :run", run=run)
            sql = "UPDATE runs SET pruned_at = :at, words = :words WHERE run = :run"
            tx.write(sql, run=run, at=event.at, words=search_index.words_of(state, event))


def _follow_waits(tx: Transaction, state: State, event: Started | Stopped | Resumed) -> None:
    """A wait stays until a process takes the run up, so no answer is lost between a commit and a worker."""
    waits = []
    if not isinstance(event, Stopped) and event.queued:
        waits = ["start"]
    elif isinstance(event, Stopped) and event.status == "waiting":
        waits = [*(approval.id for approval in state.open_approvals), *event.waits_for]
        waits += [wait["id"] for wait in state.waits]
    elif not isinstance(event, Started) and state.has_waited:
        tx.write("DELETE FROM waits WHERE run = :run", run=state.run)
    for what in waits:
        tx.write("INSERT INTO waits VALUES (:run, :what) ON CONFLICT (run, what) DO NOTHING", run=state.run, what=what)


def _use_grant(tx: Transaction, state: State, at: str) -> None:
    """Close every grant on the subject, so that of two racing accepts only one finds its own."""
    assert state.granted is not None
    subject = state.granted.subject_key

    def close(rows: list[Any], writes: Writes) -> None:
        if (state.run,) not in rows:
            raise WriteConflict
        for (run,) in rows:
            writes.write("DELETE FROM grants WHERE run = :run", run=run)
            if run != state.run:
                writes.write("UPDATE runs SET keep_until = :at WHERE run = :run AND pruned_at IS NULL", run=run, at=at)

    tx.locks.append(db_locks.named(f"grants on {subject}"))
    tx.read("SELECT run FROM grants WHERE subject = :subject ORDER BY run", close, subject=subject)
