"""Puts each event into words. The terminal, a team's log and the console's pages only lay these entries out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from checkrein.core.actors import Actor, format_needs
from checkrein.core.events import (
    Accepted,
    Acted,
    Answered,
    Approved,
    Asked,
    Carried,
    Checked,
    Connected,
    Contacted,
    Declined,
    Event,
    Expired,
    FiredRule,
    Folded,
    Forfeited,
    Granted,
    Halted,
    Held,
    Intended,
    Issued,
    Parked,
    Pruned,
    Rebuilt,
    Rejected,
    Resumed,
    Returned,
    Revoked,
    Rotated,
    Ruled,
    Signalled,
    SignedIn,
    Started,
    Stopped,
    Switched,
    Told,
    Undoing,
)
from checkrein.core.findings import GateResult
from checkrein.core.results import format_total
from checkrein.core.state import State
from checkrein.core.status import RESUMABLE
from checkrein.core.values import loads
from checkrein.core.waits import format_wait
from checkrein.flows.agent.events import CallDetails, Deferred, Replied
from checkrein.flows.agent.transcript import REQUEST, STEP
from checkrein.flows.guard.events import ApprovalStarted, GuardedCall
from checkrein.flows.team.team_progress import PLAN
from checkrein.kernel.standalone_approval import ApprovalRequest, StandaloneApproval

MAX_TOLD_LINES = 10
_TOLD = {
    "findings": "The gates' findings went back to the model",
    "protected": "A person had approved the changes to protected files",
    "steps": "The model was told how many steps it has left",
    "files": "The provider refused a result's files, and the model was told",
    "loop": "The model was warned that it repeats itself",
    "outcome": "The model was told how a waiting call had ended",
}
_GUARDED = {
    "passed": "The call was let through",
    "prompted": "The call was left to the host's own prompt",
    "held": "The call was turned back until a person approves it",
}
_BASIS = {"approval": ", as approved", "grant": ", under the grant", "undo": ", as an undo"}
_FIXED_TITLES: dict[type[Event], tuple[str, str]] = {
    Granted: ("Grant", "The suggestion was put before a person"),
    Carried: ("Approval", "An earlier approval went to the same call"),
    Issued: ("Access", "A token or a sign-in link was issued"),
    Revoked: ("Access", "A token was revoked"),
    Connected: ("Tools", "Servers listed their tools"),
    Rotated: ("Record", "The signing key was replaced"),
    Rebuilt: ("Record", "The tables were rebuilt from the events"),
    Forfeited: ("Record", "A damaged run's reservation was counted as spent"),
    Pruned: ("Record", "The content was pruned"),
}


class Line(NamedTuple):
    """A line of plain text, and the status or the level that gives it its colour."""

    text: str
    tone: str | None = None


@dataclass(frozen=True)
class Entry:
    """An event in words: in full for a page, and as a summary for a terminal or a log."""

    stage: str
    title: str
    badge: str | None = None
    text: str | None = None
    values: Sequence[tuple[str, Any]] = ()
    """Arguments, answers and results, each with its label."""
    rules: Sequence[FiredRule] = ()
    findings: Sequence[str] = ()
    approval: str | None = None
    """The id of one that is still open."""
    summary: Line | None = None
    """None if the event is not worth a line."""
    details: Sequence[Line] = ()
    """What follows the summary."""
    call: str = ""
    """The number of the agent's call that it is about, such as `2.1`."""
    decisive: bool = False
    """Whether a rule, a person, a gate or a wait changed the run's course here."""
    routine: bool = False
    """Whether it only says that a call was allowed, or went well."""


def describe(state: State, event: Event) -> Entry | None:
    """None for an event that a later one says better. Its content may have been pruned."""
    match event:
        case Started():
            return _started(event)
        case Asked() if event.call in state.unanswered:
            return Entry("Model", f"{event.model} was asked, and has not answered")
        case Answered():
            return _answered(state, event)
        case Ruled():
            return _ruled(state, event)
        case Held():
            return _held(state, event)
        case Approved() | Rejected():
            return _person_answered(state, event)
        case Expired():
            tool = state.approvals[event.approval].opened.tool
            summary = Line(f"{_subject(state, tool)}: nobody answered in time", "expired")
            return Entry("Approval", f"Nobody answered about {tool} in time", "expired", summary=summary, decisive=True)
        case Intended() if _has_no_result(state, event):
            return Entry("Effect", f"{event.tool} was started, and has no result on record")
        case Parked():
            return _parked(state, event)
        case Signalled():
            return _signalled(state, event)
        case Returned() if event.outcome in _GUARDED and state.started.flow == "guard":
            return _guard_answered(state, event)
        case Acted() | Returned():
            return _call_ended(event)
        case Checked():
            return _checked(event)
        case Told():
            return _told(event)
        case Accepted():
            title = f"{event.by.id} accepted the suggestion" + ", with an edit" * event.edited
            return Entry("Grant", title, "approved", values=[("Edit", next(iter(event.edit.values()), None))])
        case Declined():
            return Entry("Grant", f"{event.by.id} was refused the use of the grant")
        case Resumed() if event.by:
            return Entry("Request", f"{event.by.id} resumed the run")
        case Undoing():
            return Entry("Undo", f"{event.by.id} asked for an undo")
        case Stopped() if event.status != "waiting" and event.cause != "open":
            title = "The run paused" if event.status in (*RESUMABLE, "suggested") else "The run ended"
            title = "The reply ended" if state.is_chat and not event.by else title
            return Entry("Outcome", title, event.status, event.reason)
        case Switched():
            target = "everything" if event.target == "*" else event.target
            return Entry("Switch", f"{event.by.id} switched {target} {event.to}", text=event.reason)
        case SignedIn():
            summary = Line(f"sign-in to {event.origin}: {event.outcome}", event.outcome)
            return Entry("Browser", f"Sign-in at {event.origin}: {event.outcome}", summary=summary)
        case Contacted():
            return _contacted(event)
        case Deferred():
            return Entry("Wait", "The conversation went on while the call waited", call=_call_number(event.proposal))
        case Halted():
            return Entry("Message", f"{event.by.id} asked for the reply to stop")
        case Replied():
            return Entry("Outcome", "The reply ended", event.status, event.reason)
        case Folded():
            return Entry(
                "Context",
                "Old results were left out, to fit the context window",
                summary=Line("old results were left out, to fit the context window", "dim"),
            )
    return Entry(*_FIXED_TITLES[type(event)]) if type(event) in _FIXED_TITLES else None


def _has_no_result(state: State, event: Intended) -> bool:
    proposal = state.proposal(event.proposal)
    return (
        proposal.result is None and event.proposal not in state.parked and any(one is event for one in proposal.intents)
    )


def _started(event: Started) -> Entry:
    if event.flow == StandaloneApproval.kind:
        session, request = event.view(ApprovalStarted).session, event.view(ApprovalRequest)
        title = f"The guard's run {session} needed a person" if session else "A tool changed"
        return Entry("Request", title, values=[(request.what, request.args)])
    return Entry("Request", f"{event.by.id} started {event.name}", text=event.goal, values=[("Input", event.input)])


def _answered(state: State, event: Answered) -> Entry:
    asked, role = state.asked[event.call], state.started.role
    step = asked.step.partition(".")[0]
    who = step if asked.speaker in ("", role) else asked.speaker
    summary = Line(f"{who} ({asked.model})", "dim" if role else "bold")
    if event.outcome != "ok":
        title = f"{event.model} gave no valid answer ({event.outcome})"
        details = [Line(f"{event.outcome}: {event.problem}", "problem")]
        return Entry("Model", title, "failed", event.problem, summary=summary, details=details)
    details = [Line(f"says: {event.text}", "dim")] if event.text else []
    title, values = f"{event.model} answered", [("Answer", event.value)]
    if event.calls:
        title = f"{event.model} proposed {', '.join(dict.fromkeys(tool for _, tool, _ in event.calls))}"
        values, turn = [(tool, loads(args)) for _, tool, args in event.calls], step.removeprefix(STEP).strip()
        details += [Line(f"{turn}.{number} {tool} {args}") for number, (_, tool, args) in enumerate(event.calls, 1)]
    return Entry("Proposal", title, text=event.text, values=values, summary=summary, details=details)


def _ruled(state: State, event: Ruled) -> Entry:
    # An allow rule decides nothing where another rule stops the call.
    allowed = () if event.rules and event.rung != "auto_approve" else event.allowed
    notes = [f"Allowed by {', '.join(allowed)}."] if allowed else []
    if event.recommended and event.recommended != event.rung:
        notes.append(f"This overrides the model, which recommended {event.recommended.replace('_', ' ')}.")
    elif not event.rules and not notes:
        notes.append("No rule fired.")
    notes += (f"Quota {format_total(total)}." for total in event.quotas)
    if "concern" in (call := event.view(GuardedCall).call):
        notes.append(call["concern"][1])
    by, is_request = ", ".join([*event.rules, *allowed]), event.proposal.startswith(REQUEST)
    return Entry(
        "Ruling",
        event.tool,
        event.rung,
        " ".join(notes),
        values=[
            ("Arguments", event.view(CallDetails).args if is_request else call.get("args")),
            ("Looked up", dict(event.lookups) or None),
        ],
        rules=event.fired or [FiredRule(id=rule, rung=event.rung, reason="", error=None) for rule in event.rules],
        summary=Line(f"{_subject(state, event.tool)}: {event.rung}{by and f' ({by})'}", event.rung),
        call=_call_number(event.proposal),
        decisive=bool(event.rules) or event.rung in ("reject", "request_more_info"),
        routine=not event.rules and event.rung == "auto_approve",
    )


def _held(state: State, event: Held) -> Entry:
    waiting, text = state.approvals[event.approval] in state.open_approvals, _reason_and_needs(event)
    rulings = state.proposal(event.proposal).rulings
    said_by_rules = any(text == " ".join(rule["reason"] or "" for rule in ruled.fired) for ruled in rulings)
    return Entry(
        "Approval",
        f"{event.tool} {'waits for' if waiting else 'went to'} a person",
        "waiting" if waiting else None,
        text if waiting or not said_by_rules else None,
        approval=event.approval if waiting else None,
        summary=Line(f"{_subject(state, event.tool)} waits for a person", "waiting"),
        details=[Line(event.reason)],
        decisive=True,
    )


def _how_identified(actor: Actor) -> str:
    if not actor.authenticated:
        return " The name was asserted, not authenticated."
    return f" Authenticated by {actor.issuer}." if actor.issuer else ""


def _person_answered(state: State, event: Approved | Rejected) -> Entry:
    tool, edit = state.approvals[event.approval].opened.tool, event.edit if isinstance(event, Approved) else {}
    edited = ", with an edit" * (isinstance(event, Approved) and event.edited)
    verb = "sent back" if isinstance(event, Rejected) and event.revise else event.kind
    text = _reason_and_needs(event) + _how_identified(event.by)
    return Entry(
        "Approval",
        f"{event.by.id} {verb} {tool}{edited}",
        event.kind,
        text.strip(),
        values=[("Edit", next(iter(edit.values()), None))],
        summary=Line(f"{_subject(state, tool)} {verb} by {event.by.id}{edited}", event.kind),
        details=[Line(event.reason)],
        decisive=True,
    )


def _reason_and_needs(event: Held | Approved | Rejected) -> str:
    needs = "" if isinstance(event, Rejected) else format_needs(event.needs)
    is_news = needs and not event.reason.endswith(f"needs {needs}.")
    return f"{event.reason} It needs {needs}.".strip() if is_news else event.reason


def _parked(state: State, event: Parked) -> Entry:
    waiting, what = state.parked[event.proposal] in state.open_waits, format_wait(event.event, event.until)
    return Entry(
        "Wait",
        f"{event.tool} ran, and {'waits' if waiting else 'waited'} {what}",
        "waiting" if waiting else None,
        summary=Line(f"{event.tool} waits {what}", "waiting"),
        call=_call_number(event.proposal),
        decisive=True,
    )


def _signalled(state: State, event: Signalled) -> Entry:
    return Entry(
        "Event",
        f'{event.by.id} sent the event "{event.event}"',
        text="No wait has used it." if event in state.unused_signals else None,
        values=[("Data", event.data)],
        summary=Line(f"event {event.event}, from {event.by.id}", "note"),
        decisive=True,
    )


def _guard_answered(state: State, event: Returned) -> Entry | None:
    if event.outcome == "passed" and state.proposal(event.proposal).rulings[0].rung == "auto_approve":
        return None
    title = _GUARDED[event.outcome] + (f" (see the approval {event.approval})" if event.approval else "")
    return Entry("Outcome", title, text=event.problem)


def _call_ended(event: Acted | Returned) -> Entry:
    if isinstance(event, Acted):
        stage, title = "Effect", event.tool + _BASIS.get(event.basis, "")
        title += " (recorded by an eval, and not performed)" * event.not_performed
    else:
        stage, title = "Ruling", "The call went back to the model, not run"
    outcome = f"{event.tool or 'call'}: {event.outcome}{event.problem and f', {event.problem}'}"
    return Entry(
        stage,
        title,
        "ok" if event.outcome == "confirmed" else event.outcome,
        event.problem,
        values=[("Result", event.value)] if isinstance(event, Acted) else (),
        summary=Line(outcome, "problem" if event.problem else "ok"),
        call=_call_number(event.proposal),
        routine=isinstance(event, Acted) and event.outcome == "ok",
    )


def _checked(event: Checked) -> Entry:
    return Entry(
        "Gate",
        ", ".join([event.gate, *["informs only"] * (not event.blocking), *["cached"] * event.cached]),
        "waiting" if event.approval else event.status,
        event.note,
        findings=list(map(str, GateResult.of(event).findings)),
        summary=Line(f"gate {event.gate}: {event.status}", event.status),
        decisive=True,
    )


def _contacted(event: Contacted) -> Entry:
    hosts = ", ".join(f"{one['host']} ({one['count']}{', refused' * (not one['allowed'])})" for one in event.hosts)
    title = f"Connections from the sandbox: {event.allowed} allowed, {event.refused} refused"
    summary = Line(f"network: {hosts}", "problem" if event.refused else "dim")
    return Entry("Network", title, text=hosts, summary=summary, decisive=bool(event.refused))


def _told(event: Told) -> Entry:
    title = f"{event.by.id} sent a message" if event.by else _TOLD.get(event.about, "The model was told")
    if event.about == "message":
        return Entry("Message", title, text=event.text)
    # Findings come after a first line that only introduces them.
    sent_back, lines = event.about == "findings", event.text.splitlines()
    return Entry(
        "Message",
        title,
        text=event.text,
        summary=Line("sent back" if sent_back else "told", "note"),
        details=[Line(line, "note") for line in lines[sent_back:][:MAX_TOLD_LINES]],
        decisive=sent_back,
    )


def _subject(state: State, tool: str) -> str:
    return "the plan" if tool == PLAN and state.started.flow == "team" else tool


def _call_number(proposal: str) -> str:
    return proposal if proposal[:1].isdigit() else ""
