"""Translating between our messages and pydantic-ai's."""

import hashlib
import json
import re
from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal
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
from checkrein.core.prompts import Ending, Message, Prompt, Reply, ToolCall, ToolSchema
from checkrein.core.values import to_text

_Stop = Ending | Literal["invalid"]
_CALLED = ("tool_use", "tool_call", "tool_calls", "function_call")
_REASONS: dict[_Stop, str] = {
    "finished": f"stop end_turn stop_sequence completed complete eos eos_token {' '.join(_CALLED)}",
    "invalid": "malformed_function_call unexpected_tool_call tool_use_failed malformed_tool_use malformed_model_output",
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


def _label(file: Attachment, message: Message) -> list[str]:
    return [f"[{file.name}]"] if file.name and message.role == "user" else []


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


class Translator:
    """Turns our messages into pydantic-ai's, and its responses into our replies."""

    def __init__(
        self, origin: str, system: str, scrub: Callable[[str], str] = str, *, drops_stale_thinking: bool = False
    ) -> None:
        """`drops_stale_thinking` is for a model that refuses its thinking once anything before it has changed."""
        self._origin, self._system, self._scrub = origin, system, scrub
        self._drops_stale_thinking = drops_stale_thinking
        self._known: WeakKeyDictionary[Message, ModelMessage] = WeakKeyDictionary()
        self._digests: WeakKeyDictionary[Message, str] = WeakKeyDictionary()

    def history(self, prompt: Prompt) -> tuple[list[ModelMessage], str | None]:
        """The messages and, where thinking is bound to all that came before it, a digest of that."""
        turns: list[ModelMessage] = []
        prefix = _digest(repr((prompt.instructions, prompt.tools))) if self._drops_stale_thinking else None
        for message in prompt.messages:
            if (turn := self._known.get(message)) is None:
                turn = self._known[message] = self._turn(message)
            if prefix:
                stale = bool(message.opaque) and message.opaque.get("prefix") != prefix
                if stale and isinstance(turn, ModelResponse):
                    turn = replace(turn, parts=[part for part in turn.parts if not isinstance(part, ThinkingPart)])
                if message not in self._digests:
                    self._digests[message] = _digest(repr(message))
                prefix = _digest(f"{prefix}{self._digests[message]}{stale}")
            if isinstance(turn, ModelRequest) and turns and isinstance(last := turns[-1], ModelRequest):
                # The results of one turn's calls must arrive together.
                turns[-1] = ModelRequest([*last.parts, *turn.parts])
            elif turn.parts:
                turns.append(turn)
        return turns, prefix

    def reply(self, response: ModelResponse, tools: Sequence[ToolSchema], prefix: str | None = None) -> Reply:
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
        layout = list(_layout(response.parts, self._scrub))
        needed = any(slot["kind"] == "thinking" or slot["details"] for slot in layout)
        reason = str((response.provider_details or {}).get("finish_reason") or "")
        bound = {"prefix": prefix} if prefix else {}
        return Reply(
            text=text or (response.provider_details or {}).get("refusal") or "",
            calls=calls,
            stop="invalid"
            if tools and not calls and _says_it_called(response, reason)
            else self._stop(response, reason),
            tokens=_tokens(response.usage),
            opaque={"origin": self._origin, "parts": layout, **bound} if needed else None,
            reason=reason,
        )

    def _stop(self, response: ModelResponse, reason: str) -> _Stop:
        """By the raw reason, since pydantic-ai reads a missing one as a normal stop."""
        if response.finish_reason == "content_filter":
            return "refused"
        if known := _STOPS.get(reason.lower()):
            return "cut_off" if known == "finished" and response.finish_reason == "length" else known
        if response.finish_reason == "length":
            return "cut_off"
        # OpenRouter's raw reason is that of the model behind it, and pydantic-ai's stand-ins give none.
        translated = self._system == "openrouter" and bool(reason) and response.finish_reason in ("stop", "tool_call")
        return "finished" if translated or (self._system in ("function", "test") and not reason) else "unknown"

    def _turn(self, message: Message) -> ModelMessage:
        if message.role == "model":
            return ModelResponse(list(self._parts(message)), provider_name=self._system)
        files = [*message.attachments, *([Attachment(b64decode(message.image))] if message.image else [])]
        # Anthropic and Bedrock refuse a block of white space.
        text = message.text if message.text.strip() else json.dumps(message.text)
        # No provider passes a file's name on. A result's text already has the names, in the files' places.
        parts = [part for file in files for part in (*_label(file, message), _binary(file))]
        content: Any = [text, *parts] if files else text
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
                if piece.strip():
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


def _layout(parts: Sequence[ModelResponsePart], scrub: Callable[[str], str]) -> Iterator[dict[str, Any]]:
    """The thinking that must go back, and only the places of the text and the calls."""
    # OpenAI signs a reasoning item once, however many parts its summary has.
    signed = {part.id for part in parts if isinstance(part, ThinkingPart) and part.signature and part.id}
    calls, has_calls = 0, any(isinstance(part, ToolCallPart) for part in parts)
    for part in parts:
        details = part.provider_details or {}
        marks = {key: details[key] for key in _MARKS if key in details} or None
        if isinstance(part, ThinkingPart) and (part.signature or part.id in signed):
            block = {"content": part.content, "signature": part.signature}
            yield {"kind": "thinking", "id": part.id, "details": details or None, **block}
        elif isinstance(part, ThinkingPart) and part.id == "reasoning_content" and has_calls:
            # DeepSeek, and those that follow it, need this back with the calls that it led to.
            block = {"content": scrub(to_text(part.content)), "signature": None}
            yield {"kind": "thinking", "id": part.id, "details": None, **block}
        elif isinstance(part, TextPart):
            yield {"kind": "text", "id": part.id, "details": marks, "length": len(part.content)}
        elif isinstance(part, ToolCallPart):
            yield {"kind": "call", "id": part.id, "details": marks, "index": calls}
            calls += 1


def _says_it_called(response: ModelResponse, reason: str) -> bool:
    return reason.lower() in _CALLED or response.finish_reason == "tool_call"


def _tokens(usage: RequestUsage) -> Tokens | None:
    """pydantic-ai counts cached tokens inside the input for every provider, and gives 0 for unknown."""
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    tokens = Tokens(usage.input_tokens - read - written, usage.output_tokens, read, written)
    believable = usage.input_tokens and all(type(count) is int and count >= 0 for count in tokens)
    return tokens if believable else None
