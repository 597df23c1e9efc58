"""Nothing is lost, doubled or stuck when a process forks or just exits."""

import os
import signal
import subprocess
import sys

import pytest

from support.journals import acts, with_act
from support.projects import ANA, ROOT, request

ENVIRONMENT = {"PYTHONPATH": str(ROOT / "tests")}


def program(project, name):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-m", "support.forks", name]
    return subprocess.Popen(command, cwd=project.root, env=os.environ | ENVIRONMENT, text=True, **pipes)


def once(project, verb, *args):
    harness = project.load()
    try:
        return getattr(harness, f"{verb}_sync")(*args, actor=ANA)
    finally:
        harness.close_sync()


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize("name", ["after_a_read", "during_a_long_read"])
def test_a_child_s_runs_are_kept_when_its_parent_has_gone(project, name):
    with_act(project).config.write_text(project.config.read_text().replace("act =", 'id_field = "id"\nact ='))
    with program(project, name) as process:
        for id in ("c1", "c2"):
            assert process.stdout.readline() == "done\n"
            assert once(project, "decide", "infra", request(id, what="x")).repeat
            print(file=process.stdin, flush=True)
    assert [id for id in acts(project) if id[0] == "c"] == ["c1", "c2"]
    assert once(project, "audit_verify").ok


def test_children_that_are_forked_while_runs_are_under_way_all_finish(project):
    assert program(with_act(project), "under_load").communicate(timeout=200) == (" ".join("0" * 12) + "\n", "")
    harness = project.load()
    assert len(set(acts(project))) == len(acts(project)) == len(harness.runs_sync(status="done", last=10_000))
    assert harness.audit_verify_sync().ok


@pytest.mark.databases("sqlite")
def test_a_tool_s_child_does_not_keep_the_run_of_a_killed_harness(project):
    project.decision(flow='act = "support.forks:start_child_and_die"\nfloor = "auto_approve"')
    with project.start("decide", "infra", project.write("r.json", request()), env=ENVIRONMENT) as process:
        assert process.wait() == -signal.SIGKILL
    try:
        [run] = (harness := project.load()).runs_sync()
        assert (run.status, harness.resume_sync(run.run, actor=ANA).status) == ("interrupted", "waiting")
    finally:
        os.kill(int((project.root / "child").read_text()), signal.SIGKILL)


def test_a_program_that_never_closes_its_harness_exits_in_silence_and_so_does_its_child(project):
    code = "import os, checkrein; harness = checkrein.Harness.load(); harness.runs_sync(); os.fork() and os.wait()"
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", code]
    ran = subprocess.run(command, cwd=with_act(project).root, capture_output=True, text=True, timeout=200)
    assert (ran.returncode, ran.stderr) == (0, "")
