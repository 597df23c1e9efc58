"""The guard as middleware of a LangChain agent."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Annotated, Any, NotRequired
from uuid import uuid4

from checkrein.core.actors import Actor
from checkrein.core.errors import ConfigError, needs_extra
from checkrein.flows.guard.framework.provenance import Conversation
from checkrein.flows.guard.framework.request import GuardedRequest
from checkrein.harness import Harness
from checkrein.integrations import RunStopped
from checkrein.integrations._binding import APPROVAL, Binding, Input, PerRequest
from checkrein.kernel.threads import blocking

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse, hook_config
    from langchain.agents.middleware.types import PrivateStateAttr
    from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
    from langgraph.config import get_config
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.runtime import Runtime, get_runtime
    from langgraph.types import Command, Interrupt

    from checkrein.integrations._langchain_models import ChatCall
    from checkrein.integrations._langchain_tools import ToolExecutor, on_this_thread

__all__ = ["Guard", "resume"]

_Result = ToolMessage | Command[Any]
_FINDINGS = "checkrein_findings"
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
        with self._chat_call(request, handler, is_async=False) as call, call.sending():
            response = handler(request.override(model=call.model))
            call.replied(response.result)
        return response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        async with self._chat_call(request, handler, is_async=True) as call:
            with call.sending():
                response = await handler(request.override(model=call.model))
            call.replied(response.result)
        return response

    def _chat_call(self, request: ModelRequest[Any], handler: Callable[..., Any], *, is_async: bool) -> ChatCall:
        return ChatCall(
            self._request(request.state),
            request.model,
            [*filter(None, [request.system_message]), *request.messages],
            request.model_settings | {"tools": request.tools, "response_format": request.response_format},
            unruled=[tool for tool in request.tools if isinstance(tool, dict)],
            is_async=is_async,
            unbounded=_NOT_LAST if handler.__name__ == "inner_handler" else None,
        )

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Result]) -> _Result:
        _require_last(handler)
        return blocking(_call_tool)(self._request(request.state), request, on_this_thread(handler))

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


def _require_last(handler: Callable[..., Any]) -> None:
    if handler.__name__ == "call_inner":
        raise ConfigError(_NOT_LAST)


def _conversation(messages: Sequence[BaseMessage]) -> Conversation:
    # Middleware writes summaries as the user's messages, and marks them in `additional_kwargs`.
    said = [str(one.text) for one in messages if isinstance(one, HumanMessage) and not one.additional_kwargs]
    results = [one.tool_call_id for one in messages if isinstance(one, ToolMessage) and one.status == "success"]
    return Conversation(said, results)


async def _call_tool(
    guarded: GuardedRequest, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
) -> _Result:
    if request.tool is None:
        return await handler(request)  # LangChain tells the model that there is no such tool.
    call = request.tool_call

    def run(args: dict[str, Any]) -> Awaitable[_Result]:
        return handler(request.override(tool_call={**call, "args": args}))

    result: _Result = await ToolExecutor(request.tool, call["id"] or "", call["args"], run).call(guarded)
    return result


async def _check_answer(request: GuardedRequest, state: _State) -> dict[str, Any] | None:
    structured = state.get("structured_response")
    answer = str(state["messages"][-1].text) if structured is None else structured
    verdict = await request.check_answer(answer, can_retry=True)
    if verdict.note:
        raise RunStopped("unverified", verdict.note)
    if verdict.findings:
        return {"messages": [HumanMessage(verdict.findings, additional_kwargs={_FINDINGS: True})], "jump_to": "model"}
    return None
