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
from checkrein.journal.due_runs import WAITS, required_by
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
        tallies.count(tx, state, event)
        search_index.follow(tx, state, event)
        for table in DERIVED if isinstance(event, _FOLLOWED) else ():
            for change in table.follows(state, event) if isinstance(event, table.on) else ():
                table.write(tx, change)
        if isinstance(event, Answered):
            balances.settle(tx, state, event, has_roles=has_roles)
        elif isinstance(event, _WITH_TABLES):
            _follow_event(tx, state, event)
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


def _grants(state: State, event: Event) -> Iterator[Change]:
    match event:
        case Granted():
            yield GRANTS.put(run=state.run, subject=event.subject_key)
        case Accepted():
            yield from (GRANTS.remove(run=run) for run in sorted((state.run, *event.voids)))
        case Pruned() if state.granted:
            yield GRANTS.remove(run=state.run)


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
    implies=required_by,
)
PARKED = Table(
    "parked", ("id",), ("run", "expires"), (Parked, Signalled, Elapsed, Stopped, Pruned), _parked, implies=required_by
)
SWITCHES = Table("switches", ("name",), ("actor", "at"), (Switched,), _switches, keeps_first=True, in_baseline=True)
GRANTS = Table("grants", ("run",), ("subject",), (Granted, Accepted, Pruned), _grants, in_baseline=True)
DERIVED = (
    TOKENS,
    SWITCHES,
    REQUESTS,
    APPROVALS,
    PARKED,
    WAITS,
    GRANTS,
    balances.RESERVATIONS,
    balances.BALANCES,
    balances.STARTS,
    quotas.TOTALS,
)
"""The tables that `audit verify` compares with the events, and that `audit rebuild` restores."""
_WITH_TABLES = (Accepted, Checked, Rotated, Pruned)
_FOLLOWED = tuple({kind for table in DERIVED for kind in table.on})


def _follow_event(tx: Transaction, state: State, event: Event) -> None:
    run = state.run
    match event:
        case Accepted():
            _use_grant(tx, state, event)
        case Checked() if event.inputs:
            sql = "INSERT INTO checks VALUES (:inputs, :run) ON CONFLICT (inputs) DO UPDATE SET run = :run"
            tx.write(sql, inputs=event.inputs, run=run)
        case Rotated():
            tx.write("UPDATE meta SET value = :key WHERE name = 'key'", key=event.new_key)
        case Pruned():
            tx.write("UPDATE events SET salt = NULL, content = NULL WHERE run = :run", run=run)
            sql = "UPDATE runs SET pruned_at = :at, words = :words WHERE run = :run"
            tx.write(sql, run=run, at=event.at, words=search_index.words_of(state, event))


def _use_grant(tx: Transaction, state: State, event: Accepted) -> None:
    """Of two racing accepts on one subject, only one finds its grant open."""
    assert state.granted is not None

    def require_open(rows: list[Any], _: Writes) -> None:
        if not rows:
            raise WriteConflict

    tx.locks.append(db_locks.named(f"grants on {state.granted.subject_key}"))
    tx.read("SELECT 1 FROM grants WHERE run = :run", require_open, run=state.run)
    for run in event.voids:
        tx.write("UPDATE runs SET keep_until = :at WHERE run = :run AND pruned_at IS NULL", run=run, at=event.at)
