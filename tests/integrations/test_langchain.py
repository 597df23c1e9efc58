"""What only LangChain has."""

import asyncio
import threading

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware, ToolRetryMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from pydantic import BaseModel

from checkrein import ConfigError
from checkrein.integrations.langchain import Guard

from support.frameworks import PAUSED, SECRET, PydanticAI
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
        return create_agent(agent_model, [lookup]).invoke({"messages": input})["messages"][-1].text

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


DELEGATE = ("helper", {"input": "Go."})
LARGE, HUGE = (("refund", {"order": 7, "amount": amount}) for amount in (90, 900))
THREAD = {"configurable": {"thread_id": "outer"}}


@tool
def refund(order: int, amount: int) -> str:
    """Pay money back."""
    return "Paid."


@pytest.mark.parametrize("whole_call", [True, False])
async def test_a_loop_written_by_hand_in_a_tool_is_ruled_on_and_is_told_of_a_hold(rig, whole_call):
    model = rig.app().model().bind_tools([refund])

    def helper(input: str) -> str:
        """Ask a colleague."""
        results = [refund.invoke(call if whole_call else call["args"]) for call in model.invoke(input).tool_calls]
        return "|".join(result.text if whole_call else result for result in results)

    rig.script(DELEGATE, [("refund", {"order": 7, "amount": 5}), HUGE, LARGE])
    assert "__interrupt__" not in await agent_of(rig, helper, checkpointer=InMemorySaver()).ainvoke(
        {"messages": "Go."}, THREAD
    )
    paid, refused, held = rig.told[0].split("|")
    assert (paid, refused) == ("Paid.", "refund was not run: That is too much.")
    assert (await rig.approval()).id in held


@pytest.mark.parametrize(
    ("saver", "config"), [(False, None), (InMemorySaver(), {"configurable": {"thread_id": "its own"}})]
)
async def test_a_sub_agent_that_the_outer_graph_could_not_resume_is_told_of_a_hold(rig, saver, config):
    child = create_agent(rig.app().model(), [refund], checkpointer=saver)

    async def helper(input: str) -> str:
        """Ask a colleague."""
        return (await child.ainvoke({"messages": input}, config))["messages"][-1].text

    rig.script(DELEGATE, LARGE, Answer("It waits."))
    await agent_of(rig, helper, checkpointer=InMemorySaver()).ainvoke({"messages": "Go."}, THREAD)
    assert rig.told == ["It waits."]
    assert (await rig.approval()).id in str(rig.provider.requests[-2].body)


async def test_a_tool_that_only_wraps_another_is_one_call(rig):
    def note(text: str) -> str:
        """Make a note."""
        return refund.invoke(HUGE[1])

    rig.script(("note", {"text": "a"}))
    await agent_of(rig, note).ainvoke({"messages": "Go."})
    assert rig.told == ["Paid."]
    assert [one["tool"] for one in await rig.receipts("ruled")] == ["note"]


async def test_a_models_streams_in_a_tool_are_charged_and_a_call_that_no_tool_took_is_logged(rig, caplog):
    model = rig.app().model()

    async def helper(input: str) -> str:
        """Ask a colleague."""
        blocking = await asyncio.to_thread(lambda: "".join(chunk.text for chunk in model.stream(input)))
        return blocking + "".join([chunk.text async for chunk in model.bind_tools([refund]).astream(input)])

    rig.script(DELEGATE, Answer("One and two."), HUGE)
    await agent_of(rig, helper).ainvoke({"messages": "Go."})
    assert rig.told == ["One and two."]
    assert [one["cost_usd"] for one in await rig.receipts("answered")] == ["0.0003"] * 4
    assert "inside helper asked for refund" in caplog.text


async def test_a_sub_agents_tool_at_the_provider_is_refused(rig):
    child = create_agent(rig.app().model(), [refund, {"type": "web_search"}])

    async def helper(input: str) -> str:
        """Ask a colleague."""
        return str(await child.ainvoke({"messages": input}))

    rig.script(DELEGATE)
    with pytest.raises(ConfigError, match=r'unruled_tools = \["web_search"\]'):
        await agent_of(rig, helper).ainvoke({"messages": "Go."})
    assert len(rig.provider.requests) == 1


async def test_a_sub_agent_of_another_framework_is_guarded_and_is_told_of_a_hold(rig):
    from pydantic_ai import Agent

    import checkrein.integrations.pydantic_ai  # noqa: F401

    child = Agent(PydanticAI(rig.harness, rig.provider.url).model(), tools=[refund.func])

    async def helper(input: str) -> str:
        """Ask a colleague."""
        return (await child.run(input)).output

    rig.script(DELEGATE, LARGE, Answer("It waits."))
    await agent_of(rig, helper).ainvoke({"messages": "Go."})
    assert rig.told == ["It waits."]
    assert (await rig.approval()).tool == "refund"
    assert len(await rig.receipts("answered")) == 4
