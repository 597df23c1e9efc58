"""A team: check the base, rate the demand, hear the council, plan, wait for a person, work, and verify the whole."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from checkrein.config import Config, TeamConfig
from checkrein.core.actors import ACTOR_SCHEMA
from checkrein.core.contracts import require
from checkrein.core.errors import ConfigError, InputError
from checkrein.core.findings import GateResult
from checkrein.core.ladder import Rung
from checkrein.core.money import to_nanos, to_usd
from checkrein.core.prompts import Message
from checkrein.core.state import State
from checkrein.core.status import RESUMABLE, Stop
from checkrein.files.code import Sources
from checkrein.files.config import blame
from checkrein.flows.agent.agent import ANY_OBJECT, Registry
from checkrein.flows.manifest import ConfiguredFlow, FlowOutline
from checkrein.flows.team import delivery, prompts, team_progress
from checkrein.flows.team.checks import check_base
from checkrein.flows.team.contracts import OPINION, RATING, plan_contract
from checkrein.flows.team.events import StepResult, TeamStarted
from checkrein.flows.team.execution import PlanExecution
from checkrein.flows.team.member import Member
from checkrein.flows.team.outline import outline_of
from checkrein.flows.team.repo import Repo, StartingPoint, remove_stale_clones, starting_point
from checkrein.flows.team.rounds import BASE, StepKey, rounds
from checkrein.flows.team.team_progress import PLAN, TRIAGE
from checkrein.flows.team.team_run import Assignment, TeamRun, first_stop
from checkrein.flows.team.worktrees import Worktrees
from checkrein.gates import frozen
from checkrein.gates.gate import GateContext, Gates
from checkrein.journal.database import WriteConflict
from checkrein.kernel.advance import advance, turn
from checkrein.kernel.approvals import cancel_children
from checkrein.kernel.ask import Question, ask, prepare
from checkrein.kernel.authority import authorise
from checkrein.kernel.cases import Case, Recommendation, as_asked, refusal_of, rule_async
from checkrein.kernel.flow import Editable
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run
from checkrein.kernel.starts import OUTAGES, StartOptions, admit, admit_text, start
from checkrein.kernel.threads import together
from checkrein.policy import Target
from checkrein.sandbox import readiness

_WHY_A_PLAN_WAITS = "No role starts work until a person approves the plan."


class TeamFlow(ConfiguredFlow):
    """A configured team, which takes each demand through its stages."""

    kind = "team"
    config: TeamConfig

    def __init__(self, name: str, project: Config, sources: Sources, gates: Gates, agents: Registry) -> None:
        self.name, self.config, self.project = name, project.teams[name], project
        with blame(f"teams.{name}.verify"):
            self.gates = frozen.fit_for_a_workspace(gates, self.config.verify)
            closing = [gates[gate].config for gate in self.config.verify]
            if not any(gate.blocking and gate.counts_in is None for gate in closing):
                raise ConfigError(
                    "none of these gates is always blocking, so none could verify a task; add a blocking gate"
                )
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
        stop = await check_base(team) or await self._triage(team) or await self._council(team) or await self._plan(team)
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

    async def _triage(self, team: TeamRun) -> Stop | None:
        run, config, key = team.run, self.config, team.round.key(TRIAGE)
        if team_progress.complexity(run.state):
            return None
        files = run.state.attachments(team.round.attachments)
        demand = [Message("user", prompts.demand(run.state), attachments=files)]
        instructions = f"{config.instructions}\n\n{prompts.TRIAGE}".strip()
        answered = await ask(run, Question(key, config.model, instructions, demand, RATING, config.limits, TRIAGE))
        if isinstance(answered, Stop):
            return answered
        case = self.case(run.state, key)
        return refusal_of(case, await rule_async(run, case))

    async def _council(self, team: TeamRun) -> Stop | None:
        """No chair sees another's opinion. An outage stops the team only if no chair could be heard."""
        state, round = team.run.state, team.round
        chairs = team.started.council if team_progress.complexity(state) == "complex" else []
        goal = prompts.for_a_chair(state)

        async def hear(chair: str, *, optional: bool = False) -> StepResult | Stop:
            assignment = Assignment(f"council.{chair}", "heavy", goal, round.label(), optional=optional)
            return await team.consult(round.key(f"council {chair}"), assignment)

        sat = dict(zip(chairs, await together(map(hear, chairs)), strict=True))
        if any(isinstance(one, StepResult) and one.outcome == "ok" for one in sat.values()):
            for chair in [chair for chair, one in sat.items() if isinstance(one, Stop) and one.cause in OUTAGES]:
                sat[chair] = await hear(chair, optional=True)
        return first_stop(sat.values())

    async def _plan(self, team: TeamRun) -> Stop | None:
        """None once a person has approved a draft. One that they send back is drafted again."""
        run, round = team.run, team.round
        draft = team_progress.latest_draft(run.state, round)
        goal = prompts.for_the_planner(run.state, self.config)
        label = round.label(f"revision {draft - 1}" * (draft > 1))
        for tier in team.tiers:
            assignment = Assignment(self.config.planner, tier, goal, label)
            if isinstance(drafted := await team.consult(round.key(f"planning {tier}", draft), assignment), Stop):
                return drafted
            if not (problem := drafted.problem):
                case = self.case(run.state, round.key(PLAN, draft))
                return authorise(run, self.config, case, await rule_async(run, case))
        return Stop("failed", f"There is no plan. {problem}", cause="no_plan")

    def case(self, state: State, key: str) -> Case:
        step, number, draft = StepKey.parse(key)
        if step not in (TRIAGE, PLAN):
            return as_asked(state, key)
        started, (*earlier, round) = state.started.view(TeamStarted), rounds(state)[:number]
        values: dict[str, Any] = {"demand": round.request, "input": started.input, "actor": state.actor.for_rules()}
        if step == TRIAGE:
            return self._rating_case(key, values | ({"answer": answer} if (answer := state.answer(key)) else {}))
        # A follow-up goes on the same branch, so whoever had a say on the demand has one on it too.
        before = [one for one in earlier if team_progress.is_approved(state, one)]
        values["demand"] = "\n\n".join(one.request for one in (*before, round))
        values |= {PLAN: team_progress.plan(state, round, draft), "complexity": team_progress.complexity(state, round)}
        preview = {
            "demand": round.request,
            "complexity": values["complexity"],
            "minutes": team_progress.minutes(state, round),
            "gates": started.verify,
            "spent_usd": to_usd(state.cost or 0),
            "most_usd": to_usd(to_nanos(self.config.limits.usd)),
        } | ({"follow_up": round.number - 1} if earlier else {})
        why = _WHY_A_PLAN_WAITS
        if red := team_progress.red_base(state, round):
            failing = [one["gate"] for one in red.gates if one["blocking"] and one["status"] != "passed"]
            why += (
                f" These gates already fail before any work, and each task must make them pass: {', '.join(failing)}."
            )
            preview["red_base"] = red.problem
        # Whoever a rule on the demand named has their say when there is a plan to look at.
        fired = [id for one in (*before, round) for id in state.proposal(one.key(TRIAGE)).rulings[-1].rules]
        groups = [group for one in self.project.rules if one.id in fired for group in one.approvers]
        return self._plan_case(key, values, why, preview=preview, approvers=groups)

    def _rating_case(self, key: str, values: dict[str, Any]) -> Case:
        """With no valid rating a demand is complex."""
        simple = values.get("answer", {}).get("complexity") == "simple"
        rung: Rung = "auto_approve" if simple else "human_review"
        return Case(key, TRIAGE, self.targets[0], values, "demand", rung, details=Recommendation(recommended=rung))

    def _plan_case(self, key: str, values: dict[str, Any], why: str = _WHY_A_PLAN_WAITS, **more: Any) -> Case:
        return Case(key, PLAN, self.targets[1], values, PLAN, "human_review", why, **more)

    def can_revise(self, key: str) -> bool:
        return StepKey.parse(key).step == PLAN

    def editable(self, state: State, key: str) -> Editable | None:
        if StepKey.parse(key).step != PLAN:
            return None
        return Editable(plan_contract(self.config, list(state.started.view(TeamStarted).gates)), "the plan")

    def example(self, on: str, values: dict[str, Any]) -> Case:
        known = {"demand": values.get("demand", ""), "input": values.get("input", {}), "actor": values["actor"]}
        if on == self.targets[0].names[0]:
            return self._rating_case(TRIAGE, known | {"answer": require(RATING, values.get("answer"), "answer")})
        plan = require(self.plan, values.get(PLAN), PLAN)
        return self._plan_case(PLAN, known | {PLAN: plan, "complexity": values.get("complexity", "simple")})

    def outline(self) -> FlowOutline:
        return outline_of(self.name, self.config, self.members, self.gates, self.targets, self.plan)

    async def run(self, kernel: Kernel, goal: str, given: object, asking: StartOptions) -> tuple[Run, bool]:
        if asking.again:
            raise InputError("each demand is a run of its own, so --again means nothing for a team")
        config, goal = self.config, admit_text(kernel, goal, "the demand")
        entry = admit(kernel, {} if given is None else given, "the input")
        if kernel.temporal is None:
            await self._get_ready(kernel)
        base, prefix = await self._starting_point()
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

    async def _starting_point(self) -> StartingPoint:
        with blame(f"teams.{self.name}.repo"):
            return await starting_point(self.project.root / self.config.repo)

    async def follow_up(self, kernel: Kernel, run_id: str, message: str, options: StartOptions) -> Run:
        """A further round on the delivered branch, within what is left of the demand's money."""
        message = admit_text(kernel, message, "the message")
        while True:
            async with turn(kernel, run_id) as run:
                told = delivery.follow_up(run, message, options)
                if not options.here:
                    run.queue()
                    run.record(told)
                    with suppress(WriteConflict):
                        await run.commit()
                        return run
                    continue
                await self._get_ready(kernel)
                run.claim()
                run.record(told)
                await advance(run, self, options.deps)
                if run.claimed:
                    return run

    async def try_gates(self, names: Sequence[str], context: GateContext) -> tuple[str, list[GateResult] | str]:
        """For `check --sandbox`. Returns the commit, and the results or why no worktree could be prepared."""
        run, (base, prefix) = context.run, await self._starting_point()
        repo = Repo(run.kernel, run.id, self.config.repo, prefix)
        worktrees = Worktrees(run, repo, self.config, partial(next(iter(self.members.values())).sandbox, run.kernel))
        try:
            return base, await worktrees.open(BASE, base) or await worktrees.check(BASE, self.gates, names, context)
        finally:
            await repo.remove()
