"""A journal that has gone is never replaced in silence, and one that was moved or cannot be written still opens."""

import json
import shutil
import subprocess
import sys

import pytest
from release import sample

from checkrein import Harness, StoreError

from support.databases import empty
from support.journals import acts, sql, with_act
from support.projects import ANA, BO, request

on_sqlite = pytest.mark.databases("sqlite")
LOSSES = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: file.write_bytes(b""),
    "deleted with its log and lock": lambda file: [path.unlink() for path in file.parent.glob("journal.db*")],
}


def used(project):
    harness = with_act(project).load()
    harness.decide_sync("infra", request(), actor=ANA)
    harness.off_sync("infra", actor=BO)
    harness.close_sync()
    return project


@on_sqlite
@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_file_is_refused_until_it_is_restored(project, loss):
    backup = used(project).database.read_bytes()
    LOSSES[loss](project.database)
    for _ in range(2):
        with pytest.raises(StoreError, match=r"missing or empty.*Restore it.*start afresh on purpose"):
            project.load().decide_sync("infra", request(), actor=ANA)
    project.database.write_bytes(backup)
    assert project.load().decide_sync("infra", request("r2"), actor=ANA).status == "off"
    assert acts(project) == ["r1"]


def test_emptied_tables_are_refused_until_the_folder_is_moved_away(project, database):
    used(project)
    for table in [] if database and empty(database) else ["meta", "events", "runs", "switches", "requests"]:
        sql(project, f"DELETE FROM {table}")
    ran = project.cli("runs")
    assert (ran.code, "missing or empty" in ran.err) == (1, True)
    project.database.parent.rename(project.root / "before")
    assert project.load().decide_sync("infra", request(), actor=ANA).status == "done"


@on_sqlite
def test_a_file_that_is_lost_while_in_use_takes_no_more_commits(project):
    harness = with_act(project).load()
    harness.decide_sync("infra", request(), actor=ANA)
    project.database.unlink()
    with pytest.raises(StoreError):
        harness.decide_sync("infra", request("r2"), actor=ANA)
    assert (acts(project), project.database.exists()) == (["r1"], False)


@on_sqlite
def test_a_journal_of_the_first_release_is_missed_too_and_opens_wherever_it_is_moved(project, tmp_path_factory):
    sample.restore(sample.STORES / "0.1.0", project.root)
    moved = project.database.rename(tmp_path_factory.mktemp("a folder?") / "jour#nal.db")
    with pytest.raises(StoreError, match="missing or empty"):
        project.load().runs_sync()
    harness = project.load(database=f"sqlite:///{str(moved).replace('?', '%3F')}")
    assert harness.audit_verify_sync().runs > 10
    harness.close_sync()
    moved.rename(project.database)
    assert Harness.load(shutil.copytree(project.root, moved.parent / "copy")).audit_verify_sync().ok


@on_sqlite
@pytest.mark.parametrize("kind", ["closed", "with its log", "with a log and no index", "first format"])
def test_a_read_only_copy_is_listed_and_verified(project, tmp_path_factory, kind):
    if kind == "first format":
        sample.restore(sample.STORES / "0.1.0", project.root)
    else:
        harness = with_act(project).load()
        harness.decide_sync("infra", request(), actor=ANA)
        if kind == "closed":
            harness.close_sync()
    copy = tmp_path_factory.mktemp("copy") / "project"
    subprocess.run(["cp", "-R", project.root, copy], check=True)
    shutil.rmtree(copy / ".checkrein" / "locks", ignore_errors=True)
    if kind == "with a log and no index":
        (copy / ".checkrein" / "journal.db-shm").unlink()
    code = """
import json
from checkrein import Actor, Harness, StoreError
harness = Harness.load()
try:
    refused = not harness.off_sync(all=True, actor=Actor("bo"))
except StoreError:
    refused = True
print(json.dumps([len(harness.runs_sync()) > 0, harness.audit_verify_sync().findings, refused]))
"""
    # A mount, since file modes do not bind root.
    read_only = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", copy, copy, "--chdir", copy]
    assert json.loads(subprocess.check_output([*read_only, sys.executable, "-c", code])) == [True, [], True]
