"""A run's events as steps that a person can read, with the runs below it in their place."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from checkrein.audit import audit_records
from checkrein.console.pages.formatting import label, pretty
from checkrein.core.errors import StoreError
from checkrein.core.findings import GateResult
from checkrein.core.state import ApprovalState, State
from checkrein.core.status import RESUMABLE
from checkrein.core.values import loads
from checkrein.core.waits import format_wait
from checkrein.journal.store import reading
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import child_id

PAGE, NESTED_STEPS, NESTED_RUNS = 300, 60, 40
"""Steps on a page; steps shown of each child; children shown on a page. A link leads to the rest."""
OPEN, LONGEST = 600, 20_000
"""In characters: a value is folded away from the first on, and cut at the second."""
_TOLD = {
    "findings": "The gates' findings went back to the model",
    "protected": "A person had approved the changes to protected files",
    "loop": "The model was warned that it repeats itself",
}
_GUARDED = {
    "passed": "The call was let through",
    "prompted": "The call was left to the host's own prompt",
    "held": "The call was turned back until a person approves it",
}
_BASIS = {"approval": ", as approved", "grant": ", under the grant", "undo": ", as an undo"}
Record = dict[str, Any]


@dataclass
class Step:
    stage: str
    title: str
    badge: str | None = None
    text: str | None = None
    values: list[tuple[str, Any]] = field(default_factory=list)
    rules: list[dict[str, Any]] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    approval: str | None = None
    """One that is still open."""
    child: "Timeline | None" = None
    event: Record = field(default_factory=dict)
    elapsed: str = ""


@dataclass
class Timeline:
    record: Record
    steps: list[Step]
    following: int | None = None
    """The number of the first event that is left out."""


def timeline(kernel: Kernel, record: Record, start: int = 1) -> Timeline:
    return _timeline(kernel, record, start, PAGE, iter(range(NESTED_RUNS)))


def _timeline(kernel: Kernel, record: Record, start: int, most: int, room: Iterator[int]) -> Timeline:
    run, found = record["run"], Timeline(record, [])
    state = kernel.journal.fold(kernel.journal.rows(run))
    with reading(run):
        for event in record["events"][start - 1 :]:
            if len(found.steps) == most:
                found.following = event["seq"]
                break
            child = _child(kernel, run, event["proposal"], room) if event["kind"] == "intended" else None
            step = Step("Child run", _errand(event, child), child=child) if child else _step(state, event)
            if step:
                step.event, step.elapsed = event, between(record["started"], event["at"])
                step.values = [(name, value) for name, value in step.values if value not in (None, {})]
                found.steps.append(step)
    return found


def _errand(intent: Record, child: Timeline) -> str:
    task = next((event.get("task") for event in child.record.get("events", ())), None)
    return f"{intent['tool']}, task {task}" if task else str(intent["tool"])


def _child(kernel: Kernel, parent: str, key: str, room: Iterator[int]) -> Timeline | None:
    if not (rows := kernel.journal.rows(run := child_id(kernel, parent, key))):
        return None
    try:
        most = 0 if next(room, None) is None else NESTED_STEPS
        return _timeline(kernel, audit_records.record(kernel, rows), 1, most, room)
    except StoreError:
        return Timeline({"run": run, "status": "damaged", "cost_usd": None, "problem": "it cannot be read"}, [])


def _step(state: State, event: Record) -> Step | None:
    """None for what a later step says better. Content may have been pruned."""
    said, who = event["content"] or {}, event.get("actor")
    match event["kind"]:
        case "started" if event["flow"] == "petition":
            title = f"The guard's run {event['session']} needed a person" if "session" in event else "A tool changed"
            return Step("Request", title, values=[(said.get("what", ""), said.get("args"))])
        case "started":
            return Step(
                "Request", f"{who} started {state.name}", None, said.get("goal"), [("Input", said.get("input"))]
            )
        case "asked" if event["call"] in state.unanswered:
            return Step("Model", f"{event['model']} was asked, and has not answered")
        case "answered":
            return _proposal(event, said)
        case "ruled":
            return _ruling(event, said)
        case "held" | "approved" | "rejected" | "expired":
            return _approval(state, event, said)
        case "intended" if state.proposal(event["proposal"]).result is None and event["proposal"] not in state.parked:
            return Step("Effect", f"{event['tool']} was started, and has no result on record")
        case "parked":
            waiting = state.parked[event["proposal"]] in state.open_waits
            what = format_wait(event["event"], event["until"])
            title = f"{event['tool']} ran, and {'waits' if waiting else 'waited'} {what}"
            return Step("Wait", title, "waiting" if waiting else None)
        case "signalled":
            unused = "No wait has used it." if any(one.seq == event["seq"] for one in state.unused_signals) else None
            return Step("Event", f'{who} sent the event "{event["event"]}"', None, unused, [("Data", said.get("data"))])
        case "acted" if "child" not in event:
            title = event["tool"] + _BASIS.get(event["basis"], "")
            outcome = "ok" if event["outcome"] == "confirmed" else event["outcome"]
            return Step("Effect", title, outcome, said.get("problem"), [("Result", said.get("value"))])
        case "returned" if event["outcome"] in _GUARDED and state.started.facts["flow"] == "guard":
            title = _GUARDED[event["outcome"]] + f", approval {event.get('approval')}" * ("approval" in event)
            routine = (
                event["outcome"] == "passed"
                and state.proposal(event["proposal"]).rulings[0].facts["rung"] == "auto_approve"
            )
            return None if routine else Step("Outcome", title, text=said.get("problem"))
        case "stopped" if event.get("cause") == "open":
            return None
        case "returned":
            return Step("Ruling", "The call went back to the model, not run", event["outcome"], said.get("problem"))
        case "checked":
            result = GateResult.of(state.events[event["seq"] - 1])
            notes = [result.gate, *["informs only"] * (not result.blocking), *["cached"] * result.cached]
            status = "waiting" if result.approval else result.status
            return Step("Gate", ", ".join(notes), status, result.note, findings=list(map(str, result.findings)))
        case "told":
            title = f"{who} sent a message" if who else _TOLD.get(event["about"], "The model was told")
            return Step("Message", title, text=said.get("text"))
        case "accepted":
            title = f"{who} accepted the suggestion" + ", with an edit" * event["edited"]
            return Step("Grant", title, "approved", values=[("Edit", _edit(said))])
        case "stopped" if event["status"] != "waiting":
            title = "The run paused" if event["status"] in (*RESUMABLE, "suggested") else "The run ended"
            return Step("Outcome", title, event["status"], said.get("reason"))
        case "switched":
            target = "everything" if event["target"] == "*" else event["target"]
            return Step("Switch", f"{who} switched {target} {event['to']}", text=said.get("reason"))
    return _aside(event)


def _proposal(event: Record, said: Record) -> Step:
    model = event["model"]
    if event["outcome"] != "ok":
        return Step("Model", f"{model} gave no valid answer ({event['outcome']})", "failed", said.get("problem"))
    if calls := said.get("calls"):
        title = f"{model} proposed {', '.join(dict.fromkeys(tool for _, tool, _ in calls))}"
        return Step("Proposal", title, None, said.get("text"), [(tool, loads(args)) for _, tool, args in calls])
    return Step("Proposal", f"{model} answered", values=[("Answer", said.get("value"))])


def _ruling(event: Record, said: Record) -> Step:
    notes = [f"Allowed by {', '.join(event['allowed'])}."] if "allowed" in event else []
    if event.get("recommended") not in (None, event["rung"]):
        notes.append(f"This overrides the model, which recommended {label(event['recommended']).lower()}.")
    elif not event["rules"] and not notes:
        notes.append("No rule fired.")
    if "concern" in (call := said.get("call", {})):
        notes.append(call["concern"][1])
    rules = said.get("fired") or [{"id": rule, "reason": "", "error": None} for rule in event["rules"]]
    return Step("Ruling", event["tool"], event["rung"], " ".join(notes), [("Arguments", call.get("args"))], rules)


def _approval(state: State, event: Record, said: Record) -> Step:
    hold = state.approvals[event["approval"]]
    tool, needs = hold.opened.facts["tool"], event.get("needs")
    text = " ".join(filter(None, (said.get("reason"), needs and f"It needs a member of {' and of '.join(needs)}.")))
    if event["kind"] == "held":
        if hold in state.open_approvals:
            return Step("Approval", f"{tool} waits for a person", "waiting", text, approval=hold.id)
        return Step("Approval", f"{tool} went to a person", None, None if _said_by_rules(state, hold, text) else text)
    if event["kind"] == "expired":
        return Step("Approval", f"Nobody answered about {tool} in time", "expired")
    title = f"{event['actor']} {event['kind']} {tool}" + ", with an edit" * bool(event.get("edited"))
    text += " The name was asserted, not authenticated." * (event["identity"] == "asserted")
    return Step("Approval", title, event["kind"], text.strip(), [("Edit", _edit(said))])


def _said_by_rules(state: State, hold: ApprovalState, text: str) -> bool:
    rulings = state.proposal(hold.proposal).rulings
    return any(text == " ".join(rule["reason"] or "" for rule in one.content.get("fired", ())) for one in rulings)


def _edit(said: Record) -> Any:
    return next(iter(said.get("edit", {}).values()), None)


def _aside(event: Record) -> Step | None:
    titles = {
        "granted": ("Grant", "The suggestion was put before a person"),
        "declined": ("Grant", f"{event.get('actor')} was refused the use of the grant"),
        "carried": ("Approval", "An earlier approval went to the same call"),
        "issued": ("Access", "A token or a sign-in link was issued"),
        "revoked": ("Access", "A token was revoked"),
        "undoing": ("Undo", f"{event.get('actor')} asked for an undo"),
        "folded": ("Context", "Old results were folded away"),
        "connected": ("Tools", "Servers listed their tools"),
        "signed_in": ("Browser", f"Sign-in at {event.get('origin')}: {event.get('outcome')}"),
        "rotated": ("Record", "The signing key was replaced"),
        "pruned": ("Record", "The content was pruned"),
    }
    return Step(*titles[event["kind"]]) if event["kind"] in titles else None


def shown(value: Any) -> tuple[Any, bool]:
    """The value, cut if it is very long, and whether it is short enough to be seen without a click."""
    text = value if isinstance(value, str) else pretty(value)
    if len(text) > LONGEST:
        return f"{text[:LONGEST]}\n… and {len(text) - LONGEST:,} more characters, which checkrein show gives.", False
    return value, len(text) <= OPEN and text.count("\n") <= 12


def between(first: str, last: str) -> str:
    return span((datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds() * 1000)


def span(millis: float) -> str:
    for unit, size in (("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1000)):
        if millis >= size:
            return f"{millis / size:.1f}".removesuffix(".0") + f" {unit}"
    return f"{max(millis, 0):.0f} ms"
