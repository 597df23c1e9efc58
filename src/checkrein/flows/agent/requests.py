"""Takes the requests that leave a toolset along the one path: each is a proposal, and sending it is an effect.

A request that needs a person suspends the call that set it off. An answer in time lets that call go on. Otherwise the
request is aborted and the call is made again later, when the same request finds its approval by its mark.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from checkrein.config.tools import Context
from checkrein.core.clock import format_duration
from checkrein.core.errors import StoreError
from checkrein.core.events import Acted, EffectResult, Returned, Suspended
from checkrein.core.prompts import ToolCall
from checkrein.core.state import ApprovalState
from checkrein.core.status import Stop
from checkrein.flows.agent.cases import AgentCases
from checkrein.flows.agent.events import CallDetails
from checkrein.flows.agent.transcript import REQUEST, ProposedCall, Transcript
from checkrein.flows.authorisation import Concern, RuledCall, authorise_calls
from checkrein.journal import queries
from checkrein.journal.database import WriteConflict
from checkrein.journal.quotas import QuotaMoved
from checkrein.kernel.authority import authorise, expire
from checkrein.kernel.cases import Case, explain
from checkrein.kernel.effects import act
from checkrein.kernel.observations import imagine, observe
from checkrein.kernel.progress import progress
from checkrein.kernel.run import Run
from checkrein.tools.toolset import OutgoingRequest

POLL = 0.1
"""Seconds between looks at the journal while a request is held."""
_FIXED_FOR_A_RUN = ("tool", "input", "actor")


class HeldRequest(NamedTuple):
    """A request that is kept from leaving while a person answers."""

    key: str
    request: OutgoingRequest
    stop: Stop
    answered: asyncio.Future[bool]


class RequestRunner:
    """Rules on one toolset's requests, one at a time, and sends those that may go."""

    def __init__(self, run: Run, agent: AgentCases, toolset: str) -> None:
        self._run, self._agent, self._toolset = run, agent, toolset
        self._tool = agent.toolbox.requests[toolset]
        self._turn = asyncio.Lock()
        """Held to rule or to record. A hold keeps it, since the run can add nothing while an approver may."""
        self._call: asyncio.Future[Any] | None = None
        self._held: asyncio.Future[HeldRequest] = asyncio.Future()

    async def passes(self, args: dict[str, Any], seen: dict[str, Any] | None) -> bool:
        case, kernel = self._case(REQUEST, args, seen), self._run.kernel
        if seen is None:
            known = (*_FIXED_FOR_A_RUN, "args", self._tool.each)
            values = {name: value for name, value in case.values.items() if name in known}
            observed = imagine(kernel, case.target, values, {}).without("now")
        else:
            values, observed = case.values, await observe(self._run, case.key, case.target, case.values)
        ruling = await kernel.policy.rule_async(case.target, values, observed=observed)
        return ruling.rung == "auto_approve" and all(total["amount"] == "0" for total in observed.quotas)

    async def send(self, request: OutgoingRequest) -> Stop | None:
        async def deliver(_: Context) -> EffectResult:
            await turn.aclose()
            result = await request.deliver()
            async with self._turn:
                return result

        try:
            async with AsyncExitStack() as turn:
                await turn.enter_async_context(self._turn)
                if isinstance(known := self._identify(request), Stop):
                    return known
                while not isinstance(case := await self._authorise(request, *known), Stop):
                    with suppress(QuotaMoved):
                        # In an eval, the call that makes the request has been let through already.
                        acted = await act(self._run, case, deliver, writes=False)
                        return acted if isinstance(acted, Stop) else None
                return case
        except (WriteConflict, StoreError):
            # The run meets the same fault at its own next commit.
            return Stop("failed", "It could not be recorded.")

    async def see_through(self, attempt: Callable[[], Awaitable[Acted | Stop]]) -> Acted | Stop | None:
        """Make a call whose effect is `watch`, and take it up again after each answer that comes in time.

        None if its request's approval expired meanwhile, which the next pass over the calls finds.
        """
        try:
            while isinstance(acted := await attempt(), Stop) and self._held.done():
                held = self._held.result()
                if acted is not held.stop:
                    break
                if not await self._answered_in_time(held):
                    expire(self._run)
                    return held.stop if self._approval(held).status == "open" else None
            return acted
        finally:
            call, self._call = self._call, None
            self._release(answered=False)
            if call and call.cancel():
                await asyncio.wait([call])

    async def watch(self, item: ProposedCall, call: Callable[[], Awaitable[Any]]) -> Any:
        """The call's result, or a Stop as soon as one of its requests is held. The call lives on meanwhile."""
        self._call = self._call or asyncio.ensure_future(call())
        self._release(answered=True)
        await asyncio.wait([self._call, self._held], return_when=asyncio.FIRST_COMPLETED)
        if self._call.done():
            return self._call.result()
        held = self._held.result()
        suspended = partial(Suspended, proposal=item.key, tool=item.call.tool, toolset=self._toolset)
        reserved = self._run.state.proposal(item.key).intents[-1].reserved
        self._run.record(suspended(request=held.key, place=held.request.place(), released=reserved))
        return held.stop

    async def recheck(self, key: str) -> Stop | None:
        """How a request that was held stands now. None if the call that set it off can be made again."""
        state = self._run.state
        if state.proposal(key).intent or key in state.returned:
            return None
        return await self._rule(self._agent.case(state, key), None)

    def _identify(self, request: OutgoingRequest) -> tuple[str, dict[str, Any]] | Stop:
        """Its key and what is `seen` of it, given the earlier requests that would do the same."""
        transcript, seen = Transcript.of(self._run.state), request.seen
        if any(earlier.same_as(self._tool.name, request.args, seen) for earlier in transcript.refused):
            return Stop("rejected", "A person has already turned this same request down.")
        key = f"{REQUEST} {len(transcript.requests) + 1}"
        for earlier in transcript.requests_by_mark.get(seen["mark"], ()) if request.foreground else ():
            proposal = transcript.state.proposal(earlier.key)
            asked = proposal.approval is not None and proposal.approval.status != "expired"
            if asked and not proposal.intent and earlier.key not in transcript.state.returned:
                key = earlier.key
            elif proposal.intent and (proposal.result is None or proposal.result.outcome == "timeout"):
                seen = request.seen | {"concern": list(Concern().as_a_repeat())}
            elif proposal.intent:
                seen = request.seen
        return key, seen

    async def _authorise(self, request: OutgoingRequest, key: str, seen: dict[str, Any]) -> Case | Stop:
        while True:
            case = replace(self._case(key, request.args, seen), details=CallDetails(args=request.args, seen=seen))
            stop = await self._rule(case, request)
            if stop is None or stop.status != "waiting" or self._call is None:
                return stop or case
            self._held.set_result(held := HeldRequest(key, request, stop, asyncio.Future()))
            if not await held.answered:
                return stop

    async def _rule(self, case: Case, request: OutgoingRequest | None) -> Stop | None:
        stop = await authorise_calls(self._run, [case], partial(self._ask_a_person, request))
        if stop and stop.status in ("rejected", "needs_info"):
            self._run.record(Returned(proposal=case.key, tool=case.tool, outcome=stop.status, problem=stop.reason))
        return stop

    async def _ask_a_person(self, request: OutgoingRequest | None, calls: Sequence[RuledCall]) -> Stop | None:
        ((case, ruling),) = calls
        if request and self._run.state.proposal(case.key).approval is None:
            if request.foreground and self._call:
                case = replace(case, preview=await request.preview() | self._difference(request.args))
            if not (request.foreground and self._call):
                return Stop("rejected", f"{explain(case, ruling)} Nobody is asked about a request in the background.")
        return authorise(self._run, self._agent.config, case, ruling)

    def _difference(self, args: dict[str, Any]) -> dict[str, str]:
        """For a person who has just approved a request like this one, and may wonder why they are asked again."""
        state = self._run.state
        for earlier in reversed(Transcript.of(state).requests.values()):
            approval, was = (proposal := state.proposal(earlier.key)).approval, earlier.proposed
            if approval and approval.status == "approved" and not proposal.intent and was["url"] == args["url"]:
                old, new = was.get("fields", {}), args.get("fields", {})
                changed = ", ".join(name for name in old | new if old.get(name) != new.get(name))
                what = changed[:300] or "a file or a hidden value"
                return {"text": f"{approval.id} was not sent, as the page now sends this. It differs in: {what}."}
        return {}

    def _case(self, key: str, args: dict[str, Any], seen: dict[str, Any] | None) -> Case:
        item = ProposedCall(key, ToolCall("", self._tool.name, "{}"), 0, proposed=args, seen=seen)
        return self._agent.request_case(Transcript.of(self._run.state), item)

    async def _answered_in_time(self, held: HeldRequest) -> bool:
        run, clock = self._run, asyncio.get_running_loop()
        approval, deadline = self._approval(held), clock.time() + held.request.wait.total_seconds()
        if not held.request.wait:
            return False
        await run.commit()
        progress(f"Waiting {format_duration(held.request.wait)} for: checkrein approve {approval.id}")
        while approval.status == "open" and clock.time() < deadline:
            if Transcript.of(run.state).halted or (run.lease and run.lease.draining.is_set()):
                break
            await asyncio.sleep(POLL)
            if await run.kernel.query(queries.has_grown, run.id, run.head.seq):
                await run.take_in_answers()
        return approval.status in ("approved", "rejected")

    def _approval(self, held: HeldRequest) -> ApprovalState:
        approval = self._run.state.proposal(held.key).approval
        assert approval is not None
        return approval

    def _release(self, *, answered: bool) -> None:
        if self._held.done():
            held, self._held = self._held.result(), asyncio.Future()
            if not held.answered.done():
                held.answered.set_result(answered)
