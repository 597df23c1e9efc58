"""`check --sandbox`: the gates as a team would run them or, where there is no team, as an agent's workspace would."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from checkrein.config import Config
from checkrein.core.errors import NotFound
from checkrein.core.findings import GateResult
from checkrein.core.status import Stop
from checkrein.files.code import Sources
from checkrein.files.referenced import named_files
from checkrein.flows.team.worktrees import free_of_charge
from checkrein.gates import frozen
from checkrein.gates.gate import GateContext, Gates
from checkrein.gates.runner import run_gates, with_needs
from checkrein.kernel.threads import call_blocking
from checkrein.sandbox import Area, Sandbox, readiness

if TYPE_CHECKING:
    from checkrein.flows.team.flow import TeamFlow


class SandboxCheck:
    """Chooses the gates that can run on an agent's work, and runs them behind the same walls."""

    def __init__(self, config: Config, sources: Sources, gates: Gates, teams: Mapping[str, "TeamFlow"]) -> None:
        self._config, self._sources, self._gates, self._teams = config, sources, gates, teams

    async def choose(self, named: list[str] | None) -> list[str]:
        """By default all that can, but for those that ask a model or a person."""
        await readiness(self._config.sandbox)
        fit = frozen.fit_for_a_workspace(self._gates, named or [])
        if not (chosen := named or free_of_charge(fit, list(fit))):
            raise NotFound("there is no gate to run in the sandbox; declare a command gate, or name one")
        return chosen

    async def run(self, names: list[str], context: GateContext) -> tuple[list[GateResult], str] | Stop:
        """The results, and a sentence that says what was checked."""
        if not self._teams:
            root, fixed = (
                self._config.root.resolve(),
                await call_blocking(lambda: named_files(self._config, self._sources)),
            )
            sandbox = Sandbox(self._config, context.run.kernel.private, Area(root, root), fixed)
            return await run_gates(self._gates, names, replace(context, sandbox=sandbox)), "They ran in the sandbox."
        results, places = [], []
        for team in self._teams.values():
            if not (own := self._of_team(team, names)):
                continue
            commit, found = await team.try_gates(own, replace(context, results={}))
            if isinstance(found, str):
                return Stop("unverified", f"No worktree could be prepared for {team.name}. {found}", cause="setup")
            results += found
            places.append(f"commit {commit[:10]} for {team.name}")
        return results, f"They ran in the sandbox, on {' and '.join(places)}, without your uncommitted changes."

    def _of_team(self, team: "TeamFlow", names: Sequence[str]) -> list[str]:
        """A gate that only other teams verify with may be meant for another repository."""
        closing = {name for one in self._teams.values() for name in with_needs(self._gates, one.config.verify)}
        own = with_needs(self._gates, team.config.verify)
        return [name for name in names if name in own or name not in closing]
