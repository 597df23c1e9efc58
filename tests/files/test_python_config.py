"""A project that is configured in Python alone."""

import json
import os
import re
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from pydantic import ValidationError

import checkrein
from checkrein import AgentConfig, CommandGateConfig, Config, ConfigError, Harness, Rule
from checkrein.config.section import Section
from checkrein.testing import ScriptedModel, temporary_harness

from support.projects import ANA, Project

LARGE_LIBRARIES = (
    "anthropic",
    "openai",
    "google",
    "langchain",
    "agents",
    "temporalio",
    "playwright",
    "mcp",
    "sqlalchemy",
)
SOURCE = Path(__file__).with_name("python_project.py").read_text()
APP = ("--config", "shop_app.py:harness")
ROOTLESS = "import checkrein\nconfig = checkrein.Config(models={'main': {'use': print}})\n"


@pytest.fixture
def shop(project):
    project.write("shop_app.py", SOURCE)
    return project


@pytest.fixture
def running(shop):
    """The application's own names, as in a process that the command line knows nothing of."""
    names = runpy.run_path(str(shop.root / "shop_app.py"))
    yield names
    names["harness"].close_sync()


def test_the_project_passes_strict_mypy_and_mistakes_in_it_do_not(shop, pytestconfig):
    mistakes = {"steps=5": "step=5", '"human_review"': '"review"', 'run="pytest", ': "", "tasks=3": 'tasks="3"'}
    wrong = SOURCE
    for right, mistake in mistakes.items():
        wrong = wrong.replace(right, mistake)
    shop.write("wrong.py", wrong)
    cache = pytestconfig.cache.mkdir("mypy")
    # Most of mypy's time would go to the providers' SDKs, which have no part in a configuration.
    shop.write("mypy.ini", f"[mypy]\n[mypy-{'.*,'.join(LARGE_LIBRARIES)}.*]\nfollow_imports = skip\n")
    command = [sys.executable, "-m", "mypy", "--strict", "--config-file=mypy.ini", f"--cache-dir={cache}"]
    ran = subprocess.run([*command, "shop_app.py", "wrong.py"], cwd=shop.root, capture_output=True, text=True)
    assert re.findall(r"(?m)^(\S+):\d+: error", ran.stdout) == ["wrong.py"] * len(mistakes), ran.stdout + ran.stderr


def test_the_project_builds_every_exported_section(running):
    exported = (getattr(checkrein, name) for name in checkrein.__all__)
    sections = [one.__name__ for one in exported if isinstance(one, type) and issubclass(one, Section)]
    assert [name for name in sections if f"cr.{name}(" not in SOURCE] == []
    assert running["other_sections"]().gates["speed"].floors.best_practices == 0.8


def test_a_gate_is_the_same_as_a_class_and_as_a_table():
    typed = Config(gates={"tests": CommandGateConfig(run="pytest")})
    table = {"gates": {"tests": {"kind": "command", "run": "pytest"}}}
    assert typed == Config(**table)
    assert typed.model_dump(mode="json", exclude_defaults=True) == table


@pytest.mark.parametrize(
    ("build", "said"),
    [
        (lambda: AgentConfig(model="m", instrutions="Help."), 'AgentConfig: unknown key instrutions; did you mean "in'),
        (lambda: AgentConfig(model="m", instructions="Help.", limits={"steps": 0}), "AgentConfig: limits.steps is"),
        (lambda: Rule(id="a", on="b", when="true", then="review"), "Rule: then is"),
        (lambda: Config(agents={"a": AgentConfig(model="m", instructions="Help.")}), 'names the model "m"'),
        (lambda: Config(models={"main": {}}), "models.main.use is missing"),
        (lambda: Config(gates={"g": {"run": "true"}}), "gates.g.kind is missing"),
        (lambda: Config(rules=iter([{"id": "a"}])), "when of rule 1 is missing"),
        (lambda: Harness("checkrein.toml"), "use Harness.load"),
        (lambda: Harness(Config(), database=""), "database must be a URL"),
        (lambda: Harness(Config(), database="journal.db"), "database must be a URL"),
    ],
)
def test_a_bad_configuration_is_a_config_error_that_names_the_key(build, said):
    with pytest.raises(ConfigError, match=said):
        build()


def test_a_bad_section_can_still_be_caught_as_pydantics_error():
    with pytest.raises(ValidationError, match="unknown key modls") as raised:
        Config(modls={})
    assert isinstance(raised.value, ValueError)
    assert [(error["type"], error["loc"]) for error in raised.value.errors()] == [("extra_forbidden", ("modls",))]


def test_the_command_line_answers_and_stops_the_running_application(shop, running):
    waiting = running["ask"]("ana")
    approval = shop.cli("approvals", "--json", *APP).one["id"]
    done = shop.cli("approve", approval, "--resume", "--as", "bo", "--json", *APP).one
    assert (done["run"], done["output"]) == (waiting.run, "Refunded.")
    elsewhere = Project(shop.write("elsewhere/file", "").parent)
    assert elsewhere.process("off", "support", "--config", shop.root / "shop_app.py:harness").code == 0
    assert running["ask"]("ana").status == "off"
    assert not shop.database.exists()


@pytest.mark.parametrize("name", ["shop_app.py:harness", "shop_app.py:config", "shop_app:harness"])
@pytest.mark.parametrize("command", ["doctor", "check --sarif found.sarif", "manifest", "runs", "audit verify"])
def test_commands_take_a_harness_or_a_config(shop, command, name):
    ran = shop.cli(*command.split(), "--config", name)
    assert ran.code == 0, ran.err


def test_the_file_is_run_once_though_its_own_code_is_named(project):
    settings = "gates={'g': {'kind': 'python', 'check': 'once_app.py:make'}}"
    code = f"import checkrein\nprint('ran')\ndef make(evidence=None): return []\nconfig = checkrein.Config({settings})"
    project.write("once_app.py", code)
    ran = project.cli("check", "--config", "once_app.py:config")
    assert (ran.code, ran.err.count("ran\n")) == (0, 1)


@pytest.mark.parametrize(
    ("code", "name", "said"),
    [
        (ROOTLESS, "bad_app.py", "name the Config or the Harness in it, as in bad_app.py:harness"),
        (ROOTLESS, "bad_app.py:confg", 'did you mean "config"'),
        (ROOTLESS, "gone.py:config", "there is no file gone.py"),
        ("config = {}", "bad_app.py:config", "must be a Config or a Harness, not dict"),
        (ROOTLESS.replace("use", "usee"), "bad_app.py:config", 'did you mean "use"? (bad_app.py, line 2)'),
    ],
)
def test_a_wrong_name_or_file_is_explained(project, code, name, said):
    project.write("bad_app.py", code)
    ran = project.cli("runs", "--config", name)
    assert (ran.code, said in ran.err) == (2, True), ran.err


def test_without_a_root_it_is_refused_from_a_folder_that_would_get_a_journal_of_its_own(project):
    project.write("service/rootless_app.py", ROOTLESS)
    ran = project.process("off", "--all", "--config", "service/rootless_app.py:config")
    assert (ran.code, "it sets no root" in ran.err) == (2, True)
    assert not list(project.root.rglob(".checkrein"))
    (project.root / ".checkrein").mkdir()
    assert project.cli("off", "--all", "--config", "service/rootless_app.py:config").code == 0
    assert project.database.exists()


def test_off_reaches_the_journal_of_a_broken_file_and_never_guesses_one(shop, running):
    assert running["ask"]("ana").status == "waiting"
    shop.write("shop_app.py", "def broken(:")
    unknown = shop.cli("off", "support", *APP)
    assert (unknown.code, "Nothing was switched off" in unknown.err, shop.database.exists()) == (2, True, False)
    assert shop.process("off", "support", *APP, env={"CHECKREIN_DB": f"sqlite:///{shop.root}/shop.db"}).code == 0
    assert running["ask"]("ana").status == "off"


def test_off_uses_the_default_journal_of_a_broken_file_and_names_it(project):
    harness = Harness(Config(root=project.root, models={"main": {"use": print}}))
    harness.on_sync(actor=ANA, all=True)
    project.write("broken_app.py", "import not_installed")
    ran = project.cli("off", "--all", "--json", "--config", "broken_app.py:harness")
    assert (ran.code, str(project.database) in ran.err) == (0, True)
    assert harness.result_sync(ran.one["run"]).status == "done"


@pytest.mark.databases("sqlite", "postgres")
def test_the_database_argument_takes_the_place_of_the_variable(project, monkeypatch):
    url = os.environ.get("CHECKREIN_DB") or f"sqlite:///{project.root}/given.db"
    monkeypatch.setenv("CHECKREIN_DB", f"sqlite:///{project.root}/ignored.db")
    first, second = project.decision().load(database=url), Harness(Config(root=project.root), database=url)
    run = first.off_sync("infra", actor=ANA).run
    assert second.result_sync(run).status == "done"
    assert not (project.root / "ignored.db").exists()
    assert not project.database.exists()
    first.close_sync()
    second.close_sync()


def test_the_password_in_the_database_argument_is_scrubbed(project):
    agents = {"a": {"model": "main", "instructions": "Never say correct-horse-battery."}}
    config = Config(root=project.root, models={"main": {"use": print}}, agents=agents)
    harness = Harness(config, database="postgresql://ana:correct-horse-battery@127.0.0.1/never_opened")
    manifest = json.dumps(harness.manifest_sync("a"))
    assert ("Never say" in manifest, "correct-horse-battery" in manifest) == (True, False)


def test_an_agent_cannot_write_the_file_that_built_its_configuration(project):
    writes = [{"tool": "write_file", "args": {"path": name, "content": "x = 1"}} for name in ("own_app.py", "notes.py")]
    code = """
        import checkrein, pathlib
        config = checkrein.Config(
            root=pathlib.Path(__file__).parent,
            models={"main": {"use": print}},
            agents={"coder": {"model": "main", "instructions": "Code.", "tools": ["write_file"]}},
            tools={"write_file": {"floor": "auto_approve"}},
        )
    """
    before = (file := project.write("own_app.py", code)).read_text()
    with temporary_harness(f"{file}:config", model=ScriptedModel({"calls": writes}, "Done.")) as harness:
        harness.run_sync("coder", "Write.", actor=ANA)
    assert (file.read_text(), (project.root / "notes.py").read_text()) == (before, "x = 1")


def test_an_installed_hook_guards_the_file_and_follows_a_change_in_it(project):
    code = "import checkrein\nconfig = checkrein.Config(rules=[{rules}])\n"
    project.write("hook_app.py", code.format(rules=""))
    assert project.cli("hook", "install", "claude", "--config", "hook_app.py:config").code == 0
    [entry] = json.loads((project.root / ".claude/settings.json").read_text())["hooks"]["PreToolUse"]
    assert f"--config {project.root}/hook_app.py:config" in entry["hooks"][0]["command"]

    with tempfile.TemporaryDirectory() as sockets:

        def hook(*words, line=""):
            call = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": line}}
            sent, env = json.dumps(call | {"session_id": "s"}), {"XDG_RUNTIME_DIR": sockets, "TMPDIR": sockets}
            return project.process("hook", *words, "--config", "hook_app.py:config", stdin=sent, env=env).out

        try:
            assert hook("claude", line="ls") == ""
            assert "hook_app.py is part of the guard" in hook("claude", line="echo > hook_app.py")
            rule = {"id": "none", "on": "shell", "when": "true", "then": "reject", "reason": "No shell today."}
            project.write("hook_app.py", code.format(rules=rule))
            assert "No shell today." in hook("claude", line="ls")
        finally:
            stopped = hook("--stop")
        assert "Stopped" in stopped
