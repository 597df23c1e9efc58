"""One proposed call: its contract, what sends it back to the model, and its effect."""

from dataclasses import replace
from typing import Any, NamedTuple

from checkrein.config.tools import Context
from checkrein.core.contracts import format_problems
from checkrein.core.errors import CheckreinError, ConfigError, hint
from checkrein.core.events import Returned
from checkrein.core.status import Stop
from checkrein.core.values import loads
from checkrein.flows.agent import children, limits, tool_results, toolsets
from checkrein.flows.agent.agent import Agent
from checkrein.flows.agent.resources import AgentResources
from checkrein.flows.agent.transcript import ProposedCall, Transcript
from checkrein.journal.database import WriteConflict
from checkrein.kernel.cases import Case
from checkrein.kernel.effects import HarnessFault, act
from checkrein.kernel.run import Run
from checkrein.tools.tool import TIMEOUT
from checkrein.tools.toolbox import READ_MORE


def give_back(run: Run, item: ProposedCall, outcome: str, problem: str | None = None) -> None:
    """Close a call without running it."""
    if problem:
        run.record(Returned(proposal=item.key, outcome=outcome, problem=problem))
    else:
        run.record(Returned(proposal=item.key, outcome=outcome))


def lapsed(run: Run, talk: Transcript) -> Stop | None:
    """An approval that nobody answered in time ends the run, before anything more is done in it."""
    for item in talk.turns[-1].open if run.state.approvals else ():
        if (hold := run.state.proposal(item.key).approval) and hold.status == "expired":
            return Stop("expired", f"The approval of {item.call.tool} expired at {hold.opened.expires}.")
    return None


def in_order(run: Run, kit: AgentResources, talk: Transcript) -> list[ProposedCall]:
    """As the model wrote them, but what was already started comes first: later rulings must see how it ended."""
    return sorted(talk.turns[-1].open, key=lambda item: run.state.proposal(item.key).intent is None)


class NotRun(NamedTuple):
    """A call goes back to the model without being run."""

    outcome: str
    problem: str | None = None


async def check(run: Run, agent: Agent, kit: AgentResources, talk: Transcript, item: ProposedCall) -> Case | None:
    """The call as a case for the policy, or None if it has gone back to the model."""
    if isinstance(args := _arguments(run, kit, talk, item), NotRun):
        give_back(run, item, *args)
        return None
    tool, seen = kit.tools[item.call.tool], item.seen
    if tool.station and (seen := await toolsets.look(run, kit, item, args)) is None:
        return None
    if item.view is not None:
        return agent.case_for(talk, item, tool, args, seen)
    if any(earlier.same_as(tool.name, args, seen) for earlier in talk.refused):
        give_back(run, item, "rejected", "A person has already turned this very call down.")
        return None
    case = agent.case_for(talk, item, tool, args, seen)
    content = ({} if args == loads(item.call.args) else {"args": args}) | ({} if seen is None else {"seen": seen})
    return replace(case, content=content) if content else case


def _arguments(run: Run, kit: AgentResources, talk: Transcript, item: ProposedCall) -> dict[str, Any] | NotRun:
    name = item.call.tool
    if (tool := kit.tools.get(name)) is None:
        if run.state.proposal(item.key).intent is not None:
            raise ConfigError(f"run {run.id} had started a call of {name}, which is no longer among its tools")
        if name == READ_MORE:
            return _page(talk, item)
        return NotRun("invalid", f'there is no tool "{name[:80]}"; {hint(name[:80], kit.tools)}')
    if item.view is not None:
        return dict(item.view["args"])
    args = tool.read(item.call.args, run.kernel.secrets)
    return NotRun("invalid", args) if isinstance(args, str) else args


def _page(talk: Transcript, item: ProposedCall) -> NotRun:
    asked, problems = tool_results.PAGING.check(loads(item.call.args))
    if problems:
        return NotRun("invalid", f"bad arguments: {format_problems(problems)}")
    source = talk.items.get(asked["result"])
    if source is None or source.end is None or source.end.outcome == "page":
        return NotRun("invalid", "there is no such result; copy its name from the mark")
    return NotRun("page")


def send_back(run: Run, item: ProposedCall, stop: Stop) -> bool:
    """Tell the model why a call is not run. False where the run ends instead, at a person's word."""
    hold = run.state.proposal(item.key).approval
    if stop.status not in ("rejected", "needs_info") or (hold and hold.unknown_outcome and hold.status == "rejected"):
        return False
    give_back(run, item, stop.status, stop.reason)
    return True


async def perform(run: Run, agent: Agent, kit: AgentResources, item: ProposedCall, case: Case) -> Stop | None:
    tool, args, talk = kit.tools[item.call.tool], case.values["args"], Transcript.of(run.state)

    async def effect(context: Context) -> Any:
        if tool.agent:
            try:
                return await children.hand_over(run, agent, agent.others[tool.agent], item.key, args["goal"])
            except (CheckreinError, WriteConflict) as error:
                raise HarnessFault(error) from None
        if tool.station:
            return await kit.stations[tool.station].call(tool.name, args)
        assert tool.call is not None
        return await tool.call(context, args)

    # A child keeps to the time by its own limit, and so is never cut off in the middle of an effect.
    timeout = None if tool.agent else tool.options.timeout or TIMEOUT
    if timeout and (left := limits.time_left(run, agent.config, talk)) is not None:
        timeout = min(timeout, left)
    acted = await act(run, case, effect, timeout=timeout, facts=tool.facts, can_wait=True)
    # A call that waits for an event or a time holds up no other.
    return acted if isinstance(acted, Stop) and item.key not in run.state.parked else None
