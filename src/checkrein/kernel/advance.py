"""One function moves a run: it works until the run ends or has to wait, then returns."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from checkrein.core.errors import ConfigError, InputError
from checkrein.core.state import State
from checkrein.core.status import RESUMABLE, Stop
from checkrein.journal import queries
from checkrein.journal.database import WriteConflict
from checkrein.kernel import spans, undo
from checkrein.kernel.authority import expire
from checkrein.kernel.budget import settle_lost
from checkrein.kernel.cases import Case
from checkrein.kernel.flow import Flow
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.leases import HANDED_OVER, LEASE, with_a_caller, with_a_worker
from checkrein.kernel.run import Run


async def advance(run: Run, flow: Flow, deps: Any) -> None:
    """The caller holds the run's lock."""
    run.live, run.deps, run.lease = True, deps, LEASE.get()
    with spans.advance(run):
        await _advance(run, flow)


async def _advance(run: Run, flow: Flow) -> None:
    while True:
        try:
            if run.state.status in RESUMABLE:
                if run.state.pruned:
                    raise InputError(f"run {run.id} cannot go on: its content was pruned")
                if not run.claimed and not await _take_over(run):
                    return
                expire(run)
                if (stop := await move(run, flow)) is HANDED_OVER:
                    run.queue()
                else:
                    await run.stop(stop)
            await run.commit()
            return
        except (asyncio.CancelledError, ConfigError):
            await run.save_outcomes()
            raise
        except WriteConflict:
            if not run.head.seq:
                raise
            if not await run.catch_up():
                return


async def _take_over(run: Run) -> bool:
    """False where no lock says that it is another's: a worker that stalled may have been replaced since."""
    state, lease = run.state, run.lease
    if lease and (
        lease.began < state.lease or (run.head.seq and with_a_caller(run.kernel, state)) or await _lost(run.parent)
    ):
        return False
    if not lease and run.kernel.temporal and with_a_worker(state):
        return False
    settle_lost(run)
    # No lock keeps the last worker out, so the record does. A home is on record before anything is made there.
    if lease and run.head.seq and ((state.status == "running" and not state.queued) or lease.home != state.home):
        run.claim()
        await run.commit()
    return True


async def _lost(run: Run | None) -> bool:
    """Whether another worker has this run or one above it. A child's own record need not show that yet."""
    return run is not None and (
        await run.kernel.query(queries.was_resumed, run.id, run.head.seq) or await _lost(run.parent)
    )


async def move(run: Run, flow: Flow) -> Stop:
    return await (undo.reverse(run, flow) if run.state.undoing else flow.advance(run))


def case_of(flow: Flow, state: State, key: str) -> Case:
    return undo.case(flow, state, key) if undo.is_undo(key) else flow.case(state, key)


@asynccontextmanager
async def turn(kernel: Kernel, run: str) -> AsyncIterator[Run]:
    """Wait for a run's lock, and load the run under it."""
    wait, journal = 0.002, await kernel.open()
    while True:
        with journal.locks.take(run) as ours:
            if ours:
                taken = await Run.take(kernel, run)
                yield taken
                taken.keep()
                return
        await asyncio.sleep(wait := min(wait * 2, 0.25))
