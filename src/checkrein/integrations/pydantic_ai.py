"""The guard as a capability of a pydantic-ai agent."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from checkrein.core.actors import Actor
from checkrein.core.errors import needs_extra
from checkrein.core.secrets import Secrets
from checkrein.flows.guard.framework.model_requests import ModelAddress, Reply
from checkrein.flows.guard.framework.provenance import Conversation
from checkrein.flows.guard.framework.request import GuardedRequest, NotRun, outcome_of_error
from checkrein.flows.guard.framework.session import PAUSED
from checkrein.flows.guard.framework.tools import ToolCall
from checkrein.harness import Harness
from checkrein.integrations import RunStopped
from checkrein.integrations._binding import APPROVAL, Binding, Input, PerRequest
from checkrein.integrations._model_call import HISTORY_AT_PROVIDER, ModelCall, tokens_of

with needs_extra("pydantic-ai"):
    from pydantic_ai import DeferredToolRequests, DeferredToolResults, ModelRetry, RunContext
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, WrapToolExecuteHandler
    from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ToolFailed, ToolFailedError, ToolRetryError
    from pydantic_ai.messages import (
        ModelMessage,
        ModelResponse,
        ToolCallPart,
        ToolReturn,
        ToolReturnPart,
        UserPromptPart,
    )
    from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
    from pydantic_ai.models.fallback import FallbackModel
    from pydantic_ai.models.wrapper import WrapperModel
    from pydantic_ai.settings import ModelSettings, merge_model_settings
    from pydantic_ai.tools import ToolDefinition

__all__ = ["Guard", "resume"]


class Guard(AbstractCapability[Any]):
    """Puts an agent's tool calls, model requests and final answer through the harness.

    `actor`, `input`, `deps`, `session` and `untrusted` may each be a function of the `RunContext`. Left out, `deps`
    are the run's own, and the session is its conversation.
    """

    def __init__(
        self,
        harness: Harness,
        *,
        actor: PerRequest[Actor],
        input: PerRequest[Input] = None,
        deps: Any = None,
        session: PerRequest[str | None] = None,
        untrusted: PerRequest[bool] = False,
    ) -> None:
        self._binding = Binding("pydantic-ai", harness, actor, input, deps, session, untrusted)
        self._request: GuardedRequest | None = None

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        """So that it sees each retry and each change that another capability makes."""
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> "Guard":
        bound = copy(self)
        bound._request = self._binding.request(ctx, ctx.deps, str(ctx.conversation_id or ctx.run_id), Conversation)
        return bound

    def _for(self, ctx: RunContext[Any]) -> GuardedRequest:
        assert self._request is not None
        if self._request.nested:
            return self._request
        return replace(self._request, conversation=partial(_conversation, ctx.messages))

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Callable[[], Awaitable[Any]]) -> Any:
        try:
            return await handler()
        finally:
            await self._for(ctx).session.save()

    def get_wrapper_model(self, model: Model) -> Model:
        assert self._request is not None
        return _guarded(model, self._request)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        request = self._for(ctx)
        end = await request.call_tool(_tool_call(ctx, call, tool_def), _Executor(ctx, call, args, handler))
        if not isinstance(end, NotRun):
            return end
        # pydantic-ai cannot pause an agent from inside another's tool.
        if end.approval and not request.nested:
            raise ApprovalRequired({APPROVAL: end.approval, "reason": end.reason})
        raise ToolFailed(end.text)

    async def after_output_process(self, ctx: RunContext[Any], *, output_context: Any, output: Any) -> Any:
        if not ctx.partial_output:
            verdict = await self._for(ctx).check_answer(output, can_retry=ctx.retry < ctx.max_retries)
            if verdict.findings:
                raise ModelRetry(verdict.findings)
            if verdict.note:
                raise RunStopped("unverified", verdict.note)
        return output


def resume(requests: DeferredToolRequests) -> DeferredToolResults:
    """The `deferred_tool_results` with which each call that the guard held goes on as the journal says.

    One that nobody has answered is deferred again. Add your own answers to any other deferred calls.
    """
    return DeferredToolResults(approvals={id: True for id, about in requests.metadata.items() if APPROVAL in about})


def _conversation(messages: Sequence[ModelMessage]) -> Conversation:
    parts = [part for message in messages for part in message.parts]
    contents = (part.content for part in parts if isinstance(part, UserPromptPart))
    said = [one if isinstance(one, str) else "\n".join(filter(lambda it: type(it) is str, one)) for one in contents]  # type: ignore[arg-type]
    results = [part.tool_call_id for part in parts if isinstance(part, ToolReturnPart) and part.outcome == "success"]
    return Conversation(said, results)


def _tool_call(ctx: RunContext[Any], call: ToolCallPart, definition: ToolDefinition) -> ToolCall:
    tool: Any = ((ctx.tool_manager and ctx.tool_manager.tools) or {}).get(call.tool_name)
    while inner := getattr(tool, "source_tool", None):
        tool = inner
    function = getattr(getattr(getattr(tool, "call_func", None), "__self__", None), "function", None)
    return ToolCall(
        call.tool_call_id,
        call.tool_name,
        call.args_as_json_str(),
        definition.parameters_json_schema,
        # Whatever is not the application's own function comes from a server.
        kind="function" if function else "mcp",
        function=function,
        approved=ctx.tool_call_approved,
    )


@dataclass(frozen=True, slots=True)
class _Executor:
    """Runs a call through the rest of pydantic-ai's hooks."""

    ctx: RunContext[Any]
    call: ToolCallPart
    args: dict[str, Any]
    handler: WrapToolExecuteHandler

    async def run(self, args: dict[str, Any] | None, after_a_hold: bool) -> Any:
        if args is None:
            return await self.handler(self.args)
        assert self.ctx.tool_manager is not None
        checked = await self.ctx.tool_manager.validate_tool_call(replace(self.call, args=args), approved=True)
        if checked.validation_error is not None:
            raise checked.validation_error
        return await self.handler(checked.validated_args or {})

    def value_of(self, result: Any) -> Any:
        if isinstance(result, ToolReturn):
            return [result.return_value, result.content] if result.content else result.return_value
        return result

    def with_value(self, result: Any, value: Any) -> Any:
        return replace(result, return_value=value, content=None) if isinstance(result, ToolReturn) else value

    def outcome_of(self, end: Any) -> str:
        if isinstance(end, ApprovalRequired | CallDeferred):
            return PAUSED
        return outcome_of_error(end) if isinstance(end, Exception) else "ok"

    def scrub_error(self, error: Exception, secrets: Secrets) -> Exception:
        if isinstance(error, ToolRetryError | ToolFailedError):
            part = error.tool_retry if isinstance(error, ToolRetryError) else error.tool_failed
            part.content = secrets.scrub(part.content)
        elif isinstance(error, ModelRetry | ToolFailed):
            error.message = secrets.scrub(error.message)
        return error


def _guarded(model: Model, request: GuardedRequest) -> Model:
    """Each model that can be asked is wrapped by itself, however deep among fallbacks and wrappers."""
    if isinstance(model, FallbackModel):
        (model := copy(model)).models = [_guarded(one, request) for one in model.models]
    elif isinstance(model, WrapperModel):
        (model := copy(model)).wrapped = _guarded(model.wrapped, request)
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
