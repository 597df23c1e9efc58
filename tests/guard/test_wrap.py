"""`wrap`, with real bubblewrap, a scratch home, and loopback servers of the test's own."""

import json
import os
import pty
import select
import shlex
import subprocess
import sys
import termios
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.hosts import git
from support.projects import Project

POLICY = """
include = ["checkrein:git", "company.toml"]

[guard]
verify = ["tests"]

[gates.tests]
kind = "command"
run = "cat ~/.ssh/key {home}/.ssh/key .checkrein/* > gate-saw; touch {home}/gate-wrote; true"
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = Project(tmp_path / "home")
    monkeypatch.setenv("HOME", str(home.root))
    monkeypatch.delenv("CHECKREIN_DB", raising=False)
    home.write(".ssh/key", "made-up key")
    home.write(".gitconfig", "[user]\nname = Ana\nemail = ana@example.com")
    return home


@pytest.fixture
def project(home):
    project = Project(home.root / "work" / "app")
    project.write("checkrein.toml", POLICY.format(home=home.root))
    project.write("company.toml", "# No rules yet.")
    project.write(".githooks/pre-push", "")
    git(project.root, "init", "-q")
    git(project.root, "config", "core.hooksPath", ".githooks")
    return project


def wrapped(project, script, *options, **more):
    return project.process("wrap", *options, "--", "bash", "-c", script, **more)


def which_work(project, lines, *options):
    ran = wrapped(
        project, "\n".join(f"({line}) >/dev/null 2>&1 && echo {shlex.quote(line)}" for line in lines), *options
    )
    return ran.out.splitlines(), ran.err


def hook(event, command=None, options="", **fields):
    call = {"tool_name": "Bash", "tool_input": {"command": command}} if command else {}
    payload = json.dumps({"session_id": "s", "hook_event_name": event, **call, **fields})
    return f"echo {shlex.quote(payload)} | {sys.executable} -m checkrein hook codex {options}"


def test_it_can_work_and_commit_but_not_reach_keys_or_what_runs_outside(project, home):
    allowed = ["echo a > a.py", "git add a.py && git commit -qm Add", "git checkout -qb other", "touch ~/state /tmp/t"]
    refused = [
        "cat ~/.ssh/key",
        "cat .checkrein/journal.db",
        "ls .checkrein | grep .",
        "echo >> checkrein.toml",
        "mv company.toml other.toml",
        "git config alias.x status",
        "touch .git/hooks/pre-commit",
        "echo > .githooks/pre-push",
        "echo /tmp > .git/commondir",
        "mv .git old",
        "mkdir -p .claude && touch .claude/settings.json",
        "touch /usr/made",
        '[ -n "$A_TOKEN" ]',
    ]
    before = {path.name for path in (project.root / ".git").iterdir()}

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("A_TOKEN", "made-up")
        assert which_work(project, allowed + refused) == (allowed, "")

    assert git(project.root, "log", "--format=%an %s") == "Ana Add\n"
    assert {path.name for path in (project.root / ".git").iterdir()} - before == {"COMMIT_EDITMSG", "index", "logs"}
    assert ((home.root / "state").exists(), (project.root / ".claude").exists()) == (False, False)
    assert wrapped(project, "ls ~/state; exit 7").code == 7


def test_what_no_mount_can_stop_is_set_aside(project, home):
    ran = wrapped(project, f"git init -q lib; echo {{}} > .mcp.json; ln -s {home.root}/.ssh/key a.json; ln -s lib b")

    assert ran.err.endswith(": .mcp.json, a.json, lib/.git\n")
    assert [os.path.lexists(project.root / name) for name in ("lib/.git", "a.json", "b")] == [False, False, True]


def test_hooks_get_rulings_but_no_approvals_and_the_gates_run_inside(project, home):
    push = hook("PreToolUse", "git push -f", "--as root --config /tmp/other.toml")
    approve = f"{sys.executable} -m checkrein approve $({push} | grep -o '[a-z0-9]*-1') >/dev/null 2>&1 || echo refused"

    ran = wrapped(
        project, "\n".join([hook("SessionStart"), hook("PreToolUse", "ls"), approve, push, hook("Stop")]), "--as", "ana"
    )

    refused, denied = ran.out.splitlines()
    assert (refused, json.loads(denied)["hookSpecificOutput"]["permissionDecision"]) == ("refused", "deny")
    assert [approval["requester"] for approval in project.cli("approvals", "--json").lines] == ["ana"]
    assert ((project.root / "gate-saw").read_text(), (home.root / "gate-wrote").exists()) == ("", False)
    assert project.cli("runs", "--json").lines[0]["status"] == "done"


@pytest.fixture
def servers():
    class Hello(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked = True
            self.send_response(204)
            self.end_headers()

    both = [HTTPServer(("127.0.0.1", 0), Hello) for _ in range(2)]
    for server in both:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield both
    for server in both:
        server.shutdown()
        server.server_close()


def test_a_known_host_gets_its_own_api_and_settings_and_nothing_else(project, home, servers, tmp_path):
    api, other = (f"127.0.0.1:{server.server_port}" for server in servers)
    get = f"{sys.executable} -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])'"
    home.write(".claude/settings.json", "mine")
    stand_in = Project(tmp_path).write(
        "bin/claude",
        f"#!/bin/bash\n{get} $ANTHROPIC_BASE_URL; {get} http://{other}; no_proxy='*' {get} http://{other}\n"
        "echo > ~/.claude/settings.json; mv ~/.claude ~/old; touch ~/.claude/history && cat ~/.claude/settings.json",
    )
    stand_in.chmod(0o755)

    ran = project.process("wrap", "--", stand_in, env={"ANTHROPIC_BASE_URL": f"http://{api}"})

    assert [hasattr(server, "asked") for server in servers] == [True, False]
    assert (ran.out, ran.err.endswith(f"does not list them: {other}\n")) == ("mine", True)
    assert "checkrein hook install claude" in ran.err
    assert other in project.cli("show", project.cli("runs", "--json").one["run"]).out


def test_it_gets_a_terminal_of_its_own(project):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (31, 97))
    modes = termios.tcgetattr(theirs)
    script = "trap 'echo interrupted; exit 5' INT; stty size < /dev/tty; read line; echo got $line; sleep 60 & wait"
    words = [sys.executable, "-m", "checkrein", "wrap", "--", "bash", "-c", script]

    with subprocess.Popen(words, cwd=project.root, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        for awaited, typed in ((b"31 97", b"hi\r"), (b"got hi", b"\x03"), (b"interrupted", b"")):
            seen = b""
            while awaited not in seen:
                assert select.select([ours], [], [], 60)[0], seen
                seen += os.read(ours, 1000)
            os.write(ours, typed)

    assert (process.returncode, termios.tcgetattr(theirs)) == (5, modes)
    os.close(ours), os.close(theirs)


def test_the_agent_is_stopped_when_a_wall_is_replaced_from_outside(project):
    with project.start("wrap", "--", "bash", "-c", "echo up; sleep 60") as process:
        assert process.stdout.readline() == "up\n"
        git(project.root, "config", "pull.rebase", "true")

        assert ".git/config was replaced" in process.communicate(timeout=30)[1]


def test_under_the_users_policy_a_clone_does_not_choose_its_own_walls(project, home):
    policy = home.write(".config/checkrein/checkrein.toml", "")
    home.write("notes/a", "")
    project.write("checkrein.toml", '[sandbox]\nread = ["~/notes"]')

    assert which_work(project, ["ls ~/notes", f"ls {policy.parent}/.checkrein", "touch a"]) == (["touch a"], "")
    assert which_work(project, ["ls ~/notes"], "--config", ".") == (["ls ~/notes"], "")


def test_with_no_sandbox_it_refuses(project, tmp_path):
    project.write("checkrein.toml", "[sandbox]\nrun_without_a_sandbox = true")

    ran = project.process("wrap", "--", "/usr/bin/touch", "made", env={"PATH": str(tmp_path)})

    assert (ran.code, "install bubblewrap" in ran.err, (project.root / "made").exists()) == (2, True, False)
