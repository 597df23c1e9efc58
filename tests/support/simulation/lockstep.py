"""An event loop on which a history takes the same course every time, however busy the machine is.

Work still runs on other threads, but the loop stands still until it is done. Time passes only when all tasks sleep.
"""

import asyncio
import selectors
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from random import Random
from unittest.mock import patch

from checkrein.core.threads import ThreadPool
from checkrein.flows.guard import functions
from checkrein.kernel import retries


class _Selector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout or 0
        return super().select(0)


class _Executor(ThreadPoolExecutor):
    def submit(self, *args, **named):
        wait([future := super().submit(*args, **named)])
        return future


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(selector := _Selector())
        self.time = lambda: selector.now
        self.set_default_executor(_Executor())


def run_in_lockstep(coroutine):
    """It must wait for no other process, since a timeout would come at once."""
    submit = ThreadPool.submit

    def submit_and_wait(pool, job):
        def watched():
            try:
                job()
            finally:
                done.set()

        done = threading.Event()
        submit(pool, watched)
        done.wait()

    with (
        patch.object(ThreadPool, "submit", submit_and_wait),
        patch.object(functions, "background_loop", asyncio.get_running_loop),
        patch.object(retries, "random", Random(0)),
        asyncio.Runner(loop_factory=_Loop) as runner,
    ):
        return runner.run(coroutine)
