"""What a ruling sees beyond its run: look-ups, the totals of quotas, and the time."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from checkrein.core.errors import InputError, hint
from checkrein.core.events import Observed, QuotaTotal, Ruled
from checkrein.kernel import quotas
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.proposal_functions import NoValue
from checkrein.kernel.run import Run
from checkrein.policy import Target


async def observe(
    run: Run, key: str, target: Target, values: Mapping[str, Any], beside: Iterable[QuotaTotal] = ()
) -> Observed:
    """Only what this target's rules read. Look-ups run one at a time, since they may share the host's `deps`."""
    kernel, found, failed = run.kernel, {}, {}
    plan = kernel.policy.plan(target)
    for name in plan.lookups:
        try:
            found[name] = await kernel.lookups[name].get(run.context(key), values, run.host_loop)
        except NoValue as error:
            failed[name] = str(error)
    observed = Observed(now=kernel.clock.stamp() if plan.reads_time else None, lookups=found, failed_lookups=failed)
    if plan.meters:
        demands, unread = await kernel.policy.demands(target, values, observed)
        observed.including(Observed(quotas=await quotas.measure(run, key, demands, beside), failed_quotas=unread))
    return observed


def merged(first: Observed, second: Observed) -> Observed:
    """For one proposal that is ruled on as two."""
    return Observed(
        now=first.now or second.now,
        lookups={**second.lookups, **first.lookups},
        failed_lookups={**second.failed_lookups, **first.failed_lookups},
        quotas=list({one["key"]: one for one in (*second.quotas, *first.quotas)}.values()),
        failed_quotas={**second.failed_quotas, **first.failed_quotas},
    )


def on_record(ruled: Ruled) -> Observed:
    """What a ruling saw, without what it made of that."""
    return Observed.within(ruled).without("live_rules").without("full_reason")


def together(rulings: Sequence[Ruled]) -> Observed:
    """For one approval of several calls."""
    return Observed(
        quotas=list({one["key"]: one for ruled in rulings for one in ruled.quotas}.values()),
        live_rules=list(dict.fromkeys(rule for ruled in rulings for rule in ruled.live_rules)),
        lookups={name: value for ruled in rulings for name, value in ruled.lookups.items()},
        failed_lookups={name: why for ruled in rulings for name, why in ruled.failed_lookups.items()},
        full_reason=" ".join(dict.fromkeys(ruled.full_reason for ruled in rulings if ruled.full_reason)),
    )


def beyond(fresh: Observed, shown: Observed | None) -> list[str]:
    """The rules and quotas that a yes does not cover: they had not fired, or the total was lower."""
    shown = shown or Observed()
    return [rule for rule in fresh.live_rules if rule not in shown.live_rules or _has_risen(rule, fresh, shown)]


def _has_risen(quota: str, fresh: Observed, shown: Observed) -> bool:
    seen = {one["key"]: Decimal(one["total"]) for one in shown.quotas if one["quota"] == quota}
    totals = [one for one in fresh.quotas if one["quota"] == quota]
    # A total that can no longer be worked out may be anything.
    return any(Decimal(one["total"]) > seen.get(one["key"], Decimal(one["limit"])) for one in totals) or (
        bool(seen) and not totals
    )


def imagine(kernel: Kernel, target: Target, values: Mapping[str, Any], given: Mapping[str, Any]) -> Observed:
    """What an example case sees: its own `lookups`, its `now`, and under `quotas` what was used before it."""
    plan, found, used = kernel.policy.plan(target), {}, given.get("quotas", {})
    for name, value in given.get("lookups", {}).items():
        if name not in kernel.lookups:
            raise InputError(f'there is no look-up "{name}"; {hint(name, kernel.lookups)}')
        try:
            found[name] = kernel.lookups[name].checked(value)
        except NoValue as error:
            raise InputError(f"lookups.{name}: {error}") from None
    counting = [meter.quota.id for meter in plan.meters]
    for name in used.keys() - counting:
        raise InputError(f'no quota "{name}" counts this case; {hint(name, counting)}')
    failed = {name: "the case gives no value for it" for name in plan.lookups if name not in found}
    observed = Observed(now=_time(given.get("now")) or kernel.clock.stamp(), lookups=found, failed_lookups=failed)
    demands, unread = plan.demands(values, observed)
    totals = [quotas.total_of(one, one.per, Decimal(repr(used.get(one.quota.id, 0)))) for one in demands]
    return observed.including(Observed(quotas=totals, failed_quotas=unread))


def _time(text: str | None) -> str | None:
    """UTC, unless it names an offset."""
    try:
        time = datetime.fromisoformat(text) if text is not None else None
    except ValueError:
        raise InputError(f"now is {text!r:.60}; write a time such as 2026-01-31T09:00:00Z") from None
    return time.replace(tzinfo=time.tzinfo or UTC).isoformat() if time else None
