"""Follows a conversation's replies as they are written, here or in another process, and gives each as events."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from dataclasses import replace
from typing import Any

from checkrein.core.chat import ApprovalEvent, ChatEvent, ChatResult, EndEvent, ResultEvent, TextEvent
from checkrein.core.errors import StoreError
from checkrein.core.status import Stop
from checkrein.flows.agent.transcript import Transcript
from checkrein.flows.chat.conversation import Conversation
from checkrein.flows.chat.log import ChatLog, Draft, Reply, approval_event, call_id
from checkrein.journal import queries
from checkrein.kernel.run import child_id
from checkrein.worker import maintenance
from checkrein.worker.dispatcher import FIRST_LOOK, LOOKS_EVERY, Dispatcher

LOOKS_WHILE_WRITING = 1
"""Seconds between two looks for a stop from another process, while this one writes the reply."""
_FOR_THE_ACTOR = {
    "done": "The reply is complete.",
    "waiting": "The reply waits for something else to happen.",
    "cancelled": "The reply was stopped.",
    "expired": "The conversation has ended.",
    "limit": "A limit was reached, so there is no reply.",
    "off": "The assistant is not available now.",
}
_NO_REPLY = "The assistant could not answer."


class Follower:
    """One reader of a conversation. The work goes on without it, and it takes up work that nobody does."""

    def __init__(self, conversation: Conversation, dispatch: Dispatcher, log: ChatLog, *, details: bool) -> None:
        self._conversation, self._dispatch, self.log, self._details = conversation, dispatch, log, details
        self._kernel = conversation.project.kernel
        self._task: asyncio.Task[Stop | None] | None = None
        self._pause, self._next_look = FIRST_LOOK, time.monotonic() + FIRST_LOOK
        self._tried: object = None
        self._draft: Draft | None = None
        self._shown: list[str] = []
        self._pieces = 0

    def do(self, work: Coroutine[Any, Any, Stop | None]) -> asyncio.Task[Stop | None]:
        def report(task: asyncio.Task[Stop | None]) -> None:
            # Once a reply has begun, its reader may have gone.
            if not task.cancelled() and isinstance(error := task.exception(), Exception) and self.log.busy:
                maintenance.report(self._kernel, f"run {self.log.run} cannot go on", error)

        self._task = self._dispatch.detach(work)
        self._task.add_done_callback(report)
        self._next_look = time.monotonic() + (LOOKS_WHILE_WRITING if self._dispatch.here else FIRST_LOOK)
        return self._task

    async def deliver(self, work: Coroutine[Any, Any, Stop | None], key: str) -> Reply | Stop | None:
        """Do the work of a message until that is on record. Gives its reply, a refusal, or None to try again."""
        task = self.do(work)
        await self._until(lambda: key in self.log.by_key or task.done())
        if key not in self.log.by_key:
            return task.result()
        if not self._dispatch.here:
            await self.go_on()
        return self.log.by_key[key]

    async def go_on(self) -> None:
        """Have the run advanced, after an act of its actor's."""
        if self._dispatch.here:
            self.do(self._resume())
        else:
            await self._dispatch.changed(self.log.state)

    async def _resume(self) -> None:
        await self._dispatch.resume(self.log.run, self._conversation.actor, self._conversation.deps)

    async def until_free(self) -> None:
        await self._until(lambda: not self.log.busy)

    async def _until(self, happened: Callable[[], object]) -> None:
        with self.log.changes() as changed:
            while not happened():
                await self._wait(changed)

    async def _wait(self, changed: asyncio.Event) -> None:
        """Until there may be something new. Raises what the work raised."""
        if (task := self._task) and task.done():
            self._task, self._next_look = None, time.monotonic() + self._pause
            if task.cancelled():
                raise StoreError(f"run {self.log.run} was interrupted, as the harness was closed; follow it again")
            task.result()
            return

        def wake(_: object) -> None:
            changed.set()

        timer = asyncio.get_running_loop().call_later(self._next_look - time.monotonic(), changed.set)
        if task:
            task.add_done_callback(wake)
        try:
            await changed.wait()
        finally:
            timer.cancel()
            if task:
                task.remove_done_callback(wake)
        changed.clear()
        if time.monotonic() >= self._next_look:
            await self._look()

    async def _look(self) -> None:
        log, writing = self.log, self._task is not None and self._dispatch.here
        if log.seq:
            await self._conversation.read_on(log)
        if self._task is None and self._dispatch.here and (owed := await self._owed()) not in (None, self._tried):
            self._tried = owed
            await self.go_on()
            return
        self._pause = min(self._pause * 1.5, LOOKS_EVERY)
        self._next_look = time.monotonic() + (LOOKS_WHILE_WRITING if writing else self._pause)

    async def _owed(self) -> object:
        """What a process should take the run up for, if none has."""
        log, now = self.log, self._kernel.clock.stamp()
        if log.closed or self._kernel.journal.locks.held(log.run):
            return None
        if log.busy or log.state.status == "running":
            return time.monotonic()
        waits = await self._kernel.query(queries.waits_of, log.run)
        over = [wait.what for wait in waits if wait.run is None or (wait.until and wait.until <= now)]
        return (log.seq, over) if over else None

    async def events(self, first: int, last: int, *, repeat: bool = False) -> AsyncGenerator[ChatEvent, None]:
        """Those of the replies with these numbers, as one reply. There are none if the first will never come."""
        log = self.log
        with log.changes() as changed:
            while len(log.replies) < first and log.state.status in ("waiting", "running") and not log.closed:
                await self._wait(changed)
            for number in range(first, last + 1):
                if number > len(replies := log.replies):
                    return
                reply, seen = replies[number - 1], 0
                while True:
                    with log.lock:
                        result, new, seen = reply.result, list(self._news(reply, seen)), len(reply.events)
                    for event in new:
                        yield event
                    if result:
                        break
                    if log.state.pruned:
                        raise StoreError(f"run {log.run} was pruned")
                    await self._wait(changed)
        assert result is not None
        if self._task and not log.busy:
            # The run's lock is then free for the next message.
            await asyncio.wait([self._task])
        below = await self.approvals_below() if log.replies[-1:] == [reply] else []
        for approval in below:
            yield approval
        yield self.end(replace(result, repeat=repeat, pending=[*result.pending, *below]))

    def _news(self, reply: Reply, seen: int) -> Iterator[ChatEvent]:
        """What was shown of a draft is completed by the text on record, or else withdrawn."""
        for event in reply.events[seen:]:
            if isinstance(event, TextEvent) and self._draft:
                shown = "".join(self._shown)
                if event.part == self._draft.part and event.text.startswith(shown):
                    self._draft = None
                    if rest := event.text[len(shown) :]:
                        yield replace(event, text=rest)
                    continue
                again = event.part == self._draft.part
                yield from self._withdraw()
                event = replace(event, part=f"{event.part}b") if again else event
            yield self.redacted(event)
        draft = None if reply.result else self.log.draft
        if draft is not self._draft:
            yield from self._withdraw()
            self._draft, self._shown, self._pieces = draft, [], 0
        if draft and (text := "".join(draft.pieces[self._pieces :])):
            self._shown.append(text)
            self._pieces = len(draft.pieces)
            yield TextEvent(part=draft.part, text=text)

    def _withdraw(self) -> Iterator[TextEvent]:
        if draft := self._draft:
            self._draft = None
            yield TextEvent(part=draft.part, text="", withdrawn=True)

    async def approvals_below(self) -> list[ApprovalEvent]:
        """Those of the agents that it handed a goal to, each under the call that did so."""
        found, top = [], self.log.run
        for run, approval in await self._conversation.approvals_below(self.log):
            if not run.state.lineage:
                continue
            child = run.state.lineage[1][0] if len(run.state.lineage) > 1 else run.id
            keys = (key for key in Transcript.of(self.log.state).items if child_id(self._kernel, top, key) == child)
            if key := next(keys, None):
                found.append(approval_event(run.state, approval, call_id(top, key)))
        return found

    def redacted(self, event: ChatEvent) -> ChatEvent:
        return replace(event, value=None) if isinstance(event, ResultEvent) and not self._details else event

    def end(self, result: ChatResult) -> EndEvent:
        """A run's own reason may quote an approver, a gate's findings or a provider's error."""
        if not self._details:
            result = replace(result, reason=_FOR_THE_ACTOR.get(result.status, _NO_REPLY))
        return EndEvent(result=result)
