"""After a death between an effect's intent and its result, nothing is tried again blindly."""

import json
import shutil
import time

import pytest

from checkrein import InputError, tool

from support.desks import DATABASE, NETSEC, Desk, events, rule
from support.projects import ANA, BO, Project, request

DEPLOY = """
    import time
    from pathlib import Path

    from checkrein import Context, tool

    HERE = Path(__file__).parent

    @tool(idempotent={idempotent})
    def apply(request, context: Context):
        with open(HERE / "effects", "a") as file:
            file.write(context.idempotency_key + "\\n")
        while (HERE / "stall").exists():
            time.sleep(0.01)
"""


def effects(project):
    path = project.root / "effects"
    return path.read_text().split() if path.exists() else []


def stall(project, *words):
    """A real process, once it is inside the effect."""
    before = len(effects(project))
    project.write("stall", "")
    process = project.start(*words, "--json")
    while len(effects(project)) == before:
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    return process


def killed(project, *, idempotent):
    project.write("deploy.py", DEPLOY.format(idempotent=idempotent))
    project.decision(flow='id_field = "id"\nfloor = "auto_approve"\nact = "deploy.py:apply"')
    process = stall(project, "decide", "infra", project.write("request.json", request()))
    process.kill()
    process.communicate()
    (project.root / "stall").unlink()
    return project


@pytest.fixture(scope="module")
def remains(tmp_path_factory):
    return killed(Project(tmp_path_factory.mktemp("killed")), idempotent=False)


@pytest.fixture
def crashed(remains, tmp_path, database):
    project = Project(shutil.copytree(remains.root, tmp_path / "copy"))
    if database:
        assert project.cli("audit", "copy").code == 0
    return project


def test_an_unknown_outcome_goes_to_a_person_however_often_it_is_resumed(crashed):
    harness = crashed.load()
    [run] = harness.runs_sync(status="interrupted")
    results = [harness.decide_sync("infra", request(), actor=ANA), harness.resume_sync(run.run, actor=ANA)]
    assert len(effects(crashed)) == 1
    [approval] = harness.approvals_sync()
    assert [(result.status, result.approvals) for result in results] == [("waiting", [approval.id])] * 2
    assert (approval.unknown_outcome, approval.expires) == (True, None)
    assert "a stalled process may still complete it" in approval.reason
    with pytest.raises(InputError, match="cannot be edited"):
        harness.approve_sync(approval.id, actor=BO, edit=request(what="another thing"))


@pytest.mark.parametrize(
    ("words", "code", "status", "times"),
    [(["approve", "--happened"], 0, "done", 1), (["approve"], 0, "done", 2), (["reject"], 1, "rejected", 1)],
)
def test_a_person_says_that_it_happened_that_it_did_not_or_to_stop(crashed, words, code, status, times):
    run = crashed.cli("runs", "--json").one["run"]
    [approval] = crashed.cli("resume", run, "--json").one["approvals"]
    ran = crashed.cli(*words, approval, "--resume", "--json")
    assert (ran.code, ran.one["status"]) == (code, status)
    assert crashed.cli("resume", run).code == code
    assert len(effects(crashed)) == times
    assert crashed.cli("audit", "verify").code == 0


def test_marking_the_act_idempotent_after_the_crash_does_not_repeat_it(crashed):
    crashed.write("deploy.py", DEPLOY.format(idempotent=True))
    assert crashed.load().decide_sync("infra", request(), actor=ANA).status == "waiting"
    assert len(effects(crashed)) == 1


def test_an_idempotent_act_runs_again_with_the_same_key_in_one_of_two_resumers(project):
    harness = killed(project, idempotent=True).load()
    [run] = harness.runs_sync()
    first = stall(project, "resume", run.run)
    try:
        second = harness.resume_sync(run.run, actor=BO)
    finally:
        (project.root / "stall").unlink()
    assert (second.status, second.reason) == ("running", "Another process is running it.")
    assert json.loads(first.communicate(timeout=300)[0])["status"] == "done"
    [key, same_key] = effects(project)
    assert key == same_key
    assert len(events(harness, run.run, "acted")) == 1


@pytest.mark.parametrize("added", [rule("freeze", "true", "reject"), DATABASE | {"when": "true"}])
def test_an_idempotent_act_that_the_rules_now_stop_is_an_unknown_outcome(tmp_path, added):
    @tool(idempotent=True)
    def apply(request):
        raise KeyboardInterrupt

    desk = Desk(tmp_path)
    harness = desk.open(NETSEC, act=apply)
    held = harness.decide_sync("infra", request(environment="production"), actor=ANA)
    with pytest.raises(KeyboardInterrupt):
        harness.approve_sync(held.approvals[0], actor=BO, resume=True)
    harness = desk.open(NETSEC, added, act=apply)
    assert harness.resume_sync(held.run, actor=ANA).status == "waiting"
    assert [approval.unknown_outcome for approval in harness.approvals_sync()] == [True]


def test_what_never_started_cannot_be_said_to_have_happened(tmp_path):
    harness = Desk(tmp_path).open(floor=None)
    [approval] = harness.decide_sync("infra", request(), actor=ANA).approvals
    with pytest.raises(InputError, match="has not been started"):
        harness.approve_sync(approval, actor=BO, happened=True)


def test_a_yes_to_trying_again_covers_one_try(tmp_path):
    tries = []

    def apply(request):
        tries.append(request)
        if len(tries) < 3:
            raise KeyboardInterrupt

    harness = Desk(tmp_path).open(act=apply)
    with pytest.raises(KeyboardInterrupt):
        harness.decide_sync("infra", request(), actor=ANA)
    first = harness.decide_sync("infra", request(), actor=ANA)
    with pytest.raises(KeyboardInterrupt):
        harness.approve_sync(first.approvals[0], actor=BO, resume=True)
    second = harness.resume_sync(first.run, actor=ANA)
    assert (second.status, len(tries)) == ("waiting", 2)
    assert second.approvals != first.approvals
