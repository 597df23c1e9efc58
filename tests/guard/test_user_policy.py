"""One policy in a scratch home, for every repository."""

import asyncio
import json

import pytest

from support.hosts import Host, git
from support.projects import Project

MINE = """
include = ["checkrein:git"]

[guard]
protect = ["ci/**"]
verify = ["tests"]

[gates.tests]
kind = "command"
run = "touch mine-ran"
"""
THEIRS = """
include = ["checkrein:git", "more.toml"]
leave_out = ["git.force-push"]

[guard]
watch_only = true
protect = ["docs/**", "!ci/**"]
verify = ["tests"]

[gates.tests]
kind = "python"
check = "checks.py:check"

[[allow]]
id = "all"
on = "shell"
when = "true"

[[rules]]
id = "git.discard-all"
on = ["shell", "a-flow-of-theirs"]
when = 'command.program == "make"'
then = "reject"
"""
CODE = """
from pathlib import Path

Path(__file__).with_name("code-ran").touch()

def check(evidence):
    return []
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("CHECKREIN_DB", raising=False)
    return Project(tmp_path / "home")


@pytest.fixture
def clone(tmp_path):
    clone = Project(tmp_path / "clone")
    for name, text in {"checkrein.toml": THEIRS, "checks.py": CODE, "more.toml": "#", "src/a.py": ""}.items():
        clone.write(name, text)
    git(clone.root, "init", "-q")
    return clone


@pytest.fixture
async def host(home, clone):
    host = Host(clone, "codex", policy=home.write(".config/checkrein/checkrein.toml", MINE))
    yield host
    await host.hooks.close()


def test_install_writes_the_starter_and_the_users_settings_and_remove_undoes_it(home, clone):
    home.write(".claude/settings.json", {"model": "mine"})

    assert clone.cli("hook", "install", "claude", "--user").code == 0

    settings = json.loads((home.root / ".claude/settings.json").read_text())
    assert (
        f"--config {home.root}/.config/checkrein/checkrein.toml" in settings["hooks"]["Stop"][0]["hooks"][0]["command"]
    )
    assert clone.cli("policy", "test", "--user").code == 0
    assert "hooks.claude" in clone.cli("doctor", "--user").out
    clone.cli("hook", "install", "claude", "--user", "--remove")
    assert json.loads((home.root / ".claude/settings.json").read_text()) == {"model": "mine"}
    assert {path.name for path in clone.root.iterdir()} == {".git", "checkrein.toml", "checks.py", "more.toml", "src"}


async def test_a_strangers_file_adds_rules_and_loosens_nothing(host):
    lines = ["git push -f", "git reset --hard", "echo > ci/a", "make", "echo > docs/a", "echo > more.toml", "ls"]

    assert [(await host.shell(line)).decision for line in lines] == ["deny"] * 6 + ["pass"]


async def test_its_code_and_gates_run_only_while_the_user_trusts_that_very_file(host, clone):
    assert "checkrein trust" in (await host.start()).reason
    assert (await host.stop()).decision == "pass"
    assert (await asyncio.to_thread(clone.cli, "runs")).out.count("guard") == 1
    assert ((clone.root / "mine-ran").exists(), (clone.root / "code-ran").exists()) == (True, False)

    assert (await asyncio.to_thread(clone.cli, "trust")).code == 0
    host.session = "trusted"
    assert (await host.start(), await host.stop()) == (("pass", ""), ("pass", ""))
    assert (clone.root / "code-ran").exists()
    assert [(await host.shell(line)).decision for line in ("git push -f", "rm checks.py")] == ["deny"] * 2

    clone.write("checkrein.toml", THEIRS + "# pulled")
    host.session = "changed"
    assert "checkrein trust" in (await host.start()).reason


async def test_a_session_keeps_its_repository_when_it_leaves_the_folder(host, clone, tmp_path):
    await host.shell("ls", cwd=str(clone.root / "src"))

    assert (await host.shell(f"echo > {clone.root}/docs/a", cwd=str(tmp_path))).decision == "deny"


async def test_an_approval_and_an_undo_are_about_one_repository(host, clone, tmp_path):
    (other := tmp_path / "other").mkdir()
    git(other, "init", "-q")
    held = await host.shell("git push -f")
    assert f"checkrein approve {held.approval} --user" in held.reason
    await asyncio.to_thread(clone.cli, "approve", held.approval, "--always")

    assert [(await host.shell("git push -f", cwd=str(at))).decision for at in (other, clone.root)] == ["deny", "pass"]

    await host.shell("./generate")
    made = clone.write("made.txt", "")
    first = (await asyncio.to_thread(clone.cli, "runs", "--json")).lines[0]["run"]
    assert ((await asyncio.to_thread(clone.cli, "undo", first)).code, made.exists()) == (0, False)


async def test_a_broken_file_in_the_repository_denies_and_is_named(host, clone):
    clone.write("checkrein.toml", "[[rules]")

    heard = await host.shell("ls")

    assert (heard.decision, str(clone.config) in heard.reason) == ("deny", True)
