"""A group of tools that work on one thing with a state of its own, such as a browser."""

from abc import ABC, abstractmethod
from typing import Any

from checkrein.core.findings import Page
from checkrein.kernel.effects import RawResult


class InvalidToolCall(Exception):
    """A call cannot be made as things stand, and goes back to the model without being run."""

    def __init__(self, problem: str, facts: dict[str, Any] | None = None, **content: Any) -> None:
        self.returned = RawResult("invalid", facts or {}, {"problem": problem, **content})


class StatefulToolset(ABC):
    """It lives while one process advances the run, and starts nothing until it is used.

    Its calls run one at a time, in the model's order. Beside `value` or `problem`, the content of what
    closes a call can hold:

    - `place`: all that a later process needs to go on from here. The next station is given the last one.
    - `image`: a PNG in base64, for the model.
    - `obstacle`: `what`, `args` and `reason` of something that a person must do before the run goes
      on, or with `fatal`, the reason why it cannot.

    The fact `page` marks a result that makes earlier ones stale.
    """

    @abstractmethod
    async def look(self, tool: str, args: dict[str, Any], before: dict[str, Any] | None) -> dict[str, Any]:
        """What the call would touch, as JSON for `Tool.shows`. It changes nothing, and raises Unfit.

        `before` is what an earlier look found, perhaps in another process. What a person approved must
        still be there. A `mark` in the result says which calls are the same, where their arguments cannot.
        A `concern` is a rung that the ruling must at least be, with its reason.
        """

    @abstractmethod
    async def preview(self, tool: str, args: dict[str, Any]) -> dict[str, Any]:
        """For the person who is asked about the call that was last looked at. An `image` is a PNG in base64."""

    @abstractmethod
    async def call(self, tool: str, args: dict[str, Any]) -> Any:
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
