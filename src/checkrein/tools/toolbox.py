"""The tools that one agent's configuration names."""

from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from checkrein.config import AgentConfig, Config, ToolConfig, name_of
from checkrein.config.instructions import function_in
from checkrein.config.tools import Context, options_of
from checkrein.core.contracts import Contract
from checkrein.core.errors import ConfigError, hint
from checkrein.core.plugins import TOOLSETS
from checkrein.core.schemas import Schema
from checkrein.files.code import Sources
from checkrein.files.config import blame
from checkrein.kernel.functions import Function
from checkrein.kernel.proposal_functions import ProposalFunction
from checkrein.tools import workspace
from checkrein.tools.mcp import McpConnection
from checkrein.tools.plugin_toolset import PluginToolset
from checkrein.tools.python import python_tool
from checkrein.tools.tool import Tool
from checkrein.tools.toolset import Opener, ToolsetSetup

READ_MORE = "read_more"
Specs = Mapping[str, list[dict[str, Any]]]
"""What each server says that its tools are."""

_GOAL = {
    "type": "object",
    "properties": {"goal": {"type": "string", "minLength": 1, "description": "All that it needs to know."}},
    "required": ["goal"],
    "additionalProperties": False,
}


class Toolbox:
    """The tools that one agent can be offered: functions, toolsets, servers and other agents."""

    def __init__(self, agent: AgentConfig | None, config: Config, sources: Sources) -> None:
        """Without an agent it starts empty, and makes tools for the guard."""
        self.config, self.sources = config, sources
        self.own: dict[str, Tool] = {}
        """Those that are known without asking a server."""
        self.servers: dict[str, list[str]] = {}
        """For each server, the tools that are wanted, or `*`."""
        self.toolsets: dict[str, Opener] = {}
        """How each of its stateful toolsets is opened for a run."""
        self.requests: dict[str, Tool] = {}
        """By toolset, the requests that leave it, where a rule is on those."""
        if agent:
            self._fill(agent)

    def _fill(self, agent: AgentConfig) -> None:
        """The user's own names win, so that a name which a toolset gains later breaks no project."""
        tools: list[Tool] = []
        of_whole_toolsets: list[Tool] = []
        for entry in agent.tools:
            prefix, colon, name = entry.partition(":") if isinstance(entry, str) else ("", ":", "")
            group, _, member = prefix.partition(".")
            if prefix == "mcp" and colon:
                self._want(name, "*")
            elif prefix == "agent" and name in self.config.agents:
                tools.append(self._agent(name))
            elif colon:
                tools.append(self.python(entry))
            elif member and (group in self.config.mcp or not TOOLSETS.find(group)):
                self._want(group, member)
            elif member:
                tools += self._toolset(group, agent, member)
            elif any(entry == tool.name for tool in workspace.TOOLS):
                tools += self._toolset(workspace.WORKSPACE, agent, group)
            else:
                of_whole_toolsets += (whole := self._toolset(group, agent))
                tools += whole
        functions = {tool.name for tool in tools if not tool.toolset}
        for tool in tools:
            if tool.name not in functions or tool not in of_whole_toolsets:
                self._add(self._configured(tool) if tool.toolset else tool)

    @property
    def ruled(self) -> dict[str, Tool]:
        """Its own tools, and its toolsets' requests."""
        return self.own | {tool.name: tool for tool in self.requests.values()}

    @property
    def has_workspace(self) -> bool:
        return workspace.WORKSPACE in self.toolsets

    def _want(self, server: str, tool: str) -> None:
        if server not in self.config.mcp:
            raise ConfigError(f'there is no server "{server}" in [mcp]; {hint(server, self.config.mcp)}')
        self.servers.setdefault(server, []).append(tool)

    def _toolset(self, name: str, agent: AgentConfig, wanted: str = "*") -> list[Tool]:
        if (plugin := TOOLSETS.find(name)) is None:
            raise ConfigError(
                f'"{name}" names no tool; give the function itself, or write file.py:function, mcp:SERVER, agent:NAME, '
                f"or one of the installed toolsets: {', '.join(TOOLSETS.names())}"
            )
        kind = PluginToolset if plugin.package else plugin.load()
        definition = kind.define(ToolsetSetup(plugin, self.config, agent, self.sources))
        self.sources.files |= plugin.files()
        self.toolsets[name] = definition.open
        if definition.request:
            self.requests[name] = definition.request
        if not (tools := [tool for tool in definition.tools if fnmatchcase(tool.name, wanted)]):
            names = [tool.name for tool in definition.tools]
            raise ConfigError(f'the toolset "{name}" has no tool "{wanted}"; {hint(wanted, names)}')
        return tools

    def _configured(self, tool: Tool) -> Tool:
        return self._with_functions(replace(tool, options=self.options(tool.name, tool.options)))

    def _add(self, tool: Tool) -> None:
        if tool.name in self.own or tool.name == READ_MORE:
            raise ConfigError(f'two tools are named "{tool.name}"; rename one')
        self.own[tool.name] = tool

    def python(self, entry: Any) -> Tool:
        function = Function(self.sources.function(entry), own_thread=True)
        # `partial` does not pass on the mark that `@tool` left on its function.
        declared = function.options if function.options.model_fields_set else options_of(function.plain)
        options = self.options(function.name, declared)
        return self._with_functions(python_tool(function, str(name_of(entry)), options))

    def _agent(self, name: str) -> Tool:
        child = self.config.agents[name]
        # Handing over is free, since each of the child's own calls is ruled on.
        options = self.options(f"ask_{name}", ToolConfig(floor="auto_approve"))
        options = options.model_copy(update={"read_only": False, "idempotent": True})
        about = child.purpose or ("" if function_in(child.instructions) else child.instructions)
        description = f"Hand a goal to the agent {name}, and get its answer. {about}"
        tool = Tool(f"ask_{name}", description, Contract(_GOAL), options, f"agent:{name}", None, agent=name)
        return replace(tool, preview=self.preview(tool.name, options, _GOAL))

    def options(self, name: str, declared: ToolConfig) -> ToolConfig:
        """A glob in `[tools]` overrides the tool's own word, and its exact name overrides both."""
        tables = self.config.tools
        for key in sorted((key for key in tables if fnmatchcase(name, key)), key=lambda key: key == name):
            declared = declared.model_copy(
                update={set_: getattr(tables[key], set_) for set_ in tables[key].model_fields_set}
            )
        return declared

    def preview(self, name: str, options: ToolConfig, arguments: Schema) -> ProposalFunction | None:
        if options.preview is None:
            return None
        with blame(f"the preview of {name}"):
            preview = ProposalFunction(self.sources.function(options.preview))
            preview.check({"args": arguments, "tool": {}, "input": {}, "actor": {}}, name)
        return preview

    def _with_functions(self, tool: Tool) -> Tool:
        return self._with_undo(replace(tool, preview=self.preview(tool.name, tool.options, tool.contract.schema)))

    def _with_undo(self, tool: Tool) -> Tool:
        if tool.options.undo is None:
            return tool
        with blame(f"the undo of {tool.name}"):
            function = Function(self.sources.function(tool.options.undo))
            by_name = {*function.slots} <= {*tool.contract.fields, "result"}
            if not by_name:
                function.takes("args", "result", at_least=1)

        async def undo(context: Context, args: dict[str, Any], result: Any) -> Any:
            if not by_name:
                return await function.call(context, args, result)
            built = tool.contract.build(args)
            typed = (
                built if isinstance(built, dict) else dict(zip(tool.contract.fields, vars(built).values(), strict=True))
            )
            offered = {"result": result} | typed
            return await function.call_named(
                context, {name: offered[name] for name in function.slots if name in offered}
            )

        needs_result = "result" in {*function.slots} - {*tool.contract.fields} if by_name else len(function.slots) > 1
        return replace(tool, undo=undo, undo_is_repeatable=function.options.idempotent, undo_needs_result=needs_result)

    def served(self, specs: Specs, connections: Mapping[str, McpConnection]) -> dict[str, Tool]:
        """The wanted tools of those servers that are in `specs`."""
        tools = {}
        for server in (server for server in self.servers if server in specs):
            offered = {spec["name"]: spec for spec in specs[server]}
            for wanted in self.servers[server]:
                if not (names := [name for name in offered if fnmatchcase(name, wanted)]):
                    raise ConfigError(f'the server "{server}" has no tool "{wanted}"; {hint(wanted, offered)}')
                for name in names:
                    tools[f"{server}.{name}"] = self.of_server(server, offered[name], connections.get(server))
        return tools

    def of_server(self, server: str, spec: dict[str, Any], connection: McpConnection | None) -> Tool:
        name, trusted = f"{server}.{spec['name']}", self.config.mcp[server].trust_hints
        hints = {hint: trusted and spec[hint] for hint in ("read_only", "idempotent")}
        with blame(name):
            contract = Contract(spec["schema"])
        call = None if connection is None else partial(_call, connection, spec["name"])
        options = self.options(name, ToolConfig(untrusted=True, **hints))
        return self._with_functions(Tool(name, spec["description"], contract, options, f"mcp:{server}", call))


async def _call(connection: McpConnection, name: str, _context: Context, args: dict[str, Any]) -> Any:
    return await connection.call(name, args)
