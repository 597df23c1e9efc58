"""One attempt at a hosted model: a prompt in, and a reply or a fault out."""

import json
from contextlib import AsyncExitStack
from typing import Any, cast

from pydantic_ai.exceptions import ModelAPIError, UserError
from pydantic_ai.messages import InstructionPart
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from checkrein.core.prompts import Prompt, Reply
from checkrein.core.schemas import Schema, resolve
from checkrein.models.hosted.clients import PROVIDERS, open_model
from checkrein.models.hosted.endpoints import Endpoint
from checkrein.models.hosted.faults import fault_of
from checkrein.models.hosted.streaming import request
from checkrein.models.hosted.translate import Translator, wire_name

# pydantic-ai cuts whatever stands between its thinking tags out of an answer, even inside a JSON
# string. These tags cannot be encoded as UTF-8, so no answer holds them.
_NO_TAGS = ("\udc00<", "\udc00>")
# Some Claude models refuse thinking from before a change to the history. Where a profile says so,
# pydantic-ai sends a second request that asks for such blocks to be dropped. We ask in the first.
_BINDS_THINKING = "anthropic_binds_thinking_blocks"
_DROP_STALE_THINKING = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
_INEXPRESSIBLE = {"allOf", "not", "if", "patternProperties", "prefixItems", "dependentSchemas", "$dynamicRef"}


class ProviderConnection:
    """An open client of one provider's SDK, which sends single attempts."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._closing = AsyncExitStack()
        self.model = open_model(endpoint, self._closing)
        self._translator = Translator(f"{endpoint.config.use}@{endpoint.host}", self.model.system)
        self._outputs: dict[str, dict[str, Any]] = {}
        self._settings: dict[str, Any] = {"max_tokens": endpoint.config.max_output_tokens}
        profile = cast(dict[str, Any], self.model.profile)
        self._binds_thinking = endpoint.family == "anthropic" and profile.get(_BINDS_THINKING)
        self.model.profile = cast(Any, {**profile, "thinking_tags": _NO_TAGS, _BINDS_THINKING: False})
        if endpoint.provider in ("openai", "openai-responses"):
            self._settings["openai_store"] = False
        if endpoint.family not in PROVIDERS:
            self._settings |= {"max_retries": 0, "timeout": endpoint.config.timeout.total_seconds()}

    async def send(self, prompt: Prompt) -> Reply:
        settings = dict(self._settings)
        if prompt.tools and self._endpoint.family in ("anthropic", "bedrock"):
            settings["cache"] = True
        if self._binds_thinking and any(message.opaque for message in prompt.messages):
            settings["anthropic_thinking"] = _DROP_STALE_THINKING
        try:
            response = await request(
                prompt.on_text,
                self.model,
                self._translator.history(prompt.messages),
                model_settings=cast(ModelSettings, settings),
                model_request_parameters=self._parameters(prompt),
                instrument=False,
            )
            return self._translator.reply(response, prompt.tools)
        except Exception as error:
            # The cause is left behind, since it holds the request and its key.
            raise fault_of(error) from None

    async def close(self) -> None:
        await self._closing.aclose()

    def _parameters(self, prompt: Prompt) -> ModelRequestParameters:
        # A strict tool would have its schema rewritten, and its optional arguments made required.
        tools = [
            ToolDefinition(
                name=wire_name(tool.name),
                description=tool.description or None,
                parameters_json_schema=tool.schema,
                strict=False,
            )
            for tool in prompt.tools
        ]
        # Many servers hold every token to the schema, which leaves no way to call a tool.
        schema = None if tools else prompt.schema
        return ModelRequestParameters(
            instruction_parts=[InstructionPart(prompt.instructions)] if prompt.instructions else [],
            function_tools=tools,
            **(self._output(schema) if schema else {}),
        )

    def _output(self, schema: Schema) -> dict[str, Any]:
        """The parameters that hold the model to a schema, or none where it cannot be held."""
        key = json.dumps(schema)
        if key not in self._outputs:
            native: dict[str, Any] = {
                "output_mode": "native",
                "output_object": OutputObjectDefinition(schema, name="answer"),
                "prompted_output_template": False,
            }
            # Ollama also takes a choice of objects, which is what a schema of actions is.
            choice = self._endpoint.family == "ollama" and "anyOf" in schema
            shape = {"anyOf": schema["anyOf"]} if choice else schema
            fits = schema.get("type") == "object" and _expressible(shape, schema, ())
            self._outputs[key] = native if fits and self._accepts(native) else {}
        return self._outputs[key]

    def _accepts(self, output: dict[str, Any]) -> bool:
        try:
            self.model.prepare_request(cast(ModelSettings, self._settings), ModelRequestParameters(**output))
        except (UserError, ModelAPIError, ValueError):
            return False
        return True


def _expressible(node: object, root: Schema, within: tuple[str, ...]) -> bool:
    """Whether providers can hold to this schema: they close every object, and refuse recursion."""
    if not isinstance(node, dict) or node.keys() & _INEXPRESSIBLE:
        return False
    if reference := node.get("$ref"):
        followable = reference.startswith("#/$defs/") and reference not in within
        return followable and _expressible(resolve(reference, root), root, (*within, reference))
    if choices := node.get("anyOf") or node.get("oneOf"):
        return "type" not in node and all(_expressible(choice, root, within) for choice in choices)
    kinds = node.get("type", ())
    inside = list(node.get("properties", {}).values())
    if "object" in kinds and (
        not inside
        or node.get("additionalProperties", False) is not False
        or not set(node.get("required", ())) <= node["properties"].keys()
    ):
        return False
    if "array" in kinds:
        inside.append(node.get("items"))
    typed = bool(node.keys() & {"type", "enum", "const"})
    return typed and all(_expressible(child, root, within) for child in inside)
