"""Runs the gates and the judge that a case expects, on the evidence of a trial."""

from collections.abc import Sequence
from copy import deepcopy
from decimal import Decimal
from typing import Any

from checkrein.config import ApprovalConfig, Caps
from checkrein.core.events import Checked, Started
from checkrein.core.findings import Call, Evidence, GateResult
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.evals.cases import EvalCase
from checkrein.evals.folder import Trial
from checkrein.flows.agent.loop import AgentFlow
from checkrein.flows.agent.transcript import Transcript
from checkrein.flows.check import CheckFlow
from checkrein.flows.project import Project
from checkrein.flows.results import result_of
from checkrein.gates.gate import GateContext
from checkrein.gates.runner import run_gates
from checkrein.kernel.flow import Flow
from checkrein.kernel.run import Run
from checkrein.kernel.starts import ScrubbedInput, StartOptions, start


class Grading(Flow):
    """A check of one trial. It is a run of its own, so a judge's calls are recorded and capped as any are."""

    kind = CheckFlow.kind

    def __init__(self, project: Project, case: EvalCase, gates: Sequence[str], evidence: Evidence) -> None:
        self.name, self.config, self.targets = "check", ApprovalConfig(), []
        self._project, self._case, self._gates, self._evidence = project, case, gates, evidence
        self.halts: list[Stop] = []

    async def advance(self, run: Run) -> Stop:
        run.claim()
        graded = self._project.flows[self._case.on]
        sandbox = graded.gate_sandbox(run) if isinstance(graded, AgentFlow) else None
        context = GateContext(run, self._evidence, Caps(), True, True, sandbox=sandbox, halts=self.halts)
        results = await run_gates(self._project.gates, self._gates, context)
        passed = all(result.status == "passed" for result in results)
        return Stop("done", "Every gate passed.") if passed else Stop("unverified", "A gate did not pass.")


async def grade(project: Project, case: EvalCase, trial: Trial, state: State, deps: Any) -> Stop | None:
    """A gate that the run itself ended on keeps that result. Returns the cap or switch that kept a judge away."""
    results, halts = _gate_results(state), list[Stop]()
    if missing := [name for name in case.expect.graders if name not in results]:
        flow = Grading(project, case, missing, _evidence(project, case, trial, state))
        asked = ScrubbedInput({"gates": missing, "of_run": state.run}, False)
        run, _ = await start(
            project.kernel, flow, StartOptions(state.actor, deps), asked, lambda value: Started(input=value)
        )
        results, halts, cost = _gate_results(run.state) | results, flow.halts, result_of(run.state).cost_usd
        trial.grading_usd = None if cost is None else Decimal(cost)
    trial.grades = {name: _objection(result) for name, result in results.items()}
    if broken := [name for name in case.expect.graders if results[name].status in ("broken", "skipped")]:
        trial.crash = f"it could not be graded: {trial.grades[broken[0]]}"
    return halts[0] if halts else None


def _gate_results(state: State) -> dict[str, GateResult]:
    return {event.gate: GateResult.of(event) for event in state.events if isinstance(event, Checked)}


def _objection(result: GateResult) -> str | None:
    if result.status == "passed":
        return None
    said = "; ".join(finding.message for finding in result.findings[:3]) or result.note
    return said if result.kind == "judge" else f"the gate {result.gate} is {result.status}: {said}"


def _evidence(project: Project, case: EvalCase, trial: Trial, state: State) -> Evidence:
    made = Transcript.of(state).calls if state.started.flow == "agent" else []
    calls = [Call(one["tool"], one["args"], one["status"], one.get("result")) for one in made]
    goal = case.goal or "\n".join(case.lines or ()) or f"Answer this input: {project.kernel.secrets.scrub(case.input)}"
    return deepcopy(Evidence(project.kernel.config.root, goal, state.started.input, trial.output, calls))
