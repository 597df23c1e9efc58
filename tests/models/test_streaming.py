"""Each kind of model passes its text on as it is written, and a stream that ends early is no reply."""

import asyncio
import json
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from checkrein.core.money import Tokens
from checkrein.core.prompts import Message, ModelFault, Prompt, ToolSchema
from checkrein.models import connect
from checkrein.models.action_text import AnswerText

from support.providers import KINDS, Answer, Provider

LOOKUP = ToolSchema("lookup", "Find an order.", {"type": "object", "properties": {"order": {"type": "integer"}}})


async def streamed(server, on_text):
    model = connect("main", server.config(), Path())
    try:
        return await model.send(Prompt("Help.", [Message("user", "Hello")], tools=[LOOKUP], on_text=on_text))
    finally:
        await model.close()


@pytest.mark.parametrize("kind", KINDS)
async def test_text_arrives_before_the_provider_has_finished(kind):
    seen, pieces = threading.Event(), []
    answer = Answer("Let me look.", [("lookup", {"order": 7})], pieces=["Let ", seen, "me look."])
    with Provider(kind, answer) as server:
        async with asyncio.timeout(15):
            reply = await streamed(server, lambda piece: (pieces.append(piece), piece and seen.set()))
    assert list(filter(None, pieces)) == ["Let ", "me look."]
    assert (reply.text, reply.stop, reply.tokens) == ("Let me look.", "finished", Tokens(100, 20))
    assert [(call.tool, json.loads(call.args)) for call in reply.calls] == [("lookup", {"order": 7})]


@pytest.mark.parametrize("kind", KINDS)
async def test_a_stream_that_ends_early_is_a_fault_that_may_have_been_billed(kind):
    with Provider(kind, Answer("You get 16.63 back.", ends_after=2)) as server, pytest.raises(ModelFault) as raised:
        await streamed(server, lambda _: None)
    assert (raised.value.outcome, raised.value.billed) == ("unavailable", True)


@pytest.mark.parametrize("kind", KINDS)
async def test_a_stream_that_meets_the_output_limit_is_cut_off(kind):
    with Provider(kind, Answer("You get", stop="cut_off")) as server:
        assert (await streamed(server, lambda _: None)).stop == "cut_off"


@given(st.text(), st.booleans(), st.integers(1, 9))
def test_the_answer_in_an_action_is_read_wherever_its_pieces_end(text, escaped, size):
    written, pieces = json.dumps({"answer": text}, ensure_ascii=escaped), []
    read = AnswerText(pieces.append)
    for start in range(0, len(written), size):
        read(written[start : start + size])
    assert "".join(pieces) == text


def test_a_call_in_an_action_gives_no_text():
    pieces = []
    AnswerText(pieces.append)('{"tool": "mail", "args": {"answer": "no"}}')
    assert pieces == []
