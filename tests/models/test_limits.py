"""The output limit and the context window, where the configuration leaves them out."""

import json

import pytest

from checkrein import ConfigError, ModelConfig
from checkrein.models.limits import most_tools, token_limits
from checkrein.testing import Clock

from support.agents import call, calls, final
from support.projects import ANA, answer
from support.providers import Answer, Failure
from support.rigs import Rig
from support.served import PRICE, decide, output_limit, run, served

GOOD, DONE = Answer(json.dumps(answer())), Answer("Done.")
STORY = "@tool(read_only=True)\ndef story(part: int) -> str:\n    return f'Part {part}. ' * 400\n"


@pytest.mark.parametrize(
    ("use", "output", "window"),
    [
        ("anthropic:claude-sonnet-4-6", 16_000, 1_000_000),
        ("anthropic:claude-3-haiku-20240307", 4000, 200_000),
        ("openai:gpt-4", 4000, 8192),
        ("bedrock:anthropic.claude-3-5-sonnet-20240620-v1:0", 4000, 200_000),
        ("bedrock:meta.llama3-8b-instruct-v1:0", 2048, 8192),
        ("bedrock:us.amazon.nova-2-lite-v1:0", 16_000, 1_000_000),
        ("openai-chat:unheard-of", 8000, 128_000),
        ("ollama:qwen3", 8000, 4096),
        ("ollama:qwen3-cloud", 8000, 128_000),
        ("local:model.gguf", 1024, 8192),
    ],
)
def test_the_defaults_follow_the_model(use, output, window):
    limits = token_limits(ModelConfig(use=use))
    assert (limits.least_output, limits.most_output, limits.window) == (1024, output, window)


@pytest.mark.parametrize(
    ("settings", "least", "most"),
    [
        ({}, 16_000, 16_000),
        ({"model": "max_output_tokens = 1024"}, 1024, 1024),
        ({"model": "context_tokens = 6000"}, 5000, 5700),
        ({"flow": "limits = { tokens = 18000 }"}, 5524, 5524),
        ({"model": PRICE, "flow": "limits = { usd = 0.15 }"}, 3524, 3524),
        ({"model": PRICE, "more": "[budget]\nusd_per_day = 0.3\nusd_per_tenant_day = 0.066"}, 1024, 1024),
    ],
)
async def test_the_limit_shrinks_to_the_room_that_is_left_and_is_what_was_reserved(project, settings, least, most):
    with served(project, "anthropic", DONE, **settings) as server:
        result = await run(project)
    async with project.open() as harness:
        [asked] = [event for event in await harness.receipts(result.run) if event["kind"] == "asked"]
    assert result.status == "done"
    assert least <= output_limit(server.requests[0]) == asked["max_output_tokens"] <= most


@pytest.mark.parametrize("limit", ["usd = 0.09", "usd = 0.25", "tokens = 14000"])
async def test_calls_of_unknown_outcome_leave_room_for_their_retries(project, limit):
    lost = Failure(504, "The gateway timed out.")
    with served(project, "anthropic", lost, lost, DONE, model=PRICE, flow=f"limits = {{ {limit} }}") as server:
        assert (await run(project, clock=Clock())).status == "done"
    assert output_limit(server.requests[0]) > 1024


@pytest.mark.parametrize("model", ["", "max_output_tokens = 4000"])
async def test_it_never_shrinks_below_the_least_nor_where_it_is_set(project, model):
    cap = 0.05 if model else 0.015
    with served(project, "anthropic", model=f"{PRICE}\n{model}", flow=f"limits = {{ usd = {cap} }}") as server:
        result = await run(project)
    assert (result.status, result.cause, server.requests) == ("limit", "usd", [])


@pytest.mark.parametrize(
    "refusal",
    [
        Failure(400, "max_tokens is too large. This model supports at most 2048 completion tokens."),
        Failure(413, "Request too large for model `small` on tokens per minute (TPM): Limit 3000, Requested 8400"),
        Failure(429, "Request too large for small in organization o on tokens per min (TPM): Limit 3000"),
        Failure(402, "This request requires more credits, or fewer max_tokens."),
    ],
)
async def test_a_provider_that_refuses_the_default_is_asked_for_less_for_the_rest_of_the_run(project, refusal):
    def reply(sent):
        if output_limit(sent) > 2048:
            return refusal
        return DONE if len(sent.body["messages"]) > 2 else Answer(calls=[("lookup", {"order": 7})])

    with served(project, "openai-chat", use="small", default=reply) as server:
        assert (await run(project)).status == "done"
    assert list(map(output_limit, server.requests)) == [8000, 4000, 2000, 2000]


async def test_a_limit_that_is_set_is_not_lowered_when_it_is_refused(project):
    with served(
        project, "anthropic", model="max_output_tokens = 9000", default=Failure(400, "max_tokens: 9000 > 8192")
    ):
        result = await run(project)
    assert (result.status, "9000 > 8192" in result.reason) == ("failed", True)


def test_two_cut_offs_in_a_row_stop_the_run_until_it_is_resumed(project):
    cut = final("So", stop="cut_off")
    rig = Rig(project, cut, calls(call("lookup", order=7)), cut, cut, final())
    result = rig.run()
    assert (result.status, result.cause, len(rig.model.prompts)) == ("limit", "max_output_tokens", 4)
    assert "models.main.max_output_tokens" in result.reason
    assert rig.do("resume", result.run).status == "done"


async def test_a_decision_that_is_cut_off_names_the_setting(project):
    project.decision(*[{"text": "{", "stop": "cut_off"}] * 2)
    assert "models.main.max_output_tokens" in (await decide(project)).reason


@pytest.mark.parametrize(
    ("kind", "refusal"),
    [
        ("anthropic", Failure(400, "prompt is too long: 9000 tokens > 4000 maximum", "invalid_request_error")),
        ("anthropic", Failure(413, "Request exceeds the maximum allowed number of bytes.", "request_too_large")),
        ("openai", Failure(400, "Your input exceeds the context window.", "context_length_exceeded")),
        ("openai-chat", Failure(400, "the request exceeds the available context size, try increasing it")),
        ("bedrock", Failure(400, "Input is too long for requested model.")),
        ("google", Failure(400, "The input token count (9000) exceeds the maximum number of tokens allowed (4000).")),
    ],
)
async def test_a_prompt_that_the_provider_finds_too_long_is_folded_and_asked_again(project, kind, refusal):
    replies = iter([*(Answer(calls=[("story", {"part": part})]) for part in range(8)), DONE])

    def reply(sent):
        return refusal if len(json.dumps(sent.body)) > 16_000 else next(replies)

    with served(project, kind, default=reply, tools=["story"], code=STORY) as server:
        result = await run(project)
    assert (result.status, len(server.requests)) == ("done", 10), "the window is learnt from one refusal"
    assert "Help Ana." in json.dumps(server.requests[-1].body)


async def test_a_goal_that_no_fold_can_fit_stops_at_a_limit_and_can_be_resumed(project):
    with served(project, "anthropic", Failure(400, "prompt is too long"), DONE) as server:
        result = await run(project)
        assert (result.status, result.cause, len(server.requests)) == ("limit", "context", 1)
        async with project.open() as harness:
            assert (await harness.resume(result.run, actor=ANA)).status == "done"


async def test_ollama_is_not_sent_more_than_its_default_window_in_silence(project, caplog):
    with served(project, "ollama") as server:
        result = await run(project, "Read this. " * 2000)
    assert (result.cause, server.requests, "OLLAMA_CONTEXT_LENGTH" in result.reason) == ("context", [], True)
    with served(project, "ollama", GOOD, decision=True):
        await decide(project, what="Read this. " * 2000)
    assert "OLLAMA_CONTEXT_LENGTH" in caplog.text


async def test_too_many_tools_fail_before_any_call(project):
    code = "".join(f"def tool_{n}() -> str: ...\n" for n in range(141))
    with (
        served(project, "openai-chat", tools=[f"tool_{n}" for n in range(141)], code=code) as server,
        pytest.raises(ConfigError, match=r"takes 127 tools .* has 141"),
    ):
        await run(project)
    assert server.requests == []


@pytest.mark.parametrize(
    ("use", "most"),
    [("openai-chat:gpt-4.1", 128), ("openai:gpt-4.1", None), ("azure-responses:mine", None), ("google:gemini", 512)],
)
def test_the_number_of_tools_is_limited_only_where_the_api_limits_it(use, most):
    assert most_tools(ModelConfig(use=use)) == most


async def test_a_deprecated_model_is_named_once_with_the_setting_to_change(project, caplog, recwarn):
    with served(project, "openai-chat", Answer(calls=[("lookup", {"order": 7})]), DONE, use="gpt-5"):
        assert (await run(project)).status == "done"
    assert caplog.text.count("Change models.main.use") == 1
    assert not [warning for warning in recwarn if "deprecated by its provider" in str(warning.message)]
