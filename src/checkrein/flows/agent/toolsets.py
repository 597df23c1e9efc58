"""Calls that touch something live: the look before the ruling, the approver's preview, and obstacles."""

from dataclasses import replace
from typing import Any

from checkrein.config import ApprovalConfig
from checkrein.core.events import Carried, Returned, Told
from checkrein.core.status import Stop
from checkrein.flows.agent.resources import AgentResources
from checkrein.flows.agent.transcript import ProposedCall, Transcript
from checkrein.kernel.authority import authorise
from checkrein.kernel.cases import Case, human_case, rule
from checkrein.kernel.run import Run
from checkrein.policy import Ruling
from checkrein.tools.toolset import InvalidToolCall

CARRIES = "A person approved this call, and that still holds if you make the very same one again."


def can_be_judged(run: Run, kit: AgentResources, item: ProposedCall) -> bool:
    """Without the station, a call that it has not looked at cannot be ruled on."""
    return run.live or item.view is not None or kit.station_of(item) is None


async def look(run: Run, kit: AgentResources, item: ProposedCall, args: dict[str, Any]) -> dict[str, Any] | None:
    """What the call would touch now. None if that is not what was ruled on, and it has gone back to the model."""
    tool, proposal = kit.tools[item.call.tool], run.state.proposal(item.key)
    assert tool.station is not None
    hold, in_doubt = proposal.approval, proposal.intent is not None and not tool.repeatable
    if not run.live or in_doubt or (hold and hold.status != "approved"):
        return item.seen or {}
    try:
        return dict(run.kernel.secrets.scrub(await kit.stations[tool.station].look(tool.name, args, item.seen)))
    except InvalidToolCall as unfit:
        returned = Returned(
            proposal=item.key, outcome="invalid", toolset=tool.station, untrusted=tool.options.untrusted
        )
        returned.including(unfit.returned)
        if hold and not hold.unknown_outcome and not proposal.edit and "mark" in (item.seen or ()):
            problem = f"{CARRIES} {returned.problem}"
            returned.including(Returned(proposal=item.key, outcome="invalid", unused=True, problem=problem))
        run.record(returned)
        return None


async def present(
    run: Run, kit: AgentResources, talk: Transcript, item: ProposedCall, case: Case, ruling: Ruling
) -> Case:
    """Before a person is asked: find an approval that they gave already, or else something to show them."""
    proposal, station = run.state.proposal(item.key), kit.stations.get(kit.station_of(item) or "")
    if station is None or ruling.rung != "human_review" or proposal.approval or proposal.intent:
        return case
    args = case.values["args"]
    for earlier in talk.follow().items.values():
        unused = isinstance(earlier.end, Returned) and earlier.end.unused and run.state.proposal(earlier.key).approval
        if unused and earlier.same_as(case.tool, args, item.seen):
            run.record(Carried(proposal=item.key, source=earlier.key))
            return case
    return replace(case, preview=await station.preview(case.tool, args))


def obstructed(run: Run, flow: ApprovalConfig, talk: Transcript) -> Stop | None:
    """What only a person can get past, such as a sign-in that failed."""
    if talk.obstacle is None or (obstacle := talk.obstacle.obstacle) is None:
        return None
    if obstacle.get("fatal"):
        return Stop("failed", obstacle["reason"], cause="obstacle")
    case = human_case(f"obstacle {talk.obstacle.seq}", obstacle["what"], obstacle["args"], obstacle["reason"])
    return authorise(run, flow, case, rule(run, case))


def tell_news(run: Run, kit: AgentResources) -> None:
    for name, station in kit.stations.items():
        if text := station.news():
            run.record(Told(about=name, text=text))
