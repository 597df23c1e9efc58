"""An agent's run as turns and calls. It follows the run's events, reading each of them once."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from checkrein.core.events import (
    Acted,
    Answered,
    Approved,
    Connected,
    Elapsed,
    Event,
    Folded,
    Halted,
    Rejected,
    Resumed,
    Returned,
    Ruled,
    Signalled,
    Started,
    Stopped,
    Suspended,
    Told,
)
from checkrein.core.money import Tokens
from checkrein.core.prompts import ToolCall
from checkrein.core.state import State
from checkrein.core.values import loads
from checkrein.flows.agent.events import CallDetails, ChildResult, Deferred, OutcomeTold, Replied
from checkrein.flows.call_history import CallEntry, CallHistory
from checkrein.policy.call_list import CallList

ANCESTORS = "ancestors"
"""The key under which a run keeps the transcripts of the runs above it."""
STEP = "step"
REQUEST = "request"
"""Begins the key of a request that left a toolset, or was about to."""
COUNTED = ("ok", "invalid", "cut_off")
"""The outcomes that make an answer a step."""
FILES_REFUSED = "files"
"""What the model is told about when the provider would not take the files of its last results."""
_FAILURES = ("off", "failed", "refused")


@dataclass(slots=True, eq=False)
class ProposedCall:
    """One call that the model proposed."""

    key: str
    call: ToolCall
    number: int
    """Its place among the calls that count towards the limit."""
    entry: CallEntry | None = None
    """Its entry in `run.calls`, once it has passed its contract and been ruled on."""
    proposed: Any = None
    """The arguments that were ruled on, before any edit."""
    seen: dict[str, Any] | None = None
    """What its toolset found that it would touch."""
    end: Acted | Returned | None = None
    """The `acted` or `returned` event that closed it."""
    deferred: Deferred | None = None
    """Set once a conversation has gone on without its outcome."""
    held: str | None = None
    """The key of the request for which it was last suspended."""
    held_at: Any = None
    """Where its toolset stood then."""

    def same_as(self, tool: str, args: Any, seen: dict[str, Any] | None) -> bool:
        """A reference means something only on its own page, so a toolset's mark counts before the arguments."""
        if seen and self.seen and "mark" in seen:
            return self.call.tool == tool and self.seen.get("mark") == seen["mark"]
        return (self.call.tool, self.proposed) == (tool, args)


@dataclass(slots=True, eq=False)
class Turn:
    """One answer of the model, and all that followed before the next."""

    attempts: list[Answered]
    items: list[ProposedCall]
    told: list[Told] = field(default_factory=list)

    @property
    def answered(self) -> Answered:
        return self.attempts[-1]

    @property
    def open(self) -> list[ProposedCall]:
        return [item for item in self.items if item.end is None and item.deferred is None]


@dataclass(slots=True)
class Usage:
    """What has been used since the goal, or since the person's last message."""

    steps: int = 0
    tool_calls: int = 0
    tokens: int = 0
    lost_tokens: int = 0
    """Of those, the extras of calls of unknown outcome."""
    time: timedelta = timedelta()
    verify_attempts: int = 0
    warned: bool = False
    first_turn: int = 0


class Transcript:
    """What the model and the harness have said and done in one run, with what that has used of the limits."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.turns: list[Turn] = []
        self.items: dict[str, ProposedCall] = {}
        self.requests: dict[str, ProposedCall] = {}
        self.requests_by_mark: dict[str, list[ProposedCall]] = {}
        self._senders: dict[str, ProposedCall] = {}
        self.history = CallHistory(state)
        self.told_first: list[Told] = []
        """What the model was told before its first turn."""
        self.untrusted = state.started.untrusted
        self.used = Usage()
        self.refused: list[ProposedCall] = []
        """Calls that a person rejected or edited, since their last message."""
        self.servers: dict[str, list[dict[str, Any]]] = {}
        self.folded: Folded | None = None
        self.page: ProposedCall | None = None
        """The last call that brought a page."""
        self.places: dict[str, Any] = {}
        """Where each toolset last stood."""
        self.obstacle: Acted | Returned | None = None
        self.request = state.started.goal
        """The goal, or the person's last message."""
        self.deferred: dict[str, ProposedCall] = {}
        """The calls that a conversation has gone on without, until they end."""
        self.untold: dict[str, ProposedCall] = {}
        """Those that have ended since, until the model is told."""
        self.replied: Replied | None = None
        """The end of the last reply, while the model has nothing new to answer."""
        self.halted = False
        self.left_out: frozenset[int] = frozenset()
        """A conversation's messages that were too much for the model's window, and would block every later one."""
        self.unsendable: frozenset[int] = frozenset()
        """Those that the model refused, or whose files its provider would not take; and results with such files."""
        self.failures = 0
        self.cut_offs = 0
        """How many answers in a row were cut off."""
        self.too_long: int | None = None
        """The bytes of the last prompt that the provider's window could not hold."""
        self.seen = 0
        self._since: str | None = state.started.at

    @classmethod
    def of(cls, state: State, until: int | None = None) -> "Transcript":
        """Up to date, or as it stood after the event numbered `until`."""
        known = state.derived.get(cls)
        if known is None or (until is not None and known.seen > until):
            known = state.derived[cls] = cls(state)
        assert isinstance(known, cls)
        return known.follow(until)

    def follow(self, until: int | None = None) -> "Transcript":
        for event in self.state.events[self.seen : until]:
            self.history.apply(event)
            self._apply(event)
            self.seen += 1
        return self

    @property
    def calls(self) -> CallList:
        return self.history.entries

    @property
    def step(self) -> str:
        """Names the next question. After a failure it is a new one, so that the model is asked afresh."""
        return f"{STEP} {len(self.turns) + 1}" + (f".{self.failures}" if self.failures else "")

    @property
    def final_answer(self) -> Answered | None:
        """The model's last answer, if it says that the work is done and has not been answered."""
        turn = self.turns[-1] if self.turns else None
        return turn.answered if turn and not turn.told and turn.answered.has_value else None

    @property
    def new_results_with_files(self) -> set[int]:
        """The events of the last turn's results whose files no answered request has carried."""
        ends = (item.end for turn in self.turns[-1:] for item in turn.items if item.end)
        return {end.seq for end in ends if end.attachments or end.image or self._reopens_files(end)} - self.unsendable

    def _reopens_files(self, end: Acted | Returned) -> bool:
        source = self.items[loads(self.items[end.proposal].call.args)["result"]].end if end.outcome == "page" else None
        return bool(source and source.attachments)

    def call_of(self, proposal: str) -> ProposedCall | None:
        """The call with this key, or the one that was suspended for the request with this key."""
        return self.items.get(proposal) or self._senders.get(proposal)

    def time_used(self, now: str | None) -> timedelta:
        """`now` is None where this process has not taken the run up yet."""
        return self.used.time + self._span(now or self._last_worked())

    def _last_worked(self) -> str:
        """An event can come, or a wait's time pass, long after the run's process has died."""
        events = (self.state.events[index] for index in reversed(range(self.seen)))
        return next(event.at for event in events if not isinstance(event, Signalled | Elapsed))

    def _span(self, end: str) -> timedelta:
        return datetime.fromisoformat(end) - datetime.fromisoformat(self._since) if self._since else timedelta()

    def _apply(self, event: Event) -> None:
        if isinstance(event, Stopped | Replied) and event.cause == "context" and self.state.is_chat:
            self.left_out |= {self.state.started.seq, *(told.seq for told in self._unanswered)}
        elif isinstance(event, Stopped | Replied) and event.status in _FAILURES and self.state.is_chat:
            self.unsendable |= self._turned_away()
        match event:
            case Answered():
                self._answered(event)
            case Ruled() if (item := self.items.get(event.proposal)) and item.entry is None:
                ruled = event.view(CallDetails)
                item.proposed, item.seen = ruled.args or loads(item.call.args), ruled.seen
                item.entry = self.history.add(item.key, item.call.tool, item.proposed)
            case Approved() | Rejected() if item := self.items.get(self.state.approvals[event.approval].proposal):
                if isinstance(event, Rejected) or event.edit:
                    self.refused.append(item)
            case Ruled() if event.proposal.startswith(REQUEST) and event.proposal not in self.requests:
                self._requested(event, event.view(CallDetails))
            case Rejected() if item := self.requests.get(self.state.approvals[event.approval].proposal):
                self.refused.append(item)
            case Suspended():
                item = self._senders[event.request] = self.items[event.proposal]
                item.held, item.held_at = event.request, event.place
                self.places[event.toolset] = item.held_at
            case Acted() | Returned() if item := self.items.get(event.proposal):
                self._closed(item, event)
            case Told():
                self._told(event)
            case Deferred():
                self.deferred[event.proposal] = self.items[event.proposal]
                self.items[event.proposal].deferred = event
            case Replied():
                self.replied, self.used, self._since = event, Usage(first_turn=len(self.turns)), event.at
                self.failures += event.status in _FAILURES
                self.too_long, self.cut_offs = None, 0
            case Halted():
                self.halted = True
            case Connected():
                self.servers = {**self.servers, **event.listings}
            case Folded():
                self.folded = event
            case Stopped():
                self.used.time += self._span(event.at)
                self.failures += event.status in _FAILURES
                self._since = None
                if event.cause in ("context", "max_output_tokens"):
                    self.too_long, self.cut_offs = None, 0  # It may be resumed with other settings.
            case Resumed():
                # After a crash, the work is taken to have ended with the last record.
                self.used.time += self._span(self._last_worked())
                self._since = event.at

    @property
    def _unanswered(self) -> list[Told]:
        return self.turns[-1].told if self.turns else self.told_first

    def _turned_away(self) -> set[int]:
        """The messages and results that may be why the last question had no answer. An outage is not their fault."""
        attempts = self.state.answers.get(self.step, [])
        last = next((attempt for attempt in reversed(attempts) if attempt.seq <= self.seen), None)
        if last is None or last.cause or last.outcome not in ("failed", "refused"):
            return set()
        messages: list[Started | Told] = [told for told in self._unanswered if told.about == "message"]
        messages += [] if self.turns else [self.state.started]
        suspects = {message.seq for message in messages if message.attachments or last.outcome == "refused"}
        return suspects | self.new_results_with_files

    def _answered(self, event: Answered) -> None:
        asked = self.state.asked[event.call]
        if event.tokens:
            self.used.tokens += sum(Tokens(**event.tokens))
        elif event.outcome not in ("unavailable", "denied", "failed", "not_started"):
            # The model may have done the work, and nobody said how much.
            self.used.tokens += asked.reserved_tokens
            self.used.lost_tokens += asked.extra_tokens
        step = asked.step
        if step.startswith(STEP) and event.cause == "context":
            self.too_long, self.failures = event.prompt_bytes, self.failures + 1
        if step.startswith(STEP) and event.outcome in COUNTED:
            number, before = len(self.turns) + 1, self.used.tool_calls
            items = [
                ProposedCall(f"{number}.{index}", ToolCall(*call), before + index)
                for index, call in enumerate(event.calls, 1)
            ]
            self.turns.append(Turn(self.state.answers[step], items))
            self.items.update((item.key, item) for item in items)
            self.cut_offs = self.cut_offs + 1 if event.outcome == "cut_off" else 0
            self.used.steps += 1
            self.used.tool_calls += len(items)

    def _requested(self, event: Ruled, details: CallDetails) -> None:
        item = ProposedCall(event.proposal, ToolCall("", event.tool, "{}"), 0, None, details.args, details.seen)
        self.requests[item.key] = item
        self.requests_by_mark.setdefault((item.seen or {}).get("mark", ""), []).append(item)

    def _closed(self, item: ProposedCall, event: Acted | Returned) -> None:
        item.end = event
        if self.deferred.pop(item.key, None):
            self.untold[item.key] = item
        if event.page:
            self.page = item
        if event.toolset and event.has_place:
            self.places[event.toolset] = event.place
        if event.obstacle:
            self.obstacle = event
        self.untrusted = self.untrusted or event.untrusted
        if used := event.used:
            self.history.add_from_child(item.key, event.view(ChildResult).calls)
            self.used.steps += used["steps"]
            self.used.tool_calls += used["tool_calls"]
            self.used.tokens += used["counted_tokens"]
            for later in self.turns[-1].open:
                later.number += used["tool_calls"]

    def _told(self, event: Told) -> None:
        self._unanswered.append(event)
        match event.about:
            case "message":
                self.used, self.refused, self.obstacle = Usage(first_turn=len(self.turns)), [], None
                self.request, self.replied, self.halted = event.text, None, False
                self.cut_offs = 0
            case "outcome":
                self.untold.pop(event.view(OutcomeTold).proposal, None)
                self.replied = None
            case "stopped":
                self.halted = False
            case "files":
                self.unsendable |= self.new_results_with_files
                self.failures += 1
            case "loop":
                self.used.warned = True
            case "findings":
                self.used.verify_attempts += 1
