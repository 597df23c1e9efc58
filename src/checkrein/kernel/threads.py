"""Between blocking code and the event loop.

A blocking verb runs on one background loop, and the user's own blocking functions are handed back
to the thread that called it, where their connections and transactions live.
"""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache, wraps
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

from checkrein.core.errors import InputError
from checkrein.core.forks import ProcessLock
from checkrein.core.threads import Job, ThreadPool

P = ParamSpec("P")
T = TypeVar("T")

_CALLER: ContextVar[SimpleQueue[Job | None] | None] = ContextVar("caller", default=None)
_LOOP_THREAD = "checkrein-loop"
_STARTING = ProcessLock()
_THREADS = ThreadPool()
"""It has no limit, so that functions that hang starve no others."""


async def call_blocking(function: Callable[[], T]) -> T:
    """Run a blocking function without holding up the loop."""
    return await _THREADS.run(function)


def blocked_caller() -> SimpleQueue[Job | None] | None:
    """Takes jobs for the thread that called this verb's blocking twin, if one did."""
    return _CALLER.get()


def detached(job: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """A task that may outlast its caller, and so hands no blocking function back to that caller's thread."""
    context = copy_context()
    context.run(_CALLER.set, None)
    return asyncio.get_running_loop().create_task(job, context=context)


async def together(jobs: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run side by side. If one raises, the others are cancelled and waited for, and its error goes on as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in jobs]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
    return [task.result() for task in tasks]


@cache
def _loop(_process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:
            # These two end a loop as well as their task, and every later verb would wait for ever.
            with suppress(KeyboardInterrupt, SystemExit):
                loop.run_forever()

    threading.Thread(target=serve, name=_LOOP_THREAD, daemon=True).start()
    return loop


def background_loop() -> asyncio.AbstractEventLoop:
    with _STARTING:
        return _loop(os.getpid())


def is_background_loop() -> bool:
    """Whether the caller runs on it."""
    return threading.current_thread().name == _LOOP_THREAD


async def on_loop(loop: asyncio.AbstractEventLoop, job: Coroutine[Any, Any, T]) -> T:
    """Await a job on another thread's loop. A cancellation reaches it there."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(job, loop))


def blocking(verb: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """A verb's blocking twin."""

    @wraps(verb)
    def twin(*args: P.args, **kwargs: P.kwargs) -> T:
        if is_background_loop():
            raise InputError(f"inside an async function, await {verb.__name__} instead of calling {verb.__name__}_sync")
        loop = background_loop()
        jobs: SimpleQueue[Job | None] = SimpleQueue()
        tasks: list[asyncio.Task[T]] = []
        coroutine = verb(*args, **kwargs)

        def start() -> None:
            _CALLER.set(jobs)
            tasks.append(loop.create_task(coroutine))
            tasks[0].add_done_callback(lambda _: jobs.put(None))

        loop.call_soon_threadsafe(start)
        try:
            while (job := jobs.get()) is not None:
                job()
        except BaseException:
            loop.call_soon_threadsafe(lambda: tasks[0].cancel())
            while not (tasks and tasks[0].done()) and jobs.get() is not None:
                pass
            raise
        return tasks[0].result()

    twin.__name__ = f"{verb.__name__}_sync"
    return twin
