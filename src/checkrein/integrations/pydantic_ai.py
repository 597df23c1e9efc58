"""The guard as a capability of a pydantic-ai agent.

An agent that runs inside a tool inherits no capability. So importing this module wraps `Agent.iter`, through which
every run starts, to give it the guard. Any run that is not inside a guarded tool is left alone.
"""

from collections.abc import Awaitable, Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from typing import Any

from checkrein.core.actors import Actor
from checkrein.core.errors import needs_extra
from checkrein.core.secrets import Secrets
from checkrein.flows.guard.framework.executor import Caller, Executor
from checkrein.flows.guard.framework.provenance import Conversation
from checkrein.flows.guard.framework.request import ENCLOSING, GuardedRequest, NotRun
from checkrein.flows.guard.framework.session import PAUSED
from checkrein.flows.guard.framework.tools import ToolCall
from checkrein.harness import Harness
from checkrein.integrations import RunStopped
from checkrein.integrations._binding import APPROVAL, Binding, Input, PerRequest

with needs_extra("pydantic-ai"):
    from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelRetry, RunContext
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, WrapToolExecuteHandler
    from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ToolFailed, ToolFailedError, ToolRetryError
    from pydantic_ai.messages import ModelMessage, ToolCallPart, ToolReturn, ToolReturnPart, UserPromptPart
    from pydantic_ai.models import Model
    from pydantic_ai.tools import ToolDefinition

    from checkrein.integrations._pydantic_ai_models import guarded_model
    from checkrein.integrations._pydantic_ai_sub_agents import SubAgentRun, SubAgents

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
        return guarded_model(model, self._request)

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
        executor = _Executor(ctx, call, args, handler, can_pause=request.can_pause(_Executor))
        end = await request.call_tool(_tool_call(ctx, call, tool_def), executor)
        if not isinstance(end, NotRun):
            return end
        if end.approval:
            raise ApprovalRequired({APPROVAL: end.approval, "reason": end.reason})
        raise ToolFailed(end.text)

    async def wrap_output_process(self, ctx: RunContext[Any], *, output_context: Any, output: Any, handler: Any) -> Any:
        """An output function that runs another agent is how pydantic-ai hands off."""
        with self._for(ctx).enclosing(Caller()):
            return await handler(output)

    async def after_output_process(self, ctx: RunContext[Any], *, output_context: Any, output: Any) -> Any:
        if not ctx.partial_output:
            verdict = await self._for(ctx).check_answer(output, can_retry=ctx.retry < ctx.max_retries)
            if verdict.findings:
                raise ModelRetry(verdict.findings)
            if verdict.note:
                raise RunStopped("unverified", verdict.note)
        return output


class _InheritedGuard(Guard):
    """The guard of one run of a sub-agent."""

    def __init__(self, request: GuardedRequest, run: SubAgentRun) -> None:
        self._request, self._run = request, run

    async def for_run(self, ctx: RunContext[Any]) -> Guard:
        return self

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        self._run.follow(ctx.messages)
        return node

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, args: dict[str, Any], handler: Any, **more: Any
    ) -> Any:
        self._run.follow(ctx.messages)
        if (caller := _caller()) and caller.call is call:
            return await handler(args)  # The sub-agent has a guard of its own, which has ruled on it.
        return await super().wrap_tool_execute(ctx, call=call, args=args, handler=handler, **more)

    async def handle_deferred_tool_calls(self, ctx: RunContext[Any], *, requests: DeferredToolRequests) -> None:
        """The turn's other calls have ended by now. The error leaves through the calling tool, and so defers that."""
        if held := next((about for about in requests.metadata.values() if APPROVAL in about), None):
            raise ApprovalRequired(held)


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


@dataclass
class _Executor(Executor[Any]):
    """Runs a call through the rest of pydantic-ai's hooks."""

    ctx: RunContext[Any]
    call: ToolCallPart
    args: dict[str, Any]
    handler: WrapToolExecuteHandler
    can_pause: bool = False
    sub_agents: SubAgents = field(init=False)

    async def run(self, args: dict[str, Any] | None, after_a_hold: bool) -> Any:
        self.sub_agents = SubAgents(self.progress or ())
        try:
            return await self.handler(self.args if args is None else await self._validated(args))
        except (ApprovalRequired, CallDeferred):
            self.progress = self.sub_agents.pause()
            raise

    async def _validated(self, args: dict[str, Any]) -> dict[str, Any]:
        assert self.ctx.tool_manager is not None
        checked = await self.ctx.tool_manager.validate_tool_call(replace(self.call, args=args), approved=True)
        if checked.validation_error is not None:
            raise checked.validation_error
        return checked.validated_args or {}

    def value_of(self, result: Any) -> Any:
        if isinstance(result, ToolReturn):
            return [result.return_value, result.content] if result.content else result.return_value
        return result

    def with_value(self, result: Any, value: Any) -> Any:
        return replace(result, return_value=value, content=None) if isinstance(result, ToolReturn) else value

    def outcome_of(self, end: Any) -> str:
        return PAUSED if isinstance(end, ApprovalRequired | CallDeferred) else super().outcome_of(end)

    def scrub_error(self, error: Exception, secrets: Secrets) -> Exception:
        if isinstance(error, ToolRetryError | ToolFailedError):
            part = error.tool_retry if isinstance(error, ToolRetryError) else error.tool_failed
            part.content = secrets.scrub(part.content)
        elif isinstance(error, ModelRetry | ToolFailed):
            error.message = secrets.scrub(error.message)
        return error


def _caller() -> _Executor | None:
    request = ENCLOSING.get()
    return request.caller if request and isinstance(request.caller, _Executor) else None


_iter = Agent.iter


@wraps(_iter)
def _guarded_iter(agent: Agent[Any, Any], user_prompt: Any = None, **options: Any) -> Any:
    if (request := ENCLOSING.get()) is None:
        return _iter(agent, user_prompt, **options)
    run = (caller.sub_agents if (caller := _caller()) else SubAgents(())).start(agent.name, user_prompt)
    options["capabilities"] = [*(options.get("capabilities") or ()), _InheritedGuard(request, run)]
    if run.messages:
        user_prompt = options["conversation"] = options["deferred_tool_results"] = options["run_id"] = None
        options["message_history"] = run.messages
    return _iter(agent, user_prompt, **options)


Agent.iter = _guarded_iter  # type: ignore[method-assign,assignment]
