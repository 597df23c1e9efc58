"""What each provider refuses with a 400, according to its documents and its users' reports."""

import json
import re
from typing import NamedTuple

_NUMERIC = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_NOT_IN_AN_ANSWER = {
    "anthropic": _NUMERIC | {"minLength", "maxLength", "maxItems", "uniqueItems", "not"},
    "bedrock": _NUMERIC | {"minLength", "maxLength", "maxItems", "uniqueItems", "not"},
    "openai": {"uniqueItems", "allOf", "oneOf", "not", "if", "contains", "propertyNames", "patternProperties"},
}
_LONGEST_ANSWER = {"claude-3-haiku": 4096, "claude": 64_000, "gpt-4.1": 32_768, "gpt": 128_000, "gemini": 65_536}
_BINDS_THINKING = re.compile(r"claude-\w+-5-[1-9]")


class Parts(NamedTuple):
    """A request, in the same form for every API."""

    tools: list
    """The name and the schema of each."""
    answer: dict | None
    """The schema that the answer is strictly held to."""
    output: int | None
    texts: list
    calls: list
    results: list


class ProviderRules:
    def __init__(self, kind, model):
        self._kind, self._model, self._signed = kind, model, {}
        self._maker = "openai" if kind.startswith("openai") else kind

    def refusal(self, body):
        read = {"anthropic": _messages, "bedrock": _converse, "openai": _responses, "google": _gemini}
        parts = read.get(self._kind, _chat)(body)
        found = (*self._tools(parts), *self._answer(parts), *self._history(parts), *self._thinking(body))
        return next(iter(found), None)

    def answered(self, body, blocks):
        for signature in _signatures(blocks):
            self._signed[signature] = _prefix(body, len(body.get("messages", ())))

    def _tools(self, parts):
        if len(parts.tools) > {"openai-chat": 128, "google": 512}.get(self._kind, 10_000):
            yield f"tools: array too long, with {len(parts.tools)} items"
        if len({name for name, _ in parts.tools}) < len(parts.tools):
            yield "tools: names must be unique"
        for name, schema in parts.tools if self._kind != "ollama" else ():
            if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
                yield f"tools: {name} does not match the pattern"
            if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}:
                yield f"{name}: the schema must be an object, with no combinator at the top level"
            if self._maker == "openai" and any(_is("array", one) and "items" not in one for one in _nodes(schema)):
                yield f"{name}: array schema missing items"

    def _answer(self, parts):
        most = next((tokens for name, tokens in _LONGEST_ANSWER.items() if name in self._model), None)
        if most and (parts.output or 0) > most:
            yield f"max_tokens: {parts.output} > {most}, which is the maximum allowed number of output tokens"
        for node in _nodes(parts.answer) if self._maker in _NOT_IN_AN_ANSWER else ():
            for keyword in node.keys() & _NOT_IN_AN_ANSWER[self._maker]:
                yield f"the schema of the answer: {keyword} is not supported"
            if self._maker != "openai" and node.get("minItems", 0) > 1:
                yield "the schema of the answer: minItems must be 0 or 1"
            if _is("object", node) and node.get("additionalProperties") is not False:
                yield "the schema of the answer: additionalProperties must be false"
            if self._maker == "openai" and set(node.get("properties", ())) - set(node.get("required", ())):
                yield "the schema of the answer: every property must be required"

    def _history(self, parts):
        if self._kind in ("anthropic", "bedrock"):
            if not all(text.strip() for text in parts.texts):
                yield "messages: text content blocks must contain non-whitespace text"
            if not all(re.fullmatch(r"[\w-]+", id, re.ASCII) for id in parts.calls):
                yield "messages: the id of a call does not match the pattern"
        if not all(parts.calls) or len(set(parts.calls)) < len(parts.calls):
            yield "messages: the ids of calls must be unique"
        if sorted(parts.calls) != sorted(parts.results):
            yield "messages: each call must have one result"

    def _thinking(self, body):
        if self._kind == "google" and "gemini-3" in self._model:
            for content in body["contents"]:
                calls = [part for part in content["parts"] if "functionCall" in part]
                if calls and not calls[0].get("thoughtSignature"):
                    yield "Function call is missing a thought_signature"
        if self._kind not in ("anthropic", "bedrock"):
            return
        thinking = body.get("thinking") or body.get("additionalModelRequestFields", {}).get("thinking") or {}
        if thinking.get("budget_tokens", 0) >= (body.get("max_tokens") or body["inferenceConfig"]["maxTokens"]):
            yield "`max_tokens` must be greater than `thinking.budget_tokens`"
        if _BINDS_THINKING.search(self._model) and "block_binding" not in thinking:
            for index, message in enumerate(body["messages"]):
                if any(self._signed.get(one) != _prefix(body, index) for one in _signatures(message["content"])):
                    yield "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


def _signatures(blocks):
    return re.findall(r'"signature": "([^"]+)"', json.dumps(blocks))


def _prefix(body, messages):
    """All that a block of thinking is bound to. Cache points move, and do not count."""

    def plain(node):
        if isinstance(node, list):
            return [plain(item) for item in node if not (isinstance(item, dict) and "cachePoint" in item)]
        return {k: plain(v) for k, v in node.items() if k != "cache_control"} if isinstance(node, dict) else node

    return plain([body.get("system"), body.get("tools"), body.get("toolConfig"), body.get("messages", [])[:messages]])


def _is(kind, node):
    return kind in node.get("type", ())


def _nodes(schema):
    if isinstance(schema, dict):
        yield schema
        named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
        for inner in (*named, *schema.get("anyOf", ()), *schema.get("prefixItems", ()), schema.get("items")):
            yield from _nodes(inner)


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _messages(body):
    blocks = [block for message in body["messages"] for block in _blocks(message["content"])]
    inner = [one for block in blocks if block["type"] == "tool_result" for one in _blocks(block["content"])]
    return Parts(
        [(tool["name"], tool["input_schema"]) for tool in body.get("tools", ())],
        body.get("output_config", {}).get("format", {}).get("schema"),
        body["max_tokens"],
        [block["text"] for block in blocks + inner if block["type"] == "text"],
        [block["id"] for block in blocks if block["type"] == "tool_use"],
        [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"],
    )


def _converse(body):
    blocks = [block for message in body["messages"] for block in message["content"]]
    results = [block["toolResult"] for block in blocks if "toolResult" in block]
    specs = [tool["toolSpec"] for tool in body.get("toolConfig", {}).get("tools", ()) if "toolSpec" in tool]
    answer = body.get("outputConfig", {}).get("textFormat")
    return Parts(
        [(spec["name"], spec["inputSchema"]["json"]) for spec in specs],
        answer and json.loads(answer["structure"]["jsonSchema"]["schema"]),
        body["inferenceConfig"]["maxTokens"],
        [block["text"] for block in blocks + [one for r in results for one in r["content"]] if "text" in block],
        [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block],
        [result["toolUseId"] for result in results],
    )


def _responses(body):
    answer = body.get("text", {}).get("format", {})
    return Parts(
        [(tool["name"], tool["parameters"]) for tool in body.get("tools", ()) if tool["type"] == "function"],
        answer["schema"] if answer.get("strict") else None,
        body.get("max_output_tokens"),
        [],
        [item["call_id"] for item in body["input"] if item.get("type") == "function_call"],
        [item["call_id"] for item in body["input"] if item.get("type") == "function_call_output"],
    )


def _chat(body):
    answer = body.get("response_format", {}).get("json_schema", {})
    return Parts(
        [(tool["function"]["name"], tool["function"]["parameters"]) for tool in body.get("tools", ())],
        answer["schema"] if answer.get("strict") else None,
        body.get("max_completion_tokens") or body.get("max_tokens"),
        [],
        [call["id"] for message in body["messages"] for call in message.get("tool_calls", ())],
        [message["tool_call_id"] for message in body["messages"] if message["role"] == "tool"],
    )


def _gemini(body):
    parts = [part for content in body["contents"] for part in content["parts"]]
    declared = [one for tool in body.get("tools", ()) for one in tool["functionDeclarations"]]
    return Parts(
        [(one["name"], one.get("parametersJsonSchema") or one["parameters_json_schema"]) for one in declared],
        None,
        body["generationConfig"]["maxOutputTokens"],
        [],
        [part["functionCall"]["id"] for part in parts if "functionCall" in part],
        [part["functionResponse"]["id"] for part in parts if "functionResponse" in part],
    )
