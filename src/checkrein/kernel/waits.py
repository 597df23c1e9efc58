"""An effect whose result comes later, with an outside event or with the time."""

from typing import Any

from checkrein.core.events import Event
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.core.waits import Wait, WaitState, format_wait
from checkrein.kernel.run import Run


def park(run: Run, key: str, wait: Wait, facts: dict[str, Any]) -> Event | Stop:
    """The effect has happened, and this is its record until there is a result."""
    asked = {"event": wait.event, "until": wait._deadline(run.kernel.clock)}
    run.record_raw("parked", {"proposal": key, "tool": facts["tool"], "wait": _next_id(run), **asked})
    return collect(run, run.state.parked[key], facts)


def _next_id(run: Run) -> str:
    return f"{run.id}-w{len(run.state.parked) + 1}"


def elapse(run: Run) -> None:
    """Record the end of each wait whose time is up."""
    for wait in run.state.open_waits:
        if (until := wait.opened.facts["until"]) is not None and until <= run.kernel.clock.stamp():
            run.record_raw("elapsed", {name: wait.opened.facts[name] for name in ("proposal", "tool", "event")})


def collect(run: Run, wait: WaitState, facts: dict[str, Any]) -> Event | Stop:
    """The effect's result, if its wait is over. It follows from the record, so any process may work it out."""
    elapse(run)
    if (end := wait.end) is None:
        return standstill(run.state) or Stop(run.state.status, "It ended while it waited.")
    event, until = wait.opened.facts["event"], wait.opened.facts["until"]
    facts = facts | {"outcome": "ok", "duration_ms": None, "waited": end.seq}
    if end.kind == "elapsed" and event is not None:
        problem = f'it was started, but the event "{event}" had not come by {until}'
        return run.record_raw("acted", facts | {"outcome": "timeout"}, {"problem": problem})
    if "data" not in end.content:
        return run.record_raw("acted", facts, {"value": {"event": event} if event else {"waited_until": until}})
    facts |= {"untrusted": True} | ({"scrubbed": True} if end.facts.get("scrubbed") else {})
    return run.record_raw("acted", facts, {"value": end.content["data"]})


def standstill(state: State) -> Stop | None:
    """The stop of a run that has nothing left to do but wait."""
    if not (waits := [wait.opened.facts for wait in state.open_waits]):
        return None
    reason = " ".join(f"{facts['tool']} waits {format_wait(facts['event'], facts['until'])}." for facts in waits)
    return Stop("waiting", reason, cause="event" if any(facts["event"] for facts in waits) else "timer")
