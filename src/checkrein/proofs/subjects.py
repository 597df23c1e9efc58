"""Everything that a project's rules can be asked about."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from checkrein.flows.agent.agent import Agent
from checkrein.flows.authorisation import call_variables
from checkrein.flows.guard.flow import GUARD
from checkrein.flows.project import Project
from checkrein.kernel.flow import Flow
from checkrein.policy import Target
from checkrein.policy.scopes import covers, overlap

UNLISTED = "tools that a server or an outside agent names"


@dataclass(frozen=True)
class Subject:
    """One target, with the flow that proposes to it."""

    project: Project
    flow: Flow
    target: Target
    approvers: Sequence[str]
    """Those of the flow, and of the flows above it."""
    later: Sequence[str] = ()
    """Where it stands for every tool that is not known yet: globs for their names."""

    @property
    def name(self) -> str:
        return UNLISTED if self.later else ".".join(self.target.names)

    def may_be(self, on: Sequence[str]) -> bool:
        if self.later:
            return any(overlap(pattern, glob) for pattern in on for glob in self.later)
        return covers(on, self.target)


def subjects_of(project: Project) -> list[Subject]:
    found = [Subject(project, flow, target, flow.config.approvers) for flow in project.ruled for target in flow.targets]
    for agent in project.agents.flows.values():
        found += _below(project, agent, (*agent.above, agent.name), agent.config.approvers)
    if later := [*project.kernel.policy.later, *[GUARD] * bool(project.guard.targets)]:
        anything = Target((), call_variables("", {}, {}) | {"tool": {"type": "string"}}, "auto_approve")
        found.append(Subject(project, project.guard, anything, project.guard.config.approvers, later))
    return found


def _below(project: Project, agent: Agent, above: tuple[str, ...], approvers: Sequence[str]) -> Iterator[Subject]:
    """The rules on an agent hold for its children's calls too."""
    for tool in agent.toolbox.own.values():
        if tool.agent and tool.agent not in above:
            child = project.agents.flows[tool.agent]
            groups = [*approvers, *child.config.approvers]
            yield from (
                Subject(project, child, child.target(one, above), groups) for one in child.toolbox.ruled.values()
            )
            yield from _below(project, child, (*above, child.name), groups)
