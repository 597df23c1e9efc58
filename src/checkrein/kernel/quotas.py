"""A quota's total is read for a ruling, and its amount is reserved in the commit of the effect's intent."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cache

from checkrein.core.clock import format_duration, parse_duration
from checkrein.core.events import QuotaChange, QuotaTotal, Reservation
from checkrein.core.state import Proposal
from checkrein.core.values import canonical
from checkrein.journal import quotas
from checkrein.journal.transaction import Transaction
from checkrein.kernel.run import Run
from checkrein.policy.quotas import Demand, format_amount

_window = cache(parse_duration)


async def measure(run: Run, key: str, demands: Sequence[Demand], beside: Iterable[QuotaTotal]) -> list[QuotaTotal]:
    """What each total would come to. `beside` are those of proposals that take effect together with this one."""
    kernel, proposal, journal = run.kernel, run.state.proposal(key), await run.kernel.open()
    if any(isinstance(event, QuotaChange) and event.released for event in run.pending):
        await run.commit()  # What this run has just given back must count as free.
    totals, ahead = [], {one["key"]: one["total"] for one in beside}
    for demand in demands:
        whose = [run.state.actor.tenant, demand.per, *kernel.scope]
        account = journal.blind(canonical(["quota", demand.quota.id, *whose]))
        since = kernel.clock.stamp(-demand.quota.window)
        if _holds(proposal, account, format_amount(demand.amount), since):
            earlier = (one for ruled in reversed(proposal.rulings) for one in ruled.quotas if one["key"] == account)
            used = Decimal(next(earlier)["total"]) - demand.amount
        else:
            used = Decimal(ahead[account]) if account in ahead else await kernel.query(quotas.used, account, since)
        totals.append(total_of(demand, account, used))
    return totals


def total_of(demand: Demand, account: str, used: Decimal) -> QuotaTotal:
    return QuotaTotal(
        quota=demand.quota.id,
        key=account,
        amount=format_amount(demand.amount),
        total=format_amount(used + demand.amount),
        limit=format_amount(demand.quota.limit),
        window=format_duration(demand.quota.window),
    )


def reserve(tx: Transaction, run: Run, *keys: str) -> list[list[Reservation]]:
    """For each of these authorised proposals, what its event must reserve.

    The commit is refused if a total would pass both the limit and the total that was ruled on. That of a ruling which
    is over the limit has been approved, so the commit never goes past what a person saw.
    """
    clock, most, found = run.kernel.clock, dict[str, Decimal](), []
    checks: list[tuple[Reservation, str]] = []
    for proposal in map(run.state.proposal, keys):
        found.append(reserved := list[Reservation]())
        for one in proposal.rulings[-1].quotas if proposal.rulings else ():
            account, since = one["key"], clock.stamp(-_window(one["window"]))
            if one["amount"] != "0" and not _holds(proposal, account, one["amount"], since):
                reserved.append(Reservation(key=account, amount=one["amount"], at=clock.stamp()))
                most[account] = max(Decimal(one["limit"]), Decimal(one["total"]))
                quotas.note_use(tx, reserved[-1], one["quota"], run.state)
                checks.append((reserved[-1], since))
    for reservation, since in checks:
        quotas.require_room(tx, reservation, since, most[reservation["key"]])
    return found


def _holds(proposal: Proposal, account: str, amount: str, since: str) -> bool:
    """Whether an earlier attempt at the same effect has reserved this already."""
    return any((one["key"], one["amount"]) == (account, amount) and one["at"] > since for one in proposal.reserved)
