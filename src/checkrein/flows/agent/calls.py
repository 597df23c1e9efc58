"""Runs the tool calls of the model's last turn: each passes its contract, is authorised, and then takes effect."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from checkrein.config import ApprovalConfig
from checkrein.config.tools import Context
from checkrein.core.contracts import format_problems
from checkrein.core.errors import CheckreinError, ConfigError, hint
from checkrein.core.events import Carried, EffectResult, ResultSource, Returned
from checkrein.core.status import Stop
from checkrein.core.values import loads
from checkrein.flows.agent import children, deferral, limits, tool_results
from checkrein.flows.agent.agent import Agent
from checkrein.flows.agent.events import CallDetails
from checkrein.flows.agent.resources import AgentResources
from checkrein.flows.agent.transcript import ProposedCall, Transcript
from checkrein.flows.authorisation import RuledCall, authorise_calls
from checkrein.journal.database import WriteConflict
from checkrein.kernel.ask import NOT_HERE
from checkrein.kernel.attachments import split_attachments
from checkrein.kernel.authority import authorise, next_step
from checkrein.kernel.cases import Case, human_case, rule
from checkrein.kernel.effects import HarnessFault, act, result_of
from checkrein.kernel.previews import describe
from checkrein.kernel.run import Run
from checkrein.kernel.threads import together
from checkrein.kernel.waits import standstill
from checkrein.tools.tool import TIMEOUT, Tool
from checkrein.tools.toolbox import READ_MORE
from checkrein.tools.toolset import InvalidToolCall

APPROVAL_HOLDS = "A person approved this call, and that still holds if you make the very same one again."
REQUEST_HOLDS = "A person approved this call's request. It was not sent, and passes if you have the very same one made."


class NotRun(NamedTuple):
    """Why a call goes back to the model without being run."""

    outcome: str
    problem: str | None = None


class CallRunner:
    """One pass over some open calls. It rules on them one at a time, even where their effects overlap."""

    def __init__(self, run: Run, agent: Agent, resources: AgentResources, transcript: Transcript) -> None:
        self._run, self._agent, self._resources, self._transcript = run, agent, resources, transcript
        self._reads: list[tuple[ProposedCall, Case]] = []
        """Read-only calls that follow each other, and will run side by side."""

    async def run_calls(self, items: Sequence[ProposedCall]) -> Stop | None:
        """Do each call that may be done. One that waits holds up only the later calls of its own toolset."""
        run, config, resources, transcript = self._run, self._agent.config, self._resources, self._transcript
        if stop := self._expired_approval(items):
            return stop
        waits: dict[str, Stop] = {}
        # What was already started comes first, since later rulings must see how it ended.
        for item in sorted(_unended(transcript, items), key=lambda item: run.state.proposal(item.key).intent is None):
            if (queue := resources.toolset_of(item) or item.key) in waits:
                continue
            if self._reads and not self._joins_reads(item) and (stop := await self._run_reads()):
                return stop
            stop = limits.before_call(run, config, transcript.follow(), item)
            if stop := stop or pending_obstacle(run, config, transcript):
                return await self._run_reads() or stop
            if not run.live and item.entry is None and resources.toolset_of(item):
                waits[queue] = NOT_HERE  # Its toolset must look at it first, and is not open in this process.
                continue
            if item.held and (stop := await self._held_request(item)):
                if stop.status == "waiting" or stop is NOT_HERE:
                    waits[queue] = stop
                else:
                    self._give_back(item, stop.status, f"Its request was not sent. {stop.reason}")
                continue
            if (case := await self._case(item)) is None:
                continue
            if stop := await authorise_calls(run, [case], partial(self._ask_a_person, item)):
                approval = run.state.proposal(item.key).approval
                unknown_outcome = approval if approval and approval.unknown_outcome else None
                if stop.status == "waiting":
                    waits[queue] = stop
                    if unknown_outcome:
                        break  # What comes after may rest on that call.
                elif stop.status not in ("rejected", "needs_info") or (
                    unknown_outcome and unknown_outcome.status == "rejected"
                ):
                    return stop
                else:
                    self._give_back(item, stop.status, stop.reason)
            elif resources.reads_only(item):
                self._reads.append((item, case))
            elif stop := await self._perform(item, case):
                return stop
        if stop := await self._run_reads() or next(iter(waits.values()), None):
            return stop
        return standstill(run.state) if _unended(transcript, items) else None

    def _joins_reads(self, item: ProposedCall) -> bool:
        """Whether it can be ruled on, and run, before the reads ahead of it have ended."""
        if self._resources.one_at_a_time or not self._resources.reads_only(item):
            return False
        above = tuple(name for _, name in self._run.state.lineage)
        plan = self._run.kernel.policy.plan(self._agent.target(self._resources.tools[item.call.tool], above))
        return not (plan.reads_outcomes or plan.meters)

    def _expired_approval(self, items: Sequence[ProposedCall]) -> Stop | None:
        """An approval that nobody answered in time ends the run at once. In a conversation, it only fails its call."""
        state = self._run.state
        for item in items if state.approvals else ():
            approval = state.proposal(item.held or item.key).approval
            if approval and approval.status == "expired":
                reason = f"The approval of {item.call.tool} expired at {approval.opened.expires}."
                if not state.is_chat:
                    return Stop("expired", reason)
                self._give_back(item, "expired", reason)
        return None

    async def _held_request(self, item: ProposedCall) -> Stop | None:
        """Why a call that was suspended for its request cannot be made again yet, or at all."""
        assert item.held is not None
        if requests := self._resources.requests.get(self._resources.toolset_of(item) or ""):
            return await requests.recheck(item.held)
        self._run.record(Returned(proposal=item.held, outcome="dropped"))
        return Stop("rejected", "The rules have changed since, so make the call again if it is still needed.")

    def _give_back(self, item: ProposedCall, outcome: str, problem: str | None = None) -> None:
        """Close a call without running it."""
        returned = partial(Returned, proposal=item.key, outcome=outcome)
        self._run.record(returned(problem=problem) if problem else returned())

    async def _case(self, item: ProposedCall) -> Case | None:
        """The call as a case for the policy, or None if it has gone back to the model."""
        if isinstance(args := self._arguments(item), NotRun):
            self._give_back(item, *args)
            return None
        tool, seen, transcript = self._resources.tools[item.call.tool], item.seen, self._transcript
        if tool.toolset and (seen := await self._look(item, tool, args)) is None:
            return None
        if item.entry is not None:
            return self._agent.case_for(transcript, item, tool, args, seen)
        if any(earlier.same_as(tool.name, args, seen) for earlier in transcript.refused):
            self._give_back(item, "rejected", "A person has already turned this same call down.")
            return None
        if any(earlier.same_as(tool.name, args, seen) for earlier in transcript.deferred.values()):
            self._give_back(item, "dropped", deferral.ALREADY_WAITS)
            return None
        case = self._agent.case_for(transcript, item, tool, args, seen)
        stored = ({} if args == loads(item.call.args) else {"args": args}) | ({} if seen is None else {"seen": seen})
        return replace(case, details=CallDetails(**stored)) if stored else case

    def _arguments(self, item: ProposedCall) -> dict[str, Any] | NotRun:
        run, name, tools = self._run, item.call.tool, self._resources.tools
        if (tool := tools.get(name)) is None:
            if run.state.proposal(item.key).intent is not None:
                raise ConfigError(f"run {run.id} had started a call of {name}, which is no longer among its tools")
            if name == READ_MORE:
                return self._read_more(item)
            return NotRun("invalid", f'there is no tool "{name[:80]}"; {hint(name[:80], tools)}')
        if item.entry is not None:
            return dict(item.entry["args"])
        args = tool.read(item.call.args, run.kernel.secrets)
        return NotRun("invalid", args) if isinstance(args, str) else args

    def _read_more(self, item: ProposedCall) -> NotRun:
        """Paging needs no effect: the context window takes the text from the record."""
        asked, problems = tool_results.PAGING.check(loads(item.call.args))
        if problems:
            return NotRun("invalid", f"bad arguments: {format_problems(problems)}")
        source = self._transcript.items.get(asked["result"])
        if source is None or source.end is None or source.end.outcome == "page":
            return NotRun("invalid", "there is no such result; copy its name from the note in the shortened result")
        return NotRun("page")

    async def _look(self, item: ProposedCall, tool: Tool, args: dict[str, Any]) -> dict[str, Any] | None:
        """What a toolset's call would touch now. None if it cannot be made as ruled on, and has gone back."""
        assert tool.toolset is not None
        run, proposal = self._run, self._run.state.proposal(item.key)
        approval, may_have_run = proposal.approval, proposal.intent is not None and not tool.repeatable
        if not run.live or may_have_run or (approval and approval.status != "approved"):
            return item.seen or {}
        toolset = self._resources.toolsets[tool.toolset]
        if item.held and self._transcript.follow().places[tool.toolset] is not item.held_at:
            await toolset.return_to(item.held_at)
        try:
            seen = await toolset.look(tool.name, args, item.seen)
        except InvalidToolCall as invalid:
            make = partial(Returned, proposal=item.key, outcome="invalid")
            returned = make(toolset=tool.toolset, untrusted=tool.options.untrusted).including(invalid.returned)
            if approval and not approval.unknown_outcome and not proposal.edit and "mark" in (item.seen or ()):
                returned.including(make(unused=True, problem=f"{APPROVAL_HOLDS} {returned.problem}"))
            elif item.held and run.state.proposal(item.held).intent is None:
                returned.including(make(problem=f"{REQUEST_HOLDS} {returned.problem}"))
            run.record(returned)
            return None
        return dict(run.kernel.secrets.scrub(seen))

    async def _ask_a_person(self, item: ProposedCall, calls: Sequence[RuledCall]) -> Stop | None:
        """The approval is part of the run. A toolset's call takes over an unused one, or else gets a preview."""
        run, ((case, ruling),) = self._run, calls
        proposal, args = run.state.proposal(item.key), case.values["args"]
        toolset = self._resources.toolsets.get(self._resources.toolset_of(item) or "")
        if toolset and not (proposal.approval or proposal.intent or ruling.provisional):
            if earlier := self._unused_approval(item, args):
                run.record(Carried(proposal=item.key, source=earlier.key))
            else:
                case = replace(case, preview=await toolset.preview(case.tool, args))
        preview = self._resources.tools[item.call.tool].preview
        if preview and isinstance(next_step(run.state, self._agent.config, case, ruling), str):
            if not run.live:
                return NOT_HERE  # An approver's process lacks what the function needs.
            case = replace(case, described=await describe(run, case.key, preview, case.values))
        return authorise(run, self._agent.config, case, ruling)

    def _unused_approval(self, item: ProposedCall, args: dict[str, Any]) -> ProposedCall | None:
        """The same call, if it was approved earlier and could not be made then."""
        for earlier in self._transcript.follow().items.values():
            unused = isinstance(earlier.end, Returned) and earlier.end.unused
            if (
                unused
                and self._run.state.proposal(earlier.key).approval
                and earlier.same_as(item.call.tool, args, item.seen)
            ):
                return earlier
        return None

    async def _run_reads(self) -> Stop | None:
        jobs = [self._perform(item, case) for item, case in self._reads]
        self._reads.clear()
        stops = await together(jobs) if len(jobs) > 1 else [await job for job in jobs]
        return next(filter(None, stops), None)

    async def _perform(self, item: ProposedCall, case: Case) -> Stop | None:
        run, agent, tool, args = self._run, self._agent, self._resources.tools[item.call.tool], case.values["args"]
        requests = self._resources.requests.get(tool.toolset or "")

        async def effect(context: Context) -> Any:
            if tool.agent:
                try:
                    return await children.delegate(run, agent, agent.registry.flows[tool.agent], item.key, args["goal"])
                except (CheckreinError, WriteConflict) as error:
                    raise HarnessFault(error) from None
            if tool.toolset:
                call = partial(self._resources.toolsets[tool.toolset].call, tool.name, args, context)
                value = await (requests.watch(item, call) if requests else call())
            else:
                assert tool.call is not None
                value = await tool.call(context, args)
            value, files = await split_attachments(run.kernel, agent.config.model, value)
            return result_of(value).including(EffectResult(outcome="ok", attachments=files)) if files else value

        # A child keeps to the time by its own limit, and so is never cut off in the middle of an effect.
        timeout = None if tool.agent else tool.options.timeout or TIMEOUT
        if timeout and (left := limits.time_left(run, agent.config, Transcript.of(run.state))) is not None:
            timeout = min(timeout, left)
        source = ResultSource(untrusted=bool(tool.options.untrusted), toolset=tool.toolset)
        writes = not (tool.options.read_only or tool.agent)
        attempt = partial(act, run, case, effect, timeout=timeout, details=source, can_wait=True, writes=writes)
        acted = await (requests.see_through(attempt) if requests else attempt())
        # A call that waits for an event or a time holds up no other.
        return acted if isinstance(acted, Stop) and item.key not in run.state.parked else None


def _unended(transcript: Transcript, items: Sequence[ProposedCall]) -> list[ProposedCall]:
    transcript.follow()
    return [item for item in items if item.end is None]


def pending_obstacle(run: Run, config: ApprovalConfig, transcript: Transcript) -> Stop | None:
    """What a call met that only a person can get past, such as a sign-in that failed."""
    if (met := transcript.obstacle) is None or (obstacle := met.obstacle) is None:
        return None
    if obstacle.get("fatal"):
        return Stop("failed", obstacle["reason"], cause="obstacle")
    case = human_case(f"obstacle {met.seq}", obstacle["what"], obstacle["args"], obstacle["reason"])
    return authorise(run, config, case, rule(run, case))
