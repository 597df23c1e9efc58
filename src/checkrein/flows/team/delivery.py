"""Delivers a round's work as a branch, with its diff on record, and starts a follow-up from such a branch."""

from contextlib import suppress

from checkrein.core.errors import ConfigError, InputError, NotAllowed
from checkrein.core.events import Told
from checkrein.core.status import RESUMABLE, Stop
from checkrein.flows.team import team_progress
from checkrein.flows.team.checks import gates_of_the_whole
from checkrein.flows.team.events import StepResult
from checkrein.flows.team.team_progress import DELIVERY
from checkrein.flows.team.team_run import TeamRun
from checkrein.gates.runner import with_needs
from checkrein.kernel.run import Run
from checkrein.kernel.starts import StartOptions
from checkrein.kernel.threads import call_blocking

LONGEST_DIFF = 2_000_000
"""Characters that are kept in the journal. The branch has all of it."""


async def deliver(team: TeamRun, commit: str, stop: Stop | None) -> Stop:
    """`stop` is why the work is not verified. It was paid for, so it is kept, under a name that is no verdict."""
    run, round = team.run, team.round
    wanted = f"checkrein/{run.state.name}/{run.id}{'-unverified' if stop else ''}"

    async def do() -> StepResult:
        files, diff = await team.repo.changes(team.started.base, commit)
        diff = await call_blocking(lambda: _shortened(run.kernel.secrets.scrub(diff)))
        branch = await _make_branch(team, commit, wanted)
        return StepResult(outcome="ok", branch=branch, commit=commit, diff=diff, files=files, not_covered=_gaps(team))

    if isinstance(delivered := await team.step(round.key(DELIVERY), DELIVERY, do), Stop):
        return delivered
    if problem := delivered.problem:
        return Stop("failed", f"The branch could not be made: {problem}")
    aside = f" {wanted} is checked out or has new commits, so it was not moved." * (delivered.branch != wanted)
    if stop:
        return stop._replace(reason=stop.reason + aside)
    gates = team_progress.checks_of_the_whole(run.state, round)[-1].value
    said = f"Verified by {', '.join(gates)}, on the branch {delivered.branch}.{aside}"
    return Stop("done", said, {"branch": delivered.branch, "commit": commit}, cause="verified")


async def _make_branch(team: TeamRun, commit: str, branch: str) -> str:
    """A follow-up never moves a branch under its reviewer, and goes beside it instead."""
    if team.round.number > 1:
        with suppress(ConfigError):
            await team.repo.deliver(commit, branch)
            return branch
        branch += f"-{team.round.number}"
    await team.repo.deliver(commit, branch)
    return branch


def _shortened(diff: str) -> str:
    if len(diff) <= LONGEST_DIFF:
        return diff
    return diff[:LONGEST_DIFF].rpartition("\n")[0] + "\n[The diff is too long to keep. The branch has the rest.]\n"


def _gaps(team: TeamRun) -> list[str]:
    project, ran = team.run.kernel.config, with_needs(team.gates, gates_of_the_whole(team))
    return [*project.check.not_covered, *(f"The gate {name} was not run." for name in project.gates if name not in ran)]


def follow_up(run: Run, message: str, options: StartOptions) -> Told:
    """The event that starts a further round. Raises unless this person can start one now."""
    state = run.state
    if not options.actor.is_same(state.actor):
        raise NotAllowed(f"the run acts for {state.actor.id}, so only they can send it a message")
    if state.pruned or state.status in RESUMABLE:
        advice = "" if state.pruned else "; resume it with no message, or send its plan back with reject --revise"
        raise InputError(
            f"run {run.id} is {'pruned' if state.pruned else state.status}, so it takes no follow-up{advice}"
        )
    if not team_progress.last_branch(state):
        raise InputError(f"run {run.id} delivered no branch to follow up on; make a new demand")
    return Told(about="message", by=options.actor, text=message, attachments=options.attachments)
