"""What only LangChain has."""

import asyncio
import threading

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware, ToolRetryMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from pydantic import BaseModel

from checkrein import ConfigError
from checkrein.integrations.langchain import Guard

from support.frameworks import PAUSED, SECRET
from support.projects import ANA, BO
from support.providers import Answer, Failure

pytestmark = pytest.mark.parametrize("framework", ["langchain"])
LOOKUP = ("lookup", {"order": 7})


class Refund(BaseModel):
    amount: int


def lookup(order: int) -> str:
    """Find an order."""
    return "Found."


def agent_of(rig, *tools, after=(), **more):
    return create_agent(rig.app().model(), tools, middleware=[Guard(rig.harness, actor=ANA), *after], **more)


async def test_with_no_thread_each_invocation_is_a_session_and_a_sync_sub_agent_joins_it(rig):
    threads = []

    def helper(input: str) -> str:
        """Ask a colleague."""
        threads.append(threading.current_thread().name)
        return create_agent(agent_model, [lookup], middleware=[guard]).invoke({"messages": input})["messages"][-1].text

    agent_model, guard = rig.app().model(), Guard(rig.harness, actor=ANA)
    agent = create_agent(agent_model, [helper], middleware=[guard])
    for ask in (agent.ainvoke, lambda given: asyncio.to_thread(agent.invoke, given)):
        rig.script(("helper", {"input": "Look."}), LOOKUP)
        assert set(await ask({"messages": "Go."})) == {"messages"}
    assert len(await rig.harness.runs()) == 2
    assert [one["outcome"] for one in await rig.receipts("acted")] == ["ok"] * 4
    assert not any(name.startswith("checkrein") for name in threads)
    assert (await rig.harness.audit_verify()).ok


async def test_middleware_after_the_guard_is_refused_where_it_could_get_round_it(rig):
    rig.script(LOOKUP)
    with pytest.raises(ConfigError, match="put Guard last"):
        await agent_of(rig, lookup, after=[ToolRetryMiddleware()]).ainvoke({"messages": "Go."})
    rig.configure(guard="limits = { usd = 1 }")
    with pytest.raises(ConfigError, match="put Guard last"):
        await agent_of(rig, after=[ModelRetryMiddleware()]).ainvoke({"messages": "Go."})
    assert len(rig.provider.requests) == 1


async def test_a_fallback_before_the_guard_is_reserved_for(rig):
    rig.script(Failure(400))
    assert await rig.app(extras=("fallback",)).ask() == "Done."
    assert [one["outcome"] for one in await rig.receipts("answered")] == ["failed", "ok"]


async def test_the_guards_resumption_is_not_taken_for_the_answer_to_a_tools_own_interrupt(rig):
    rig.script(("refund", {"order": 7, "amount": 90}))
    assert await rig.app(extras=("asks",)).ask() is PAUSED
    await rig.harness.approve((await rig.approval()).id, actor=BO)
    assert await rig.app(extras=("asks",)).resume() is PAUSED
    assert await rig.app(extras=("asks",)).resume(by_itself=True) == "Done."
    assert rig.effects == ["90 on 7"]
    assert not await rig.harness.approvals()


async def test_a_tools_command_to_the_parent_graph_passes_through_scrubbed(rig):
    def lookup(order: int, runtime: ToolRuntime) -> Command:
        """Hand over."""
        said = ToolMessage(f"Over to you, with {SECRET}.", tool_call_id=runtime.tool_call_id)
        return Command(goto="next", graph=Command.PARENT, update={"messages": [said]})

    graph = StateGraph(MessagesState).add_node("agent", agent_of(rig, lookup)).add_edge(START, "agent")
    graph.add_node("next", lambda state: {"messages": [("ai", f"Got: {state['messages'][-1].text}")]})
    rig.script(LOOKUP)
    result = await graph.compile().ainvoke({"messages": "Go."})
    assert result["messages"][-1].text == "Got: Over to you, with [secret:carrier]."
    assert [one["outcome"] for one in await rig.receipts("acted")] == ["ok"]


async def test_findings_on_a_structured_answer_go_back(rig):
    rig.project.write("checks.py", "def small(evidence):\n    return ['Less.'] * (evidence.answer['amount'] > 5)\n")
    rig.configure('[gates.small]\nkind = "python"\ncheck = "checks.py:small"', guard='verify = ["small"]')
    rig.script(("Refund", {"amount": 9}), LOOKUP, ("Refund", {"amount": 5}), Answer("Never asked."))
    result = await agent_of(rig, lookup, response_format=ToolStrategy(Refund)).ainvoke({"messages": "Go."})
    assert result["structured_response"].amount == 5
