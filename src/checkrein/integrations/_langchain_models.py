"""LangChain's model requests: those that the middleware is shown, and those of sub-agents.

Importing this module wraps the four methods through which a chat model is asked. Any request that is not inside a
guarded tool is left alone.
"""

import json
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import aclosing, closing
from functools import wraps
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatResult
from langchain_core.tools import BaseTool

from checkrein.flows.guard.framework.model_requests import ModelAddress, Reply
from checkrein.flows.guard.framework.request import ENCLOSING, GuardedRequest
from checkrein.integrations._langchain_tools import ToolExecutor, schema_of
from checkrein.integrations._model_call import HISTORY_AT_PROVIDER, ModelCall, is_sending, tokens_of

_OUTPUT_LIMITS = ("max_tokens", "max_output_tokens", "num_predict")
_FUNCTION_KEYS = ("function", "parameters", "input_schema", "function_declarations", "toolSpec")
"""By one of these, each provider's form of a tool shows that the application runs it."""


class ChatCall(ModelCall):
    """One request to a chat model. Send it through `model`, and pass the answer to `replied`."""

    def __init__(
        self,
        request: GuardedRequest,
        model: BaseChatModel,
        messages: Sequence[BaseMessage],
        settings: dict[str, Any],
        *,
        unruled: Sequence[dict[str, Any]],
        is_async: bool,
        unbounded: str | None = None,
    ) -> None:
        self._model, self._settings = model, settings
        clients = ("root_async_client", "_async_client") if is_async else ("root_client", "_client")
        sdk = next(filter(None, (getattr(model, name, None) for name in clients)), None)
        known, url = model._get_ls_params(**settings), getattr(sdk, "base_url", getattr(model, "base_url", None))
        limits = (settings.get(name) or getattr(model, name, None) for name in _OUTPUT_LIMITS)
        if getattr(model, "use_previous_response_id", False) or "previous_response_id" in settings:
            unbounded = HISTORY_AT_PROVIDER
        super().__init__(
            request,
            ModelAddress(known.get("ls_provider", ""), known.get("ls_model_name", model._llm_type), url and str(url)),
            sdk=sdk,
            prompt=[
                [[one.content, getattr(one, "tool_calls", None), one.additional_kwargs, one.id] for one in messages],
                [_described(tool) for tool in settings.get("tools") or ()],
                _described(settings.get("response_format")),
            ],
            output_tokens=next(filter(None, limits), None) or settings.get("max_completion_tokens"),
            unruled=list(map(_name_of, unruled)),
            unbounded=unbounded,
        )

    @property
    def model(self) -> BaseChatModel:
        """With the output limit that the caps leave, and with usage in its streams."""
        model = self._model
        changes: dict[str, Any] = {"stream_usage": True} if getattr(model, "stream_usage", False) is None else {}
        if self.output_limit:
            changes[next((name for name in _OUTPUT_LIMITS if hasattr(model, name)), "max_tokens")] = self.output_limit
        if not changes:
            return model
        model._serialized  # noqa: B018  # Once it is cached here, no copy has to work it out again.
        return model.model_copy(update=changes)

    def replied(self, messages: Iterable[BaseMessage]) -> None:
        if (message := next((one for one in messages if isinstance(one, AIMessage)), None)) is None:
            return
        used: Any = message.usage_metadata or {}
        cached = used.get("input_token_details", {})
        read, written = cached.get("cache_read") or 0, cached.get("cache_creation") or 0
        self.reply = Reply(
            tokens_of(used.get("input_tokens", 0), used.get("output_tokens", 0), read, written),
            str(message.text),
            [(call["id"] or "", call["name"], json.dumps(call["args"])) for call in message.tool_calls],
        )
        if isinstance(caller := self._request.caller, ToolExecutor):
            forced = self._settings.get("tool_choice") not in (None, "auto") or self._settings.get("response_format")
            caller.saw_reply(message, forced=bool(forced))

    def streamed(self, chunks: Sequence[Any]) -> None:
        self.replied([chunks[0] + chunks[1:]] if len(chunks) > 1 else chunks)


def _described(offered: Any) -> Any:
    """As much as the provider is sent of a tool or of an answer's type."""
    if isinstance(offered, BaseTool):
        return [offered.name, offered.description, schema_of(offered)]
    return offered.model_json_schema() if hasattr(offered, "model_json_schema") else offered


def _name_of(tool: dict[str, Any]) -> str:
    return str(tool.get("name") or tool.get("function", {}).get("name") or tool.get("type") or next(iter(tool), ""))


def _sub_agent_call(model: BaseChatModel, given: Any, settings: dict[str, Any], *, is_async: bool) -> ChatCall | None:
    if (request := ENCLOSING.get()) is None or is_sending():
        return None
    tools = (tool for tool in settings.get("tools") or () if isinstance(tool, dict))
    unruled = [tool for tool in tools if not any(key in tool for key in _FUNCTION_KEYS)]
    messages = model._convert_input(given).to_messages()
    return ChatCall(request, model, messages, settings, unruled=unruled, is_async=is_async)


_generate, _agenerate = BaseChatModel._generate_with_cache, BaseChatModel._agenerate_with_cache
_stream: Any = BaseChatModel.stream
_astream: Any = BaseChatModel.astream


@wraps(_generate)
def _guarded_generate(model: BaseChatModel, messages: list[BaseMessage], *more: Any, **settings: Any) -> ChatResult:
    if (call := _sub_agent_call(model, messages, settings, is_async=False)) is None:
        return _generate(model, messages, *more, **settings)
    with call, call.sending():
        result = _generate(call.model, messages, *more, **settings)
        call.replied(one.message for one in result.generations)
    return result


@wraps(_agenerate)
async def _guarded_agenerate(
    model: BaseChatModel, messages: list[BaseMessage], *more: Any, **settings: Any
) -> ChatResult:
    if (call := _sub_agent_call(model, messages, settings, is_async=True)) is None:
        return await _agenerate(model, messages, *more, **settings)
    async with call:
        with call.sending():
            result = await _agenerate(call.model, messages, *more, **settings)
        call.replied(one.message for one in result.generations)
    return result


@wraps(_stream)
def _guarded_stream(model: BaseChatModel, input: Any, *more: Any, **settings: Any) -> Any:
    def chunks_of(call: ChatCall) -> Iterator[Any]:
        chunks: list[Any] = []
        with call, closing(_stream(call.model, input, *more, **settings)) as stream:
            while True:
                with call.sending():
                    if (chunk := next(stream, None)) is None:
                        return call.streamed(chunks)
                chunks.append(chunk)
                yield chunk

    call = _sub_agent_call(model, input, settings, is_async=False)
    return chunks_of(call) if call else _stream(model, input, *more, **settings)


@wraps(_astream)
def _guarded_astream(model: BaseChatModel, input: Any, *more: Any, **settings: Any) -> Any:
    async def chunks_of(call: ChatCall) -> AsyncIterator[Any]:
        chunks = []
        async with call, aclosing(_astream(call.model, input, *more, **settings)) as stream:
            while True:
                with call.sending():
                    if (chunk := await anext(stream, None)) is None:
                        break
                chunks.append(chunk)
                yield chunk
            call.streamed(chunks)

    call = _sub_agent_call(model, input, settings, is_async=True)
    return chunks_of(call) if call else _astream(model, input, *more, **settings)


BaseChatModel._generate_with_cache = _guarded_generate  # type: ignore[method-assign,assignment]
BaseChatModel._agenerate_with_cache = _guarded_agenerate  # type: ignore[method-assign,assignment]
BaseChatModel.stream = _guarded_stream  # type: ignore[method-assign,assignment]
BaseChatModel.astream = _guarded_astream  # type: ignore[method-assign,assignment]
