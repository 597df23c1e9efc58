"""What each of a team's models is asked to do."""

from collections.abc import Iterator, Sequence

from checkrein.config import TeamConfig
from checkrein.core.state import State
from checkrein.core.terminal_text import start_and_end
from checkrein.core.values import dumps
from checkrein.flows.team import team_progress
from checkrein.flows.team.contracts import PlannedTask
from checkrein.flows.team.events import TeamStarted
from checkrein.flows.team.rounds import Round, rounds

TRIAGE = (
    "Rate this demand on a code repository. It is simple if one person could do it in a few files, with no "
    "choice of design and no bearing on security, stored data or a public interface. Otherwise it is complex."
)
MOST_RETOLD = 4000
MOST_FILES = 50


def demand(state: State) -> str:
    """In a follow-up, with what is on the branch already."""
    round = rounds(state)[-1]
    if round.number == 1:
        return f"The demand:\n{round.request}"
    delivered = team_progress.deliveries(state)
    files = ", ".join(file["path"] for file in delivered[-1][1].files[:MOST_FILES])
    return _joined(
        f"The demand, which follows up on earlier work:\n{round.request}",
        "\n".join(
            ["That work is in the repository already. It answered:", *(f"- {one.request}" for one, _ in delivered)]
        ),
        f"It changed: {files}",
        "\n".join(_unfinished(state, delivered[-1][0])),
    )


def _unfinished(state: State, round: Round) -> Iterator[str]:
    numbers = {task["number"] for task in team_progress.numbered_tasks(state)[round.number]}
    for task in team_progress.tasks(state):
        if task["number"] in numbers and task["status"] != "done":
            yield f"This task of it was not finished, and is not there: {task['title']}"


def _red_base(state: State) -> str | None:
    red = team_progress.red_base(state, rounds(state)[-1])
    return f"These gates failed before any of this work:\n{start_and_end(red.problem, MOST_RETOLD)}" if red else None


def for_a_chair(state: State) -> str:
    return f"Read what you need of the repository, and give your own opinion on this demand.\n\n{demand(state)}"


def for_the_planner(state: State, team: TeamConfig) -> str:
    roles = [
        f"- {name}: may change {', '.join(role.writes)}. {' '.join(role.instructions.split())}"
        for name, role in team.roles.items()
        if role.writes
    ]
    started, round = state.started.view(TeamStarted), rounds(state)[-1]
    kinds = [f"- {name}: {gate.get('run', gate['kind'])}" for name, gate in started.gates.items()]
    return _joined(
        "Plan this demand as few tasks. Each must change files, and must pass its gates by itself, on top of the "
        "tasks that it needs. Tasks that do not need each other run at the same time, so keep them to different files.",
        demand(state),
        "\n".join(["The roles:", *roles]),
        "\n".join(["The gates:", *kinds, f"These close every task: {', '.join(started.verify)}."]),
        _red_base(state),
        team_progress.minutes(state, round),
        _sent_back(state, round),
    )


def _sent_back(state: State, round: Round) -> str | None:
    if not (answers := team_progress.revisions(state, round)):
        return None
    last = dumps(team_progress.plan(state, round, len(answers)))
    reasons = [f"- {answer.by.id}: {answer.reason}" for answer in answers]
    return "\n".join([f"This plan was sent back:\n{last}\n", "Revise it, so that it answers all of this:", *reasons])


def for_a_task(state: State, task: PlannedTask, earlier: str | None) -> str:
    return _joined(
        f"Your task: {task['title']}\n{task['instructions']}",
        f"It is one part of a plan, whose other parts are not yours: {team_progress.plan(state)['summary']}",
        demand(state),
        _red_base(state),
        earlier and f"An earlier try was thrown away: {start_and_end(earlier, MOST_RETOLD)}",
    )


def for_a_conflict(task: PlannedTask, files: Sequence[str]) -> str:
    return (
        f"Your work conflicts with another task's in: {', '.join(files)}. Git has marked the places. "
        f"Keep what both sides meant, and leave no marker.\n\nYour task was: {task['title']}\n{task['instructions']}"
    )


def for_a_mend(state: State, problem: str) -> str:
    plan = team_progress.plan(state)
    return _joined(
        "The tasks of a plan each passed their gates, and merged together they do not. Find the cause and fix it, "
        f"keeping what each task meant.\n{problem}",
        "\n".join([f"The plan: {plan['summary']}", *(f"- {task['title']} ({task['role']})" for task in plan["tasks"])]),
        demand(state),
    )


def _joined(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))
