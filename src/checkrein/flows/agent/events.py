"""The fields that an agent's run stores beyond those that every run does."""

from collections.abc import Mapping, Sequence
from typing import Any

from checkrein.core.events import EffectResult, Started
from checkrein.core.fields import Record, content, fact


class AgentStarted(Started):
    """The start of an agent's run."""

    within: Mapping[str, int] = fact(default={})
    """What its parent had left of each limit. Time is in milliseconds."""
    protected: dict[str, Any] | None = content(default=None)
    """A snapshot of the protected files."""


class CallDetails(Record):
    """What is kept with the ruling on a tool call."""

    args: dict[str, Any] | None = content(default=None, always=True)
    """The arguments, where the contract changed what the model wrote."""
    seen: dict[str, Any] | None = content(default=None, always=True)
    """What a stateful toolset found that the call would touch."""


class ChildResult(EffectResult):
    """The result of a call that a child run carried out."""

    calls: Sequence[dict[str, Any]] = content(default=(), always=True)
    """The child's call history, which joins its parent's."""
