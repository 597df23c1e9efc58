"""Defines a stateful toolset: tools that work on one thing with a state of its own, such as a browser."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from checkrein.config import AgentConfig, Config
from checkrein.config.tools import Context
from checkrein.core.events import EffectResult
from checkrein.core.findings import Page
from checkrein.core.plugins import Plugin
from checkrein.core.status import Stop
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


class OutgoingRequest(NamedTuple):
    """A request that is about to leave a toolset, such as a form that a click sends."""

    args: dict[str, Any]
    seen: dict[str, Any]
    """As from `look`. Its `mark` is the same only for requests that would do the same."""
    foreground: bool
    """Whether the call that is being made set it off. Otherwise no person is asked about it."""
    wait: timedelta
    """How long it can be kept from leaving while a person answers."""
    preview: Callable[[], Awaitable[dict[str, Any]]]
    place: Callable[[], Any]
    """All that a later process needs to make the call again."""
    deliver: Callable[[], Awaitable[EffectResult]]


class RequestGate(Protocol):
    """Rules on the requests that leave a toolset."""

    async def passes(self, args: dict[str, Any], seen: dict[str, Any] | None) -> bool:
        """Whether no rule fires. It records nothing. With no `seen`, a rule that reads more than `args` fires."""

    async def send(self, request: OutgoingRequest) -> Stop | None:
        """Rule on it, and deliver it as an effect. A Stop says why it must not leave."""


class ToolsetRun(NamedTuple):
    """What a toolset is given when a process starts to advance a run."""

    run: Run
    place: Any
    """The last one that it recorded in this run, if any."""
    permissions: Callable[[], "Permissions"]
    """What the agent may do in its folder. It blocks."""
    requests: RequestGate | None
    """None unless a rule is on its requests."""
    in_the_goal: Callable[[str], bool]
    """Whether the person who started the run wrote this text."""


Opener = Callable[[ToolsetRun], Awaitable["StatefulToolset"]]


class ToolsetDefinition(NamedTuple):
    """A toolset's tools, and how to make the object that serves them in one run."""

    tools: Sequence[Tool]
    open: Opener
    request: Tool | None = None
    """Its requests as rules see them, if a rule is on those. No model is offered it."""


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
        A `concern` is a rung that the ruling must at least be, with its reason. `also` lists other calls, each a
        `tool` with its `args` and `seen`, that this one amounts to and is ruled as too.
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

    async def return_to(self, place: Any) -> None:
        """Go back to where a call was suspended. A conversation has used the toolset since."""
        return

    def news(self) -> str | None:
        """What the model has not been told yet, such as what a restart lost. It never quotes a stranger."""
        return None

    async def page(self) -> Page | None:
        """The live page, for gates."""
        return None
