"""A team: rate the demand, hear the council, plan, wait for a person, work, and verify the whole."""

from collections.abc import Mapping
from typing import Any

from checkrein.config import Config, TeamConfig
from checkrein.core.actors import ACTOR_SCHEMA
from checkrein.core.contracts import require
from checkrein.core.errors import ConfigError, InputError
from checkrein.core.ladder import Rung
from checkrein.core.money import to_nanos, to_usd
from checkrein.core.prompts import Message
from checkrein.core.state import State
from checkrein.core.status import RESUMABLE, Stop
from checkrein.files.code import Sources
from checkrein.files.config import blame
from checkrein.flows.agent.agent import ANY_OBJECT, Registry
from checkrein.flows.manifest import ConfiguredFlow, FlowOutline
from checkrein.flows.team import prompts, team_progress
from checkrein.flows.team.contracts import OPINION, RATING, plan_contract
from checkrein.flows.team.events import TeamStarted
from checkrein.flows.team.execution import PlanExecution
from checkrein.flows.team.member import Member
from checkrein.flows.team.outline import outline_of
from checkrein.flows.team.repo import remove_stale_clones, starting_point
from checkrein.flows.team.team_progress import PLAN, TRIAGE
from checkrein.flows.team.team_run import TeamRun, first_stop
from checkrein.gates import frozen
from checkrein.gates.gate import Gates
from checkrein.kernel.approvals import cancel_children
from checkrein.kernel.ask import Question, ask, prepare
from checkrein.kernel.authority import authorise
from checkrein.kernel.cases import Case, Recommendation, as_asked, refusal_of, rule_async
from checkrein.kernel.flow import Editable
from checkrein.kernel.kernel import FlowTraits, Kernel
from checkrein.kernel.run import Run
from checkrein.kernel.starts import StartOptions, admit, admit_text, start
from checkrein.kernel.threads import together
from checkrein.policy import Target
from checkrein.sandbox import readiness


class TeamFlow(ConfiguredFlow):
    """A configured team, which takes each demand through its stages."""

    kind = "team"
    traits = FlowTraits(background=True, has_roles=True)
    config: TeamConfig

    def __init__(self, name: str, project: Config, sources: Sources, gates: Gates, agents: Registry) -> None:
        self.name, self.config, self.project = name, project.teams[name], project
        with blame(f"teams.{name}.verify"):
            self.gates = frozen.fit_for_a_workspace(gates, self.config.verify)
            closing = [gates[gate].config for gate in self.config.verify]
            if not any(gate.blocking and gate.counts_in is None for gate in closing):
                raise ConfigError("these gates may only inform, so none could close a task; add one that blocks")
        self.plan = plan_contract(self.config, list(self.gates))
        answers = {f"{name}.council.{chair}": OPINION for chair in self.config.council}
        answers[f"{name}.{self.config.planner}"] = self.plan
        self.members: Mapping[str, Member] = {
            member: Member(member, name, config, answers.get(member), project, sources, gates, agents)
            for member, config in self.config.members(name).items()
        }
        known: dict[str, Any] = {"demand": {"type": "string"}, "input": {}, "actor": ACTOR_SCHEMA}
        planned = {PLAN: self.plan.schema, "complexity": RATING.schema["properties"]["complexity"]}
        self.targets = [
            Target((f"{name}.{TRIAGE}",), known | {"answer": RATING.schema}, "auto_approve", has_effect=False),
            Target((f"{name}.{PLAN}",), known | planned, "human_review", has_effect=False),
        ]

    @property
    def local(self) -> bool:
        return True

    async def advance(self, run: Run) -> Stop:
        if run.lease and not run.state.asked:
            await self._get_ready(run.kernel)
        team = TeamRun(run, self.config, self.members)
        stop = (
            await self._triage(run) or await self._council(team) or await self._plan(team) or await self._approval(run)
        )
        stop = stop or await PlanExecution(team).finish()
        if stop.status not in RESUMABLE:
            await cancel_children(run, run.state.actor, f"the team's run ended as {stop.status}.")
            await team.repo.remove()
        return stop

    async def _get_ready(self, kernel: Kernel) -> None:
        """On the machine that will do the work. What would stop it must come to light before the council is paid."""
        await readiness(self.project.sandbox)
        await prepare(kernel, self.config.models.heavy, self.config.limits)
        await remove_stale_clones(kernel)

    async def _triage(self, run: Run) -> Stop | None:
        if team_progress.complexity(run.state):
            return None
        files = run.state.attachments(run.state.started.attachments)
        config, demand = self.config, [Message("user", prompts.demand(run.state), attachments=files)]
        instructions = f"{config.instructions}\n\n{prompts.TRIAGE}".strip()
        answered = await ask(run, Question(TRIAGE, config.model, instructions, demand, RATING, config.limits, TRIAGE))
        if isinstance(answered, Stop):
            return answered
        case = self.case(run.state, TRIAGE)
        return refusal_of(case, await rule_async(run, case))

    async def _council(self, team: TeamRun) -> Stop | None:
        """No chair sees another's opinion."""
        state = team.run.state
        chairs = team.started.council if team_progress.complexity(state) == "complex" else []
        goal = prompts.for_a_chair(state)
        sat = await together(team.consult(f"council {chair}", f"council.{chair}", "heavy", goal) for chair in chairs)
        return first_stop(sat)

    async def _plan(self, team: TeamRun) -> Stop | None:
        goal = prompts.for_the_planner(team.run.state, self.config)
        for tier in team.tiers:
            drafted = await team.consult(f"planning {tier}", self.config.planner, tier, goal)
            if isinstance(drafted, Stop):
                return drafted
            if problem := drafted.problem:
                continue
            return None
        return Stop("failed", f"There is no plan. {problem}", cause="no_plan")

    async def _approval(self, run: Run) -> Stop | None:
        case = self.case(run.state, PLAN)
        return authorise(run, self.config, case, await rule_async(run, case))

    def case(self, state: State, key: str) -> Case:
        if key not in (TRIAGE, PLAN):
            return as_asked(state, key)
        started = state.started.view(TeamStarted)
        values: dict[str, Any] = {"demand": started.goal, "input": started.input, "actor": state.actor.for_rules()}
        if key == TRIAGE:
            return self._rating_case(values | ({"answer": answer} if (answer := state.answer(TRIAGE)) else {}))
        values |= {PLAN: team_progress.plan(state), "complexity": team_progress.complexity(state)}
        cap = to_nanos(self.config.limits.usd)
        preview = {
            "demand": started.goal,
            "complexity": values["complexity"],
            "minutes": team_progress.minutes(state),
            "gates": started.verify,
            "spent_usd": to_usd(state.cost or 0),
            "most_usd": to_usd(cap),
        }
        # Whoever a rule on the demand named has their say when there is a plan to look at.
        fired = state.proposal(TRIAGE).rulings[-1].rules
        groups = [group for one in self.project.rules if one.id in fired for group in one.approvers]
        return self._plan_case(values, preview=preview, approvers=groups)

    def _rating_case(self, values: dict[str, Any]) -> Case:
        """With no valid rating a demand is complex."""
        simple = values.get("answer", {}).get("complexity") == "simple"
        rung: Rung = "auto_approve" if simple else "human_review"
        return Case(TRIAGE, TRIAGE, self.targets[0], values, "demand", rung, details=Recommendation(recommended=rung))

    def _plan_case(self, values: dict[str, Any], **more: Any) -> Case:
        why = "Nothing is written or executed until a person approves the plan."
        return Case(PLAN, PLAN, self.targets[1], values, PLAN, "human_review", why, **more)

    def editable(self, state: State, key: str) -> Editable | None:
        if key != PLAN:
            return None
        return Editable(plan_contract(self.config, list(state.started.view(TeamStarted).gates)), "the plan")

    def example(self, on: str, values: dict[str, Any]) -> Case:
        known = {"demand": values.get("demand", ""), "input": values.get("input", {}), "actor": values["actor"]}
        if on == self.targets[0].names[0]:
            return self._rating_case(known | {"answer": require(RATING, values.get("answer"), "answer")})
        plan = require(self.plan, values.get(PLAN), PLAN)
        return self._plan_case(known | {PLAN: plan, "complexity": values.get("complexity", "simple")})

    def outline(self) -> FlowOutline:
        return outline_of(self.name, self.config, self.members, self.gates, self.targets, self.plan)

    async def run(self, kernel: Kernel, goal: str, given: object, asking: StartOptions) -> tuple[Run, bool]:
        if asking.again:
            raise InputError("each demand is a run of its own, so --again means nothing for a team")
        config, goal = self.config, admit_text(kernel, goal, "the demand")
        entry = admit(kernel, {} if given is None else given, "the input")
        if kernel.temporal is None:
            await self._get_ready(kernel)
        try:
            base, prefix = await starting_point(self.project.root / config.repo)
        except ConfigError as error:
            raise ConfigError(f"teams.{self.name}.repo: {error}") from None
        gates = frozen.settings(self.gates)

        def check(value: Any) -> TeamStarted:
            return TeamStarted(
                goal=goal,
                input=require(ANY_OBJECT, value, "the input"),
                council=config.council,
                verify=config.verify,
                gates=gates,
                repo=config.repo,
                base=base,
                prefix=prefix,
                untrusted=config.untrusted_goal,
            )

        return await start(kernel, self, asking, entry, check)
