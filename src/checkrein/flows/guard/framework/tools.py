"""A framework's tools and their calls, in terms that are the same for every framework."""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, partial
from hashlib import sha256
from typing import Any, Literal

from checkrein.config import ToolConfig
from checkrein.config.tools import is_tool, options_of
from checkrein.core.contracts import Contract
from checkrein.core.errors import ConfigError
from checkrein.core.schemas import Schema
from checkrein.core.secrets import Secrets
from checkrein.core.values import canonical, dumps, loads, to_text
from checkrein.files.config import blame
from checkrein.flows.guard.caller import target_of
from checkrein.flows.project import Project
from checkrein.kernel.threads import call_blocking
from checkrein.tools.tool import Tool
from checkrein.tools.toolbox import Toolbox

MOST_TOOLS = 2000
_BY_KIND = {
    "function": ToolConfig(),
    "mcp": ToolConfig(untrusted=True),
    # Handing over is free, since each of the other agent's own calls is ruled on.
    "agent": ToolConfig(floor="auto_approve", idempotent=True),
    # Its callback may have an effect.
    "handoff": ToolConfig(floor="auto_approve"),
}


@dataclass(frozen=True)
class ToolCall:
    """A call that a framework is about to make."""

    id: str
    """As the model named it."""
    name: str
    text: str
    """Its arguments, as the model wrote them."""
    schema: Schema
    kind: Literal["function", "mcp", "agent", "handoff"] = "function"
    function: Callable[..., Any] | None = None
    """Where `@tool` may have left options."""
    approved: bool = False
    """Whether the framework was told to go on with it, perhaps with other arguments."""

    @cached_property
    def written(self) -> Any:
        return read_leniently(self.text)

    @cached_property
    def digest(self) -> str:
        """The same for the same tool and arguments, however a framework has spaced them since."""
        return sha256(canonical([self.name, self.written]).encode()).hexdigest()[:24]


def read_leniently(text: str) -> Any:
    """What is not JSON stays text."""
    try:
        return loads(text.strip() or "{}")
    except ValueError:
        return to_text(text[:2000])


def read_arguments(tool: Tool, written: Any, secrets: Secrets) -> dict[str, Any] | str:
    """With the defaults that the tool would fill in, or else what is wrong with them."""
    if isinstance(args := tool.read(dumps(written), secrets), str):
        return args
    fields = tool.contract.schema.get("properties", {}).items()
    return {name: one["default"] for name, one in fields if isinstance(one, dict) and "default" in one} | args


class FrameworkTools:
    """The tools that frameworks have shown to a project, each with its contract and its options."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._toolbox = Toolbox(None, project.kernel.config, project.guard.sources)
        self._known: dict[tuple[object, ...], Tool] = {}

    async def tool_for(self, call: ToolCall) -> Tool:
        declared = options_of(call.function) if call.function and is_tool(call.function) else None
        key = (call.name, call.kind, dumps(call.schema), repr(declared))
        if (tool := self._known.get(key)) is None:
            if len(self._known) >= MOST_TOOLS:
                self._known.clear()
            tool = self._known[key] = await call_blocking(partial(self._make, call, declared))
        return tool

    def _make(self, call: ToolCall, declared: ToolConfig | None) -> Tool:
        """The rules are checked against its schema here, since no configuration has that."""
        options = declared if declared and declared.model_fields_set else _BY_KIND[call.kind]
        with blame(call.name):
            contract = Contract(call.schema)
        options = self._toolbox.options(call.name, options)
        preview = self._toolbox.preview(call.name, options, call.schema)
        tool = Tool(call.name, "", contract, options, call.kind, None, preview=preview)
        self._project.agents.check_rules({}, [target_of(self._project.guard, tool)])
        return tool

    def require_accepted(self, name: str) -> None:
        """For a tool whose calls never reach the guard."""
        if not any(fnmatchcase(name, glob) for glob in self._project.guard.config.unruled_tools):
            raise ConfigError(
                f"The tool {name} runs where no rule can see its calls, such as at the provider. "
                f'Remove it, or accept that with unruled_tools = ["{name}"] under [guard].'
            )
