"""LangChain's tool calls: those that the middleware is shown, and those of sub-agents.

An agent that runs inside a tool inherits no middleware, and a callback can neither edit a call nor answer it. So
importing this module wraps `BaseTool.run` and `arun`, and the method by which a graph finds its checkpointer. Anything
that is not inside a guarded tool is left alone.
"""

import json
import logging
from collections.abc import Awaitable, Callable
from functools import partial, wraps
from typing import Any, TypeVar
from uuid import uuid4

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.pregel import Pregel
from langgraph.types import Command, interrupt

from checkrein.core.schemas import Schema
from checkrein.core.secrets import Secrets
from checkrein.core.threads import run_through
from checkrein.core.values import dumps
from checkrein.flows.guard.framework.executor import Executor
from checkrein.flows.guard.framework.request import ENCLOSING, GuardedRequest, NotRun
from checkrein.flows.guard.framework.session import PAUSED
from checkrein.flows.guard.framework.tools import ToolCall
from checkrein.integrations._binding import APPROVAL
from checkrein.kernel.threads import blocked_caller, blocking

A = TypeVar("A")
T = TypeVar("T")
_LOG = logging.getLogger("checkrein.tools")
_UNSEEN = (
    "A model inside %s asked for %s, and no LangChain tool of that name was then run. "
    "If the code called a plain function instead, no rule saw that call: make it a tool."
)


class ToolExecutor(Executor[Any]):
    """Runs a call of a LangChain tool. A `ParentCommand` is how a tool hands over, and so is a result.

    Its `progress` lists the graph's tasks in which a model was asked while it ran.
    """

    def __init__(
        self, tool: BaseTool, id: str | None, args: dict[str, Any], handler: Callable[[dict[str, Any]], Awaitable[Any]]
    ) -> None:
        """With no `id`, the caller passed bare arguments, and gets a bare result in place of a message."""
        self._tool, self._id, self._args, self._handler = tool, id, args, handler
        self._entered = False
        self._proposed: set[str] = set()

    async def call(self, request: GuardedRequest) -> Any:
        tool, self.can_pause = self._tool, self._id is not None and _can_pause(request)
        if isinstance(request.caller, ToolExecutor):
            request.caller._proposed.discard(tool.name)
        call = ToolCall(
            uuid4().hex if self._id is None else self._id,
            tool.name,
            json.dumps(self._args, default=str),
            schema_of(tool),
            # Only a tool from a server has no Python type for its arguments.
            kind="mcp" if isinstance(tool.args_schema, dict) else "function",
            function=getattr(tool, "func", None) or getattr(tool, "coroutine", None),
        )
        if isinstance(end := await request.call_tool(call, self), NotRun):
            if end.approval:
                _forget_answers()
                interrupt({APPROVAL: end.approval, "tool": tool.name, "args": self._args, "reason": end.reason})
            return self._message(end.text, "error")
        if not isinstance(end, ToolMessage):
            await request.session.save()  # A command may leave the agent, and then no other hook comes.
        if isinstance(end, ParentCommand):
            raise end
        return end

    async def run(self, args: dict[str, Any] | None, after_a_hold: bool) -> Any:
        if after_a_hold and self.can_pause:
            _forget_answers()
        try:
            result = await self._handler(self._args if args is None else args)
        except ParentCommand as handover:
            return handover
        if self._proposed:
            _LOG.warning(_UNSEEN, self._tool.name, ", ".join(sorted(self._proposed)))
        return result

    def enter(self, tool: BaseTool) -> bool:
        """True once, for the run of the tool that this call allowed."""
        first = tool is self._tool and not self._entered
        self._entered |= first
        return first

    def saw_reply(self, message: AIMessage, *, forced: bool) -> None:
        """A model has answered within this call. A `forced` call is how a structured answer is asked for."""
        self.progress = sorted({*(self.progress or ()), _configurable().get("checkpoint_ns", "")})
        self._proposed.update(() if forced else (call["name"] for call in message.tool_calls))

    def _message(self, content: Any, status: str) -> Any:
        if self._id is None:
            return content
        return ToolMessage(content, name=self._tool.name, tool_call_id=self._id, status=status)

    def _message_in(self, result: Any) -> ToolMessage | None:
        if isinstance(result, ToolMessage):
            return result if result.tool_call_id == self._id else None
        if isinstance(result, ParentCommand):
            return self._message_in(result.args[0])
        if isinstance(result, Command):
            return self._message_in(result.update.get("messages") if isinstance(result.update, dict) else None)
        return next(filter(None, map(self._message_in, result)), None) if isinstance(result, list) else None

    def value_of(self, result: Any) -> Any:
        if self._id is None:
            return result
        return message.content if (message := self._message_in(result)) else None

    def with_value(self, result: Any, value: Any) -> Any:
        if self._id is None:
            return value
        content = value if isinstance(value, str | list) else dumps(value)
        if (message := self._message_in(result)) is None:
            return result or self._message(content, "success")
        message.content = content
        return result

    def outcome_of(self, end: Any) -> str:
        if isinstance(end, ToolMessage | ParentCommand):
            return "failed" if getattr(end, "status", None) == "error" else "ok"
        return PAUSED if isinstance(end, GraphInterrupt) else super().outcome_of(end)

    def scrub_error(self, error: Exception, secrets: Secrets) -> Exception:
        error.args = tuple(secrets.scrub(one) if isinstance(one, str) else one for one in error.args)
        return error


def schema_of(tool: BaseTool) -> Schema:
    schema: Any = tool.tool_call_schema
    return schema if isinstance(schema, dict) else dict(schema.model_json_schema())


def on_this_thread(handler: Callable[[A], T]) -> Callable[[A], Awaitable[T]]:
    """For use within a blocking verb, which hands the work back to the thread that called it."""

    async def hand_back(request: A) -> T:
        caller = blocked_caller()
        assert caller is not None
        return await run_through(caller.put, partial(handler, request))

    return hand_back


def _configurable() -> dict[str, Any]:
    """Of the graph's task that is running, if any."""
    return (var_child_runnable_config.get() or {}).get("configurable", {})


def _can_pause(request: GuardedRequest) -> bool:
    """A sub-agent must be the caller's subgraph, in a task that would not ask its model anew when it is resumed."""
    if request.caller is None:
        return True
    task = _configurable().get("checkpoint_ns", "")
    return "|" in task and request.can_pause(ToolExecutor) and task not in (request.caller.progress or ())


def _forget_answers() -> None:
    """Drop what the graph was resumed with. It must pass neither for a person's yes, nor for a tool's own answer."""
    scratchpad = _configurable()["__pregel_scratchpad"]
    scratchpad.resume.clear()
    scratchpad.get_null_resume(True)


def _ruling_request(tool: BaseTool, id: str | None) -> GuardedRequest | None:
    """The request under which this is a sub-agent's call that is yet to be ruled on."""
    if (request := ENCLOSING.get()) is None or (caller := request.caller) is None:
        return None
    if isinstance(caller, ToolExecutor) and caller.enter(tool):
        return None
    # Until a model has had a say, a call with bare arguments is the calling tool's own code.
    return request if id is not None or caller.has_asked_a_model or caller.progress else None


def _executor(tool: BaseTool, given: Any, id: str | None, run: Callable[[Any], Awaitable[Any]]) -> ToolExecutor:
    """What a graph has injected, such as its runtime, is kept from the rules and handed on to the tool."""
    whole = given if isinstance(given, dict) else dict(zip(tool.args, [given], strict=False))
    written = tool._filter_injected_args(whole)
    injected = {name: value for name, value in whole.items() if name not in written}
    return ToolExecutor(tool, id, written, lambda args: run(given if args is written else args | injected))


_run, _arun, _checkpointer = BaseTool.run, BaseTool.arun, Pregel._resolve_checkpointer


@wraps(_run)
def _guarded_run(tool: BaseTool, tool_input: Any, *more: Any, **options: Any) -> Any:
    if (request := _ruling_request(tool, id := options.get("tool_call_id"))) is None:
        return _run(tool, tool_input, *more, **options)
    run = on_this_thread(lambda args: _guarded_run(tool, args, *more, **options))
    return blocking(_executor(tool, tool_input, id, run).call)(request)


@wraps(_arun)
async def _guarded_arun(tool: BaseTool, tool_input: Any, *more: Any, **options: Any) -> Any:
    if (request := _ruling_request(tool, id := options.get("tool_call_id"))) is None:
        return await _arun(tool, tool_input, *more, **options)
    return await _executor(tool, tool_input, id, lambda args: _guarded_arun(tool, args, *more, **options)).call(request)


@wraps(_checkpointer)
def _watched_checkpointer(graph: Any, config: Any) -> Any:
    """After a pause, a subgraph with no checkpoints would start afresh. Its own tasks cannot tell that it has none."""
    if (saver := _checkpointer(graph, config)) is None and (request := ENCLOSING.get()) and request.caller:
        request.caller.sub_agents_can_pause = False
    return saver


Pregel._resolve_checkpointer = _watched_checkpointer  # type: ignore[method-assign,assignment]
BaseTool.run, BaseTool.arun = _guarded_run, _guarded_arun  # type: ignore[method-assign,assignment]
