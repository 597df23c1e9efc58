"""Reads a team's progress from its events: the rating, the opinions, the plan and each task."""

import re
from typing import cast

from checkrein.core.money import to_nanos, to_usd
from checkrein.core.results import TaskSummary
from checkrein.core.state import State
from checkrein.flows.team.contracts import Opinion, TeamPlan
from checkrein.flows.team.events import StepResult, TeamStarted

TRIAGE, PLAN, WHOLE, DELIVERY = "triage", "plan", "whole", "delivery"
TIERS = ("light", "heavy")
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&]|^[#+=-]|(?<=\d)[.)](?= )")


def outcome(state: State, key: str) -> StepResult | None:
    result = state.proposals[key].result if key in state.proposals else None
    return result.view(StepResult) if result else None


def attempt(task: int, tier: str) -> str:
    """The key of one model's try at a task."""
    return f"task {task} {tier}"


def complexity(state: State) -> str | None:
    """On the ladder a simple demand is `auto_approve`, and a complex one is anything above."""
    if not (rulings := state.proposals[TRIAGE].rulings if TRIAGE in state.proposals else None):
        return None
    return "simple" if rulings[-1].rung == "auto_approve" else "complex"


def opinions(state: State) -> list[Opinion]:
    """Of each chair that has finished."""
    found = []
    for chair in state.started.view(TeamStarted).council:
        if sat := outcome(state, f"council {chair}"):
            absent = {"position": "none", "summary": sat.problem, "risks": [], "conditions": []}
            found.append(cast(Opinion, {"chair": chair} | (sat.value or absent)))
    return found


def reservations(opinion: Opinion) -> list[tuple[str, str]]:
    """Each risk and each condition, after the word for it."""
    return [*(("Risk", text) for text in opinion["risks"]), *(("Condition", text) for text in opinion["conditions"])]


def plan(state: State) -> TeamPlan:
    """With the approver's edit, if there is one. It has no tasks until it is drafted, and after it is pruned."""
    edited = state.proposals[PLAN].edit.get(PLAN) if PLAN in state.proposals else None
    drafts = (draft.value for tier in TIERS if (draft := outcome(state, f"planning {tier}")))
    return edited or next(filter(None, drafts), TeamPlan(summary="", tasks=[]))


def tasks(state: State) -> list[TaskSummary]:
    found = []
    for number, task in enumerate(plan(state)["tasks"], 1):
        tries = [state.proposals[key] for tier in TIERS if (key := attempt(number, tier)) in state.proposals]
        ended = [one.result.view(StepResult) for one in tries if one.result]
        costs = [one.used["cost_usd"] for one in ended if one.used]
        status = "not_started" if not any(one.intent for one in tries) else "unfinished"
        if tries and len(ended) == len(tries):
            status = ended[-1].status or "failed"
        found.append(
            TaskSummary(
                number=number,
                id=task["id"],
                title=task["title"],
                role=task["role"],
                status=status,
                model=ended[-1].model if ended else None,
                runs=[one.child for one in ended if one.child],
                cost_usd=None if None in costs else to_usd(sum(map(to_nanos, filter(None, costs)))),
            )
        )
    return found


def minutes(state: State) -> str | None:
    """Markdown, in which whatever a model or the requester wrote stays plain text."""
    if not (given := opinions(state)):
        return None
    lines = ["# Minutes of the council", "", f"**Demand:** {_plain(state.started.goal)}", ""]
    lines += ["| chair | position |", "| --- | --- |", *(f"| {one['chair']} | {one['position']} |" for one in given)]
    for one in given:
        lines += ["", f"## {one['chair']}", "", _plain(one["summary"])]
        notes = [f"- {word}: {_plain(text)}" for word, text in reservations(one)]
        lines += ["", *notes] if notes else []
    dissent = [
        f"- {one['chair']} opposes: {_plain(one['summary'])}"
        if one["position"] == "oppose"
        else f"- {one['chair']} gave no opinion, which is not support."
        for one in given
        if one["position"] in ("oppose", "none")
    ]
    return "\n".join([*lines, "", "## Dissent", "", *(dissent or ["None."]), ""])


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
