"""Reports how much of each quota is used."""

from typing import NamedTuple

from checkrein.audit.search import summary
from checkrein.config import Quota
from checkrein.journal import quotas
from checkrein.kernel.kernel import Kernel

COMPARED, LISTED = 1000, 10
"""Of a quota's totals, the latest used are compared, and the fullest of those are listed."""


class QuotaUse(NamedTuple):
    """A quota's totals in the window that ends now."""

    quota: Quota
    fullest: list[tuple[quotas.Account, str]]
    """The value of `per` is not stored, so each comes with what its latest run was asked."""
    in_use: int
    is_partial: bool
    """Whether more totals were used than were compared."""


def quota_use(kernel: Kernel, tenant: str | None) -> list[QuotaUse]:
    return [_use(kernel, quota, tenant) for quota in kernel.config.quotas]


def _use(kernel: Kernel, quota: Quota, tenant: str | None) -> QuotaUse:
    since = kernel.clock.stamp(-quota.window)
    latest = quotas.accounts(kernel.journal.database, quota.id, tenant, since, COMPARED + 1)
    in_use = sorted((one for one in latest[:COMPARED] if one.used > 0), key=lambda one: -one.used)
    fullest = [(one, summary(kernel, one.run, with_input=True)) for one in in_use[:LISTED]]
    return QuotaUse(quota, fullest, len(in_use), len(latest) > COMPARED)
