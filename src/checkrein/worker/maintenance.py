"""What a worker does by the clock, whoever advances the runs: expiry, retention and webhooks."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial

from checkrein.audit import retention
from checkrein.core.actors import CHECKREIN
from checkrein.core.errors import format_error
from checkrein.flows.chat.endings import end_idle
from checkrein.flows.project import Project
from checkrein.journal import outbox
from checkrein.kernel import sweep
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.threads import together
from checkrein.worker.webhook_delivery import send_due

SENDS_EVERY, SWEEPS_EVERY, PRUNES_EVERY, LONGEST_PAUSE = 0.5, 1, 3600, 60
"""In seconds."""
RESTS = 10
"""A job rests this many times as long as it kept the processor, so a large store cannot make it spin."""
ORPHANS_KEPT = timedelta(days=7)
"""A webhook that is not configured here may be in the newer configuration of another process."""
LOG = logging.getLogger("checkrein")
Job = Callable[[], Awaitable[None]]


async def keep_up(project: Project, stop: asyncio.Event) -> None:
    """Do the jobs until `stop` is set, then send what is still due. Any number of processes may do so at once."""
    kernel = project.kernel

    async def send(name: str) -> None:
        what, job = f"webhooks.{name}", partial(send_due, kernel, name)
        await every(kernel, SENDS_EVERY, what, job, stop)
        await _attempt(kernel, what, job)

    await together(
        [
            every(kernel, SWEEPS_EVERY, "expiry", partial(sweep.sweep, kernel, project.flow_of), stop),
            every(kernel, PRUNES_EVERY, "retention", partial(_prune, kernel), stop),
            *map(send, kernel.config.webhooks),
        ]
    )


async def _prune(kernel: Kernel) -> None:
    before = kernel.clock.stamp(-ORPHANS_KEPT)
    for name in (await kernel.query(outbox.backlog)).keys() - kernel.config.webhooks.keys():
        if dropped := await kernel.query(outbox.count_due, name, before):
            async with kernel.transaction() as tx:
                outbox.abandon(tx, name, before)
            LOG.warning("webhooks.%s is no longer configured; unsent messages dropped: %d", name, dropped)
    if kernel.config.audit.retention is not None:
        await retention.prune(kernel, CHECKREIN, None)
    else:
        await end_idle(kernel, None)


async def every(kernel: Kernel, seconds: float, what: str, job: Job, stop: asyncio.Event) -> None:
    """Repeat a job until `stop` is set. One that keeps failing is tried less and less often."""
    pause = seconds
    while not stop.is_set():
        began = time.thread_time()
        if await _attempt(kernel, what, job):
            # Other tasks' time counts too while the job waits, hence the upper bound.
            pause = max(seconds, min((time.thread_time() - began) * RESTS, seconds * RESTS))
        else:
            pause = max(seconds, min(pause * 2, LONGEST_PAUSE))
        with suppress(TimeoutError):
            async with asyncio.timeout(pause):
                await stop.wait()


async def _attempt(kernel: Kernel, what: str, job: Job) -> bool:
    try:
        await job()
    except Exception as error:
        report(kernel, f"{what} will be tried again", error)
        return False
    return True


def report(kernel: Kernel, what: str, error: Exception) -> None:
    LOG.error("%s: %s", what, kernel.secrets.scrub(format_error(error)))
