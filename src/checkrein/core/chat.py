"""What a conversation shows: the events of a reply, its result, and the messages so far."""

from dataclasses import dataclass
from typing import Any, Literal

from checkrein.core.results import AgentResult, Printable
from checkrein.core.status import Status

CallOutcome = Literal["done", "failed", "rejected", "declined", "withdrawn", "expired", "unknown"]


@dataclass(frozen=True, kw_only=True)
class TextEvent(Printable):
    """A piece of the model's text, or a notice that earlier pieces are withdrawn."""

    type: Literal["text"] = "text"
    part: str
    """An id that the pieces of one passage share."""
    text: str
    withdrawn: bool = False
    """If so, `text` is empty, and the earlier pieces of this `part` are to be taken off the screen."""


@dataclass(frozen=True, kw_only=True)
class CallEvent(Printable):
    """A call that the model proposed, and that has passed its contract."""

    type: Literal["call"] = "call"
    call: str
    """Its id, which its approvals and its result repeat."""
    tool: str
    args: Any


@dataclass(frozen=True, kw_only=True)
class ResultEvent(Printable):
    """How a call ended. It can come in a later reply than the call did."""

    type: Literal["result"] = "result"
    call: str
    tool: str
    args: Any
    status: CallOutcome
    """`declined` is the actor's own no, and `rejected` that of a rule or an approver."""
    value: Any = None
    """Only with `details`: what the tool returned, or why it did not."""


@dataclass(frozen=True, kw_only=True)
class ApprovalEvent(Printable):
    """A call that waits for a person."""

    type: Literal["approval"] = "approval"
    approval: str
    """Its id, for `confirm` or `decline`."""
    call: str
    tool: str
    args: Any
    confirm: bool
    """Whether it waits for the conversation's own actor. Otherwise it waits for an approver."""
    preview: str | None
    """For a call that the actor confirms: what the tool's `preview` says that it will do."""
    expires: str | None


@dataclass(frozen=True, kw_only=True)
class ChatResult(AgentResult):
    """The result of one reply. Its `status`, `steps` and `history` are the reply's, and its cost the conversation's."""

    text: str
    """All that the model said in this reply, beside its calls too."""
    reply: int
    """Its number in the conversation, or 0 if the message was not taken."""
    pending: list[ApprovalEvent]
    """The calls that waited for a person when it ended, those of earlier replies among them."""


@dataclass(frozen=True, kw_only=True)
class EndEvent(Printable):
    """The last event of a reply."""

    type: Literal["end"] = "end"
    result: ChatResult


ChatEvent = TextEvent | CallEvent | ResultEvent | ApprovalEvent | EndEvent


@dataclass(frozen=True, kw_only=True)
class ChatMessage(Printable):
    """One message of the actor's, or one reply of the agent's."""

    id: str
    role: Literal["user", "assistant"]
    text: str
    at: str
    """The UTC time."""
    reply: int
    """The number of the reply that it is, or that it asked for. It is 0 in a history that the host gave."""
    attachments: list[str]
    """The names of its files."""
    events: list[ChatEvent]
    """A reply as it was streamed, with each text whole and without its end."""
    status: Status | None
    """How a reply ended, or `running`."""
