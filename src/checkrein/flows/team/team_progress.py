"""A team's run as the course of a demand: its rating, the opinions, the plan and each task."""

import re
from typing import Any

from checkrein.core.events import Event
from checkrein.core.money import to_nanos, to_usd
from checkrein.core.state import State

TRIAGE, PLAN, WHOLE, DELIVERY = "triage", "plan", "whole", "delivery"
TIERS = ("light", "heavy")
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&]|^[#+=-]|(?<=\d)[.)](?= )")


def outcome(state: State, key: str) -> Event | None:
    return state.proposals[key].result if key in state.proposals else None


def attempt(task: int, tier: str) -> str:
    """The key of one model's try at a task."""
    return f"task {task} {tier}"


def complexity(state: State) -> str | None:
    """On the ladder a simple demand is `auto_approve`, and a complex one is anything above."""
    if not (rulings := state.proposals[TRIAGE].rulings if TRIAGE in state.proposals else None):
        return None
    return "simple" if rulings[-1].facts["rung"] == "auto_approve" else "complex"


def opinions(state: State) -> list[dict[str, Any]]:
    """Of each chair that has finished. One that gave none has the position `none`."""
    found = []
    for chair in state.started.content.get("council", ()):
        if sat := outcome(state, f"council {chair}"):
            absent = {"position": "none", "summary": sat.content.get("problem", ""), "risks": [], "conditions": []}
            found.append({"chair": chair} | sat.content.get("value", absent))
    return found


def plan(state: State) -> dict[str, Any] | None:
    """With the approver's edit, if there is one."""
    if PLAN in state.proposals and PLAN in state.proposals[PLAN].edit:
        return dict(state.proposals[PLAN].edit[PLAN])
    drafts = filter(None, (outcome(state, f"planning {tier}") for tier in TIERS))
    return next((draft.content["value"] for draft in drafts if "value" in draft.content), None)


def tasks(state: State) -> list[dict[str, Any]]:
    """Each task of the plan, and how far it came."""
    found = []
    for number, task in enumerate((plan(state) or {}).get("tasks", ()), 1):
        tries = [state.proposals[key] for tier in TIERS if (key := attempt(number, tier)) in state.proposals]
        ended = [one.result.facts for one in tries if one.result]
        costs = [facts["used"]["cost_usd"] for facts in ended if "used" in facts]
        status = "not_started" if not any(one.intent for one in tries) else "unfinished"
        if tries and len(ended) == len(tries):
            status = ended[-1].get("status", "failed")
        found.append(
            {"number": number, **{name: task[name] for name in ("id", "title", "role")}, "status": status}
            | {"model": ended[-1].get("model") if ended else None}
            | {"runs": [facts["child"] for facts in ended if "child" in facts]}
            | {"cost_usd": None if None in costs else to_usd(sum(map(to_nanos, costs)))}
        )
    return found


def minutes(state: State) -> str | None:
    """Markdown, in which whatever a model or the requester wrote stays plain text."""
    if not (given := opinions(state)):
        return None
    lines = ["# Minutes of the council", "", f"**Demand:** {_plain(state.started.content['goal'])}", ""]
    lines += ["| chair | position |", "| --- | --- |", *(f"| {one['chair']} | {one['position']} |" for one in given)]
    for one in given:
        lines += ["", f"## {one['chair']}", "", _plain(one["summary"])]
        notes = [f"- {word}: {_plain(text)}" for word in ("Risk", "Condition") for text in one[f"{word.lower()}s"]]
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
