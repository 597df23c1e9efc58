"""Translating between our messages and pydantic-ai's."""

import hashlib
import json
import re
from base64 import b64decode
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.usage import RequestUsage

from checkrein.core.attachments import Attachment
from checkrein.core.money import Tokens
from checkrein.core.prompts import Ending, Message, Reply, ToolCall, ToolSchema

_REASONS: dict[Ending, str] = {
    "finished": "stop end_turn stop_sequence completed complete tool_use tool_call tool_calls function_call",
    "cut_off": "length max_tokens max_output_tokens model_length model_context_window_exceeded incomplete",
    "refused": "refusal content_filter content_filtered guardrail_intervened",
    "paused": "pause_turn",
}
_STOPS = {reason: stop for stop, reasons in _REASONS.items() for reason in reasons.split()}
# What a provider wants back with a text or a call. Other details, such as citations, quote the text.
_MARKS = ("phase", "namespace", "extra_content", "thought_signature")


@lru_cache(maxsize=4096)
def wire_name(name: str) -> str:
    """A tool's name in the form that every provider accepts. No two names share one."""
    plain = name.replace(".", "__")
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", plain) and plain.replace("__", ".") == name:
        return plain
    return f"t_{re.sub(r'[^A-Za-z0-9_]', '_', plain)[:49]}_{_digest(name)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


class Translator:
    """Turns our messages into pydantic-ai's, and its responses into our replies."""

    def __init__(self, origin: str, system: str) -> None:
        self._origin = origin
        self._system = system
        self._known: WeakKeyDictionary[Message, ModelMessage] = WeakKeyDictionary()

    def history(self, messages: Sequence[Message]) -> list[ModelMessage]:
        turns: list[ModelMessage] = []
        for message in messages:
            if (turn := self._known.get(message)) is None:
                turn = self._known[message] = self._turn(message)
            if isinstance(turn, ModelRequest) and turns and isinstance(last := turns[-1], ModelRequest):
                # The results of one turn's calls must arrive together.
                turns[-1] = ModelRequest([*last.parts, *turn.parts])
            elif turn.parts:
                turns.append(turn)
        return turns

    def reply(self, response: ModelResponse, tools: Sequence[ToolSchema]) -> Reply:
        names = {wire_name(tool.name): tool.name for tool in tools}
        calls = tuple(
            ToolCall(
                call.tool_call_id,
                names.get(call.tool_name, call.tool_name),
                call.args if isinstance(call.args, str) else json.dumps(call.args, ensure_ascii=False),
            )
            for call in response.tool_calls
        )
        text = "".join(part.content for part in response.parts if isinstance(part, TextPart))
        layout = list(_layout(response.parts))
        needed = any(slot["kind"] == "thinking" or slot["details"] for slot in layout)
        return Reply(
            text=text or (response.provider_details or {}).get("refusal") or "",
            calls=calls,
            stop=_stop(response),
            tokens=_tokens(response.usage),
            opaque={"origin": self._origin, "parts": layout} if needed else None,
        )

    def _turn(self, message: Message) -> ModelMessage:
        if message.role == "model":
            return ModelResponse(list(self._parts(message)), provider_name=self._system)
        files = [*message.attachments, *([Attachment(b64decode(message.image))] if message.image else [])]
        content: Any = [message.text, *map(_binary, files)] if files else message.text
        if (call := message.answers) is None:
            return ModelRequest([UserPromptPart(content)])
        return ModelRequest([ToolReturnPart(wire_name(call.tool), content, self._id(call))])

    def _parts(self, message: Message) -> Iterator[ModelResponsePart]:
        """The message's text and calls, put back between the blocks that came with them."""
        ours = isinstance(message.opaque, dict) and message.opaque.get("origin") == self._origin
        layout = message.opaque["parts"] if ours else []
        text, calls = message.text, dict(enumerate(message.calls))
        texts = sum(slot["kind"] == "text" for slot in layout)
        for slot in layout:
            marks = {"id": slot["id"], "provider_name": self._system, "provider_details": slot["details"]}
            if slot["kind"] == "thinking":
                yield ThinkingPart(slot["content"], signature=slot["signature"], **marks)
            elif slot["kind"] == "text":
                # Scrubbing may have changed the length, so the last piece takes whatever is left.
                texts -= 1
                cut = slot["length"] if texts else len(text)
                piece, text = text[:cut], text[cut:]
                if piece:
                    yield TextPart(piece, **marks)
            elif call := calls.pop(slot["index"], None):
                yield ToolCallPart(wire_name(call.tool), call.args, self._id(call), **marks)
        if text.strip():
            yield TextPart(text)
        for call in calls.values():
            yield ToolCallPart(wire_name(call.tool), call.args, self._id(call))

    def _id(self, call: ToolCall) -> str:
        """After a fallback, a call may bear an id of a form that this provider refuses."""
        if self._system in ("anthropic", "bedrock") and not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", call.id):
            return f"call_{_digest(call.id)}"
        return call.id


def _binary(attachment: Attachment) -> BinaryContent:
    return BinaryContent(attachment.data, media_type=str(attachment.media_type))


def _layout(parts: Sequence[ModelResponsePart]) -> Iterator[dict[str, Any]]:
    """Signed thinking whole, and only the places of the text and the calls."""
    # OpenAI signs a reasoning item once, however many parts its summary has.
    signed = {part.id for part in parts if isinstance(part, ThinkingPart) and part.signature and part.id}
    calls = 0
    for part in parts:
        details = part.provider_details or {}
        marks = {key: details[key] for key in _MARKS if key in details} or None
        if isinstance(part, ThinkingPart) and (part.signature or part.id in signed):
            block = {"content": part.content, "signature": part.signature}
            yield {"kind": "thinking", "id": part.id, "details": details or None, **block}
        elif isinstance(part, TextPart):
            yield {"kind": "text", "id": part.id, "details": marks, "length": len(part.content)}
        elif isinstance(part, ToolCallPart):
            yield {"kind": "call", "id": part.id, "details": marks, "index": calls}
            calls += 1


def _stop(response: ModelResponse) -> Ending:
    if response.finish_reason == "content_filter":
        return "refused"
    # The raw reason, since pydantic-ai reads a missing one as a normal stop.
    raw = (response.provider_details or {}).get("finish_reason")
    return _STOPS.get(str(raw).lower(), "cut_off" if response.finish_reason == "length" else "unknown")


def _tokens(usage: RequestUsage) -> Tokens | None:
    """pydantic-ai counts cached tokens inside the input for every provider, and gives 0 for unknown."""
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    tokens = Tokens(usage.input_tokens - read - written, usage.output_tokens, read, written)
    believable = usage.input_tokens and all(type(count) is int and count >= 0 for count in tokens)
    return tokens if believable else None
