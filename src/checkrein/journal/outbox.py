"""Webhook messages that are still to be sent. Each is written in the same transaction as its event."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from checkrein.config.webhooks import Topic, WebhookConfig
from checkrein.core.events import Event
from checkrein.core.money import to_usd
from checkrein.core.state import State
from checkrein.journal.database import Database, Transaction
from checkrein.journal.queries import ADMIN_FLOW

_THE_ROW = "webhook = :webhook AND id = :id"


class OutboxMessage(NamedTuple):
    webhook: str
    id: str
    body: str
    attempts: int
    """How many were begun before this one."""


def add(tx: Transaction, webhooks: Mapping[str, WebhookConfig], state: State, events: Sequence[Event]) -> None:
    for event in events:
        if (topic := _topic(state, event)) is None:
            continue
        flows = {state.name, *(name for _, name in state.lineage)}
        body = json.dumps({"type": topic, "timestamp": event.at, "data": _facts(state, event)})
        rows = [
            {"webhook": name, "id": f"msg_{state.run}_{event.seq}", "body": body, "due": event.at}
            for name, webhook in webhooks.items()
            if topic in webhook.events and (not webhook.flows or flows.intersection(webhook.flows))
        ]
        tx.send_each("INSERT INTO outbox VALUES (:webhook, :id, :body, 0, :due)", rows)


def _topic(state: State, event: Event) -> Topic | None:
    if event.kind == "held":
        return "approval.opened"
    if event.kind == "parked" and state.parked[event.facts["proposal"]] in state.open_waits:
        return "run.waiting"
    if event.kind != "stopped" or state.lineage or state.started.facts["flow"] == ADMIN_FLOW:
        return None
    if event.facts["status"] == "waiting":
        return None  # Each of its approvals and waits has had a message of its own.
    return "run.waiting" if event.facts["status"] in ("needs_info", "suggested") else "run.ended"


def _facts(state: State, event: Event) -> dict[str, Any]:
    found = {"run": state.run} | {name: state.started.facts[name] for name in ("name", "flow", "actor", "tenant")}
    if event.kind == "held":
        found["parent"] = state.started.facts.get("parent")
        return found | {name: event.facts[name] for name in ("approval", "tool", "about", "needs", "expires")}
    cost = None if state.cost is None else to_usd(state.cost)
    if event.kind == "parked":
        found |= {"status": "waiting", "cause": "event" if event.facts["event"] else "timer", "cost_usd": cost}
        return found | {name: event.facts[name] for name in ("tool", "event", "until")}
    return found | {"status": event.facts["status"], "cause": event.facts.get("cause"), "cost_usd": cost}


def claim(database: Database, webhook: str, now: str, until: str, most: int) -> list[OutboxMessage]:
    """Take what is due. If this sender dies, it is due again at `until`."""
    sql = "SELECT webhook, id, body, attempts FROM outbox WHERE webhook = :webhook AND due <= :now ORDER BY due, id"
    if not (found := [OutboxMessage(*row) for row in database.rows(f"{sql} LIMIT {most}", webhook=webhook, now=now)]):
        return []
    # Of several senders that read the same row, only the first finds its count of attempts unchanged.
    take = f"UPDATE outbox SET attempts = attempts + 1, due = :until WHERE {_THE_ROW} AND attempts = :attempts"
    with database.write() as tx:
        return [message for message in sorted(found) if tx.execute(take, until=until, **message._asdict())]


def settle(database: Database, outcomes: Mapping[OutboxMessage, str | None]) -> None:
    """Each claimed message with when to try it again, or None to be done with it."""
    put_off = f"UPDATE outbox SET due = :due WHERE {_THE_ROW} AND attempts = :attempts + 1"
    with database.write() as tx:
        for message, due in sorted(outcomes.items()):
            tx.execute(put_off if due else f"DELETE FROM outbox WHERE {_THE_ROW}", due=due, **message._asdict())


def backlog(database: Database) -> dict[str, tuple[int, int]]:
    """For each webhook: how many messages are unsent, and how many of those have been tried."""
    sql = "SELECT webhook, COUNT(*), COUNT(NULLIF(attempts, 0)) FROM outbox GROUP BY webhook"
    return {webhook: (unsent, tried) for webhook, unsent, tried in database.rows(sql)}


def abandon(database: Database, webhook: str, before: str) -> int:
    with database.write() as tx:
        return tx.execute("DELETE FROM outbox WHERE webhook = :name AND due <= :before", name=webhook, before=before)
