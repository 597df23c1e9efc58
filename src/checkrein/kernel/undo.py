"""Reversing a run's effects, newest first. Each reversal is itself an effect on the one path."""

from collections.abc import Sequence

from checkrein.core.events import Stopped
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.kernel.authority import authorise
from checkrein.kernel.cases import UNRULED, Case, rule
from checkrein.kernel.effects import act
from checkrein.kernel.flow import Flow, Reversal
from checkrein.kernel.run import Run


def is_undo(key: str) -> bool:
    return key.startswith("undo ")


def outstanding(flow: Flow, state: State) -> list[Reversal]:
    """The effects that have not been reversed."""
    undone = {
        key.split(" ", 2)[2]
        for key, proposal in state.proposals.items()
        if is_undo(key) and proposal.result and proposal.result.outcome in ("ok", "confirmed")
    }
    return [reversal for reversal in flow.reversals(state) if reversal.key not in undone]


def case(flow: Flow, state: State, key: str) -> Case:
    return _case(state, next(found for found in flow.reversals(state) if found.key == key.split(" ", 2)[2]))


def _case(state: State, reversal: Reversal) -> Case:
    assert state.undoing is not None
    return Case(
        state.undos_in_doubt.get(reversal.key) or f"undo {state.undoing.seq} {reversal.key}",
        f"undo of {reversal.tool}",
        UNRULED,
        {"args": reversal.args},
        "args",
        repeatable=reversal.repeatable,
        undoer=state.undoing.by,
        gives_back=reversal.reserved,
    )


async def reverse(run: Run, flow: Flow) -> Stop:
    """If one reversal fails, the older effects are left alone. Unless some were reversed, the run is what it was."""
    assert run.state.undoing is not None
    asked = run.state.undoing
    await flow.load_related(run, for_undo=True)
    for reversal in outstanding(flow, run.state):
        if (effect := reversal.effect) is None:
            continue
        undoing = _case(run.state, reversal)
        outcome = authorise(run, flow.config, undoing, rule(run, undoing)) or await act(run, undoing, effect)
        if isinstance(outcome, Stop):
            if outcome.status == "waiting":
                return outcome
            cause, problem = "stopped", outcome.reason
        elif outcome.outcome in ("ok", "confirmed"):
            continue
        else:
            cause, problem = outcome.outcome, outcome.problem
        before = run.state.events[asked.after - 1].view(Stopped)
        reason, left = f"{reversal.tool} could not be undone: {problem}", outstanding(flow, run.state)
        if len(left) == len(flow.reversals(run.state)):
            return Stop(before.status, reason, before.output, before.keep_until, cause)
        reason = f"The run is partly undone. {reason.rstrip('.')}. These calls are still in effect: {_listed(left)}."
        return Stop("failed", reason, None, before.keep_until, cause)
    return Stop("undone", f"Undone by {asked.by.id}.{what_stays(outstanding(flow, run.state))}")


def what_stays(left: Sequence[Reversal]) -> str:
    """Sentences about the effects that cannot be reversed, each after a space."""
    said = ""
    for lacks in ("result", "outcome"):
        if calls := [reversal for reversal in left if reversal.lacks == lacks]:
            said += f" These were not reversed, since no {lacks} is on record for them: {_listed(calls)}."
    tools = ", ".join(reversal.tool for reversal in left if not reversal.lacks)
    return said + (f" These have no undo, and stay as they are: {tools}." if tools else "")


def _listed(calls: Sequence[Reversal]) -> str:
    return "; ".join(map(str, calls))
