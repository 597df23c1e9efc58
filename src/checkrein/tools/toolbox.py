"""The tools that one agent's configuration names."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from checkrein.config import AgentConfig, Config, ToolConfig, name_of
from checkrein.config.tools import Context, options_of
from checkrein.core.contracts import Contract
from checkrein.core.errors import ConfigError, hint
from checkrein.files.code import Sources
from checkrein.files.config import blame
from checkrein.kernel.functions import Function
from checkrein.kernel.run import Run
from checkrein.tools import workspace
from checkrein.tools.mcp import McpConnection
from checkrein.tools.python import python_tool
from checkrein.tools.tool import Tool
from checkrein.tools.toolset import StatefulToolset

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
    def __init__(self, agent: AgentConfig | None, config: Config, sources: Sources) -> None:
        """Without an agent it starts empty, and makes tools for the guard."""
        self.config, self.sources = config, sources
        self.own: dict[str, Tool] = {}
        """Those that are known without asking a server."""
        self.servers: dict[str, list[str]] = {}
        """For each server, the tools that are wanted, or `*`."""
        self.stations: dict[str, Callable[[Run, Any], StatefulToolset]] = {}
        """Each is made from the run, and the last `place` that it recorded."""
        for entry in agent.tools if agent else ():
            if agent and entry == "browser":
                self._browser(agent)
                continue
            if wanted := [tool for tool in workspace.TOOLS if entry in tool.names]:
                for tool in wanted:
                    self._add(self._with_undo(replace(tool, options=self.options(tool.name, tool.options))))
                continue
            prefix, _, name = entry.partition(":") if isinstance(entry, str) else ("", "", "")
            if prefix == "mcp" or (prefix and not name):
                self._want(*((name, "*") if prefix == "mcp" else prefix.partition(".")[::2]))
            else:
                self._add(self._agent(name) if prefix == "agent" and name in config.agents else self.python(entry))

    @property
    def has_workspace(self) -> bool:
        return any(tool.station == workspace.WORKSPACE for tool in self.own.values())

    def _want(self, server: str, tool: str) -> None:
        if not tool:
            raise ConfigError(f'"{server}" names no tool; write file.py:function, browser, mcp:SERVER or agent:NAME')
        if server not in self.config.mcp:
            raise ConfigError(f'there is no server "{server}" in [mcp]; {hint(server, self.config.mcp)}')
        self.servers.setdefault(server, []).append(tool)

    def _browser(self, agent: AgentConfig) -> None:
        from checkrein.tools import browser

        if self.config.browser is None:
            raise ConfigError('the browser needs a fence; add [browser] with origins = ["https://..."]')
        sees = all(self.config.models[name].vision for name in self.config.model_chain(agent.model))
        self.stations["browser"] = browser.opener(self.config.browser, self.sources)
        for tool in browser.tools(self.config.browser, vision=sees):
            self._add(self._with_undo(replace(tool, options=self.options(tool.name, tool.options))))

    def _add(self, tool: Tool) -> None:
        if tool.name in self.own or tool.name == READ_MORE:
            raise ConfigError(f'two tools are named "{tool.name}"; rename one')
        self.own[tool.name] = tool

    def python(self, entry: Any) -> Tool:
        function = Function(self.sources.function(entry), own_thread=True)
        # `partial` does not pass on the mark that `@tool` left on its function.
        declared = function.options if function.options.model_fields_set else options_of(function.plain)
        options = self.options(function.name, declared)
        return self._with_undo(python_tool(function, str(name_of(entry)), options))

    def _agent(self, name: str) -> Tool:
        child = self.config.agents[name]
        # Handing over is free, since each of the child's own calls is ruled on.
        options = self.options(f"ask_{name}", ToolConfig(floor="auto_approve"))
        options = options.model_copy(update={"read_only": False, "idempotent": True})
        description = f"Hand a goal to the agent {name}, and get its answer. {child.purpose or child.instructions}"
        return Tool(f"ask_{name}", description, Contract(_GOAL), options, f"agent:{name}", None, agent=name)

    def options(self, name: str, declared: ToolConfig) -> ToolConfig:
        """A glob in `[tools]` overrides the tool's own word, and its exact name overrides both."""
        tables = self.config.tools
        for key in sorted((key for key in tables if fnmatchcase(name, key)), key=lambda key: key == name):
            declared = declared.model_copy(
                update={set_: getattr(tables[key], set_) for set_ in tables[key].model_fields_set}
            )
        return declared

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

        return replace(tool, undo=undo, undo_is_repeatable=function.options.idempotent)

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
        return self._with_undo(Tool(name, spec["description"], contract, options, f"mcp:{server}", call))


async def _call(connection: McpConnection, name: str, _context: Context, args: dict[str, Any]) -> Any:
    return await connection.call(name, args)
