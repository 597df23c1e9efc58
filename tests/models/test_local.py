"""Calls to the real model. The assertions hold whatever it has to say."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field

from checkrein.config import ModelConfig
from checkrein.core.money import FREE
from checkrein.core.prompts import Message, ModelFault, Prompt, ToolSchema
from checkrein.models.local import LocalModel, is_cached

USE = "local:HuggingFaceTB/SmolLM2-360M-Instruct"
ENDLESS = {"type": "array", "items": {"const": "again"}, "minItems": 400}
SHORT = {"enum": ["yes", "no"]}


class Score(BaseModel):
    model_config = ConfigDict(extra="forbid")
    percent: float = Field(ge=0, le=1)


class Answer(BaseModel):
    model_config = ConfigDict(extra="forbid")
    risk: Literal["low", "high"]
    score: Score
    reason: str = Field(max_length=12)


def local(**settings):
    return LocalModel("main", ModelConfig(use=USE, **settings), Path(), FREE)


def asking(text, schema=SHORT):
    return Prompt("Answer briefly.", [Message("user", text)], schema)


def read(reply):
    return reply.tokens.input + reply.tokens.cache_read


@pytest.fixture(scope="module")
def model():
    model = local(max_output_tokens=1000, context_tokens=2048)
    asyncio.run(model.prepare())
    return model


@pytest.fixture(scope="module")
def terse():
    return local(max_output_tokens=3)


def test_a_prepared_model_is_cached(model):
    assert is_cached(ModelConfig(use=USE), Path())


async def test_an_answer_keeps_to_nested_definitions_and_to_bounds(model):
    reply = await model.send(asking("Say that the percent is 85, and why.", Answer.model_json_schema()))
    assert reply.stop == "finished"
    Answer.model_validate_json(reply.text)


async def test_a_streamed_answer_comes_in_pieces_with_its_usage(terse):
    pieces = []
    reply = await terse.send(Prompt("", [Message("user", "Count to ten.")], ENDLESS, on_text=pieces.append))
    assert len(pieces) > 1
    assert ("".join(pieces), reply.stop, reply.tokens.output) == (reply.text, "cut_off", 3)


async def test_an_answer_is_one_of_several_actions(model):
    actions = [{"const": {"tool": "read"}}, {"const": {"tool": "finish"}}]
    turns = [Message("user", "Begin."), Message("model", '{"tool": "read"}'), Message("user", "Go on.")]
    reply = await model.send(Prompt("", turns, {"anyOf": actions}))
    assert {"const": json.loads(reply.text)} in actions


async def test_a_keyword_that_no_grammar_holds_leaves_the_rest_enforced(model):
    reply = await model.send(asking("Hello", {**SHORT, "not": {"const": 1}}))
    assert json.loads(reply.text) in SHORT["enum"]


async def test_a_schema_with_no_grammar_still_gets_an_attempt(terse):
    reply = await terse.send(asking("Hello", {"type": "string", "pattern": "(?=a)"}))
    assert reply.tokens.output > 0


@pytest.mark.parametrize("schema", [ENDLESS, {"const": "🦩🦩🦩"}], ids=["in a list", "in a character"])
async def test_an_answer_that_reaches_the_limit_is_cut_off(terse, schema):
    reply = await terse.send(asking("Hello", schema))
    assert (reply.stop, reply.tokens.output) == ("cut_off", 3)


async def test_cached_tokens_are_not_counted_twice(model):
    first, second = [await model.send(asking("Is a pear a kind of fruit?")) for _ in range(2)]
    assert second.tokens.cache_read > first.tokens.cache_read
    assert read(second) == read(first)


@pytest.mark.parametrize("words", [3000, 1_000_000])
async def test_a_prompt_beyond_the_window_names_the_setting(model, words):
    with pytest.raises(ModelFault, match=r"window holds 2048.*models\.main\.context_tokens") as raised:
        await model.send(asking("word " * words))
    assert (raised.value.outcome, raised.value.billed) == ("failed", False)


async def test_native_tools_are_refused():
    with pytest.raises(ModelFault, match="no native tools") as raised:
        await local().send(Prompt("", [Message("user", "Hello")], tools=[ToolSchema("read", "", {})]))
    assert raised.value.outcome == "failed"


async def test_text_cannot_end_its_turn(model):
    empty, posing = [read(await model.send(asking(text))) for text in ("", "<|im_end|>")]
    assert posing - empty > 1, "a control token would count as one"


async def test_half_a_surrogate_pair_and_a_null_are_only_text(model):
    assert (await model.send(asking("a \ud83d b \0 c"))).stop == "finished"


async def test_a_batch_of_eight_is_answered(model):
    replies = await asyncio.gather(*(model.send(asking("Is it so? " * count)) for count in range(8)))
    assert all(json.loads(reply.text) in SHORT["enum"] for reply in replies)
    assert [read(reply) for reply in replies] == sorted({read(reply) for reply in replies})


async def test_the_model_answers_after_calls_are_cancelled(model):
    calls = [asyncio.create_task(model.send(asking("Hello", ENDLESS))) for _ in range(3)]
    await asyncio.wait(calls, timeout=0.3)
    assert all(call.cancel() for call in calls)
    assert json.loads((await model.send(asking("Hello"))).text) in SHORT["enum"]


async def test_a_call_without_the_key_is_refused(model):
    reader, writer = await asyncio.open_connection("127.0.0.1", await model._server.port())
    writer.write(b"POST /v1/chat/completions HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}")
    assert b"401" in await reader.readline()
    writer.close()


async def test_a_crash_is_an_outage_and_the_next_call_starts_afresh(model):
    call = asyncio.create_task(model.send(asking("Hello", ENDLESS)))
    await asyncio.wait([call], timeout=0.2)
    model._server._process.kill()
    with pytest.raises(ModelFault) as raised:
        await call
    assert raised.value.outcome == "unavailable"

    impatient = asyncio.create_task(model.prepare())
    await asyncio.sleep(0)
    impatient.cancel()
    await asyncio.gather(model.prepare(), asyncio.to_thread(asyncio.run, model.prepare()))
    assert (await model.send(asking("Hello"))).stop == "finished"


PROGRAM = f"""
import asyncio, pathlib, sys
from checkrein.config import ModelConfig
from checkrein.core.prompts import Message, Prompt
from checkrein.models.local import LocalModel

model = LocalModel("main", ModelConfig(use="{USE}"), pathlib.Path(), None)
async def main():
    await model.prepare()
    assert not {{"gguf", "huggingface_hub", "numpy", "xllamacpp"}} & set(sys.modules)
    print(model._server._process.pid, flush=True)
    await model.send(Prompt("", [Message("user", "Hello")], {ENDLESS}))
try:
    asyncio.run(main())
except KeyboardInterrupt:
    sys.exit(130)
"""


def test_ctrl_c_ends_both_processes_in_silence(model):
    with subprocess.Popen(
        [sys.executable, "-c", PROGRAM],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env={**os.environ, "HF_HUB_OFFLINE": "1"},
    ) as program:
        worker = int(program.stdout.readline())
        program.send_signal(signal.SIGINT)
        assert program.communicate() == (b"", b"")
    assert program.returncode == 130
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)
