"""A call that waits for the customer, an approver or an event does not freeze the conversation."""

import asyncio

import pytest

from checkrein import Actor, InputError, NotAllowed
from checkrein.testing import Clock, ScriptedModel, temporary_harness

from support.agents import call, calls, effects, final
from support.chats import LARGE, kinds, read, said, shop, shown
from support.projects import ANA, BO

on_both = pytest.mark.databases("sqlite", "postgres")
PAY, REFUND = call("pay_back", order=7, amount=20), call("refund", order=7, amount=20)


def outcomes(events):
    return [(event.tool, event.status) for event in events if event.type == "result"]


@on_both
async def test_a_confirmation_comes_with_what_the_model_said_and_survives_a_restart(project):
    async with shop(project).open() as harness:
        held = await harness.chat("support", actor=ANA, id="c").send("pay 16.63")
    [card] = held.pending
    assert (held.status, held.text, held.approvals) == ("waiting", "You get 16.63 back.", [card.approval])
    assert (card.confirm, card.preview) == (True, "Pay 16.63 back for order 7")
    async with project.open() as harness:
        chat = harness.chat("support", actor=ANA, id="c")
        clicks = await asyncio.gather(chat.confirm(card.approval), chat.confirm(card.approval))
        assert (await chat.confirm(card.approval)).repeat
        with pytest.raises(NotAllowed):
            await chat.decline(card.approval)
    assert {(result.status, result.text) for result in clicks} == {("done", "That is done.")}
    assert effects(project) == [["pay_back", 7, 16.63]]


async def test_a_declined_call_does_not_run_and_an_edited_one_runs_as_edited(project):
    async with shop(project).open() as harness:
        chat = harness.chat("support", actor=ANA)
        events = await read(chat.stream_answer((await chat.send("pay 20")).approvals[0], confirmed=False))
        assert (outcomes(events), shown(events)) == ([("pay_back", "declined")], ["That did not happen."])
        await chat.confirm((await chat.send("pay 20")).approvals[0], edit={"order": 7, "amount": 5})
    assert effects(project) == [["pay_back", 7, 5]]


async def test_words_withdraw_a_confirmation_and_never_count_as_one(project):
    with temporary_harness(shop(project).config, model=(model := ScriptedModel(calls(PAY), "Use the button."))) as h:
        chat = h.chat("support", actor=ANA)
        held = await chat.send("Refund me")
        events = await read(chat.stream("Yes, I confirm"))
        assert (outcomes(events), events[-1].result.approvals) == ([("pay_back", "withdrawn")], [])
        assert await h.approvals() == []
        with pytest.raises(NotAllowed):
            await chat.confirm(held.approvals[0])
    result, message = model.prompts[1].messages[-2:]
    assert ("withdrawn" in result.text, message.text) == (True, "Yes, I confirm")
    assert effects(project) == []


@on_both
async def test_the_chat_goes_on_while_an_approver_decides_and_the_outcome_arrives_in_it(project):
    async with shop(project).open() as harness, project.open() as console:
        chat = harness.chat("support", actor=ANA)
        held = await chat.send("refund 20")
        for text in ("Any news?", "Hello?"):
            meanwhile = await chat.send(text)
            assert (meanwhile.status, meanwhile.output) == ("done", f"You said: {text}")
            assert (meanwhile.approvals, meanwhile.pending[0].confirm) == (held.approvals, False)
        assert (await console.approval(held.approvals[0])).goal == "refund 20"
        later = asyncio.create_task(read(chat.follow(after=meanwhile.reply)))
        await console.approve(held.approvals[0], actor=BO)
        events = await later
        assert (outcomes(events), shown(events)) == ([("refund", "done")], ["That is done."])
        assert said(await chat.messages())[-2:] == [("assistant", "You said: Hello?"), ("assistant", "That is done.")]
        assert await read(chat.follow(after=events[-1].result.reply)) == []
        assert (await console.result(held.run)).status == "done"
        assert (await console.audit_verify()).ok
        assert (await console.policy_replay()).unchanged == 1
    assert effects(project) == [["refund", 7, 20]]


async def test_a_reply_that_fails_does_not_close_the_approval_that_waits(project):
    async with shop(project, calls(REFUND), {"fault": "failed"}, final("It is refunded.")).open() as harness:
        chat = harness.chat("support", actor=ANA)
        held, failed = await chat.send("Refund me"), await chat.send("Any news?")
        assert (failed.status, failed.approvals) == ("failed", held.approvals)
        assert (await harness.approve(held.approvals[0], actor=BO, resume=True)).output == "It is refunded."


async def test_an_approval_that_comes_in_the_middle_of_a_reply_loses_neither(project):
    async with shop(project).open() as harness:
        chat = harness.chat("support", actor=ANA)
        held = await chat.send("refund 20")
        stream = chat.stream("slowly 0.1")
        first = await anext(stream)
        await harness.approve(held.approvals[0], actor=BO)
        events = [first, *await read(stream)]
    assert shown(events) == ["one two three four five six", "That is done."]
    assert effects(project) == [["refund", 7, 20]]


async def test_a_call_that_already_waits_is_not_held_twice_and_its_outcome_cannot_be_imitated(project):
    model = ScriptedModel(calls(REFUND), calls(REFUND), "It still waits.", "Sorry.")
    with temporary_harness(shop(project).config, model=model) as harness:
        chat = harness.chat("support", actor=ANA)
        held = await chat.send("Refund me")
        assert (await chat.send("Do it now")).approvals == held.approvals
        await harness.reject(held.approvals[0], actor=BO, reason="on the fraud list", resume=True)
        with pytest.raises(NotAllowed) as late:
            await chat.confirm(held.approvals[0])
        assert " bo " not in str(late.value)
        messages = await chat.messages()
    mark = model.prompts[-1].messages[-1].text[:18]
    assert mark.startswith("[outcome ")
    assert mark in model.prompts[-1].messages[2].text
    assert outcomes(messages[-1].events) == [("refund", "rejected")]
    assert mark not in repr(messages)
    assert "fraud" not in repr(messages)


@pytest.mark.parametrize("approvers", ["", 'approvers = ["leads"]\n[groups]\nleads = ["ana", "bo"]'])
@pytest.mark.parametrize("asked", ["refund 20", "pay 80"])
async def test_the_actor_never_satisfies_a_review(project, asked, approvers):
    async with shop(project, more=LARGE + approvers).open() as harness:
        chat = harness.chat("support", actor=ANA)
        [card] = (await chat.send(asked)).pending
        if card.confirm:
            confirmed = await chat.confirm(card.approval)
            assert (confirmed.status, [left.confirm for left in confirmed.pending]) == ("waiting", [False])
        else:
            with pytest.raises(NotAllowed):
                await chat.confirm(card.approval)
        with pytest.raises(NotAllowed):
            await harness.approve(card.approval, actor=ANA, resume=True)
        assert (await chat.send("Well?")).approvals == [card.approval]
        assert effects(project) == []
        await harness.approve(card.approval, actor=BO, resume=True)
    assert len(effects(project)) == 1


async def test_an_edit_cannot_take_a_confirmed_call_past_a_review(project):
    async with shop(project).open() as harness:
        chat = harness.chat("support", actor=ANA)
        edited = await chat.confirm((await chat.send("pay 20")).approvals[0], edit={"order": 7, "amount": 900})
    assert (edited.status, edited.pending[0].confirm, effects(project)) == ("waiting", False, [])


async def test_the_actor_cannot_sign_off_the_answer(project):
    gate = '[gates.editor]\nkind = "human"\nfiles = ["tools.py"]'
    async with shop(project, flow='verify = ["editor"]', more=gate).open() as harness:
        chat = harness.chat("support", actor=ANA)
        held = await chat.send("a")
        assert (held.status, held.text) == ("waiting", "")
        with pytest.raises(NotAllowed):
            await harness.approve(held.approvals[0], actor=ANA)
        await harness.approve(held.approvals[0], actor=BO)
        assert shown(await read(chat.follow(after=held.reply))) == ["You said: a"]


async def test_a_confirmation_is_answered_only_in_its_own_conversation(project):
    async with shop(project).open() as harness:
        held = await harness.chat("support", actor=ANA, id="c").send("pay 20")
        for actor, id in ((BO, "c"), (ANA, "another"), (Actor("ana", "elsewhere"), "c")):
            chat = harness.chat("support", actor=actor, id=id)
            await chat.send("hello")
            with pytest.raises(InputError, match="no confirmation"):
                await chat.confirm(held.approvals[0])
    assert effects(project) == []


@pytest.mark.parametrize("messages", [["pay 20"], ["refund 20"], ["refund 20", "Any news?"]])
async def test_an_approval_that_expires_fails_its_call_and_not_the_conversation(project, messages):
    async with shop(project, flow='approval_for = "1h"').open(clock=(clock := Clock())) as harness:
        chat = harness.chat("support", actor=ANA)
        *_, last = [await chat.send(text) for text in messages]
        clock.advance("2h")
        assert await harness.approvals() == []
        events = await read(chat.follow(after=last.reply))
        assert (outcomes(events)[0][1], shown(events)) == ("expired", ["That did not happen."])
        assert ((after := await chat.send("Oh")).status, after.run) == ("done", last.run)
    assert effects(project) == []


async def test_the_chat_goes_on_while_a_call_waits_for_an_event(project):
    code = 'from checkrein import Wait\n@tool(floor="auto_approve")\ndef collect():\n    return Wait(event="collected")'
    lines = calls(call("collect")), calls(call("lookup", order=7)), final("Order 7 is fine."), final("It is collected.")
    async with shop(project, *lines, code=code, tools=["collect", "lookup"], more="").open() as harness:
        chat = harness.chat("support", actor=ANA)
        parked = await chat.send("Collect it")
        assert (parked.status, (await chat.send("And order 7?")).output) == ("waiting", "Order 7 is fine.")
        await harness.signal(parked.run, "collected", actor=BO, resume=True)
        assert said(await chat.messages())[-1] == ("assistant", "It is collected.")


@pytest.mark.parametrize("confirms", [True, False])
async def test_a_childs_confirmation_is_shown_answered_and_withdrawn_like_the_agents_own(project, confirms):
    child = '[agents.till]\nmodel = "main"\ninstructions = "Pay."\ntools = ["tools.py:pay_back"]'
    lines = (
        calls(call("ask_till", goal="Pay 20")),
        final("Over."),
        *({**one, "for": "till"} for one in (calls(PAY), final())),
    )
    async with shop(project, *lines, tools=["pay_back", "agent:till"], more=child).open() as harness:
        chat = harness.chat("support", actor=ANA)
        events = await read(chat.stream("Refund me"))
        assert kinds(events) == ["call", "approval", "end"]
        assert (events[1].call, events[1].tool, events[1].confirm) == (events[0].call, "pay_back", True)
        result = await (chat.confirm(events[1].approval) if confirms else chat.send("No, wait"))
    assert (result.status, result.output, len(effects(project))) == ("done", "Over.", confirms)


async def test_cancelling_the_run_ends_the_conversation(project):
    async with shop(project).open() as harness:
        chat = harness.chat("support", actor=ANA)
        held = await chat.send("refund 20")
        later = asyncio.create_task(read(chat.follow(after=held.reply)))
        await harness.cancel(held.run, actor=BO, reason="abusive")
        [end] = await later
        assert (end.result.status, "abusive" in end.result.reason) == ("cancelled", False)
        assert (await chat.send("Hello")).run != held.run
