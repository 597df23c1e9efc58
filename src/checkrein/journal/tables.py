"""The tables that follow from events, changed in the same transaction as those events."""

from collections.abc import Sequence

from checkrein.core.events import Event
from checkrein.core.state import State
from checkrein.core.status import RESUMABLE
from checkrein.journal import balances, tallies
from checkrein.journal.database import Transaction, WriteConflict

ALL = "*"
"""The switch that stops everything."""
_MOVES = ("started", "stopped", "resumed")
_CHANGE_PARKED = ("parked", "signalled", "elapsed", "stopped", "pruned")


def follow(tx: Transaction, state: State, events: Sequence[Event]) -> None:
    """Bring the tables in line with events that `state` already includes."""
    run, started = state.run, state.started.facts
    for event in events:
        facts = event.facts
        if event.kind in _MOVES and not state.lineage:
            _follow_waits(tx, state, event)
        if event.kind in tallies.COUNTED:
            tallies.count(tx, state, event)
        match event.kind:
            case "answered":
                balances.settle(tx, state, facts)
            case "held":
                tx.send(
                    "INSERT INTO approvals VALUES (:id, :run, :tenant, :at, :expires)",
                    id=facts["approval"],
                    run=run,
                    tenant=started["tenant"],
                    at=event.at,
                    expires=facts["expires"],
                )
            case "approved" | "rejected" | "expired" if not facts.get("needs"):
                tx.send("DELETE FROM approvals WHERE id = :id", id=facts["approval"])
            case "stopped" if state.approvals and facts["status"] not in RESUMABLE:
                tx.send("DELETE FROM approvals WHERE run = :run", run=run)
            case "returned" if hold := state.proposal(facts["proposal"]).approval:
                tx.send("DELETE FROM approvals WHERE id = :id", id=hold.id)
            case "granted":
                tx.send("INSERT INTO grants VALUES (:run, :subject)", run=run, subject=event.content["subject_key"])
            case "accepted":
                _use_grant(tx, state, event.at)
            case "checked" if facts["inputs"]:
                tx.send(
                    "INSERT INTO checks VALUES (:inputs, :run) ON CONFLICT (inputs) DO UPDATE SET run = :run",
                    inputs=facts["inputs"],
                    run=run,
                )
            case "rotated":
                tx.send("UPDATE meta SET value = :key WHERE name = 'key'", key=facts["new_key"])
            case "switched":
                _switch(tx, event)
            case "pruned":
                tx.send("UPDATE events SET salt = NULL, content = NULL WHERE run = :run", run=run)
                # In the order in which the use of a grant takes these rows.
                tx.send("DELETE FROM grants WHERE run = :run", run=run)
                tx.send("UPDATE runs SET pruned_at = :at WHERE run = :run", run=run, at=event.at)
                tx.send("DELETE FROM approvals WHERE run = :run", run=run)
    if state.parked and any(event.kind in _CHANGE_PARKED for event in events):
        _follow_parked(tx, state)
    row = {"run": run, "status": state.status, "seq": events[-1].seq, "at": events[-1].at, "keep": state.keep_until}
    if events[0].kind == "started":
        tx.send(
            """INSERT INTO runs
            (run, name, flow, actor, tenant, parent, status, seq, started_at, changed_at, keep_until)
            VALUES (:run, :name, :flow, :actor, :tenant, :parent, :status, :seq, :started_at, :at, :keep)""",
            **row,
            **{column: started[column] for column in ("name", "flow", "actor", "tenant")},
            parent=started.get("parent"),
            started_at=events[0].at,
        )
    # A step of a running run leaves the row alone, which saves a page of writing in each commit.
    elif state.status != "running" or any(event.kind == "resumed" for event in events):
        tx.send(
            "UPDATE runs SET status = :status, seq = :seq, changed_at = :at, keep_until = :keep WHERE run = :run", **row
        )


def _follow_waits(tx: Transaction, state: State, event: Event) -> None:
    """A wait stays until a process takes the run up, so no answer is lost between a commit and a worker."""
    waits = []
    if event.facts.get("queued"):
        waits = ["start"]
    elif event.facts.get("status") == "waiting":
        waits = [*(hold.id for hold in state.open_approvals), *event.facts.get("waits_for", ())]
        waits += [wait["id"] for wait in state.waits]
    elif event.kind != "started" and state.has_waited:
        tx.send("DELETE FROM waits WHERE run = :run", run=state.run)
    if waits:
        rows = [{"run": state.run, "what": what} for what in waits]
        tx.send_each("INSERT INTO waits VALUES (:run, :what) ON CONFLICT (run, what) DO NOTHING", rows)


def _follow_parked(tx: Transaction, state: State) -> None:
    tx.send("DELETE FROM parked WHERE run = :run", run=state.run)
    for wait in state.open_waits:
        until = wait.opened.facts["until"]
        tx.send("INSERT INTO parked VALUES (:id, :run, :until)", id=wait.id, run=state.run, until=until)


def _use_grant(tx: Transaction, state: State, at: str) -> None:
    """Close every grant on the subject in one statement, so that of two racing accepts only one finds its own."""
    assert state.granted is not None
    subject = state.granted.content["subject_key"]
    closed = {run for (run,) in tx.rows("DELETE FROM grants WHERE subject = :subject RETURNING run", subject=subject)}
    if state.run not in closed:
        raise WriteConflict
    voided = [{"run": run, "at": at} for run in sorted(closed - {state.run})]
    tx.send_each("UPDATE runs SET keep_until = :at WHERE run = :run", voided)


def _switch(tx: Transaction, event: Event) -> None:
    name = event.facts["target"]
    if event.facts["to"] == "off":
        tx.send(
            "INSERT INTO switches VALUES (:name, :actor, :at) ON CONFLICT (name) DO NOTHING",
            name=name,
            actor=event.facts["actor"],
            at=event.at,
        )
    else:
        tx.send("DELETE FROM switches WHERE :name IN (name, '*')", name=name)
