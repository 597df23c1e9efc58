"""The ceiling: a call's worst case is reserved before it is sent, and settled after."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from checkrein.core.money import Tokens, to_nanos
from checkrein.core.state import State
from checkrein.journal import db_locks
from checkrein.journal.database import Database, Transaction

_MOVE = """INSERT INTO balances VALUES (:account, :shard, :spent, :reserved) ON CONFLICT (account, shard)
    DO UPDATE SET spent = balances.spent + :spent, reserved = balances.reserved + :reserved"""
_LOCK = """INSERT INTO balances VALUES (:account, 0, 0, 0)
    ON CONFLICT (account, shard) DO UPDATE SET spent = 0 WHERE false"""
_SPEND = """INSERT INTO spend VALUES
    (:day, :flow, :tenant, :model, :cycle, :task, :role, :shard,
    1, :unpriced, :cost, :input, :output, :cache_read, :cache_write)
    ON CONFLICT (day, flow, tenant, model, cycle, task, role, shard) DO UPDATE SET calls = spend.calls + 1,
    unpriced = spend.unpriced + :unpriced, cost = spend.cost + :cost,
    input = spend.input + :input, output = spend.output + :output,
    cache_read = spend.cache_read + :cache_read, cache_write = spend.cache_write + :cache_write"""


class Account(NamedTuple):
    """Something that spend counts against. It is kept with no cap too, in case one is set later."""

    id: str
    cap: int | None
    setting: str


class Shortfall(NamedTuple):
    account: Account
    spent: int
    for_now: bool
    """Whether only open reservations are in the way."""


def reserve(
    tx: Transaction, run: str, call: int, amount: int, deadline: str, accounts: Sequence[Account]
) -> Shortfall | None:
    if not amount:
        return None
    # Only a cap makes callers take turns. Settling needs no turn, as it only replaces a worst case.
    capped = sorted(account.id for account in accounts if account.cap is not None)
    for id in capped:
        tx.lock(_LOCK, account=id)
    totals, shortfalls = _totals(tx, capped), []
    for account in accounts:
        spent, reserved = totals.get(account.id, (0, 0))
        if account.cap is not None and spent + reserved + amount > account.cap:
            shortfalls.append(Shortfall(account, spent, spent + amount <= account.cap))
    if shortfalls:
        return min(shortfalls, key=lambda shortfall: shortfall.for_now)
    _move(tx, ids := sorted(account.id for account in accounts), 0, amount)
    tx.send(
        "INSERT INTO reservations VALUES (:run, :call, :amount, :deadline, :accounts)",
        run=run,
        call=call,
        amount=amount,
        deadline=deadline,
        accounts=json.dumps(ids),
    )
    return None


def settle(tx: Transaction, state: State, answered: dict[str, Any]) -> None:
    started, asked = state.started.facts, state.asked[answered["call"]]
    cost = to_nanos(answered["cost_usd"] or "0")
    which = {"run": state.run, "call": answered["call"]}
    sql = "DELETE FROM reservations WHERE run = :run AND call = :call RETURNING amount, accounts"
    for amount, ids in tx.rows(sql, **which) if asked.facts["reserved_usd"] else ():
        _move(tx, json.loads(ids), cost, -amount)
    tx.send(
        _SPEND,
        shard=tx.shard,
        day=asked.at[:10],
        **_spender(state, asked.facts.get("speaker", "")),
        tenant=started["tenant"] or "",
        model=answered["model"],
        unpriced=int(answered["cost_usd"] is None),
        cost=cost,
        **answered["tokens"] or Tokens()._asdict(),
    )


def _spender(state: State, speaker: str) -> dict[str, str]:
    """Whatever is spent for a demand counts as its team's."""
    started = state.started.facts
    if started["flow"] != "team" and "role" not in started:
        return {"flow": state.name, "cycle": "", "task": "", "role": ""}
    cycle, team = state.lineage[0] if state.lineage else (state.run, state.name)
    return {"flow": team, "cycle": cycle, "task": started.get("task", ""), "role": speaker}


def forfeit(tx: Transaction, run: str, now: str) -> None:
    """Count a run's overdue reservations as spent in full."""
    sql = "DELETE FROM reservations WHERE run = :run AND deadline <= :now RETURNING amount, accounts"
    for amount, ids in tx.rows(sql, run=run, now=now):
        _move(tx, json.loads(ids), amount, -amount)


def spent(database: Database, account: str) -> int:
    return balance(database, account)[0]


def balance(database: Database, account: str) -> tuple[int, int]:
    """What is spent, and what is reserved."""
    return _totals(database, [account]).get(account, (0, 0))


def _totals(source: Database | Transaction, ids: list[str]) -> dict[str, tuple[int, int]]:
    if not (values := {f"a{n}": id for n, id in enumerate(ids)}):
        return {}
    sql = f"""SELECT account, SUM(spent), SUM(reserved) FROM balances
        WHERE account IN (:{", :".join(values)}) GROUP BY account"""
    return {id: (int(spent), int(reserved)) for id, spent, reserved in source.rows(sql, **values)}


def fullest(database: Database, prefix: str, most: int) -> list[str]:
    """Of the accounts whose ids start with `prefix` and a space, the rest of the ids."""
    sql = """SELECT account FROM balances WHERE account >= :low AND account < :high
        GROUP BY account ORDER BY SUM(spent + reserved) DESC, account LIMIT :most"""
    return [id[len(prefix) + 1 :] for (id,) in database.rows(sql, low=f"{prefix} ", high=f"{prefix}!", most=most)]


def starts_since(source: Database | Transaction, person: str, since: str) -> int:
    if not isinstance(source, Database):
        db_locks.named(source, f"starts of {person}")
    sql = "SELECT COUNT(*) FROM starts WHERE person = :person AND at > :since"
    return int(source.rows(sql, person=person, since=since)[0][0])


def count_start(tx: Transaction, person: str, run: str, at: str, forget_before: str) -> None:
    tx.send("DELETE FROM starts WHERE person = :person AND at <= :before", person=person, before=forget_before)
    tx.send("INSERT INTO starts VALUES (:person, :at, :run)", person=person, at=at, run=run)


def _move(tx: Transaction, ids: list[str], spent: int, reserved: int) -> None:
    tx.send_each(_MOVE, [{"account": id, "shard": tx.shard, "spent": spent, "reserved": reserved} for id in ids])
