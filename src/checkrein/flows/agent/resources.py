"""The tools that one run of an agent can call, and the parts of its prompts that never change."""

from copy import copy

from checkrein.config import AgentConfig
from checkrein.core.contracts import Contract
from checkrein.core.errors import ConfigError
from checkrein.core.prompts import ToolSchema
from checkrein.core.values import dumps
from checkrein.flows.agent.requests import RequestRunner
from checkrein.flows.agent.tool_results import PAGING_TOOL
from checkrein.flows.agent.transcript import ProposedCall
from checkrein.kernel.kernel import Kernel
from checkrein.models.actions import described_size, uses_actions
from checkrein.models.limits import most_tools
from checkrein.tools.tool import Tool
from checkrein.tools.toolset import StatefulToolset

_FRAMING = 120
"""Bytes that a provider puts around each tool."""


class AgentResources:
    """An agent's tools and open toolsets, with the instructions and schemas that go into every prompt."""

    def __init__(
        self,
        kernel: Kernel,
        config: AgentConfig,
        answer: Contract | None,
        tools: dict[str, Tool],
        toolsets: dict[str, StatefulToolset],
        requests: dict[str, RequestRunner] | None = None,
        from_servers: str = "",
    ) -> None:
        """`from_servers` is what MCP servers say about how to use their tools."""
        scrub = kernel.secrets.scrub
        self.tools, self.instructions = tools, from_servers
        self.toolsets = toolsets
        """Empty in a process that only records an answer."""
        self.requests = requests or {}
        """By toolset, where a rule is on the requests that leave it."""
        self.models = kernel.config.model_chain(config.model)
        asked = (kernel.config.models[name].settings.get("parallel_tool_calls") for name in self.models)
        self.one_at_a_time = False in asked
        """A model that is asked for one call at a time may send several all the same."""
        offered = [ToolSchema(name, scrub(t.description), scrub(t.contract.schema)) for name, t in tools.items()]
        # It is offered from the start, since a tool that came later would spoil the provider's cache.
        self.schemas = [*offered, PAGING_TOOL] if offered else []
        for name in self.models:
            model = kernel.config.models[name]
            if (most := most_tools(model)) and len(self.schemas) > most and not uses_actions(model):
                raise ConfigError(
                    f"models.{name}: its provider takes {most - 1} tools beside Checkrein's own, and the agent has "
                    f"{len(offered)}; name only those that it needs, as SERVER.tool"
                )
        described = sum(len(dumps([t.name, t.description, t.schema]).encode()) + _FRAMING for t in self.schemas)
        if offered and any(uses_actions(kernel.config.models[name]) for name in self.models):
            described = max(described, described_size(self.schemas, scrub(answer.schema) if answer else None))
        self.size = len(from_servers.encode()) + described + (2 * len(answer.text.encode()) if answer else 0)

    def with_instructions(self, text: str) -> "AgentResources":
        """A copy, since runs can share the rest."""
        told = copy(self)
        told.instructions, told.size = text + self.instructions, len(text.encode()) + self.size
        return told

    def toolset_of(self, item: ProposedCall) -> str | None:
        return tool.toolset if (tool := self.tools.get(item.call.tool)) else None

    def reads_only(self, item: ProposedCall) -> bool:
        """Whether it can run beside others, which a toolset's call never does."""
        return (tool := self.tools.get(item.call.tool)) is not None and tool.options.read_only and not tool.toolset
