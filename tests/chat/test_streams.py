"""What a stream shows, when it shows it, and what becomes of a reply whose reader has gone."""

import asyncio
import threading
from base64 import b64encode
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from checkrein import Actor
from checkrein.core.secrets import Secrets
from checkrein.kernel.live import TextFilter

from support.agents import call, calls, effects, final
from support.chats import kinds, read, said, shop, shown
from support.projects import ANA, BO
from support.providers import Answer, Provider

KEY = "sk-live-9f8e7d6c5b4a"
GATE = '[gates.polite]\nkind = "python"\ncheck = "tools.py:polite"\n'
POLITE = 'def polite(evidence):\n    return ["It is rude."] if "Go away" in evidence.answer else []'


def hosted(project, server, **settings):
    shop(project, model=f'base_url = "{server.url}"\nretries = 1\nprice = {{ input = 2, output = 8 }}', **settings)
    project.config.write_text(project.config.read_text().replace("scripted:tools.py:model", server.use))
    return project


def texts(events):
    return [event.text for event in events if event.type == "text"]


async def test_a_reply_is_one_sequence_of_text_calls_results_approvals_and_its_end(project):
    lines = calls(call("lookup", order=7), text="Let me look."), calls(call("pay_back", order=7, amount=80), text="OK?")
    async with shop(project, *lines).open() as harness:
        events = await read(harness.chat("support", actor=ANA, id="c").stream("Refund order 7"))
        detailed = await read(harness.chat("support", actor=ANA, id="c", details=True).follow())
    assert kinds(events) == kinds(detailed) == ["text", "call", "result", "text", "call", "approval", "end"]
    assert shown(events) == ["Let me look.", "OK?"]
    for private in ("ana@shop.example", "fraud list"):
        assert private not in repr([event.to_json() for event in events])
        assert private in repr([event.to_json() for event in detailed])


@pytest.mark.parametrize(("flow", "pieces"), [("stream = true", 6), ("", 1)])
async def test_text_comes_in_pieces_only_where_the_agent_and_its_manifest_say_so(project, flow, pieces):
    async with shop(project, flow=flow).open() as harness:
        events = await read(harness.chat("support", actor=ANA).stream("slowly 0.02"))
        assert (await harness.manifest("support")).get("chat") == (
            {"stream": True, "idle_for": "30d"} if flow else None
        )
    assert (len(texts(events)), "".join(texts(events))) == (pieces, "one two three four five six")


async def test_a_secret_that_is_split_across_chunks_is_never_shown(project, monkeypatch):
    monkeypatch.setenv("PAY_KEY", KEY)
    seen = threading.Event()
    answer = Answer(f"It is {KEY}, sk-l", pieces=["It is sk-", seen, "live-9f8e", "7d6c5b4a", ", sk-l"])
    with Provider("openai-chat", answer) as server:
        async with hosted(project, server, more='[secrets]\npay = { env = "PAY_KEY" }').open() as harness:
            stream = harness.chat("support", actor=ANA).stream("The key?")
            first = await anext(stream)
            seen.set()
            events = [first, *await read(stream)]
    assert (first.text, "".join(texts(events))) == ("It is ", "It is [secret:pay], sk-l")


@given(
    st.lists(st.sampled_from(["abab", "ab", "a", "abc", " ", KEY, KEY[:9], b64encode(KEY.encode()).decode()])),
    st.data(),
)
def test_however_a_text_is_split_what_is_shown_is_the_start_of_its_scrubbed_form(words, data):
    secrets = Secrets({"a": "A", "b": "B", "c": "C"}, {"A": KEY, "B": "abab", "C": "ababc"})
    text, pieces = "x" + "".join(words) + ".", []
    cuts = sorted(data.draw(st.sets(st.integers(0, len(text)))))
    write = TextFilter(secrets, pieces.append)
    for start, end in zip([0, *cuts], [*cuts, None], strict=True):
        write(text[start:end])
        assert secrets.scrub(text).startswith("".join(pieces))
    assert "".join(pieces) == secrets.scrub(text)


@pytest.mark.parametrize("tag", ["think", "thinking"])
def test_thinking_is_not_shown(tag):
    pieces = []
    write = TextFilter(Secrets({}, {}), pieces.append)
    for letter in f"\n<{tag}>They may be lying.</{tag}>\n\nHello <b>":
        write(letter)
    assert "".join(pieces) == "Hello <b>"


async def test_an_answer_is_held_until_its_blocking_gate_passes(project):
    lines = final("Go away now.", pace=0.02), final("How can I help?"), final("Go away."), final("Go away!")
    flow = 'stream = true\nverify = ["polite"]\nlimits.verify_attempts = 2'
    async with shop(project, *lines, flow=flow, more=GATE, code=POLITE).open() as harness:
        chat = harness.chat("support", actor=ANA)
        passed, failed = await read(chat.stream("Hello")), await read(chat.stream("Hello?"))
        assert (texts(passed), passed[-1].result.verified) == (["How can I help?"], True)
        assert (texts(failed), failed[-1].result.status) == ([], "unverified")
        assert "Go away" not in repr([passed, failed, await chat.messages()])


async def test_text_that_is_cut_off_is_withdrawn(project):
    async with shop(project, final("You get 99", stop="cut_off", pace=0.02), final("You get 9.")).open() as harness:
        chat = harness.chat("support", actor=ANA)
        events = await read(chat.stream("How much?"))
        assert said(await chat.messages())[-1] == ("assistant", "You get 9.")
    assert ("".join(texts(events)), shown(events)) == ("You get 99You get 9.", ["You get 9."])


async def test_a_stream_that_ends_early_is_no_answer_and_costs_its_worst_case(project):
    seen = threading.Event()
    broken = Answer("You get 99 back.", [("refund", {"order": 7})], pieces=["You get 99", seen, "."], ends_after=2)
    with Provider("openai-chat", broken, Answer("Nothing.")) as server:
        async with hosted(project, server).open() as harness:
            stream = harness.chat("support", actor=ANA).stream("How much?")
            first = await anext(stream)
            seen.set()
            events = [first, *await read(stream)]
            receipts = await harness.receipts(events[-1].result.run)
    asked, answered = (next(one for one in receipts if one["kind"] == kind) for kind in ("asked", "answered"))
    assert (first.text, shown(events)) == ("You get 99", ["Nothing."])
    assert answered["outcome"] == "unavailable"
    assert Decimal(answered["cost_usd"]) == Decimal(asked["reserved_usd"]) > 0


@pytest.mark.parametrize("kind", ["anthropic", "bedrock", "openai", "openai-chat"])
async def test_a_provider_takes_a_history_with_a_withdrawn_call_a_deferred_one_and_its_outcome(project, kind):
    pay, refund = (Answer("OK?", [(tool, {"order": 7, "amount": 20})]) for tool in ("pay_back", "refund"))
    with Provider(kind, pay, refund, Answer("Not yet."), Answer("It is refunded.")) as server:
        async with hosted(project, server).open() as harness:
            chat = harness.chat("support", actor=ANA, history=[{"role": "assistant", "content": "Welcome."}])
            *_, last = [await chat.send(text) for text in ("Pay me", "No, refund me", "Any news?")]
            await harness.approve(last.approvals[0], actor=BO)
            assert (last.text, shown(await read(chat.follow(last.reply)))) == ("Not yet.", ["It is refunded."])


async def test_a_reader_that_goes_loses_nothing_and_picks_the_reply_up(project):
    async with shop(project).open() as harness, project.open() as other:
        stream = harness.chat("support", actor=ANA, id="c").stream("slowly 0.05")
        await anext(stream)
        await stream.aclose()
        here, there = await asyncio.gather(
            *(read(h.chat("support", actor=ANA, id="c").follow()) for h in (harness, other))
        )
    assert shown(here) == shown(there) == ["one two three four five six"]
    assert (len(texts(here)) > 1, here[-1].result.steps) == (True, 1)


async def test_a_reply_whose_process_stopped_is_finished_by_whoever_follows_it(project):
    async with shop(project).open() as harness:
        stream = harness.chat("support", actor=ANA, id="c").stream("slowly 0.05", key="m-1")
        await anext(stream)
        await stream.aclose()
    async with project.open() as harness:
        again = await harness.chat("support", actor=ANA, id="c").send("slowly 0.05", key="m-1")
    assert (again.status, again.text, again.reply) == ("done", "one two three four five six", 1)


@pytest.mark.parametrize("elsewhere", [False, True])
async def test_stopping_ends_the_reply_and_keeps_the_conversation_and_what_waits(project, elsewhere):
    async with shop(project).open() as harness, project.open() as other:
        chat = harness.chat("support", actor=ANA, id="c")
        held = await chat.send("refund 20")
        assert await chat.stop() is None
        stream = chat.stream("slowly 60")
        first, rest = await anext(stream), asyncio.create_task(read(stream))
        stopped = await (other if elsewhere else harness).chat("support", actor=ANA, id="c").stop()
        assert (stopped.status, stopped.cause, shown([first, *await rest])) == ("cancelled", "stopped", [])
        assert (await chat.send("Go on")).output == "You said: Go on"
        await harness.approve(held.approvals[0], actor=BO, resume=True)
    assert effects(project) == [["refund", 7, 20]]


async def test_many_streams_at_once_are_neither_lost_nor_mixed(project):
    async with shop(project).open() as harness:
        chats = [harness.chat("support", actor=Actor(f"person-{number}"), id="c") for number in range(200)]
        streams = await asyncio.gather(*(read(chat.stream(f"I am {n} of many")) for n, chat in enumerate(chats)))
    assert [shown(events) for events in streams] == [[f"You said: I am {number} of many"] for number in range(200)]


def test_blocking_code_can_stream(project):
    harness = shop(project).load()
    events = list(harness.chat("support", actor=ANA).stream_sync("slowly 0.01"))
    harness.close_sync()
    assert (shown(events), events[-1].result.status) == (["one two three four five six"], "done")


async def test_what_a_rule_looked_up_is_not_in_the_stream_even_with_details(project):
    code = "def risk_of(order: int) -> str:\n    return 'chargeback-7731'"
    rule = """
        [lookups.risk]
        on = "pay_back"
        get = "tools.py:risk_of"
        [[rules]]
        id = "risky"
        on = "pay_back"
        when = 'lookups.risk != ""'
        then = "human_review"
        reason = "It has {lookups.risk}."
    """
    async with shop(project, code=code, more=rule).open() as harness:
        chat = harness.chat("support", actor=ANA, details=True)
        events = await read(chat.stream("pay 20"))
        assert "chargeback-7731" in repr(await harness.approval(events[-1].result.approvals[0]))
        assert "chargeback-7731" not in repr([events, await chat.confirm(events[-2].approval)])
