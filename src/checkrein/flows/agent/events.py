"""The fields that an agent's run stores beyond those that every run does."""

from collections.abc import Mapping, Sequence
from typing import Any

from checkrein.core.events import EffectResult, Event, Started, Told
from checkrein.core.fields import Record, content, fact
from checkrein.core.status import Status

READY = "ready"
"""The cause of a conversation's stop when it only needs a process to take it up."""
STOPPED = "stopped"
"""The cause of a reply's end when the actor stopped it."""


class AgentStarted(Started):
    """The start of an agent's run."""

    within: Mapping[str, int] = fact(default={})
    """What its parent had left of each limit. Time is in milliseconds."""
    protected: dict[str, Any] | None = content(default=None)
    """A snapshot of the protected files."""


class ChatInput(Record):
    """What a conversation keeps with each message, the first of which is its start."""

    key: str = fact(default="", key="delivery")
    """The sender's key for it, blinded."""
    history: Sequence[Sequence[str]] = content(default=())
    """With the first: the role and the text of each message that the host already had."""
    unsent: int = fact(default=0)
    """How many of the oldest of those the model has no room for."""


class Deferred(Event, kind="deferred"):
    """A conversation went on without the outcome of a call, which still waits."""

    proposal: str = fact()
    text: str = content(pruned="")
    """What the model is told in place of a result."""


class OutcomeTold(Told):
    """The model was told how a deferred call ended."""

    proposal: str = fact(default="")


class Replied(Event, kind="replied"):
    """A reply ended, and the run did not, since a deferred call is not over."""

    status: Status = fact()
    cause: str | None = fact(default=None)
    reason: str = content(pruned="")
    output: Any = content(default=None, always=True)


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
