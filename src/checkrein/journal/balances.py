"""The budget's ledger: a call's worst case is reserved before it is sent, and settled after."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from checkrein.core.events import Answered, Asked
from checkrein.core.money import Room, Tokens, to_nanos
from checkrein.core.state import State
from checkrein.journal import db_locks
from checkrein.journal.database import Database, WriteConflict
from checkrein.journal.derived import Change, Table
from checkrein.journal.transaction import Total, Transaction, Writes

_BALANCE = Total(
    ("account",),
    ("spent", "reserved"),
    """INSERT INTO balances VALUES (:account, :shard, :spent, :reserved) ON CONFLICT (account, shard)
    DO UPDATE SET spent = balances.spent + :spent, reserved = balances.reserved + :reserved""",
)
_SPEND = Total(
    ("day", "flow", "tenant", "model", "cycle", "task", "role"),
    ("calls", "unpriced", "cost", *Tokens._fields),
    """INSERT INTO spend VALUES
    (:day, :flow, :tenant, :model, :cycle, :task, :role, :shard,
    :calls, :unpriced, :cost, :input, :output, :cache_read, :cache_write)
    ON CONFLICT (day, flow, tenant, model, cycle, task, role, shard) DO UPDATE SET calls = spend.calls + :calls,
    unpriced = spend.unpriced + :unpriced, cost = spend.cost + :cost,
    input = spend.input + :input, output = spend.output + :output,
    cache_read = spend.cache_read + :cache_read, cache_write = spend.cache_write + :cache_write""",
)
_STARTS = Total(("person",), ("starts",), None)
STARTS = Table("starts", ("person", "at", "run"), (), in_baseline=True)
_STARTS_SINCE = "SELECT COUNT(*) FROM starts WHERE person = :person AND at > :since"


class Account(NamedTuple):
    """Something that spend counts against. It is kept with no cap too, in case one is set later."""

    id: str
    cap: int | None
    setting: str


class Shortfall(Exception):
    """A cap has no room for a call."""

    def __init__(self, account: Account, spent: int, for_now: bool) -> None:
        self.account, self.spent = account, spent
        self.for_now = for_now
        """Whether only open reservations are in the way."""

    @property
    def left(self) -> int:
        return (self.account.cap or 0) - self.spent


class RateExceeded(Exception):
    """A person has started as many runs as the rate allows."""


class Reservation(NamedTuple):
    """A row of the table of open reservations."""

    run: str
    call: int
    amount: int
    deadline: str
    accounts: str


def run_account(run: str) -> str:
    return f"run {run}"


def shared_accounts(day: str, flow: str, tenant: str | None) -> list[str]:
    """The day's and the month's, of the flow, of the tenant and of the project."""
    # Actors with no tenant share one account, or leaving the tenant out would lift the cap.
    return [f"{span} {whose}" for whose in (f"flow {flow}", f"tenant {tenant or ''}", "all") for span in (day, day[:7])]


def _accounts_of(state: State, asked: Asked) -> list[str]:
    ids = set[str]()
    for run, flow in (*state.lineage, (state.run, state.name)):
        ids.update((run_account(run), *shared_accounts(asked.at[:10], flow, state.actor.tenant)))
    return sorted(ids)


def _lost_account(account: str) -> str:
    """Sums the extras that were charged to an account for calls of unknown outcome."""
    return f"lost {account}"


def _lost_extra(asked: Asked, answered: Answered) -> int:
    return to_nanos(asked.extra_usd or "0") if answered.tokens is None and answered.cost_usd != "0" else 0


def _is_reserved(asked: Asked) -> bool:
    return asked.reserved_usd not in (None, "0")


def _open_calls(state: State) -> Iterator[Change]:
    for asked in filter(_is_reserved, map(state.asked.__getitem__, state.unanswered)):
        amount, ids = to_nanos(asked.reserved_usd or "0"), json.dumps(_accounts_of(state, asked))
        yield RESERVATIONS.put(**Reservation(state.run, asked.call, amount, asked.deadline, ids)._asdict())


def _reserved_by(reservation: Mapping[str, Any]) -> Iterator[Change]:
    for id in json.loads(reservation["accounts"]):
        yield BALANCES.add(account=id, spent=0, reserved=reservation["amount"])


def _spent_by(state: State) -> Iterator[Change]:
    by_day: dict[str, tuple[Asked, int]] = {}
    for answered in chain.from_iterable(state.answers.values()):
        if _is_reserved(asked := state.asked[answered.call]):
            _, before = by_day.get(day := asked.at[:10], (asked, 0))
            by_day[day] = asked, before + to_nanos(answered.cost_usd or "0")
            if lost := _lost_extra(asked, answered):
                for id in _accounts_of(state, asked):
                    yield BALANCES.add(account=_lost_account(id), spent=lost, reserved=0)
    for asked, cost in by_day.values():
        yield from (BALANCES.add(account=id, spent=cost, reserved=0) for id in _accounts_of(state, asked))


RESERVATIONS = Table(
    "reservations",
    ("run", "call"),
    ("amount", "deadline", "accounts"),
    derive=_open_calls,
    implies=_reserved_by,
    in_baseline=True,
)
BALANCES = Table("balances", _BALANCE.keys, _BALANCE.amounts, derive=_spent_by, total=_BALANCE, in_baseline=True)


def reserve(
    tx: Transaction,
    run: str,
    call: int,
    amount: int,
    deadline: str,
    accounts: Sequence[Account],
    check: Callable[[list[Room]], None] | None = None,
) -> None:
    """The commit raises Shortfall unless the amount fits under every cap. `check` can refuse it first, by raising."""
    ids = sorted(account.id for account in accounts)
    _move(tx, ids, 0, amount)
    tx.insert("reservations", Reservation(run, call, amount, deadline, json.dumps(ids)))

    def require_room(rows: list[Any], writes: Writes) -> None:
        stored, rooms, shortfalls = {id: (int(spent), int(reserved)) for id, spent, reserved in rows}, [], []

        def balance_of(id: str) -> list[int]:
            return list(map(int.__add__, stored.get(id, (0, 0)), writes.added(_BALANCE, (id,))))

        for account in accounts:
            if account.cap is not None:
                (spent, reserved), (lost, _) = balance_of(account.id), balance_of(_lost_account(account.id))
                rooms.append(Room(account.cap - spent, lost, reserved - amount))
                if spent + reserved > account.cap:
                    shortfalls.append(Shortfall(account, spent, spent + amount <= account.cap))
        if check:
            check(rooms)
        if shortfalls:
            raise min(shortfalls, key=lambda shortfall: shortfall.for_now)

    # Only a cap makes callers take turns. Settling needs no turn, as it only replaces a worst case.
    if capped := [account.id for account in accounts if account.cap is not None]:
        tx.locks += map(db_locks.account, capped)
        sql, values = _totals([*capped, *map(_lost_account, capped if check else ())])
        tx.read(sql, require_room, **values)


def settle(tx: Transaction, state: State, answered: Answered, *, has_roles: bool) -> None:
    asked, cost = state.asked[answered.call], to_nanos(answered.cost_usd or "0")
    which = {"run": state.run, "call": answered.call}

    def release(rows: list[Any], writes: Writes) -> None:
        for amount, ids in rows:
            writes.write("DELETE FROM reservations WHERE run = :run AND call = :call", **which)
            _move(writes, json.loads(ids), 0, -amount)

    if _is_reserved(asked):
        _move(tx, ids := _accounts_of(state, asked), cost, 0)
        if lost := _lost_extra(asked, answered):
            _move(tx, list(map(_lost_account, ids)), lost, 0)
        tx.read("SELECT amount, accounts FROM reservations WHERE run = :run AND call = :call", release, **which)
    if answered.outcome != "not_started":
        flow, cycle, task, role = _spender(state, asked.speaker, has_roles)
        key = (asked.at[:10], flow, state.actor.tenant or "", answered.model, cycle, task, role)
        tokens = Tokens(**answered.tokens) if answered.tokens else Tokens()
        tx.add(_SPEND, key, 1, int(answered.cost_usd is None), cost, *tokens)


def _spender(state: State, speaker: str, has_roles: bool) -> tuple[str, str, str, str]:
    """The flow, the cycle, the task and the role. What roles spend counts as their top run's."""
    if not (state.started.role or has_roles):
        return state.name, "", "", ""
    cycle, flow = state.lineage[0] if state.lineage else (state.run, state.name)
    return flow, cycle, state.started.task, speaker


def overdue(database: Database, run: str, now: str) -> list[Reservation]:
    sql = f"SELECT {', '.join(Reservation._fields)} FROM reservations WHERE run = :run AND deadline <= :now"
    return list(map(Reservation._make, database.rows(sql, run=run, now=now)))


def forfeit(tx: Transaction, reservation: Reservation) -> None:
    """Count it as spent in full. The commit raises WriteConflict if it has been settled meanwhile."""
    which, ids = {"run": reservation.run, "call": reservation.call}, json.loads(reservation.accounts)

    def require_open(rows: list[Any], _: Writes) -> None:
        if not rows:
            raise WriteConflict

    # A run that was removed has no row to lock.
    tx.locks += db_locks.run(reservation.run), db_locks.named("forfeits")
    tx.read("SELECT 1 FROM reservations WHERE run = :run AND call = :call", require_open, **which)
    RESERVATIONS.record(tx, RESERVATIONS.remove(**which))
    _move(tx, ids, 0, -reservation.amount)
    for id in ids:
        BALANCES.record(tx, BALANCES.add(account=id, spent=reservation.amount, reserved=0))


def spent(database: Database, account: str) -> int:
    return balance(database, account)[0]


def balance(database: Database, account: str) -> tuple[int, int]:
    """What is spent, and what is reserved."""
    sql, values = _totals([account])
    return next(((int(spent), int(reserved)) for _, spent, reserved in database.rows(sql, **values)), (0, 0))


def _totals(ids: list[str]) -> tuple[str, dict[str, str]]:
    values = {f"a{n}": id for n, id in enumerate(ids)}
    sql = f"""SELECT account, SUM(spent), SUM(reserved) FROM balances
        WHERE account IN (:{", :".join(values)}) GROUP BY account"""
    return sql, values


def fullest(database: Database, prefix: str, most: int) -> list[str]:
    """Of the accounts whose ids start with `prefix` and a space, the rest of the ids."""
    sql = """SELECT account FROM balances WHERE account >= :low AND account < :high
        GROUP BY account ORDER BY SUM(spent + reserved) DESC, account LIMIT :most"""
    return [id[len(prefix) + 1 :] for (id,) in database.rows(sql, low=f"{prefix} ", high=f"{prefix}!", most=most)]


def starts_since(database: Database, person: str, since: str) -> int:
    return int(database.rows(_STARTS_SINCE, person=person, since=since)[0][0])


def old_starts(database: Database, person: str, since: str) -> list[Change]:
    """The removal of a few starts that no longer count. Each new start carries these, so the table stays small."""
    sql = "SELECT at, run FROM starts WHERE person = :person AND at <= :since ORDER BY at LIMIT 8"
    return [STARTS.remove(person=person, at=at, run=run) for at, run in database.rows(sql, person=person, since=since)]


def count_start(tx: Transaction, person: str, run: str, at: str, since: str, most: int) -> None:
    """The commit raises RateExceeded if this would be more than `most`."""

    def require_room(rows: list[Any], writes: Writes) -> None:
        if rows[0][0] + writes.added(_STARTS, (person,))[0] > most:
            raise RateExceeded

    tx.locks.append(db_locks.named(f"starts of {person}", alone=False))
    tx.read(_STARTS_SINCE, require_room, person=person, since=since)
    tx.add(_STARTS, (person,), 1)
    STARTS.record(tx, STARTS.put(person=person, at=at, run=run))


def _move(writes: Writes, ids: list[str], spent: int, reserved: int) -> None:
    for id in ids:
        writes.add(_BALANCE, (id,), spent, reserved)
