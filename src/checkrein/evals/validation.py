"""Holds an eval's cases against a project before any runs, so that a typo neither costs money nor passes."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase

from checkrein.core.contracts import require
from checkrein.core.errors import CheckreinError, InputError, hint
from checkrein.evals.cases import EvalCase, EvalFile
from checkrein.flows.agent.loop import AgentFlow
from checkrein.flows.capability import CapabilityFlow
from checkrein.flows.decision import DecisionFlow
from checkrein.flows.project import Project

_ONLY_FOR = {
    AgentFlow: ("an agent", "goal", "lines", "calls", "never_calls", "never_proposes"),
    DecisionFlow: ("a decision", "decision"),
    CapabilityFlow: ("a capability", "accept"),
}


def check_cases(file: EvalFile, project: Project, *, with_names: bool) -> None:
    """`with_names` also checks the names of tools and gates, some of which another configuration may lack."""
    for case in file.cases:
        try:
            _check_case(case, project)
            if with_names:
                _check_names(case, project)
        except CheckreinError as error:
            raise InputError(f'the case "{case.name}": {error}') from None
    if with_names:
        _require_tools("perform", file.perform, project, [*project.agents.tool_names(), *project.flows], globs=True)


def _check_case(case: EvalCase, project: Project) -> None:
    flows = {
        name: flow
        for name, flow in project.flows.items()
        if isinstance(flow, AgentFlow | DecisionFlow | CapabilityFlow)
    }
    if (flow := flows.get(case.on)) is None:
        raise InputError(f'there is no decision, capability or agent named "{case.on}"; {hint(case.on, flows)}')
    given = {key for key, value in (*case, *case.expect) if value}
    for kind, (what, *keys) in _ONLY_FOR.items():
        if not isinstance(flow, kind) and (misplaced := sorted(given.intersection(keys))):
            raise InputError(f"{misplaced[0]} is only for {what}, and {case.on} is not one")
    if isinstance(flow, AgentFlow) and (case.goal is None) == (case.lines is None):
        raise InputError("give an agent either a goal or, for a chat, the customer's lines")
    if flow.input and (case.input is not None or not isinstance(flow, AgentFlow)):
        require(flow.input, case.input, "its input")
    case.actor.actor()
    for name in case.attachments:
        if not os.path.isfile(project.kernel.config.root / name):
            raise InputError(f"there is no file {name} in {project.kernel.config.root} to attach")
    if case.setup:
        project.sources.function(case.setup)


def _check_names(case: EvalCase, project: Project) -> None:
    expect, tools = case.expect, project.agents.tool_names()
    called = [call.tool for call in (*expect.calls, *expect.never_calls, *expect.never_proposes)]
    _require_tools("expect", called, project, tools)
    _require_tools("results", case.results, project, [*tools, *project.flows])
    for key, answers in (("approvals", case.approvals), ("confirmations", case.confirmations)):
        if isinstance(answers, dict):
            _require_tools(key, answers, project, [*tools, *project.flows])
    for gate in expect.gates:
        if gate not in project.gates:
            raise InputError(f'there is no gate named "{gate}"; {hint(gate, project.gates)}')


def _require_tools(key: str, names: Iterable[str], project: Project, known: list[str], *, globs: bool = False) -> None:
    for name in names:
        # Only a server knows its tools.
        served = "." in name and name.partition(".")[0] in project.kernel.config.mcp
        if not (served or name in known or (globs and any(fnmatchcase(one, name) for one in known))):
            raise InputError(f'{key} names "{name}", which is no tool of this project; {hint(name, known)}')
