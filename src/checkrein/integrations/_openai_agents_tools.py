"""Runs the function tools and the handoffs of the OpenAI Agents SDK, once they are allowed."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from agents import Agent, FunctionTool, Handoff, RunContextWrapper
from agents import tool as sdk_tools
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.tool_context import ToolContext

from checkrein.config.tools import ToolError
from checkrein.core.errors import Conflict
from checkrein.core.values import dumps
from checkrein.flows.guard.framework.executor import Executor
from checkrein.flows.guard.framework.request import GuardedRequest, NotRun
from checkrein.flows.guard.framework.session import PAUSED
from checkrein.flows.guard.framework.tools import ToolCall


@dataclass
class ToolExecutor(Executor[Any]):
    """Runs a function tool. The SDK turns an exception into text for the model, so that is watched for."""

    tool: FunctionTool
    context: ToolContext[Any]
    text: str
    can_pause: bool = False
    error: Exception | None = None

    async def run(self, args: dict[str, Any] | None, after_a_hold: bool) -> Any:
        watched = sdk_tools.set_function_tool_failure_error_function(copy(self.tool), self._on_error)
        return await watched.on_invoke_tool(self.context, self.text if args is None else dumps(args))

    async def _on_error(self, context: RunContextWrapper[Any], error: Exception) -> Any:
        if isinstance(error, Conflict | ToolError):
            raise error
        self.error = error
        return await sdk_tools.maybe_invoke_function_tool_failure_error_function(
            function_tool=self.tool, context=context, error=error
        )

    def with_value(self, result: Any, value: Any) -> Any:
        return value if isinstance(value, str | list) else dumps(value)

    def outcome_of(self, end: Any) -> str:
        if isinstance(error := self.error or end, Exception):
            return super().outcome_of(error)
        call, scope = self.context.tool_call, get_agent_tool_state_scope(self.context)
        nested = peek_agent_tool_run_result(call, scope_id=scope) if call else None
        return PAUSED if getattr(nested, "interruptions", None) else "ok"


class _HandoffExecutor(Executor[Any]):
    """Runs a handoff's callback, which gives the agent that takes over."""

    def __init__(self, handoff: Handoff[Any, Any], context: RunContextWrapper[Any], text: str) -> None:
        self._handoff, self._context, self._text = handoff, context, text
        self.message: str | None = None
        """For the model, in place of the SDK's own, after a person's edit."""

    async def run(self, args: dict[str, Any] | None, after_a_hold: bool) -> Any:
        return await self._handoff.on_invoke_handoff(self._context, self._text if args is None else dumps(args))

    def value_of(self, result: Agent[Any]) -> Any:
        return {"assistant": result.name}

    def with_value(self, result: Any, value: Any) -> Any:
        self.message = value if isinstance(value, str) else None
        target = result or (self._handoff._agent_ref and self._handoff._agent_ref())
        return target or NotRun(f"{self._handoff.tool_name} has been made already. Ask for it again to go there.")


def ruled_handoff(request: GuardedRequest, handoff: Handoff[Any, Any], id: str) -> Handoff[Any, Any]:
    """For one call. Where that is refused, the model reads why, and the agent that it speaks for goes on."""

    async def invoke(context: RunContextWrapper[Any], text: str) -> Any:
        schema = handoff.input_json_schema
        # The SDK ignores the arguments of a handoff that takes none.
        call = ToolCall(id, handoff.tool_name, text if schema.get("properties") else "{}", schema, kind="handoff")
        if isinstance(
            end := await request.call_tool(call, executor := _HandoffExecutor(handoff, context, text)), NotRun
        ):
            raise _Refused(end.text)
        if message := executor.message:
            vars(ruled)["get_transfer_message"] = lambda _agent: message
        return end

    def on_failure(context: RunContextWrapper[Any], error: Exception) -> Any:
        if isinstance(error, _Refused):
            return str(error)
        if handoff.failure_error_function is None:
            raise error
        return handoff.failure_error_function(context, error)

    ruled = replace(handoff, on_invoke_handoff=invoke, failure_error_function=on_failure)
    return ruled


class _Refused(Exception):
    """A handoff was not made. The text is for the model."""
