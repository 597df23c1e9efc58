"""The table `waits`, by which workers find the runs that can go on.

A row stays until a process takes its run up, so no answer is lost between a commit and a worker.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from checkrein.core.events import Approved, Event, Expired, Rejected, Resumed, Started, Stopped
from checkrein.core.state import State
from checkrein.journal.derived import Change, Table

_START = "start"


def _changes(state: State, event: Event) -> Iterator[Change]:
    assert isinstance(event, Started | Stopped | Resumed)
    if state.lineage:
        return
    if not isinstance(event, Stopped) and event.queued:
        yield WAITS.put(run=state.run, what=_START)
    elif isinstance(event, Stopped) and event.status == "waiting":
        yield from (WAITS.put(run=state.run, what=what) for what in (*_still_open(state), *_below(event)))
    elif not isinstance(event, Started) and state.has_waited:
        yield WAITS.remove(run=state.run)


def _still_open(state: State) -> list[str]:
    return [*(approval.id for approval in state.open_approvals), *(wait.id for wait in state.open_waits)]


def _below(stopped: Stopped) -> list[str]:
    return [*stopped.waits_for, *(wait["id"] for wait in stopped.waits_below)]


def _maybe_forgotten(state: State) -> Iterator[Change]:
    """A worker that finds a run still waiting removes the rows of the waits that are over, and records nothing.

    This lists every wait of the run but one that no worker can have removed. `required_by` takes out the open ones.
    """
    if state.lineage or not (state.queued or state.status == "waiting"):
        return
    ever = {_START, *state.approvals, *(wait.id for wait in state.parked.values())}
    ever.update(what for event in state.events if isinstance(event, Stopped) for what in _below(event))
    kept = _START if state.queued else _last_to_end(state)
    yield from (_OPTIONAL.put(run=state.run, what=what) for what in ever - {kept})


def _last_to_end(state: State) -> str | None:
    """Once nothing is left to wait for, the run moves as soon as a worker looks at it."""
    withdrawn = any(approval.status == "withdrawn" for approval in state.approvals.values())
    if _still_open(state) or (state.stopped and _below(state.stopped)) or withdrawn:
        return None
    ends = [(wait.end.seq, wait.id) for wait in state.parked.values() if wait.end]
    ends += [(event.seq, event.approval) for event in state.events if isinstance(event, Approved | Rejected | Expired)]
    return max(ends)[1] if ends else None


def required_by(still_open: Mapping[str, Any]) -> list[Change]:
    """No worker removes the row of an open approval or a parked call."""
    return [_OPTIONAL.remove(what=still_open["id"])]


_OPTIONAL = Table("optional_waits", ("run", "what"), (), derive=_maybe_forgotten)
WAITS = Table("waits", ("run", "what"), (), (Started, Stopped, Resumed), _changes, keeps_first=True, optional=_OPTIONAL)
