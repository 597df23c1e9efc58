"""Model settings, headers, Model objects and the sources of instructions."""

import json
import re
from pathlib import Path

import pytest

from checkrein import AgentConfig, Config, ConfigError, Harness, ModelConfig
from checkrein.config.model_settings import SAFE
from checkrein.files.referenced import named_files
from checkrein.harness import project_of
from checkrein.testing import Clock

from support.agents import call, calls, final
from support.projects import ANA, BO
from support.providers import Answer, Failure, Provider
from support.rigs import Rig
from support.served import PRICE, output_limit, run, served

DONE = Answer("Done.")
GATEWAY = '[secrets]\ngateway = { env = "GATEWAY" }'


@pytest.mark.parametrize(
    ("kind", "settings", "sent"),
    [
        (
            "anthropic",
            'stop_sequences = ["END"], parallel_tool_calls = false',
            ['"END"', '"disable_parallel_tool_use": true'],
        ),
        ("anthropic", 'thinking = "low"', ['"effort": "low"']),
        (
            "openai",
            'thinking = "low", parallel_tool_calls = false',
            ['"effort": "low"', '"parallel_tool_calls": false'],
        ),
        (
            "openai-chat",
            "extra_body = { chat_template_kwargs = { enable_thinking = false } }",
            ['"enable_thinking": false'],
        ),
        ("bedrock", "temperature = 0.5", ['"temperature": 0.5']),
        ("google", 'thinking = "low", seed = 7', ['"LOW"', '"seed": 7']),
        ("ollama", "seed = 7", ['"seed": 7']),
    ],
)
async def test_settings_and_headers_reach_the_provider(project, monkeypatch, kind, settings, sent):
    monkeypatch.setenv("GATEWAY", "Bearer made-up-7f3a9c\n")
    model = f'settings = {{ {settings} }}\nheaders = {{ X-Gateway-Key = "gateway", authorization = "gateway" }}'
    with served(project, kind, Failure(401, "made-up-7f3a9c is wrong"), model=model, more=GATEWAY) as server:
        result = await run(project)
    [request] = server.requests
    assert [part for part in sent if part not in json.dumps(request.body)] == []
    assert (
        request.headers.get_all("x-gateway-key")
        == request.headers.get_all("authorization")
        == ["Bearer made-up-7f3a9c"]
    )
    assert "made-up" not in result.reason
    manifest = await project.load().manifest("support")
    assert manifest["models"][0]["headers"] == ["X-Gateway-Key", "authorization"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("settings = { temprature = 0 }", 'did you mean "temperature"'),
        ('settings = { thinking = "lots" }', "settings.thinking: it must be"),
        ('settings = { temperature = "0" }', "settings.temperature"),
        ("settings = { max_tokens = 99999 }", "max_output_tokens"),
        ("settings = { max_retries = 5 }", "own retries"),
        ("settings = { extra_body = { n = 5 } }", "extra_body.n could change"),
        ("settings = { extra_body = { max_tokens = 99999 } }", "extra_body.max_tokens could change"),
        ('settings = { openai_native_tools = [{ type = "web_search" }] }', "not a setting that Checkrein passes on"),
        ('settings = { service_tier = "priority" }', "price"),
        ('settings = { cache = "1h" }', "price"),
        ('settings = { openai_reasoning_effort = "low" }', "another provider's"),
        ('headers = { X-Key = "the-key-itself" }', r"not in \[secrets\]"),
        ('headers = { Host = "gateway" }', "not the name of a header"),
    ],
)
def test_a_setting_that_is_wrong_or_could_get_round_the_reservation_fails_the_load(project, line, cause):
    with pytest.raises(ConfigError, match=f"models.main.*{cause}"):
        project.decision(use="anthropic:claude-sonnet-4-6", model=line, more=GATEWAY).load()


def test_each_safe_setting_is_one_of_pydantic_ais():
    import pydantic_ai

    home = Path(pydantic_ai.__file__).parent
    source = "".join(path.read_text() for path in (home / "settings.py", *(home / "models").rglob("*.py")))
    assert SAFE.keys() <= set(re.findall(r"^    (\w+): ", source, re.MULTILINE))


@pytest.mark.parametrize(
    ("kind", "use"), [("anthropic", "claude-sonnet-4-5"), ("bedrock", "us.anthropic.claude-sonnet-4-5")]
)
@pytest.mark.parametrize("level", ["low", "high"])
async def test_a_budget_for_thinking_stays_inside_the_reserved_output(project, kind, use, level):
    settings = {"model": f'{PRICE}\nsettings = {{ thinking = "{level}" }}', "flow": "limits = { usd = 0.1 }"}
    with served(project, kind, DONE, use=use, **settings) as server:
        assert (await run(project)).status == "done"
    assert output_limit(server.requests[0]) * 15e-6 < 0.1
    assert "budget_tokens" in json.dumps(server.requests[0].body)


def harness_for(tmp_path, use, instructions="Help.", **model):
    agents = {"support": AgentConfig(model="main", instructions=instructions)}
    return Harness(Config(root=tmp_path, models={"main": ModelConfig(use=use, **model)}, agents=agents), clock=Clock())


async def test_a_model_object_is_called_once_for_each_receipt_and_left_as_it_was(tmp_path):
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    with Provider("openai-chat", Failure(503, "made-up-7f3a9c is busy"), DONE) as server:
        provider = OpenAIProvider(base_url=server.url, api_key="made-up-7f3a9c")
        model = OpenAIChatModel("gpt-4.1", provider=provider, settings={"seed": 7})
        profile, harness = dict(model.profile), harness_for(tmp_path, model)
        result = await harness.run("support", "Hello.", actor=ANA)
        record, [listed] = await harness.show(result.run), (await harness.manifest("support"))["models"]
        await harness.close()
        await provider.client.close()
    assert [event["outcome"] for event in record["events"] if event["kind"] == "answered"] == ["unavailable", "ok"]
    assert [(sent.body["seed"], output_limit(sent)) for sent in server.requests] == [(7, 16_000)] * 2
    assert (listed["model"], listed["host"], result.cost_usd) == ("gpt-4.1", "127.0.0.1", None)
    assert "made-up" not in json.dumps(record)
    assert (type(model), dict(model.profile)) == (OpenAIChatModel, profile)


async def test_pydantic_ais_stand_ins_and_wrappers_work_and_its_fallback_is_refused(tmp_path):
    from pydantic_ai.models.fallback import FallbackModel
    from pydantic_ai.models.test import TestModel
    from pydantic_ai.models.wrapper import WrapperModel

    harness = harness_for(tmp_path, WrapperModel(TestModel(custom_output_text="Hi.")))
    assert (await harness.run("support", "Hello.", actor=ANA)).output == "Hi."
    await harness.close()
    with pytest.raises(ConfigError, match="FallbackModel"):
        ModelConfig(use=WrapperModel(FallbackModel(TestModel(), TestModel())))
    with pytest.raises(ConfigError, match=r"extra_body\.n"):
        ModelConfig(use=TestModel(settings={"extra_body": {"n": 2}}))


def test_instructions_come_from_a_file_that_no_agent_may_write(project):
    rig = Rig(project, final())
    rig.change("Help the customer.", "file:my prompts/support.md")
    path = project.write("my prompts/support.md", "")
    with pytest.raises(ConfigError, match=r"agents\.support\.instructions: support\.md must have"):
        rig.load()
    path.write_text("Be kind.\nBe brief.\n", encoding="utf-8-sig", newline="\r\n")
    rig.run()
    harness = rig.load()
    assert (
        rig.model.prompts[0].instructions == harness.manifest_sync("support")["instructions"] == "Be kind.\nBe brief."
    )
    assert path in named_files(harness.config, project_of(harness).sources)


WRITE = """
from checkrein import Context

async def write(input, context: Context) -> str:
    return f"Serve {context.actor.id} on the {input['plan']} plan. {context.deps['note']}"
"""


def test_instructions_come_from_a_function_and_what_was_used_is_on_record(project):
    rig = Rig(project, calls(call("refund", order=7, amount=80)), final(), code=WRITE)
    rig.change("Help the customer.", "tools.py:write")
    result = rig.run(input={"plan": "gold"}, deps={"note": "Hurry."})
    rig.do("approve", result.approvals[0], actor=BO)
    assert rig.do("resume", result.run, deps={"note": "Relax."}).status == "done"
    told = [f"Serve ana on the gold plan. {note}" for note in ("Hurry.", "Relax.")]
    assert [prompt["instructions"].partition("\n")[0] for prompt in rig.do("prompts", result.run)] == told
    assert [prompt.instructions.partition("\n")[0] for prompt in rig.model.prompts] == told
    failed = rig.run(input={})
    assert (failed.status, failed.cause, len(rig.model.prompts)) == ("failed", "instructions", 2)


def test_a_function_that_takes_the_input_contradicts_a_promise_to_withhold_some(project):
    project.cli("init", "capability")
    project.write("words.py", "def write(task):\n    return task.notes\n")
    text = re.sub("instructions = .*", 'instructions = "words.py:write"', project.config.read_text())
    project.config.write_text(text)
    with pytest.raises(ConfigError, match=r"never_sends .* contradicted by instructions"):
        project.load()
    project.config.write_text(re.sub("promises = .*", "", text))
    assert project.load().manifest_sync("split")["data"]["everything_sent"]
