"""A project's agents taken together: who may hand a goal to whom, and the rules on tools that servers bring."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from typing import TYPE_CHECKING

from checkrein.config import Config
from checkrein.core.errors import CheckreinError, ConfigError, hint
from checkrein.core.events import Connected
from checkrein.core.values import canonical
from checkrein.files.code import Sources
from checkrein.gates.gate import Gates
from checkrein.journal import queries
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.lookups import Lookup
from checkrein.kernel.run import Run
from checkrein.policy import Policy, Target
from checkrein.policy.scopes import overlap
from checkrein.tools.toolbox import Specs

if TYPE_CHECKING:
    from checkrein.flows.agent.loop import AgentFlow

PINS = "pins"
"""The name of the runs in which a guard keeps a server's tools."""
RUNS_SEARCHED = 20


class AgentRegistry:
    """Every agent of a project by name, with the checks that need to see them all."""

    def __init__(self, config: Config, sources: Sources, gates: Gates, lookups: Mapping[str, Lookup]) -> None:
        self.config, self._lookups = config, lookups
        self.flows: dict[str, AgentFlow] = {}
        for name, agent in config.agents.items():
            from checkrein.flows.agent import loop

            self.flows[name] = loop.AgentFlow(name, agent, f"agents.{name}", config, sources, gates, self)
        self._targets: list[Target] = []
        self._checked: set[str] = set()

    def add_members(self, members: Mapping[str, "AgentFlow"]) -> None:
        """Add the agents of the project's teams. That makes the registry whole, so it is checked here."""
        self.flows |= members
        config = self.config
        for parent in self.flows.values():
            for tool in parent.toolbox.own.values():
                if tool.agent:
                    _require_no_wider(parent, self.flows[tool.agent])
        known = [name for flow in self.flows.values() for name in flow.toolbox.own]
        for key in config.tools:
            served = "." in key and key.partition(".")[0] in config.mcp
            guarded = any(overlap(key, name) for name in config.guard.tools)
            if not served and not guarded and not any(fnmatchcase(name, key) for name in known):
                raise ConfigError(f'tools."{key}" matches no tool of any agent; {hint(key, known)}')

    def tool_names(self) -> list[str]:
        return [name for flow in self.flows.values() for name in flow.toolbox.ruled]

    async def served_like(self, kernel: Kernel, name: str) -> list[str]:
        """The tools that the server in this name listed lately. With no list on record, any exact name may be one."""
        server, _, tool = name.partition(".")
        # A switch on a glob would stop nothing.
        if server not in self.config.mcp or not tool or set(tool) & set("*?["):
            return []
        users = [flow.name for flow in self.flows.values() if server in flow.toolbox.servers]
        listed = {one for user in (*users, PINS) for one in await kernel.read(_listed, kernel, user, server)}
        return [f"{server}.{one}" for one in sorted(listed or [tool])]

    def policy(self, targets: list[Target], specs: Specs | None = None, more: Sequence[Target] = ()) -> Policy:
        """Rules that may be about a server's tools are checked in full only once it has listed them."""
        self._targets, specs = targets, specs or {}
        later = [f"{server}.*" for server in self.config.mcp if server not in specs]
        later += self.config.guard.tools
        served = list(more)
        for flow in self.flows.values():
            later += [*flow.above, flow.name] if flow.toolbox.servers.keys() - specs.keys() else []
            served += (flow.target(tool, flow.above) for tool in flow.toolbox.served(specs, {}).values())
        config, known, types = self.config, [*targets, *served], [lookup.type for lookup in self._lookups.values()]
        policy = Policy(
            config.rules,
            config.allow,
            known,
            later=later,
            lookups=types,
            quotas=config.quotas,
            invariants=config.invariants,
        )
        for name, lookup in self._lookups.items():
            lookup.check(target for target in known if name in policy.plan(target).lookups)
        return policy

    def check_rules(self, specs: Specs, guarded: Sequence[Target] = ()) -> None:
        """`guarded` are the tools that an outside agent is about to be given."""
        if (key := canonical([specs, [target.variables for target in guarded]])) not in self._checked:
            for server, listed in specs.items():
                names = [f"{server}.{spec['name']}" for spec in listed]
                for table in self.config.tools:
                    if table.startswith(f"{server}.") and not any(fnmatchcase(name, table) for name in names):
                        raise ConfigError(f'tools."{table}" matches no tool of that server; {hint(table, names)}')
            self.policy(self._targets, specs, guarded)
            self._checked.add(key)


def _listed(kernel: Kernel, name: str, server: str) -> list[str]:
    """The server's tools in the latest runs of this name."""
    tools: list[str] = []
    runs = queries.run_ids(kernel.journal.database, tenant=None, name=name, admin=True, newest_first=True)
    for run in islice(runs, RUNS_SEARCHED):
        # A damaged run must not stand between a person and the switch.
        with suppress(CheckreinError):
            for event in Run.load_blocking(kernel, run).state.events:
                if isinstance(event, Connected) and server in event.servers:
                    tools += event.pinned or (spec["name"] for spec in event.listings.get(server, ()))
    return tools


def _require_no_wider(parent: "AgentFlow", child: "AgentFlow") -> None:
    mine, theirs = parent.toolbox, child.toolbox
    wider = [
        tool.source
        for name, tool in theirs.own.items()
        if not tool.agent and (name not in mine.own or mine.own[name].source != tool.source)
    ]
    wider += [tool.source for tool in theirs.own.values() if tool.agent and tool.name not in mine.own]
    for server, wanted in theirs.servers.items():
        held = mine.servers.get(server, [])
        wider += [f"{server}.{name}" for name in wanted if name not in held and "*" not in held]
    if wider:
        raise ConfigError(
            f"agents.{parent.name}.tools: agent:{child.name} has {wider[0]}, which {parent.name} lacks; "
            "a child can have no wider authority than its parent, so give it to both or to neither"
        )
