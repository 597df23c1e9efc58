"""A Temporal worker, beside the maintenance jobs and the relay."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from temporalio.client import Client
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from checkrein.core.errors import ConfigError, StoreError
from checkrein.flows.project import Project
from checkrein.journal.file_locks import exclusive
from checkrein.kernel.threads import together
from checkrein.worker import maintenance
from checkrein.worker.temporal.activities import BEATS, Activities
from checkrein.worker.temporal.connection import ANSWERS_IN, TemporalConnection, Unreachable
from checkrein.worker.temporal.relay import SignalRelay
from checkrein.worker.temporal.workflow import RunWorkflow

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 10
"""In seconds."""
POLLS = PollerBehaviorSimpleMaximum(2)
"""Each open poll of a frozen worker is still given a task, which then has to time out."""
WORKFLOW_TASKS = 4
"""A task's time runs from when it is taken. A busy worker that took many would finish each one too late."""


async def work(link: TemporalConnection, project: Project, deps: Any, stop: asyncio.Event) -> None:
    drained = asyncio.Event()

    async def take_runs() -> None:
        if client := await _connect(link, stop):
            await _take_runs(link, client, project, deps, stop)
        drained.set()

    await together([take_runs(), maintenance.keep_up(project, drained)])


async def _connect(link: TemporalConnection, stop: asyncio.Event) -> Client | None:
    pause, said = FIRST_PAUSE, ""
    while not stop.is_set():
        try:
            client = await link.client()
        except Unreachable as error:
            if said != (said := str(error)):
                maintenance.LOG.warning("%s. The worker waits for it.", said)
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), pause := min(pause * 1.5, LONGEST_PAUSE))
        else:
            if said:
                maintenance.LOG.warning("Temporal at %s answers now.", link.address)
            return client
    return None


async def _take_runs(
    link: TemporalConnection, client: Client, project: Project, deps: Any, stop: asyncio.Event
) -> None:
    kernel, queue = project.kernel, link.queue
    home, relay = _home(kernel.folder), SignalRelay(link, kernel)
    activities = Activities(project, deps, queue, home, stop)
    worker_on = partial(
        Worker,
        client,
        activities=[activities.advance, activities.cancel],
        max_concurrent_activities=link.config.at_once,
        activity_task_poller_behavior=POLLS,
        workflow_task_poller_behavior=POLLS,
        graceful_shutdown_timeout=timedelta(days=365),
        # Left alone, the SDK holds a heartbeat back until four fifths of the time are gone.
        max_heartbeat_throttle_interval=link.config.heartbeat / BEATS,
    )

    async def serve(worker: Worker) -> None:
        running, stopping = asyncio.create_task(worker.run()), asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([running, stopping], return_when=asyncio.FIRST_COMPLETED)
            await worker.shutdown()
            await asyncio.shield(running)
        except asyncio.CancelledError:
            activities.interrupt()
            # A server that is away cannot be told, and finds out by the heartbeat.
            with suppress(TimeoutError):
                await asyncio.wait_for(worker.shutdown(), ANSWERS_IN)
            running.cancel()
            raise
        except RuntimeError as error:
            said = kernel.secrets.scrub(str(error.__cause__ or error))
            raise ConfigError(f"Temporal at {link.address} gives this worker no runs: {said}") from None
        finally:
            stopping.cancel()

    with ThreadPoolExecutor(1) as thread:
        # With no cache, a parked run takes no memory here, and a dead worker holds up no workflow.
        shared = worker_on(
            task_queue=queue,
            workflows=[RunWorkflow],
            max_cached_workflows=0,
            workflow_task_executor=thread,
            max_concurrent_workflow_tasks=WORKFLOW_TASKS,
        )
        relaying = maintenance.every(kernel, relay.every, "signalling runs that are due", relay.look, stop)
        await together([serve(shared), serve(worker_on(task_queue=f"{queue}@{home}")), relaying])


def _home(folder: Path) -> str:
    """It goes with the state folder, as the worktrees and the browser's sign-ins do."""
    try:
        with exclusive(folder / "home.lock"):
            if not (file := folder / "home").exists() or not file.read_bytes().strip():
                file.write_text(os.urandom(6).hex())
            return file.read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise StoreError(f"{folder / 'home'} cannot be written: {error.strerror}") from None
