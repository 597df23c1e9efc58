"""The model requests of a pydantic-ai agent."""

from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, asynccontextmanager
from copy import copy
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings, merge_model_settings

from checkrein.flows.guard.framework.model_requests import ModelAddress, Reply
from checkrein.flows.guard.framework.request import GuardedRequest
from checkrein.integrations._model_call import HISTORY_AT_PROVIDER, ModelCall, tokens_of


def guarded_model(model: Model, request: GuardedRequest) -> Model:
    """Each model that can be asked is wrapped by itself, however deep among fallbacks and wrappers."""
    if isinstance(model, _GuardedModel):
        model = model.wrapped  # A sub-agent's own guard takes the place of the one that it inherits.
    if isinstance(model, FallbackModel):
        (model := copy(model)).models = [guarded_model(one, request) for one in model.models]
    elif isinstance(model, WrapperModel):
        (model := copy(model)).wrapped = guarded_model(model.wrapped, request)
    else:
        model = _GuardedModel(model, request)
    return model


class _GuardedModel(WrapperModel):
    """A model whose requests are reserved and settled."""

    def __init__(self, wrapped: Model, request: GuardedRequest) -> None:
        super().__init__(wrapped)
        self._guarded_request = request

    def _call(
        self, messages: list[ModelMessage], given: ModelSettings | None, ask: ModelRequestParameters
    ) -> ModelCall:
        model, settings = self.wrapped, merge_model_settings(self.wrapped.settings, given) or {}
        offered = [*ask.function_tools, *ask.output_tools]
        prompt = [
            [
                [getattr(part, "content", None) or getattr(part, "args", None), _FRAME]
                for m in messages
                for part in m.parts
            ],
            [[tool.name, tool.description, tool.parameters_json_schema] for tool in offered],
            [part.content for part in ask.instruction_parts or ()],
            ask.output_object,
        ]
        external = [tool.name for tool in ask.function_tools if tool.kind == "external"]
        return ModelCall(
            self._guarded_request,
            ModelAddress(model.system, model.model_name, model.base_url),
            sdk=getattr(model, "client", None),
            prompt=prompt,
            output_tokens=settings.get("max_tokens"),
            unruled=[*(tool.kind for tool in ask.native_tools), *external],
            unbounded=HISTORY_AT_PROVIDER if any(map(settings.get, _HISTORY_AT_PROVIDER)) else None,
        )

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        async with self._call(messages, model_settings, model_request_parameters) as call:
            with call.sending():
                response = await super().request(messages, _limited(model_settings, call), model_request_parameters)
            call.reply = _reply(response)
        return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        async with self._call(messages, model_settings, model_request_parameters) as call, AsyncExitStack() as stack:
            with call.sending():
                settings = _limited(model_settings, call)
                opening = self.wrapped.request_stream(messages, settings, model_request_parameters, run_context)
                stream = await stack.enter_async_context(opening)
            try:
                yield stream
            finally:
                if (response := stream.get()).state in ("complete", "suspended"):
                    call.reply = _reply(response)


_HISTORY_AT_PROVIDER = ("openai_previous_response_id", "openai_conversation_id")
_FRAME = " " * 100
"""Room for a part's role, ids and names."""


def _limited(settings: ModelSettings | None, call: ModelCall) -> ModelSettings | None:
    return merge_model_settings(settings, {"max_tokens": call.output_limit}) if call.output_limit else settings


def _reply(response: ModelResponse) -> Reply:
    used = response.usage
    return Reply(
        tokens_of(used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens),
        response.text or "",
        [(call.tool_call_id, call.tool_name, call.args_as_json_str()) for call in response.tool_calls],
    )
