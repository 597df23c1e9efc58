"""Runs a team's gates on a commit: on the base before any money is spent, and on the whole before it is delivered."""

from collections.abc import Sequence
from posixpath import join, normpath

from checkrein.config import CommandGateConfig
from checkrein.core.findings import GateResult
from checkrein.core.status import Stop
from checkrein.files.globs import Globs
from checkrein.flows.team import team_progress
from checkrein.flows.team.events import GateSummary, StepResult
from checkrein.flows.team.rounds import BASE, rounds
from checkrein.flows.team.team_progress import TRIAGE, WHOLE, last_branch
from checkrein.flows.team.team_run import SHARED_WORKTREE, TeamRun, first_stop
from checkrein.flows.team.worktrees import free_of_charge
from checkrein.gates.command import could_not_start
from checkrein.gates.verdict import format_failures, sign_offs
from checkrein.shell import read_line


async def check_base(team: TeamRun) -> Stop | None:
    """A red base stops nothing, since the demand may be to mend it. A gate that cannot start stops the run."""
    state, round = team.run.state, team.round
    if round.key(BASE) not in state.proposals and any(
        asked.step == round.key(TRIAGE) for asked in state.asked.values()
    ):
        return None  # An earlier release began this run.

    async def do() -> StepResult:
        # A clone that an earlier round left behind would lack what has been committed since.
        await team.repo.remove()
        # Only this machine has the branch of a follow-up, with any commits of the reviewer's.
        if (base := round.base or await team.repo.tip(last_branch(state))) is None:
            return StepResult(outcome="gone", problem=f"The branch {last_branch(state)} is gone; make a new demand.")
        if problem := await team.worktrees.open(SHARED_WORKTREE, base):
            return StepResult(outcome="failed", problem=problem)
        names, context = free_of_charge(team.gates, team.started.verify), team.gate_context(None, "")
        results = await team.worktrees.check(SHARED_WORKTREE, team.gates, names, context)
        if not (failures := format_failures(results)):
            return StepResult(outcome="ok", commit=base, gates=_summaries(results))
        hopeless = any(one.blocks and could_not_start(one) and not _may_be_written(team, one.gate) for one in results)
        outcome = "failed" if hopeless else "red"
        return StepResult(outcome=outcome, commit=base, problem=failures, gates=_summaries(results))

    if isinstance(checked := await team.step(round.key(BASE), "gates", do), Stop):
        return checked
    if checked.outcome == "gone":
        return Stop("failed", checked.problem, cause=BASE)
    if checked.outcome != "failed":
        return None
    advice = "No model was asked. Fix this, and try it with checkrein check --sandbox."
    return Stop("failed", f"The gates cannot run in the sandbox. {advice}\n{checked.problem}", cause=BASE)


def _may_be_written(team: TeamRun, gate: str) -> bool:
    """Whether the gate runs a program that a role may write, and that the demand may therefore be to create."""
    config = team.gates[gate].config
    commands = read_line(config.run).commands if isinstance(config, CommandGateConfig) else []
    programs = [normpath(join(one.folder or "", one.written)) for one in commands if "/" in one.written]
    return any(Globs(role.writes).matches(program) for role in team.config.roles.values() for program in programs)


def gates_of_the_whole(team: TeamRun) -> list[str]:
    """The team's own, and all that an approved plan has named."""
    state = team.run.state
    plans = (team_progress.plan(state, round) for round in rounds(state) if team_progress.is_approved(state, round))
    return list(
        dict.fromkeys([*team.started.verify, *(g for plan in plans for t in plan["tasks"] for g in t["gates"])])
    )


async def check_whole(team: TeamRun, commit: str, attempt: int) -> StepResult | Stop:
    async def do() -> StepResult | Stop:
        if problem := await team.worktrees.open(WHOLE, commit):
            return StepResult(outcome="failed", problem=problem, menders=await _menders(team, commit, []))
        claim, diff = team_progress.plan(team.run.state)["summary"], await team.repo.diff(WHOLE, team.round.base)
        context = team.gate_context(claim, diff)
        results = await team.worktrees.check(WHOLE, team.gates, gates_of_the_whole(team), context)
        if not (failures := format_failures(results)):
            passed = [result.gate for result in results if result.blocking]
            return StepResult(outcome="ok", value=passed, gates=_summaries(results))
        if stop := first_stop([*context.halts, sign_offs(results)]):
            return stop
        menders = await _menders(team, commit, results)
        return StepResult(outcome="failed", problem=failures, gates=_summaries(results), menders=menders)

    return await team.step(team.round.key(WHOLE, attempt), "gates", do)


async def _menders(team: TeamRun, commit: str, results: Sequence[GateResult]) -> list[str]:
    """The plan's roles, the likeliest first. A failed test is only a symptom, so protected files do not count."""
    protected = [Globs(gate.config.protect) for gate in team.gates.values()]
    blamed = {finding.file for result in results if result.blocks for finding in result.findings if finding.file}
    changed = {file["path"] for file in (await team.repo.changes(team.round.base, commit))[0]}

    def owned(role: str, files: set[str]) -> int:
        writes = Globs(team.member(role).config.writes)
        return sum(writes.matches(file) and not any(globs.matches(file) for globs in protected) for file in files)

    roles = dict.fromkeys(task["role"] for task in team_progress.plan(team.run.state)["tasks"])
    return sorted(roles, key=lambda role: (owned(role, blamed), owned(role, changed)), reverse=True)


def _summaries(results: Sequence[GateResult]) -> list[GateSummary]:
    return [GateSummary(gate=one.gate, status=one.status, blocking=one.blocking, note=one.note) for one in results]
