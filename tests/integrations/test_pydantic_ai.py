"""What only pydantic-ai has."""

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, BinaryContent, ModelRetry
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.test import TestModel as FakeModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from checkrein import ConfigError, tool
from checkrein.integrations import RunStopped
from checkrein.integrations.pydantic_ai import Guard

from support.frameworks import KEY, SECRET
from support.projects import ANA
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
