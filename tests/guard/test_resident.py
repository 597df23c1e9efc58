"""The hook as a host runs it: real processes, with their sockets in a folder of the test's own."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest

from checkrein.hosts.resident import launch, protocol
from checkrein.hosts.resident.staleness import Freshness

CONFIG = """
[secrets]
token = { env = "SHOP_TOKEN" }

[[rules]]
id = "no-clean"
on = "shell"
when = 'command.program == "git" && "clean" in command.args'
then = "reject"
reason = "It deletes files."
"""
GATE = '[gates.own]\nkind = "python"\ncheck = "own.py:check"\n[guard]\nverify = ["own"]\n'
NOTES_PID = 'import os\nprint("noise")\nwith open("pids", "a") as f: print(os.getpid(), file=f)\n'
CHECK = "def check(evidence):\n    return [os.environ.get('FINDING', 'none')]\n"


class Host:
    def __init__(self, project, sockets):
        self.project, self.folder = project, Path(sockets) / f"checkrein-{os.geteuid()}"
        self.address = protocol.addresses(str(project.config))[0]

    def start(self, *words, env=None, **limits):
        """`limits` replace the constants of `protocol`."""
        code = f"from checkrein.hosts.resident import protocol; vars(protocol).update({limits})\n"
        return subprocess.Popen(
            [sys.executable, "-P", "-c", f"{code}from checkrein.cli import main; main()", "hook", *words],
            cwd=self.project.root,
            env=os.environ | (env or {}),
            text=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )

    def event(self, line="ls", **more):
        call = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": line}}
        return json.dumps({"session_id": "s", "cwd": str(self.project.root), **call, **more})

    def ask(self, line="ls", *words, **options):
        """The reason for a denial, or None. It returns only once nothing holds the hook's pipes."""
        process = self.start("claude", *words, **options)
        out, err = process.communicate(self.event(line), timeout=120)
        assert (process.returncode, err) == (0, "")
        return denial(out)

    @property
    def loads(self):
        """The processes that have loaded the project."""
        return list(map(int, (self.project.root / "pids").read_text().split()))


def denial(out):
    if not out:
        return None
    said = json.loads(out)["hookSpecificOutput"]
    assert said["permissionDecision"] == "deny"
    return said["permissionDecisionReason"]


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] in ("", "Z")


@pytest.fixture
def host(project, monkeypatch):
    project.config.write_text(CONFIG + GATE)
    project.write("own.py", NOTES_PID + CHECK)
    with tempfile.TemporaryDirectory(dir="/tmp") as sockets:
        for name in ("XDG_RUNTIME_DIR", "TMPDIR"):
            monkeypatch.setenv(name, sockets)
        yield Host(project, sockets)
        launch.stop(str(project.config))


def test_many_first_calls_start_one_resident_which_serves_until_it_is_stopped(host, project):
    callers = [host.start("claude") for _ in range(6)]
    for caller in callers:
        caller.stdin.write(host.event("git clean -f"))
        caller.stdin.close()
    for caller in callers:
        with caller:
            assert "It deletes files." in denial(caller.stdout.read())
    other = host.start("claude", "--as", "ana", f"--config={project.root}", env={"TERM_SESSION": "other"})
    assert other.communicate(host.event(session_id="other")) == ("", "")
    [resident] = host.loads
    assert host.folder.stat().st_mode & 0o777 == 0o700

    warm = host.start("claude", env={"PYTHONPROFILEIMPORTTIME": "1"}).communicate(host.event())[1]
    assert not {"json", "typer", "socket", "asyncio"} & {line.split("|")[-1].strip() for line in warm.splitlines()}

    stop = host.event(hook_event_name="Stop", stop_hook_active=False)
    assert "from the caller" in host.start("claude", env={"FINDING": "from the caller"}).communicate(stop)[0]

    assert project.cli("hook", "--stop", "--json").one == {"stopped": [resident]}
    until(lambda: all(map(has_ended, host.loads)))
    assert project.cli("hook", "--stop", "--json").one == {"stopped": []}
    assert '"ana"' in project.cli("receipts", "--json").out


def test_a_changed_rule_counts_from_the_next_call_and_an_idle_resident_exits(host, project):
    assert host.ask("git stash") is None
    project.config.write_text((CONFIG + GATE).replace('"clean"', '"stash"'))
    assert "It deletes files." in host.ask("git stash", IDLE_SECONDS=0.1)
    until(lambda: all(map(has_ended, host.loads)))
    assert not os.path.exists(host.address)


@pytest.mark.parametrize("change", ["code", "state", "secret", "database", "package", "installation"])
def test_a_resident_knows_when_it_is_out_of_date(host, project, monkeypatch, change):
    project.write(".checkrein/journal.db", "")
    module = type(sys)("checkrein.part")
    module.__file__ = str(project.write("part.py", ""))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    freshness = Freshness(config := str(project.config), time.time_ns())
    freshness.extend([project.root / "own.py"])
    monkeypatch.setenv("UNRELATED", "1")
    assert freshness.holds(protocol.describe_setting(config))
    {
        "code": lambda: project.write("own.py", CHECK),
        "state": lambda: shutil.rmtree(project.root / ".checkrein"),
        "secret": lambda: monkeypatch.setenv("SHOP_TOKEN", "made-up-token"),
        "database": lambda: monkeypatch.setenv("CHECKREIN_DB", "sqlite:///other.db"),
        "package": lambda: project.write("part.py", "newer = True"),
        "installation": lambda: monkeypatch.setattr(sys, "prefix", "/other"),
    }[change]()
    assert not freshness.holds(protocol.describe_setting(config))


def test_a_hung_resident_gives_a_denial_and_a_killed_one_is_replaced(host, project):
    assert host.ask() is None
    os.kill(host.loads[0], signal.SIGKILL)
    until(lambda: has_ended(host.loads[0]))
    assert host.ask() is None
    os.kill(host.loads[1], signal.SIGSTOP)
    try:
        assert "no answer within 0.3 s" in host.ask(CALL_SECONDS=0.3)
        assert not os.path.exists(host.address)
    finally:
        os.kill(host.loads[1], signal.SIGCONT)
    until(lambda: has_ended(host.loads[1]))


@pytest.mark.parametrize("said", [b"+", b"+0 0 0", b"+0 90 0\n{"])
def test_a_resident_that_dies_in_the_middle_of_a_call_gives_a_denial(host, said):
    host.folder.mkdir(0o700)
    with socket.socket(socket.AF_UNIX) as listener, host.start("claude") as caller:
        listener.bind(host.address)
        listener.listen()
        caller.stdin.write(host.event())
        caller.stdin.close()
        with listener.accept()[0] as line, line.makefile("rb") as stream:
            protocol.HookRequest.read(stream)
            line.sendall(said)
        assert "ended before it had answered" in denial(caller.stdout.read())


def test_a_socket_folder_that_others_can_enter_is_not_used_and_the_hook_answers_alone(host):
    host.folder.mkdir()
    host.folder.chmod(0o777)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(host.address)
        listener.listen()
        assert "It deletes files." in host.ask("git clean -f")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    until(lambda: has_ended(host.loads[0]))


def test_a_folder_too_long_for_a_socket_is_passed_over(host, project, monkeypatch):
    (long := project.root / ("x" * 100)).mkdir()
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(long))
    assert protocol.addresses(str(project.config))[0] == host.address


@pytest.mark.parametrize(
    ("library", "cause"),
    [("raise ImportError('it is damaged')", "it is damaged"), ("import os; os._exit(1)", "ended before")],
)
def test_a_library_that_fails_or_crashes_gives_a_denial(host, project, library, cause):
    assert cause in host.ask(env={"PYTHONPATH": str(project.write("broken/pydantic.py", library).parent)})


def test_broken_code_gives_a_denial_until_it_is_mended(host, project):
    project.write("own.py", NOTES_PID + "import not_there")
    assert "not_there" in host.ask()
    project.write("own.py", NOTES_PID + CHECK)
    assert host.ask() is None


def test_a_gate_does_not_outlive_the_hook_that_ran_it(host, project):
    project.write("slow.sh", "echo $$ > pid.new; mv pid.new pids; exec sleep 600")
    project.config.write_text('[gates.slow]\nkind = "command"\nrun = "sh slow.sh"\n[guard]\nverify = ["slow"]\n')
    with host.start("claude") as caller:
        caller.stdin.write(host.event(hook_event_name="Stop", stop_hook_active=False))
        caller.stdin.close()
        until((project.root / "pids").exists)
        caller.kill()
    until(lambda: has_ended(host.loads[0]))


def test_a_missing_configuration_gives_a_denial(host, project):
    project.config.unlink()
    assert "checkrein.toml" in host.ask()
    assert not os.path.exists(host.address)


@pytest.mark.parametrize(("limit", "cause"), [({"INPUT_SECONDS": 0.2}, "did not end"), ({"MAX_INPUT": 9}, "larger")])
def test_input_without_end_gives_a_denial(host, limit, cause):
    with host.start("claude", **limit) as caller:
        with suppress(BrokenPipeError):
            os.write(caller.stdin.fileno(), host.event().encode())
        out, err = caller.stdout.read(), caller.stderr.read()
    assert cause in (err if caller.returncode == 2 else denial(out))


@pytest.mark.parametrize(
    ("words", "cause"), [("clade", '"claude"'), ("claude --wat", "--wat"), ("claude --as=", "a value"), ("", "HOST")]
)
def test_a_bad_call_exits_2_with_a_reason(host, words, cause):
    caller = host.start(*words.split())
    out, err = caller.communicate("")
    assert (caller.returncode, out, cause in err) == (2, "", True), err
