"""An effect whose result comes later, with an outside event or with the time."""

from checkrein.core.events import EffectResult, Elapsed, Parked
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.core.waits import Wait, WaitState, format_wait
from checkrein.kernel.cases import Case
from checkrein.kernel.run import Run


def park(run: Run, case: Case, wait: Wait) -> WaitState:
    """The effect has happened, and this is its record until there is a result."""
    id, until = f"{run.id}-w{len(run.state.parked) + 1}", wait._deadline(run.kernel.clock)
    run.record(Parked(proposal=case.key, tool=case.tool, wait=id, event=wait.event, until=until))
    return run.state.parked[case.key]


def elapse(run: Run) -> None:
    """Record the end of each wait whose time is up."""
    for opened in [wait.opened for wait in run.state.open_waits]:
        if opened.until is not None and opened.until <= run.kernel.clock.stamp():
            run.record(Elapsed(proposal=opened.proposal, tool=opened.tool, event=opened.event))


def collect(run: Run, wait: WaitState) -> EffectResult | Stop:
    """The effect's result, if its wait is over. It follows from the record, so any process may work it out."""
    elapse(run)
    if (end := wait.end) is None:
        return standstill(run.state) or Stop(run.state.status, "It ended while it waited.")
    event, until = wait.opened.event, wait.opened.until
    if isinstance(end, Elapsed) and event is not None:
        return EffectResult(
            outcome="timeout", problem=f'it was started, but the event "{event}" had not come by {until}'
        )
    if isinstance(end, Elapsed) or end.data is None:
        return EffectResult(outcome="ok", value={"event": event} if event else {"waited_until": until})
    return EffectResult(outcome="ok", untrusted=True, scrubbed=end.scrubbed, value=end.data)


def standstill(state: State) -> Stop | None:
    """The stop of a run that has nothing left to do but wait."""
    if not (waits := [wait.opened for wait in state.open_waits]):
        return None
    reason = " ".join(f"{wait.tool} waits {format_wait(wait.event, wait.until)}." for wait in waits)
    return Stop("waiting", reason, cause="event" if any(wait.event for wait in waits) else "timer")
