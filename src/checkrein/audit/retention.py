"""Prunes the content of runs that are past the retention period."""

from contextlib import suppress
from datetime import timedelta
from functools import partial

from checkrein.audit import exports
from checkrein.core.actors import Actor
from checkrein.core.errors import InputError, StoreError
from checkrein.core.events import Pruned
from checkrein.flows.team.repo import remove_clone
from checkrein.journal import queries
from checkrein.journal.database import WriteConflict
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run
from checkrein.kernel.threads import call_blocking


async def prune(kernel: Kernel, actor: Actor, older_than: timedelta | None) -> list[str]:
    """Drop the content of finished runs, on record. Their facts stay, and still verify."""
    period = kernel.config.audit.retention if older_than is None else older_than
    if period is None:
        raise InputError('no retention period is set; pass --older-than 90d, or set retention = "90d" under [audit]')
    pruned, untrusted = [], []
    for old in await kernel.query(queries.prunable, kernel.clock.stamp(-period), actor.tenant):
        try:
            run = await Run.load(kernel, old)
        except StoreError as error:
            untrusted.append(error)
            continue
        # A run that someone moves just now is no longer old.
        with suppress(WriteConflict):
            if run.state.status not in ("running", "waiting") and not run.state.pruned:
                run.record(Pruned(by=actor))
                await run.commit()
                await call_blocking(partial(_remove_files, kernel, old))
                pruned.append(old)
    await call_blocking(kernel.journal.database.forget)
    if untrusted:
        raise StoreError(f"runs pruned: {len(pruned):,}; left as they are: {len(untrusted):,}, since {untrusted[0]}")
    return pruned


def _remove_files(kernel: Kernel, run: str) -> None:
    exports.forget(kernel, run)
    # A team's run that stopped at a limit, or was cancelled, still has its worktrees.
    remove_clone(kernel, run)
