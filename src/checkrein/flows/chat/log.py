"""A conversation as its actor may see it, worked out from the events that are on record."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from checkrein.core.actors import REQUESTER
from checkrein.core.chat import ApprovalEvent, CallEvent, CallOutcome, ChatEvent, ChatResult, ResultEvent, TextEvent
from checkrein.core.events import (
    Acted,
    Answered,
    Approved,
    Event,
    Halted,
    Held,
    Pruned,
    Rejected,
    Resumed,
    Returned,
    Ruled,
    Started,
    Stopped,
    Suspended,
    Told,
    Undoing,
)
from checkrein.core.forks import ProcessLock
from checkrein.core.money import to_usd
from checkrein.core.recent import Recent
from checkrein.core.results import CallSummary
from checkrein.core.state import ApprovalState, State
from checkrein.core.status import Status
from checkrein.core.values import dumps
from checkrein.flows.agent.deferral import awaits_actor
from checkrein.flows.agent.events import READY, STOPPED, ChatInput, Replied
from checkrein.flows.agent.transcript import REQUEST, ProposedCall, Transcript
from checkrein.kernel.kernel import CHATS_KEPT, Kernel

_OUTCOMES: dict[str, CallOutcome] = {
    "ok": "done",
    "confirmed": "done",
    "timeout": "unknown",
    "rejected": "rejected",
    "needs_info": "rejected",
    "dropped": "withdrawn",
    "expired": "expired",
}


@dataclass(slots=True, eq=False)
class Reply:
    """What the agent said and did after a message, a confirmation or a call's late outcome."""

    number: int
    at: str
    first_turn: int
    message: Started | Told | None = None
    events: list[ChatEvent] = field(default_factory=list)
    calls: dict[str, ProposedCall] = field(default_factory=dict)
    result: ChatResult | None = None

    @property
    def text(self) -> str:
        return "\n\n".join(event.text for event in self.events if isinstance(event, TextEvent))


@dataclass(slots=True, eq=False)
class Draft:
    """Text that the model is writing, or has written, and that is not part of a reply yet."""

    part: str
    pieces: list[str] = field(default_factory=list)


class ChatLog:
    """One conversation's replies. It is told of this process's commits, and can be given those of any other."""

    def __init__(self, run: str) -> None:
        self.run = run
        self.abort: Callable[[], None] | None = None
        self.lock = ProcessLock()
        """Held while it changes, since followers may be on other threads' loops."""
        self._followers: set[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = set()
        self._reset()

    def _reset(self) -> None:
        self.state, self.seq = State(self.run), 0
        self.replies: list[Reply] = []
        self.by_key: dict[str, Reply] = {}
        """The reply to each message, by its blinded key."""
        self.by_answer: dict[str, Reply] = {}
        """The reply that followed the actor's answer to each confirmation."""
        self.draft: Draft | None = None
        self.closed = False
        """Whether it was cancelled, undone or pruned."""
        self._answer: TextEvent | None = None
        """The model's final answer, until it has passed its gates."""
        self._halted = False

    @property
    def busy(self) -> bool:
        """Whether a reply is being written, or is owed."""
        return bool(self.replies) and self.replies[-1].result is None

    def has_answer(self, approval: str, *, yes: bool) -> bool:
        """Whether the actor has given this answer to that confirmation, and is not asked again."""
        if approval not in self.by_answer or awaits_actor(held := self.state.approvals[approval]):
            return False
        theirs = [answer for answer in held.answers if answer.by.is_same(self.state.actor)]
        return isinstance(theirs[-1], Approved) == yes

    def has_ended(self, idle_since: str) -> bool:
        return self.closed or is_idle(self.state, idle_since)

    def committed(self, events: Sequence[Event], until: int) -> None:
        self.add(events[self.seq : until])

    def add(self, events: Sequence[Event]) -> None:
        """Those that it already has are passed over."""
        with self.lock:
            if not (new := [event for event in events if event.seq > self.seq]):
                return
            if any(isinstance(event, Pruned) for event in new):
                self._reset()
                self.closed = self.state.pruned = True
            for event in () if self.state.pruned else new:
                self.state.apply(event)
                self._apply(event, Transcript.of(self.state))
            self.seq = new[-1].seq
        self._wake()

    def wrote(self, call: int, text: str) -> None:
        with self.lock:
            if self._halted or not self.busy:
                return
            if self.draft is None or self.draft.part != self._part(call):
                self.draft = Draft(self._part(call))
            self.draft.pieces.append(text)
        self._wake()

    @contextmanager
    def changes(self) -> Iterator[asyncio.Event]:
        """An event that is set whenever there is something new."""
        self._followers.add(follower := (asyncio.get_running_loop(), asyncio.Event()))
        try:
            yield follower[1]
        finally:
            self._followers.discard(follower)

    def _wake(self) -> None:
        for loop, changed in self._followers.copy():
            if loop is asyncio.get_running_loop():
                changed.set()
            else:
                with suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(changed.set)

    def _apply(self, event: Event, transcript: Transcript) -> None:
        match event:
            case Started() | Told(about="message"):
                self._message(event)
            case Resumed():
                self._reply()
            case Answered() if transcript.turns and transcript.turns[-1].answered is event:
                self._said(event)
            case Answered() if self.draft and self.draft.part == self._part(event.call):
                self.draft = None
            case Told():
                self.draft = self._answer = None
                self._reply()
            case Ruled() if (item := transcript.items.get(event.proposal)) and item.entry:
                if len(self.state.proposal(item.key).rulings) == 1:
                    self._show(item, CallEvent(call=self._call(item.key), tool=item.call.tool, args=item.proposed))
            case Held() | Approved() | Rejected():
                self._approval(event, transcript)
            case Suspended() if approval := self.state.proposal(event.request).approval:
                self._show_approval(transcript.items[event.proposal], approval)
            case Acted() | Returned() if (item := transcript.items.get(event.proposal)) and item.entry:
                self._show(item, self._result(item, event))
            case Halted():
                self._halt()
            case Undoing():
                self.closed = True
            case Replied() if transcript.untold and event.cause != STOPPED:
                # An outcome came meanwhile, and the model speaks of it within the same reply.
                self._settle_answer(event.status)
            case Replied():
                self._end(event.status, event.reason, event.cause, event.output)
            case Stopped():
                self._stopped(event)

    def _reply(self) -> Reply:
        if not self.busy:
            turns = len(Transcript.of(self.state).turns)
            self.replies.append(Reply(len(self.replies) + 1, self.state.events[-1].at, turns))
        return self.replies[-1]

    def _message(self, event: Started | Told) -> None:
        if self.busy and self.replies[-1].message:
            self._end("interrupted", "Its process stopped, and another message came.", None, None)
        self.draft, self._answer, self._halted = None, None, False
        reply = self.by_key[event.view(ChatInput).key] = self._reply()
        reply.message = event

    def _said(self, answered: Answered) -> None:
        part = self._part(answered.call)
        if answered.has_value and not self._halted:
            value = answered.value
            self._answer = TextEvent(part=part, text=value if isinstance(value, str) else dumps(value))
            return
        if answered.outcome == "ok" and answered.text and answered.text.strip() and not self._halted:
            self._reply().events.append(TextEvent(part=part, text=answered.text))
        self.draft = None

    def _approval(self, event: Held | Approved | Rejected, transcript: Transcript) -> None:
        approval = self.state.approvals[event.approval]
        if (item := transcript.call_of(approval.proposal)) is None or item.end:
            return
        theirs = not isinstance(event, Held) and event.by.is_same(self.state.actor)
        if theirs:
            self.by_answer[approval.id] = self._reply()
        if approval.status == "open" and (theirs or isinstance(event, Held) or awaits_actor(approval)):
            self._show_approval(item, approval)

    def _show_approval(self, item: ProposedCall, approval: ApprovalState) -> None:
        card = approval_event(self.state, approval, self._call(item.key))
        if not item.held or card not in self._reply().events:
            self._show(item, card)

    def _result(self, item: ProposedCall, event: Acted | Returned) -> ResultEvent:
        status, approval = _OUTCOMES.get(event.outcome, "failed"), self.state.proposal(item.key).approval
        if approval and approval.status == "rejected" and approval.answers[-1].by.is_same(self.state.actor):
            status = "declined"
        value = event.value if event.has_value else event.problem
        args = self.state.proposal(item.key).edit.get("args", item.proposed)
        return ResultEvent(call=self._call(item.key), tool=item.call.tool, args=args, status=status, value=value)

    def _show(self, item: ProposedCall, event: ChatEvent) -> None:
        reply = self._reply()
        reply.calls[item.key] = item
        reply.events.append(event)

    def _halt(self) -> None:
        self.draft, self._answer, self._halted = None, None, True
        if abort := self.abort:
            abort()

    def _stopped(self, stopped: Stopped) -> None:
        if stopped.status in ("rejected", "undone") or (stopped.status == "cancelled" and stopped.cause != STOPPED):
            self.closed = True
            self._halt()
        self.closed |= stopped.status == "expired"
        if stopped.cause == READY:
            self._reply()
        elif self.busy or (self.closed and self.replies[-1].result and self.replies[-1].result.approvals):
            self._end(stopped.status, stopped.reason, stopped.cause, stopped.output)

    def _settle_answer(self, status: Status) -> None:
        if status == "done" and self._answer:
            self._reply().events.append(self._answer)
        if status not in ("waiting", "off", "limit"):
            self._answer = None
        self.draft, self._halted = None, False

    def _end(self, status: Status, reason: str, cause: str | None, output: object) -> None:
        self._settle_answer(status)
        reply, state = self._reply(), self.state
        transcript, open_approvals = Transcript.of(state), state.open_approvals
        reply.result = ChatResult(
            run=self.run,
            name=state.name,
            status=status,
            reason=reason,
            cause=cause,
            output=output if status == "done" else None,
            approvals=[
                *(approval.id for approval in open_approvals),
                *(state.stopped.waits_for if state.stopped else ()),
            ],
            waits=state.waits,
            cost_usd=None if state.cost is None else to_usd(state.cost),
            tokens=state.tokens,
            actor=state.actor.id,
            tenant=state.actor.tenant,
            started=state.started.at,
            verified=status == "done" and cause == "verified",
            steps=len(transcript.turns) - reply.first_turn,
            history=[
                CallSummary(tool=entry["tool"], args=entry["args"], status=entry["status"])
                for item in reply.calls.values()
                if (entry := item.entry)
            ],
            parent=None,
            text=reply.text,
            reply=reply.number,
            pending=[
                approval_event(state, approval, self._call(item.key))
                for approval in open_approvals
                if (item := transcript.call_of(approval.proposal))
            ],
        )

    def _part(self, call: int) -> str:
        return f"{self.run}-t{call}"

    def _call(self, key: str) -> str:
        return call_id(self.run, key)


class ChatLogs:
    """The logs of the conversations that this process has used lately."""

    def __init__(self, kernel: Kernel) -> None:
        self._listeners, self._kept, self._lock = kernel.listeners, Recent[ChatLog](CHATS_KEPT), ProcessLock()

    def of(self, run: str) -> ChatLog:
        with self._lock:
            if not isinstance(log := self._listeners.get(run), ChatLog):
                log = self._listeners[run] = ChatLog(run)
        self._kept.keep(run, log, log.state.weight)
        return log


def message_id(run: str, reply: int, role: str) -> str:
    return f"{run}-{role[0]}{reply}"


def call_id(run: str, key: str) -> str:
    return f"{run}-c{key}"


def approval_event(state: State, approval: ApprovalState, call: str) -> ApprovalEvent:
    """Without the rules' reasons, a preview that was written for an approver alone, or the values of a request."""
    opened = approval.opened
    theirs = REQUESTER in opened.needs and not approval.edits
    withheld = approval.proposal.startswith(REQUEST)
    return ApprovalEvent(
        approval=approval.id,
        call=call,
        tool=opened.tool,
        args={} if withheld else state.proposal(approval.proposal).edit.get("args", opened.args),
        confirm=awaits_actor(approval),
        preview=opened.described.get("text") if theirs else None,
        expires=opened.expires,
    )


def is_idle(state: State, since: str) -> bool:
    """Whether nothing has happened since that time, and the next move is the actor's."""
    if state.events[-1].at > since:
        return False
    if state.status != "waiting" or state.stopped is None:
        return True
    owed = state.stopped.cause == READY or state.waits or state.stopped.waits_for
    return not owed and all(map(awaits_actor, state.open_approvals))
