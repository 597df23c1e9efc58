"""Makes a worktree ready for work, with the team's `carry` and `setup`, and runs gates on a commit in one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from checkrein.config import TeamConfig
from checkrein.core.events import Contacted
from checkrein.core.findings import GateResult
from checkrein.core.terminal_text import plain, start_and_end
from checkrein.files.globs import Globs
from checkrein.flows.team.kept_files import copy_in
from checkrein.flows.team.repo import Repo
from checkrein.gates.gate import GateContext, GateCost, Gates
from checkrein.gates.runner import run_gates, with_needs
from checkrein.kernel.progress import progress
from checkrein.kernel.run import Run
from checkrein.kernel.threads import call_blocking
from checkrein.sandbox import Area, Sandbox

MOST_TOLD = 4000


def free_of_charge(gates: Gates, names: Sequence[str]) -> list[str]:
    """Those of these gates and their needs that ask no model and no person."""
    paid = {name for name, gate in gates.items() if gate.cost in (GateCost.MODEL, GateCost.PERSON)}
    return [name for name in with_needs(gates, names) if paid.isdisjoint(with_needs(gates, [name]))]


class Worktrees:
    """The worktrees of one run's clone, each prepared as the team's settings say."""

    def __init__(self, run: Run, repo: Repo, config: TeamConfig, sandbox: Callable[[Area], Sandbox]) -> None:
        self._run, self._repo, self._config, self._sandbox = run, repo, config, sandbox

    async def open(self, worktree: str, commit: str) -> str | None:
        """Afresh. Returns what went wrong in preparing it, which leaves it usable all the same."""
        await self._repo.check_out(worktree, commit)
        if not (self._config.carry or self._config.setup):
            return None
        problem = await self._carry(worktree) or await self._set_up(worktree)
        await self._repo.keep_ignored(worktree, mount=not self._run.kernel.config.sandbox.run_without_a_sandbox)
        return problem

    async def _carry(self, worktree: str) -> str | None:
        area = self._repo.area(worktree)
        try:
            names = await call_blocking(partial(self._to_carry, area.seen_as))
            if unmatched := [
                glob for glob in self._config.carry if glob[0] != "!" and not any(map(Globs([glob]).matches, names))
            ]:
                return f"carry names {unmatched[0]}, which matches no file of yours; make it, or take it out."
            await call_blocking(partial(copy_in, area.seen_as, area.root, names))
        except OSError as error:
            return f"carry failed on {error.filename}: {error.strerror}."
        if loose := await self._repo.untracked(worktree):
            return f"carry names {loose[0]}, which git does not ignore; commit it instead."
        return None

    def _to_carry(self, source: Path) -> list[str]:
        walls = self._sandbox(Area(source, source))
        return [name for name in Globs(self._config.carry).files(source) if not walls.why_unseen(walls.resolve(name))]

    async def _set_up(self, worktree: str) -> str | None:
        if (line := self._config.setup) is None:
            return None
        progress(f"setup: {line}")
        sandbox = await call_blocking(partial(self._sandbox, replace(self._repo.area(worktree), setting_up=True)))
        ran = await sandbox.run(line, self._config.setup_time)
        if ran.contacts:
            self._run.record(Contacted.of(ran.contacts))
        if not (why := ran.limit or ran.overstepped or (ran.code and f"it exited with {ran.code}")):
            return None
        scrub, said = self._run.kernel.secrets.scrub, "\n".join(filter(None, (ran.out.rstrip(), ran.err.rstrip())))
        said = await call_blocking(lambda: start_and_end(scrub(plain(scrub(said))), MOST_TOLD))
        return "\n".join(filter(None, (f"The setup command failed, as {why}.", said, ran.refused)))

    async def check(self, worktree: str, gates: Gates, names: Sequence[str], context: GateContext) -> list[GateResult]:
        """In a worktree that is open. What the gates leave there is removed."""
        area = self._repo.area(worktree)
        sandbox = await call_blocking(partial(self._sandbox, area))
        self._repo.mark_for_gates(worktree)
        results = await run_gates(
            gates, names, replace(context, evidence=replace(context.evidence, root=area.root), sandbox=sandbox)
        )
        await self._repo.clean_after_gates(worktree)
        return results
