"""What the verbs need from whoever advances runs."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from typing import Any, ClassVar, TypeVar

from checkrein.audit.doctor import Checkup
from checkrein.core.actors import Actor
from checkrein.core.state import State
from checkrein.flows.project import Project
from checkrein.journal.store import reading
from checkrein.kernel.progress import WATCHER
from checkrein.kernel.threads import detached

T = TypeVar("T")
FIRST_LOOK, LOOKS_EVERY = 0.005, 0.25
"""In seconds."""


class Dispatcher(ABC):
    """Gets runs advanced: in this process, or by Temporal's workers."""

    here: ClassVar[bool]
    """Whether a caller who waits for a run advances it too."""

    def __init__(self, project: Project) -> None:
        self._project, self._kernel = project, project.kernel
        self._detached: set[asyncio.Task[Any]] = set()

    @abstractmethod
    async def started(self, state: State, deps: Any, *, wait: bool) -> State:
        """After a start, a repeat of one or a message."""

    @abstractmethod
    async def resume(self, run: str, actor: Actor, deps: Any) -> State:
        """Returns once the run has ended or has to wait."""

    @abstractmethod
    async def changed(self, state: State) -> None:
        """After a person's act that may let a run go on, end it, or give it a time to wait for."""

    @abstractmethod
    async def work(self, deps: Any, stop: asyncio.Event | None = None) -> None:
        """Until it is cancelled, or until `stop` is set and nothing is under way."""

    @abstractmethod
    async def close(self) -> None: ...

    def detach(self, job: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Work that goes on when its caller has gone. A worker that drains waits for it, and `close` interrupts it."""
        self._detached.add(task := detached(job))
        task.add_done_callback(self._detached.discard)
        return task

    async def examine(self) -> list[Checkup]:
        return []

    async def follow(self, state: State) -> State:
        """Read on until the run has ended, has to wait or is interrupted."""
        journal, watcher, pause = await self._kernel.open(), WATCHER.get(), FIRST_LOOK
        alive = True
        while state.status == "running" and (alive or state.queued):
            # The lock is looked at before the read, which then has all that was written before its release.
            if alive := state.queued or journal.locks.held(state.run):
                await asyncio.sleep(pause := min(pause * 1.5, LOOKS_EVERY))
            rows = await self._kernel.read(journal.rows, state.run, len(state.events))
            with reading(state.run):
                for event in (events := [row.event() for row in rows]):
                    state.apply(event)
            if events and watcher:
                watcher(state, events)
        return state
