"""A chair or a role: an ordinary agent, with a worktree for its workspace and the gates of its task."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from copy import copy
from typing import Self

from checkrein.config import Config, MemberConfig
from checkrein.core.contracts import Contract
from checkrein.core.events import Told
from checkrein.core.status import Stop
from checkrein.files.code import Sources
from checkrein.flows.agent.agent import Registry
from checkrein.flows.agent.loop import AgentFlow
from checkrein.flows.agent.transcript import Transcript
from checkrein.flows.team import briefs
from checkrein.flows.team.contracts import plan_contract
from checkrein.flows.team.events import MemberStarted
from checkrein.flows.team.repo import Repo
from checkrein.gates import frozen
from checkrein.gates.gate import Gates
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run
from checkrein.sandbox import Area

MOST_NAMED = 20


class Member(AgentFlow):
    """The agent of one chair or role. `for_run` binds a copy of it to a worktree."""

    config: MemberConfig
    _repo: Repo
    _started: MemberStarted

    def __init__(
        self,
        name: str,
        team: str,
        config: MemberConfig,
        answer: Contract | None,
        project: Config,
        sources: Sources,
        gates: Gates,
        agents: Registry,
    ) -> None:
        self.above, self.speaker, self._team = (team,), config.role, project.teams[team]
        super().__init__(name, config, f"teams.{team}.roles.{config.role}", project, sources, gates, agents)
        self.answer = answer

    def for_run(self, kernel: Kernel, team_run: str, started: MemberStarted) -> Self:
        """This member as it is for one run, whatever the configuration has said of the gates since."""
        bound = copy(self)
        bound.config = self.config.model_copy(update={"model": started.model, "verify": list(started.verify)})
        bound.brief = started.brief
        bound.gates = frozen.thaw(dict(started.gates), self.gates, kernel, self.toolbox.sources)
        if self.name == f"{self.above[0]}.{self._team.planner}":
            bound.answer = plan_contract(self._team, list(bound.gates))
        bound._repo = Repo(kernel, team_run, started.repo, started.prefix)
        bound._started, bound._resources = started, None
        return bound

    async def advance(self, run: Run) -> Stop:
        started = run.state.started.view(MemberStarted)
        bound = self.for_run(run.kernel, started.lineage[-1][0], started)
        if run.live:
            await bound._repo.clean_after_gates(started.worktree)
        return await AgentFlow.advance(bound, run)

    def waits_out_an_outage(self, run: Run) -> bool:
        """The heavy model takes over from the light one, and none takes over from the heavy one."""
        return self._started.model == self._team.models.heavy

    def reminder(self, transcript: Transcript) -> Told | None:
        return briefs.steps_left(transcript, self.config.limits.steps)

    def protecting_gates(self) -> list[str]:
        """Not only its task's, or it could weaken a gate that closes another task, and then the whole."""
        return list(self.gates)

    async def diff(self) -> str:
        return await self._repo.diff(self._started.worktree, self._started.base)

    def area(self) -> Area:
        return self._repo.area(self._started.worktree)

    @asynccontextmanager
    async def handed_in(self, run: Run) -> AsyncIterator[str | None]:
        """The gates see just what would be committed, and nothing that they leave behind is."""
        if not self.config.verify or not run.live:
            yield None
            return
        worktree, permissions = self._started.worktree, self.permissions(run)
        changed, strays = await self._repo.stage(worktree, self._started.base, permissions.may_write)
        if strays:
            yield f"These are not yours to change, and were put back: {', '.join(strays[:MOST_NAMED])}."
        elif unresolved := await self._repo.unresolved(worktree, self._started.conflicts):
            yield f"Conflict markers are left in: {', '.join(unresolved[:MOST_NAMED])}."
        elif not changed and not self._started.conflicts:
            yield "No file has changed, so the task has not been carried out."
        else:
            self._repo.mark_for_gates(worktree)
            yield None
            await self._repo.clean_after_gates(worktree)
