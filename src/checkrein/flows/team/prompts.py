"""What each of a team's models is asked to do."""

from collections.abc import Sequence

from checkrein.config import TeamConfig
from checkrein.core.state import State
from checkrein.flows.team import team_progress
from checkrein.flows.team.contracts import PlannedTask
from checkrein.flows.team.events import TeamStarted

TRIAGE = (
    "Rate this demand on a code repository. It is simple if one person could do it in a few files, with no "
    "choice of design and no bearing on security, stored data or a public interface. Otherwise it is complex."
)
MOST_RETOLD = 4000


def demand(state: State) -> str:
    return f"The demand:\n{state.started.goal}"


def for_a_chair(state: State) -> str:
    return f"Read what you need of the repository, and give your own opinion on this demand.\n\n{demand(state)}"


def for_the_planner(state: State, team: TeamConfig) -> str:
    roles = [
        f"- {name}: may change {', '.join(role.writes)}. {role.instructions}"
        for name, role in team.roles.items()
        if role.writes
    ]
    started = state.started.view(TeamStarted)
    kinds = [f"- {name}: {gate.get('run', gate['kind'])}" for name, gate in started.gates.items()]
    parts = [
        "Plan this demand as few tasks. Each must change files, and must pass its gates by itself, on top of the "
        "tasks that it needs. Tasks that do not need each other run at the same time, so keep them to different files.",
        demand(state),
        "\n".join(["The roles:", *roles]),
        "\n".join(["The gates:", *kinds, f"These close every task: {', '.join(started.verify)}."]),
        team_progress.minutes(state),
    ]
    return "\n\n".join(filter(None, parts))


def for_a_task(state: State, task: PlannedTask, earlier: str | None) -> str:
    parts = [
        f"Your task: {task['title']}\n{task['instructions']}",
        f"It is one part of a plan, whose other parts are not yours: {team_progress.plan(state)['summary']}",
        demand(state),
        earlier and f"An earlier try was thrown away: {earlier[:MOST_RETOLD]}",
    ]
    return "\n\n".join(filter(None, parts))


def for_a_conflict(task: PlannedTask, files: Sequence[str]) -> str:
    return (
        f"Your work conflicts with another task's in: {', '.join(files)}. Git has marked the places. "
        f"Keep what both sides meant, and leave no marker.\n\nYour task was: {task['title']}\n{task['instructions']}"
    )
