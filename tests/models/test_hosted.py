"""What is sent to each provider, and what is made of its answer."""

import gc
import json
import re
import weakref
from base64 import b64encode
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from checkrein.core.money import Tokens
from checkrein.core.prompts import Message, Prompt, ToolCall, ToolSchema
from checkrein.models.hosted import HostedModel
from checkrein.models.hosted.translate import Translator, wire_name

from support.providers import KINDS, Answer, Provider, Raw, body_of

ASK = Prompt("Be brief.", [Message("user", "Hello")])
PATHS = {"type": "object", "properties": {"paths": {"type": "array", "items": {"type": "string"}}}}
WITH_TOOL = replace(ASK, tools=[ToolSchema("files.delete", "Delete files.", PATHS)])
RISK = {
    "type": "object",
    "properties": {"risk": {"enum": ["low", "high"]}, "confidence": {"type": "number", "maximum": 1}},
    "required": ["risk", "confidence"],
}
THINKING = {
    "anthropic": [
        {"type": "thinking", "thinking": "", "signature": "c2lnbmVk"},
        {"type": "redacted_thinking", "data": "aGlkZGVu"},
    ],
    "bedrock": [
        {"reasoningContent": {"reasoningText": {"text": "", "signature": "c2lnbmVk"}}},
        {"reasoningContent": {"redactedContent": b64encode(b"aGlkZGVu").decode()}},
    ],
    "openai": [
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2lnbmVk"},
        {
            "type": "reasoning",
            "id": "rs_2",
            "summary": [{"type": "summary_text", "text": word} for word in ("one", "two")],
            "encrypted_content": "aGlkZGVu",
        },
    ],
}
every_kind = pytest.mark.parametrize("kind", KINDS)


async def exchange(kind, answer=None, prompt=ASK, **settings):
    with Provider(kind, answer or Answer("Hi")) as server:
        model = HostedModel("main", server.config(**settings), None)
        reply = await model.send(prompt)
        await model.close()
    [request] = server.requests
    return reply, request.body


def going_on(reply, text=None):
    """The next prompt, as it would be after a save and a load."""
    said = Message("model", text or reply.text, reply.calls, opaque=json.loads(json.dumps(reply.opaque)))
    results = [Message("tool", "done", answers=call) for call in reply.calls]
    return replace(WITH_TOOL, messages=[*ASK.messages, said, *results])


@every_kind
async def test_a_prompt_is_sent_with_its_output_limit_and_answered(kind):
    reply, body = await exchange(kind, max_output_tokens=77)
    assert (reply.text, reply.stop, reply.calls, reply.opaque) == ("Hi", "finished", (), None)
    sent = json.dumps(body)
    assert sent.count("Be brief.") == sent.count("Hello") == 1
    assert re.search(r'"max\w*[tT]okens": 77\b', sent)


async def test_a_long_answer_is_still_one_plain_request():
    _, body = await exchange("anthropic", max_output_tokens=60_000, timeout="10m")
    assert (body["max_tokens"], body.get("stream", False)) == (60_000, False)


@every_kind
@pytest.mark.parametrize("text", ['```json\n{"a": 1}\n```', '{"a": "x <think>y</think> é"}', ' {"a": '])
async def test_the_text_comes_back_untouched(kind, text):
    reply, _ = await exchange(kind, Answer(text), replace(ASK, schema=RISK))
    assert reply.text == text


@every_kind
@pytest.mark.parametrize("tokens", [Tokens(11, 7, 500, 30), Tokens(0, 7, 500, 0), None])
async def test_tokens_are_four_buckets_with_no_overlap_or_unknown(kind, tokens):
    tokens = tokens._replace(cache_write=0) if tokens and kind == "google" else tokens
    reply, _ = await exchange(kind, Answer("Hi", tokens=tokens))
    assert (reply.text, reply.tokens) == ("Hi", tokens)


@pytest.mark.parametrize(
    ("kind", "raw", "stop"),
    [
        *((kind, stop, stop) for kind in KINDS for stop in ("cut_off", "refused")),
        *((kind, raw, "unknown") for kind in KINDS for raw in ("went_fishing", None)),
        ("anthropic", "pause_turn", "paused"),
        ("anthropic", "model_context_window_exceeded", "cut_off"),
        ("bedrock", "model_context_window_exceeded", "cut_off"),
        ("bedrock", "content_filtered", "refused"),
        ("bedrock", "malformed_tool_use", "invalid"),
        ("google", "MALFORMED_FUNCTION_CALL", "invalid"),
        *(("openai-chat", raw, "invalid") for raw in ("MALFORMED_FUNCTION_CALL", "tool_use_failed")),
        *(("openai-chat", raw, "finished") for raw in ("eos", "eos_token")),
        ("openai", "incomplete", "cut_off"),
        ("openai", "in_progress", "unknown"),
    ],
)
async def test_only_a_known_normal_stop_is_finished_and_tokens_are_kept(kind, raw, stop):
    reply, _ = await exchange(kind, Answer("Hi", stop=raw))
    assert (reply.stop, reply.tokens) == (stop, Tokens(100, 20))


@pytest.mark.parametrize("kind", ["openai", "openai-chat"])
async def test_the_refusal_field_is_a_refusal(kind):
    body = body_of(kind, Answer("Hi"))
    if kind == "openai":
        body["output"][0]["content"] = [{"type": "refusal", "refusal": "No."}]
    else:
        body["choices"][0]["message"] |= {"content": None, "refusal": "No."}
    reply, _ = await exchange(kind, Raw(body))
    assert (reply.stop, reply.text, reply.tokens) == ("refused", "No.", Tokens(100, 20))


@every_kind
async def test_a_dotted_tool_is_renamed_for_the_provider_and_back(kind):
    calls = [("files__delete", {"paths": ["a"]}), ("invented", {})]
    reply, body = await exchange(kind, Answer(calls=calls), WITH_TOOL)
    assert '"name": "files__delete"' in json.dumps(body)
    assert [(call.tool, call.args) for call in reply.calls] == [
        ("files.delete", '{"paths": ["a"]}'),
        ("invented", "{}"),
    ]
    _, body = await exchange(kind, prompt=going_on(reply))
    assert "files.delete" not in json.dumps(body)
    assert [json.dumps(body).count(f'"{call.id}"') for call in reply.calls] == [2, 2]
    if kind in ("anthropic", "bedrock"):
        assert [message["role"] for message in body["messages"]] == ["user", "assistant", "user"]


@given(st.sets(st.text("ab._-é 1", min_size=1) | st.text("a.", min_size=60, max_size=70), min_size=2))
def test_tool_names_stay_distinct_and_acceptable(names):
    renamed = set(map(wire_name, names))
    assert len(renamed) == len(names)
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name) for name in renamed)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "google"])  # Gemini sends no arguments as text.
@pytest.mark.parametrize("stop", ["cut_off", "finished"])
async def test_broken_arguments_are_not_repaired_and_the_run_can_go_on(kind, stop):
    broken = '{"paths": ["a", "b"'
    reply, _ = await exchange(kind, Answer(calls=[("files__delete", broken)], stop=stop), WITH_TOOL)
    assert (reply.calls[0].args, reply.stop) == (broken, stop)
    after, _ = await exchange(kind, prompt=going_on(reply))
    assert after.text == "Hi"


@pytest.mark.parametrize("kind", THINKING)
async def test_signed_blocks_go_back_unchanged_and_in_order_around_scrubbed_text(kind):
    answer = Answer("It is hunter2.", [("files__delete", {"paths": ["hunter2"]})], blocks=THINKING[kind])
    reply, _ = await exchange(kind, answer, WITH_TOOL)
    assert "hunter2" not in json.dumps(reply.opaque)
    scrubbed = replace(reply, calls=(replace(reply.calls[0], args='{"paths": ["[secret]"]}'),))
    _, body = await exchange(kind, prompt=going_on(scrubbed, "It is [the secret]."))
    first, second, text, call = body["input"][1:5] if kind == "openai" else body["messages"][1]["content"]
    assert [first, second] == THINKING[kind]
    assert "It is [the secret]." in json.dumps(text)
    assert "[secret]" in json.dumps(call)
    if kind == "openai":
        assert (call["id"], body["store"]) == (f"fc_{reply.calls[0].id}", False)


async def test_a_model_that_binds_its_thinking_is_told_to_drop_what_went_stale():
    answer = Answer(calls=[("files__delete", {})], blocks=THINKING["anthropic"])
    with Provider("anthropic", answer, Answer("Hi")) as server:
        model = HostedModel("main", server.config(use="anthropic:claude-sonnet-5-5"), None)
        await model.send(going_on(await model.send(WITH_TOOL)))
        await model.close()
    first, second = server.requests
    assert "thinking" not in first.body
    assert second.body["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert "thinking-binding" in second.headers["anthropic-beta"]


async def test_text_between_signed_blocks_keeps_its_place():
    blocks = [THINKING["anthropic"][0], {"type": "text", "text": "First."}, THINKING["anthropic"][1]]
    reply, _ = await exchange("anthropic", Answer("Second.", [("files__delete", {})], blocks=blocks))
    _, body = await exchange("anthropic", prompt=going_on(reply))
    assert body["messages"][1]["content"][:4] == [*blocks, {"type": "text", "text": "Second."}]


@pytest.mark.parametrize("kind", ["bedrock", "openai", "ollama"])
async def test_signed_blocks_do_not_go_to_another_provider(kind):
    answer = Answer("Looking.", [("files__delete", {})], blocks=THINKING["anthropic"])
    reply, _ = await exchange("anthropic", answer, WITH_TOOL)
    sent = json.dumps((await exchange(kind, prompt=going_on(reply)))[1])
    assert "Looking." in sent
    assert not re.search("c2lnbmVk|aGlkZGVu", sent)


async def test_a_call_id_from_another_provider_is_made_acceptable():
    call = ToolCall("functions.delete:0", "files.delete", "{}")
    messages = [*ASK.messages, Message("model", calls=(call,)), Message("tool", "done", answers=call)]
    _, body = await exchange("anthropic", prompt=replace(WITH_TOOL, messages=messages))
    [use], [result] = (message["content"] for message in body["messages"][1:])
    assert re.fullmatch(r"[\w-]+", use["id"])
    assert result["tool_use_id"] == use["id"]


async def test_an_empty_answer_is_left_out_of_the_history():
    messages = [*ASK.messages, Message("model", " "), Message("user", "Again")]
    _, body = await exchange("anthropic", prompt=replace(ASK, messages=messages))
    assert [message["role"] for message in body["messages"]] == ["user"]


@pytest.mark.parametrize(("kind", "mark"), [("anthropic", "cache_control"), ("bedrock", "cachePoint")])
async def test_cache_points_are_set_only_with_tools(kind, mark):
    assert mark in json.dumps((await exchange(kind, prompt=WITH_TOOL))[1])
    assert mark not in json.dumps((await exchange(kind))[1])


@every_kind
async def test_a_schema_is_sent_as_native_output_and_left_as_it_was(kind):
    schema = json.loads(json.dumps(RISK))
    _, body = await exchange(kind, prompt=replace(ASK, schema=schema))
    assert ("responseJsonSchema" if kind == "google" else '"type": "json_schema"') in json.dumps(body)
    assert json.dumps(body).count("high") == 1
    assert schema == RISK


@pytest.mark.parametrize(
    "field",
    [
        {"type": "object"},
        {"type": "object", "additionalProperties": {"type": "string"}},
        {"type": "array"},
        {"$ref": "#"},
        {"$ref": "#/$defs/tree"},
        {"not": {"type": "null"}},
        {},
        True,
    ],
)
async def test_a_schema_that_providers_would_distort_is_left_to_the_instructions(field):
    tree = {"type": "object", "properties": {"child": {"$ref": "#/$defs/tree"}}}
    schema = {"type": "object", "properties": {"field": field}, "$defs": {"tree": tree}}
    reply, body = await exchange("anthropic", prompt=replace(ASK, schema=schema))
    assert (reply.text, body.get("output_config")) == ("Hi", None)


async def test_a_schema_past_the_providers_limits_is_left_to_the_instructions():
    schema = {"type": "object", "properties": {f"field{n}": {"type": "string"} for n in range(200)}}
    reply, body = await exchange("anthropic", prompt=replace(ASK, schema=schema))
    assert (reply.text, body.get("output_config")) == ("Hi", None)


async def test_a_model_without_native_output_is_asked_in_plain_text():
    reply, body = await exchange("bedrock", prompt=replace(ASK, schema=RISK), use="bedrock:acme.unheard-of")
    assert (reply.text, body.get("outputConfig")) == ("Hi", None)


def test_a_message_is_translated_once_and_not_kept_alive():
    translator, message = Translator("origin", "openai"), Message("model", "Hi")
    assert translator.history(Prompt("", [message]))[0][0] is translator.history(Prompt("", [message]))[0][0]
    alive = weakref.ref(message)
    del message
    gc.collect()
    assert alive() is None


@every_kind
async def test_a_screenshot_goes_as_an_image_with_its_result_and_parts_no_results(kind):
    png = b64encode(b"\x89PNG\r\n\x1a\nnot much of a picture").decode()
    calls = (ToolCall("call_a", "files.delete", "{}"), ToolCall("call_b", "files.delete", "{}"))
    results = [Message("tool", "A picture.", answers=calls[0], image=png), Message("tool", "Text.", answers=calls[1])]
    prompt = replace(WITH_TOOL, messages=[*ASK.messages, Message("model", "", calls), *results])
    _, body = await exchange(kind, prompt=prompt)
    sent = json.dumps(body)
    forms = {"anthropic": f'"data": "{png}"', "bedrock": f'"bytes": "{png}"', "google": f'"data": "{png}"'}
    assert forms.get(kind, f'"data:image/png;base64,{png}"') in sent
    assert (sent.count(png), sent.count("A picture."), sent.count("Text.")) == (1, 1, 1)
    if kind in ("openai-chat", "ollama"):
        # These take images only from the user, and only after all of a turn's results.
        assert [message["role"] for message in body["messages"]][-4:] == ["assistant", "tool", "tool", "user"]
