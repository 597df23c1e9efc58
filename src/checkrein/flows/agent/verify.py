"""Verifies an agent's final answer, with approvals in the agent's own run."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from checkrein.core.events import Returned, Told
from checkrein.core.findings import Call, Evidence
from checkrein.core.status import Stop
from checkrein.core.values import canonical
from checkrein.flows.agent.agent import Agent
from checkrein.flows.agent.events import AgentStarted
from checkrein.flows.agent.limits import out_of_time
from checkrein.flows.agent.resources import AgentResources
from checkrein.flows.agent.transcript import Transcript
from checkrein.flows.verification import FINDINGS, Digests, Verification, findings
from checkrein.gates.gate import GateContext
from checkrein.kernel.ask import NOT_HERE
from checkrein.kernel.authority import authorise
from checkrein.kernel.cases import human_case, rule
from checkrein.kernel.run import Run

_REVIEW = "protected "
"""How the key of a review of protected files begins."""


class AnswerVerification(Verification):
    """The verification of the answer with which the model says that it is done."""

    work = "answer"

    def __init__(self, run: Run, agent: Agent, resources: AgentResources, answer: Any) -> None:
        # A gate that has left `verify` since the run began counts as deleted.
        in_use = {name: agent.gates[name] for name in agent.protecting_gates()}
        super().__init__(run, agent.config, in_use, agent.area().root)
        self._agent, self._resources, self._answer = agent, resources, answer
        self._transcript = Transcript.of(run.state)

    async def verify(self) -> Stop | None:
        """None means that the findings have gone back to the model."""
        run, snapshot = self.run, self.run.state.started.view(AgentStarted).protected
        async with self._agent.handed_in(run) as problem:
            if snapshot and not run.live and not run.state.open_approvals:
                return NOT_HERE
            return self.conclude(findings(problem) if problem else await self.check(snapshot, self._answer))

    @property
    def failed_attempts(self) -> int:
        return self._transcript.used.verify_attempts

    def tell_agent(self, stop: Stop) -> None:
        self.run.record(Told(about=FINDINGS, text=f"The work is not done. Fix this, then answer again.\n{stop.reason}"))

    def approved_writes(self) -> Iterator[Digests]:
        return (one.result.wrote for one in self.run.state.proposals.values() if one.approved and one.result)

    async def ask_about(self, changed: Digests, shown: dict[str, str]) -> Stop | None:
        run = self.run
        key = _REVIEW + run.kernel.journal.blind(canonical(changed))
        for approval in run.state.open_approvals:
            if approval.proposal.startswith(_REVIEW) and approval.proposal != key:
                run.record(Returned(proposal=approval.proposal, outcome="dropped"))
        if not changed:
            return None
        case = human_case(key, "protected files", shown, "The run changed files that its gates depend on.")
        if (stop := authorise(run, self.config, case, rule(run, case))) and stop.status == "rejected":
            return findings(f"These are protected, and must be put back: {', '.join(shown)}. {stop.reason}")
        return stop

    async def gate_context(self) -> GateContext | Stop:
        run, agent = self.run, self._agent
        if not agent.config.verify:
            return Stop("done", "The answer is unchecked: this agent has no gates.", self._answer, cause="unchecked")
        if stop := out_of_time(run, agent.config, self._transcript) if run.live else NOT_HERE:
            return stop
        run.claim()
        await run.commit()
        return GateContext(run, await self._evidence(), agent.config.limits, sandbox=agent.gate_sandbox(run))

    async def _evidence(self) -> Evidence:
        """A copy, so that a gate cannot change the record that it is judging."""
        transcript, started, page = self._transcript, self.run.state.started, None
        results = {
            id(item.entry): (item.end.value, item.end.has_value and item.end.page)
            for item in transcript.items.values()
            if item.end
        }
        calls = [Call(one["tool"], one["args"], one["status"], *results.get(id(one), ())) for one in transcript.calls]
        for toolset in self._resources.toolsets.values():
            page = page or await toolset.page()
        diff = await self._agent.diff()
        goal = transcript.request if self.run.state.is_chat else started.goal
        return deepcopy(Evidence(self.root, goal, started.input, self._answer, calls, page, diff))
