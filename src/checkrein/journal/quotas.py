"""The totals of quotas. Reading a sliding window costs the same however many uses lie in it.

Each amount is added to the row of its day, its hour, its minute, its second and its millisecond. A window is then the
later milliseconds of its first second, the later seconds of its first minute, and so on up to whole days. Amounts are
kept in millionths.
"""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from checkrein.core.events import Acted, Approved, Event, Intended, NotStarted, QuotaChange, Reservation, Returned
from checkrein.core.state import State
from checkrein.journal import db_locks
from checkrein.journal.database import Database, WriteConflict
from checkrein.journal.derived import Change, Table
from checkrein.journal.transaction import Total, Transaction, Writes

_PERIODS = (10, 13, 16, 19, 23)
"""How many characters of a time name its day, its hour, its minute, its second and its millisecond."""
_TOTAL = Total(
    ("account", "digits", "period"),
    ("amount",),
    """INSERT INTO quota_totals VALUES (:account, :digits, :period, :amount)
    ON CONFLICT (account, digits, period) DO UPDATE SET amount = quota_totals.amount + :amount""",
)
_IN_THIS_COMMIT = Total(("account",), ("amount",), None)
_USED = " + ".join(
    f"""(SELECT COALESCE(SUM(amount), 0) FROM quota_totals WHERE account = {{account}} AND digits = {digits}
    AND period > SUBSTR(:since, 1, {digits}) AND period < SUBSTR(:since, 1, {within}) || '~')"""
    for within, digits in zip((0, *_PERIODS), _PERIODS, strict=False)
)
_SINCE = "SELECT " + _USED.format(account=":account")


class Account(NamedTuple):
    """One total of a quota, which is that of one tenant and one value of `per`, with its latest use."""

    used: Decimal
    tenant: str | None
    run: str
    at: str


class QuotaMoved(WriteConflict):
    """Other runs have used the room that a ruling counted on, so the proposal must be ruled on again."""


def _changes(_state: State, event: Event) -> Iterator[Change]:
    assert isinstance(event, QuotaChange)
    for sign, reservations in ((1, event.reserved), (-1, event.released)):
        for one in reservations:
            amount = sign * _millionths(one["amount"])
            for digits in _PERIODS:
                yield TOTALS.add(account=one["key"], digits=digits, period=one["at"][:digits], amount=amount)


TOTALS = Table(
    "quota_totals",
    _TOTAL.keys,
    _TOTAL.amounts,
    (Intended, NotStarted, Acted, Returned, Approved),
    _changes,
    total=_TOTAL,
)


def used(database: Database, account: str, since: str) -> Decimal:
    return Decimal(database.rows(_SINCE, account=account, since=since)[0][0]).scaleb(-6)


def note_use(tx: Transaction, reservation: Reservation, quota: str, state: State) -> None:
    """An account's key is blinded, so only this says whose it is. No ruling depends on it."""
    sql = """INSERT INTO quota_accounts VALUES (:account, :quota, :run, :at, :tenant)
        ON CONFLICT (account) DO UPDATE SET run = :run, at = :at"""
    account, at = reservation["key"], reservation["at"]
    tx.write(sql, account=account, quota=quota, run=state.run, at=at, tenant=state.actor.tenant)


def accounts(database: Database, quota: str, tenant: str | None, since: str, most: int) -> list[Account]:
    """Those that were used since then, the latest first."""
    own, given = ("", {}) if tenant is None else ("AND tenant = :tenant", {"tenant": tenant})
    sql = f"""SELECT {_USED.format(account="listed.account")}, tenant, run, at FROM quota_accounts AS listed
        WHERE quota = :quota AND at > :since {own} ORDER BY at DESC LIMIT {most}"""
    rows = database.rows(sql, quota=quota, since=since, **given)
    return [Account(Decimal(amount).scaleb(-6), *rest) for amount, *rest in rows]


def require_room(tx: Transaction, reservation: Reservation, since: str, most: Decimal) -> None:
    """The commit raises QuotaMoved if the reservation would take the total above `most`."""
    account = reservation["key"]

    def decide(rows: list[Any], writes: Writes) -> None:
        if rows[0][0] + writes.added(_IN_THIS_COMMIT, (account,))[0] > _millionths(most):
            raise QuotaMoved

    tx.locks.append(db_locks.named(f"quota {account}", alone=False))
    tx.add(_IN_THIS_COMMIT, (account,), _millionths(reservation["amount"]))
    tx.read(_SINCE, decide, account=account, since=since)


def _millionths(amount: str | Decimal) -> int:
    return int(Decimal(amount).scaleb(6))
