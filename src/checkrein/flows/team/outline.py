"""What a team's manifest is computed from. Neither git nor a server is asked."""

from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from checkrein.core.contracts import Contract
from checkrein.flows.agent.outline import equipment, gate_uses, steps_of
from checkrein.flows.manifest import ActionOutline, FlowOutline, unplaced
from checkrein.flows.team.member import Member
from checkrein.gates.runner import with_needs
from checkrein.manifest import schema

if TYPE_CHECKING:
    from checkrein.flows.team.flow import TeamFlow


def outline_of(flow: "TeamFlow") -> FlowOutline:
    config, members = flow.config, [member for _, member in sorted(flow.members.items())]
    required = set(with_needs(flow.gates, config.verify))
    team = schema.TeamManifest(
        repo=unplaced(config.repo),
        untrusted_goal=config.untrusted_goal,
        heavy_models=[],
        members=[_member(flow, member) for member in members],
        plan_approval="always",
        gates=gate_uses(flow.gates, required),
        other_gates=gate_uses(flow.gates, set(flow.gates) - required),
        other_models=[],
    )
    calls = [
        # The team's name is in each target, for the rules on it, and in each member's name already.
        replace(step, label=step.name.removeprefix(f"{flow.name}."))
        for member in members
        for step in steps_of((flow.name, member.name), member.toolbox)
    ]
    rating, plan = flow.targets
    steps = [ActionOutline(rating, None, changes=False), ActionOutline(plan, None, always_held=True)]
    steps += sorted(calls, key=lambda step: step.name)
    judges = sorted({gate.model for gate in (*team.gates, *team.other_gates) if gate.model})
    return FlowOutline("teams", Contract({}), flow.plan, steps, team=team, other_models=judges, sandboxed=True)


def _member(flow: "TeamFlow", member: Member) -> schema.MemberManifest:
    config = member.config
    part: Literal["chair", "planner", "role"] = "planner" if config.role == flow.config.planner else "role"
    return schema.MemberManifest(
        name=member.name,
        part="chair" if member.name.startswith(f"{flow.name}.council.") else part,
        instructions=config.instructions.removeprefix(flow.config.instructions).strip(),
        **equipment([member.toolbox]),
        # A glob that excludes depends on those before it, so their order stays.
        writes=config.writes,
        commands=sorted(set(config.commands)),
    )
