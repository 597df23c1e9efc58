"""`Toolset`, the class that a package subclasses to add tools that share something live, and what runs one."""

import inspect
import logging
from copy import deepcopy
from dataclasses import replace
from functools import partial
from types import MethodType
from typing import Any, Generic, TypeVar

from checkrein.config.plugins import ToolsetConfig, toolset_settings
from checkrein.config.tools import Context, ToolError, is_tool
from checkrein.core.errors import ConfigError, format_error
from checkrein.core.events import EffectResult
from checkrein.core.values import to_text, to_value
from checkrein.core.waits import Wait
from checkrein.kernel.effects import result_of
from checkrein.kernel.functions import Function
from checkrein.kernel.run import Run
from checkrein.tools.python import python_tool
from checkrein.tools.tool import Tool
from checkrein.tools.toolset import StatefulToolset, ToolsetDefinition, ToolsetRun, ToolsetSetup

C = TypeVar("C", bound=ToolsetConfig, covariant=True)
_log = logging.getLogger("checkrein")


class Toolset(Generic[C]):
    """Tools that share something live, such as a connection. Each method with `@tool` is one of them.

    A run gets an object of its own in each process that advances it. Its calls run one at a time.
    """

    def __init__(self, config: C, state: dict[str, Any]) -> None:
        self.config = config
        """Its `[toolsets.NAME]` table, as the class that `Toolset[MySettings]` names."""
        self.state = state
        """JSON that is recorded with each result. After a wait or a crash, the next object starts with it."""

    async def open(self) -> None:
        """Called before this object's first call. An error fails that call, and the next one tries again."""

    async def close(self) -> None:
        """Called, if it was opened, when the run ends, waits or is cancelled."""


class PluginToolset(StatefulToolset):
    """Serves a package's `Toolset` in one run: it opens it when first needed, and records its state."""

    def __init__(self, make: partial[Toolset[Any]], tools: dict[str, Tool], run: Run, place: Any) -> None:
        self._make, self._tools, self._run = make, tools, run
        self._recorded: dict[str, Any] = place or {}
        self._toolset: Toolset[Any] | None = None

    @classmethod
    def define(cls, setup: ToolsetSetup) -> ToolsetDefinition:
        plugin = setup.plugin
        kind = plugin.load_class(Toolset)
        config = toolset_settings(plugin.name, setup.project.toolsets.get(plugin.name, {}))
        tools = {}
        for name, method in inspect.getmembers_static(kind, is_tool):
            if hasattr(Toolset, name) or name != method.__name__:
                raise plugin.error(f"cannot have a tool under the name {name}")
            function = Function(MethodType(method, kind))
            try:
                tool = python_tool(function, plugin.name, function.options)
            except ConfigError as error:
                raise plugin.error(f"has a tool that cannot be used: {error}") from None
            tools[name] = replace(tool, call=None, toolset=plugin.name)
        if not tools:
            raise plugin.error("has no method with @tool")

        async def open_for(given: ToolsetRun) -> StatefulToolset:
            return cls(partial(kind, config), tools, given.run, given.place)

        return ToolsetDefinition(list(tools.values()), open_for)

    async def look(self, tool: str, args: dict[str, Any], before: dict[str, Any] | None) -> dict[str, Any]:
        return {}

    async def preview(self, tool: str, args: dict[str, Any]) -> dict[str, Any]:
        return {}

    async def call(self, tool: str, args: dict[str, Any], context: Context) -> Any:
        toolset, contract = await self._open(), self._tools[tool].contract
        named = dict(zip(contract.fields, vars(contract.build(args)).values(), strict=True))
        try:
            value = await Function(getattr(toolset, tool), own_thread=True).call_named(context, named)
        except ToolError as error:
            return self._with_state(EffectResult(outcome="failed", problem=to_text(error)), toolset)
        return value if isinstance(value, Wait) else self._with_state(result_of(value), toolset)

    async def close(self) -> None:
        toolset, self._toolset = self._toolset, None
        try:
            if toolset is not None:
                await toolset.close()
        except Exception as error:
            # The calls are on record, so this must not change how the run ends.
            said = self._run.kernel.secrets.scrub(format_error(error))
            _log.warning("%s could not be closed: %s", type(toolset).__name__, said)

    async def _open(self) -> Toolset[Any]:
        if self._toolset is None:
            toolset = self._make(deepcopy(self._recorded))
            await toolset.open()
            self._toolset = toolset
        return self._toolset

    def _with_state(self, result: EffectResult, toolset: Toolset[Any]) -> EffectResult:
        try:
            state = deepcopy(to_value(toolset.state))
        except ValueError as error:
            # The effect has happened, so its outcome stands.
            return EffectResult(outcome=result.outcome, problem=f"its state could not be kept: {error}")
        if state == self._recorded:
            return result
        self._recorded = state
        return result.including(EffectResult(outcome=result.outcome, place=state))
