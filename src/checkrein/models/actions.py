"""Tools for a model that has none of its own: each reply is one action, a call or the final answer."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from checkrein.config import ModelConfig
from checkrein.core.contracts import Contract
from checkrein.core.money import Price
from checkrein.core.prompts import Message, Model, Prompt, Reply, ToolCall, ToolSchema, split_thinking
from checkrein.core.schemas import Schema, closed
from checkrein.models.action_text import AnswerText

NO_ACTION = "your action"
"""No tool can have this name. A reply that is no action becomes a call of it, which the loop sends back."""

_PAGING = "read_more"
_ANY_JSON = Contract({})
_FORMS = '{"tool": NAME, "args": {...}} or {"answer": ...}'
# Without this after each result, a small model makes its last call again and again.
_NEXT = 'Now reply with {"answer": ...}, or call another tool.'
# Spaced as the local model's grammar writes JSON, or the example would show tokens that it cannot use.
_GUIDE = """

Each of your replies is one JSON object and nothing else: {forms}.
The first calls a tool, and you are then sent its result. The second is your final answer{fits}.

Your tools, each with the JSON Schema of its args:
{tools}

An example, from another task with another tool:
User: What is the weather in Oslo?
You: {{"tool": "weather", "args": {{"city": "Oslo"}}}}
User: Result: 4 degrees
{next}
You: {{"answer": {answer}}}"""
_spaced = json.JSONEncoder(ensure_ascii=False).encode


def uses_actions(config: ModelConfig) -> bool:
    return str(config.use).startswith("local:") if config.native_tools is None else not config.native_tools


def described_size(tools: Sequence[ToolSchema], answer: Schema | None) -> int:
    """The most bytes that the tools add to a prompt."""
    return len((_guide(tools, answer) + _spaced(_schema(tools, answer))).encode())


class ActionModel:
    """A wrapper that gives tools to a model without native tool calls, through a JSON schema of actions."""

    def __init__(self, inner: Model) -> None:
        self.inner = inner

    @property
    def price(self) -> Price | None:
        return self.inner.price

    async def prepare(self) -> None:
        await self.inner.prepare()

    async def close(self) -> None:
        await self.inner.close()

    async def send(self, prompt: Prompt) -> Reply:
        if not prompt.tools:
            return await self.inner.send(prompt)
        reply = await self.inner.send(as_actions(prompt))
        return _read(reply, prompt) if reply.stop == "finished" else reply


def as_actions(prompt: Prompt) -> Prompt:
    # A small model would page through results that are whole, so it cannot until one bears a mark.
    marked = any(message.answers and f"{_PAGING}(" in message.text for message in prompt.messages)
    return replace(
        prompt,
        instructions=prompt.instructions + _guide(prompt.tools, prompt.schema),
        messages=_without_tools(prompt.messages),
        schema=_schema([tool for tool in prompt.tools if marked or tool.name != _PAGING], prompt.schema),
        tools=(),
        on_text=prompt.on_text and AnswerText(prompt.on_text),
    )


def _read(reply: Reply, prompt: Prompt) -> Reply:
    """Only the form is read here. The kernel holds the arguments and the answer to their contracts."""
    action, _ = _ANY_JSON.read(written := split_thinking(reply.text)[1])
    tool, args = NO_ACTION, written
    match None if reply.calls else action:
        case {"answer": answer, **rest} if not rest and prompt.schema is not None:
            return replace(reply, text=_spaced(answer))
        case {"answer": str(answer), **rest} if not rest:
            return replace(reply, text=answer)
        case {"tool": str(name), "args": dict(given), **rest} if not rest:
            tool, args = name, _spaced(given)
    return replace(reply, text="", calls=(ToolCall(f"action_{prompt.turn + 1}", tool, args),))


def _without_tools(messages: Sequence[Message]) -> list[Message]:
    """The roles take turns, as many chat templates demand. What is added fits in each message's `size`."""
    plain: list[Message] = []
    for message in messages:
        if message.answers and message.answers.tool == NO_ACTION:
            message = Message("user", f"Error: that is no action. Write {_FORMS}.")
        elif message.answers:
            message = Message("user", f"Result: {message.text}\n{_NEXT}", attachments=message.attachments)
        elif message.calls:
            message = Message("model", "\n".join(map(_written, message.calls)), opaque=message.opaque)
        if plain and plain[-1].role == message.role == "user":
            files = [*plain[-1].attachments, *message.attachments]
            plain[-1] = Message("user", f"{plain[-1].text}\n\n{message.text}", attachments=files)
        else:
            plain.append(message)
    return plain


def _written(call: ToolCall) -> str:
    return call.args if call.tool == NO_ACTION else f'{{"tool": {_spaced(call.tool)}, "args": {call.args}}}'


def _guide(tools: Sequence[ToolSchema], answer: Schema | None) -> str:
    return _GUIDE.format(
        forms=_FORMS,
        next=_NEXT,
        fits=", as text" if answer is None else ', where "answer" holds the JSON value that is asked for above',
        tools="\n".join(f"- {tool.name}: {tool.description} {_spaced(tool.schema)}" for tool in tools),
        answer='"It is 4 degrees in Oslo."' if answer is None else '{"degrees": 4}',
    )


def _schema(tools: Sequence[ToolSchema], answer: Schema | None) -> Schema:
    parts = {f"tool_{number}": tool.schema for number, tool in enumerate(tools)}
    calls = [
        closed({"tool": {"const": tool.name}, "args": {"$ref": f"#/$defs/{key}"}})
        for key, tool in zip(parts, tools, strict=True)
    ]
    parts["answer"] = {"type": "string", "minLength": 1} if answer is None else answer
    return {
        "type": "object",
        "anyOf": [*calls, closed({"answer": {"$ref": "#/$defs/answer"}})],
        "$defs": {key: _moved(part, f"#/$defs/{key}") for key, part in parts.items()},
    }


def _moved(node: Any, home: str) -> Any:
    """A schema whose references still hold once it lies at `home` inside another."""
    if isinstance(node, list):
        return [_moved(item, home) for item in node]
    if not isinstance(node, dict):
        return node
    moved: Schema = {}
    for key, value in node.items():
        if key == "$ref" and isinstance(value, str) and value.partition("/")[0] == "#":
            moved[key] = home + value[1:]
        elif key in ("properties", "patternProperties", "$defs", "definitions") and isinstance(value, dict):
            moved[key] = {name: _moved(inner, home) for name, inner in value.items()}
        elif key not in ("$id", "$schema"):
            moved[key] = value if key in ("const", "enum", "default", "examples") else _moved(value, home)
    return moved
