"""The part of a tool call that each integration supplies: running it in the framework."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from checkrein.core.fields import Record, content
from checkrein.core.secrets import Secrets
from checkrein.core.unknown_outcomes import leaves_outcome_unknown

T = TypeVar("T")


class Caller:
    """The application's code, such as a tool's, as the sub-agents that it runs see it."""

    sub_agents_can_pause = False
    """True while it runs, if it can pause and is safe to repeat: after a pause, a tool starts again from its top."""
    has_asked_a_model = False
    progress: Any = None
    """How far its sub-agents have come, as JSON. That is recorded when it pauses, and restored before it runs again."""


class Executor(Caller, ABC, Generic[T]):
    """Runs one call in the framework, and reads what comes of it."""

    can_pause = False
    """Whether the framework can wait at this call, and make it again with the same id."""

    @abstractmethod
    async def run(self, args: dict[str, Any] | None, after_a_hold: bool) -> T:
        """`args` replace those that the model wrote."""

    @abstractmethod
    def with_value(self, result: T | None, value: Any) -> T:
        """The result with other words for the model. It is None where only the record is left of it."""

    def value_of(self, result: T) -> Any:
        """What the model would read."""
        return result

    def outcome_of(self, end: T | Exception) -> str:
        """`ok`, `failed`, `PAUSED`, or `timeout`, after which nobody knows whether the call took effect."""
        if not isinstance(end, Exception):
            return "ok"
        return "timeout" if leaves_outcome_unknown(end) else "failed"

    def scrub_error(self, error: Exception, secrets: Secrets) -> Exception:
        """The same kind of error, with no secret in what the model would read."""
        return error


class Paused(Record):
    """The part of a paused call's result from which its sub-agents go on."""

    progress: Any = content(default=None)
