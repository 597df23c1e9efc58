"""Runs a team's steps and members. Each step is an effect, so what is on record is never done again."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence

from checkrein.config import TeamConfig
from checkrein.config.tools import Context
from checkrein.core.errors import CheckreinError, ConfigError
from checkrein.core.events import EffectResult
from checkrein.core.status import Stop
from checkrein.flows.agent import children
from checkrein.flows.agent.events import AgentStarted
from checkrein.flows.results import result_of
from checkrein.flows.team import team_progress
from checkrein.flows.team.events import MemberStarted, StepResult, TeamStarted
from checkrein.flows.team.member import Member
from checkrein.flows.team.repo import Repo
from checkrein.journal.database import WriteConflict
from checkrein.kernel.cases import UNRULED, Case
from checkrein.kernel.effects import Basis, HarnessFault, act
from checkrein.kernel.run import Run

SHARED_WORKTREE = "base"
"""The worktree that the chairs and the planner share."""
_MOST_URGENT_FIRST = ("rejected", "off", "limit", "waiting")


class TeamRun:
    """One demand on its way through a team: its run, its members and its clone."""

    def __init__(self, run: Run, config: TeamConfig, members: Mapping[str, Member]) -> None:
        self.run, self.config, self.members = run, config, members
        self.started = run.state.started.view(TeamStarted)
        self.repo = Repo(run.kernel, run.id, self.started.repo, self.started.prefix)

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

        basis = Basis(basis="approval") if self.run.state.approvals else None
        acted = await act(self.run, Case(key, tool, UNRULED, {}, "", repeatable=True), effect, details=basis)
        if self.run.live:
            await self.run.commit()
        return acted if isinstance(acted, Stop) else acted.view(StepResult)

    def member(self, name: str) -> Member:
        if (member := self.members.get(f"{self.run.state.name}.{name}")) is None:
            raise ConfigError(f"run {self.run.id} needs {name}, who is no longer in the team; put that back, or cancel")
        return member

    async def consult(self, key: str, name: str, tier: str, goal: str) -> StepResult | Stop:
        """A chair or the planner, who only read."""

        async def do() -> StepResult | Stop:
            return await self.run_member(key, name, tier, goal, SHARED_WORKTREE, self.started.base)

        return await self.step(key, f"{self.run.state.name}.{name}", do)

    async def run_member(
        self,
        key: str,
        name: str,
        tier: str,
        goal: str,
        worktree: str,
        base: str,
        task: str = "",
        verify: Sequence[str] = (),
        conflicts: Sequence[str] = (),
    ) -> StepResult | Stop:
        """Start a member's run in a worktree at `base`, or go on with it."""
        member, model, state = self.member(name), getattr(self.config.models, tier), self.run.state

        async def opening() -> MemberStarted:
            await self.repo.check_out(worktree, base, afresh=worktree != SHARED_WORKTREE)
            started = MemberStarted(
                role=member.config.role,
                model=model,
                task=task,
                untrusted=state.started.untrusted
                or any(e.untrusted for e in state.events if isinstance(e, EffectResult)),
                goal=goal,
                input=self.started.input,
                repo=self.started.repo,
                prefix=self.started.prefix,
                base=base,
                worktree=worktree,
                gates=self.started.gates,
                verify=list(verify),
                conflicts=conflicts,
            )
            snapshot = await member.for_run(self.run.kernel, self.run.id, started).snapshot()
            return started.including(AgentStarted(protected=snapshot))

        ended = await children.run_child(self.run, member, key, opening)
        if (result := result_of(ended)).status == "limit" and result.cause == "usd":
            # A better model would not mend this, and the run goes on if the cap is raised.
            return Stop("limit", result.reason, cause="usd")
        if result.status in ("expired", "cancelled"):
            return Stop(result.status, f"{member.name}: {result.reason}")
        if isinstance(told := children.result_for_parent(ended), Stop):
            return told
        step = StepResult(outcome=told.outcome, status=ended.status, model=ended.started.view(MemberStarted).model)
        return step.including(told.without("calls"))


def first_stop(outcomes: Iterable[object]) -> Stop | None:
    """Of what stopped steps that ran side by side, the one to tell. It names all that waits for a person."""
    stops = [one for one in outcomes if isinstance(one, Stop)]
    if not stops:
        return None
    waits = list(dict.fromkeys(approval for stop in stops for approval in stop.waits_for or ()))
    below = [wait for stop in stops for wait in stop.waits_below or ()]
    ranked = (stop for status in _MOST_URGENT_FIRST for stop in stops if stop.status == status)
    return next(ranked, stops[0])._replace(waits_for=waits or None, waits_below=below or None)
