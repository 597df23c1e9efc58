"""What a worker does when Temporal gives it a run."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from checkrein.core.actors import CHECKREIN
from checkrein.core.errors import InputError, NotAllowed, StoreError, format_error
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.core.values import to_text
from checkrein.flows.project import Project
from checkrein.journal import queries
from checkrein.journal.database import WriteConflict
from checkrein.journal.file_locks import FOR_TEMPORAL
from checkrein.kernel import approvals
from checkrein.kernel.advance import advance, turn
from checkrein.kernel.leases import LEASE, WorkerLease, with_a_caller
from checkrein.kernel.run import Run
from checkrein.worker import maintenance
from checkrein.worker.temporal.workflow import ADVANCE, CANCEL, Standing

T = TypeVar("T")
BEATS = 4
"""Heartbeats within the time that a worker may be silent."""
TRIES_WITH_SETUP = 3
"""During an upgrade, the next worker may have the flow or the key that this one lacks."""


class Activities:
    """The two things that a run's workflow asks of a worker: to advance it, and to cancel it."""

    def __init__(self, project: Project, deps: Any, queue: str, home: str, draining: asyncio.Event) -> None:
        self._project, self._kernel, self._deps = project, project.kernel, deps
        self._queue, self._home, self._draining = queue, home, draining
        self._under_way: set[asyncio.Task[Any]] = set()

    def interrupt(self) -> None:
        for task in self._under_way:
            task.cancel()

    @activity.defn(name=ADVANCE)
    async def advance(self, run: str) -> Standing:
        beating, task = asyncio.create_task(_beat()), asyncio.current_task()
        assert task is not None
        self._under_way.add(task)
        try:
            return await self._discreetly(run, self._advance)
        finally:
            beating.cancel()
            self._under_way.discard(task)

    @activity.defn(name=CANCEL)
    async def cancel(self, run: str) -> None:
        async def record(run: str) -> None:
            with suppress(NotAllowed, InputError):
                await approvals.cancel(self._kernel, run, CHECKREIN, "its workflow was cancelled in Temporal.")

        await self._discreetly(run, record)

    async def _discreetly(self, run: str, work: Callable[[str], Awaitable[T]]) -> T:
        """An error can quote content, so Temporal is told only its kind."""
        FOR_TEMPORAL.set(True)
        try:
            return await work(run)
        except asyncio.CancelledError:
            kind = "Interrupted"
        except Exception as error:
            maintenance.report(self._kernel, f"run {run} cannot go on, and will be tried again", error)
            kind = type(error).__name__
        if (details := activity.cancellation_details()) and details.cancel_requested:
            raise asyncio.CancelledError
        # The SDK logs a traceback for any other category, and this has been logged already.
        raise ApplicationError("see the worker's log", type=kind, category=ApplicationErrorCategory.BENIGN)

    async def _advance(self, run_id: str) -> Standing:
        if not await self._kernel.query(queries.is_on_record, run_id):
            maintenance.LOG.warning("Temporal has a workflow for run %r, which is not in this journal", run_id[:80])
            return Standing(over=True)
        await self._expire(run_id)
        over = [wait.what for wait in await self._kernel.query(queries.waits_of, run_id) if wait.run is None]
        async with turn(self._kernel, run_id) as run:
            if with_a_caller(self._kernel, run.state):
                return Standing(over=True)
            if run.state.status == "running" or (over and run.state.status == "waiting"):
                if (home := run.state.home) not in (None, self._home):
                    return Standing(queue=f"{self._queue}@{home}")
                await self._move(run)
        if over and run.state.status == "waiting":
            async with self._kernel.transaction() as tx:
                queries.forget_waits(tx, run_id, over)
        return await self._standing(run.state)

    async def _expire(self, run_id: str) -> None:
        now = self._kernel.clock.stamp()
        waits = await self._kernel.query(queries.waits_of, run_id)
        for holder in {wait.run for wait in waits if wait.run and wait.until and wait.until <= now}:
            with suppress(WriteConflict):
                run = await Run.load(self._kernel, holder)
                await approvals.lapse(run, self._project.flow_of(run.state))

    async def _move(self, run: Run) -> None:
        info = activity.info()
        try:
            flow = self._project.flow_of(run.state)
            began = info.started_time.isoformat(timespec="microseconds")
            LEASE.set(WorkerLease(began, self._home if flow.local else None, self._draining))
            await advance(run, flow, self._deps)
        except StoreError:
            raise
        except Exception as error:
            if info.attempt < TRIES_WITH_SETUP:
                raise
            # Whoever waits for it would otherwise wait for ever.
            if (fresh := await Run.load(self._kernel, run.id)).head == run.head:
                said = to_text(format_error(error)).rstrip(".")
                reason = f"No worker can continue it: {said}. Fix that, then resume it."
                await fresh.stop(Stop("off", reason, cause="setup"))
            run.state = fresh.state

    async def _standing(self, state: State) -> Standing:
        if state.status != "waiting":
            return Standing(over=state.status != "running" or with_a_caller(self._kernel, state))
        waits = await self._kernel.query(queries.waits_of, state.run)
        if any(wait.run is None for wait in waits):
            return Standing()
        return Standing(parked=True, until=min((wait.until for wait in waits if wait.until), default=None))


async def _beat() -> None:
    timeout = activity.info().heartbeat_timeout
    assert timeout is not None
    while True:
        await asyncio.sleep(timeout.total_seconds() / BEATS)
        activity.heartbeat()
