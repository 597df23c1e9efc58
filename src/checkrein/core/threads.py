"""Threads for blocking work, so that an event loop never waits for it."""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
Job = Callable[[], None]
IDLE_SECONDS = 5
_NAME = "checkrein-worker"


class ThreadPool:
    """Threads that start on demand and end when idle.

    Unlike the standard library's, they work in a forked child, and one that hangs keeps no process alive.
    """

    def __init__(self, most: float = float("inf")) -> None:
        self._most = most
        self._reset()

    def _reset(self) -> None:
        self._jobs, self._counting = SimpleQueue[Job](), threading.Lock()
        self._threads = self._free = 0
        self._process = os.getpid()

    def submit(self, job: Job) -> None:
        if self._process != os.getpid():
            self._reset()
        with self._counting:
            if self._free <= 0 and self._threads < self._most:
                threading.Thread(target=self._work, name=_NAME, daemon=True).start()
                self._threads += 1
            else:
                self._free -= 1
        self._jobs.put(job)

    async def run(self, function: Callable[[], T]) -> T:
        return await run_through(self.submit, function)

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=IDLE_SECONDS)()
            except Empty:
                with self._counting:
                    if self._free > 0:
                        self._free, self._threads = self._free - 1, self._threads - 1
                        return
            else:
                with self._counting:
                    self._free += 1


async def run_through(submit: Callable[[Job], None], function: Callable[[], T]) -> T:
    """Await a function on whichever thread `submit` hands it to."""
    loop, context = asyncio.get_running_loop(), copy_context()
    future: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def job() -> None:
        try:
            outcome: tuple[Any, BaseException | None] = context.run(function), None
        except BaseException as error:
            if not isinstance(error, Exception | SystemExit) and threading.current_thread().name != _NAME:
                raise  # Such as Ctrl-C, which the blocking method that lent its thread passes on.
            outcome = None, error
        with suppress(RuntimeError):  # The loop closed while the function ran.
            loop.call_soon_threadsafe(lambda: None if future.done() else future.set_result(outcome))

    submit(job)
    value, error = await future
    if error is not None:
        raise error
    return value  # type: ignore[no-any-return]
