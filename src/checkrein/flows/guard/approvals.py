"""Asks a person about an outside agent's call.

A session cannot wait, so each approval is a run of its own. After a yes, the same call passes once, in any session.
"""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import starmap
from typing import Any, Literal, NamedTuple

from checkrein.core.actors import Actor, groups_among
from checkrein.core.errors import NotFound
from checkrein.core.events import Intended, Observed, Returned
from checkrein.core.state import ApprovalState, State
from checkrein.flows.authorisation import RuledCall
from checkrein.flows.guard import standing
from checkrein.flows.guard.events import ApprovalStarted, Prompted, SessionStarted
from checkrein.flows.guard.flow import GuardFlow, recorded_call
from checkrein.journal import queries
from checkrein.journal.database import WriteConflict
from checkrein.kernel.authority import approvers, still_needed
from checkrein.kernel.cases import explain
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.observations import beyond, together
from checkrein.kernel.previews import describe
from checkrein.kernel.proposal_functions import ProposalFunction
from checkrein.kernel.run import Run, run_id_of
from checkrein.kernel.standalone_approval import KEY, ApprovalRequest, args_asked_about
from checkrein.kernel.switch import run_is_off


class Verdict(NamedTuple):
    """The guard's answer to a call."""

    outcome: Literal["passed", "prompted", "held", "rejected"]
    """`prompted` leaves it to the host's own prompt, and `held` to an approval."""
    reason: str = ""
    approval: str | None = None
    scope: str | None = None
    """For a prompted call, what a standing approval of it would cover."""


class Host(NamedTuple):
    """What the look-ups and the preview of one call need from the program that made it."""

    deps: Any = None
    loop: asyncio.AbstractEventLoop | None = None
    """Where its async functions must run."""
    preview: ProposalFunction | None = None
    """The tool's own, if `[tools]` may not know of it."""


NO_HOST = Host()


def approval_of(state: State) -> ApprovalState | None:
    """The approval that such a run consists of."""
    return state.proposal(KEY).approval


class CallApproval:
    """The approval of one call. It is kept over retries, so that a write conflict does not waste a person's yes."""

    can_stand = True
    """Whether a person can make it a standing approval."""

    def __init__(
        self,
        flow: GuardFlow,
        call: dict[str, Any],
        *,
        host_can_ask: bool = False,
        used: str | None = None,
        host: Host = NO_HOST,
    ) -> None:
        """`used` is an approval that this call has used up already, and that still holds for it."""
        self._flow, self._call, self._host_can_ask, self._used = flow, call, host_can_ask, used
        self.host = host
        self._scope: str | None = None
        self.repeats: list[str] = []
        """The attempt of unknown outcome that the call would repeat. A yes that was given before it does not count."""

    async def ask(self, run: Run, calls: Sequence[RuledCall]) -> Verdict:
        kernel = run.kernel
        if off := run_is_off(run, await kernel.query(queries.switches), *(case.tool for case, _ in calls)):
            return Verdict("rejected", off.reason)
        groups = sorted({group for call in calls for group in approvers(self._flow.config, *call)})
        reason = kernel.secrets.scrub(" ".join(dict.fromkeys(starmap(explain, calls))))
        # The host's prompt goes to whoever runs the agent, who cannot stand for a group.
        # Nor does it show a total, and the host would go ahead after it with no fresh look-up.
        reads_world = any(kernel.policy.plan(case.target).reads_world for case, _ in calls)
        prompts = self._host_can_ask and not groups_among(groups) and not reads_world
        fresh = together([run.state.proposal(case.key).rulings[-1] for case, _ in calls])
        if self._used and not prompts and await self._still_holds(run, self._used, fresh):
            return Verdict("passed", approval=self._used)
        self._scope = scope = standing.scope_of(kernel, calls, groups) if self.can_stand else None
        asked = (self._flow.approvals, run, self.about(run), self._call["args"])
        if scope and (found := await standing.find(*asked, scope, groups)):
            return Verdict("passed", approval=found)
        case, preview = calls[0].case, self.host.preview or self._flow.preview(self._call["tool"])
        described = await describe(run, case.key, preview, case.values) if preview else {}
        if prompts:
            return Verdict("prompted", f"{described.get('text', '')} {reason}".strip(), scope=scope)
        rules = list(dict.fromkeys(id for _, ruling in calls for id in ruling.rules))
        return await self._open_or_use(run, reason, rules, groups, described, fresh)

    async def _still_holds(self, run: Run, used: str, fresh: Observed) -> bool:
        if not fresh.live_rules and not self.repeats:
            return True
        approval = approval_of(asked := (await Run.load(run.kernel, run_id_of(used))).state)
        return approval is not None and not beyond(fresh, approval.shown) and not self._predates_the_doubt(asked)

    def _predates_the_doubt(self, asked: State) -> bool:
        """Whether the person was asked without being told of the attempt that the call would repeat."""
        return bool(self.repeats) and list(asked.started.view(ApprovalStarted).repeats) != self.repeats

    def about(self, run: Run) -> list[Any]:
        """What the calls that share this approval have in common."""
        call = self._call
        return [
            run.state.actor.id,
            call["tool"],
            call["args"],
            call.get("paths"),
            _folder(run.state, call),
            *self.repeats,
        ]

    def details(self, run: Run) -> ApprovalStarted:
        return ApprovalStarted(session=run.id)

    async def open_for(self, run: Run, prompted: Returned) -> Verdict:
        """An approval of a call that the host put to its user, so that a person can make it stand."""
        self._scope, rules = prompted.view(Prompted).scope, run.state.proposal(prompted.proposal).rulings[-1].rules
        return await self._open_or_use(run, prompted.problem, list(rules), [], {}, Observed())

    async def _open_or_use(
        self, run: Run, reason: str, rules: list[str], groups: list[str], described: dict[str, Any], fresh: Observed
    ) -> Verdict:
        call, actor, about = self._call, run.state.actor, self.about(run)
        preview = {"folder": folder} if (folder := _folder(run.state, call)) not in (None, ".") else {}
        request = ApprovalRequest(
            what=call["tool"],
            args=call["args"],
            reason=reason,
            rules=rules,
            approvers=groups,
            preview=preview,
            described=described,
            once=True,
        ).including(self.details(run), fresh, *([ApprovalStarted(scope=self._scope)] if self._scope else []))
        if self.repeats:
            request.including(ApprovalStarted(repeats=self.repeats))

        def used_up(earlier: State) -> bool:
            """A no holds for its session, and a yes for one call."""
            if earlier.status == "rejected":
                return earlier.started.view(ApprovalStarted).session != run.id
            proposal = earlier.proposal(KEY)
            if proposal.approval is None or proposal.intent is not None or earlier.pruned:
                return True
            if (
                args_asked_about(earlier) != call["args"]
                or standing.until(earlier)
                or self._predates_the_doubt(earlier)
            ):
                return True
            late = (proposal.approval.opened.expires or "never") <= run.kernel.clock.stamp()
            return late or bool(
                still_needed(earlier, groups, proposal.approved) or beyond(fresh, proposal.approval.shown)
            )

        while True:
            asked = await self._flow.approvals.put(run.kernel, actor, about, request, again=used_up)
            state, approval = asked.state, approval_of(asked.state)
            if approval and state.open_approvals:
                return Verdict("held", reason, approval.id)
            if state.status == "rejected" and state.stopped and not used_up(state):
                return Verdict("rejected", state.stopped.reason or "A person turned this call down.")
            if approval and state.status == "done" and not used_up(state):
                with suppress(WriteConflict):
                    await self._use(asked, approval)
                    return Verdict("passed", approval=approval.id)

    async def _use(self, asked: Run, approval: ApprovalState) -> None:
        """Of two calls that would use one approval, the second finds its sequence number taken."""
        asked.record(Intended(proposal=KEY, tool=self._call["tool"], repeatable=False))
        await asked.commit()
        self._used = approval.id


async def approval_of_prompt(kernel: Kernel, flow: GuardFlow, call: str, actor: Actor) -> str:
    """The id of an open approval for a prompted call, which is named as `RUN:NUMBER`."""
    session, _, number = call.strip().partition(":")
    run = await Run.load(kernel, session, actor)
    for event in () if run.state.pruned else run.state.events:
        if isinstance(event, Returned) and event.proposal == number and event.view(Prompted).scope:
            if recorded_call(run.state, number).get("part"):
                break
            verdict = await CallApproval(flow, recorded_call(run.state, number)).open_for(run, event)
            if verdict.outcome == "held" and verdict.approval:
                return verdict.approval
    raise NotFound(f"{call[:80]!r} cannot be given a standing approval; checkrein show RUN lists the calls that can")


def _folder(state: State, call: dict[str, Any]) -> str | None:
    """Under a policy that guards many repositories, it is absolute."""
    repository, folder = state.started.view(SessionStarted).repository, call.get("folder")
    return os.path.normpath(os.path.join(repository, folder)) if repository and folder else folder
