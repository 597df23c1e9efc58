"""One attempt at a hosted model: a prompt in, and a reply or a fault out."""

import json
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Any, cast

from pydantic_ai.exceptions import ModelAPIError, UserError
from pydantic_ai.messages import InstructionPart
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.profiles.anthropic import ANTHROPIC_THINKING_BUDGET_MAP
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from checkrein.config.fields import is_model_object
from checkrein.core.prompts import ModelFault, Prompt, Reply, ToolSchema
from checkrein.core.schemas import Schema
from checkrein.core.secrets import Secrets
from checkrein.models.hosted.clients import PROVIDERS, open_model, unwrapped
from checkrein.models.hosted.endpoints import Endpoint
from checkrein.models.hosted.faults import fault_of
from checkrein.models.hosted.schemas import expressible, for_a_tool, without_bounds
from checkrein.models.hosted.streaming import request
from checkrein.models.hosted.translate import Translator, wire_name

# pydantic-ai cuts whatever stands between its thinking tags out of an answer, even inside a JSON
# string. These tags cannot be encoded as UTF-8, so no answer holds them.
_NO_TAGS = ("\udc00<", "\udc00>")
# Some Claude models refuse thinking from before a change to the history. Where a profile says so,
# pydantic-ai sends a second request that asks for such blocks to be dropped. We ask in the first.
_BINDS_THINKING = "anthropic_binds_thinking_blocks"
_DROP_STALE_THINKING = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
_DEPRECATION = "deprecation"
"""pydantic-ai would warn of it again and again, without saying which setting to change."""
_LOG = logging.getLogger("checkrein.models")
_OPENROUTER_CACHE = "openrouter_supports_cache_control"


class ProviderConnection:
    """An open client of one provider's SDK, which sends single attempts."""

    def __init__(self, endpoint: Endpoint, secrets: Secrets) -> None:
        self._endpoint, config, headers = endpoint, endpoint.config, endpoint.headers(secrets)
        self._closing = AsyncExitStack()
        self.model = open_model(endpoint, self._closing)
        adapter = unwrapped(self.model)
        profile = cast(dict[str, Any], adapter.profile)
        adapter.profile = cast(Any, {**profile, "thinking_tags": _NO_TAGS, _BINDS_THINKING: False, _DEPRECATION: None})
        if ending := profile.get(_DEPRECATION):
            _LOG.warning("%s", _deprecated(endpoint, ending))
        binds = bool(profile.get(_BINDS_THINKING))
        self._provider_drops_thinking = binds and endpoint.family == "anthropic"
        origin, we_drop = f"{endpoint.use}@{endpoint.host}", binds and not self._provider_drops_thinking
        self._translator = Translator(origin, self.model.system, secrets.scrub, drops_stale_thinking=we_drop)
        self._outputs: dict[str, dict[str, Any]] = {}
        self._tools: tuple[Sequence[ToolSchema], list[ToolDefinition]] = (), []
        self._settings: dict[str, Any] = {**(self.model.settings or {}), **config.settings}
        self._settings["max_tokens"] = config.max_output_tokens
        if headers:
            self._settings["extra_headers"] = headers
        if any(kind.__name__ == "OpenAIResponsesModel" for kind in type(adapter).__mro__):
            self._settings.setdefault("openai_store", False)
        if endpoint.family not in PROVIDERS or is_model_object(config.use):
            self._settings |= {"max_retries": 0, "timeout": config.timeout.total_seconds()}
        is_claude = profile.get("bedrock_thinking_variant") == "anthropic"
        self._has_thinking_budget = is_claude and not profile.get("bedrock_supports_adaptive_thinking")
        self._marks_cache = endpoint.family in ("anthropic", "bedrock") or bool(profile.get(_OPENROUTER_CACHE))

    async def send(self, prompt: Prompt) -> Reply:
        settings, least = dict(self._settings), self._endpoint.config.max_output_tokens
        settings["max_tokens"] = prompt.max_output_tokens or least
        if prompt.tools and self._marks_cache:
            settings.setdefault("cache", True)
        if self._provider_drops_thinking and any(message.opaque for message in prompt.messages):
            thinking = {"type": "adaptive", **settings.get("anthropic_thinking", {})}
            if thinking["type"] == "adaptive" and settings.get("thinking") is not False:
                settings["anthropic_thinking"] = thinking | _DROP_STALE_THINKING
        if self._has_thinking_budget and (level := settings.get("thinking")):
            settings["thinking"] = _level_within(level, settings["max_tokens"])
        history, prefix = self._translator.history(prompt)
        try:
            response = await request(
                prompt.on_text,
                self.model,
                history,
                model_settings=cast(ModelSettings, settings),
                model_request_parameters=self._parameters(prompt),
                instrument=False,
            )
            if not (response.parts or response.provider_details or response.usage.input_tokens):
                raise ModelFault("failed", "no readable reply came: it is empty", billed=True)
            return self._translator.reply(response, prompt.tools, prefix)
        except Exception as error:
            if getattr(error, "provider_error_code", None) == "tool_use_failed":
                return Reply(stop="invalid")
            # The cause is left behind, since it holds the request and its key.
            raise fault_of(error, can_shrink=settings["max_tokens"] > least) from None

    async def close(self) -> None:
        await self._closing.aclose()

    def _parameters(self, prompt: Prompt) -> ModelRequestParameters:
        if self._tools[0] is not prompt.tools:
            self._tools = prompt.tools, list(map(_definition, prompt.tools))
        tools = self._tools[1]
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
            sent = without_bounds(schema) if self._endpoint.family == "bedrock" else schema
            native: dict[str, Any] = {
                "output_mode": "native",
                "output_object": OutputObjectDefinition(sent, name="answer"),
                "prompted_output_template": False,
            }
            # Ollama also takes a choice of objects, which is what a schema of actions is.
            choice = self._endpoint.family == "ollama" and "anyOf" in schema
            shape = {"anyOf": schema["anyOf"]} if choice else schema
            fits = schema.get("type") == "object" and expressible(shape, schema, ())
            self._outputs[key] = native if fits and self._accepts(native) else {}
        return self._outputs[key]

    def _accepts(self, output: dict[str, Any]) -> bool:
        try:
            self.model.prepare_request(cast(ModelSettings, self._settings), ModelRequestParameters(**output))
        except (UserError, ModelAPIError, ValueError):
            return False
        return True


def _deprecated(endpoint: Endpoint, ending: Any) -> str:
    when = f", with a retirement date of {ending.retirement_date}" if ending.retirement_date else ""
    instead = f" to {ending.replacement}" if ending.replacement else ""
    return f"The provider has deprecated {endpoint.model}{when}. Change models.{endpoint.name}.use{instead}."


def _level_within(level: Any, max_tokens: int) -> Any:
    """An older Claude on Bedrock refuses a budget for thinking that is not below the output limit."""
    budgets = ANTHROPIC_THINKING_BUDGET_MAP
    fitting = [one for one, tokens in budgets.items() if tokens <= budgets[level] and tokens < max_tokens]
    return max(fitting, key=budgets.__getitem__, default=False)


def _definition(tool: ToolSchema) -> ToolDefinition:
    # A strict tool would have its schema rewritten, and its optional arguments made required.
    return ToolDefinition(
        name=wire_name(tool.name),
        description=tool.description or None,
        parameters_json_schema=for_a_tool(tool.schema),
        strict=False,
    )
