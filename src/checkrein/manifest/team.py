"""A team's manifest in plain sentences."""

from collections.abc import Iterable, Iterator

from checkrein.manifest import phrases
from checkrein.manifest.schema import Manifest, TeamManifest

_OF_A_RATING = phrases.RUNGS | {"human_review": "counts as complex"}


def sections(m: Manifest, team: TeamManifest) -> dict[str, Iterable[str]]:
    return {
        "Models": _models(m, team),
        "What is sent": _data(team),
        "What every member is told": m.instructions.splitlines(),
        "How a demand is handled": _stages(team),
        "The council": _council(team),
        **{f"The {one.part} {one.name}": _role(team, one.name) for one in team.members if one.part != "chair"},
        "What is held or refused": _rules(m),
        "How its work is checked": _gates(team),
    }


def _models(m: Manifest, team: TeamManifest) -> Iterator[str]:
    work = {
        "To rate a demand, and to plan and do a simple one": m.models,
        "For the council, a complex demand, and what the light model could not finish": team.heavy_models,
    }
    for what, (first, *fallbacks) in work.items():
        yield phrases.asks(f"{what}, it asks", first)
        yield from (phrases.asks("If that fails or is switched off, it asks", model) for model in fallbacks)


def _data(team: TeamManifest) -> Iterator[str]:
    yield "The demand and the whole input are sent to the models."
    repo = "the project's repository" if team.repo == "." else f"the repository {team.repo}"
    yield f"So is whatever a member reads of {repo}, with the results of tools and the findings of gates."
    for model in team.other_models:
        yield phrases.asks(f"A judge can pass these on to the model {model.name}, which is", model)
    if team.untrusted_goal:
        yield "The demand counts as untrusted text."


def _stages(team: TeamManifest) -> Iterator[str]:
    council = ", a complex one goes to the council" * any(one.part == "chair" for one in team.members)
    if team.carry:
        yield f"These files, which git ignores, are copied into each worktree: {', '.join(team.carry)}."
    if team.setup:
        yield f"Each worktree is prepared by this command, in the sandbox: {team.setup}"
    yield "First, the gates that cost nothing run on the commit that the work starts from."
    yield f"The demand is rated{council}, and the planner proposes tasks. All of that only reads."
    yield "No role starts work until a person approves the plan, which they may edit. No setting lifts that."
    yield "Each task is done in a worktree of its own, and the work is delivered as a new branch."
    if team.mend_attempts:
        yield f"If the merged work fails its gates, a role is asked to fix it. The most tries: {team.mend_attempts}."
    yield "No other branch and no uncommitted work is touched, and nothing is pushed."


def _council(team: TeamManifest) -> Iterator[str]:
    chairs = [one for one in team.members if one.part == "chair"]
    yield "Each chair can only read, and sees no other's opinion." if chairs else "There is none."
    yield from (f"{one.name} is told: {' '.join(one.instructions.split())}" for one in chairs)


def _role(team: TeamManifest, name: str) -> Iterator[str]:
    role = next(one for one in team.members if one.name == name)
    yield f"It is told: {' '.join(role.instructions.split())}"
    yield f"It may change: {', '.join(role.writes)}." if role.writes else "It may change no file, and is given no task."
    if any(tool.name == "shell" and tool.source == "workspace" for tool in role.tools):
        yield f"Its shell lines may name {', '.join(role.commands) or 'no program'}."
    yield from phrases.tools_and_servers(role)


def _rules(m: Manifest) -> Iterator[str]:
    rating, plan, *calls = m.authority.actions
    yield "A plan is used only if its roles and gates are known, and its tasks can be ordered. It holds no command."
    yield "A write outside a role's files, or a command that is not its own, is rejected."
    yield from phrases.floors(m, calls)
    for rule in m.refusals.rules:
        tools = [name for name in rule.applies_to if name not in (rating.name, plan.name)]
        if rating.name in rule.applies_to:
            yield phrases.by_rule(rule, f"a demand {_OF_A_RATING[rule.then]}")
        if plan.name in rule.applies_to:
            yield phrases.by_rule(rule, f"a plan {phrases.RUNGS[rule.then]}")
        if tools:
            yield phrases.by_rule(rule, f"a call of {phrases.calls(m, tools)} {phrases.RUNGS[rule.then]}")


def _gates(team: TeamManifest) -> Iterator[str]:
    yield from phrases.gates(team.gates, "any task, or the whole, is done")
    yield from phrases.gates(team.other_gates, "a task whose plan names it, or the whole with that task, is done")
