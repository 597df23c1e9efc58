"""Building a project's kernel and flows from its configuration. Any mistake in that is raised here.

A kind of flow is imported only where one is configured, so that commands start quickly.
"""

import os
from collections.abc import Iterator, Mapping
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from checkrein.config import Config
from checkrein.config.project import included_by
from checkrein.core.clock import Clock
from checkrein.core.errors import ConfigError, NotFound, hint
from checkrein.core.secrets import Secrets
from checkrein.core.state import State
from checkrein.core.values import canonical
from checkrein.files.code import Sources
from checkrein.files.config import STATE_FOLDER, blame
from checkrein.files.environment import database_passwords
from checkrein.files.includes import with_includes
from checkrein.files.referenced import instruction_files
from checkrein.flows.agent.registry import AgentRegistry
from checkrein.flows.chat.log import ChatLogs
from checkrein.flows.check import CheckFlow
from checkrein.flows.guard.flow import CODING_TOOLS, GuardFlow
from checkrein.flows.sandbox_check import SandboxCheck
from checkrein.gates.gate import Gates
from checkrein.gates.human import HumanGate, SignOff
from checkrein.gates.kinds import load_gates
from checkrein.journal import keys
from checkrein.kernel.flow import Flow
from checkrein.kernel.kernel import FlowTraits, Kernel
from checkrein.kernel.lookups import load_lookups
from checkrein.kernel.standalone_approval import StandaloneApproval
from checkrein.kernel.switch import switched_off
from checkrein.models import connect, key_variables

if TYPE_CHECKING:
    from checkrein.flows.agent.loop import AgentFlow
    from checkrein.flows.capability import CapabilityFlow
    from checkrein.flows.decision import DecisionFlow
    from checkrein.flows.manifest import ConfiguredFlow
    from checkrein.flows.team.flow import TeamFlow

F = TypeVar("F", bound=Flow)
SHORTEST_KEY = 8
"""A shorter provider key is a placeholder such as `none`, and scrubbing it would only damage text."""
_TRAITS = {
    "decision": FlowTraits(background=True),
    "agent": FlowTraits(background=True, operation="agent"),
    "team": FlowTraits(background=True, has_roles=True),
}


class Project:
    """A loaded configuration: its flows, its gates, and the kernel that they share."""

    def __init__(self, config: Config, clock: Clock, state: Path | None, database: str | None = None) -> None:
        """With a `state` folder, the project uses no journal, key or Temporal server from the environment."""
        config = with_includes(config)
        self.sources = sources = Sources(config.root)
        self.pack_rules = frozenset[str]()
        if included := included_by(config):
            self.pack_rules = included.pack_rules
            sources.files.update(included.files, included.pack_files)
        if config.file and config.file.suffix == ".py":
            sources.add_module(config.file)
        sources.files |= instruction_files(config)
        secrets = Secrets({name: secret.env for name, secret in config.secrets.items()}, os.environ, config.root)
        for password in (*database_passwords(os.environ.get("CHECKREIN_DB")), *database_passwords(database)):
            secrets.hide("CHECKREIN_DB", password)
        models = {}
        for name, model in config.models.items():
            with blame(f"models.{name}"):
                models[name] = connect(name, model, config.root, secrets)
            # A Model object brings its key along, and a provider's error may quote it.
            own_key = getattr(getattr(model.use, "client", None), "api_key", None)
            if isinstance(own_key, str) and len(own_key) >= SHORTEST_KEY:
                secrets.hide(f"{name}_key", own_key)
            for variable in key_variables(model):
                if len(key := os.environ.get(variable, "")) >= SHORTEST_KEY:
                    secrets.hide(variable, key)
        try:
            self.gates = load_gates(config, sources)
            lookups = load_lookups(config, sources)
            self.agents = AgentRegistry(config, sources, self.gates, lookups)
            self.teams = dict(_teams(config, sources, self.gates, self.agents))
            self.members = {name: member for team in self.teams.values() for name, member in team.members.items()}
            self.agents.add_members(self.members)
            self.decisions = dict(_decisions(config, sources))
            self.capabilities = dict(_capabilities(config, sources))
        except ConfigError as error:
            raise ConfigError(secrets.scrub(str(error))) from None
        self.own_agents = {name: self.agents.flows[name] for name in config.agents}
        """Without the members of teams."""
        self.with_goals: dict[str, AgentFlow | TeamFlow] = {**self.own_agents, **self.teams}
        self.flows: dict[str, ConfiguredFlow] = {**self.with_goals, **self.decisions, **self.capabilities}
        self.checks = CheckFlow(self.gates, config.check, SandboxCheck(config, sources, self.gates, self.teams))
        self.guard = GuardFlow(config, sources, self.gates)
        self.ruled: list[Flow] = [self.guard, *self.flows.values(), *self.members.values()]
        policy = self.agents.policy([target for flow in self.ruled for target in flow.targets])
        sources.files.update(file for plugin in policy.plugins() for file in plugin.files())
        for flow in self.flows.values():
            flow.check_promises(policy)
        url = None if state else database or os.environ.get("CHECKREIN_DB")
        folder = state or config.root / STATE_FOLDER
        temporal = None if state else os.environ.get("CHECKREIN_TEMPORAL", "").strip() or config.temporal.address
        given, digest = None if state else keys.supplied(os.environ), _digest(config, sources)
        self.kernel = Kernel(
            config, digest, policy, models, secrets, clock, folder, url, temporal, given, _TRAITS, lookups
        )
        self.chat_logs = ChatLogs(self.kernel)
        for private in keys.private_parts(given) if isinstance(given, bytes) else ():
            secrets.hide(keys.VARIABLE, private)

    def flow_of(self, state: State) -> Flow:
        kind, gate = state.started.flow, self.gates.get(state.name)
        flow: Flow | None = self.flows.get(state.name) or self.members.get(state.name)
        if kind == CheckFlow.kind:
            flow = self.checks
        elif kind in (GuardFlow.kind, StandaloneApproval.kind):
            flow = self.guard if kind == GuardFlow.kind else self.guard.approvals
        elif kind == SignOff.kind and isinstance(gate, HumanGate):
            flow = gate.sign_off
        if flow is None or flow.kind != kind:
            raise ConfigError(f'run {state.run} belongs to "{state.name}", which is no longer configured')
        return flow

    def switchable(self) -> list[str]:
        """What is configured, and whatever is off, so that a switch can be lifted after a renaming."""
        flows = self.flows | self.members
        guarded = [self.guard.name, *CODING_TOOLS, *self.guard.config.tools]
        return [*flows, *guarded, *self.agents.tool_names(), *self.kernel.models, *switched_off(self.kernel)]

    def named(self, among: Mapping[str, F], name: str, what: str) -> F:
        if name not in among:
            other = self.flows.get(name)
            advice = f'the flow of that name is of the kind "{other.kind}"' if other else hint(name, among)
            raise NotFound(f'there is no {what} named "{name}"; {advice}')
        return among[name]


def _teams(config: Config, sources: Sources, gates: Gates, agents: AgentRegistry) -> Iterator[tuple[str, "TeamFlow"]]:
    for name in config.teams:
        from checkrein.flows.team.flow import TeamFlow

        yield name, TeamFlow(name, config, sources, gates, agents)


def _decisions(config: Config, sources: Sources) -> Iterator[tuple[str, "DecisionFlow"]]:
    for name, settings in config.decisions.items():
        from checkrein.flows.decision import DecisionFlow

        yield name, DecisionFlow(name, settings, sources)


def _capabilities(config: Config, sources: Sources) -> Iterator[tuple[str, "CapabilityFlow"]]:
    for name, settings in config.capabilities.items():
        from checkrein.flows.capability import CapabilityFlow

        yield name, CapabilityFlow(name, settings, sources)


def _digest(config: Config, sources: Sources) -> str:
    code = [path for path in sources.files if path.suffix == ".py"]
    files = sorted(sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest() for path in code)
    settings = config.model_dump(mode="json", exclude_defaults=True)
    return sha256(canonical([settings, files, sources.schemas]).encode()).hexdigest()
