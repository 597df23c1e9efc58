"""Recording what the passing of time has decided. There is no scheduler: the verbs sweep as they go."""

from contextlib import suppress
from datetime import timedelta

from checkrein.core.errors import CheckreinError
from checkrein.core.events import Pruned
from checkrein.core.status import Stop
from checkrein.journal import queries
from checkrein.journal.database import WriteConflict
from checkrein.kernel import grants
from checkrein.kernel.approvals import lapse
from checkrein.kernel.budget import settle_lost, settle_overdue
from checkrein.kernel.flow import FlowOf
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run

FORGET_EVERY = timedelta(seconds=1)
"""Clearing the write-ahead log costs a write to disk, which a busy host must not pay with each verb."""


async def sweep(kernel: Kernel, flow_of: FlowOf) -> None:
    """A reader of a read-only store goes without."""
    await settle_overdue(kernel)
    for overdue in await kernel.query(queries.overdue, kernel.clock.stamp()):
        with suppress(WriteConflict, CheckreinError):
            run = await Run.load(kernel, overdue)
            await lapse(run, flow_of(run.state))
    await drop_content(kernel, None)


async def drop_content(kernel: Kernel, most: int | None) -> None:
    """Prune the runs whose grant and undo no longer need their content."""
    journal, now = await kernel.open(), kernel.clock.stamp()
    for run_id in await kernel.query(queries.no_longer_needed, now, most):
        with suppress(WriteConflict, CheckreinError), journal.locks.take(run_id) as ours:
            if ours:
                await _drop(await Run.load(kernel, run_id), now)
    if journal.must_forget(None if most is None else kernel.clock.stamp(-FORGET_EVERY)):
        await kernel.read(journal.forget, now)


async def _drop(run: Run, now: str) -> None:
    state = run.state
    if state.status == "suggested":
        if ended := await grants.spent(run.kernel, state):
            await run.stop(ended._replace(status="cancelled") if ended.cause == "void" else ended)
    elif state.keep_until is not None and state.keep_until <= now:
        settle_lost(run)
        if state.status == "running":
            await run.stop(Stop("failed", "Its process stopped before there was a suggestion."))
        else:
            run.record(Pruned())
            await run.commit()
