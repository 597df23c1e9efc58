"""Done means verified: when an outside agent wants to stop, the harness runs the gates itself."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple

from checkrein.core.events import Returned, Stopped, Told
from checkrein.core.findings import Call, Evidence
from checkrein.core.status import Stop
from checkrein.flows.guard.events import GuardRuled, SessionStarted, SessionStopped, SessionTold, StopReport
from checkrein.flows.guard.flow import Calls
from checkrein.flows.guard.session import GuardSession
from checkrein.gates import protect
from checkrein.gates.gate import GateContext
from checkrein.gates.runner import run_gates
from checkrein.gates.verdict import format_failures, passed, sign_offs
from checkrein.journal import queries
from checkrein.journal.database import WriteConflict
from checkrein.kernel.run import Run
from checkrein.kernel.standalone_approval import KEY
from checkrein.kernel.switch import run_is_off

MOST_CLASHES = 3


class Ending(NamedTuple):
    findings: str = ""
    """For the agent, who has to go on."""
    note: str = ""
    """For the person, where the stop is let through though the work is not done."""


async def end(session: GuardSession, answer: str, heard: dict[str, str]) -> Ending:
    """`heard` is as in a call. An agent's other calls can come between, and then the work is checked afresh."""
    clashes = 0
    while True:
        try:
            return await _end(session, answer, heard)
        except BaseException as error:
            session.forget()
            if not isinstance(error, WriteConflict) or (clashes := clashes + 1) > MOST_CLASHES:
                raise


async def _end(session: GuardSession, answer: str, heard: dict[str, str]) -> Ending:
    run, config = session.run, session.flow.config
    last = run.state.events[-1]
    if heard and (first := last.view(StopReport).heard) and first["turn"] == heard["turn"] and first != heard:
        return Ending()
    # An agent that was let go, and has done nothing since, has only answered a question.
    given_up = isinstance(last, Stopped) and last.cause == "attempts"
    session.open()
    run.commit()
    off = run_is_off(run, queries.switches(run.kernel.journal.database))
    stop = off or await _review(session) or await _verify(session, answer)
    told = list(_told(run))
    reason = run.kernel.secrets.scrub(stop.reason)
    if stop.status == "done":
        run.record(SessionStopped(status="done", cause=stop.cause, reason=reason, heard=heard))
        run.commit()
        return Ending()
    # Only a person can answer an approval, so the agent hears of each once.
    news = stop.cause == "findings" or (stop.waits_for and all(e.waits_for != stop.waits_for for e in told))
    most, watching = config.limits.verify_attempts, config.watch_only and stop.cause == "findings"
    if news and not watching and not given_up and len(told) + 1 < most:
        text = f"The work is not done. Mend this, then stop again.\n{reason}" if stop.cause == "findings" else reason
        run.record(SessionTold(about="findings", waits_for=stop.waits_for, text=text, heard=heard))
        run.commit()
        return Ending(findings=text)
    if stop.cause == "findings":
        why = "the guard only watches" if watching else f"guard.limits.verify_attempts is {most}"
        reason = f"The gates did not pass, and {why}. {reason}"
    cause = "attempts" if news or stop.waits_for else "halted"
    run.record(SessionStopped(status="unverified", cause=cause, reason=reason, heard=heard))
    run.commit()
    return Ending(note=f"The work is unverified. {reason}")


def _told(run: Run) -> Iterator[SessionTold]:
    """The findings that have gone back since a stop was last let through."""
    for event in reversed(run.state.events):
        if isinstance(event, Stopped) and event.cause != "open":
            return
        if isinstance(event, Told) and event.about == "findings":
            yield event.view(SessionTold)


async def _review(session: GuardSession) -> Stop | None:
    """None if nothing protected has changed, or a person has approved these very changes."""
    run, flow = session.run, session.flow
    started = run.state.started.view(SessionStarted)
    # An agent that had switched the guard to watching would otherwise be the judge of that change.
    if not (before := started.protected) or (flow.config.watch_only and started.watch_only):
        return None
    try:
        changed = await protect.changes(run, flow.gates, before, flow.bounds.root)
    except OSError as error:
        return Stop("unverified", f"The protected files cannot be read: {error}", cause="findings")
    approved = dict(_approved(run))
    if not (changed := {name: new for name, new in changed.items() if approved.get(name, "") != new}):
        return None
    shown = protect.format_changes(changed, before)
    reason = "Files that the guard protects have changed since the agent's session began."
    content = {"what": "protected files", "args": shown, "reason": reason}
    asked = await flow.petitions.put(run.kernel, session.actor, [run.id, changed], content, session=run.id)
    hold, listed = asked.state.proposal(KEY).approval, ", ".join(f"{name} ({how})" for name, how in shown.items())
    assert hold is not None
    if asked.state.status == "done":
        run.record(
            SessionTold(about="protected", approval=hold.id, text=f"Approved as they are: {listed}.", wrote=changed)
        )
        return None
    if asked.state.status == "rejected":
        return Stop("unverified", f"A person wants these protected files put back: {listed}.", cause="findings")
    said = f"Protected files have changed: {listed}. Put them back, or ask the user to run: checkrein approve {hold.id}"
    return Stop("waiting", said, waits_for=[hold.id])


def _approved(run: Run) -> Iterator[tuple[str, Any]]:
    """The bytes that a person has agreed to, at an earlier stop or in a call."""
    for event in run.state.events:
        if isinstance(event, Told):
            yield from event.view(SessionTold).wrote.items()
        elif isinstance(event, Returned) and event.outcome == "passed" and event.approval:
            yield from run.state.proposal(event.proposal).rulings[0].view(GuardRuled).call.get("wrote", {}).items()


async def _verify(session: GuardSession, answer: str) -> Stop:
    run, flow = session.run, session.flow
    if not flow.config.verify:
        return flow.standing()._replace(cause="unchecked")
    run.commit()
    calls = [Call(**view) for view in Calls.of(run.state).views]
    # Only a run with a goal goes without earlier results, which an agent's hands may have made stale.
    evidence = deepcopy(Evidence(flow.project.root, "", run.state.started.input, answer, calls))
    scene = GateContext(run, evidence, flow.config.limits)
    results = await run_gates(flow.gates, flow.config.verify, scene)
    if waiting := sign_offs(results):
        commands = " and ".join(f"checkrein approve {approval}" for approval in waiting.waits_for or ())
        return waiting._replace(reason=f"{waiting.reason} Ask the user to run: {commands}")
    if failures := format_failures(results):
        return next(iter(scene.halts), None) or Stop("unverified", failures, cause="findings")
    return passed(results, "work")
