import json

import jsonschema_rs
import pytest

from checkrein import ConfigError
from checkrein.manifest.text import manifest_sections
from tests.support.agents import agent
from tests.support.projects import ROOT

NOTHING = 'promises = { decides = "nothing" }'
GIT = '[mcp.git]\ncommand = ["/opt/no-such-server", "--token", "hunter2"]\n'
TRUSTED = GIT + "trust_hints = true\n"
CHILD = '[agents.clerk]\nmodel = "main"\ninstructions = "Pay."\ntools = ["tools.py:refund"]\n'


def allow(on):
    return f'[[allow]]\nid = "free"\non = "{on}"\nwhen = "true"\n'


def rule(id, on):
    return f'[[rules]]\nid = "{id}"\non = "{on}"\nwhen = "run.untrusted"\nthen = "reject"\n'


def table(key, setting):
    return f'[tools."{key}"]\n{setting}\n'


def read(project):
    manifest = project.load().manifest_sync("support")
    jsonschema_rs.validate(json.loads((ROOT / "docs/manifest.schema.json").read_text()), manifest)
    return manifest, " ".join(line for section in manifest_sections(manifest) for line in section.sentences)


def test_tools_and_limits_appear_as_they_are_enforced(project):
    more = table("refund", 'idempotent = true\nuntrusted = true\ntimeout = "90s"')
    manifest, text = read(agent(project, flow='limits = { steps = 5, time = "10m", usd = 0.50 }', more=more))
    lookup, refund, mail = manifest["agent"]["tools"]
    assert (lookup["floor"], lookup["read_only"], lookup["timeout"]) == ("auto_approve", True, "5m")
    assert (refund["floor"], refund["idempotent"], refund["untrusted"]) == ("human_review", True, True)
    assert (refund["timeout"], mail["undo"]) == ("90s", None)
    assert refund["undo"] == "tools.py:take_back"
    assert {"steps": "5", "time": "10m", "usd": "0.5", "tokens": None}.items() <= manifest["limits"]["flow"].items()
    assert manifest["agent"]["answer"] == "unchecked"
    for said in ("is unchecked", "at most 5 steps", "10 minutes", "The goal", "results of its tools"):
        assert said in text


@pytest.mark.parametrize(("blocking", "label"), [("true", "verified"), ("false", "unchecked")])
def test_gates_appear_with_what_they_protect_and_whom_they_ask(project, blocking, label):
    more = f"""
        [models.far]
        use = "openai-chat:judge"
        base_url = "http://127.0.0.1:9/v1"
        [gates.fair]
        kind = "judge"
        model = "far"
        blocking = {blocking}
        protect = ["tests/**"]
    """
    manifest, text = read(agent(project, flow='verify = ["fair"]', more=more))
    [gate], [model] = manifest["agent"]["gates"], manifest["agent"]["other_models"]
    assert (manifest["agent"]["answer"], gate["protects"], gate["model"]) == (label, ["tests/**"], "far")
    assert model["host"] == "127.0.0.1"
    assert "tests/**" in text


def test_a_server_appears_uncontacted_with_all_that_can_apply_to_it(project):
    more = GIT + rule("push", "git.push") + rule("all", "support") + rule("other", "refund")
    more += table("git.log*", 'read_only = true\ntimeout = "1m"')
    manifest, text = read(agent(project, tools=["refund", "mcp:git"], more=more))
    [server] = manifest["agent"]["servers"]
    assert (server["program"], server["tools"], server["trust_hints"]) == ("no-such-server", ["*"], False)
    assert server["tables"] == [{"on": "git.log*", "sets": {"read_only": True, "timeout": "1m"}}]
    assert [r["id"] for r in manifest["refusals"]["rules"] if "support.git.*" in r["applies_to"]] == ["all", "push"]
    assert manifest["authority"]["actions"][0]["goes_ahead_without_a_person"]
    assert "hunter2" not in json.dumps(manifest) + text


def test_a_childs_calls_are_among_its_parents_actions(project):
    manifest, _ = read(agent(project, tools=["refund", "agent:clerk"], more=CHILD + allow("clerk")))
    free = {action["name"]: action["goes_ahead_without_a_person"] for action in manifest["authority"]["actions"]}
    assert free == {"support.ask_clerk": True, "support.clerk.refund": True, "support.refund": False}
    assert manifest["agent"]["children"] == ["clerk"]


@pytest.mark.parametrize(
    ("tools", "more"),
    [
        (["lookup", "refund"], allow("lookup")),
        (["refund", "agent:clerk"], CHILD),
        (["mcp:git"], GIT + table("git.log", "read_only = true")),
        (["mcp:git"], TRUSTED + table("git.*", 'floor = "human_review"')),
        (["git.log"], TRUSTED + table("git.log", "read_only = true") + allow("git.*")),
        (["git.log"], GIT + table("git.push", 'floor = "auto_approve"')),
    ],
)
def test_reading_and_handing_on_decide_nothing(project, tools, more):
    assert "nothing but reading" in read(agent(project, tools=tools, flow=NOTHING, more=more))[1]


@pytest.mark.parametrize(
    ("tools", "more", "setting"),
    [
        (["send_mail"], "", "the floor of support.send_mail"),
        (["refund"], allow("support"), 'entry "free"'),
        (["refund", "agent:clerk"], CHILD + allow("clerk"), "support.clerk.refund"),
        (["mcp:git"], TRUSTED, "trust_hints"),
        (["mcp:git"], TRUSTED + table("git.?", 'floor = "human_review"'), "trust_hints"),
        (["mcp:git"], GIT + table("git.p*", 'floor = "auto_approve"'), "git.p"),
        (["git.push"], GIT + table("git.*", 'floor = "auto_approve"'), "git.push"),
        (["mcp:git"], GIT + allow("*.push"), 'entry "free"'),
    ],
)
def test_a_change_that_could_go_ahead_alone_breaks_the_promise(project, tools, more, setting):
    with pytest.raises(ConfigError, match=f"is contradicted by .*{setting}"):
        agent(project, tools=tools, flow=NOTHING, more=more).load()
