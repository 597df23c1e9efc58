"""Threads for a user's blocking functions, which nothing can stop once they have begun."""

import asyncio
import logging
import os
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from checkrein.config.tools import ToolError
from checkrein.core.threads import ThreadPool

T = TypeVar("T")
MOST_THREADS = 256
"""For each function. More calls wait for a thread."""
MOST_HUNG = 32
LOG = logging.getLogger("checkrein")


class FunctionThreads:
    """The threads of one function, so that one which hangs starves no other."""

    def __init__(self, name: str) -> None:
        self._name, self._pool = name, ThreadPool(MOST_THREADS)
        self._running: set[object] = set()
        self._hung: set[object] = set()
        """Calls that were given up, and have not returned."""

    async def run(self, function: Callable[[], T]) -> T:
        if len(self._hung) >= MOST_HUNG:
            raise ToolError(f"it was not started, since {len(self._hung)} earlier calls of {self._name} still hang")
        call, given_up = object(), False

        def job() -> T:
            self._running.add(call)
            try:
                if given_up:
                    raise ToolError("it was abandoned before it began")
                return function()
            finally:
                self._running.discard(call)
                self._hung.discard(call)

        try:
            return await self._pool.run(job)
        except asyncio.CancelledError:
            given_up = True
            self._hung.add(call)
            if call not in self._running:
                self._hung.discard(call)
            elif (hung := len(self._hung)) in (1, MOST_HUNG):
                LOG.warning(
                    "%s was given up and is still running, since a blocking function cannot be stopped. "
                    "Calls of it that hang: %d; at %d, new ones fail until some return. "
                    "Give what it waits for a timeout, or make it async.",
                    *(self._name, hung, MOST_HUNG),
                )
            raise


def threads_of(module: str, name: str) -> FunctionThreads:
    return _threads(os.getpid(), module, name)


@cache
def _threads(_process: int, _module: str, name: str) -> FunctionThreads:
    return FunctionThreads(name)
