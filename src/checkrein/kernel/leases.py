"""A worker's lease on a run, where runs are handed out by Temporal rather than held by a lock."""

import asyncio
from contextvars import ContextVar
from typing import NamedTuple

from checkrein.core.events import Resumed, Started
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.kernel.kernel import Kernel


class WorkerLease(NamedTuple):
    """One worker's turn at a run."""

    began: str
    """By the clock of the server that hands runs out, so the leases of one run are in order on every machine."""
    home: str | None
    """This machine, for a run that holds something local."""
    draining: asyncio.Event


LEASE: ContextVar[WorkerLease | None] = ContextVar("lease", default=None)
HANDED_OVER = Stop("running", "Another worker continues it.")


def for_workers(kernel: Kernel, state: State) -> bool:
    """The rest need the caller's own objects or files, and so run in its process."""
    return kernel.traits_of(state).background and not state.undoing


def with_a_worker(state: State) -> bool:
    moves = (event for event in reversed(state.events) if isinstance(event, Started | Resumed))
    return state.status == "running" and (state.queued or bool(next(moves).lease))


def with_a_caller(kernel: Kernel, state: State) -> bool:
    """Nothing tells whether that process is alive, so only a person may take the run from it."""
    return state.status == "running" and not for_workers(kernel, state) and not with_a_worker(state)
