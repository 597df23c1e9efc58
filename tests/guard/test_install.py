"""`hook install` edits a host's settings without harm to what is there."""

import codecs
import json
import shlex
import subprocess

import pytest

from checkrein.hosts.adapters import adapter_for
from checkrein.hosts.resident import protocol

from support.hosts import HOSTS

SETTINGS = {host: adapter_for(host).settings for host in HOSTS}
THEIRS = {
    "model": "café",
    "hooks": {
        "PreToolUse": [
            {"matcher": "Bash", "hooks": [{"type": "command", "command": "checkrein hook claude && ./log.sh"}]}
        ],
        "PostToolUse": [],
    },
}


@pytest.fixture(autouse=True)
def configured(project):
    project.config.write_text("[guard]\n")


def hook_of(project, host, event):
    entry = json.loads((project.root / SETTINGS[host].file).read_text("utf-8-sig"))["hooks"][event][-1]
    return entry["hooks"][0] if SETTINGS[host].grouped else entry


@pytest.mark.parametrize("host", HOSTS)
def test_it_can_be_repeated_and_undone(project, host):
    file = project.root / SETTINGS[host].file
    assert project.cli("hook", "install", host, "--json").one["changed"]
    written = file.read_bytes()
    assert {adapter_for(host).moments[event] for event in json.loads(written)["hooks"]} == {"start", "tool", "stop"}
    assert not project.cli("hook", "install", host, "--json").one["changed"]
    assert file.read_bytes() == written
    assert project.cli("hook", "install", host, "--remove", "--json").one["changed"]
    assert not file.exists()
    assert not project.cli("hook", "install", host, "--remove", "--json").one["changed"]


@pytest.mark.parametrize("host", HOSTS)
def test_the_host_waits_longer_than_the_hook_takes(project, host):
    project.cli("hook", "install", host)
    settings, ticks = SETTINGS[host], 1000 if host == "gemini" else 1
    assert hook_of(project, host, settings.before)["timeout"] > protocol.CALL_SECONDS * ticks
    assert hook_of(project, host, settings.stop)["timeout"] > protocol.STOP_SECONDS * ticks


def test_a_host_that_can_fail_closed_is_told_to(project):
    project.cli("hook", "install", "claude")
    project.cli("hook", "install", "cursor")
    assert hook_of(project, "claude", "PreToolUse")["onFailure"] == "block"
    assert hook_of(project, "cursor", "preToolUse")["failClosed"] is True


@pytest.mark.parametrize("host", ["codex", "gemini"])
def test_elsewhere_a_missing_program_denies(project, host):
    project.cli("hook", "install", host)
    line = hook_of(project, host, SETTINGS[host].before)["command"]
    gone = line.replace(shlex.split(line)[0], str(project.root / "gone"), 1)
    ran = subprocess.run(gone, shell=True, capture_output=True, stdin=subprocess.DEVNULL)
    assert (ran.returncode, b"gone" in ran.stderr) == (2, True)


@pytest.mark.parametrize(
    ("mark", "end", "indent"), [(b"", "\n", 2), (codecs.BOM_UTF8, "\r\n", 4), (b"", "\n", "\t")], ids=str
)
def test_the_users_settings_come_back_byte_for_byte(project, mark, end, indent):
    file = project.write(".claude/settings.json", "")
    saved = mark + (json.dumps(THEIRS, indent=indent, ensure_ascii=False) + "\n").replace("\n", end).encode()
    file.write_bytes(saved)
    file.chmod(0o600)
    project.cli("hook", "install", "claude")
    assert json.loads(file.read_bytes())["hooks"]["PreToolUse"][:-1] == THEIRS["hooks"]["PreToolUse"]
    project.cli("hook", "install", "claude", "--remove")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (saved, 0o600)


def test_an_earlier_hook_is_replaced_and_odd_names_stay_text(project):
    config = project.write("it's $(my) app/checkrein.toml", "[guard]\n")
    file = config.parent / ".claude/settings.json"
    project.cli("hook", "install", "claude", "--config", config)
    project.cli("hook", "install", "claude", "--config", config, "--as", "ana; b")
    [group] = json.loads(file.read_text())["hooks"]["PreToolUse"]
    words = shlex.split(group["hooks"][0]["command"])
    assert words[1:] == ["hook", "claude", "--config", str(config), "--as", "ana; b"]


def test_an_empty_file_behind_a_link_is_filled(project):
    real, link = project.write("dotfiles/claude.json", "\n"), project.root / ".claude/settings.json"
    link.parent.mkdir()
    link.symlink_to(real)
    assert project.cli("hook", "install", "claude").code == 0
    assert link.is_symlink()
    assert "PreToolUse" in real.read_text()


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b'{\n// mine\n"a": 1}', "line 2, column 1: a comment"),
        (b'{"a": 1,}', "a trailing comma"),
        (b'{"a": 1, "a": 2}', '"a"'),
        (b"[]", "must hold an object"),
        (b'{"hooks": {"Stop": {}}}', "hooks.Stop must be a list"),
        ("{}".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_file_that_cannot_be_parsed_is_not_touched(project, saved, cause):
    file = project.write(".claude/settings.json", "")
    file.write_bytes(saved)
    ran = project.cli("hook", "install", "claude")
    assert (ran.code, cause in ran.err, file.read_bytes()) == (2, True, saved), ran.err


def test_doctor_sees_hooks_that_a_move_has_left_behind(project):
    config = project.write("old/checkrein.toml", "[guard]\n")
    project.cli("hook", "install", "cursor", "--config", config)
    assert project.cli("doctor", "--config", config, "--json").lines[-1]["check"] == "hooks.cursor"
    ran = project.cli("doctor", "--config", config.parent.rename(project.root / "new"), "--json")
    assert (ran.code, "hook install cursor" in ran.lines[-1]["message"]) == (2, True)


def test_nothing_is_installed_for_a_broken_or_missing_configuration(project):
    project.config.write_text("[gaurd]\n")
    assert "gaurd" in project.cli("hook", "install", "claude").err
    project.config.unlink()
    assert "init guard" in project.cli("hook", "install", "claude").err
    assert not (project.root / ".claude").exists()
