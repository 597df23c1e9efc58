"""Merges, the gates on the whole, and the user's repository."""

from pathlib import Path

from support.agents import call, calls, final
from support.projects import BO
from support.teams import amend, approved, by, changed, git, proposed, simple, task, writes

ONCE = "limits = { verify_attempts = 1 }"
TWO = [task("a"), task("b")]
RIVALS = [*writes("engineer/1", "src/a.py", "A = 1\n"), *writes("engineer/2", "src/a.py", "B = 2\n")]
GOOD = writes("engineer", "src/a.py", "A = 1\n")


async def test_a_conflict_goes_back_to_the_role_until_no_marker_is_left(project):
    mending = [*by("engineer/merge 2", final()), *writes("engineer/merge 2", "src/a.py", "A = 1\nB = 2\n")]
    done = await approved(simple(project, *RIVALS, heavy=mending, tasks=TWO).load())
    assert done.status == "done", done.reason
    assert git(project, "show", f"{done.branch}:src/a.py") == "A = 1\nB = 2\n"
    assert "<<<<<<<" not in git(project, "log", "--patch", "-m", done.branch)


async def conflicted(project):
    harness = simple(project, *RIVALS, heavy=by("engineer", final()), tasks=TWO, team=ONCE).load()
    assert (await approved(harness)).status == "waiting"
    [approval] = await harness.approvals()
    assert (approval.tool, approval.args["files"]) == ("merge conflict", ["src/a.py"])
    return harness, approval


async def test_a_conflict_that_the_role_cannot_resolve_goes_to_a_person(project):
    harness, approval = await conflicted(project)
    too_soon = await harness.approve(approval.id, actor=BO, resume=True)
    assert "Conflict markers are left in: src/a.py" in too_soon.reason
    project.write(Path(approval.args["folder"], "src/a.py"), "A = B = 3\n")
    done = await harness.approve(too_soon.approvals[0], actor=BO, resume=True)
    assert done.status == "done", done.reason
    assert git(project, "show", f"{done.branch}:src/a.py") == "A = B = 3\n"


async def test_what_did_merge_is_kept_when_a_person_gives_a_conflict_up(project):
    harness, approval = await conflicted(project)
    ended = await harness.reject(approval.id, actor=BO, resume=True)
    assert (ended.status, ended.branch.endswith("-unverified")) == ("rejected", True)
    assert git(project, "show", f"{ended.branch}:src/a.py") == "A = 1\n"


async def test_tasks_that_pass_alone_and_fail_together_are_unverified(project):
    lines = [*GOOD, *writes("engineer/2", "src/b.py", "B = 2\n")]
    more = '[gates.either]\nkind = "command"\nrun = "! test -e src/a.py -a -e src/b.py"'
    ended = await approved(simple(project, *lines, tasks=[task("a", gates=["either"]), task("b")], more=more).load())
    assert (ended.status, ended.verified, ended.output) == ("unverified", False, None)
    assert "the merged work did not. either failed" in ended.reason
    assert ended.branch.endswith("-unverified")
    assert changed(project, ended.branch) == ["src/a.py", "src/b.py"]


async def test_finished_tasks_are_kept_when_another_fails(project):
    ended = await approved(simple(project, *writes("engineer/1", "src/a.py", ""), tasks=TWO).load())
    assert (ended.status, [one["status"] for one in ended.tasks]) == ("failed", ["done", "failed"])
    assert ended.branch.endswith("-unverified")
    assert changed(project, ended.branch) == ["src/a.py"]


def files_of(project):
    paths = (path for path in project.root.rglob("*") if path.is_file() and ".checkrein" not in path.parts)
    return {str(path.relative_to(project.root)): (path.read_bytes(), path.stat().st_mode) for path in paths}


async def test_the_users_repository_gains_one_branch_and_is_otherwise_as_it_was(project, monkeypatch):
    harness = simple(project, *GOOD).load()
    git(project, "init", "--quiet", "--bare", "remote.git")
    git(project, "remote", "add", "origin", "remote.git")
    project.write("src/staged.py", "STAGED = 1\n")
    git(project, "add", "src/staged.py")
    project.write("src/prices.py", "half an edit")
    project.write("src/a.py", "MINE = 1\n")
    for hook in ("reference-transaction", "post-checkout", "pre-commit", "post-merge", "pre-auto-gc"):
        project.write(f".git/hooks/{hook}", f"#!/bin/sh\ntouch {project.root}/hooked\n").chmod(0o755)
    before = files_of(project)
    monkeypatch.setenv("GIT_INDEX_FILE", str(project.root / ".git/index"))

    done = await approved(harness)

    after = files_of(project)
    assert before.items() <= after.items()
    added = {name for name in after.keys() - before.keys() if not name.startswith(".git/objects/")}
    assert added == {f".git/refs/heads/{done.branch}", f".git/logs/refs/heads/{done.branch}"}
    assert changed(project, done.branch) == ["src/a.py"]


async def test_work_starts_from_the_commit_of_the_runs_start(project):
    harness = simple(project, *GOOD).load()
    start, held = git(project, "rev-parse", "HEAD"), await proposed(harness)
    git(project, "commit", "--quiet", "--amend", "--message", "Reworded")
    done = await harness.approve(held.approvals[0], actor=BO, resume=True)
    assert git(project, "rev-parse", f"{done.branch}^") == start


async def test_the_repo_can_be_a_folder_in_a_repository(project):
    mending = writes("engineer/merge 2", "src/a.py", "A = B = 1\n")
    outside = by("engineer/1", calls(call("write_file", path="../outside.py", content="")))
    simple(project, *outside, *RIVALS, heavy=mending, tasks=TWO)
    (project.root / "my app").mkdir()
    git(project, "mv", "src", "tests", "my app")
    git(project, "commit", "--quiet", "--message", "Move")
    done = await approved(amend(project, 'repo = "."', 'repo = "my app"').load())
    assert done.status == "done", done.reason
    assert git(project, "diff", "--name-only", "main", done.branch) == "my app/src/a.py\n"


async def test_git_runs_nothing_that_an_agent_wrote(project, monkeypatch):
    mark = project.root / "ran"
    settings = f'[core]\nfsmonitor = touch {mark}\n[filter "mine"]\nclean = touch {mark}\nsmudge = touch {mark}\n'
    script = f"""
import os, pathlib, subprocess
subprocess.run(["git", "init", "--quiet", "src/inner"], check=True)
open("src/inner/.git/config", "a").write({settings!r})
open("src/inner/kept.py", "w")
open("src/.gitattributes", "w").write("* filter=mine diff=mine")
os.mkfifo("src/inner/.gitignore")
os.chmod("src/inner", 0)
"""
    making = calls(call("write_file", path="src/make.py", content=script), call("shell", command="python src/make.py"))
    harness = simple(project, *by("engineer", making, final())).load()
    # The user's own filters are programs too, and would be given the agent's files.
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(project.write("gitconfig", settings)))
    monkeypatch.setenv("GIT_CONFIG_PARAMETERS", f"'filter.mine.clean=touch {mark}'")

    done = await approved(harness)

    assert not mark.exists()
    assert changed(project, done.branch) == ["src/.gitattributes", "src/inner/kept.py", "src/make.py"]
