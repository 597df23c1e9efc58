"""Describes a delivery for a pull request, from the run's events alone. What models and people wrote stays text."""

import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from textwrap import shorten

from checkrein.core.events import Acted, Answered
from checkrein.core.money import to_nanos, to_usd
from checkrein.core.state import State
from checkrein.core.terminal_text import start_and_end
from checkrein.flows.team import team_progress
from checkrein.flows.team.events import StepResult, TeamStarted
from checkrein.flows.team.rounds import Round, StepKey
from checkrein.flows.team.team_progress import MEND, PLAN, escaped

LONGEST_TITLE, MOST_FILES = 72, 100
_NOTHING_LISTED = "The project lists nothing in `not_covered`. The gates show only what they test."
Delivered = list[tuple[Round, StepResult]]


def describe(state: State) -> str | None:
    """Markdown. None before the first delivery, and once the content is pruned."""
    if state.pruned or not (delivered := team_progress.deliveries(state)):
        return None
    round, last = delivered[-1]
    sections = {
        "Demand": _demand(delivered),
        "Plan": _plans(state, delivered),
        "Dissent": _dissent(state, delivered),
        "Changes": _changes(last),
        "Gates": _gates(state, round),
        "Not covered": iter([f"- {escaped(item)}" for item in last.not_covered] or [_NOTHING_LISTED]),
        "Bill": _bill(state),
    }
    sentence = team_progress.plan(state, delivered[0][0])["summary"].split(". ")[0].rstrip(".")
    head = f"# {escaped(shorten(sentence, LONGEST_TITLE, placeholder='...'))}"
    origin = f"Written by the team {state.name} in run {state.run}, on the branch `{last.branch}`."
    parts = (f"## {heading}\n\n" + "\n".join(lines).strip() for heading, lines in sections.items())
    return "\n\n".join([head, origin, *parts]) + "\n"


def _demand(delivered: Delivered) -> Iterator[str]:
    for round, _ in delivered:
        yield "**Follow-up:** " * (round.number > 1) + escaped(round.request) + "\n"


def _plans(state: State, delivered: Delivered) -> Iterator[str]:
    numbered, statuses = team_progress.numbered_tasks(state), [one["status"] for one in team_progress.tasks(state)]
    for round, _ in delivered:
        yield "**Follow-up:** " * (round.number > 1) + escaped(team_progress.plan(state, round)["summary"]) + "\n"
        for task in numbered[round.number]:
            status = statuses[task["number"] - 1].replace("_", " ")
            yield f"- {escaped(task['title'])} ({escaped(task['role'])}, {status})"
        for event in state.events:
            if isinstance(event, Acted) and StepKey.parse(event.proposal)[:2] == (MEND, round.number):
                status = event.view(StepResult).status or event.outcome
                yield f"- Fix what failed after the merge ({escaped(event.tool.rpartition('.')[2])}, {status})"
        yield ""
        for answer in team_progress.revisions(state, round):
            yield f"{escaped(answer.by.id)} sent an earlier plan back: {escaped(answer.reason)}\n"
        proposal = state.proposals[round.key(PLAN, team_progress.latest_draft(state, round))]
        people = ", ".join(dict.fromkeys(escaped(yes.by.id) for yes in proposal.approved))
        yield f"Approved by {people}{', with an edit' * bool(proposal.edit)}.\n"


def _dissent(state: State, delivered: Delivered) -> Iterator[str]:
    if not (given := [one for round, _ in delivered for one in team_progress.opinions(state, round)]):
        yield "No council sat."
        return
    conditions = [f"- {one['chair']} sets a condition: {escaped(text)}" for one in given for text in one["conditions"]]
    yield from [*team_progress.dissent(given), *conditions] or ["None."]


def _changes(delivery: StepResult) -> Iterator[str]:
    for file in delivery.files[:MOST_FILES]:
        counts = "binary" if file["added"] == "-" else f"+{file['added']} -{file['removed']}"
        yield f"- {_code(file['path'])} ({counts})"
    if len(delivery.files) > MOST_FILES:
        yield f"- and {len(delivery.files) - MOST_FILES:,} more files"


def _gates(state: State, round: Round) -> Iterator[str]:
    checks, settings = team_progress.checks_of_the_whole(state, round), state.started.view(TeamStarted).gates
    if not checks:
        yield "**Not verified.** The work is incomplete, so the gates were not run on the merged work."
        return
    whole = checks[-1]
    yield "On the merged work, in a fresh worktree:" if whole.outcome == "ok" else "**Not verified.** On the whole:"
    yield ""
    for one in whole.gates:
        runs = settings.get(one["gate"], {}).get("run")
        remarks = [*[escaped(one["note"])] * bool(one["note"]), *["it only informs"] * (not one["blocking"])]
        yield "; ".join(
            [f"- {escaped(one['gate'])}{f' ({_code(runs)})' if runs else ''}: **{one['status']}**", *remarks]
        )
    if whole.problem:
        yield "\nWhat failed:\n"
        yield from (f"    {line}" for line in start_and_end(whole.problem, 4000).splitlines())
    if team_progress.red_base(state, round):
        yield "\nA gate was already failing on the commit that this work started from."


def _bill(state: State) -> Iterator[str]:
    spent: defaultdict[str, list[str | None]] = defaultdict(list)
    for event in state.events:
        if isinstance(event, Acted) and event.used:
            spent[event.tool.removeprefix(f"{state.name}.").partition(".")[0]].append(event.used["cost_usd"])
        elif isinstance(event, Answered):
            spent["triage and judges"].append(event.cost_usd)
    yield from ("| by | cost |", "| --- | --- |")
    for who, costs in spent.items():
        yield f"| {escaped(who)} | {_dollars(None if None in costs else sum(map(to_nanos, filter(None, costs))))} |"
    yield f"| **in all**, for {sum(state.tokens):,} tokens | **{_dollars(state.cost)}** |"


def _dollars(nanos: int | None) -> str:
    return "unknown" if nanos is None else f"${Decimal(to_usd(nanos)):.4f}"


def _code(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * (len(fence) > 1)
    return f"{fence}{padding}{' '.join(text.split())}{padding}{fence}"
