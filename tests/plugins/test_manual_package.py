"""The package that docs/plugins.md describes is built and installed, and each of its four plugins is used."""

import json
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
from docs.manual import blocks

from checkrein import ConfigError
from checkrein.manifest.text import manifest_sections

from support.agents import call, calls, final
from support.packages import install
from support.projects import ANA, BO, ROOT

CONFIG = """
models.main.use = "scripted:script.jsonl"
agents.shop = { model = "main", instructions = "Shop.", tools = ["basket"], verify = ["light"] }
toolsets.basket.most_items = 2
gates.light = { kind = "size", files = ["*.txt"], most_bytes = 5 }

[[rules]]
id = "strangers"
on = "send_basket"
when = 'domain(args.to) != "shop.example"'
then = "reject"

[[rules]]
id = "no-rm"
on = "shell"
when = 'command.program == "rm"'
then = "reject"
reason = "Keep it."
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    files = {block.title.removeprefix("acme/"): block.text for block in blocks(ROOT / "docs/plugins.md")}
    return install(tmp_path_factory.mktemp("acme"), files)


@pytest.fixture
def shop(project, installed, monkeypatch):
    monkeypatch.syspath_prepend(installed)
    monkeypatch.setenv("PYTHONPATH", str(installed))
    project.write("checkrein.toml", CONFIG)
    project.write("poem.txt", "one\n")
    project.script(final())
    return project


def change(project, old, new):
    assert old in CONFIG
    project.write("checkrein.toml", CONFIG.replace(old, new))


@asynccontextmanager
async def loaded(project):
    yield (harness := project.load())
    await harness.close()


async def results(harness, run):
    acted = (event["content"] for event in (await harness.show(run))["events"] if event["kind"] == "acted")
    return [content.get("value") or content["problem"] for content in acted]


def test_the_gate_passes_fails_and_is_proved(shop):
    assert shop.cli("check").code == 0
    change(shop, "most_bytes = 5", 'most_bytes = 5, defects = [{ name = "long", file = "poem.txt", append = "two" }]')
    assert shop.cli("check", "--prove").code == 0
    shop.write("poem.txt", "one\ntwo\n")
    [gate] = shop.load().check_sync(actor=ANA).gates
    assert (gate.kind, gate.status, str(gate.findings[0])) == ("size", "failed", "poem.txt: has 8 bytes")


async def test_the_toolset_keeps_its_state_over_a_wait_and_the_function_rules_on_it(shop):
    added = calls(*(call("add_item", item=item) for item in ("tea", "jam", "ham")))
    sent = [calls(call("send_basket", to=to)) for to in ("bo@far.example", "no address", "bo@SHOP.example")]
    shop.script(added, *sent, final())
    async with loaded(shop) as harness:
        run = await harness.run("shop", "Buy.", actor=ANA)
        assert run.status == "waiting"
    async with loaded(shop) as harness:
        [approval] = await harness.approvals()
        await harness.approve(approval.id, actor=BO)
        assert (await harness.resume(run.run, actor=ANA)).status == "done"
        assert await results(harness, run.run) == [1, 2, "the basket is full", "Sent tea, jam to bo@SHOP.example."]


async def test_a_function_of_the_project_wins_over_a_tool_of_the_same_name(shop):
    shop.write("own.py", "from checkrein import tool\n@tool(read_only=True)\ndef add_item(): return 'mine'")
    change(shop, '["basket"]', '["basket", "own.py:add_item"]')
    shop.script(calls(call("add_item")), final())
    async with loaded(shop) as harness:
        assert await results(harness, (await harness.run("shop", "Buy.", actor=ANA)).run) == ["mine"]


def test_the_host_is_installed_rules_on_calls_and_protects_its_hooks(shop):
    assert shop.cli("hook", "install", "acme").code == 0
    assert "BeforeCall" in json.loads((shop.root / ".acme/hooks.json").read_text())["hooks"]

    def hook(line):
        sent = {"hook_event_name": "BeforeCall", "session_id": "1", "cwd": str(shop.root), "tool_name": "terminal"}
        ran = shop.process("hook", "acme", stdin=json.dumps(sent | {"tool_input": {"command": line}}))
        assert ran.code == 0, ran.err
        return json.loads(ran.out or "{}")

    assert "Keep it." in hook("rm poem.txt")["why"]
    assert hook("echo {} > .acme/hooks.json")["allowed"] is False
    assert hook("ls") == {}


def test_the_manifest_and_the_doctor_name_the_package(shop):
    manifest = shop.load().manifest_sync("shop")
    assert [tuple(used.values()) for used in manifest["plugins"]] == [
        ("gate kind", "size", "acme", "1.0"),
        ("rule function", "domain", "acme", "1.0"),
        ("toolset", "basket", "acme", "1.0"),
    ]
    assert "It uses the toolset basket, from the package acme 1.0." in dict(manifest_sections(manifest))["Plugins"]
    assert 'the host "acme" of acme 1.0' in [line.get("message") for line in shop.cli("doctor", "--json").lines]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("most_bytes", "most_byte", 'gates.light: unknown key most_byte; did you mean "most_bytes"'),
        ("most_bytes = 5", 'most_bytes = "x"', "gates.light: most_bytes is"),
        ('"size"', '"sise"', 'did you mean "size"'),
        ("most_items", "most_item", 'toolsets.basket: unknown key most_item; did you mean "most_items"'),
        ("toolsets.basket", "toolsets.baskit", 'no toolset "baskit"; did you mean "basket"'),
        ("toolsets.basket", "toolsets.browser", "it is built in"),
        ('["basket"]', '["baskit"]', "installed toolsets: ask_person, basket, browser, workspace"),
        ('["basket"]', '["basket.add"]', 'has no tool "add"'),
        ("domain(args.to)", "domain(3)", "domain"),
    ],
)
def test_a_mistake_fails_the_load_and_is_named(shop, old, new, complaint):
    change(shop, old, new)
    with pytest.raises(ConfigError, match=complaint):
        shop.load()


def test_nothing_is_imported_that_the_project_does_not_name_and_a_host_loads_nothing_heavy(shop):
    shop.write("checkrein.toml", "")
    program = """
import sys
import acme.hosts
assert "pydantic" not in sys.modules
from checkrein import Harness
Harness.load()
assert not {"acme.gates", "acme.toolsets"} & sys.modules.keys()
"""
    ran = subprocess.run([sys.executable, "-c", program], cwd=shop.root, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
