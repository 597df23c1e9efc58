"""A team's run in words: what was decided, by whom, and in which of the runs below it."""

from typing import Any, NamedTuple

from checkrein.audit import records
from checkrein.core.errors import StoreError
from checkrein.core.events import Event
from checkrein.core.state import State
from checkrein.core.waits import format_wait
from checkrein.flows.team import team_progress
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run, child_id

LONGEST = 300
_STAGES = {"planning": "plan", "conflict": "merge", "unresolved": "merge", "mended": "merge"}


class TeamTimelineEntry(NamedTuple):
    stage: str
    text: str
    tone: str | None = None
    """The status or the rung that it comes to, for its colour."""


def logbook(kernel: Kernel, state: State) -> dict[str, Any]:
    """The `log` and the `children` of a team's audit record."""
    found = [(event, entry(state, event)) for event in state.events if event.kind != "intended"]
    children: list[dict[str, Any]] = []
    for key in state.proposals:
        if not kernel.journal.rows(run := child_id(kernel, state.run, key)):
            continue
        try:
            below = Run.load(kernel, run).state
        except StoreError:
            children.append({"run": run, "status": "damaged"})
            continue
        result, facts = records.result(kernel, below).to_json(), below.started.facts
        children.append(
            {name: result[name] for name in ("run", "status", "cost_usd", "tokens")}
            | {name: facts.get(name) for name in ("role", "task", "model")}
        )
        decided = ((event, _decided(below, event)) for event in below.events)
        found += [(event, one._replace(stage=speaker(below))) for event, one in decided if one]
    found.sort(key=lambda pair: pair[0].at)
    return {"log": [{"at": event.at, **one._asdict()} for event, one in found if one], "children": children}


def speaker(state: State) -> str:
    """A chair or a role, with the task that tells it from others of its kind."""
    return "/".join(filter(None, map(state.started.facts.get, ("role", "task"))))


def entry(state: State, event: Event) -> TeamTimelineEntry | None:
    """For an event of the team's own run, if it is worth a line. Content may have been pruned."""
    facts, content = event.facts, event.content
    match event.kind, facts.get("proposal"):
        case "started", _:
            return TeamTimelineEntry("demand", _says(f"from {facts['actor']}", content.get("goal")))
        case "ruled", team_progress.TRIAGE:
            return _rating(state, event)
        case "intended", str(key):
            return _begun(state, key, facts["tool"].rpartition(".")[2])
        case "acted", str(key):
            return _ended(state, key, event)
        case "stopped", _ if facts["status"] != "waiting":
            return TeamTimelineEntry("verdict", _says(facts["status"], content.get("reason")), facts["status"])
    return _decided(state, event)


def _decided(state: State, event: Event) -> TeamTimelineEntry | None:
    """What the rules, a person or a gate said."""
    facts, content = event.facts, event.content
    hold = state.approvals.get(facts.get("approval", ""))
    stage = _stage(hold.proposal if hold else facts.get("proposal", team_progress.WHOLE))
    what = hold.opened.facts["tool"] if hold else facts.get("tool")
    what = "the plan" if what == stage == team_progress.PLAN else what
    match event.kind:
        case "ruled" if facts["rules"] or facts["rung"] in ("reject", "request_more_info"):
            rules = ", ".join(facts["rules"])
            return TeamTimelineEntry(stage, f"{what}: {facts['rung']}{rules and f' ({rules})'}", facts["rung"])
        case "held":
            return TeamTimelineEntry(stage, _says(f"{what} waits for a person", content.get("reason")), "waiting")
        case "approved" | "rejected":
            edited = ", with an edit" * bool(facts.get("edited"))
            return TeamTimelineEntry(
                stage, _says(f"{what} {event.kind} by {facts['actor']}{edited}", content.get("reason")), event.kind
            )
        case "expired":
            return TeamTimelineEntry(stage, f"{what}: nobody answered in time", "expired")
        case "parked":
            return TeamTimelineEntry(stage, f"{what} waits {format_wait(facts['event'], facts['until'])}", "waiting")
        case "signalled":
            return TeamTimelineEntry(stage, f"event {facts['event']}, from {facts['actor']}", "note")
        case "checked":
            return TeamTimelineEntry(stage, f"gate {facts['gate']}: {facts['status']}", facts["status"])
        case "told" if facts["about"] == "findings":
            return TeamTimelineEntry(stage, _says("sent back", content.get("text", "").partition("\n")[2]), "note")
    return None


def _rating(state: State, event: Event) -> TeamTimelineEntry:
    facts, answer = event.facts, state.answer(team_progress.TRIAGE) or {}
    rating = {"auto_approve": "simple", "human_review": "complex"}.get(facts["rung"], facts["rung"])
    by = f", by the rules ({', '.join(facts['rules'])})" * bool(facts["rules"])
    return TeamTimelineEntry(
        "triage", _says(f"{rating}{by}", answer and f"the model said {answer['complexity']}. {answer['reason']}")
    )


def _stage(key: str) -> str:
    word, *rest = key.split()
    return f"task {rest[0]}" if word == "task" else _STAGES.get(word, word)


def _begun(state: State, key: str, who: str) -> TeamTimelineEntry | None:
    match key.split():
        case ["council" | "planning", _]:
            return TeamTimelineEntry(_stage(key), f"{who} is reading")
        case ["task", number, tier]:
            title = (team_progress.plan(state) or {})["tasks"][int(number) - 1]["title"]
            return TeamTimelineEntry(_stage(key), _says(f"{who}, on the {tier} model", title))
        case ["conflict", *_]:
            return TeamTimelineEntry("merge", f"{who} takes up the conflict")
        case [team_progress.WHOLE]:
            return TeamTimelineEntry(key, "the gates run on all the tasks together")
    return None


def _ended(state: State, key: str, event: Event) -> TeamTimelineEntry:
    facts, content, stage = event.facts, event.content, _stage(key)
    who, value = facts["tool"].rpartition(".")[2], content.get("value")
    who += f" ({facts['model']})" if "model" in facts else ""
    match key.split():
        case ["merge", number, *_] if files := content.get("conflicts"):
            return TeamTimelineEntry(stage, _says(f"task {number} is in conflict", ", ".join(files)), "note")
        case _ if facts["outcome"] != "ok":
            return TeamTimelineEntry(
                stage, _says(f"{who}: {facts.get('status', facts['outcome'])}", content.get("problem"), "."), "problem"
            )
        case ["council", _] if value:
            tone = "note" if value["position"] == "oppose" else None
            return TeamTimelineEntry(stage, _says(f"{who}: {value['position']}", value["summary"], "."), tone)
        case ["planning", _] if value:
            return TeamTimelineEntry(
                stage, _says(f"{who} proposes {', '.join(task['id'] for task in value['tasks'])}", value["summary"])
            )
        case ["merge", number, *_]:
            return TeamTimelineEntry(stage, f"task {number} is merged", "ok")
        case [team_progress.WHOLE]:
            return TeamTimelineEntry(stage, "the tasks pass their gates together", "ok")
        case [team_progress.DELIVERY]:
            return TeamTimelineEntry(stage, f"the branch {facts['branch']}", "ok")
    return TeamTimelineEntry(
        stage, f"{who}: done" + (f", as commit {facts['made'][:10]}" if "made" in facts else ""), "ok"
    )


def _says(head: str, more: Any, mark: str = ":") -> str:
    text = " ".join(str(more or "").split())
    return f"{head}{mark} {text[:LONGEST]}{'...' * (len(text) > LONGEST)}" if text else head
