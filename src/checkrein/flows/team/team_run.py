"""Runs a team's steps and members. Each step is an effect, so what is on record is never done again."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from checkrein.config import TeamConfig
from checkrein.config.tools import Context
from checkrein.core.errors import CheckreinError, ConfigError
from checkrein.core.events import EffectResult
from checkrein.core.findings import Evidence
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.flows.agent import children
from checkrein.flows.agent.events import AgentStarted, ChildResult
from checkrein.flows.agent.transcript import Transcript
from checkrein.flows.results import result_of
from checkrein.flows.team import briefs, team_progress
from checkrein.flows.team.events import MemberStarted, StepResult, TeamStarted
from checkrein.flows.team.member import Member
from checkrein.flows.team.repo import Repo
from checkrein.flows.team.rounds import Round, rounds
from checkrein.flows.team.worktrees import Worktrees
from checkrein.gates import frozen
from checkrein.gates.gate import GateContext, Gates
from checkrein.journal.database import WriteConflict
from checkrein.kernel.cases import UNRULED, Case
from checkrein.kernel.effects import Basis, HarnessFault, act
from checkrein.kernel.run import Run
from checkrein.kernel.starts import OUTAGES

SHARED_WORKTREE = "base"
"""The worktree that the chairs and the planner share."""
_MOST_URGENT_FIRST = ("rejected", "off", "limit", "waiting")


class Assignment(NamedTuple):
    """What one run of a chair or a role is to do, and where."""

    name: str
    tier: str
    goal: str
    label: str = ""
    """Tells it from the member's other runs, in the bill and in a script."""
    worktree: str = SHARED_WORKTREE
    base: str | None = None
    """By default the round's."""
    verify: Sequence[str] = ()
    conflicts: Sequence[str] = ()
    optional: bool = False
    """Whether the team goes on without this run if its model is down."""

    def pauses_at(self, limit: str | None, ended: State) -> bool:
        """Whether the team waits for this limit to be raised. Otherwise it goes on without this run."""
        if limit == "usd":
            return True
        if self.name.startswith("council."):
            return False
        if self.verify:
            # No setting makes the light model's window larger.
            return self.tier == "heavy" or limit != "context"
        # More steps help a planner that was still reading, and not one whose plans were invalid.
        return self.tier == "heavy" and all(turn.items for turn in Transcript.of(ended).turns[-1:])


class TeamRun:
    """One demand on its way through a team: its run, its members and its clone."""

    def __init__(self, run: Run, config: TeamConfig, members: Mapping[str, Member]) -> None:
        self.run, self.config, self.members = run, config, members
        self.started = run.state.started.view(TeamStarted)
        self.repo = Repo(run.kernel, run.id, self.started.repo, self.started.prefix)
        self._anyone = next(iter(members.values()))
        self.worktrees = Worktrees(run, self.repo, config, partial(self._anyone.sandbox, run.kernel))

    @property
    def round(self) -> Round:
        return rounds(self.run.state)[-1]

    @cached_property
    def gates(self) -> Gates:
        """As they were when the demand came."""
        return frozen.thaw(dict(self.started.gates), self._anyone.gates, self.run.kernel, self._anyone.toolbox.sources)

    def gate_context(self, claim: str | None, diff: str) -> GateContext:
        """`Worktrees.check` gives it its folder and its sandbox."""
        evidence = Evidence(Path(), self.round.request, self.started.input, claim, diff=diff)
        return GateContext(self.run, evidence, self.config.limits)

    @property
    def tiers(self) -> list[str]:
        """The models to try, in order."""
        models = self.config.models
        return list(
            team_progress.TIERS[team_progress.complexity(self.run.state) == "complex" or models.light == models.heavy :]
        )

    async def step(self, key: str, tool: str, do: Callable[[], Awaitable[StepResult | Stop]]) -> StepResult | Stop:
        async def effect(_: Context) -> StepResult | Stop:
            try:
                return await do()
            except (CheckreinError, WriteConflict) as error:
                raise HarnessFault(error) from None

        basis = Basis(basis="approval") if team_progress.is_approved(self.run.state, self.round) else None
        acted = await act(self.run, Case(key, tool, UNRULED, {}, "", repeatable=True), effect, details=basis)
        if self.run.live:
            await self.run.commit()
        return acted if isinstance(acted, Stop) else acted.view(StepResult)

    def member(self, name: str) -> Member:
        if (member := self.members.get(f"{self.run.state.name}.{name}")) is None:
            raise ConfigError(f"run {self.run.id} needs {name}, who is no longer in the team; put that back, or cancel")
        return member

    async def consult(self, key: str, assignment: Assignment) -> StepResult | Stop:
        """A chair or the planner, who only read."""
        return await self.step(
            key, f"{self.run.state.name}.{assignment.name}", partial(self.run_member, key, assignment)
        )

    async def run_member(self, key: str, assignment: Assignment) -> StepResult | Stop:
        """Start a member's run, or go on with it."""
        member = self.member(assignment.name)
        ended = await children.run_child(self.run, member, key, partial(self._opening, member, assignment))
        if (result := result_of(ended)).status == "limit" and assignment.pauses_at(result.cause, ended):
            return Stop("limit", f"{result.reason} The work so far is kept.", cause=result.cause)
        if result.status in ("expired", "cancelled"):
            return Stop(result.status, f"{member.name}: {result.reason}")
        if assignment.optional and result.status == "off" and result.cause in OUTAGES:
            told: ChildResult | Stop = children.outcome_of(ended)
        else:
            told = children.result_for_parent(ended)
        if isinstance(told, Stop):
            return told
        step = StepResult(outcome=told.outcome, status=ended.status, model=ended.started.view(MemberStarted).model)
        return step.including(told.without("calls"))

    async def _opening(self, member: Member, assignment: Assignment) -> MemberStarted:
        state, kernel, goal = self.run.state, self.run.kernel, assignment.goal
        worktree, base = assignment.worktree, assignment.base or self.round.base
        if worktree == SHARED_WORKTREE:
            await self.repo.check_out(worktree, base, afresh=False)
        elif problem := await self.worktrees.open(worktree, base):
            goal += f"\n\nYour worktree could not be prepared. {problem}"
        results = (event for event in state.events if isinstance(event, EffectResult))
        start = partial(
            MemberStarted,
            role=member.config.role,
            model=getattr(self.config.models, assignment.tier),
            task=assignment.label,
            untrusted=state.started.untrusted or any(result.untrusted for result in results),
            goal=goal,
            input=self.started.input,
            repo=self.started.repo,
            prefix=self.started.prefix,
            base=base,
            worktree=worktree,
            gates=self.started.gates,
            verify=list(assignment.verify),
            conflicts=assignment.conflicts,
        )
        bound = member.for_run(kernel, self.run.id, start())
        # From the demand's own commit, so that no role can write another's instructions.
        notes = kernel.secrets.scrub(await self.repo.first_of(self.started.base, briefs.NOTES))
        started = start(brief=briefs.brief(bound, bound.config, start(), notes))
        return started.including(AgentStarted(protected=await bound.snapshot()))


def first_stop(outcomes: Iterable[object]) -> Stop | None:
    """Of what stopped steps that ran side by side, the one to tell. It names all that waits for a person."""
    stops = [one for one in outcomes if isinstance(one, Stop)]
    if not stops:
        return None
    waits = list(dict.fromkeys(approval for stop in stops for approval in stop.waits_for or ()))
    below = [wait for stop in stops for wait in stop.waits_below or ()]
    ranked = (stop for status in _MOST_URGENT_FIRST for stop in stops if stop.status == status)
    return next(ranked, stops[0])._replace(waits_for=waits or None, waits_below=below or None)
