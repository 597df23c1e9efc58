"""A worker's shift on a run, where runs are handed out by Temporal rather than held by a lock."""

import asyncio
from contextvars import ContextVar
from typing import NamedTuple

from checkrein.core.state import State
from checkrein.core.status import Stop


class WorkerLease(NamedTuple):
    began: str
    """By the clock of the server that hands runs out, so the shifts of one run are in order on every machine."""
    home: str | None
    """This machine, for a run that holds something local."""
    draining: asyncio.Event

    @property
    def facts(self) -> dict[str, str]:
        return {"shift": self.began} | ({"home": self.home} if self.home else {})


LEASE: ContextVar[WorkerLease | None] = ContextVar("shift", default=None)
HANDED_OVER = Stop("running", "Another worker goes on with it.")


def for_workers(state: State) -> bool:
    """The rest need the caller's own objects or files, and so run in its process."""
    return state.started.facts["flow"] in ("decision", "agent", "team") and not state.undoing


def with_a_worker(state: State) -> bool:
    moves = (event.facts for event in reversed(state.events) if event.kind in ("started", "resumed"))
    return state.status == "running" and (state.queued or "shift" in next(moves))


def with_a_caller(state: State) -> bool:
    """Nothing tells whether that process is alive, so only a person may take the run from it."""
    return state.status == "running" and not for_workers(state) and not with_a_worker(state)
