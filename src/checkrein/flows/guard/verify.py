"""Verifies an outside agent's work when it wants to stop."""

from collections.abc import Iterator
from copy import deepcopy
from typing import NamedTuple

from checkrein.core.events import Returned, Stopped, Told
from checkrein.core.findings import Call, Evidence
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.flows.guard.approvals import approval_of
from checkrein.flows.guard.changes import take
from checkrein.flows.guard.events import (
    ApprovalStarted,
    SessionStarted,
    SessionStopped,
    SessionTold,
    Snapshot,
    StopReport,
)
from checkrein.flows.guard.flow import OPEN, history_of, recorded_call
from checkrein.flows.guard.session import GuardSession
from checkrein.flows.guard.undo import expire
from checkrein.flows.verification import FINDINGS, Digests, Verification, findings
from checkrein.gates.gate import GateContext
from checkrein.journal import queries
from checkrein.journal.database import WriteConflict
from checkrein.kernel.run import Run
from checkrein.kernel.standalone_approval import ApprovalRequest
from checkrein.kernel.switch import run_is_off
from checkrein.kernel.threads import call_blocking
from checkrein.sandbox import Sandbox

MOST_CONFLICTS = 3
_ATTEMPTS, _PROTECTED = "attempts", "protected"


class StopAnswer(NamedTuple):
    """The answer to an agent that wants to stop. With no findings, it may."""

    findings: str = ""
    """For the agent, who has to go on."""
    note: str = ""
    """For the person, where the stop is let through though the work is not done."""


async def verify_stop(
    session: GuardSession, answer: str, heard: dict[str, str], sandbox: Sandbox | None = None
) -> StopAnswer:
    """`heard` is as in `StopReport`. If another of the agent's calls comes between, the work is checked afresh."""
    conflicts = 0
    while True:
        try:
            async with session.locked(reload=True) as run:
                return await StopVerification(run, session, answer, heard, sandbox).verify()
        except WriteConflict:
            if (conflicts := conflicts + 1) > MOST_CONFLICTS:
                raise


class StopVerification(Verification):
    """The verification at one stop. Its approvals are runs of their own, since the session cannot wait."""

    work = "work"

    def __init__(
        self, run: Run, session: GuardSession, answer: str, heard: dict[str, str], sandbox: Sandbox | None
    ) -> None:
        self._sandbox = sandbox
        flow, self._snapshots, self._snapshot = session.flow, session.snapshots, Snapshot()
        super().__init__(run, flow.config, flow.gates, flow.root.resolve())
        self._flow, self._answer, self._heard, self._last = flow, answer, heard, run.state.events[-1]

    async def verify(self) -> StopAnswer:
        run, heard, started = self.run, self._heard, self.run.state.started.view(SessionStarted)
        first = self._last.view(StopReport).heard
        if heard and first and first["turn"] == heard["turn"] and first != heard:
            return StopAnswer()  # A second report of a stop that has been answered.
        self._flow.reopen(run)
        await run.commit()
        # An agent that had switched the guard to watching would otherwise be the judge of that change.
        snapshot = None if self._flow.config.watch_only and started.watch_only else started.protected
        stop = run_is_off(run, await run.kernel.query(queries.switches)) or await self.check(snapshot)
        self._snapshot = await call_blocking(lambda: take(self._snapshots, thorough=True))
        if stop.waits_for and stop.cause != _PROTECTED:
            commands = " and ".join(self._flow.how_to_approve(approval) for approval in stop.waits_for)
            stop = stop._replace(reason=f"{stop.reason} Ask the user to run: {commands}")
        stop = stop._replace(reason=run.kernel.secrets.scrub(stop.reason))
        if (end := self.conclude(stop)) is None:
            answer = StopAnswer(findings=_text_for_agent(stop))
        elif end.status == "done":
            run.record(
                SessionStopped(status="done", cause=end.cause, reason=end.reason, heard=heard).including(self._snapshot)
            )
            answer = StopAnswer()
        else:
            cause = _ATTEMPTS if stop.cause == FINDINGS or stop.waits_for else "halted"
            run.record(
                SessionStopped(status="unverified", cause=cause, reason=end.reason, heard=heard).including(
                    self._snapshot
                )
            )
            answer = StopAnswer(note=f"The work is unverified. {end.reason}")
        await run.commit()
        if snapshots := self._snapshots:
            await call_blocking(lambda: expire(run.kernel, snapshots))
        return answer

    def can_be_mended(self, stop: Stop) -> bool:
        # An agent that was let go, and has done nothing since, has only answered a question.
        if isinstance(self._last, Stopped) and self._last.cause == _ATTEMPTS:
            return False
        if stop.cause == FINDINGS:
            return not self._flow.config.watch_only
        # Only a person can answer an approval, so the agent hears of each once.
        return bool(stop.waits_for) and all(told.waits_for != stop.waits_for for told in _sent_back(self.run.state))

    @property
    def why_no_retry(self) -> str:
        return "guard.watch_only is set" if self._flow.config.watch_only else f"guard.{super().why_no_retry}"

    @property
    def failed_attempts(self) -> int:
        return len(list(_sent_back(self.run.state)))

    def tell_agent(self, stop: Stop) -> None:
        text = _text_for_agent(stop)
        told = SessionTold(about=FINDINGS, waits_for=stop.waits_for, text=text, heard=self._heard)
        self.run.record(told.including(self._snapshot))

    def approved_writes(self) -> Iterator[Digests]:
        """At an earlier stop, or in a call."""
        for event in self.run.state.events:
            if isinstance(event, Told):
                yield event.view(SessionTold).wrote
            elif isinstance(event, Returned) and event.outcome == "passed" and event.approval:
                yield recorded_call(self.run.state, event.proposal).get("wrote", {})

    async def ask_about(self, changed: Digests, shown: dict[str, str]) -> Stop | None:
        if not changed:
            return None
        run, reason = self.run, "Files that the guard protects have changed since the agent's session began."
        request = ApprovalRequest(what="protected files", args=shown, reason=reason)
        request.including(ApprovalStarted(session=run.id))
        asked = await self._flow.approvals.put(run.kernel, run.state.actor, [run.id, changed], request)
        approval, listed = approval_of(asked.state), ", ".join(f"{name} ({how})" for name, how in shown.items())
        assert approval is not None
        if asked.state.status == "done":
            text = f"Approved as they are: {listed}."
            run.record(SessionTold(about=_PROTECTED, approval=approval.id, text=text, wrote=changed))
            return None
        if asked.state.status == "rejected":
            return findings(f"A person wants these protected files put back: {listed}.")
        how = f"Put them back, or ask the user to run: {self._flow.how_to_approve(approval.id)}"
        return Stop(
            "waiting", f"Protected files have changed: {listed}. {how}", cause=_PROTECTED, waits_for=[approval.id]
        )

    async def gate_context(self) -> GateContext | Stop:
        run, flow = self.run, self._flow
        if not flow.config.verify:
            return flow.between_calls()._replace(cause="unchecked")
        await run.commit()
        calls = [Call(**entry) for entry in history_of(run.state).entries]
        # Only a run with a goal goes without earlier results, which an agent's hands may have made stale.
        evidence = deepcopy(Evidence(flow.root, "", run.state.started.input, self._answer, calls))
        return GateContext(run, evidence, flow.config.limits, sandbox=self._sandbox)


def _text_for_agent(stop: Stop) -> str:
    return f"The work is not done. Fix this, then stop again.\n{stop.reason}" if stop.cause == FINDINGS else stop.reason


def _sent_back(state: State) -> Iterator[SessionTold]:
    """What the agent has been told to mend since a stop was last let through."""
    for event in reversed(state.events):
        if isinstance(event, Stopped) and event.cause != OPEN:
            return
        if isinstance(event, Told) and event.about == FINDINGS:
            yield event.view(SessionTold)
