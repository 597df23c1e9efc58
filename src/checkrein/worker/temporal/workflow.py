"""One workflow for each run. It knows nothing of flows, so that new code can take up what old code parked."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, is_cancelled_exception

WORKFLOW, WAKE, ADVANCE, CANCEL = "checkrein.run", "wake", "checkrein.advance", "checkrein.cancel"
LONGEST_HISTORY = 100
"""A worker keeps no workflow in memory, and reads its history for each task."""
HOME_ANSWERS_IN = timedelta(minutes=5)
_RETRIES = RetryPolicy(initial_interval=timedelta(seconds=0.25), maximum_interval=timedelta(seconds=30))


@dataclass
class Job:
    """A workflow's input: the run to advance, and the timeout of its heartbeat."""

    run: str
    heartbeat_seconds: float


@dataclass
class Standing:
    """How a worker left a run."""

    over: bool = False
    """Only a person can make it go on, and doing so starts a new workflow."""
    parked: bool = False
    until: str | None = None
    queue: str | None = None
    """The queue of the one machine that can go on with it."""


@workflow.defn(name=WORKFLOW, sandboxed=False)
class RunWorkflow:
    """Histories that are under way are replayed against this: change it only behind `workflow.patched`."""

    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, job: Job) -> None:
        try:
            await self._attend(job)
        except (asyncio.CancelledError, ActivityError) as error:
            if is_cancelled_exception(error):
                await workflow.execute_activity(
                    CANCEL, job.run, start_to_close_timeout=timedelta(minutes=1), retry_policy=_RETRIES
                )
            raise

    async def _attend(self, job: Job) -> None:
        queue = None
        while queue or workflow.info().get_current_history_length() < LONGEST_HISTORY:
            self._woken = False
            standing = await self._advance(job, queue)
            if standing.over and not self._woken:
                return
            if standing.parked:
                left = standing.until and max(datetime.fromisoformat(standing.until) - workflow.now(), timedelta(0, 1))
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._woken, timeout=left or None)
            queue = standing.queue
        workflow.continue_as_new(job)

    async def _advance(self, job: Job, queue: str | None) -> Standing:
        try:
            standing: Standing = await workflow.execute_activity(
                ADVANCE,
                job.run,
                result_type=Standing,
                task_queue=queue,
                schedule_to_start_timeout=HOME_ANSWERS_IN if queue else None,
                start_to_close_timeout=timedelta(days=365),
                heartbeat_timeout=timedelta(seconds=job.heartbeat_seconds),
                retry_policy=_RETRIES,
            )
        except ActivityError as error:
            if queue is None or is_cancelled_exception(error):
                raise
            # Its machine is away. Any worker can see whether the run has been cancelled or has expired since.
            return Standing()
        return standing
