"""Work that a form starts, and that may take longer than a person waits for a page."""

import asyncio
import logging
from collections.abc import Coroutine
from contextvars import Context
from typing import Any

from fastapi import Request

from checkrein.console.access import kernel_of

LOG = logging.getLogger("checkrein")
WAIT_SECONDS = 3.0
"""Seconds for which the form waits, so that quick work shows its result at once."""
_UNDER_WAY: set[asyncio.Task[None]] = set()
"""The event loop holds a task only weakly."""


async def begin(request: Request, work: Coroutine[Any, Any, object]) -> None:
    """An error is raised while the form still waits, and logged after that."""
    waiting = True

    async def finish() -> None:
        try:
            await work
        except Exception as error:
            if waiting:
                raise
            LOG.error("work that a page started has failed: %s", kernel_of(request).secrets.scrub(str(error)))

    _UNDER_WAY.add(task := asyncio.create_task(finish(), context=Context()))
    task.add_done_callback(_UNDER_WAY.discard)
    try:
        await asyncio.wait([task], timeout=WAIT_SECONDS)
    finally:
        waiting = False
    if task.done():
        task.result()


def under_way() -> list[asyncio.Task[None]]:
    return [task for task in list(_UNDER_WAY) if task.get_loop() is asyncio.get_running_loop()]
