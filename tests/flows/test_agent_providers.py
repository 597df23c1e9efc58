"""Whole runs through the providers' real SDKs, against loopback servers."""

import json
from base64 import b64encode
from contextlib import asynccontextmanager, contextmanager
from itertools import pairwise

import pytest

from support.agents import agent, effects
from support.projects import ANA, BO
from support.providers import KINDS, Answer, Provider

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
        {"type": "reasoning", "id": "rs_2", "summary": [], "encrypted_content": "aGlkZGVu"},
    ],
}
STORY = "@tool(read_only=True)\ndef story(part: int) -> str:\n    return f'Part {part}. ' * 150\n"
DONE = Answer("All done.")
every_kind = pytest.mark.parametrize("kind", KINDS)


@contextmanager
def served(project, kind, *replies, model="", **settings):
    with Provider(kind, *replies) as server:
        agent(project, model=f'base_url = "{server.url}"\n{model}', **settings)
        project.config.write_text(project.config.read_text().replace("scripted:script.jsonl", server.use))
        yield server
    for request in server.requests:
        require_well_formed(kind, request.body)


@asynccontextmanager
async def loaded(project):
    harness = project.load()
    try:
        yield harness
    finally:
        await harness.close()


async def run(project):
    async with loaded(project) as harness:
        return await harness.run("support", "Help Ana.", actor=ANA)


def history(body):
    return body.get("messages") or body.get("contents") or body["input"]


def pieces(body):
    """Each block with its role, less the cache points, which move."""
    for message in history(body):
        content = message.get("content", message.get("parts"))
        for block in content if isinstance(content, list) else [message]:
            if "cachePoint" not in block:
                yield message.get("role"), {key: value for key, value in block.items() if key != "cache_control"}


def calls_and_results(block):
    match block:
        case {"type": "tool_use", "id": id} | {"toolUse": {"toolUseId": id}} | {"type": "function_call", "call_id": id}:
            return [id], []
        case {"functionCall": {"id": id}}:
            return [id], []
        case {"functionResponse": {"id": id}}:
            return [], [id]
        case {"tool_calls": calls}:
            return [call["id"] for call in calls], []
        case {"tool_use_id": id} | {"toolResult": {"toolUseId": id}} | {"call_id": id} | {"tool_call_id": id}:
            return [], [id]
    return [], []


def require_well_formed(kind, body):
    """What the providers demand: each call's result comes next, and the user has the first and last word."""
    unanswered = []
    for _, block in pieces(body):
        calls, results = calls_and_results(block)
        assert calls or results == unanswered[:1]
        unanswered = unanswered[len(results) :] + calls
    assert not unanswered
    roles = [message.get("role") for message in history(body) if message.get("role") not in ("system", "developer")]
    assert roles[0] == "user"
    assert roles[-1] not in ("assistant", "model")
    if kind in ("anthropic", "bedrock"):
        assert all(a != b for a, b in pairwise(roles))
        assert all(message["content"] for message in history(body))


def extends(earlier, later):
    before = list(pieces(earlier.body))
    same_head = all(
        earlier.body.get(key) == later.body.get(key) for key in ("tools", "toolConfig", "system", "instructions")
    )
    return same_head and list(pieces(later.body))[: len(before)] == before


@every_kind
async def test_every_call_gets_its_result_whatever_became_of_it(project, kind):
    turn = [("lookup", {"order": 7}), ("nothing", {}), ("send_mail", {"to": "ana"}), ("lookup", {"order": "x"})]
    with served(project, kind, Answer("One moment.", turn), DONE) as server:
        result = await run(project)
    assert (result.status, result.output, effects(project)) == ("done", "All done.", [["send_mail", "ana"]])
    told = [json.dumps(block) for _, block in pieces(server.requests[1].body) if calls_and_results(block)[1]]
    for text, word in zip(told, ["ana@shop.example", "no tool", "sent", "bad arguments"], strict=True):
        assert word in text


@pytest.mark.parametrize("kind", THINKING)
async def test_signed_and_redacted_thinking_goes_back_unchanged_after_a_restart(project, kind):
    held = Answer(calls=[("refund", {"order": 7, "amount": 80})], blocks=THINKING[kind])
    with served(project, kind, held, DONE) as server:
        [approval] = (await run(project)).approvals
        async with loaded(project) as restarted:
            result = await restarted.approve(approval, actor=BO, resume=True)
    assert (result.status, effects(project)) == ("done", [["refund", 7, 80]])
    _, *thinking, call, _ = [block for _, block in pieces(server.requests[1].body)]
    assert thinking == THINKING[kind]
    assert calls_and_results(call)[0]


@pytest.mark.parametrize(
    ("kind", "args", "stop"),
    [(kind, {"to": "an"}, "cut_off") for kind in KINDS]
    + [(kind, '{"to": "an', stop) for kind in ("openai", "openai-chat", "ollama") for stop in ("cut_off", "finished")],
)
async def test_cut_off_arguments_run_nothing(project, kind, args, stop):
    cut = Answer(calls=[("send_mail", {"to": "bo"}), ("send_mail", args)], stop=stop)
    with served(project, kind, cut, DONE) as server:
        assert (await run(project)).status == "done"
    assert effects(project) == []
    assert "cut off" in json.dumps(history(server.requests[1].body)[-1])


@every_kind
async def test_a_contract_for_the_answer_leaves_the_model_free_to_call_tools(project, kind):
    total = {"properties": {"total": {"type": "number"}}, "required": ["total"], "additionalProperties": False}
    project.write("total.json", {"type": "object", **total})
    replies = Answer(calls=[("lookup", {"order": 7})]), Answer("It is 80."), Answer('{"total": 80}')
    with served(project, kind, *replies, flow='answer = "total.json"') as server:
        assert (await run(project)).output == {"total": 80}
    first = json.dumps(server.requests[0].body)
    assert '"json_schema"' not in first
    assert "responseJsonSchema" not in first
    assert "lookup" in first
    assert "total" in first


@every_kind
async def test_the_prefix_holds_between_folds_and_a_follow_up_is_well_formed(project, kind):
    reading = [Answer(calls=[("story", {"part": part})]) for part in range(10)]
    settings = {"tools": ["story"], "code": STORY, "model": "context_tokens = 3500"}
    with served(project, kind, *reading, DONE, Answer("You are welcome."), **settings) as server:
        result = await run(project)
        async with loaded(project) as restarted:
            again = await restarted.resume(result.run, actor=ANA, message="Thank you.")
            folds = [event["kind"] for event in await restarted.receipts(result.run)].count("folded")
    assert (result.status, again.output) == ("done", "You are welcome.")
    assert 1 <= folds == sum(not extends(*pair) for pair in pairwise(server.requests)) <= 3
    last = json.dumps(history(server.requests[-1].body))
    assert "Help Ana." in last
    assert "Thank you." in last
    assert "Part 0." not in last
    if mark := {"anthropic": "cache_control", "bedrock": "cachePoint"}.get(kind):
        for request in server.requests:
            assert mark in request.body or mark in json.dumps(history(request.body)[-1])


@every_kind
async def test_roles_stay_valid_when_the_oldest_turns_are_left_out(project, kind):
    reading = [Answer("Let me see. " * 150, [("lookup", {"order": order})]) for order in range(5)]
    with served(project, kind, *reading, DONE, tools=["lookup"], model="context_tokens = 3000") as server:
        assert (await run(project)).status == "done"
    assert "left out" in json.dumps(server.requests[-1].body)


@every_kind
async def test_without_native_tools_the_provider_is_sent_none(project, kind):
    replies = Answer('{"tool": "send_mail", "args": {"to": "ana"}}'), Answer('{"answer": "Sent."}')
    with served(project, kind, *replies, model="native_tools = false") as server:
        assert (await run(project)).output == "Sent."
    assert effects(project) == [["send_mail", "ana"]]
    assert extends(*server.requests)
    body = server.requests[1].body
    assert not body.keys() & {"tools", "toolConfig"}
    assert ("anyOf" in json.dumps(body.get("response_format"))) == (kind == "ollama")
