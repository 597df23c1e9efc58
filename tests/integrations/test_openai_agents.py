"""What only the OpenAI Agents SDK has."""

import pytest
from agents import Agent, MaxTurnsExceeded, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool

from checkrein import ConfigError
from checkrein.integrations.openai_agents import guard

from support.frameworks import MODEL, PAUSED
from support.projects import ANA, BO

pytestmark = pytest.mark.parametrize("framework", ["openai-agents"])
LARGE, HUGE = (("refund", {"order": 7, "amount": amount}) for amount in (90, 900))


@function_tool
def refund(order: int, amount: int) -> str:
    return "Paid."


def settings(rig):
    return {"run_config": RunConfig(model=OpenAIChatCompletionsModel(MODEL, rig.app().client()))}


@pytest.mark.parametrize("way", [["billing"], ["returns"], ["billing", "front"]])
async def test_an_agent_that_was_handed_to_is_guarded_also_when_it_is_resumed(rig, way):
    rig.script(*((f"transfer_to_{name}", {}) for name in way), HUGE, LARGE)
    assert await rig.app().ask() is PAUSED
    await rig.app().resume(by_itself=True)
    assert not rig.effects
    await rig.harness.approve((await rig.approval()).id, actor=BO)
    assert await rig.app().resume() == "Done."
    assert rig.effects == ["90 on 7"]


async def test_a_yes_given_only_to_the_framework_runs_nothing_in_an_agent_as_a_tool(rig):
    rig.script(("helper", {"input": "Refund it."}), LARGE)
    assert await rig.app(extras=("helper",)).ask() is PAUSED
    assert await rig.app(extras=("helper",)).resume() is PAUSED
    await rig.app(extras=("helper",)).resume(by_itself=True)
    assert not rig.effects
    await rig.harness.approve((await rig.approval()).id, actor=BO)
    assert await rig.app(extras=("helper",)).resume() == "Done."
    assert rig.effects == ["90 on 7"]


async def test_the_original_stays_unguarded_and_a_clone_stays_guarded_whatever_model_the_run_names(rig):
    run, original = settings(rig), Agent("support", tools=[refund])
    guarded = guard(original, rig.harness, actor=ANA)
    rig.script(HUGE)
    await Runner.run(original, "Go.", **run)
    assert rig.told == ["Paid."]
    assert not await rig.harness.runs()
    rig.script(HUGE)
    await Runner.run(guarded.clone(name="other"), "Go.", **run)
    assert "That is too much." in rig.told[0]
    assert len(await rig.receipts("answered")) == 2


async def test_a_run_that_ends_after_a_call_has_its_receipt_at_once(rig):
    run = settings(rig)
    rig.script(("refund", {"order": 7, "amount": 5}))
    with pytest.raises(MaxTurnsExceeded):
        await Runner.run(guard(Agent("support", tools=[refund]), rig.harness, actor=ANA), "Go.", max_turns=1, **run)
    assert [one["outcome"] for one in await rig.receipts("acted")] == ["ok"]


async def test_history_at_the_provider_is_refused_under_a_cap(rig):
    rig.configure(guard="limits = { usd = 1 }")
    run = settings(rig)
    with pytest.raises(ConfigError, match="keeps the history"):
        await Runner.run(guard(Agent("support"), rig.harness, actor=ANA), "Go.", previous_response_id="r", **run)
    assert not rig.provider.requests
