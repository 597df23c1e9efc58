"""Done means verified: at the model's claim, the harness runs the gates itself."""

from copy import deepcopy

from checkrein.core.events import Told
from checkrein.core.findings import Call, Evidence
from checkrein.core.status import Stop
from checkrein.flows.agent.agent import Agent
from checkrein.flows.agent.events import AgentStarted
from checkrein.flows.agent.limits import out_of_time
from checkrein.flows.agent.resources import AgentResources
from checkrein.flows.agent.transcript import Transcript
from checkrein.gates import protect
from checkrein.gates.gate import GateContext
from checkrein.gates.runner import run_gates
from checkrein.gates.verdict import format_failures, passed, sign_offs
from checkrein.kernel.ask import NOT_HERE
from checkrein.kernel.run import Run


async def verify(run: Run, agent: Agent, kit: AgentResources, talk: Transcript) -> Stop | None:
    """None means that the findings have gone back to the model."""
    async with agent.handed_in(run) as problem:
        return _not_done(run, agent, talk, problem) if problem else await _verify(run, agent, kit, talk)


async def _verify(run: Run, agent: Agent, kit: AgentResources, talk: Transcript) -> Stop | None:
    assert talk.claim is not None
    claim, config, root = talk.claim.value, agent.config, agent.area().root
    if before := run.state.started.view(AgentStarted).protected:
        if not run.live and not run.state.open_approvals:
            return NOT_HERE
        # A gate that has left `verify` since the run began counts as deleted.
        in_use = {name: agent.gates[name] for name in agent.guarding()}
        if stop := await protect.review(run, config, in_use, before, root):
            return stop if stop.status != "rejected" else _not_done(run, agent, talk, stop.reason)
    if not config.verify:
        return Stop("done", "The answer is unchecked: this agent has no gates.", claim, cause="unchecked")
    if stop := out_of_time(run, config, talk) if run.live else NOT_HERE:
        return stop
    run.claim()
    run.commit()
    scene = GateContext(run, await _evidence(agent, kit, talk, claim), config.limits, sandbox=agent.sandbox(run.state))
    results = await run_gates(agent.gates, config.verify, scene)
    if failures := format_failures(results):
        return next(iter(scene.halts), None) or sign_offs(results) or _not_done(run, agent, talk, failures)
    return passed(results, "answer", claim)


def _not_done(run: Run, agent: Agent, talk: Transcript, findings: str) -> Stop | None:
    if talk.used.verify_attempts + 1 >= (most := agent.config.limits.verify_attempts):
        return Stop("unverified", f"The gates did not pass, and limits.verify_attempts is {most}. {findings}")
    text = f"The work is not done. Mend this, then answer again.\n{findings}"
    run.record(Told(about="findings", text=text))
    return None


async def _evidence(agent: Agent, kit: AgentResources, talk: Transcript, claim: object) -> Evidence:
    """A copy, so that a gate cannot change the record that it is judging."""
    results = {
        id(item.view): (item.end.value, item.end.has_value and item.end.page)
        for item in talk.items.values()
        if item.end
    }
    calls = [Call(view["tool"], view["args"], view["status"], *results.get(id(view), ())) for view in talk.calls]
    started, page = talk.state.started, None
    for station in kit.stations.values():
        page = page or await station.page()
    return deepcopy(Evidence(agent.area().root, started.goal, started.input, claim, calls, page, await agent.diff()))
