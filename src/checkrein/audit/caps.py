"""Reports what is spent and reserved against each cap, today and this month."""

from dataclasses import dataclass

from checkrein.config import Caps
from checkrein.core.actors import Actor
from checkrein.core.money import to_usd
from checkrein.core.results import Printable
from checkrein.journal import balances
from checkrein.kernel.budget import shared_accounts
from checkrein.kernel.kernel import Kernel

MAX_TENANTS = 20
"""For each cap on tenants, this many of those that are nearest to it are listed."""


@dataclass(frozen=True, kw_only=True)
class Cap(Printable):
    """One spending cap in its present period."""

    setting: str
    scope: str
    """`project`, `flow` or `tenant`."""
    name: str | None
    """Of the flow or the tenant. Actors with no tenant share a cap that has none."""
    period: str
    """The UTC day or month."""
    cap_usd: str
    spent_usd: str
    reserved_usd: str
    """The worst case of the calls that are under way."""
    left_usd: str


def caps(kernel: Kernel, actor: Actor | None) -> list[Cap]:
    """A tenant is shown only its own, since the other caps count what other tenants spent."""
    database, own = kernel.journal.database, actor.tenant if actor else None
    flows = [("", Caps()), *((name, flow.limits) for name, flow in kernel.config.flows.items())]
    accounts = {one.id: one for name, limits in flows for one in shared_accounts(kernel, name, limits, own)}
    found = []
    for account in accounts.values():
        period, scope, name = [*account.id.split(" ", 2), ""][:3]
        if account.cap is None or (own and scope != "tenant"):
            continue
        ids = {name: account.id}
        if scope == "tenant" and not own:
            ids = {one: account.id + one for one in balances.fullest(database, f"{period} tenant", MAX_TENANTS)} or ids
        for name, id in ids.items():
            spent, reserved = balances.balance(database, id)
            found.append(
                Cap(
                    setting=account.setting,
                    scope="project" if scope == "all" else scope,
                    name=name or None,
                    period=period,
                    cap_usd=to_usd(account.cap),
                    spent_usd=to_usd(spent),
                    reserved_usd=to_usd(reserved),
                    left_usd=to_usd(max(account.cap - spent - reserved, 0)),
                )
            )
    return sorted(found, key=lambda cap: ("project", "flow", "tenant").index(cap.scope))
