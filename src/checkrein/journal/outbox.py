"""Webhook messages that are still to be sent. Each is written in the same transaction as its event."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from checkrein.config.webhooks import Topic, WebhookConfig
from checkrein.core.actors import REQUESTER, groups_among
from checkrein.core.events import Event, Held, Parked, Stopped
from checkrein.core.money import to_usd
from checkrein.core.state import State
from checkrein.journal import db_locks
from checkrein.journal.database import Database
from checkrein.journal.queries import ADMIN_FLOW
from checkrein.journal.transaction import Transaction, Writes

_DUE = "webhook = :webhook AND due <= :now"
_THE_ROW = "webhook = :webhook AND id = :id"


class OutboxMessage(NamedTuple):
    """One message for one webhook."""

    webhook: str
    id: str
    body: str
    attempts: int
    """How many were begun before this one."""


def add(tx: Transaction, webhooks: Mapping[str, WebhookConfig], state: State, events: Sequence[Event]) -> None:
    for event in events:
        if not isinstance(event, Held | Parked | Stopped) or (topic := _topic(state, event)) is None:
            continue
        flows = {state.name, *(name for _, name in state.lineage)}
        body = json.dumps({"type": topic, "timestamp": event.at, "data": _facts(state, event)})
        for name, webhook in webhooks.items():
            if topic in webhook.events and (not webhook.flows or flows.intersection(webhook.flows)):
                sql = "INSERT INTO outbox VALUES (:webhook, :id, :body, 0, :due)"
                tx.write(sql, webhook=name, id=f"msg_{state.run}_{event.seq}", body=body, due=event.at)


def _topic(state: State, event: Held | Parked | Stopped) -> Topic | None:
    if isinstance(event, Held):
        return "approval.opened"
    if isinstance(event, Parked):
        return "run.waiting" if state.parked[event.proposal] in state.open_waits else None
    # Each approval and wait of a waiting run has had a message of its own.
    if state.lineage or state.started.flow == ADMIN_FLOW or event.status == "waiting":
        return None
    return "run.waiting" if event.status in ("needs_info", "suggested") else "run.ended"


def _facts(state: State, event: Held | Parked | Stopped) -> dict[str, Any]:
    started, actor = state.started, state.actor
    found = {"run": state.run, "name": started.name, "flow": started.flow, "actor": actor.id, "tenant": actor.tenant}
    if isinstance(event, Held):
        asked = {
            "approval": event.approval,
            "tool": event.tool,
            "about": event.about,
            "needs": groups_among(event.needs),
        }
        confirm = {"confirm": True} if REQUESTER in event.needs else {}
        return {**found, "parent": started.parent, **asked, **confirm, "expires": event.expires}
    cost = None if state.cost is None else to_usd(state.cost)
    if isinstance(event, Parked):
        found |= {"status": "waiting", "cause": "event" if event.event else "timer", "cost_usd": cost}
        return found | {"tool": event.tool, "event": event.event, "until": event.until}
    return found | {"status": event.status, "cause": event.cause, "cost_usd": cost}


def count_due(database: Database, webhook: str, now: str) -> int:
    return int(database.rows(f"SELECT COUNT(*) FROM outbox WHERE {_DUE}", webhook=webhook, now=now)[0][0])


def claim(tx: Transaction, webhook: str, now: str, until: str, most: int) -> list[OutboxMessage]:
    """Take what is due, into a list that the commit fills. If this sender dies, it is due again at `until`."""
    taken: list[OutboxMessage] = []

    def take(rows: list[Any], writes: Writes) -> None:
        taken[:] = sorted(map(OutboxMessage._make, rows))
        for message in taken:
            sql = f"UPDATE outbox SET attempts = attempts + 1, due = :until WHERE {_THE_ROW}"
            writes.write(sql, until=until, webhook=webhook, id=message.id)

    tx.locks.append(db_locks.named(f"outbox of {webhook}"))
    sql = f"SELECT webhook, id, body, attempts FROM outbox WHERE {_DUE} ORDER BY due, id LIMIT {most}"
    tx.read(sql, take, webhook=webhook, now=now)
    return taken


def settle(tx: Transaction, outcomes: Mapping[OutboxMessage, str | None]) -> None:
    """Each claimed message with when to try it again, or None to be done with it."""
    put_off = f"UPDATE outbox SET due = :due WHERE {_THE_ROW} AND attempts = :attempts + 1"
    for message, due in sorted(outcomes.items()):
        tx.write(put_off if due else f"DELETE FROM outbox WHERE {_THE_ROW}", due=due, **message._asdict())


def backlog(database: Database) -> dict[str, tuple[int, int]]:
    """For each webhook: how many messages are unsent, and how many of those have been tried."""
    sql = "SELECT webhook, COUNT(*), COUNT(NULLIF(attempts, 0)) FROM outbox GROUP BY webhook"
    return {webhook: (unsent, tried) for webhook, unsent, tried in database.rows(sql)}


def abandon(tx: Transaction, webhook: str, before: str) -> None:
    tx.write(f"DELETE FROM outbox WHERE {_DUE}", webhook=webhook, now=before)
