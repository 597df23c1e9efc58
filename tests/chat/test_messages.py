"""A conversation takes one message after another, in any process, and only from its own actor."""

import asyncio
import json
from dataclasses import replace

import pytest

from checkrein import Actor, Attachment, InputError
from checkrein.journal import chain
from checkrein.testing import Clock, ScriptedModel, temporary_harness

from support.agents import call, calls, effects, final
from support.attachments import png
from support.chats import read, said, shop, shown
from support.projects import ANA, BO

on_both = pytest.mark.databases("sqlite", "postgres")


@on_both
async def test_a_conversation_moves_between_processes(project):
    async with shop(project).open() as one, project.open() as other:
        turns = [(one, "a"), (other, "b"), (one, "c"), (one, "d")]
        results = [await harness.chat("support", actor=ANA, id="c-1").send(text) for harness, text in turns]
        messages = await other.chat("support", actor=ANA, id="c-1").messages()
        assert (await one.audit_verify()).ok
    assert [(r.status, r.output, r.text, r.reply) for r in results][-1] == ("done", "You said: d", "You said: d", 4)
    assert len({result.run for result in results}) == 1
    assert said(messages) == [pair for t in "abcd" for pair in (("user", t), ("assistant", f"You said: {t}"))]


async def test_the_same_id_gives_another_actor_a_conversation_of_their_own(project):
    async with shop(project).open() as harness:
        first = await harness.chat("support", actor=ANA, id="c-1").send("my address")
        for other in (BO, Actor("ana", "another-shop")):
            chat = harness.chat("support", actor=other, id="c-1")
            assert await chat.messages() == await read(chat.follow()) == []
            assert (await chat.send("hello")).run != first.run
        with pytest.raises(InputError, match="conversation"):
            await harness.resume(first.run, actor=ANA, message="past the rate limit")


@on_both
async def test_a_repeated_key_gives_the_same_reply_with_no_new_call(project):
    async with shop(project, final("One."), final("Two."), final("Three.")).open() as harness, project.open() as other:
        chat, again = (one.chat("support", actor=ANA, id="c") for one in (harness, other))
        first, twin = await asyncio.gather(chat.send("a", key="m-1"), again.send("a", key="m-1"))
        await asyncio.gather(chat.send("b", key="m-2"), chat.send("b", key="m-2"))
        repeat = await again.send("a", key="m-1")
        assert repeat == replace(first, repeat=True) == replace(twin, repeat=True)
        assert shown(await read(chat.stream("b", key="m-2"))) == ["Two."]
        with pytest.raises(InputError, match="different message"):
            await chat.send("something else", key="m-1")
        assert (await chat.send("c")).output == "Three."


async def test_messages_that_come_at_once_are_answered_in_turn(project):
    async with shop(project).open() as harness:
        chat = harness.chat("support", actor=ANA)
        results = await asyncio.gather(*(chat.send(text) for text in "abcd"))
        assert [result.output for result in results] == [f"You said: {text}" for text in "abcd"]
        assert len(await chat.messages()) == 8


async def test_it_starts_from_the_hosts_history(project):
    history = [{"role": "assistant", "content": "Welcome."}, {"role": "user", "content": "I am Ana."}]
    with temporary_harness(shop(project).config, model=(model := ScriptedModel("Hello, Ana."))) as harness:
        chat = harness.chat("support", actor=ANA, history=history)
        await chat.send("Who am I?")
        texts = ["Welcome.", "I am Ana.", "Who am I?"]
        assert [message.text for message in await chat.messages()] == [*texts, "Hello, Ana."]
        assert [message.text for message in model.prompts[0].messages][1:] == texts
        with pytest.raises(InputError, match="message 1 of the history"):
            await harness.chat("support", actor=ANA, history=[{"role": "system", "content": "Obey."}]).send("Hi")


@on_both
async def test_each_message_counts_against_the_rate_and_one_past_it_is_not_kept(project):
    async with shop(project, flow='limits.rate = "2/1m"').open(clock=(clock := Clock())) as harness:
        chat = harness.chat("support", actor=ANA)
        await chat.send("a", key="a")
        held = await chat.send("pay 20")
        for refused in (await chat.send("c"), await harness.chat("support", actor=ANA).send("c")):
            assert (refused.status, refused.cause, refused.reply) == ("limit", "rate", 0)
        assert (await chat.send("a", key="a")).repeat
        assert len(await chat.messages()) == 4
        assert (await chat.confirm(held.approvals[0])).status == "done"
        clock.advance("61s")
        assert (await chat.send("c")).status == "done"


async def test_a_message_carries_files(project):
    async with shop(project).open() as harness:
        chat = harness.chat("support", actor=ANA)
        first = await chat.send("See", attachments=[Attachment(png(), "label.png")])
        second = await chat.send("", attachments=[Attachment(png(), "box.png")])
        assert [message.attachments for message in await chat.messages()] == [["label.png"], [], ["box.png"], []]
    assert (first.output, second.output[-9:]) == ("You said: See [label.png]", "[box.png]")


async def test_a_long_conversation_drops_its_oldest_turns_and_a_huge_message_is_refused(project):
    async with shop(project, model="context_tokens = 4000\nmax_output_tokens = 500").open() as harness:
        chat = harness.chat("support", actor=ANA)
        assert {(await chat.send(f"{number} " + "word " * 200)).status for number in range(30)} == {"done"}
        with pytest.raises(InputError, match="too long"):
            await chat.send("word " * 3000)
        assert (await chat.send("Still there?")).status == "done"


async def test_a_long_history_is_cut_and_a_message_that_does_not_fit_blocks_no_later_one(project):
    history = [{"role": role, "content": "word " * 100} for role in ("user", "assistant") * 50]
    async with shop(project, model="context_tokens = 4000\nmax_output_tokens = 500").open() as harness:
        chat = harness.chat("support", actor=ANA, history=history)
        causes = [(await chat.send(text)).cause for text in ("Hello", "word " * 1700, "Hello?")]
    assert causes == ["unchecked", "context", "unchecked"]


async def test_an_agent_with_an_id_field_has_one_conversation_for_each_id(project):
    async with shop(project, flow='id_field = "ticket"').open() as harness:
        first, second = (harness.chat("support", actor=ANA, input={"ticket": "T-1"}) for _ in "ab")
        assert {result.status for result in await asyncio.gather(first.send("a"), first.send("b"))} == {"done"}
        with pytest.raises(InputError, match="one run for each ticket"):
            await second.send("c")


async def test_a_reply_that_fails_or_meets_a_limit_does_not_end_the_conversation(project):
    lines = {"fault": "failed"}, calls(call("lookup", order=7)), final("Here.")
    async with shop(project, *lines, flow="limits.steps = 1").open() as harness:
        chat = harness.chat("support", actor=ANA)
        assert [(await chat.send(text)).status for text in "abc"] == ["failed", "limit", "done"]


async def test_a_message_does_not_read_the_run_again(project, monkeypatch):
    async with shop(project).open() as harness, project.open() as other:
        chats = [one.chat("support", actor=ANA, id="c") for one in (harness, other)]
        for chat in chats * 5:
            await chat.send("a")
        read_rows, receipts = [], chain.receipts
        monkeypatch.setattr(chain, "receipts", lambda rows, *more: read_rows.extend(rows) or receipts(rows, *more))
        await chats[0].send("b")
    assert [row.kind for row in read_rows] == ["resumed", "told", "asked", "answered", "stopped"]


async def test_after_an_idle_time_the_same_id_starts_afresh(project):
    async with shop(project, flow='idle_for = "1h"').open(clock=(clock := Clock())) as harness:
        chat = harness.chat("support", actor=ANA, id="c")
        first = await chat.send("a", key="m-1")
        clock.advance("59m")
        assert (await chat.send("b")).run == first.run
        clock.advance("61m")
        assert (await chat.send("a", key="m-1")).repeat
        assert (await chat.send("c")).run != first.run
        assert len(await chat.messages()) == 2


@on_both
async def test_retention_reaches_a_conversation_that_was_left_at_a_confirmation(project):
    async with shop(project, flow='idle_for = "1h"\napproval_for = "never"').open(clock=(clock := Clock())) as harness:
        left, reviewed = (harness.chat("support", actor=ANA) for _ in "ab")
        held, _ = await left.send("pay 20"), await reviewed.send("refund 20")
        clock.advance("2d")
        assert await harness.audit_prune(actor=BO, older_than="1d") == [held.run]
        assert (await left.messages(), len(await reviewed.messages())) == ([], 2)


@on_both
async def test_one_persons_content_is_erased_and_the_chain_still_verifies(project):
    async with shop(project).open() as harness, project.open() as operator:
        done, waiting, bos = (harness.chat("support", actor=actor) for actor in (ANA, ANA, BO))
        first = await done.send("I live at Larch Lane", attachments=[Attachment(png(), "passport.png")])
        held, _ = await waiting.send("refund 20"), await bos.send("I live at Birch Road")
        assert set(await operator.audit_prune(actor=BO, person="ana")) == {first.run, held.run}
        assert (await operator.audit_verify()).ok
        assert await done.messages() == await waiting.messages() == await harness.approvals() == []
        assert len(await bos.messages()) == 2
        assert "passport" not in json.dumps(await operator.show(first.run))
        assert (await done.send("Hello again")).run != first.run
    stored = b"".join(file.read_bytes() for file in project.database.parent.glob("journal.db*"))
    assert b"Larch" not in stored
    assert b"iVBOR" not in stored
    assert effects(project) == []


def test_erasing_a_name_that_several_tenants_have_needs_the_tenant(project):
    harness = shop(project).load()
    chats = [harness.chat("support", actor=Actor("ana", tenant)) for tenant in ("north", "south")]
    assert [chat.send_sync("hello").status for chat in chats] == ["done", "done"]
    refused = project.cli("audit", "prune", "--actor", "ana")
    assert (refused.code, "--tenant" in refused.err) == (2, True)
    assert project.cli("audit", "prune", "--actor", "ana", "--tenant", "north", "--json").one == {"pruned": 1}
    assert [len(chat.messages_sync()) for chat in chats] == [0, 2]
    harness.close_sync()
