"""Plain functions behind the harness, alone and as tools of three frameworks."""

import asyncio
import gc
import inspect
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from pydantic import BaseModel

from checkrein import ConfigError, Context, tool

from support.projects import ANA, BO

CONFIG = """
[secrets.key]
env = "SHOP_KEY"
[guard]
tools = ["refund", "lookup", "wipe"]
approval_wait = "0s"
[tools.lookup]
read_only = true
[[rules]]
id = "large"
on = "refund"
when = "args.amount > 50"
then = "reject"
reason = "That is too much."
[[rules]]
id = "after-lookup"
on = "refund"
when = 'run.calls.exists(call, call.tool == "lookup" && call.args.order == 13)'
then = "request_more_info"
reason = "Order 13 is disputed."
"""
ASKED = [{"order": {"id": 7}, "amount": 20}, {"order": {"id": 7}, "amount": 90}]
TOLD = ["20 back on 7 by ana", "refund was not run: That is too much."]


class Order(BaseModel):
    id: int


@tool(floor="auto_approve")
def blocking_refund(context: Context, order: Order, amount: int = 5) -> str:
    """Pay money back.

    Args:
        amount: In euros.
    """
    context.deps.append(amount)
    return f"{amount} back on {order.id} by {context.actor.id}"


@tool(floor="auto_approve")
async def async_refund(context: "Context", order: "Order", amount: int = 5) -> str:
    return blocking_refund(context, order, amount)


async_refund.__doc__ = blocking_refund.__doc__
blocking_refund.__name__ = async_refund.__name__ = "refund"


@pytest.fixture
def harness(project, monkeypatch):
    for name, value in {
        "SHOP_KEY": "made-up-7f3a9c",
        "LANGSMITH_TRACING": "false",
        "LANGSMITH_TRACING_V2": "false",
        "LANGCHAIN_TRACING_V2": "false",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "PYDANTIC_AI_NO_BANNER": "1",
        "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    }.items():
        monkeypatch.setenv(name, value)
    project.write("checkrein.toml", CONFIG)
    return project.load()


async def with_pydantic_ai(function):
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    seen = []

    def model(messages, info):
        if len(messages) == 1:
            return ModelResponse([ToolCallPart("refund", args) for args in ASKED])
        [offered] = info.function_tools
        seen.extend([offered.description, offered.parameters_json_schema, [it.content for it in messages[-1].parts]])
        return ModelResponse([TextPart("Done.")])

    await Agent(FunctionModel(model), tools=[function]).run("Refund order 7.")
    return seen


async def with_openai_agents(function):
    from agents import Agent, RunConfig, Runner, function_tool
    from agents.testing import ScriptedModel, assistant_message, function_call

    calls = [function_call("refund", json.dumps(args), call_id=f"c{at}") for at, args in enumerate(ASKED)]
    model, offered = ScriptedModel([calls, [assistant_message("Done.")]]), function_tool(function)
    agent = Agent("support", model=model, tools=[offered])
    result = await Runner.run(agent, "Refund order 7.", run_config=RunConfig(tracing_disabled=True))
    told = [item["output"] for item in result.to_input_list() if item.get("type") == "function_call_output"]
    return offered.description, offered.params_json_schema, told


async def with_langgraph(function):
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    calls = [{"name": "refund", "args": args, "id": f"c{at}"} for at, args in enumerate(ASKED)]
    model, node = GenericFakeChatModel(messages=iter([AIMessage("", tool_calls=calls), "Done."])), ToolNode([function])
    graph = StateGraph(MessagesState).add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    graph.add_node("tools", node).add_edge(START, "model").add_edge("tools", "model")
    state = await graph.add_conditional_edges("model", tools_condition).compile().ainvoke({"messages": "Refund 7."})
    offered, told = node.tools_by_name["refund"], [it.content for it in state["messages"] if it.type == "tool"]
    return offered.description, offered.tool_call_schema.model_json_schema(), told


@pytest.mark.parametrize("function", [blocking_refund, async_refund], ids=["sync", "async"])
@pytest.mark.parametrize("framework", [with_pydantic_ai, with_openai_agents, with_langgraph])
async def test_a_framework_offers_the_function_and_its_model_reads_the_refusal(harness, framework, function):
    description, schema, told = await framework(harness.guard(function, actor=ANA, deps=(paid := [])))
    assert ("Pay money back." in description, list(schema["properties"])) == (True, ["order", "amount"])
    assert (told, paid) == (TOLD, [20])
    assert (len(await harness.runs()), (await harness.audit_verify()).ok) == (1, True)


def test_it_keeps_its_face_and_its_contract(harness):
    refund = harness.guard(blocking_refund, actor=ANA, deps=(paid := []))
    assert (refund.__name__, refund.__doc__) == ("refund", blocking_refund.__doc__)
    assert list(inspect.signature(refund).parameters) == ["order", "amount"]
    assert refund(Order(id=1)) == "5 back on 1 by ana"
    for said in (
        refund({"id": "x"}),
        refund(),
        refund(object()),
        refund({"id": 1}, 2, 3),
        refund({"id": 1}, context=1),
    ):
        assert said.startswith("refund was not run: bad arguments: ")
    bound = harness.guard(partial(blocking_refund, order=Order(id=1)), actor=ANA, deps=paid)
    assert ("not in the contract" in bound(order={"id": 2}), bound(amount=9)) == (True, "9 back on 1 by ana")
    assert paid == [5, 9]


def test_approvals_the_switch_and_the_scrub_apply(harness):
    def wipe(disk: str) -> dict:
        if disk == "bad":
            raise OSError("made-up-7f3a9c was refused")
        return {"log": "used made-up-7f3a9c"}

    guarded = harness.guard(wipe, actor=ANA)
    said = [guarded("a"), guarded("bad")]
    for text, held in zip(said, harness.approvals_sync(), strict=True):
        assert held.id in text
        harness.approve_sync(held.id, actor=BO)
    assert guarded("a") == {"log": "used [secret:key]"}
    assert guarded("bad") == "wipe gave no result: OSError: [secret:key] was refused"
    assert "waits for a person" in guarded("a")
    assert "held a secret" in guarded("made-up-7f3a9c")
    harness.off_sync("wipe", actor=BO)
    assert "switched off by bo" in guarded("b")


async def test_a_session_is_shared_by_functions_threads_and_loops(harness):
    async def lookup(order: int) -> bool:
        return asyncio.get_running_loop() is home

    home, guarded = asyncio.get_running_loop(), harness.guard(lookup, actor=ANA, session="chat")
    refund, elsewhere = (harness.guard(blocking_refund, actor=ANA, deps=[], session=id) for id in ("chat", "other"))
    with ThreadPoolExecutor(8) as pool:
        paid = [home.run_in_executor(pool, refund, {"id": id}) for id in range(12)]
        done = await asyncio.gather(*paid, *map(guarded, range(12)))
    assert done == [f"5 back on {id} by ana" for id in range(12)] + [True] * 12
    await guarded(13)
    assert (refund({"id": 1}), elsewhere({"id": 1})) == ("refund was not run: Order 13 is disputed.", done[1])
    assert (len(await harness.runs()), (await harness.audit_verify()).ok) == (2, True)


async def test_a_timeout_is_text_and_the_same_call_then_needs_a_person(harness):
    @tool(floor="auto_approve", timeout=0.01)
    async def wipe() -> None:
        await asyncio.Event().wait()

    guarded = harness.guard(wipe, actor=ANA)
    assert "did not finish within 10ms" in await guarded()
    assert "waits for a person" in await guarded()


def test_a_function_that_does_not_fit_is_refused_at_once(harness):
    def refund(total: int) -> None: ...
    def untyped(order): ...
    def shell(command: str) -> None: ...

    for function, said in [(refund, r"args\.amount"), (untyped, "a type"), (shell, "rename"), ("browser", "takes a")]:
        with pytest.raises(ConfigError, match=said):
            harness.guard(function, actor=ANA)


def payer(paid, *, hangs=1, timeout=0.05):
    """A `pay` whose first calls take effect and then hang."""

    @tool(floor="auto_approve", timeout=timeout)
    async def pay(order: int) -> str:
        paid.append(order)
        if len(paid) <= hangs:
            await asyncio.Event().wait()
        return "paid"

    return pay


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


@pytest.mark.parametrize("session", ["s", None])
@pytest.mark.parametrize("where", ["wrapped again", "another harness"])
async def test_a_call_that_timed_out_is_repeated_only_by_a_person(harness, project, session, where):
    pay = payer(paid := [])

    async def handler(order):
        gc.collect()
        on = harness if where == "wrapped again" else project.load()
        return await on.guard(pay, actor=ANA, session=session)(order)

    assert "did not finish" in await handler(7)
    said, other = await handler(7), await handler(8)
    [held] = await harness.approvals()
    assert (held.id in said, "may have taken effect" in held.reason, other, paid) == (True, True, "paid", [7, 8])

    await harness.approve(held.id, actor=BO)

    assert [await handler(7), await handler(7)] == ["paid", "paid"]
    assert (await harness.audit_verify()).ok
    assert not (await harness.policy_replay()).looser


async def test_a_timeout_holds_up_neither_another_session_nor_another_actor(harness):
    pay = payer(paid := [])
    await harness.guard(pay, actor=ANA, session="s")(7)
    assert await harness.guard(pay, actor=ANA, session="other")(7) == "paid"
    assert await harness.guard(pay, actor=BO, session="s")(7) == "paid"
    assert paid == [7, 7, 7]


async def test_an_approved_repeat_that_times_out_needs_a_person_again(harness):
    guarded = harness.guard(payer(paid := [], hangs=2), actor=ANA)
    await guarded(7), await guarded(7)
    await harness.approve((await harness.approvals())[0].id, actor=BO)
    assert "did not finish" in await guarded(7)
    assert ("waits for a person" in await guarded(7), paid) == (True, [7, 7])


async def test_a_call_whose_caller_was_cancelled_is_repeated_only_by_a_person(harness):
    guarded = harness.guard(payer(paid := [], timeout=60), actor=ANA, session="s")
    first = asyncio.create_task(guarded(7))
    await until(lambda: paid)
    assert await guarded(7) == "paid", "one that is still running here is not of unknown outcome"
    first.cancel()
    await asyncio.wait([first])
    assert ("waits for a person" in await guarded(7), paid) == (True, [7, 7])


KILLED = """
import os
from checkrein import Actor, Harness, tool

@tool(floor="auto_approve")
def pay(order: int) -> str:
    os._exit(9)

Harness.load().guard(pay, actor=Actor("ana"), session={!r})(7)
"""


@pytest.mark.parametrize("session", ["s", None])
def test_a_call_whose_process_died_is_repeated_only_by_a_person(harness, project, session):
    assert subprocess.run([sys.executable, "-c", KILLED.format(session)], cwd=project.root, check=False).returncode == 9
    guarded = harness.guard(payer(paid := [], hangs=0), actor=ANA, session=session)
    assert ("waits for a person" in asyncio.run(guarded(7)), paid) == (True, [])


async def test_a_result_is_kept_when_another_process_uses_the_session_meanwhile(harness, project):
    begun, finish = [], asyncio.Event()

    @tool(floor="auto_approve")
    async def pay(order: int) -> str:
        begun.append(order)
        if order == 7:
            await finish.wait()
        return "paid"

    here, there = (one.guard(pay, actor=ANA, session="s") for one in (harness, project.load()))
    slow = asyncio.create_task(here(7))
    await until(lambda: begun)
    assert [await there(8), await here(9), await there(10)] == ["paid"] * 3
    finish.set()
    assert [await slow, await there(7)] == ["paid"] * 2
    [run] = await harness.runs()
    assert [event["outcome"] for event in (await harness.show(run.run))["events"] if event["kind"] == "acted"] == [
        "ok"
    ] * 5
