"""Sending the signals that were lost between a commit and Temporal. One too many does no harm."""

import time
from typing import NamedTuple

from checkrein.journal import queries
from checkrein.kernel.kernel import Kernel
from checkrein.worker.temporal.connection import TemporalConnection

LOOKS_EVERY, LONGEST_PAUSE = 5, 120
"""In seconds."""
AT_ONCE = 200


class RelayAttempt(NamedTuple):
    """When a run is next signalled, and the pause before that."""

    at: float
    pause: float


class SignalRelay:
    """Wakes the workflow of each run that the journal shows as due."""

    def __init__(self, link: TemporalConnection, kernel: Kernel) -> None:
        self._link, self._kernel = link, kernel
        self.every = min(LOOKS_EVERY, link.config.heartbeat.total_seconds() / 4)
        self._turns: dict[str, RelayAttempt] = {}
        self._under_way: list[str] | None = None

    async def look(self) -> None:
        kernel, now = self._kernel, time.monotonic()
        if self._under_way is None:
            # These have no workflow if the journal was used without Temporal, or if Temporal lost its own.
            self._under_way = await kernel.query(queries.interrupted, kernel.background_flows)
        due = await kernel.query(queries.due)
        # A run that has only just come due most likely has its signal on the way.
        turns = self._turns = {run: self._turns.get(run, RelayAttempt(now + self.every / 2, self.every)) for run in due}
        for run in sorted((run for run in turns if turns[run].at <= now), key=turns.__getitem__)[:AT_ONCE]:
            await self._send(run)
            turns[run] = RelayAttempt(now + (pause := min(turns[run].pause * 2, LONGEST_PAUSE)), pause)
        for run in self._under_way[:AT_ONCE]:
            await self._send(run)
        del self._under_way[:AT_ONCE]

    async def _send(self, run: str) -> None:
        if not await self._link.is_busy(run):
            await self._link.wake(run)
