"""Reads a team's progress from its events: the rating, the opinions, the plan and each task."""

import re
from itertools import chain, count
from typing import cast

from checkrein.core.events import Rejected
from checkrein.core.money import to_nanos, to_usd
from checkrein.core.results import TaskSummary
from checkrein.core.state import State
from checkrein.flows.team.contracts import NumberedTask, Opinion, TeamPlan
from checkrein.flows.team.events import StepResult, TeamStarted
from checkrein.flows.team.rounds import BASE, Round, StepKey, rounds

TRIAGE, PLAN, WHOLE, MEND, DELIVERY = "triage", "plan", "whole", "mend", "delivery"
TIERS = ("light", "heavy")
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&]|^[#+=-]|(?<=\d)[.)](?= )")


def outcome(state: State, key: str) -> StepResult | None:
    result = state.proposals[key].result if key in state.proposals else None
    return result.view(StepResult) if result else None


def attempt(task: int, tier: str) -> str:
    """The key of one model's try at a task."""
    return f"task {task} {tier}"


def complexity(state: State, round: Round | None = None) -> str | None:
    """On the ladder a simple demand is `auto_approve`, and a complex one is anything above.

    Here and below, the round is by default the latest.
    """
    key = (round or rounds(state)[-1]).key(TRIAGE)
    if not (rulings := state.proposals[key].rulings if key in state.proposals else None):
        return None
    return "simple" if rulings[-1].rung == "auto_approve" else "complex"


def red_base(state: State, round: Round) -> StepResult | None:
    """The check of the commit that the round starts from, if a gate failed on it."""
    checked = outcome(state, round.key(BASE))
    return checked if checked and checked.outcome == "red" else None


def opinions(state: State, round: Round | None = None) -> list[Opinion]:
    """Of each chair that has finished."""
    found, round = [], round or rounds(state)[-1]
    for chair in state.started.view(TeamStarted).council:
        if sat := outcome(state, round.key(f"council {chair}")):
            absent = {"position": "none", "summary": sat.problem, "risks": [], "conditions": []}
            found.append(cast(Opinion, {"chair": chair} | (sat.value or absent)))
    return found


def reservations(opinion: Opinion) -> list[tuple[str, str]]:
    """Each risk and each condition, after the word for it."""
    return [*(("Risk", text) for text in opinion["risks"]), *(("Condition", text) for text in opinion["conditions"])]


def revisions(state: State, round: Round) -> list[Rejected]:
    """The answers with which people have sent this round's drafts back, oldest first."""
    found: list[Rejected] = []
    while (proposal := state.proposals.get(round.key(PLAN, len(found) + 1))) and proposal.approval:
        last = proposal.approval.answers[-1] if proposal.approval.answers else None
        if not (isinstance(last, Rejected) and last.revise):
            break
        found.append(last)
    return found


def latest_draft(state: State, round: Round) -> int:
    return len(revisions(state, round)) + 1


def plan(state: State, round: Round | None = None, draft: int | None = None) -> TeamPlan:
    """With the approver's edit, if there is one. It has no tasks until it is drafted, and after it is pruned."""
    round = round or rounds(state)[-1]
    draft = draft or latest_draft(state, round)
    edited = state.proposals[key].edit.get(PLAN) if (key := round.key(PLAN, draft)) in state.proposals else None
    drafts = (one.value for tier in TIERS if (one := outcome(state, round.key(f"planning {tier}", draft))))
    return edited or next(filter(None, drafts), TeamPlan(summary="", tasks=[]))


def is_approved(state: State, round: Round) -> bool:
    proposal = state.proposals.get(round.key(PLAN, latest_draft(state, round)))
    return bool(proposal and proposal.approval and proposal.approval.status == "approved")


def numbered_tasks(state: State) -> dict[int, list[NumberedTask]]:
    """By the number of their round."""
    numbers = count(1)
    return {
        round.number: [NumberedTask(**task, number=next(numbers)) for task in plan(state, round)["tasks"]]
        for round in rounds(state)
    }


def deliveries(state: State) -> list[tuple[Round, StepResult]]:
    made = ((round, outcome(state, round.key(DELIVERY))) for round in rounds(state))
    return [(round, step) for round, step in made if step and step.branch]


def last_branch(state: State) -> str:
    """Empty before the first delivery."""
    return next((step.branch or "" for _, step in reversed(deliveries(state))), "")


def checks_of_the_whole(state: State, round: Round) -> list[StepResult]:
    """One, and a further one for each mend that was handed in."""
    steps = (outcome(state, key) for key in list(state.proposals) if StepKey.parse(key)[:2] == (WHOLE, round.number))
    return [step for step in steps if step]


def tasks(state: State) -> list[TaskSummary]:
    found = []
    for task in chain.from_iterable(numbered_tasks(state).values()):
        number = task["number"]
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


def minutes(state: State, round: Round | None = None) -> str | None:
    """Markdown, in which whatever a model or the requester wrote stays plain text. By default of the last sitting."""
    round = round or next((one for one in reversed(rounds(state)) if opinions(state, one)), None)
    if round is None or not (given := opinions(state, round)):
        return None
    lines = ["# Minutes of the council", "", f"**Demand:** {escaped(round.request)}", ""]
    lines += ["| chair | position |", "| --- | --- |", *(f"| {one['chair']} | {one['position']} |" for one in given)]
    for one in given:
        lines += ["", f"## {one['chair']}", "", escaped(one["summary"])]
        notes = [f"- {word}: {escaped(text)}" for word, text in reservations(one)]
        lines += ["", *notes] if notes else []
    return "\n".join([*lines, "", "## Dissent", "", *(dissent(given) or ["None."]), ""])


def dissent(given: list[Opinion]) -> list[str]:
    """As the items of a list in Markdown."""
    return [
        f"- {one['chair']} opposes: {escaped(one['summary'])}"
        if one["position"] == "oppose"
        else f"- {one['chair']} gave no opinion, which is not support."
        for one in given
        if one["position"] in ("oppose", "none")
    ]


def escaped(text: str) -> str:
    """Text that stays plain in Markdown, on one line."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
