"""The guard as middleware of a LangChain agent."""

import json
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NotRequired, TypeVar
from uuid import uuid4

from checkrein.core.actors import Actor
from checkrein.core.errors import ConfigError, needs_extra
from checkrein.core.schemas import Schema
from checkrein.core.secrets import Secrets
from checkrein.core.threads import run_through
from checkrein.core.values import dumps
from checkrein.flows.guard.framework.model_requests import ModelAddress, Reply
from checkrein.flows.guard.framework.provenance import Conversation
from checkrein.flows.guard.framework.request import GuardedRequest, NotRun, outcome_of_error
from checkrein.flows.guard.framework.session import PAUSED
from checkrein.flows.guard.framework.tools import ToolCall
from checkrein.harness import Harness
from checkrein.integrations import RunStopped
from checkrein.integrations._binding import APPROVAL, Binding, Input, PerRequest
from checkrein.integrations._model_call import HISTORY_AT_PROVIDER, ModelCall, tokens_of
from checkrein.kernel.threads import blocked_caller, blocking

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse, hook_config
    from langchain.agents.middleware.types import PrivateStateAttr
    from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
    from langchain_core.tools import BaseTool
    from langgraph.config import get_config
    from langgraph.errors import GraphInterrupt, ParentCommand
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.runtime import Runtime, get_runtime
    from langgraph.types import Command, Interrupt, interrupt

__all__ = ["Guard", "resume"]

A = TypeVar("A")
T = TypeVar("T")
_Result = ToolMessage | Command[Any]
_FINDINGS = "checkrein_findings"
_OUTPUT_LIMITS = ("max_tokens", "max_output_tokens", "num_predict")
_NOT_LAST = "another middleware comes after Guard, and could repeat or change what it has allowed; put Guard last"


class _State(AgentState[Any]):
    """An agent's state, with the session of one that has no thread."""

    checkrein_session: NotRequired[Annotated[str, PrivateStateAttr]]


class Guard(AgentMiddleware[_State, Any, Any]):
    """Puts an agent's tool calls, model requests and final answer through the harness. It goes last in the list.

    `actor`, `input`, `deps`, `session` and `untrusted` may each be a function of the `Runtime`. Left out, `deps` are
    its context, and the session is the thread.
    """

    state_schema = _State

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
        self._binding = Binding("langchain", harness, actor, input, deps, session, untrusted)

    @property
    def name(self) -> str:
        return "Checkrein"

    def _request(self, state: Any) -> GuardedRequest:
        runtime, thread = get_runtime(), get_config()["configurable"].get("thread_id")
        session = state["checkrein_session"] if thread is None else str(thread)
        return self._binding.request(runtime, runtime.context, session, partial(_conversation, state["messages"]))

    def before_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any]:
        return {"checkrein_session": uuid4().hex}

    async def abefore_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any]:
        return self.before_agent(state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        call = self._model_call(request, handler, ("root_client", "_client"))
        return blocking(_ask)(call, request, _on_this_thread(handler))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        return await _ask(self._model_call(request, handler, ("root_async_client", "_async_client")), request, handler)

    def _model_call(self, request: ModelRequest[Any], handler: Callable[..., Any], clients: Sequence[str]) -> ModelCall:
        model, settings = request.model, request.model_settings
        sdk = next(filter(None, (getattr(model, name, None) for name in clients)), None)
        known, url = (
            model._get_ls_params(**settings),
            getattr(sdk, "base_url", None) or getattr(model, "base_url", None),
        )
        limits = [settings.get(name) or getattr(model, name, None) for name in _OUTPUT_LIMITS]
        messages = [*filter(None, [request.system_message]), *request.messages]
        tools = [tool for tool in request.tools if isinstance(tool, BaseTool)]
        unbounded = None
        if handler.__name__ == "inner_handler":
            unbounded = _NOT_LAST
        elif getattr(model, "use_previous_response_id", False) or "previous_response_id" in settings:
            unbounded = HISTORY_AT_PROVIDER
        return ModelCall(
            self._request(request.state),
            ModelAddress(known.get("ls_provider", ""), known.get("ls_model_name", model._llm_type), url and str(url)),
            sdk=sdk,
            prompt=[
                [[one.content, getattr(one, "tool_calls", None), one.additional_kwargs, one.id] for one in messages],
                [[tool.name, tool.description, _schema_of(tool)] for tool in tools],
                request.response_format,
            ],
            output_tokens=next(filter(None, limits), None),
            unruled=[_name_of(tool) for tool in request.tools if isinstance(tool, dict)],
            unbounded=unbounded,
        )

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Result]) -> _Result:
        _require_last(handler)
        return blocking(_call_tool)(self._request(request.state), request, _on_this_thread(handler))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
    ) -> _Result:
        _require_last(handler)
        return await _call_tool(self._request(request.state), request, handler)

    @hook_config(can_jump_to=["model"])
    def after_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        return blocking(_check_answer)(self._request(state), state)

    @hook_config(can_jump_to=["model"])
    async def aafter_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        return await _check_answer(self._request(state), state)


def resume(interrupts: Iterable[Interrupt[Any]]) -> Command[Any]:
    """The input with which each call that the guard held goes on as the journal says.

    One that nobody has answered interrupts again. Add your own answers to any other interrupts to its `resume`.
    """
    return Command(resume={one.id: True for one in interrupts if isinstance(one.value, dict) and APPROVAL in one.value})


def _on_this_thread(handler: Callable[[A], T]) -> Callable[[A], Awaitable[T]]:
    """For use within a blocking verb, which hands the work back to the thread that called it."""

    async def hand_back(request: A) -> T:
        caller = blocked_caller()
        assert caller is not None
        return await run_through(caller.put, partial(handler, request))

    return hand_back


def _require_last(handler: Callable[..., Any]) -> None:
    if handler.__name__ == "call_inner":
        raise ConfigError(_NOT_LAST)


def _conversation(messages: Sequence[BaseMessage]) -> Conversation:
    # Middleware writes summaries as the user's messages, and marks them in `additional_kwargs`.
    said = [str(one.text) for one in messages if isinstance(one, HumanMessage) and not one.additional_kwargs]
    results = [one.tool_call_id for one in messages if isinstance(one, ToolMessage) and one.status == "success"]
    return Conversation(said, results)


def _name_of(tool: dict[str, Any]) -> str:
    return str(tool.get("name") or tool.get("function", {}).get("name") or tool.get("type") or next(iter(tool), ""))


def _schema_of(tool: BaseTool) -> Schema:
    schema: Any = tool.tool_call_schema
    return schema if isinstance(schema, dict) else dict(schema.model_json_schema())


async def _ask(
    call: ModelCall, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
) -> ModelResponse[Any]:
    async with call:
        model = request.model
        changes: dict[str, Any] = {"stream_usage": True} if getattr(model, "stream_usage", False) is None else {}
        if call.output_limit:
            changes[next((name for name in _OUTPUT_LIMITS if hasattr(model, name)), "max_tokens")] = call.output_limit
        with call.sending():
            response = await handler(request.override(model=model.model_copy(update=changes)) if changes else request)
        for message in response.result:
            if isinstance(message, AIMessage):
                call.reply = _reply(message)
    return response


def _reply(message: AIMessage) -> Reply:
    used: Any = message.usage_metadata or {}
    cached = used.get("input_token_details", {})
    read, written = cached.get("cache_read") or 0, cached.get("cache_creation") or 0
    return Reply(
        tokens_of(used.get("input_tokens", 0), used.get("output_tokens", 0), read, written),
        str(message.text),
        [(call["id"] or "", call["name"], json.dumps(call["args"])) for call in message.tool_calls],
    )


async def _call_tool(
    guarded: GuardedRequest, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
) -> _Result:
    if (tool := request.tool) is None:
        return await handler(request)  # LangChain tells the model that there is no such tool.
    id, name, args = request.tool_call["id"] or "", request.tool_call["name"], request.tool_call["args"]
    call = ToolCall(
        id,
        name,
        json.dumps(args),
        _schema_of(tool),
        # Only a tool from a server has no Python type for its arguments.
        kind="mcp" if isinstance(tool.args_schema, dict) else "function",
        function=getattr(tool, "func", None) or getattr(tool, "coroutine", None),
    )
    end: _Result | ParentCommand | NotRun = await guarded.call_tool(call, _Executor(request, handler))
    if isinstance(end, NotRun):
        if end.approval:
            _forget_answers()
            interrupt({APPROVAL: end.approval, "tool": name, "args": args, "reason": end.reason})
        return ToolMessage(end.text, name=name, tool_call_id=id, status="error")
    if not isinstance(end, ToolMessage):
        await guarded.session.save()  # A command may leave the agent, and then no other hook comes.
    if isinstance(end, ParentCommand):
        raise end
    return end


def _forget_answers() -> None:
    """Drop what the graph was resumed with. It must pass neither for a person's yes, nor for a tool's own answer."""
    scratchpad = get_config()["configurable"]["__pregel_scratchpad"]
    scratchpad.resume.clear()
    scratchpad.get_null_resume(True)


@dataclass(frozen=True, slots=True)
class _Executor:
    """Runs a call in LangChain's tool node. A `ParentCommand` is how a tool hands over, and so is a result."""

    request: ToolCallRequest
    handler: Callable[[ToolCallRequest], Awaitable[_Result]]

    async def run(self, args: dict[str, Any] | None, after_a_hold: bool) -> _Result | ParentCommand:
        if after_a_hold:
            _forget_answers()
        request = self.request
        try:
            return await self.handler(
                request if args is None else request.override(tool_call={**request.tool_call, "args": args})
            )
        except ParentCommand as handover:
            return handover

    def _message_in(self, result: Any) -> ToolMessage | None:
        if isinstance(result, ToolMessage):
            return result if result.tool_call_id == self.request.tool_call["id"] else None
        if isinstance(result, ParentCommand):
            return self._message_in(result.args[0])
        if isinstance(result, Command):
            return self._message_in(result.update.get("messages") if isinstance(result.update, dict) else None)
        return next(filter(None, map(self._message_in, result)), None) if isinstance(result, list) else None

    def value_of(self, result: Any) -> Any:
        return message.content if (message := self._message_in(result)) else None

    def with_value(self, result: Any, value: Any) -> Any:
        content, call = value if isinstance(value, str | list) else dumps(value), self.request.tool_call
        if (message := self._message_in(result)) is None:
            return result or ToolMessage(content, name=call["name"], tool_call_id=call["id"])
        message.content = content
        return result

    def outcome_of(self, end: Any) -> str:
        if isinstance(end, Exception) and not isinstance(end, ParentCommand):
            return PAUSED if isinstance(end, GraphInterrupt) else outcome_of_error(end)
        return "failed" if isinstance(end, ToolMessage) and end.status == "error" else "ok"

    def scrub_error(self, error: Exception, secrets: Secrets) -> Exception:
        error.args = tuple(secrets.scrub(one) if isinstance(one, str) else one for one in error.args)
        return error


async def _check_answer(request: GuardedRequest, state: _State) -> dict[str, Any] | None:
    structured = state.get("structured_response")
    answer = str(state["messages"][-1].text) if structured is None else structured
    verdict = await request.check_answer(answer, can_retry=True)
    if verdict.note:
        raise RunStopped("unverified", verdict.note)
    if verdict.findings:
        return {"messages": [HumanMessage(verdict.findings, additional_kwargs={_FINDINGS: True})], "jump_to": "model"}
    return None
