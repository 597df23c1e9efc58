"""Addresses, keys, imports and event loops."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from pydantic_ai.models import known_model_names
from pydantic_ai.providers import infer_provider_class

from checkrein.config import ModelConfig
from checkrein.core.errors import ConfigError
from checkrein.core.prompts import Message, ModelFault, Prompt
from checkrein.models.hosted import HostedModel, key_variables

from support.providers import KINDS, Answer, Failure, Provider

ASK = Prompt("Be brief.", [Message("user", "Hello")])
AMBIENT = {
    **dict.fromkeys(["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OLLAMA_API_KEY"], "ambient"),
    **dict.fromkeys(["OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"], "ambient"),
    **dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"], "ambient"),
    "AWS_BEARER_TOKEN_BEDROCK": "ambient",
    "ANTHROPIC_CUSTOM_HEADERS": "X-Api-Key: ambient\nauthorization: Bearer ambient",
    "OPENAI_CUSTOM_HEADERS": "X-Gateway-Key: ambient\nAuthorization: Bearer ambient",
}
every_kind = pytest.mark.parametrize("kind", KINDS)


async def headers_sent(server, **settings):
    server.queue(Answer("Hi"))
    model = HostedModel("main", server.config(**settings), None)
    await model.prepare()
    assert server.requests == []
    assert (await model.send(ASK)).text == "Hi"
    await model.close()
    return str(server.requests.pop().headers)


@every_kind
async def test_a_base_url_gets_only_the_key_named_for_it(kind, monkeypatch):
    for variable, value in {**AMBIENT, "MY_KEY": " made-up\r\n"}.items():
        monkeypatch.setenv(variable, value)
    with Provider(kind) as server:
        assert "ambient" not in await headers_sent(server)
        keyed = await headers_sent(server, api_key_env="MY_KEY")
    assert "made-up" in keyed
    assert "ambient" not in keyed


@pytest.mark.parametrize(
    ("kind", "address", "key"),
    [
        ("anthropic", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
        ("openai", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
        ("openai-chat", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
        ("ollama", "OLLAMA_BASE_URL", "OLLAMA_API_KEY"),
        ("bedrock", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_BEARER_TOKEN_BEDROCK"),
        ("bedrock", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ACCESS_KEY_ID"),
    ],
)
async def test_the_providers_usual_variables_are_honoured(kind, address, key, monkeypatch):
    with Provider(kind) as server:
        monkeypatch.setenv(address, server.url.removesuffix("/v1") if kind == "ollama" else server.url)
        monkeypatch.setenv(key, "made-up")
        monkeypatch.setenv("AWS_REGION", "eu-west-1")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "invented")
        assert "made-up" in await headers_sent(server, base_url=None)
        assert key in key_variables(server.config(base_url=None))


async def test_ollama_needs_only_its_use_line():
    model = HostedModel("main", ModelConfig(use="ollama:qwen3:8b"), None)
    client = (await model.connection()).model
    assert (client.base_url, client.model_name) == ("http://127.0.0.1:11434/v1/", "qwen3:8b")
    await model.close()


async def test_another_provider_gets_its_address_and_no_retry(monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "ambient")
    with Provider("openai-chat") as server:
        assert "ambient" not in await headers_sent(server, use="vllm:qwen3")
        server.queue(Failure(503), Answer("a retry would get this"))
        model = HostedModel("main", server.config(use="vllm:qwen3"), None)
        with pytest.raises(ModelFault, match="503"):
            await model.send(ASK)
        await model.close()
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"use": "antropic:claude"}, 'did you mean "anthropic"'),
        ({"use": "gpt-5.4"}, "PROVIDER:MODEL"),
        ({"use": "openai:"}, "PROVIDER:MODEL"),
        ({"use": "anthropic:claude"}, "ANTHROPIC_API_KEY is not set"),
        ({"use": "openai-chat:gpt"}, "OPENAI_API_KEY is not set"),
        ({"use": "deepseek:chat"}, "DEEPSEEK_API_KEY is not set"),
        ({"use": "bedrock:claude"}, "AWS_BEARER_TOKEN_BEDROCK"),
        ({"use": "bedrock:claude", "api_key_env": "GOOD_KEY"}, "AWS_REGION"),
        ({"use": "ollama:qwen3", "api_key_env": "UNSET_KEY"}, "UNSET_KEY is not set"),
        ({"use": "openai:gpt", "api_key_env": "CURLY_KEY"}, "CURLY_KEY has a character"),
        ({"use": "openai:gpt", "api_key_env": "sk-made-up"}, "not the key itself"),
        ({"use": "ollama:qwen3", "base_url": "localhost:1"}, "base_url must be an address"),
        ({"use": "ollama:qwen3", "base_url": "http://localhost:port"}, "base_url must be an address"),
        ({"use": "groq:llama"}, "pip install"),
    ],
)
async def test_a_mistake_is_named_before_any_call(settings, message, monkeypatch):
    monkeypatch.delenv("DEEPSEEK_API_KEY", raising=False)
    monkeypatch.setitem(sys.modules, "groq", None)
    monkeypatch.setenv("GOOD_KEY", "made-up")
    monkeypatch.setenv("CURLY_KEY", "\u201cmade-up\u201d")
    with pytest.raises(ConfigError, match=f"^models.main: .*{message}") as caught:
        await HostedModel("main", ModelConfig(**settings), None).prepare()
    assert "made-up" not in str(caught.value)


@pytest.mark.parametrize(("kind", "sdk"), [("anthropic", "anthropic"), ("bedrock", "boto3"), ("ollama", "openai")])
async def test_a_missing_sdk_names_its_extra(kind, sdk, monkeypatch):
    monkeypatch.setitem(sys.modules, sdk, None)
    extra = "openai" if kind == "ollama" else kind
    with Provider(kind) as server, pytest.raises(ConfigError, match=rf"checkrein\[{extra}\]"):
        await HostedModel("main", server.config(), None).prepare()


def test_key_variables_are_those_that_the_model_reads():
    assert key_variables(ModelConfig(use="openai:gpt", api_key_env="MINE")) == ["MINE"]
    assert key_variables(ModelConfig(use="openai:gpt", base_url="http://127.0.0.1:1")) == []
    assert key_variables(ModelConfig(use="scripted:answers.json")) == []
    for provider in {name.partition(":")[0] for name in known_model_names() if ":" in name and "/" not in name}:
        with suppress(ImportError):
            read = infer_provider_class(provider).credential_env_vars
            assert set(read) <= set(key_variables(ModelConfig(use=f"{provider}:any"))), provider


def test_making_a_model_imports_no_sdk():
    script = """
import sys
from checkrein.config import ModelConfig
from checkrein.models.hosted import HostedModel, key_variables
config = ModelConfig(use="anthropic:claude")
HostedModel("main", config, None), key_variables(config)
print(sorted({"pydantic_ai", "anthropic", "openai", "boto3", "genai_prices"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@every_kind
def test_one_model_serves_several_loops_in_turn_and_at_once(kind):
    async def ask(close):
        replies = await asyncio.gather(model.send(ASK), model.send(ASK))
        if close:
            await model.close()
        return [reply.text for reply in replies]

    with Provider(kind, default=Answer("Hi", delay=0.02)) as server, ThreadPoolExecutor(3) as threads:
        model = HostedModel("main", server.config(), None)
        texts = [asyncio.run(ask(close)) for close in (False, True)]
        texts += threads.map(asyncio.run, [ask(close=True) for _ in range(3)])
    assert (texts, len(server.requests)) == ([["Hi", "Hi"]] * 5, 10)
