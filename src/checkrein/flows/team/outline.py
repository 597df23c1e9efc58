"""What a team's manifest is computed from. Neither git nor a server is asked."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from checkrein.config import TeamConfig
from checkrein.core.contracts import Contract
from checkrein.flows.agent.outline import equipment, gate_uses, steps_of
from checkrein.flows.manifest import ActionOutline, FlowOutline, unplaced
from checkrein.flows.team.member import Member
from checkrein.gates.gate import Gates
from checkrein.gates.runner import with_needs
from checkrein.manifest import schema
from checkrein.policy import Target


def outline_of(
    name: str,
    config: TeamConfig,
    by_name: Mapping[str, Member],
    gates: Gates,
    targets: Sequence[Target],
    answer: Contract,
) -> FlowOutline:
    members = [member for _, member in sorted(by_name.items())]
    required = set(with_needs(gates, config.verify))
    team = schema.TeamManifest(
        repo=unplaced(config.repo),
        untrusted_goal=config.untrusted_goal,
        heavy_models=[],
        members=[_member(name, config, member) for member in members],
        plan_approval="always",
        gates=gate_uses(gates, required),
        other_gates=gate_uses(gates, set(gates) - required),
        other_models=[],
        mend_attempts=config.mend_attempts,
        setup=config.setup,
        carry=config.carry,
    )
    calls = [
        # The team's name is in each target, for the rules on it, and in each member's name already.
        replace(step, label=step.name.removeprefix(f"{name}."))
        for member in members
        for step in steps_of((name, member.name), member.toolbox)
    ]
    rating, plan = targets
    steps = [ActionOutline(rating, None, changes=False), ActionOutline(plan, None, always_held=True)]
    steps += sorted(calls, key=lambda step: step.name)
    judges = sorted({gate.model for gate in (*team.gates, *team.other_gates) if gate.model})
    kinds = [gate.config.kind for gate in gates.values()]
    return FlowOutline(
        "teams", Contract({}), answer, steps, team=team, other_models=judges, sandboxed=True, gate_kinds=kinds
    )


def _member(name: str, team: TeamConfig, member: Member) -> schema.MemberManifest:
    config = member.config
    part: Literal["chair", "planner", "role"] = "planner" if config.role == team.planner else "role"
    return schema.MemberManifest(
        name=member.name,
        part="chair" if member.name.startswith(f"{name}.council.") else part,
        instructions=str(config.instructions).removeprefix(team.instructions).strip(),
        **equipment([member.toolbox]),
        # A glob that excludes depends on those before it, so their order stays.
        writes=config.writes,
        commands=sorted(set(config.commands)),
    )
