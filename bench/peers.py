"""The same loop in other frameworks: one tool call a step, each with a 2 KB result, and no tracing.

Each is given its cheapest ordinary form. No tool needs a thread, and LangGraph has plain nodes.
"""

import asyncio
import json
import sqlite3
import uuid
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, TypedDict

RESULT = "x" * 2040


async def lookup(order: int) -> str:
    """Find an order."""
    return f"{order:07} {RESULT}"


def require(finished: bool, who: str) -> None:
    if not finished:
        raise SystemExit(f"{who} did not take its steps")


def _graph(steps: int, *, delta: bool, model_seconds: float | None = None) -> object:
    """With `model_seconds` its nodes are async."""
    from langchain_core.messages import AIMessage, ToolMessage
    from langgraph.channels import DeltaChannel
    from langgraph.graph import END, START, MessagesState, StateGraph

    def append(messages: list, writes: list) -> list:
        return [*messages, *(message for write in writes for message in write)]

    class Deltas(TypedDict):
        messages: Annotated[list, DeltaChannel(append)]

    def model(state: dict) -> dict:
        step = len(state["messages"]) // 2
        calls = [{"name": "lookup", "args": {"order": step}, "id": f"call_{step}"}] if step < steps else []
        return {"messages": [AIMessage("" if calls else "done", tool_calls=calls)]}

    def tools(state: dict) -> dict:
        [call] = state["messages"][-1].tool_calls
        return {"messages": [ToolMessage(f"{call['args']['order']:07} {RESULT}", tool_call_id=call["id"])]}

    def route(state: dict) -> str:
        return "tools" if state["messages"][-1].tool_calls else END

    def awaited(node: Callable[[dict], object], seconds: float = 0) -> Callable[[dict], Awaitable[object]]:
        async def run(state: dict) -> object:
            if seconds:
                await asyncio.sleep(seconds)
            return node(state)

        return run

    if model_seconds is not None:
        model, tools, route = awaited(model, model_seconds), awaited(tools), awaited(route)
    graph = StateGraph(Deltas if delta else MessagesState).add_node("model", model).add_node("tools", tools)
    return graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", route)


def _start(steps: int) -> tuple[dict, dict]:
    from langchain_core.messages import HumanMessage

    config = {"recursion_limit": steps * 3 + 3, "configurable": {"thread_id": uuid.uuid4().hex}}
    return {"messages": [HumanMessage("Go.")]}, config


def langgraph(steps: int, database: Path | None, *, delta: bool = False) -> Callable[[], None]:
    from langgraph.checkpoint.sqlite import SqliteSaver

    saver = SqliteSaver(sqlite3.connect(database, check_same_thread=False)) if database else None
    app = _graph(steps, delta=delta).compile(saver)
    return lambda: require(len(app.invoke(*_start(steps))["messages"]) == 2 * steps + 2, "LangGraph")


def async_langgraph(
    steps: int, saver: Callable[[], object], model_seconds: float = 0, *, delta: bool = False
) -> Callable[[], Awaitable[None]]:
    app = _graph(steps, delta=delta, model_seconds=model_seconds).compile()

    async def run() -> None:
        state = await app.copy({"checkpointer": saver()}).ainvoke(*_start(steps))
        require(len(state["messages"]) == 2 * steps + 2, "LangGraph")

    return run


def pydantic_ai(steps: int, database: Path | None, model: object = None) -> Callable[[], Awaitable[None]]:
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.usage import RequestUsage

    async def reply(messages: list, _info: object) -> ModelResponse:
        step = len(messages) // 2
        part = ToolCallPart("lookup", json.dumps({"order": step})) if step < steps else TextPart("done")
        # Without token counts, FunctionModel would estimate them from the whole history at each step.
        return ModelResponse(parts=[part], usage=RequestUsage(input_tokens=1, output_tokens=1))

    capabilities = []
    if database:
        from dbos import DBOS
        from pydantic_ai.durable_exec.dbos import DBOSDurability

        DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{database}", "log_level": "ERROR"})
        capabilities = [DBOSDurability()]
    agent = Agent(
        model or FunctionModel(reply), name="bench", instructions="Go.", tools=[lookup], capabilities=capabilities
    )

    async def run() -> None:
        result = await agent.run("Go.", usage_limits=UsageLimits(request_limit=None))
        require(len(result.all_messages()) == 2 * steps + 2, "pydantic-ai")

    if not database:
        return run
    workflow = DBOS.workflow()(run)
    DBOS.launch()
    return workflow


def openai_agents(steps: int) -> Callable[[], Awaitable[None]]:
    from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool, set_tracing_disabled
    from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

    class Scripted(Model):
        async def get_response(
            self, system_instructions: object, input: list, *_: object, **__: object
        ) -> ModelResponse:
            step = len(input) // 2
            if step < steps:
                args = json.dumps({"order": step})
                item = ResponseFunctionToolCall(type="function_call", name="lookup", call_id=f"c{step}", arguments=args)
            else:
                text = ResponseOutputText(type="output_text", text="done", annotations=[])
                item = ResponseOutputMessage(
                    type="message", id="m", role="assistant", status="completed", content=[text]
                )
            return ModelResponse([item], Usage(), None)

        def stream_response(self, *_: object, **__: object) -> None:
            raise NotImplementedError

    set_tracing_disabled(True)
    agent = Agent("bench", instructions="Go.", model=Scripted(), tools=[function_tool(lookup)])

    async def run() -> None:
        require(len((await Runner.run(agent, "Go.", max_turns=steps + 1)).raw_responses) == steps + 1, "openai-agents")

    return run
