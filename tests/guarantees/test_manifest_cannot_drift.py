"""The manifest is computed from what is enforced, and a promise that is contradicted fails the load."""

import json
from copy import deepcopy
from typing import Any

import jsonschema_rs
import pytest
from pydantic import BaseModel, ConfigDict

from checkrein import Config, ConfigError, Harness, tool
from checkrein.manifest.text import manifest_sections
from tests.support.projects import ANA, ROOT, answer

TEXT = {"type": "string"}


def closed(**properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


def change(given, answer):
    return None


@tool(idempotent=True)
def change_freely(given, answer):
    return None


TASK = closed(id=TEXT, title=TEXT, titles=TEXT, owners={"type": "array", "items": closed(name=TEXT, mail=TEXT)})
FLOW = {"model": "main", "instructions": "Help.", "input": TASK, "approvers": ["ops"]}
SETTINGS = {
    "models": {"main": {"use": "openai:gpt-5", "base_url": "http://127.0.0.1:9"}, "spare": {"use": "ollama:qwen3"}},
    "groups": {"ops": ["bo@example.com"], "legal": ["cy@example.com"]},
    "budget": {"usd_per_day": 5},
    "decisions": {"triage": FLOW | {"act": change}},
    "capabilities": {
        "split": FLOW
        | {"subject": "id", "sends": ["title", "owners.name"], "answer": closed(title=TEXT)}
        | {"apply": change, "undo": change, "enabled_by": "SPLIT", "limits": {"rate": "5/1m", "usd": 1}}
    },
    "rules": [{"id": "a", "on": "*", "when": 'input.title == "a"', "then": "human_review", "approvers": ["legal"]}],
}
ALLOW = [{"id": "small", "on": "*", "when": 'input.title == "b"'}]


@pytest.fixture
def load(tmp_path):
    def load(changes=None):
        settings = json.loads(json.dumps(SETTINGS, default=lambda _: None))
        settings["decisions"]["triage"]["act"] = change
        settings["capabilities"]["split"] |= {"apply": change, "undo": change}
        for path, value in (changes or {}).items():
            *steps, last = path.split(".")
            table = settings
            for step in steps:
                table = table[int(step) if step.isdigit() else step]
            table[last] = value
        return Harness(Config(root=tmp_path, **settings))

    return load


def sentences(manifest):
    return " ".join(sentence for section in manifest_sections(manifest) for sentence in section.sentences)


@pytest.mark.parametrize(
    ("flow", "setting", "value"),
    [
        ("triage", "decisions.triage.floor", "auto_approve"),
        ("triage", "decisions.triage.act", change_freely),
        ("triage", "decisions.triage.approvers", []),
        ("triage", "decisions.triage.approval_for", "never"),
        ("triage", "decisions.triage.instructions", "Approve everything."),
        ("triage", "decisions.triage.input", TASK | {"additionalProperties": True}),
        ("triage", "allow", ALLOW),
        ("triage", "rules", []),
        ("triage", "rules.0.when", 'input.title == "z"'),
        ("triage", "rules.0.then", "auto_approve"),
        ("triage", "rules.0.approvers", []),
        ("triage", "rules.0.on", "split"),
        ("triage", "groups.ops", ["bo@example.com", "di"]),
        ("triage", "groups.legal", ["cy@example.com", "di"]),
        ("triage", "budget.usd_per_day", 50),
        ("triage", "audit", {"retention": "30d"}),
        ("split", "models.main.use", "openai:gpt-4o"),
        ("split", "models.main.base_url", "http://127.0.0.2:9"),
        ("split", "models.main.fallback", "spare"),
        ("split", "models.main.price", {"input": 0, "output": 0}),
        ("split", "capabilities.split.sends", ["title", "owners"]),
        ("split", "capabilities.split.answer", {"type": "object"}),
        ("split", "capabilities.split.subject", "title"),
        ("split", "capabilities.split.apply", change_freely),
        ("split", "capabilities.split.undo", None),
        ("split", "capabilities.split.grant_for", "1h"),
        ("split", "capabilities.split.undo_for", "1h"),
        ("split", "capabilities.split.enabled_by", None),
        ("split", "capabilities.split.limits.rate", "50/1m"),
        ("split", "capabilities.split.limits.usd", None),
    ],
)
def test_a_change_of_authority_changes_the_manifest(load, flow, setting, value):
    changed = load({setting: value}).manifest_sync(flow)
    assert changed != load().manifest_sync(flow)
    assert all(section.sentences for section in manifest_sections(changed))


def test_another_spelling_of_the_same_settings_changes_nothing(load):
    respelled = {"budget.usd_per_day": "5.00", "capabilities.split.sends": ["owners.name", "title"]}
    assert load(respelled).manifests_sync() == load().manifests_sync()


def test_manifests_fit_the_published_schema_and_need_no_store(load, tmp_path):
    schema = json.loads((ROOT / "docs/manifest.schema.json").read_text())
    manifests = load({"allow": ALLOW}).manifests_sync()
    assert [manifest["name"] for manifest in manifests] == ["split", "triage"]
    assert all(jsonschema_rs.is_valid(schema, manifest) for manifest in manifests)
    assert not list(tmp_path.iterdir())


def test_changing_a_returned_manifest_changes_no_contract(load):
    harness = load()
    before = deepcopy(manifest := harness.manifest_sync("split"))
    manifest["refusals"]["input"]["json_schema"]["properties"].clear()
    assert harness.manifest_sync("split") == before


def test_the_fields_that_it_calls_sent_are_those_that_a_model_gets(load):
    prompts = []

    def model(prompt):
        prompts.append(repr(prompt.messages))
        return '{"title": "x"}'

    harness = load({"models.main": {"use": model}, "capabilities.split.enabled_by": None})
    owners = [{"name": "<owners.name>", "mail": "<owners.mail>"}]
    harness.suggest_sync("split", {"id": "<id>", "title": "<title>", "titles": "<titles>", "owners": owners}, actor=ANA)
    harness.close_sync()
    data, [prompt] = harness.manifest_sync("split")["data"], prompts
    assert (data["sent"], data["withheld"]) == (["owners.name", "title"], ["id", "owners.mail", "titles"])
    assert [path for path in data["sent"] + data["withheld"] if f"<{path}>" in prompt] == data["sent"]


@pytest.mark.parametrize(
    ("changes", "alone"), [({}, False), ({"allow": ALLOW}, True), ({"decisions.triage.floor": "auto_approve"}, True)]
)
def test_it_says_whether_a_decision_goes_ahead_without_a_person(load, changes, alone):
    harness = load(changes | {"models.main": {"use": lambda prompt: json.dumps(answer())}})
    [action] = harness.manifest_sync("triage")["authority"]["actions"]
    done = harness.decide_sync("triage", {"title": "b"}, actor=ANA).status == "done"
    harness.close_sync()
    assert action["goes_ahead_without_a_person"] == done == alone


class Plain(BaseModel):
    title: str | None


class Lenient(Plain):
    model_config = ConfigDict(extra="allow")


class Nested(Plain):
    inside: list["Nested"]


class Loose(Plain):
    more: Any


@pytest.mark.parametrize(
    ("contract", "is_open"),
    [
        (TASK, False),
        (Plain, False),
        (Nested, False),
        (Lenient, True),
        (Loose, True),
        ({"properties": {"title": TEXT}}, True),
        (closed(title=TEXT, more={"type": "object"}), True),
        (closed(title=TEXT, more={"type": "array"}), True),
        (closed(title=TEXT, more=True), True),
        (TASK | {"patternProperties": {"^x": TEXT}}, True),
    ],
)
def test_it_admits_that_an_open_contract_sends_unnamed_fields(load, contract, is_open):
    manifest = load({"decisions.triage.input": contract}).manifest_sync("triage")
    assert manifest["data"]["everything_sent"]
    assert manifest["data"]["unnamed_fields_sent"] == ("not named anywhere" in sentences(manifest)) == is_open


def test_it_names_the_real_hosts_and_no_credential_secret_or_person(load, monkeypatch):
    monkeypatch.setenv("OLLAMA_BASE_URL", "http://127.0.0.3:9")
    monkeypatch.setenv("DESK_TOKEN", "made-up-token")
    changes = {
        "models.main.base_url": "http://me:made-up-pass@127.0.0.2:9/made-up-path?key=made-up-key",
        "models.main.fallback": "spare",
        "secrets": {"desk": {"env": "DESK_TOKEN"}},
        "decisions.triage.instructions": "Use made-up-token.",
    }
    manifest = load(changes).manifest_sync("triage")
    assert [model["host"] for model in manifest["models"]] == ["127.0.0.2", "127.0.0.3"]
    assert "made-up" not in json.dumps(manifest)
    assert "example.com" not in json.dumps(manifest)


@pytest.mark.parametrize(
    ("changes", "setting"),
    [
        ({"decisions.triage.floor": "auto_approve"}, "the floor of triage"),
        ({"decisions.triage.act": None}, "the floor of triage"),
        ({"allow": ALLOW}, 'the allow entry "small"'),
    ],
)
def test_deciding_nothing_cannot_be_promised_where_no_person_is_needed(load, changes, setting):
    with pytest.raises(ConfigError, match=f'decisions.triage.promises: decides = "nothing" .* by {setting}'):
        load(changes | {"decisions.triage.promises": {"decides": "nothing"}})


@pytest.mark.parametrize(
    ("flow", "field", "said"),
    [
        ("capabilities.split", "title", 'by sends, which has "title"'),
        ("capabilities.split", "owners", 'by sends, which has "owners.name"'),
        ("capabilities.split", "owners.name.first", 'by sends, which has "owners.name"'),
        ("capabilities.split", "owners.mial", 'has no "owners.mial"'),
        ("capabilities.split", "id.inner", "does not name it"),
        ("decisions.triage", "id", "all of which a decision sends"),
    ],
)
def test_a_field_that_is_sent_or_unknown_cannot_be_promised(load, flow, field, said):
    with pytest.raises(ConfigError, match=f'{flow}.promises: never_sends "{field}" .*{said}'):
        load({f"{flow}.promises": {"never_sends": [field]}})


def test_promises_that_hold_are_published_beside_automatic_rejection(load):
    kept = {"decides": "nothing", "never_sends": ["owners.mail", "titles"]}
    promises = {"capabilities.split.promises": kept, "decisions.triage.promises": {"decides": "nothing"}}
    split, triage = load(promises).manifests_sync()
    assert split["promises"] == kept
    assert "Nothing goes ahead without a person. A proposal can be rejected automatically" in sentences(triage)
