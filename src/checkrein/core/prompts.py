"""What goes to a model and what comes back, in the same form for every provider."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from checkrein.core.attachments import IMAGE_TOKENS, Attachment, worst_tokens
from checkrein.core.money import Price, Tokens

Ending = Literal["finished", "cut_off", "refused", "paused", "unknown"]
"""Why a model stopped writing."""
_THINKING = re.compile(r"\s*<(think|thinking)>(?P<thinking>.*?)(</\1>\s*|\Z)", re.DOTALL)
_THINKING_END = re.compile(r"(?P<thinking>((?!<think>|```|~~~).)*?)^</think>[ \t]*\r?\n\s*", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call as the model wrote it. `args` is unparsed, so that nothing repairs it on the way."""

    id: str
    tool: str
    args: str


@dataclass(frozen=True, slots=True)
class ToolSchema:
    """A tool's name, description and schema, as they are sent to a model."""

    name: str
    description: str
    schema: dict[str, Any]


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Message:
    """One turn of a conversation. The same object recurs in each later prompt of its run."""

    role: Literal["user", "model", "tool"]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    """What a `model` message proposed."""
    answers: ToolCall | None = None
    """The call whose result a `tool` message holds."""
    opaque: Any = None
    """The `opaque` of the reply that a `model` message repeats."""
    image: str | None = None
    """A PNG in base64, with a `tool` message."""
    attachments: Sequence[Attachment] = ()
    """Pictures and PDFs, with a `user` or a `tool` message."""
    size: int = field(init=False, repr=False)
    """Its bytes, with room for the provider's framing, and the most tokens that its files can count as."""

    def __post_init__(self) -> None:
        size = len(self.text.encode(errors="replace")) + (len(json.dumps(self.opaque)) if self.opaque else 0) + 40
        size += IMAGE_TOKENS if self.image else 0
        for attachment in self.attachments:
            size += worst_tokens(attachment) + len(attachment.name.encode(errors="replace"))
        for call in self.calls:
            size += len(call.args.encode(errors="replace")) + len(call.tool) + len(call.id) + 40
        object.__setattr__(self, "size", size)


@dataclass(slots=True)
class Prompt:
    """All that one model call is sent: instructions, messages, tools and the schema of the answer."""

    instructions: str
    messages: Sequence[Message]
    schema: dict[str, Any] | None = None
    """The answer's JSON Schema, for a model that can hold to one. The instructions already quote it."""
    tools: Sequence[ToolSchema] = ()
    speaker: str = ""
    """The flow, role, chair or gate that asks."""
    task: str = ""
    """In a team, the task's number in the plan, or `merge` and that number."""
    model: str = ""
    """The name that the configuration gives the model."""
    turn: int = 0
    """How many calls this speaker has already had from this model in this run."""
    size: int = 0
    """The bytes of all that is sent. No tokenizer makes more tokens of a text than it has bytes."""
    max_output_tokens: int | None = None
    """The most tokens that the answer may have. The budget reserved that many."""
    on_text: Callable[[str], None] | None = field(default=None, repr=False, compare=False)
    """Where the text is streamed, the model passes each piece to this as it is written."""


@dataclass(frozen=True, slots=True)
class Reply:
    """What one model call returned: text, tool calls, why it stopped and the tokens that it used."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: Ending | Literal["invalid"] = "finished"
    """`invalid` where the provider says that the model tried to call a tool, and no call came."""
    tokens: Tokens | None = None
    """None where the provider did not say; the call is then settled at its worst case."""
    opaque: Any = None
    """JSON that the provider wants back whole, such as signed thinking. Never the text or the arguments."""
    reason: str = ""
    """The provider's own word for why it stopped."""


def split_thinking(text: str) -> tuple[str, str]:
    """The thinking that some models write before their answer, and the answer.

    Where the chat template has opened the tag, the model writes only the closing one, on a line of its own.
    """
    found = _THINKING.match(text) or (_THINKING_END.match(text) if "</think>" in text else None)
    return (found["thinking"].strip(), text[found.end() :]) if found else ("", text)


class ModelFault(Exception):
    """A call that brought no reply.

    `unavailable` may pass and is retried. `denied` is the provider's own no, such as a 401 or 403.
    `stopped` is a person's doing. `failed` is anything else that another try would not mend.
    `billed` is false only when the provider certainly charged nothing.
    `cause` names a refusal that the harness can do something about.
    """

    def __init__(
        self,
        outcome: Literal["unavailable", "denied", "failed", "stopped"],
        message: str,
        *,
        billed: bool,
        retry_after: float | None = None,
        cause: Literal["context", "output_limit", "quota"] | None = None,
    ) -> None:
        super().__init__(message)
        self.outcome = outcome
        self.billed = billed
        self.retry_after = retry_after
        self.cause = cause


class Model(Protocol):
    """The interface of a model adapter, whether hosted, local or scripted."""

    @property
    def price(self) -> Price | None:
        """None where the price is unknown."""

    async def prepare(self) -> None:
        """Do the slow set-up that sends no prompt, such as a download. Raises ConfigError."""

    async def send(self, prompt: Prompt) -> Reply:
        """Make exactly one attempt, with no retry. Raises ModelFault."""

    async def close(self) -> None:
        """Release what is held for the running event loop."""
