"""Telling Temporal which runs can go on. The journal is the truth, so a lost signal is only sent again."""

import asyncio
from typing import Any

from checkrein.audit.doctor import Checkup
from checkrein.core.actors import Actor
from checkrein.core.errors import CheckreinError, ConfigError
from checkrein.core.state import State
from checkrein.flows.project import Project
from checkrein.journal.bootstrap import is_postgres
from checkrein.kernel import starts
from checkrein.kernel.leases import for_workers, with_a_worker
from checkrein.worker import maintenance
from checkrein.worker.dispatcher import Dispatcher
from checkrein.worker.temporal.connection import TemporalConnection

TAKEN_UP_IN = 15
"""Seconds, after which whoever waits is told that no worker has come."""


class TemporalDispatcher(Dispatcher):
    """Leaves runs to Temporal's workers, and follows them in the journal."""

    here = False

    def __init__(self, project: Project) -> None:
        super().__init__(project)
        self.link = TemporalConnection(self._kernel)
        if not is_postgres(self._kernel.database_url or ""):
            raise ConfigError("Temporal's workers share one journal, so CHECKREIN_DB must be a postgresql:// URL")

    async def changed(self, state: State) -> None:
        top = state.lineage[0][0] if state.lineage else state.run
        if state.has_waited or state.lineage:
            try:
                await self.link.wake(top)
            except ConfigError as error:
                maintenance.report(self._kernel, f"run {top} is on record, and a worker will find it later", error)

    async def started(self, state: State, deps: Any, *, wait: bool) -> State:
        if wait and state.status in ("off", "limit") and not state.pruned:
            return await self.resume(state.run, state.actor, deps)
        if state.queued:
            await self.changed(state)
        return await self.follow(state) if wait else state

    async def resume(self, run: str, actor: Actor, deps: Any) -> State:
        kernel, flow_of = self._kernel, self._project.flow_of
        if not for_workers(kernel, (await starts.top_of(kernel, run, actor)).state):
            state = (await starts.resume(kernel, flow_of, run, actor, deps)).state
            if not with_a_worker(state):
                return state
        state = (await starts.requeue(kernel, flow_of, run, actor)).state
        if state.queued:
            await self.changed(state)
        elif state.status == "running":
            # Nothing in the journal asks for it, so this signal must not be lost in silence.
            await self.link.wake(state.run)
        return await self.follow(state)

    async def follow(self, state: State) -> State:
        def complain() -> None:
            if state.queued:
                where = f" on the machine whose .checkrein/home holds {state.home}" if state.home else ""
                maintenance.LOG.warning("run %s waits for a worker; is checkrein worker running%s?", state.run, where)

        timer = asyncio.get_running_loop().call_later(TAKEN_UP_IN, complain)
        try:
            return await super().follow(state)
        finally:
            timer.cancel()

    async def work(self, deps: Any, stop: asyncio.Event | None = None) -> None:
        from checkrein.worker.temporal.worker import work

        await work(self.link, self._project, deps, stop or asyncio.Event())

    async def examine(self) -> list[Checkup]:
        link = self.link
        try:
            await link.client()
            workers = await link.workers()
        except CheckreinError as error:
            return [Checkup(check="temporal", status="problem", message=str(error))]
        where = f"{link.address}, namespace {link.config.namespace}, task queue {link.queue}"
        if not workers:
            return [
                Checkup(check="temporal", status="note", message=f"{where}; it has no worker: run checkrein worker")
            ]
        return [Checkup(check="temporal", message=f"{where}; workers seen lately: {workers}")]

    async def close(self) -> None:
        self.link.close()
