"""Puts the files that a session changed back as they were."""

import shutil
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from checkrein.config.tools import Context, ToolError
from checkrein.core.actors import Actor
from checkrein.core.errors import InputError
from checkrein.core.events import Stopped
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.files.git import GitError
from checkrein.files.snapshots import Snapshots
from checkrein.flows.guard.changes import UNDO, Plan, how_changed, plan, repository_of, snapshots_of
from checkrein.flows.guard.events import SessionStarted
from checkrein.flows.guard.flow import GUARD, history_of
from checkrein.journal.database import WriteConflict
from checkrein.kernel.cases import UNRULED, Case
from checkrein.kernel.effects import act
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run
from checkrein.kernel.threads import call_blocking

REPLACED = "replaced"
"""The folder, in the state folder, that keeps what an undo has replaced."""
_REVERSE = {"added": "remove", "deleted": "bring back", "changed": "restore"}


class Preview(NamedTuple):
    """What an undo would do."""

    snapshots: Snapshots
    now: str
    plan: Plan

    @property
    def steps(self) -> dict[str, str]:
        """For each file, what would be done to it."""
        return {path: _REVERSE[how_changed(*versions)] for path, versions in self.plan.files.items()}


def is_hooked(state: State) -> bool:
    """Whether it is the session of a coding agent, which has a working tree."""
    return state.started.flow == GUARD and state.started.view(SessionStarted).protected is not None


def preview(kernel: Kernel, state: State, to: int | None) -> Preview | Stop:
    """`to` is the number of the first call to be undone. It blocks."""
    if to is not None and not 1 <= to <= (last := len(history_of(state).entries)):
        raise InputError(
            f"run {state.run} has no call {to}, since it made only {last}; checkrein show {state.run} lists them"
        )
    snapshots = snapshots_of(kernel, repository_of(state))
    try:
        found = plan(state, snapshots, since=to or 0, now=(now := snapshots.take(thorough=True)))
    except (GitError, OSError) as error:
        return Stop("rejected", f"The files cannot be compared: {error}.", cause="nothing")
    if found is None:
        reason = "There is no snapshot to go back to: none was taken, or it is older than guard.keep_snapshots."
        return Stop("rejected", reason, cause="expired")
    if not found.files:
        return Stop("rejected", "There is nothing to undo: the files are as they were.", cause="nothing")
    return Preview(snapshots, now, found)


async def undo_files(kernel: Kernel, run_id: str, actor: Actor, to: int | None, *, force: bool) -> State | Stop:
    """A Stop says why nothing was changed."""
    run = await Run.load(kernel, run_id, actor)
    if isinstance(seen := await call_blocking(lambda: preview(kernel, run.state, to)), Stop):
        return seen
    if (edited := seen.plan.edited) and not force:
        listed = ", ".join(edited[:20]) + f" and {len(edited) - 20:,} more" * (len(edited) > 20)
        reason = f"Nothing was changed, since these were edited after the agent: {listed}. --force undoes them too."
        return Stop("rejected", reason, cause="conflict")
    aside = kernel.folder / REPLACED / f"{run.id}-{run.head.seq}"

    def restore() -> dict[str, object]:
        try:
            seen.snapshots.restore({path: old for path, (old, _) in seen.plan.files.items()}, aside)
            return {"before": seen.now, "after": seen.snapshots.take(), "files": seen.steps}
        except (GitError, OSError) as error:
            raise ToolError(f"{error}; what was replaced so far is in {aside}") from None

    async def effect(_context: Context) -> dict[str, object]:
        return await call_blocking(restore)

    run.live = run.claimed = True
    case = Case(f"undo {run.head.seq} files", UNDO, UNRULED, {"args": {}}, "args", repeatable=True, undoer=actor)
    try:
        acted = await act(run, case, effect)
    except WriteConflict:
        return Stop("rejected", "Nothing was changed, since the agent is still at work. Stop it first.", cause="busy")
    assert not isinstance(acted, Stop)
    kept = f" What was replaced is kept in {aside}." if aside.exists() else ""
    while True:
        if acted.outcome == "ok":
            reason = f"Undone by {actor.id}{f', from call {to} on' if to else ''}.{kept}"
            run.record(Stopped(status="undone", cause="files", reason=reason, output=seen.steps))
        with suppress(WriteConflict):
            await run.commit()
            break
        # The files have been restored, so the record must say so.
        run = await Run.load(kernel, run_id)
        run.live = run.claimed = True
        run.record(acted.copy())
    return run.state if acted.outcome == "ok" else Stop("failed", f"The undo failed: {acted.problem}.", cause="failed")


def expire(kernel: Kernel, snapshots: Snapshots) -> None:
    """Drop the snapshots and the replaced files that are past their time. It blocks."""
    after: timedelta = min(filter(None, (kernel.config.guard.keep_snapshots, kernel.config.audit.retention)))
    with suppress(GitError, OSError):
        snapshots.expire(after)
        for folder in Path(kernel.folder / REPLACED).glob("*"):
            if time.time() - folder.stat().st_mtime > after.total_seconds():
                shutil.rmtree(folder)
