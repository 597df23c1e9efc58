"""One session of an outside agent: each call is ruled on and recorded before it is let through."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import islice, starmap
from typing import Any, Literal, NamedTuple

from checkrein.core.actors import Actor
from checkrein.core.events import Acted, Intended, Returned, Stopped
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.flows.guard.events import ApprovalStarted, GuardRuled
from checkrein.flows.guard.flow import GUARD, Calls, GuardFlow
from checkrein.journal import queries
from checkrein.journal.database import WriteConflict
from checkrein.journal.queries import RequestVersion
from checkrein.kernel.authority import approvers, still_needed
from checkrein.kernel.cases import Case, explain, refusal_of, rule
from checkrein.kernel.effects import Effect, act
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run
from checkrein.kernel.standalone_approval import KEY
from checkrein.kernel.starts import request_key
from checkrein.kernel.switch import run_is_off

MOST_AT_ONCE = 20
"""How many calls back the first report of a call is sought."""


class Verdict(NamedTuple):
    outcome: Literal["passed", "prompted", "held", "rejected"]
    """`prompted` leaves it to the host's own prompt, and `held` to an approval."""
    reason: str = ""
    approval: str | None = None


class GuardSession:
    """Keep one for as long as the session lasts, and a call costs the same however many came before."""

    def __init__(
        self,
        kernel: Kernel,
        flow: GuardFlow,
        host: str,
        id: str,
        actor: Actor,
        opening: Callable[[], dict[str, Any]] = dict,
    ) -> None:
        """`opening` gives more content for the session's start, such as the state of the protected files."""
        self.kernel, self.flow, self.actor = kernel, flow, actor
        self._host, self._opening, self._key = host, opening, request_key(kernel, GUARD, actor, [host, id, actor.id])
        self._run: Run | None = None

    @property
    def run(self) -> Run:
        """After `Taken`, call `forget`, and it is read again."""
        if self._run is None:
            earlier = queries.requests(self.kernel.journal.database, self._key)
            if not earlier or (run := Run.load(self.kernel, earlier[0].run)).state.pruned:
                content = {"input": {"host": self._host}, **self._opening()}
                run = Run.start(self.kernel, GUARD, GUARD, self.actor, content, host=self._host)
                claim = RequestVersion(len(earlier) + 1, "", "", run.id)
                run.with_first_commit = partial(queries.claim_requests, claims={self._key: claim})
            # No process advances it, so there is none to fence out but by the sequence of its events.
            run.live = run.claimed = True
            self._run = run
        return self._run

    def forget(self) -> None:
        self._run = None

    def open(self) -> Run:
        """The run, with any earlier verdict of the gates set aside."""
        run = self.run
        if run.state.stopped is None or run.state.stopped.cause != "open":
            standing = self.flow.standing()
            run.record(Stopped(status=standing.status, cause=standing.cause, reason=standing.reason))
        return run

    def begin(self) -> None:
        """Put the session on record before its first call, unless it is there already."""
        try:
            if not self.run.head.seq:
                self.open().commit()
        except BaseException as error:
            self.forget()
            if not isinstance(error, WriteConflict):
                raise

    async def judge(self, call: dict[str, Any], *parts: dict[str, Any], can_ask: bool = False) -> Verdict:
        """For a call that the host will make itself. `call` is as `GuardFlow.case_of` takes it, and not scrubbed.

        `parts` are more calls that happen with it or not at all, as in a patch that makes one file and edits another.
        """
        spent: list[Verdict] = []
        clean = self.kernel.secrets.scrub(written := [call, *parts])
        while True:
            try:
                if "heard" in call and _has_just_passed(self.run, clean[0]):
                    return Verdict("passed")
                run, cases, verdict = await self._rule(clean, can_ask, spent, written)
                with run.transaction() as tx:
                    if off := run_is_off(run, queries.switches(tx), *(case.tool for case in cases)):
                        verdict = Verdict("rejected", off.reason)
                    for case in cases:
                        self._close(run, case, verdict)
                return verdict._replace(reason=self.kernel.secrets.scrub(verdict.reason))
            except BaseException as error:
                self.forget()
                if not isinstance(error, WriteConflict):
                    raise

    async def perform(
        self,
        call: dict[str, Any],
        effect: Effect,
        *,
        timeout: timedelta | None = None,
        approval: str | None = None,
        commit: bool = True,
    ) -> Acted | Verdict:
        """For a call that the harness makes on the agent's behalf. Returns the record of its result.

        `approval` was used by an earlier round of the same call, and holds for this one. Without `commit`, the
        result waits for the run's next commit.
        """
        spent = [Verdict("passed", approval=approval)] if approval else []
        while True:
            run, (case,), verdict = await self._rule([call], False, spent)
            try:
                if verdict.outcome == "passed":
                    facts = {"basis": "approval", "approval": verdict.approval} if verdict.approval else None
                    if not isinstance(acted := await act(run, case, effect, timeout=timeout, facts=facts), Stop):
                        if commit:
                            run.commit()
                        return acted.view(Acted)
                    verdict = Verdict("rejected", acted.reason)
                self._close(run, case, verdict)
                run.commit()
                return verdict
            except WriteConflict:
                self.forget()
                if (intent := run.state.proposal(case.key).intent) and intent.seq <= run.head.seq:
                    raise

    async def _rule(
        self, parts: list[dict[str, Any]], can_ask: bool, spent: list[Verdict], written: Sequence[dict[str, Any]] = ()
    ) -> tuple[Run, list[Case], Verdict]:
        """`spent` carries an approval that was used up over to another try, after a clash with another writer.

        `written` has the parts before the scrub. That is what the host would run, and so what the rules must see.
        """
        run, ruled = self.open(), []
        for call, real in zip(parts, written or parts, strict=True):
            calls, given = Calls.of(run.state).views, run.state.started.input
            key, actor = str(len(calls) + 1), self.actor.for_rules()
            case = self.flow.case_of(key, call, actor, given, calls)
            if real != call:
                case = replace(case, values=self.flow.case_of(key, real, actor, given, calls).values)
            ruled.append((case, rule(run, case)))
        cases, raised = [case for case, _ in ruled], [pair for pair in ruled if pair[1].rung != "auto_approve"]
        if not raised or self.flow.config.watch_only:
            return run, cases, Verdict("passed")
        if stop := next(filter(None, starmap(refusal_of, raised)), None):
            return run, cases, Verdict("rejected", stop.reason)
        if off := run_is_off(run, queries.switches(self.kernel.journal.database), *(case.tool for case in cases)):
            return run, cases, Verdict("rejected", off.reason)
        groups = sorted({group for pair in raised for group in approvers(self.flow.config, *pair)})
        reason = self.kernel.secrets.scrub(" ".join(dict.fromkeys(starmap(explain, raised))))
        # The host's prompt goes to whoever runs the agent, who cannot stand for a group.
        if can_ask and not groups:
            return run, cases, Verdict("prompted", reason)
        rules = list(dict.fromkeys(id for _, ruling in raised for id in ruling.rules))
        if not spent and (verdict := await self._authorise(run, parts[0], reason, rules, groups)).outcome != "passed":
            return run, cases, verdict
        spent[:] = spent or [verdict]
        return run, cases, spent[0]

    async def _authorise(
        self, run: Run, call: dict[str, Any], reason: str, rules: list[str], groups: list[str]
    ) -> Verdict:
        about = [self.actor.id, call["tool"], call["args"], call.get("paths"), call.get("folder")]
        content = {"what": call["tool"], "args": call["args"], "reason": reason, "approvers": groups, "once": True}
        if call.get("folder", ".") != ".":
            content["preview"] = {"folder": call["folder"]}

        def used_up(earlier: State) -> bool:
            """A no holds for its session, and a yes for one call."""
            if earlier.status == "rejected":
                return earlier.started.view(ApprovalStarted).session != run.id
            proposal = earlier.proposal(KEY)
            if proposal.approval is None or proposal.intent is not None or earlier.pruned:
                return True
            late = (proposal.approval.opened.expires or "never") <= self.kernel.clock.stamp()
            return late or bool(still_needed(earlier, groups, proposal.approved))

        while True:
            asked = await self.flow.petitions.put(
                self.kernel, self.actor, about, content, again=used_up, session=run.id, rules=rules
            )
            state, hold = asked.state, asked.state.proposal(KEY).approval
            if hold and state.open_approvals:
                return Verdict("held", reason, hold.id)
            if state.status == "rejected" and state.stopped and not used_up(state):
                return Verdict("rejected", state.stopped.reason or "A person turned this call down.")
            if hold and state.status == "done" and not used_up(state):
                # Of two calls that would use one approval, the second finds its sequence number taken.
                with suppress(WriteConflict):
                    asked.record(Intended(proposal=KEY, tool=call["tool"], repeatable=False))
                    asked.commit()
                    return Verdict("passed", approval=hold.id)

    def _close(self, run: Run, case: Case, verdict: Verdict) -> None:
        returned = partial(
            Returned, proposal=case.key, tool=case.tool, outcome=verdict.outcome, approval=verdict.approval
        )
        run.record(returned(problem=verdict.reason) if verdict.reason else returned())


def _has_just_passed(run: Run, call: dict[str, Any]) -> bool:
    """Whether this is a second report of one call, which must not need a second approval.

    If the agent makes the call again, the event that reported it first reports it again, and that is ruled on.
    """
    calls = Calls.of(run.state)
    for key in islice(reversed(calls.places), MOST_AT_ONCE):
        earlier = run.state.proposal(key).rulings[0].view(GuardRuled).call
        if _gist(earlier) == _gist(call):
            return bool(earlier["heard"] != call["heard"] and calls.views[calls.places[key]]["status"] == "done")
    return False


def _gist(call: dict[str, Any]) -> list[Any]:
    """Each event gives other details."""
    what = {"shell": call["args"].get("command"), "read_file": call.get("paths")}.get(call["tool"], call["args"])
    return [call["tool"], what, call.get("heard", {}).get("turn")]
