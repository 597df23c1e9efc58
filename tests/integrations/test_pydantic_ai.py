"""What only pydantic-ai has."""

import asyncio

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, ApprovalRequired, BinaryContent, DeferredToolRequests, ModelRetry
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.test import TestModel as FakeModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from checkrein import ConfigError, tool
from checkrein.integrations import RunStopped
from checkrein.integrations.pydantic_ai import Guard, resume

from support.frameworks import KEY, SECRET
from support.projects import ANA, BO
from support.providers import Answer, Failure

pytestmark = pytest.mark.parametrize("framework", ["pydantic-ai"])


class Refund(BaseModel):
    order: int
    amount: int


def agent_of(rig, *tools, model=None, **more):
    return Agent(model or rig.app().model(), tools=tools, capabilities=[Guard(rig.harness, actor=ANA)], **more)


async def test_a_tools_retry_reaches_the_model_scrubbed_and_its_objects_stay_whole(rig):
    picture = BinaryContent(b"\x89PNG\xff", media_type="image/png")

    def refund(asked: Refund):
        if asked.order == 1:
            raise ModelRetry(f"No such order under {SECRET}.")
        return picture

    rig.script(*(("refund", {"order": order, "amount": amount}) for order, amount in [(1, 5), (2, 900), (2, 5)]))
    result = await agent_of(rig, refund).run("Go.")
    assert "No such order under [secret:carrier]." in rig.told[0]
    assert "That is too much." in rig.told[1]
    assert result.all_messages()[-2].parts[0].content.data == picture.data
    assert [one["outcome"] for one in await rig.receipts("acted")] == ["failed", "ok"]


async def test_an_unlisted_tool_waits_for_a_person_unless_it_says_that_it_only_reads(rig):
    @tool(read_only=True)
    def peek() -> str:
        return "Seen."

    def wipe() -> str:
        raise AssertionError

    rig.script(("peek", {}), ("wipe", {}))
    with pytest.raises(Exception, match="DeferredToolRequests"):
        await agent_of(rig, peek, wipe).run("Go.")
    assert rig.told == ["Seen."]
    assert (await rig.approval()).tool == "wipe"


async def test_rules_on_a_coding_tool_see_its_path(rig):
    rig.configure("""
        [tools.read_file]
        read_only = true
        [[rules]]
        id = "keys"
        on = "read_file"
        when = 'path.endsWith(".env")'
        then = "reject"
    """)
    rig.project.config.write_text(rig.project.config.read_text().replace('"note"]', '"note", "read_file"]'))

    def read_file(file_path: str) -> str:
        return f"Read {file_path}."

    rig.script(("read_file", {"file_path": "a/../.env"}), ("read_file", {"file_path": "notes.txt"}))
    await agent_of(rig, read_file).run("Go.")
    assert [said.startswith("Read") for said in rig.told] == [False, True]


async def test_each_model_among_fallbacks_is_reserved_for(rig):
    rig.configure(guard="limits = { usd = 1 }")
    rig.script(Failure(400))
    assert await rig.app(extras=("fallback",)).ask() == "Done."
    assert [(one["outcome"], one["cost_usd"]) for one in await rig.receipts("answered")] == [
        ("failed", "0"),
        ("ok", "0.0003"),
    ]


@pytest.mark.parametrize("api", ["anthropic"])
async def test_anthropics_retries_are_seen_and_a_streamed_answer_is_checked(rig):
    rig.project.write("checks.py", "def polite(evidence):\n    return [evidence.answer]\n")
    entry = '[models.claude]\nuse = "anthropic:claude-sonnet-4-6"\n'
    entry += '[gates.polite]\nkind = "python"\ncheck = "checks.py:polite"'
    rig.configure(entry, guard='limits = { usd = 1 }\nverify = ["polite"]')
    rig.script(Failure(529, headers={"retry-after-ms": "1"}), Answer("Go away."))
    model = AnthropicModel("claude-sonnet-4-6", provider=AnthropicProvider(base_url=rig.provider.url, api_key=KEY))

    async def stream():
        async with agent_of(rig, model=model, retries=0).run_stream("Go.") as result:
            await result.get_output()

    with pytest.raises(RunStopped, match="Go away"):
        await stream()
    assert [(one["model"], one["cost_usd"]) for one in await rig.receipts("answered")] == [
        ("claude", "0"),
        ("claude", "0.0006"),
    ]


async def test_a_client_whose_retries_cannot_be_seen_is_refused_under_a_cap_until_they_are_off(rig):
    entry = '[models.fake]\nuse = "openai:test"\nprice = { input = 1, output = 1 }\n'
    rig.configure(entry, guard="limits = { usd = 1 }")
    with pytest.raises(ConfigError, match="retries = 0"):
        await agent_of(rig, model=FakeModel()).run("Go.")
    rig.configure(entry + "retries = 0", guard="limits = { usd = 1 }")
    assert (await agent_of(rig, model=FakeModel()).run("Go.")).output


async def test_a_structured_answer_reaches_the_gates_as_json(rig):
    rig.project.write("checks.py", "def small(evidence):\n    return ['Less.'] * (evidence.answer['amount'] > 5)\n")
    rig.configure('[gates.small]\nkind = "python"\ncheck = "checks.py:small"', guard='verify = ["small"]')
    rig.script(*(("final_result", {"order": 7, "amount": amount}) for amount in (9, 5)))
    assert (await agent_of(rig, output_type=Refund).run("Go.")).output.amount == 5


DELEGATE = ("helper", {"input": "Go."})


def paying(rig):
    """An agent with no guard of its own, and the amounts that it has paid."""
    paid = []

    def refund(order: int, amount: int) -> str:
        paid.append(amount)
        return "Paid."

    return Agent(rig.app().model(), tools=[refund]), paid


async def pause_and_approve(rig, helper):
    agent = agent_of(rig, helper, output_type=[str, DeferredToolRequests])
    paused = await agent.run("Go.")
    await rig.harness.approve((await rig.approval()).id, actor=BO)
    return await agent.run(message_history=paused.all_messages(), deferred_tool_results=resume(paused.output))


async def test_a_sub_agent_that_had_finished_is_not_run_again_when_one_two_levels_down_resumes(rig):
    child, paid = paying(rig)
    prompts = iter(["It is noon.", "It is one."])

    @tool(floor="auto_approve", idempotent=True)
    async def delegate() -> str:
        async with child.run_stream("Pay more.") as result:
            return await result.get_output()

    async def helper(input: str) -> str:
        first = await child.run(next(prompts), output_type=Refund)
        second = await Agent(rig.app().model(), tools=[delegate]).run(input)
        return f"{first.output.amount}, then {second.output}"

    small, large = ({"order": 7, "amount": amount} for amount in (5, 90))
    rig.script(DELEGATE, ("refund", small), ("final_result", small), ("delegate", {}), ("refund", large))
    assert (await pause_and_approve(rig, helper)).output == "Done."
    assert (paid, rig.told, len(rig.provider.requests)) == ([5, 90], ["5, then Done."], 8)


async def test_a_sub_agent_beside_one_that_pauses_stops_too(rig):
    (child, paid), held, runs = paying(rig), asyncio.Event(), []

    async def late():
        await held.wait()
        return await child.run("Second.")

    async def helper(input: str) -> str:
        runs.append(asyncio.create_task(late()))
        await child.run("First.")
        return input

    rig.script(DELEGATE, *(("refund", {"order": 7, "amount": amount}) for amount in (90, 5)))
    await agent_of(rig, helper, output_type=[str, DeferredToolRequests]).run("Go.")
    held.set()
    with pytest.raises(ApprovalRequired):
        await runs[0]
    assert not paid


async def test_an_agent_outside_a_guarded_tool_is_left_alone(rig):
    child, paid = paying(rig)
    rig.script(("refund", {"order": 7, "amount": 900}))
    async with child.iter("Go.") as run:
        async for _ in run:
            pass
    assert (paid, child.name) == ([900], "child")
    assert not await rig.harness.runs()


async def test_an_agent_that_an_output_function_hands_off_to_is_guarded(rig):
    child, paid = paying(rig)

    async def hand_off(query: str) -> str:
        return (await child.run(query)).output

    rig.script(("final_result", {"query": "Pay."}), [("refund", {"order": 7, "amount": n}) for n in (5, 900, 90)])
    assert (await agent_of(rig, output_type=hand_off).run("Go.")).output == "Done."
    assert paid == [5]
    assert (await rig.approval()).id in rig.told[-1]
    assert len(await rig.receipts("answered")) == 3


JUDGE = """
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

async def judged(evidence):
    return [(await Agent(TestModel(custom_output_text="Too curt.")).run(evidence.answer)).output]
"""


async def test_an_agent_that_a_gate_runs_is_no_sub_agent(rig):
    rig.project.write("checks.py", JUDGE)
    rig.configure('[gates.judged]\nkind = "python"\ncheck = "checks.py:judged"', guard='verify = ["judged"]')
    with pytest.raises(RunStopped, match="Too curt"):
        await agent_of(rig, retries=0).run("Go.")
    assert len(await rig.receipts("answered")) == 1
