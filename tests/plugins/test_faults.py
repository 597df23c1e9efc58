"""Plugins that are broken, that clash, or that take a built-in name."""

import logging

import pytest

from checkrein import ConfigError
from checkrein.core.plugins import GROUPS

from support.agents import call, calls, final
from support.packages import install
from support.projects import ANA, request

PYPROJECT = """
[project]
name = "odd"
version = "2"

[project.entry-points]
"checkrein.gates".quotes = "odd:Echo"
"checkrein.gates".silent = "odd:Silent"
"checkrein.gates".absent = "odd.absent:Gate"
"checkrein.gates".wrong = "odd:Line"
"checkrein.rule_functions".off_the_loop = "odd:off_the_loop"
"checkrein.toolsets" = { line = "odd:Line", empty = "odd:Empty", browser = "odd:Line" }
"""
CODE = """
import asyncio

from checkrein import Context, tool
from checkrein.plugins import Finding, Gate, GateConfig, Outcome, Toolset

seen = []


def off_the_loop() -> bool:
    return asyncio._get_running_loop() is None


class EchoConfig(GateConfig):
    model: int = 1
    run: int = 1


class Echo(Gate[EchoConfig]):
    safe_on_agent_work = True

    async def check(self, context):
        return Outcome(note=(await context.shell("echo $HOME")).out.strip())


class Silent(Gate):
    async def check(self, context):
        pass


class Empty(Toolset):
    pass


class Line(Toolset):
    async def open(self):
        seen.append("open")
        if len(seen) == 1:
            raise OSError("busy")

    @tool(read_only=True)
    def dial(self, context: Context, number: int = 0):
        seen.append(context.idempotency_key)

    async def close(self):
        seen.append("close")
        raise OSError("stuck")
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return install(tmp_path_factory.mktemp("odd"), {"pyproject.toml": PYPROJECT, "odd/__init__.py": CODE})


@pytest.fixture
def load(project, installed, monkeypatch):
    monkeypatch.syspath_prepend(installed)

    def load(*lines, kind="quotes", tool="workspace"):
        project.script(*lines, final())
        settings = f"""
            models.main.use = "scripted:script.jsonl"
            agents.a = {{ model = "main", instructions = "Go.", tools = ["{tool}"], verify = ["g"] }}
            gates.g.kind = "{kind}"
        """
        project.write("checkrein.toml", settings)
        return project.load()

    return load


def test_every_built_in_plugin_can_be_found_and_imported():
    assert all(callable(group.get(name).load()) for group in GROUPS for name in group.built_in)


@pytest.mark.parametrize(
    ("named", "complaint"),
    [
        ({"kind": "absent"}, "could not be imported.*uninstall odd"),
        ({"kind": "wrong"}, "is not a subclass of checkrein.plugins.Gate"),
        ({"kind": "silent"}, "outside the sandbox"),
        ({"tool": "empty"}, "has no method with @tool"),
        ({"tool": "browser"}, "has a name that is reserved"),
    ],
)
def test_a_plugin_that_cannot_be_used_fails_the_load(load, named, complaint):
    with pytest.raises(ConfigError, match=complaint):
        load(**named)


def test_two_packages_with_one_name_are_both_named(load, tmp_path, monkeypatch):
    files = {"pyproject.toml": PYPROJECT.replace('"odd"', '"even"'), "even/__init__.py": ""}
    monkeypatch.syspath_prepend(install(tmp_path / "even", files))
    with pytest.raises(ConfigError, match="is offered by even and odd"):
        load()


def test_a_gate_that_returns_nothing_is_broken(load):
    assert [gate.status for gate in load(kind="silent", tool="line").check_sync(actor=ANA).gates] == ["broken"]


def test_a_package_wins_over_a_built_in_kind_and_its_shell_is_sandboxed_on_an_agents_work(load, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    harness = load()
    assert [gate.note for gate in harness.check_sync(actor=ANA).gates] == [str(tmp_path)]
    events = harness.show_sync(harness.run_sync("a", "Go.", actor=ANA).run)["events"]
    assert [event["content"]["note"] for event in events if event["kind"] == "checked"] == ["/tmp"]
    assert harness.manifest_sync("a")["agent"]["gates"][0]["model"] is None


def test_a_toolset_is_opened_until_that_works_and_a_fault_in_closing_is_only_logged(load, caplog):
    harness = load(calls(*(call("dial", number=number) for number in range(3))), tool="line")
    from odd import seen

    with caplog.at_level(logging.WARNING):
        assert harness.run_sync("a", "Go.", actor=ANA).status == "done"
    failed, opened, first_key, second_key, closed = seen
    assert (failed, opened, closed) == ("open", "open", "close")
    assert first_key != second_key
    assert "stuck" in caplog.text


def test_a_rule_function_is_called_off_the_event_loop(project, installed, monkeypatch):
    monkeypatch.syspath_prepend(installed)
    project.decision(more='[[rules]]\nid = "r"\non = "infra"\nwhen = "!off_the_loop()"\nthen = "reject"')
    assert project.load().decide_sync("infra", request(), actor=ANA).status == "done"
