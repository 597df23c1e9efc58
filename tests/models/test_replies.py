"""What real models and servers write, and what a strict provider is then sent."""

import json
from dataclasses import replace

import pytest

from checkrein import ModelConfig
from checkrein.core.money import Tokens
from checkrein.core.prompts import Message, Prompt, ToolSchema
from checkrein.models.hosted import HostedModel
from checkrein.testing import Clock

from support.agents import call, calls, effects, final
from support.projects import ANA, answer
from support.providers import KINDS, Answer, Failure, Provider, Raw, body_of
from support.rigs import Rig
from support.served import PRICE, decide, run, served

GOOD, DONE, LOOK = json.dumps(answer()), Answer("Done."), Answer(calls=[("lookup", {"order": 7})])
ASK = Prompt("Be brief.", [Message("user", "Hello")])
every_kind = pytest.mark.parametrize("kind", KINDS)


async def exchange(kind, reply, prompt=ASK, model=None, **settings):
    with Provider(kind, reply, model=model) as server:
        hosted = HostedModel("main", server.config(**settings), None)
        try:
            return await hosted.send(prompt), server.requests[0].body
        finally:
            await hosted.close()


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize(("completion", "reasoning"), [(10, 900), (10, None), (610, 300), (910, 900)])
async def test_reasoning_that_is_only_in_the_total_is_charged(monkeypatch, completion, reasoning, streams):
    usage = {"prompt_tokens": 20, "completion_tokens": completion, "total_tokens": 930}
    usage |= {"completion_tokens_details": {"reasoning_tokens": reasoning}} if reasoning else {}
    monkeypatch.setattr("support.providers._openai_usage", lambda *_: usage)
    reply, _ = await exchange("openai-chat", DONE, replace(ASK, on_text=len if streams else None))
    assert reply.tokens == Tokens(20, 910)


@pytest.mark.parametrize(
    "form",
    [
        "<think>Fine.</think>%s",
        '\n<think>\nPerhaps {"risk": "high"}?\n</think>\n\n```json\n%s\n```',
        "The template opened the tag.\n</think>\n\n%s",
        "~~~json\n%s\n~~~",
        'Here:\r\n  ```` json title="answer"\r\n%s\r\n  `````',
    ],
)
async def test_an_answer_is_read_after_thinking_and_from_any_fence(project, form):
    project.decision({"text": form % GOOD})
    assert (await decide(project)).recommended == "auto_approve"


@pytest.mark.parametrize("form", ["<think>%s", "```json\n%s\n~~~", "````\n%s\n```", '```{"risk": "high"}\n%s\n```'])
async def test_unfinished_thinking_and_fences_that_do_not_match_are_no_answer(project, form):
    project.decision(*[{"text": form % GOOD}] * 2)
    assert (await decide(project)).recommended is None


@pytest.mark.parametrize(
    ("text", "output"),
    [
        ("<think>Hm.</think>\nIt is 7.", "It is 7."),
        ("Use <think>x</think> tags.",) * 2,
        ("Half \ud83d.", "Half \ufffd."),
    ],
)
def test_an_agents_answer_is_its_text_without_the_thinking(project, text, output):
    assert Rig(project, text).run().output == output


@pytest.mark.parametrize(
    "first",
    [
        Answer("I will mail her.", stop="tool_calls"),
        Answer('{"name": "send_mail", "arguments": {"to": "ana"}}'),
        Answer('```json\n[{"type": "function", "function": {"name": "send_mail", "arguments": "{}"}}]\n```'),
        Answer("<tool_call>\n<function=send_mail>"),
        Answer(stop="MALFORMED_FUNCTION_CALL"),
        Failure(400, "Failed to call a function.", "tool_use_failed"),
    ],
)
async def test_a_call_that_did_not_come_through_is_no_final_answer(project, first):
    with served(project, "openai-chat", first, DONE) as server:
        result = await run(project)
    assert (result.output, effects(project)) == ("Done.", [])
    assert "nothing was run" in server.requests[1].body["messages"][-1]["content"]


async def test_an_unknown_stop_reason_is_quoted(project):
    with served(project, "openai-chat", Answer("Hi", stop="went_fishing")):
        assert '"went_fishing"' in (await run(project)).reason


@pytest.mark.parametrize("kind", ["openai-chat", "anthropic"])
@pytest.mark.parametrize("id", ["", "call_0"])
async def test_calls_with_empty_or_repeated_ids_each_get_their_own(project, kind, id):
    body = body_of(kind, Answer(calls=[("lookup", {"order": 7}), ("lookup", {"order": 8})]))
    for one in body.get("content") or body["choices"][0]["message"]["tool_calls"]:
        one["id"] = id
    with served(project, kind, Raw(body), Raw(body), DONE) as server:
        assert ((await run(project)).status, server.refused) == ("done", [])


@pytest.mark.parametrize("kind", ["anthropic", "openai", "openai-chat", "google"])
async def test_an_error_in_a_success_is_that_error_and_the_run_can_be_resumed(project, kind):
    busy = Raw({"error": {"code": 503, "message": "busy"}})
    with served(project, kind, LOOK, busy, busy, busy, DONE, model=PRICE) as server:
        result = await run(project, clock=Clock())
        assert (result.status, result.cause, len(server.requests)) == ("failed", "unavailable", 4)
        assert "HTTP 503: busy" in result.reason
        async with project.open() as harness:
            result = await harness.resume(result.run, actor=ANA)
            [resumed] = [event for event in await harness.receipts(result.run) if event["kind"] == "resumed"]
    assert (result.output, len(result.history), resumed["actor"]) == ("Done.", 1, "ana")


async def test_an_empty_account_is_not_retried(project):
    with served(
        project, "openai", Failure(429, "You exceeded your current quota.", "insufficient_quota"), DONE
    ) as server:
        result = await run(project)
        assert (result.status, result.cause, len(server.requests)) == ("failed", "quota", 1)
        async with project.open() as harness:
            assert (await harness.resume(result.run, actor=ANA)).status == "done"


@every_kind
async def test_a_tools_schema_is_loosened_for_the_provider(kind):
    pair = {"type": "array", "prefixItems": [{"type": "integer"}] * 2}
    by_id = {"properties": {"id": {"type": "integer"}, "at": pair}, "required": ["id", "at"]}
    by_name = {"properties": {"anyOf": {"type": "string"}, "at": pair}, "required": ["anyOf", "at"]}
    schema = {"anyOf": [{"$ref": "#/$defs/by_id"}, by_name], "$defs": {"by_id": by_id}}
    before = json.dumps(schema)
    _, body = await exchange(kind, DONE, replace(ASK, tools=[ToolSchema("find", "Finds.", schema)]))
    assert all(part in json.dumps(body) for part in ('"id"', '"anyOf": {"type": "string"}', '"required": ["at"]'))
    assert json.dumps(schema) == before


@every_kind
async def test_a_contract_with_bounds_is_sent_in_a_form_that_the_provider_takes(kind):
    fields = {
        "tags": {"type": "array", "items": {"type": "string", "maxLength": 9}, "uniqueItems": True, "minItems": 2},
        "minimum": {"type": ["number", "null"], "minimum": 0},
        "count": {"anyOf": [{"type": "integer", "maximum": 5}, {"type": "null"}]},
    }
    reply, _ = await exchange(kind, DONE, replace(ASK, schema={"type": "object", "properties": fields}))
    assert reply.text == "Done."


@pytest.mark.parametrize(
    ("kind", "block"),
    [
        ("anthropic", {"type": "thinking", "thinking": "", "signature": "c2ln"}),
        ("bedrock", {"reasoningContent": {"reasoningText": {"text": "", "signature": "c2ln"}}}),
    ],
)
async def test_no_block_of_white_space_is_sent(project, kind, block):
    code = "@tool(read_only=True)\ndef blank() -> str:\n    return ' '\n"
    with served(project, kind, Answer("\n\n", [("blank", {})], blocks=[block]), DONE, tools=["blank"], code=code):
        assert (await run(project)).status == "done"


@pytest.mark.parametrize("kind", ["anthropic", "bedrock"])
async def test_thinking_that_is_bound_to_a_history_survives_until_that_is_folded(project, kind):
    def thinks(part):
        block = {"type": "thinking", "thinking": "Hm.", "signature": f"c2ln{part}"}
        block = (
            {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": f"c2ln{part}"}}}
            if kind == "bedrock"
            else block
        )
        return Answer(calls=[("story", {"part": part})], blocks=[block])

    code = "@tool(read_only=True)\ndef story(part: int) -> str:\n    return f'Part {part}. ' * 300\n"
    use = "claude-sonnet-5-5" if kind == "anthropic" else "global.anthropic.claude-sonnet-5-5"
    model = 'context_tokens = 6000\nsettings = { thinking = "low" }'
    with served(
        project, kind, *map(thinks, range(8)), DONE, use=use, tools=["story"], code=code, model=model
    ) as server:
        assert ((await run(project)).status, server.refused) == ("done", [])
    sent = [json.dumps(request.body) for request in server.requests]
    assert "c2ln0" in sent[2]
    assert any("Folded away" in body and "c2ln" in body for body in sent), "what was thought after a fold goes back"
    assert '"low"' in sent[-1]


async def test_deepseek_gets_its_reasoning_back_with_its_calls(project):
    body = body_of("openai-chat", LOOK)
    body["choices"][0]["message"]["reasoning_content"] = "First the order."
    with served(project, "openai-chat", Raw(body), DONE) as server:
        project.config.write_text(project.config.read_text().replace(server.use, "deepseek:deepseek-reasoner"))
        await run(project)
    assert server.requests[1].body["messages"][-2]["reasoning_content"] == "First the order."


@pytest.mark.parametrize(
    ("native", "stop"), [("Finished normally", "finished"), ("MALFORMED_FUNCTION_CALL", "invalid")]
)
async def test_claude_through_openrouter_gets_cache_points_and_its_native_reason_is_read(native, stop):
    body = body_of("openai-chat", DONE) | {"provider": "Anthropic"}
    body["choices"][0]["native_finish_reason"] = native
    prompt = replace(ASK, tools=[ToolSchema("find", "Finds.", {"type": "object"})])
    reply, sent = await exchange("openai-chat", Raw(body), prompt, use="openrouter:anthropic/claude-sonnet-4.6")
    assert (reply.stop, "cache_control" in json.dumps(sent)) == (stop, True)


async def test_azures_responses_api_is_told_to_store_nothing(monkeypatch):
    with Provider("openai", DONE) as server:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url.replace("/v1", "/openai/v1"))
        monkeypatch.setenv("AZURE_OPENAI_API_KEY", "made-up-7f3a9c")
        hosted = HostedModel("main", ModelConfig(use="azure-responses:gpt-5.4"), None)
        await hosted.send(ASK)
        await hosted.close()
    assert server.requests[0].body["store"] is False


ODD = """
from datetime import date

@tool(floor="auto_approve", undo=lambda args, result: note("undone"))
def odd() -> dict:
    return {"mean": float("nan"), date(2026, 1, 31): [7, "a\\ud83d"], "lock": object()}

@tool(read_only=True)
def broken() -> str:
    raise AttributeError("no hunter2-hunter2 here")
"""


def test_what_json_cannot_hold_costs_only_its_part_of_a_result_and_is_never_undone_from(project):
    rig = Rig(project, calls(call("odd")), final(), tools=["odd"], code=ODD)
    result = rig.run()
    assert json.loads(*rig.told()) == {
        "mean": "NaN",
        "2026-01-31": [7, "a\ufffd"],
        "lock": "[object, which is not JSON]",
    }
    rig.do("undo", result.run)
    assert effects(project) == []


def test_a_tools_traceback_is_logged_without_secrets(project, monkeypatch, caplog):
    monkeypatch.setenv("PASSWORD", "hunter2-hunter2")
    Rig(project, calls(call("broken")), final(), tools=["broken"], code=ODD, more='[secrets.p]\nenv = "PASSWORD"').run()
    assert ("in broken" in caplog.text, "AttributeError: no [secret:p]" in caplog.text) == (True, True)
    assert "hunter2" not in caplog.text
    assert "in _perform" not in caplog.text
