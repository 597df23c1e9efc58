"""A team's log: its stages, and the decisive entries of its own timeline and of its members' timelines."""

from typing import NamedTuple

from checkrein.audit import records, timeline
from checkrein.audit.record_types import LogEntry, MemberRun
from checkrein.core.errors import StoreError
from checkrein.core.events import (
    Acted,
    Approved,
    Event,
    Expired,
    Held,
    Intended,
    Rejected,
    Ruled,
    Started,
    Stopped,
    Told,
)
from checkrein.core.state import State
from checkrein.flows.team import rounds, team_progress
from checkrein.flows.team.events import MemberStarted, StepResult
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run, child_id

MAX_DETAIL = 300
_STAGES = {"planning": "plan", "conflict": "merge", "unresolved": "merge", "mended": "merge"}


class LogLine(NamedTuple):
    """A line of a team's log, without its time."""

    stage: str
    text: str
    tone: str | None = None


def log_and_members(kernel: Kernel, state: State) -> tuple[list[LogEntry], list[MemberRun]]:
    """The `log` and the `children` of a team's audit record."""
    lines = [(event.at, log_line(state, event)) for event in state.events if not isinstance(event, Intended)]
    members: list[MemberRun] = []
    for key in state.proposals:
        if not kernel.journal.rows(run := child_id(kernel, state.run, key)):
            continue
        try:
            member = Run.load_blocking(kernel, run).state
        except StoreError:
            members.append({"run": run, "status": "damaged"})
            continue
        result, started = records.result(kernel, member).to_json(), member.started.view(MemberStarted)
        members.append(
            MemberRun(
                run=run,
                status=result["status"],
                cost_usd=result["cost_usd"],
                tokens=result["tokens"],
                role=started.role or None,
                task=started.task or None,
                model=started.model or None,
            )
        )
        lines += [(event.at, _if_decisive(member, event, speaker(member))) for event in member.events]
    lines.sort(key=lambda pair: pair[0])
    return [LogEntry(at=at, stage=line.stage, text=line.text, tone=line.tone) for at, line in lines if line], members


def speaker(state: State) -> str:
    """A chair or a role, with the task that tells it from others of its kind."""
    return "/".join(filter(None, (state.started.role, state.started.task)))


def log_line(state: State, event: Event) -> LogLine | None:
    """For an event of the team's own run, if it is worth a line. Content may have been pruned."""
    stage = _stage_under_way(state, event)
    match event:
        case Started():
            return LogLine("demand", _with_detail(f"from {event.by.id}", event.goal))
        case Told(about="message") if event.by:
            return LogLine("follow-up", _with_detail(f"from {event.by.id}", event.text))
        case Ruled(tool=team_progress.TRIAGE):
            return _rating(state, event)
        case Intended():
            return _step_began(state, event)
        case Acted():
            return _step_ended(event)
        case Stopped() if event.status != "waiting":
            return LogLine("verdict", _with_detail(event.status, event.reason), event.status)
        case Ruled():
            stage = _stage(event.proposal)
        case Held() | Approved() | Rejected() | Expired():
            stage = _stage(state.approvals[event.approval].proposal)
    return _if_decisive(state, event, stage)


def _stage_under_way(state: State, event: Event) -> str:
    """For a gate's result, which does not say what it was run on."""
    begun = (one for one in reversed(state.events[: event.seq]) if isinstance(one, Intended))
    return next((_stage(one.proposal) for one in begun), team_progress.WHOLE)


def _if_decisive(state: State, event: Event, stage: str) -> LogLine | None:
    if not ((entry := timeline.describe(state, event)) and entry.decisive and entry.summary):
        return None
    detail = " ".join(line.text for line in entry.details)
    return LogLine(stage, _with_detail(entry.summary.text, detail), entry.summary.tone)


def _rating(state: State, event: Ruled) -> LogLine:
    rating = {"auto_approve": "simple", "human_review": "complex"}.get(event.rung, event.rung)
    by = f", by the rules ({', '.join(event.rules)})" * bool(event.rules)
    answer = state.answer(event.proposal)
    said = f"the model said {answer['complexity']}. {answer['reason']}" if answer else ""
    return LogLine("triage", _with_detail(rating + by, said))


def _stage(key: str) -> str:
    word, *rest = key.split()
    return f"task {rest[0]}" if word == "task" else _STAGES.get(word, word)


def _step_began(state: State, event: Intended) -> LogLine | None:
    stage, who = _stage(event.proposal), event.tool.rpartition(".")[2]
    match rounds.StepKey.parse(event.proposal).step.split():
        case ["council" | "planning", _]:
            return LogLine(stage, f"{who} is reading")
        case ["task", number, tier]:
            title = team_progress.tasks(state)[int(number) - 1]["title"]
            return LogLine(stage, _with_detail(f"{who}, on the {tier} model", title))
        case ["conflict", *_]:
            return LogLine(stage, f"{who} takes up the conflict")
        case [rounds.BASE]:
            return LogLine(stage, "the gates run on the commit that the work starts from")
        case [team_progress.MEND]:
            return LogLine(stage, f"{who} takes up what failed")
        case [team_progress.WHOLE]:
            return LogLine(stage, "the gates run on all the tasks together")
    return None


def _step_ended(event: Acted) -> LogLine:
    step, stage, value = event.view(StepResult), _stage(event.proposal), event.value
    who = event.tool.rpartition(".")[2] + (f" ({step.model})" if step.model else "")
    match rounds.StepKey.parse(event.proposal).step.split():
        case ["merge", number, *_] if step.conflicts:
            return LogLine(stage, _with_detail(f"task {number} is in conflict", ", ".join(step.conflicts)), "note")
        case [rounds.BASE] if step.outcome == "red":
            return LogLine(stage, _with_detail("its gates already fail", step.problem, "."), "problem")
        case [rounds.BASE] if step.outcome == "ok":
            return LogLine(stage, "it passes its gates", "ok")
        case _ if step.outcome != "ok":
            return LogLine(stage, _with_detail(f"{who}: {step.status or step.outcome}", step.problem, "."), "problem")
        case ["council", _] if value:
            tone = "note" if value["position"] == "oppose" else None
            return LogLine(stage, _with_detail(f"{who}: {value['position']}", value["summary"], "."), tone)
        case ["planning", _] if value:
            tasks = ", ".join(task["id"] for task in value["tasks"])
            return LogLine(stage, _with_detail(f"{who} proposes {tasks}", value["summary"]))
        case ["merge", number, *_]:
            return LogLine(stage, f"task {number} is merged", "ok")
        case [team_progress.WHOLE]:
            return LogLine(stage, "the tasks pass their gates together", "ok")
        case [team_progress.DELIVERY]:
            return LogLine(stage, f"the branch {step.branch}", "ok")
    return LogLine(stage, f"{who}: done" + (f", as commit {step.commit[:10]}" if step.commit else ""), "ok")


def _with_detail(head: str, detail: str, mark: str = ":") -> str:
    text = " ".join(detail.split())
    return f"{head}{mark} {text[:MAX_DETAIL]}{'...' * (len(text) > MAX_DETAIL)}" if text else head
