from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache
from math import ceil

import pytest
from genai_prices import Usage
from genai_prices.data import providers
from genai_prices.types import (
    ClauseEquals,
    ConditionalPrice,
    ModelInfo,
    ModelPrice,
    StartDateConstraint,
    Tier,
    TieredPrices,
)

from checkrein.config import ModelConfig
from checkrein.core.money import FREE, NANOS, Tokens, to_usd
from checkrein.models.hosted import HostedModel
from checkrein.models.hosted.prices import ListPrice

SAMPLES = [Tokens(1000, 200), Tokens(3, 5, 70_000, 1100), Tokens(150_000, 900, 100_000, 40_000)]


def price(use, **settings):
    return HostedModel("main", ModelConfig(use=use, **settings), None).price


@cache
def every_price():
    found = [(provider, price(f"{provider.id}:{model.id}")) for provider in providers for model in provider.models]
    return [(provider, listed) for provider, listed in found if listed]


def test_each_bucket_has_its_own_rate():
    sonnet = price("anthropic:claude-sonnet-4-5")
    buckets = [Tokens(**{bucket: 100_000}) for bucket in Tokens._fields]
    assert [to_usd(sonnet.cost(tokens)) for tokens in buckets] == ["0.3", "1.5", "0.03", "0.375"]


def test_cached_tokens_count_towards_a_dearer_tier():
    sonnet = price("anthropic:claude-sonnet-4-5")
    assert to_usd(sonnet.cost(Tokens(100_000, 0, 100_000))) == "0.33"
    assert to_usd(sonnet.cost(Tokens(100_000, 0, 200_000))) == "0.72"


def test_every_listed_cost_agrees_with_genai_prices():
    assert len(every_price()) > 500
    for provider, listed in every_price():
        if listed.model.get_prices(datetime.now(UTC)).output_reasoning_mtok:
            continue
        for tokens in SAMPLES:
            usage = Usage(
                input_tokens=sum(tokens) - tokens.output,
                output_tokens=tokens.output,
                cache_read_tokens=tokens.cache_read,
                cache_write_tokens=tokens.cache_write,
            )
            theirs = ceil(listed.model.calc_price(usage, provider).total_price * NANOS)
            assert listed.cost(tokens) == theirs, listed.model.id


def test_the_worst_case_bounds_every_listed_cost():
    for _, listed in every_price():
        for size in (1, 200_000, 200_001, 900_000):
            calls = [Tokens(size, 50), Tokens(0, 50, size), Tokens(0, 50, 0, size), Tokens(size // 2, 9)]
            assert max(map(listed.cost, calls)) <= listed.worst(size, 50), listed.model.id


def test_the_worst_case_covers_a_coming_rise_and_a_dear_low_tier_but_no_past_price():
    def sheet(days, rate):
        start = StartDateConstraint((datetime.now(UTC) + timedelta(days)).date())
        return ConditionalPrice(start, prices=ModelPrice(input_mtok=rate, output_mtok=Decimal(0)))

    falling = TieredPrices(Decimal(4), [Tier(10, Decimal(3))])
    sheets = [sheet(-9, Decimal(50)), sheet(-2, Decimal(1)), sheet(2, falling)]
    listed = ListPrice(ModelInfo("changing", ClauseEquals("changing"), prices=sheets))
    assert (to_usd(listed.cost(Tokens(10**6))), to_usd(listed.worst(10**6, 0))) == ("1", "4")


@pytest.mark.parametrize(
    "use",
    [
        "anthropic:claude-sonnet-5-5",
        "openai:gpt-6.2-sol",
        "openai-chat:gpt-4.1",
        "bedrock:global.anthropic.claude-sonnet-5-5",
        "bedrock:us.anthropic.claude-sonnet-4-6",
    ],
)
def test_a_listed_model_is_priced_without_a_key(use):
    assert price(use).cost(Tokens(1, 1)) > 0


@pytest.mark.parametrize(
    ("use", "base_url"),
    [
        ("anthropic:unheard-of", None),
        ("nobody:gpt-4.1", None),
        ("openai:whisper-1", None),
        ("openai-chat:gpt-4.1", "http://127.0.0.1:1/v1"),
        ("anthropic:claude-sonnet-4-5", "https://gateway.example"),
        ("ollama:qwen3", "https://gpu.example/v1"),
        ("ollama:gpt-oss:120b-cloud", None),
    ],
)
def test_an_unknown_price_is_none(use, base_url):
    assert price(use, base_url=base_url) is None


def test_an_address_from_the_environment_counts_as_a_base_url(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/v1")
    monkeypatch.setenv("OLLAMA_BASE_URL", "https://gpu.example/v1")
    assert (price("openai:gpt-4.1"), price("ollama:qwen3")) == (None, None)


def test_a_known_address_is_priced_by_its_owner():
    listed = price("openai-chat:deepseek-chat", base_url="https://api.deepseek.com/v1")
    assert listed.model is price("deepseek:deepseek-chat").model


@pytest.mark.parametrize("base_url", [None, "http://localhost:1/v1", "http://[::1]:1"])
def test_ollama_on_loopback_is_free(base_url):
    assert price("ollama:qwen3", base_url=base_url) is FREE


def test_a_configured_price_wins_even_at_zero():
    assert HostedModel("main", ModelConfig(use="openai:gpt-4.1"), FREE).price is FREE
