"""Whole decisions through each provider's real SDK, against loopback servers."""

import json

import pytest

from checkrein.core.money import Tokens
from checkrein.testing import Clock

from support.projects import ANA, answer, request, says
from support.providers import KINDS, Answer, Failure, Hangup, Provider

PRICE = "price = { input = 3, output = 15, cache_read = 0.3, cache_write = 3.75 }"
GOOD = json.dumps(answer())
SEAL = {"run", "at", "digest", "prev", "salt", "signature"}
VARYING = {"use", "duration_ms", "config", "deadline", "approval", "expires"} | SEAL
every_kind = pytest.mark.parametrize("kind", KINDS)


async def record(project, clock=None, **changes):
    harness = project.load(clock=clock or Clock())
    result = await harness.decide("infra", request(**changes), actor=ANA)
    events = (await harness.show(result.run))["events"]
    await harness.close()
    return result, events


async def through(project, kind, *replies, **options):
    with Provider(kind, *replies) as server:
        project.decision(use=server.use, model=f'base_url = "{server.url}"\n{PRICE}\nmax_output_tokens = 1024')
        result, events = await record(project, **options)
    attempts = [event for event in events if event["kind"] == "answered"]
    assert len(attempts) == len(server.requests), "an SDK retried by itself"
    return result, events, attempts, server.requests


def lasting(events):
    return [{key: value for key, value in event.items() if key not in VARYING} for event in events]


@every_kind
async def test_changing_the_model_changes_neither_the_decision_nor_the_record(project, kind):
    # Gemini has no charge for writing to its cache.
    tokens, cost = (Tokens(1400, 100, 2000), "0.0063") if kind == "google" else (Tokens(1000, 100, 2000, 400), "0.0066")
    project.decision(says(answer(), tokens=tokens._asdict()), model=PRICE)
    _, scripted = await record(project, environment="production")
    result, events, _, _ = await through(project, kind, Answer(GOOD, tokens=tokens), environment="production")
    assert (result.recommended, result.decision, result.overridden) == ("auto_approve", "human_review", True)
    assert (result.tokens, result.cost_usd) == (tokens, cost)
    assert lasting(events) == lasting(scripted)


@every_kind
async def test_retries_and_the_reask_are_each_one_request_with_one_receipt(project, kind):
    replies = (
        Failure(429, headers={"retry-after": "20"}),
        Hangup(),
        Answer(json.dumps(answer(risk="nil"))),
        Answer(GOOD),
    )
    clock = Clock()
    began = clock.now()
    result, _, attempts, sent = await through(project, kind, *replies, clock=clock)
    assert [a["outcome"] for a in attempts] == ["unavailable", "unavailable", "invalid", "ok"]
    assert attempts[0]["cost_usd"] == "0"
    assert float(attempts[1]["cost_usd"]) > float(attempts[3]["cost_usd"]), "a hang-up may have been billed in full"
    assert (clock.now() - began).total_seconds() >= 20
    assert "it must be one of" in json.dumps(sent[3].body)
    assert result.status == "done"


@every_kind
@pytest.mark.parametrize(("stop", "outcomes"), [("refused", ["refused"]), ("invented", ["unknown", "failed"])])
async def test_a_valid_answer_with_a_bad_stop_is_no_recommendation(project, kind, stop, outcomes):
    result, _, attempts, _ = await through(project, kind, Answer(GOOD, stop=stop), Answer(GOOD))
    assert (result.recommended, result.decision, len(attempts)) == (None, "human_review", 1)
    assert attempts[0]["outcome"] in outcomes


@pytest.mark.parametrize(("stop", "outcome"), [("pause_turn", "paused"), ("model_context_window_exceeded", "cut_off")])
async def test_a_pause_goes_on_and_a_full_window_is_a_cut(project, stop, outcome):
    _, _, attempts, _ = await through(project, "anthropic", Answer(GOOD, stop=stop), Answer(GOOD))
    assert [a["outcome"] for a in attempts] == [outcome, "ok"]


async def test_thinking_goes_back_unchanged_after_a_pause(project):
    blocks = [{"type": "thinking", "thinking": "", "signature": "c2ln"}, {"type": "redacted_thinking", "data": "aGlk"}]
    *_, sent = await through(project, "anthropic", Answer("Wait.", stop="pause_turn", blocks=blocks), Answer(GOOD))
    assert sent[1].body["messages"][-1]["content"][:2] == blocks


@every_kind
async def test_an_answer_without_usage_costs_its_worst_case(project, kind):
    _, events, attempts, _ = await through(project, kind, Answer(GOOD, tokens=None))
    [asked] = [event for event in events if event["kind"] == "asked"]
    assert attempts[0]["cost_usd"] == asked["reserved_usd"] != "0"
