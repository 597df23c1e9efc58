"""What a run's events add up to. A live run applies each event once; a resume folds them all again."""

from base64 import b64decode
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from checkrein.core.actors import REQUESTER, REVIEWER, Actor, groups_among
from checkrein.core.attachments import CheckedAttachment, StoredAttachment
from checkrein.core.events import (
    Accepted,
    Acted,
    Answered,
    Approved,
    Asked,
    Carried,
    Elapsed,
    Event,
    Expired,
    Granted,
    Held,
    Intended,
    NotStarted,
    Parked,
    Pruned,
    Rejected,
    Reservation,
    Resumed,
    Returned,
    Ruled,
    Signalled,
    Started,
    Stopped,
    TokenCounts,
    Undoing,
)
from checkrein.core.forks import cached_property
from checkrein.core.money import Tokens, to_nanos
from checkrein.core.status import RESUMABLE, Status, WaitInfo
from checkrein.core.waits import WaitState, same_event

NO_REPLY = ("lost", "not_started")
"""The outcomes of model calls that were given up."""


@dataclass(slots=True, eq=False)
class ApprovalState:
    """One approval, and the answers that people have given to it."""

    opened: Held
    status: Literal["open", "approved", "rejected", "expired", "withdrawn"] = "open"
    answers: list[Approved | Rejected] = field(default_factory=list)
    shown: Ruled | None = None
    """The ruling that people were asked about, which is as much as their yes covers."""

    @property
    def id(self) -> str:
        return self.opened.approval

    @property
    def proposal(self) -> str:
        return self.opened.proposal

    @property
    def needs(self) -> list[str]:
        """The groups whose approval is still missing."""
        last = self.answers[-1] if self.answers else self.opened
        return [] if isinstance(last, Rejected) or self.status == "expired" else list(last.needs)

    @property
    def edits(self) -> list[Approved]:
        return [answer for answer in self.answers if isinstance(answer, Approved) and answer.edited]

    @property
    def version(self) -> int:
        """Each edit makes a new one."""
        return 1 + len(self.edits)

    @property
    def unknown_outcome(self) -> bool:
        """Whether it asks about an effect of unknown outcome, rather than for leave to run one."""
        return self.opened.about == "unknown_outcome"


@dataclass(slots=True)
class Proposal:
    """Something that the model proposed, on its way along the path."""

    rulings: list[Ruled] = field(default_factory=list)
    approval: ApprovalState | None = None
    edit: dict[str, Any] = field(default_factory=dict)
    """What a person put in place of the proposed values, by the name that rules know them by."""
    approved: list[Approved] = field(default_factory=list)
    """Each yes since the last edit."""
    intents: list[Intended] = field(default_factory=list)
    """The attempts that may have taken effect."""
    result: Acted | None = None

    @property
    def intent(self) -> Intended | None:
        return self.intents[-1] if self.intents else None

    @property
    def reserved(self) -> list[Reservation]:
        """What those attempts took from quotas."""
        return [reservation for intent in self.intents for reservation in intent.reserved]


class State:
    """A run's events, and what follows from them: its status, its spend, and how far each proposal has come."""

    started: Started

    def __init__(self, run: str, events: Iterable[Event] = ()) -> None:
        self.run = run
        self.events: list[Event] = []
        self.status: Status = "running"
        self.stopped: Stopped | None = None
        self.pruned = False
        self.has_waited = False
        self.queued = False
        """Whether it was left for a worker, and none has taken it up yet."""
        self.lease = ""
        """When the last worker to claim it was given it."""
        self.home: str | None = None
        """The machine that holds its browser or its files."""
        self.keep_until: str | None = None
        self.granted: Granted | None = None
        self.accepted: Accepted | None = None
        self.undoing: Undoing | None = None
        self.undos_in_doubt: dict[str, str] = {}
        """By call, the proposal of an earlier reversal that began and has no result."""
        self.cost: int | None = 0
        """None once a model of unknown price has been called."""
        self.tokens = Tokens()
        self.asked: dict[int, Asked] = {}
        self.unanswered: set[int] = set()
        self.answers: dict[str, list[Answered]] = {}
        self.turns: Counter[tuple[str, str]] = Counter()
        self.call_ids: set[str] = set()
        """Those of the tool calls that models have made."""
        self.output_refused: dict[str, int] = {}
        """For each model, the last output limit that its provider would not take."""
        self.was_cut_off = False
        """Whether any answer has reached its output limit."""
        self.proposals: dict[str, Proposal] = {}
        self.approvals: dict[str, ApprovalState] = {}
        self.parked: dict[str, WaitState] = {}
        """By proposal."""
        self.signals: list[Signalled] = []
        self.unused_signals: list[Signalled] = []
        self.returned: set[str] = set()
        self.files: dict[str, str] = {}
        """The base64 of each attachment, by its id."""
        self.derived: dict[object, Any] = {}
        """What flows have worked out from these events, kept so that a step does not work it out again."""
        for event in events:
            self.apply(event)

    @property
    def name(self) -> str:
        return self.started.name

    @property
    def lineage(self) -> Sequence[Sequence[str]]:
        """The id and the name of each run above this one, from the top down."""
        return self.started.lineage

    @property
    def weight(self) -> int:
        """Roughly the megabytes that it takes in memory, and at least one."""
        return 1 + len(self.events) // 500 + sum(map(len, self.files.values())) // 2**19

    @property
    def is_chat(self) -> bool:
        return self.started.chat and self.started.flow == "agent" and not self.lineage

    @cached_property
    def actor(self) -> Actor:
        return self.started.by

    @property
    def brief(self) -> bool:
        """Whether it keeps content only while that is needed, rather than for the retention period."""
        return self.started.keep_until is not None

    @property
    def keep_while_running(self) -> str | None:
        """Until there is a suggestion, a run can be abandoned. After that, its content is needed."""
        return None if self.granted else self.started.keep_until

    @property
    def open_approvals(self) -> list[ApprovalState]:
        alive = self.status in RESUMABLE and not self.pruned
        return [approval for approval in self.approvals.values() if alive and approval.status == "open"]

    @property
    def open_waits(self) -> list[WaitState]:
        alive = self.status in RESUMABLE and not self.pruned
        return [wait for wait in self.parked.values() if alive and wait.end is None]

    @property
    def waits(self) -> list[WaitInfo]:
        """The events and times that it waits for, and those of the runs below it when it stopped."""
        below = self.stopped.waits_below if self.stopped else ()
        return [*(wait.info(self.run) for wait in self.open_waits), *below]

    def answer(self, step: str) -> Any:
        """The model's answer to a question, or None if it gave no valid one."""
        return self.answers[step][-1].value if step in self.answers else None

    def attachments(self, stored: Sequence[StoredAttachment]) -> list[CheckedAttachment]:
        return [CheckedAttachment(b64decode(self.files[one["id"]]), one["name"], one["tokens"]) for one in stored]

    def proposal(self, key: str) -> Proposal:
        if key not in self.proposals:
            self.proposals[key] = Proposal()
        return self.proposals[key]

    def apply(self, event: Event) -> None:
        self.events.append(event)
        for attachment in event.attachments:
            if "data" in attachment:
                self.files[attachment["id"]] = attachment["data"]
        match event:
            case Asked():
                self.asked[event.call] = event
                self.unanswered.add(event.call)
            case Answered():
                self._answered(event)
            case Ruled():
                self.proposal(event.proposal).rulings.append(event)
            case Intended():
                self.proposal(event.proposal).intents.append(event)
            case Acted():
                self.proposal(event.proposal).result = event
                if used := event.used:
                    self._spend(used["tokens"], used["cost_usd"])
            case NotStarted():
                self.proposal(event.proposal).intents.pop()
            case Returned():
                self.returned.add(event.proposal)
                if (approval := self.proposal(event.proposal).approval) and approval.status == "open":
                    approval.status = "withdrawn"
            case Started():
                self.started, self.keep_until, self.lease = event, event.keep_until, event.lease
                self.queued = self.has_waited = event.queued
            case Stopped():
                self.status, self.stopped, self.queued, self.keep_until = event.status, event, False, event.keep_until
                if self.status == "waiting":
                    self.has_waited = True
                else:
                    self.undoing = None
            case Resumed():
                self.status, self.stopped, self.queued = "running", None, event.queued
                self.has_waited |= self.queued
                self.lease, self.home = event.lease or self.lease, event.home or self.home
                self.keep_until = self.keep_while_running
            case Pruned():
                self.pruned, self.keep_until = True, None
            case Held():
                self._held(event)
            case Approved():
                self._approved(event)
            case Rejected():
                self.approvals[event.approval].status = "rejected"
                self.approvals[event.approval].answers.append(event)
            case Expired():
                self.approvals[event.approval].status = "expired"
            case Carried():
                old, new = self.proposal(event.source), self.proposal(event.proposal)
                new.approval, new.approved, old.approval, old.approved = old.approval, old.approved, None, []
            case Granted():
                self.granted = event
            case Accepted():
                self.accepted = event
                self.proposal(event.proposal).edit = dict(event.edit)
            case Undoing():
                self._undoing(event)
            case Parked():
                self.parked[event.proposal] = WaitState(event)
                self._pair(event.event)
            case Signalled():
                self.signals.append(event)
                self.unused_signals.append(event)
                self._pair(event.event)
            case Elapsed():
                self.parked[event.proposal].end = event

    def _undoing(self, event: Undoing) -> None:
        """A reversal of unknown outcome is not begun afresh: a person is asked about it, even if one was before."""
        self.undoing, self.undos_in_doubt = event, {}
        for key, proposal in self.proposals.items():
            if key.startswith("undo ") and proposal.intent and not proposal.result:
                self.undos_in_doubt[key.split(" ", 2)[2]] = key
                if proposal.approval and proposal.approval.status == "open":
                    proposal.approval.status = "withdrawn"
                proposal.approval = None

    def _pair(self, name: str | None) -> None:
        """The oldest unused event of a name ends the oldest wait for it, whichever of them came first."""
        wait = next((one for one in self.open_waits if same_event(one.opened.event, name)), None)
        signal = next((one for one in self.unused_signals if same_event(one.event, name)), None)
        if wait and signal:
            wait.end = signal
            self.unused_signals.remove(signal)

    def _answered(self, event: Answered) -> None:
        self.unanswered.remove(event.call)
        asked = self.asked[event.call]
        self.answers.setdefault(asked.step, []).append(event)
        self.call_ids.update(call[0] for call in event.calls)
        self.was_cut_off |= event.outcome == "cut_off"
        if event.cause == "output_limit":
            self.output_refused[asked.model] = asked.max_output_tokens
        if event.outcome not in NO_REPLY:
            self.turns[asked.model, asked.speaker] += 1
        self._spend(event.tokens, event.cost_usd)

    def _spend(self, tokens: TokenCounts | None, cost_usd: str | None) -> None:
        if tokens:
            self.tokens = self.tokens.plus(Tokens(**tokens))
        if self.cost is not None:
            self.cost = None if cost_usd is None else self.cost + to_nanos(cost_usd)

    def _held(self, event: Held) -> None:
        proposal, approval = self.proposal(event.proposal), ApprovalState(event)
        if approval.unknown_outcome:
            approval.shown, proposal.approved = proposal.approval.shown if proposal.approval else None, []
        else:
            approval.shown = proposal.rulings[-1] if proposal.rulings else None
            proposal.approved = [yes for yes in proposal.approved if self.speaks_for(yes.by).isdisjoint(event.again)]
        self.approvals[event.approval] = proposal.approval = approval

    def speaks_for(self, person: Actor) -> set[str]:
        """The needs that their yes meets. The requester's stands for no group."""
        if person.id == self.actor.id:
            return {REQUESTER} if person.is_same(self.actor) else set()
        return {REVIEWER, *groups_among(person.groups)}

    def _approved(self, event: Approved) -> None:
        approval = self.approvals[event.approval]
        proposal = self.proposals[approval.proposal]
        approval.answers.append(event)
        if event.edited:
            proposal.edit |= event.edit
            proposal.approved = []
        proposal.approved.append(event)
        if not event.needs:
            approval.status = "approved"
            if approval.unknown_outcome and not event.happened:
                proposal.intents = []
