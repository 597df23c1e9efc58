"""Prunes the content of runs that are past the retention period, or that one person started."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from functools import partial

from checkrein.audit import exports
from checkrein.core.actors import Actor
from checkrein.core.errors import InputError, NotAllowed, StoreError
from checkrein.core.events import Pruned, Resumed, Stopped
from checkrein.core.state import State
from checkrein.core.values import quote
from checkrein.flows.chat.endings import end_idle
from checkrein.flows.team.repo import remove_clone
from checkrein.journal import queries
from checkrein.journal.database import WriteConflict
from checkrein.kernel.advance import turn
from checkrein.kernel.approvals import cancel
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run
from checkrein.kernel.threads import call_blocking


async def prune(kernel: Kernel, actor: Actor, older_than: timedelta | None) -> list[str]:
    """Drop the content of finished runs, on record. Their facts stay, and still verify."""
    period = kernel.config.audit.retention if older_than is None else older_than
    if period is None:
        raise InputError('no retention period is set; pass --older-than 90d, or set retention = "90d" under [audit]')
    before = kernel.clock.stamp(-period)
    left = [run for run, moved in (await end_idle(kernel, actor.tenant)).items() if moved <= before]

    async def prune_old(old: str) -> bool:
        # A run that someone moves just now is no longer old.
        with suppress(WriteConflict):
            return await _prune(await Run.load(kernel, old), actor)
        return False

    return await _each(kernel, [*left, *await kernel.query(queries.prunable, before, actor.tenant)], prune_old)


async def erase(kernel: Kernel, actor: Actor, person: str) -> list[str]:
    """Drop the content of all that one person started, at any age. What is unfinished is cancelled first."""
    by_tenant = await kernel.query(queries.unpruned_of, person, actor.tenant)
    if len(by_tenant) > 1 and None not in by_tenant:
        raise InputError(f"{quote(person)} is a name in {len(by_tenant)} tenants; say whose is meant with --tenant")
    runs, at_work = by_tenant.get(None, next(iter(by_tenant.values()), [])), set[str]()
    for run in runs:
        with suppress(NotAllowed, StoreError):
            state = (await cancel(kernel, run, actor, "its content is being erased.")).state
            if kernel.temporal and _was_running(state):
                at_work.add(run)

    async def erase_one(id: str) -> bool:
        while True:
            # Whoever is advancing it first records how its last call ended.
            async with turn(kernel, id) as run:
                with suppress(WriteConflict):
                    return await _prune(run, actor)

    erased = await _each(kernel, [run for run in runs if run not in at_work], erase_one)
    if at_work:
        raise NotAllowed(
            f"runs pruned: {len(erased):,}; a worker is still stopping {len(at_work):,}, so run this again"
        )
    return erased


def _was_running(state: State) -> bool:
    last_stop = next((event for event in reversed(state.events[:-1]) if isinstance(event, Stopped | Resumed)), None)
    return not isinstance(last_stop, Stopped)


async def _prune(run: Run, actor: Actor) -> bool:
    if run.state.status in ("running", "waiting") or run.state.pruned:
        return False
    run.record(Pruned(by=actor))
    await run.commit()
    run.kernel.recent.take(run.id)
    await call_blocking(partial(_remove_files, run.kernel, run.id))
    return True


async def _each(kernel: Kernel, runs: Iterable[str], prune_one: Callable[[str], Awaitable[bool]]) -> list[str]:
    pruned, untrusted = [], []
    for run in runs:
        try:
            if await prune_one(run):
                pruned.append(run)
        except StoreError as error:
            untrusted.append(error)
    await call_blocking(kernel.journal.database.forget)
    if untrusted:
        raise StoreError(f"runs pruned: {len(pruned):,}; left as they are: {len(untrusted):,}, since {untrusted[0]}")
    return pruned


def _remove_files(kernel: Kernel, run: str) -> None:
    exports.forget(kernel, run)
    # A team's run that stopped at a limit, or was cancelled, still has its worktrees.
    remove_clone(kernel, run)
