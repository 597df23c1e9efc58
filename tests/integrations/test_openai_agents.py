"""What only the OpenAI Agents SDK has."""

import pytest
from agents import Agent, MaxTurnsExceeded, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool, handoff
from pydantic import BaseModel

from checkrein import ConfigError
from checkrein.integrations.openai_agents import guard

from support.frameworks import MODEL, PAUSED
from support.projects import ANA, BO
from support.providers import Answer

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


class Ticket(BaseModel):
    priority: int


def desk(rig, condition, then):
    """A front desk that can hand off to billing, under one rule. Returns it, and the tickets that its callback saw."""
    rig.configure(
        f"[[rules]]\nid = 'r'\non = 'transfer_to_billing'\nwhen = '{condition}'\nthen = '{then}'\nreason = 'No.'"
    )
    rig.project.config.write_text(rig.project.config.read_text().replace('"note"]', '"note", "transfer_to_billing"]'))
    tickets = []
    billing = handoff(Agent("billing"), on_handoff=lambda _, ticket: tickets.append(ticket.priority), input_type=Ticket)
    return guard(Agent("front", handoffs=[billing]), rig.harness, actor=ANA, session="one"), tickets


async def test_a_handoff_is_ruled_on_and_after_a_refusal_the_same_agent_goes_on(rig):
    run, (front, tickets) = settings(rig), desk(rig, "args.priority > 3", "reject")
    for priority, ends_with in [(9, "front"), (1, "billing")]:
        rig.script(("transfer_to_billing", {"priority": priority}))
        assert (await Runner.run(front, "Go.", **run)).last_agent.name == ends_with
        assert (rig.told == ["transfer_to_billing was not run: No."]) == (ends_with == "front")
    assert tickets == [1]
    assert [(one["tool"], one["outcome"]) for one in await rig.receipts("acted")] == [("transfer_to_billing", "ok")]
    await rig.harness.off("transfer_to_billing", actor=BO)
    rig.script(("transfer_to_billing", {"priority": 2}))
    assert (await Runner.run(front, "Go.", **run)).last_agent.name == "front"


async def test_a_held_handoff_is_made_when_it_is_asked_for_again_after_a_yes(rig):
    run, (front, tickets) = settings(rig), desk(rig, "args.priority > 3", "human_review")
    rig.script(urgent := ("transfer_to_billing", {"priority": 9}))
    assert (await Runner.run(front, "Go.", **run)).last_agent.name == "front"
    approval = await rig.approval()
    assert approval.id in rig.told[0]
    await rig.harness.approve(approval.id, actor=BO, edit={"priority": 5})
    rig.script(urgent)
    assert (await Runner.run(front, "Go.", **run)).last_agent.name == "billing"
    assert tickets == [5]
    assert rig.told[0].startswith("A person changed the arguments")


async def test_an_agent_that_a_function_runs_is_guarded_with_its_handoffs_and_is_told_of_a_hold(rig):
    run = settings(rig)

    @function_tool
    async def helper(input: str) -> str:
        child = Agent("child", handoffs=[Agent("billing", tools=[refund])])
        return (await Runner.run(child, input, **run)).final_output

    rig.script(("helper", {"input": "Pay."}), ("transfer_to_billing", {}), LARGE, Answer("It waits."))
    await Runner.run(guard(Agent("front", tools=[helper]), rig.harness, actor=ANA), "Go.", **run)
    assert (await rig.approval()).id in str(rig.provider.requests[-2].body)
    assert rig.told == ["It waits."]
    assert [one["tool"] for one in await rig.receipts("acted")] == ["transfer_to_billing", "helper"]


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
