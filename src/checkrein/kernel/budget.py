"""Which caps and rates a call counts against, and what becomes of a call whose outcome nobody knows."""

from bisect import bisect_right
from contextlib import suppress
from decimal import Decimal

from checkrein.config import Caps, Config, Rate
from checkrein.core.actors import CHECKREIN, Actor
from checkrein.core.clock import format_duration
from checkrein.core.errors import InputError, StoreError
from checkrein.core.events import Asked, Forfeited, ModelResult, Stopped
from checkrein.core.money import Price, to_nanos, to_usd
from checkrein.core.status import Stop
from checkrein.core.values import canonical
from checkrein.journal import balances, queries
from checkrein.journal.balances import Account, Shortfall
from checkrein.journal.database import Database, WriteConflict
from checkrein.journal.transaction import Transaction
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run


def accounts(run: Run, limits: Caps, at: str) -> list[Account]:
    """A child's call counts against every run above it too."""
    kernel, tenant, found = run.kernel, run.state.actor.tenant, dict[str, Account]()
    runs = [*run.state.lineage, [run.id, run.state.name]]
    for (id, name), caps in zip(runs, [*limits_above(run), limits], strict=True):
        own = _account(balances.run_account(id), caps.usd, f"limits.usd of {name}")
        found |= {account.id: account for account in (own, *shared_accounts(kernel, name, caps, tenant, at))}
    return list(found.values())


def limits_above(run: Run) -> list[Caps]:
    flows = run.kernel.config.flows if run.state.lineage else {}
    return [flows[name].limits if name in flows else Caps() for _, name in run.state.lineage]


def shared_accounts(
    kernel: Kernel, name: str, limits: Caps, tenant: str | None, at: str | None = None
) -> list[Account]:
    budget = kernel.config.budget
    caps = (
        (limits.usd_per_day, f"limits.usd_per_day of {name}"),
        (limits.usd_per_month, f"limits.usd_per_month of {name}"),
        (budget.usd_per_tenant_day, "budget.usd_per_tenant_day"),
        (budget.usd_per_tenant_month, "budget.usd_per_tenant_month"),
        (budget.usd_per_day, "budget.usd_per_day"),
        (budget.usd_per_month, "budget.usd_per_month"),
    )
    ids = balances.shared_accounts((at or kernel.clock.stamp())[:10], name, tenant)
    return [_account(id, *cap) for id, cap in zip(ids, caps, strict=True)]


def _account(name: str, cap: Decimal | None, setting: str) -> Account:
    return Account(name, None if cap is None else to_nanos(cap), setting)


def is_capped(config: Config, limits: Caps) -> bool:
    settings = (*vars(config.budget).items(), *vars(limits).items())
    return any(value is not None for name, value in settings if name.startswith("usd"))


def over_limit(shortfall: Shortfall, worst: int) -> Stop:
    account = shortfall.account
    return Stop(
        "limit",
        f"{account.setting} is ${to_usd(account.cap or 0)}: ${to_usd(shortfall.spent)} is spent, "
        f"and the next call could cost ${to_usd(worst)}.",
        cause="usd",
    )


def affordable_output(nanos: int, price: Price, input_tokens: int, most: int) -> int:
    """The longest answer, below `most`, whose worst case costs no more than `nanos`."""
    return bisect_right(range(most), nanos, key=lambda output: price.worst(input_tokens, output)) - 1


def is_at_rate(database: Database, kernel: Kernel, name: str, actor: Actor, rate: Rate) -> bool:
    return balances.starts_since(database, _person(name, actor), kernel.clock.stamp(-rate.per)) >= rate.runs


def over_rate(name: str, actor: Actor, rate: Rate) -> Stop:
    span = format_duration(rate.per)
    reason = f"limits.rate of {name} is {rate}: {actor.id} has reached it in the last {span}. Try again later."
    return Stop("limit", reason, cause="rate")


async def count_start(tx: Transaction, run: Run, rate: Rate) -> None:
    clock, person = run.kernel.clock, _person(run.state.name, run.state.actor)
    what = f"{run.id}:{len(run.state.events)}" if run.state.is_chat else run.id
    for removal in await run.kernel.query(balances.old_starts, person, clock.stamp(-rate.per)):
        balances.STARTS.record(tx, removal)
    balances.count_start(tx, person, what, clock.stamp(), clock.stamp(-rate.per), rate.runs)


def _person(name: str, actor: Actor) -> str:
    return canonical([name, actor.tenant, actor.id])


def settle_lost(run: Run, deadline: str | None = None) -> None:
    """Settle unanswered calls at their worst case: all of them, or those that are past their deadline."""
    for call in sorted(run.state.unanswered):
        asked = run.state.asked[call]
        if deadline is None or asked.deadline <= deadline:
            lose(run, asked)


def lose(run: Run, asked: Asked) -> None:
    lost = ModelResult(outcome="lost", problem="the call was abandoned before its answer was recorded")
    run.record_answer(asked, lost, asked.reserved_usd)


async def settle_overdue(kernel: Kernel) -> None:
    """Free the caps of reservations that dead processes left open."""
    now = kernel.clock.stamp()
    for overdue in await kernel.query(queries.overdue_calls, now):
        try:
            run = await Run.load(kernel, overdue)
        except (InputError, StoreError):
            # A damaged or removed run can take no receipt, and others would wait for it for ever.
            with suppress(WriteConflict, StoreError):
                await _forfeit(kernel, overdue, now)
            continue
        # Someone else settled it first, or the store cannot be written and nothing is sent anyway.
        with suppress(WriteConflict, StoreError):
            settle_lost(run, now)
            await run.commit()


async def _forfeit(kernel: Kernel, damaged: str, now: str) -> None:
    if not (reservations := await kernel.query(balances.overdue, damaged, now)):
        return
    run = Run.start(kernel, "forfeit", queries.ADMIN_FLOW, CHECKREIN)
    async with run.transaction() as tx:
        for reservation in reservations:
            balances.forfeit(tx, reservation)
            run.record(Forfeited(of_run=damaged, call=reservation.call, cost_usd=to_usd(reservation.amount)))
        run.record(Stopped(status="done", reason=f"What run {damaged} had reserved counts as spent."))
