"""The CPU of an agent's step under a look-up and a quota: beside one with neither, and after a million earlier uses."""

import asyncio
import json
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import peers
from measure import report, side_by_side
from pydantic import BaseModel

from checkrein import Actor, Config, Harness, tool

STEPS, EARLIER = 100, 1_000_000
lookup = tool(floor="auto_approve")(peers.lookup)


class Order(BaseModel):
    """What the look-up gives."""

    customer: str
    status: str
    total: float


def blocking_order(order: int) -> Order:
    return Order(customer="ana", status="pending", total=16.63)


async def async_order(order: int) -> Order:
    return blocking_order(order)


def agent(folder: Path, loop: asyncio.Runner, get: Callable[..., object] | None) -> tuple[Harness, Callable[[], None]]:
    """The agent of `agent_step`. With `get`, one of its ten rules reads that, and each call counts against a quota."""
    folder.mkdir()
    lines = [*({"calls": [{"tool": "lookup", "args": {"order": n}}]} for n in range(STEPS)), {"text": "done"}]
    (folder / "script.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    conditions, live = [f"args.order > {10_000 + n}" for n in range(10)], {}
    if get:
        conditions[0] = 'lookups.order.status != "pending"'
        quota = {"id": "daily", "on": "lookup", "per": "lookups.order.customer", "limit": 10**9, "window": "1d"}
        live = {
            "lookups": {"order": {"on": "lookup", "get": get}},
            "quotas": [quota | {"amount": "lookups.order.total"}],
        }
    config = Config(
        root=folder,
        models={"main": {"use": "scripted:script.jsonl"}},
        agents={"bench": {"model": "main", "instructions": "Go.", "tools": [lookup], "limits": {"steps": STEPS + 1}}},
        rules=[{"id": f"r{n}", "on": "lookup", "when": when, "then": "reject"} for n, when in enumerate(conditions)],
        **live,
    )
    harness = Harness(config)

    def run() -> None:
        result = loop.run(harness.run("bench", "Go.", actor=Actor("ana")))
        peers.require([call["status"] for call in result.history] == ["done"] * STEPS, "Checkrein")

    return harness, run


def add_earlier_uses(journal: Path) -> None:
    """The totals that a million uses leave. They are spread so that the window's edge stays among them."""
    first, gap, totals = datetime.now(UTC) - timedelta(hours=24), timedelta(hours=24) / EARLIER, Counter()
    with closing(sqlite3.connect(journal)) as database, database:
        [(account,)] = database.execute("SELECT DISTINCT account FROM quota_totals")
        lengths = [digits for (digits,) in database.execute("SELECT DISTINCT digits FROM quota_totals")]
        for use in range(EARLIER):
            at = (first + use * gap).isoformat("T", "milliseconds")
            totals.update(at[:digits] for digits in lengths)
        database.executemany(
            "INSERT INTO quota_totals VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET amount = amount + excluded.amount",
            ((account, len(period), period, uses * 10**6) for period, uses in totals.items()),
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as name, asyncio.Runner() as loop:
        kinds = {"plain": None, "async": async_order, "blocking": blocking_order, "used": async_order}
        agents = {kind: agent(Path(name, kind), loop, get) for kind, get in kinds.items()}
        agents["used"][1]()
        add_earlier_uses(Path(name, "used", ".checkrein", "journal.db"))
        cost = side_by_side({kind: run for kind, (_, run) in agents.items()}, rounds=15)
        for harness, _ in agents.values():
            loop.run(harness.close())
    for what, kind, base, target in (
        ("a step with an async look-up and a quota, to one with neither", "async", "plain", 1.5),
        ("the same with a blocking look-up", "blocking", "plain", 1.5),
        (f"such a step after {EARLIER:,} uses of the quota, to one after none", "used", "async", 1.1),
    ):
        detail = f"{cost[kind] * 1e3 / STEPS:.2f} ms against {cost[base] * 1e3 / STEPS:.2f} ms"
        report(f"CPU of {what}", cost[kind] / cost[base], target, detail)
