"""Defines a stateful toolset: tools that work on one thing with a state of its own, such as a browser."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from checkrein.config import AgentConfig, Config
from checkrein.config.tools import Context
from checkrein.core.events import EffectResult
from checkrein.core.findings import Page
from checkrein.core.plugins import Plugin
from checkrein.files.code import Sources
from checkrein.kernel.run import Run
from checkrein.tools.tool import Tool

if TYPE_CHECKING:
    from checkrein.tools.workspace.permissions import Permissions


class InvalidToolCall(Exception):
    """A call cannot be made as things stand, and goes back to the model without being run."""

    def __init__(
        self, problem: str, *, page: bool = False, place: Any = None, obstacle: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(problem)
        self.returned = EffectResult(outcome="invalid", page=page, problem=problem, obstacle=obstacle)
        if place is not None:
            self.returned.including(EffectResult(outcome="invalid", place=place))


class ToolsetSetup(NamedTuple):
    """What a toolset is told when an agent that names it is loaded."""

    plugin: Plugin
    project: Config
    agent: AgentConfig
    sources: Sources


class ToolsetRun(NamedTuple):
    """What a toolset is given when a process starts to advance a run."""

    run: Run
    place: Any
    """The last one that it recorded in this run, if any."""
    permissions: Callable[[], "Permissions"]
    """What the agent may do in its folder. It blocks."""


Opener = Callable[[ToolsetRun], Awaitable["StatefulToolset"]]


class ToolsetDefinition(NamedTuple):
    """A toolset's tools, and how to make the object that serves them in one run."""

    tools: Sequence[Tool]
    open: Opener


class StatefulToolset(ABC):
    """Tools that share something live. It lasts while one process advances a run, and starts nothing until used.

    Its calls run one at a time, in the model's order. A call returns its value, or an `EffectResult` to say
    more, such as the `place` from which a later process goes on.
    """

    @classmethod
    @abstractmethod
    def define(cls, setup: ToolsetSetup) -> ToolsetDefinition:
        """Raises ConfigError. It does nothing slow, since every command loads every agent."""

    @abstractmethod
    async def look(self, tool: str, args: dict[str, Any], before: dict[str, Any] | None) -> dict[str, Any]:
        """What the call would touch, as JSON for `Tool.shows`. It changes nothing, and raises InvalidToolCall.

        `before` is what an earlier look found, perhaps in another process. What a person approved must
        still be there. A `mark` in the result says which calls are the same, where their arguments cannot.
        A `concern` is a rung that the ruling must at least be, with its reason.
        """

    @abstractmethod
    async def preview(self, tool: str, args: dict[str, Any]) -> dict[str, Any]:
        """For the person who is asked about the call that was last looked at. An `image` is a PNG in base64."""

    @abstractmethod
    async def call(self, tool: str, args: dict[str, Any], context: Context) -> Any:
        """Make the call that was last looked at."""

    @abstractmethod
    async def close(self) -> None:
        """End every process that it started."""

    def news(self) -> str | None:
        """What the model has not been told yet, such as what a restart lost. It never quotes a stranger."""
        return None

    async def page(self) -> Page | None:
        """The live page, for gates."""
        return None
