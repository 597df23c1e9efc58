"""Snapshots, `undo` and the account of a session. The test makes each change itself: no line is run."""

import asyncio
import os
import stat
from datetime import UTC, datetime, timedelta

import pytest

from checkrein import InputError
from checkrein.files import snapshots
from checkrein.flows.guard import changes

from support.hosts import Host, git, sample_project
from support.projects import ANA, BO


@pytest.fixture
async def host(project, database):
    sample_project(project)
    host = Host(project, "claude")
    await host.start()
    yield host
    await host.hooks.close()


@pytest.fixture
async def harness(project, host):
    harness = project.load()
    yield harness
    await harness.close()


async def session(harness):
    return (await harness.runs(name="guard"))[0].run


def files(project):
    found = (path for path in project.root.rglob("*") if not {".git", ".checkrein"} & set(path.parts))
    return {
        str(path.relative_to(project.root)): (
            path.readlink() if path.is_symlink() else path.read_bytes(),
            path.lstat().st_mode,
        )
        for path in found
        if path.is_symlink() or path.is_file()
    }


async def does(host, *written, removes=()):
    assert (await host.shell("make")).decision == "pass"
    for name in written:
        host.project.write(name, f"the agent's {os.urandom(4).hex()}")
    for name in removes:
        (host.project.root / name).unlink()


async def test_undo_brings_back_uncommitted_and_untracked_files_and_leaves_git_alone(project, host, harness):
    project.write(".gitattributes", "* text eol=lf")
    (project.root / "crlf ü*.txt").write_bytes(b"a\r\nb\r\n")
    project.write("run.sh", "").chmod(0o755)
    project.write("private.txt", "mine").chmod(0o600)
    (project.root / "link").symlink_to("src")
    before, repository = files(project), {p: p.read_bytes() for p in (project.root / ".git").rglob("*") if p.is_file()}

    await does(
        host, "src/draft.py", "private.txt", "new/deep/a.py", removes=["notes.txt", "run.sh", "link", "crlf ü*.txt"]
    )
    await host.stop()
    result = await harness.undo(await session(harness), actor=BO)

    assert (result.status, files(project), (project.root / "new").exists()) == ("undone", before, False)
    assert {p: p.read_bytes() for p in (project.root / ".git").rglob("*") if p.is_file()} == repository
    [kept] = (project.root / ".checkrein" / "replaced").iterdir()
    assert (kept / "new/deep/a.py").read_text().startswith("the agent's")
    assert (await harness.undo(result.run, actor=BO)).cause == "nothing"
    assert (await harness.audit_verify()).ok


@pytest.mark.databases("sqlite", "postgres")
async def test_undo_goes_back_to_a_chosen_call_and_forward_again(project, host, harness):
    await does(host, "one.py")
    first = files(project)
    await does(host, "two.py", "one.py")
    run = await session(harness)

    assert (await harness.undo(run, actor=ANA)).output == {"one.py": "remove", "two.py": "remove"}
    assert (await harness.undo(run, actor=ANA, to=2)).output == {"one.py": "bring back"}
    assert files(project) == first
    with pytest.raises(InputError, match="no call 3"):
        await harness.undo(run, actor=ANA, to=3)
    assert (await host.shell("ls")).decision == "pass"


async def test_undo_stops_at_a_file_edited_since_and_keeps_a_persons_other_edits(project, host, harness):
    await does(host, "src/app.py")
    await host.stop()
    project.write("notes.txt", "between two turns")
    await does(host, "other.py")
    await host.stop()
    project.write("src/app.py", "afterwards")
    run, before = await session(harness), files(project)

    stopped = await harness.undo(run, actor=ANA)

    assert (stopped.cause, "src/app.py" in stopped.reason, files(project)) == ("conflict", True, before)
    forced = await harness.undo(run, actor=ANA, force=True)
    assert forced.output == {"other.py": "remove", "src/app.py": "restore"}
    assert (project.root / "notes.txt").read_text() == "between two turns"


async def test_with_no_stop_only_what_the_last_call_could_have_done_is_undone(project, host, harness, monkeypatch):
    await host.tool("Write", {"file_path": "a.py", "content": "x"})
    project.write("a.py", "x"), project.write("mine.py", "")
    run = await session(harness)
    monkeypatch.setattr(changes, "LAST_CALL_SECONDS", -60)
    assert (await harness.undo(run, actor=ANA)).cause == "nothing"

    monkeypatch.undo()
    assert (await harness.undo(run, actor=ANA)).output == {"a.py": "remove"}


async def test_a_folder_that_became_a_link_is_not_followed(project, host, harness, tmp_path_factory):
    before, outside = files(project), tmp_path_factory.mktemp("outside")
    await does(host, removes=["src/app.py", "src/draft.py"])
    (project.root / "src").rmdir()
    (project.root / "src").symlink_to(outside)

    await harness.undo(await session(harness), actor=ANA)

    assert (files(project), list(outside.iterdir())) == (before, [])


async def test_ignored_and_large_files_are_not_kept(project, host, harness, monkeypatch):
    monkeypatch.setattr(snapshots, "LARGEST_FILE", 2000)
    await does(host, "dist/new.js", "small.txt")
    project.write("large.bin", "x" * 2001)

    assert (await harness.undo(await session(harness), actor=ANA)).output == {"small.txt": "remove"}


async def test_a_tree_over_the_limit_is_said_so_and_stops_nothing(project, monkeypatch):
    sample_project(project)
    monkeypatch.setattr(snapshots, "MOST_FILES", 2)
    host = Host(project, "claude")

    assert "no snapshot to undo to, since the folder has more than 2 files" in (await host.start()).reason
    assert (await host.shell("make")).decision == "pass"


async def test_snapshots_expire(project, host, harness):
    await does(host, "a.py")
    await host.stop()
    for ref in (project.root / ".checkrein/snapshots/project/refs").iterdir():
        os.utime(ref, (0, 0))

    await Host(project, "claude", "later").stop()

    assert (await harness.undo(await session(harness), actor=ANA)).cause == "expired"


async def test_a_snapshot_runs_nothing_that_the_repository_configures(project, host):
    git(project.root, "config", "core.fsmonitor", f"touch {project.root}/ran")
    git(project.root, "config", "filter.mine.clean", f"touch {project.root}/ran")
    project.write(".gitattributes", "* filter=mine\n")

    await does(host, "a.py")
    await host.stop()

    assert not (project.root / "ran").exists()
    assert stat.S_IMODE((project.root / ".checkrein/snapshots/project").stat().st_mode) == 0o700


async def test_an_agent_may_delete_the_scratch_file_that_it_made_itself(project, host):
    await host.tool("Write", {"file_path": "try.py", "content": ""})
    await host.shell("mv notes.txt moved.txt")
    project.write("try.py", ""), project.write("moved.txt", "")

    assert [(await host.shell(f"rm {name}")).decision for name in ("try.py", "moved.txt")] == ["pass", "ask"]


async def test_show_tells_what_the_agent_did_and_undo_lists_the_changes_first(project, host, harness):
    await does(host, "src/app.py", removes=["notes.txt"])
    await host.shell("git push --force")
    await host.stop()
    run = await session(harness)

    account = (await harness.show(run))["account"]
    shown, listed, undone = [
        await asyncio.to_thread(project.cli, *words)
        for words in (["show", run], ["undo", run, "--dry-run"], ["undo", run])
    ]

    assert [(call["what"], call["outcome"]) for call in account["calls"]] == [
        ("make", "allowed"),
        ("git push --force", "prompted"),
    ]
    assert account["files"] == {"notes.txt": "deleted", "src/app.py": "changed"}
    assert "Call 2 was prompted (git.force-push)" in shown.out
    assert listed.out == "bring back notes.txt\nrestore    src/app.py\n"
    assert (undone.code, undone.out.startswith(f"{listed.out}Undone by")) == (0, True)


@pytest.mark.databases("sqlite", "postgres")
async def test_runs_since_and_the_unknown_cost_of_a_session(project, host, harness):
    now = datetime.now(UTC)
    [run] = await harness.runs(since=now - timedelta(minutes=5))

    assert await harness.runs(since=now + timedelta(minutes=5)) == []
    assert run.cost_usd is None
    assert [(cost.flow, cost.cost_usd) for by in (["flow"], []) for cost in await harness.costs(by=by)] == [
        ("guard", None),
        (None, None),
    ]
    ran = [
        await asyncio.to_thread(project.cli, "runs", "--since", when) for when in ("Today", "2h", "2999-01-01", "soon")
    ]
    assert [(one.code, run.run in one.out) for one in ran] == [(0, True), (0, True), (0, False), (2, False)]
