"""The guard around an agent of the OpenAI Agents SDK.

The SDK has no hook that can stop a tool call, and none that sees which model a run really asks. So importing this
module wraps the three functions through which its runner gets an agent's tools and model, and hands off. They leave
alone any agent that is neither guarded nor called by a guarded one.
"""

import inspect
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4
from weakref import ref

from checkrein.core.actors import Actor
from checkrein.core.errors import ConfigError, InputError, needs_extra
from checkrein.core.values import dumps
from checkrein.flows.guard.framework.model_requests import ModelAddress, Reply
from checkrein.flows.guard.framework.provenance import Conversation
from checkrein.flows.guard.framework.request import ENCLOSING, GuardedRequest, NotRun
from checkrein.flows.guard.framework.tools import ToolCall
from checkrein.harness import Harness
from checkrein.integrations import RunStopped
from checkrein.integrations._binding import Binding, Input, PerRequest
from checkrein.integrations._model_call import HISTORY_AT_PROVIDER, ModelCall, tokens_of

with needs_extra("openai-agents"):
    from agents import (
        Agent,
        AgentBase,
        FunctionTool,
        GuardrailFunctionOutput,
        Handoff,
        ItemHelpers,
        Model,
        ModelSettings,
        OutputGuardrail,
        RunContextWrapper,
        RunState,
        Tool,
    )
    from agents import tool as sdk_tools
    from agents.run_internal import run_loop, turn_resolution
    from agents.tool_context import ToolContext
    from agents.util._approvals import evaluate_function_tool_approval, parse_function_tool_arguments

    from checkrein.integrations._openai_agents_tools import ToolExecutor, ruled_handoff

__all__ = ["guard", "resume"]

A = TypeVar("A", bound=Agent[Any])
S = TypeVar("S", bound=RunState[Any, Any])


def guard(
    agent: A,
    harness: Harness,
    *,
    actor: PerRequest[Actor],
    input: PerRequest[Input] = None,
    deps: Any = None,
    session: PerRequest[str | None] = None,
    untrusted: PerRequest[bool] = False,
) -> A:
    """A copy of the agent, and of each that it can hand off to, whose calls and answers go through the harness.

    `actor`, `input`, `deps`, `session` and `untrusted` may each be a function of the `RunContextWrapper`. Left out,
    `deps` are its context, and each run is a session.
    """
    if not isinstance(agent, Agent):
        raise InputError(f"guard takes an Agent first, not {type(agent).__name__}")
    return _Guard(Binding("openai-agents", harness, actor, input, deps, session, untrusted)).copy_of(agent)


async def resume(agent: Agent[Any], state: S) -> S:
    """Lets each call that the guard held, and that a person has answered, go on as the journal says.

    One that nobody has answered interrupts again. Answer any other interruptions yourself.
    """
    if (found := _Guard.of(agent)) is None or state._context is None:
        raise InputError("resume takes the agent that guard returned, and the state of its run")
    request = found.request(state._context)
    for item in state.get_interruptions():
        call = ToolCall(item.call_id or "", item.qualified_name or "", item.arguments or "", {})
        if held := await request.held_in(call):
            _RunMemory.of(state._context).settle(held)
            if await _may_go_on(item.agent, state._context, held, call):
                state.approve(item)
    return state


async def _may_go_on(agent: Agent[Any], context: RunContextWrapper[Any], held: GuardedRequest, call: ToolCall) -> bool:
    """It is ruled on now, because the SDK cannot pause for a call once that is approved."""
    for tool in await _get_all_tools(agent, context):
        if isinstance(tool, FunctionTool) and tool.qualified_name == call.name:
            return not await held.must_wait(_GuardedTool(agent, tool).call(call.id, call.text))
    return False


class _Guard(OutputGuardrail[Any]):
    """Runs the gates on an agent's answer. It also marks the agent as guarded, and any clone of it."""

    def __init__(self, binding: Binding) -> None:
        super().__init__(self._check, name="checkrein")
        self._binding = binding
        self._copies: dict[int, tuple[Agent[Any], Any]] = {}

    @staticmethod
    def of(agent: AgentBase[Any]) -> "_Guard | None":
        return next((one for one in getattr(agent, "output_guardrails", ()) if isinstance(one, _Guard)), None)

    def copy_of(self, agent: A) -> A:
        if _Guard.of(agent) is self:
            return agent
        if id(agent) not in self._copies:
            others = [one for one in agent.output_guardrails if not isinstance(one, _Guard)]
            guarded = agent.clone(output_guardrails=[*others, self])
            self._copies[id(agent)] = agent, guarded
            guarded.handoffs = [
                self._handoff(one) if isinstance(one, Handoff) else self.copy_of(one) for one in agent.handoffs
            ]
        found: A = self._copies[id(agent)][1]
        return found

    def _handoff(self, handoff: Handoff[Any, Any]) -> Handoff[Any, Any]:
        async def hand_off(context: RunContextWrapper[Any], text: str) -> Any:
            return self.copy_of(await handoff.on_invoke_handoff(context, text))

        guarded = replace(handoff, on_invoke_handoff=hand_off)
        if isinstance(target := handoff._agent_ref and handoff._agent_ref(), Agent):
            guarded._agent_ref = ref(self.copy_of(target))
        return guarded

    def request(self, context: RunContextWrapper[Any]) -> GuardedRequest:
        memory = _RunMemory.of(context)
        conversation = partial(_conversation, memory.items or context.turn_input)
        return self._binding.request(context, context.context, memory.session, conversation, kept=False)

    async def _check(self, context: RunContextWrapper[Any], _agent: Agent[Any], output: Any) -> GuardrailFunctionOutput:
        if note := (await self.request(context).check_answer(output, can_retry=False)).note:
            raise RunStopped("unverified", note)
        return GuardrailFunctionOutput(output_info=None, tripwire_triggered=False)


@dataclass
class _RunMemory:
    """What the guard remembers of a run in this process. A saved `RunState` has no room for it."""

    session: str = field(default_factory=lambda: uuid4().hex)
    settled: bool = False
    """False while the run may yet prove to be the resumption of another session."""
    items: Sequence[Any] = ()
    """What the model was last sent."""

    @staticmethod
    def of(context: RunContextWrapper[Any]) -> "_RunMemory":
        """All of a run's contexts share one `usage`."""
        found: _RunMemory = vars(context.usage).get("_checkrein") or _RunMemory()
        vars(context.usage)["_checkrein"] = found
        return found

    def settle(self, request: GuardedRequest) -> None:
        self.session, self.settled = request.id.id, True


def _request_of(agent: AgentBase[Any], context: RunContextWrapper[Any]) -> GuardedRequest | None:
    return found.request(context) if (found := _Guard.of(agent)) else ENCLOSING.get()


def _can_pause(request: GuardedRequest) -> bool:
    """Only `as_tool` passes on a sub-agent's interruptions. Another tool would take its run for finished."""
    return request.caller is None or (
        isinstance(caller := request.caller, ToolExecutor) and caller.can_pause and caller.tool._is_agent_tool
    )


def _conversation(items: Sequence[Any]) -> Conversation:
    contents = (item.get("content") for item in items if item.get("role") == "user")
    said = [one if isinstance(one, str) else "\n".join(part.get("text", "") for part in one) for one in contents]
    return Conversation(said, [item["call_id"] for item in items if item.get("type") == "function_call_output"])


class _GuardedTool:
    """Stands between the runner and one function tool."""

    def __init__(self, agent: AgentBase[Any], tool: FunctionTool) -> None:
        self._agent, self.tool = agent, tool

    def build(self) -> FunctionTool:
        guarded = object.__new__(type(self.tool))
        vars(guarded).update(vars(self.tool), needs_approval=self.needs_approval, on_invoke_tool=self.invoke)
        return guarded

    def call(self, id: str, text: str) -> ToolCall:
        tool = self.tool
        return ToolCall(
            id,
            tool.qualified_name,
            text,
            tool.params_json_schema,
            kind="agent" if tool._is_agent_tool else "mcp" if tool._mcp_server_ref else "function",
            function=getattr(tool, "__wrapped__", None),
        )

    async def _request(self, context: RunContextWrapper[Any], call: ToolCall) -> GuardedRequest:
        if (request := _request_of(self._agent, context)) is None:
            raise ConfigError(f"{call.name} was called outside the guarded run that it belongs to")
        memory = _RunMemory.of(context)
        if request.id.source == "guard" and not memory.settled and (held := await request.held_in(call)):
            memory.settle(request := held)
        return request

    async def needs_approval(self, context: RunContextWrapper[Any], args: dict[str, Any], id: str) -> bool:
        call = self.call(id, dumps(args))
        if _can_pause(request := await self._request(context, call)) and await request.must_wait(call):
            return True
        if (own := self.tool.needs_approval) in (True, False):
            return bool(own)
        return (await evaluate_function_tool_approval(self.tool, context, call.text, id)).outcome != "invoke"

    async def invoke(self, context: ToolContext[Any], text: str) -> Any:
        call = self.call(context.tool_call_id, text)
        request = await self._request(context, call)
        end = await request.call_tool(call, ToolExecutor(self.tool, context, text, can_pause=_can_pause(request)))
        if not isinstance(end, NotRun):
            return end
        # As for the SDK's own errors, this text need not fit the tool's output schema.
        setattr(context, sdk_tools._DEFAULT_FAILURE_HANDLED_ATTR, True)
        return end.text


class _Turn(NamedTuple):
    """The agent that the runner is about to ask."""

    agent: AgentBase[Any]
    context: RunContextWrapper[Any]


_TURN: ContextVar[_Turn | None] = ContextVar("turn", default=None)


class _GuardedModel(Model):
    """A model whose requests are reserved and settled."""

    def __init__(self, model: Model, request: GuardedRequest, memory: _RunMemory) -> None:
        self._model, self._request, self._memory = model, request, memory
        for name in ("get_default_model_settings", "get_retry_advice", "_get_request_settings"):
            setattr(self, name, getattr(model, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self._request.session.save()
        await self._model._cleanup_on_run_end(owner)

    def _call(self, asked: dict[str, Any]) -> ModelCall:
        sdk, tools = getattr(self._model, "_client", None), asked["tools"]
        name, url = str(getattr(self._model, "model", type(self._model).__name__)), getattr(sdk, "base_url", None)
        provider, _, name = name.partition("/") if sdk is None and "/" in name else ("openai", "", name)
        self._memory.settle(self._request)
        if not self._request.nested:
            self._memory.items = asked["input"]
        return ModelCall(
            self._request,
            ModelAddress(provider, name, url and str(url)),
            sdk=sdk,
            prompt=[
                asked["system_instructions"],
                asked["input"],
                [[one.name, one.description, one.params_json_schema] for one in tools if isinstance(one, FunctionTool)],
                [[one.tool_name, one.tool_description, one.input_json_schema] for one in asked["handoffs"]],
                (schema := asked["output_schema"]) and not schema.is_plain_text() and schema.json_schema(),
            ],
            output_tokens=asked["model_settings"].max_tokens,
            unruled=[one.name for one in tools if not isinstance(one, FunctionTool)],
            unbounded=HISTORY_AT_PROVIDER if any(map(asked.get, _KEPT_AT_PROVIDER)) else None,
        )

    async def get_response(self, **asked: Any) -> Any:  # type: ignore[override]
        async with self._call(asked) as call:
            with call.sending():
                response = await self._model.get_response(**_limited(asked, call))
            call.reply = _reply(response, asked["tools"])
        return response

    async def stream_response(self, *given: Any, **named: Any) -> AsyncIterator[Any]:
        asked = dict(zip(_STREAM_PARAMETERS, given, strict=False)) | named
        if asked["model_settings"].include_usage is None:
            asked["model_settings"] = asked["model_settings"].resolve(ModelSettings(include_usage=True))
        async with self._call(asked) as call:
            stream: Any = self._model.stream_response(**_limited(asked, call))
            async with aclosing(stream):
                while True:
                    with call.sending():
                        event = await anext(stream, None)
                    if event is None:
                        break
                    if event.type in ("response.completed", "response.incomplete"):
                        call.reply = _reply(event.response, asked["tools"])
                    yield event


_KEPT_AT_PROVIDER = ("previous_response_id", "conversation_id", "prompt")
_STREAM_PARAMETERS = list(inspect.signature(Model.stream_response).parameters)[1:]


def _limited(asked: dict[str, Any], call: ModelCall) -> dict[str, Any]:
    if call.output_limit is None:
        return asked
    (settings := copy(asked["model_settings"])).max_tokens = call.output_limit
    return asked | {"model_settings": settings}


def _reply(response: Any, tools: Sequence[Tool]) -> Reply:
    calls = [(item.call_id, item.name, item.arguments) for item in response.output if item.type == "function_call"]
    # The SDK pauses for arguments that it cannot read, without asking, and no approval would ever end that pause.
    unreadable = {name for _, name, text in calls if parse_function_tool_arguments(text) is None}
    for tool in tools if unreadable else ():
        if isinstance(tool, FunctionTool) and tool.name in unreadable:
            tool.needs_approval = tool.on_invoke_tool.__self__.tool.needs_approval  # type: ignore[attr-defined]
    tokens = None
    if used := response.usage:
        read, written = (getattr(used.input_tokens_details, name, 0) or 0 for name in _CACHED)
        tokens = tokens_of(used.input_tokens, used.output_tokens, read, written)
    return Reply(tokens, "".join(ItemHelpers.extract_last_text(item) or "" for item in response.output), calls)


_CACHED = ("cached_tokens", "cache_write_tokens")
_get_all_tools, _get_model = AgentBase.get_all_tools, run_loop.get_model
_execute_handoffs = turn_resolution.execute_handoffs


@wraps(_get_all_tools)
async def _guarded_tools(agent: AgentBase[Any], run_context: RunContextWrapper[Any]) -> list[Tool]:
    tools = await _get_all_tools(agent, run_context)
    if not (_Guard.of(agent) or ENCLOSING.get()):
        return tools
    _TURN.set(_Turn(agent, run_context))
    return [_GuardedTool(agent, tool).build() if isinstance(tool, FunctionTool) else tool for tool in tools]


@wraps(_get_model)
def _guarded_model(agent: Agent[Any], run_config: Any) -> Model:
    model = _get_model(agent, run_config)
    if not (_Guard.of(agent) or ENCLOSING.get()):
        return model
    turn = _TURN.get()
    if turn is None or turn.agent is not agent or (request := _request_of(agent, turn.context)) is None:
        raise ConfigError(f"{agent.name} gets its tools in a way of its own, so the guard cannot see its calls")
    return _GuardedModel(model, request, _RunMemory.of(turn.context))


@wraps(_execute_handoffs)
async def _guarded_handoffs(*, run_handoffs: list[Any], **step: Any) -> Any:
    """The SDK makes only the first of a turn's handoffs."""
    first, *ignored = run_handoffs
    if request := _request_of(step["public_agent"], step["context_wrapper"]):
        first = replace(first, handoff=ruled_handoff(request, first.handoff, first.tool_call.call_id))
    return await _execute_handoffs(run_handoffs=[first, *ignored], **step)


AgentBase.get_all_tools = _guarded_tools  # type: ignore[method-assign,assignment]
run_loop.get_model = _guarded_model
turn_resolution.execute_handoffs = _guarded_handoffs
