"""On one machine: runs are taken up in this process, and the journal says which are due."""

import asyncio
import os
from contextvars import Context
from datetime import timedelta
from typing import Any, NamedTuple

from checkrein.core.actors import CHECKREIN, Actor
from checkrein.core.clock import format_duration
from checkrein.core.state import State
from checkrein.core.status import RESUMABLE
from checkrein.flows.project import Project
from checkrein.journal import queries
from checkrein.kernel import starts
from checkrein.kernel.threads import together
from checkrein.worker import maintenance
from checkrein.worker.dispatcher import Dispatcher

AT_ONCE = 32
LOOKS_EVERY = 0.25
"""In seconds."""
FIRST_PAUSE, LONGEST_PAUSE = timedelta(seconds=5), timedelta(hours=1)


class Backoff(NamedTuple):
    """How long a run that could not go on is left alone."""

    pause: timedelta
    until: str


class InProcessDispatcher(Dispatcher):
    """Advances runs as tasks on the caller's loop."""

    here = True

    def __init__(self, project: Project, *, short_lived: bool = False) -> None:
        """A `short_lived` process is about to end, and so must not take up a run that nobody waits for."""
        super().__init__(project)
        self._short_lived = short_lived
        self._tasks_by_process: dict[int, dict[str, asyncio.Task[None]]] = {}
        self._backoffs: dict[str, Backoff] = {}
        self._owed: set[str] = set()
        """Runs to resume if they are found interrupted: those under way at the start, and those that failed here."""

    @property
    def _tasks(self) -> dict[str, asyncio.Task[None]]:
        """Those of a forked child's parent never end here."""
        return self._tasks_by_process.setdefault(os.getpid(), {})

    async def started(self, state: State, deps: Any, *, wait: bool) -> State:
        if state.queued and not self._short_lived:
            self.take_up(state.run, deps)
        return state

    async def resume(self, run: str, actor: Actor, deps: Any) -> State:
        return (await starts.resume(self._kernel, self._project.flow_of, run, actor, deps)).state

    async def changed(self, state: State) -> None:
        """A worker finds it in the journal."""

    def take_up(self, run: str, deps: Any, waits: list[str] | None = None) -> None:
        """Advance it in the background. If there is no room, it stays due."""
        if run not in self._tasks and len(self._tasks) < AT_ONCE:
            # With the caller's context it would hand blocking functions back to a thread that has gone.
            task = asyncio.get_running_loop().create_task(self._advance(run, deps, waits or []), context=Context())
            self._tasks[run] = task
            task.add_done_callback(lambda _: self._tasks.pop(run))

    async def _advance(self, run: str, deps: Any, waits: list[str]) -> None:
        kernel = self._kernel
        try:
            resumed = await starts.resume(kernel, self._project.flow_of, run, CHECKREIN, deps)
            if resumed.live or resumed.state.status not in RESUMABLE:
                self._owed.discard(run)
                if waits:
                    async with kernel.transaction() as tx:
                        queries.forget_waits(tx, run, waits)
            self._backoffs.pop(run, None)
        except Exception as error:
            pause = min(self._backoffs[run].pause * 2, LONGEST_PAUSE) if run in self._backoffs else FIRST_PAUSE
            self._backoffs[run] = Backoff(pause, kernel.clock.stamp(pause))
            self._owed.add(run)
            maintenance.report(kernel, f"run {run} cannot go on, and is tried again in {format_duration(pause)}", error)

    async def work(self, deps: Any, stop: asyncio.Event | None = None) -> None:
        """Until it is cancelled, or until `stop` is set and the runs under way have ended or have to wait.

        A run that another process starts later and is interrupted in is left alone: a person may have stopped it.
        """
        drained = asyncio.Event()
        try:
            await together(
                [self._take_runs(deps, stop or asyncio.Event(), drained), maintenance.keep_up(self._project, drained)]
            )
            await self._drain()
        finally:
            await self.close()

    async def _take_runs(self, deps: Any, stop: asyncio.Event, drained: asyncio.Event) -> None:
        kernel, first = self._kernel, True

        async def look() -> None:
            nonlocal first
            owed, now = set(self._owed), kernel.clock.stamp()
            running = set(await kernel.query(queries.interrupted, kernel.background_flows) if first or owed else ())
            self._owed, first = running if first else self._owed - (owed - running), False
            due: dict[str, list[str]] = await kernel.query(queries.due)
            due = {run: list[str]() for run in sorted(self._owed)} | due
            self._backoffs = {run: s for run, s in self._backoffs.items() if run in due or run in self._tasks}
            for run, waits in due.items():
                if len(self._tasks) >= AT_ONCE:
                    break
                resting = run in self._backoffs and self._backoffs[run].until > now
                if not (resting or run in self._tasks or kernel.journal.locks.held(run)):
                    self.take_up(run, deps, waits)

        await maintenance.every(kernel, LOOKS_EVERY, "looking for runs", look, stop)
        await self._drain()
        drained.set()

    async def _drain(self) -> None:
        while tasks := self._under_way():
            await asyncio.wait(tasks)

    def _under_way(self) -> list[asyncio.Task[None]]:
        loop = asyncio.get_running_loop()
        return [
            task for task in (*self._tasks.values(), *self._detached) if task.get_loop() is loop and not task.done()
        ]

    async def close(self) -> None:
        """What is under way is interrupted, and can be resumed."""
        if tasks := self._under_way():
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
