"""Two workers on machines of their own, and a caller on a third."""

import asyncio
import json
import re
import shutil
from pathlib import Path

import httpx2
import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from checkrein import Actor
from checkrein.worker.temporal.connection import TemporalConnection
from checkrein.worker.temporal.workflow import LONGEST_HISTORY, RunWorkflow

from support.agents import effects
from support.offices import SECRET, closed, history, kinds, let_go, parked, reaches, shipping, workflow
from support.projects import ANA, BO, request
from support.servers import until


def decisions(harness):
    yield harness.decide_sync("infra", request("d1"), actor=ANA)
    yield harness.decide_sync("infra", request("d1"), actor=ANA)
    yield (held := harness.decide_sync("infra", request("d2", "production"), actor=ANA))
    yield harness.resume_sync(held.run, actor=ANA)
    edit = request("d2", "production", "something milder")
    yield harness.approve_sync(held.approvals[0], actor=BO, edit=edit, resume=True)
    yield harness.decide_sync("infra", request("d3", "production"), actor=ANA)
    yield (held := harness.decide_sync("infra", request("d3", "production"), actor=ANA, again=True))
    yield harness.reject_sync(held.approvals[0], actor=BO, reason="Not today.", resume=True)


def conversation(harness):
    yield (held := harness.run_sync("support", "Refund me.", actor=ANA, key="one"))
    yield harness.run_sync("support", "Refund me.", actor=ANA, key="one")
    yield harness.approve_sync(held.approvals[0], actor=BO, resume=True)
    yield harness.resume_sync(held.run, actor=ANA, message="Thank you.")
    yield harness.undo_sync(held.run, actor=ANA)


def refusals(harness):
    held = harness.run_sync("support", "Refund me.", actor=ANA)
    yield harness.reject_sync(held.approvals[0], actor=BO, resume=True)
    held = harness.run_sync("support", "Refund me.", actor=ANA)
    yield harness.cancel_sync(held.run, actor=ANA, reason="Never mind.")
    yield harness.resume_sync(held.run, actor=ANA)


def children(harness):
    yield (held := harness.run_sync("lead", "See to it.", actor=ANA))
    yield harness.approve_sync(held.approvals[0], actor=BO, resume=True)
    yield from harness.runs_sync(parent=held.run)


def switches(harness):
    harness.off_sync("infra", actor=BO)
    yield harness.decide_sync("infra", request("s1"), actor=ANA)
    yield (stopped := harness.decide_sync("infra", request("s2"), actor=ANA))
    harness.on_sync("infra", actor=BO)
    yield harness.resume_sync(stopped.run, actor=ANA)


def capability(harness):
    suggestion = harness.suggest_sync("tidy", request(), actor=ANA)
    yield harness.accept_sync(suggestion.grant, actor=ANA, deps=lambda run: "the caller's own")


@pytest.mark.parametrize("story", [decisions, conversation, refusals, children, switches, capability])
def test_results_and_effects_are_those_of_one_machine(staffed, story, monkeypatch):
    def told(harness):
        before = len(effects(staffed.project))
        results = json.dumps([result.to_json() for result in story(harness)])
        return json.loads(re.sub(r"\b[0-9a-v]{20}\b|\d{4}-[\d-]+T[\d:.]+", "", results)), effects(staffed.project)[
            before:
        ]

    monkeypatch.setenv("SHOP_KEY", SECRET)
    # A key with no journal beside it would be taken for a journal that was lost.
    shutil.rmtree((machine := staffed.machine()).root / ".checkrein")
    alone = machine.load()
    assert told(staffed.harness) == told(alone)
    alone.close_sync()
    assert staffed.harness.audit_verify_sync().ok


def test_an_approval_alone_sets_a_worker_going_and_the_workflow_ends_with_the_run(staffed):
    held = staffed.harness.run_sync("lead", "See to it.", actor=ANA)
    staffed.harness.approve_sync(held.approvals[0], actor=BO)
    assert reaches(staffed, held.run, "done").output == "It was seen to."
    assert closed(staffed, held.run) == "COMPLETED"


def test_a_run_that_is_not_waited_for_is_done_with_the_deps_of_the_worker(staffed):
    started = staffed.harness.run_sync("asker", "Whose?", actor=ANA, deps="the caller's own", wait=False)
    assert started.status == "running"
    assert staffed.harness.result_sync(started.run, wait=True).status == "done"
    assert "the worker's own" in json.dumps(staffed.harness.show_sync(started.run))


def test_a_worker_leaves_alone_what_a_caller_is_doing(staffed):
    def while_it_applies(run):
        asyncio.run(TemporalConnection(staffed.harness._kernel).wake(run))
        return closed(staffed, run)

    suggestion = staffed.harness.suggest_sync("tidy", request(), actor=ANA)
    assert staffed.harness.accept_sync(suggestion.grant, actor=ANA, deps=while_it_applies).status == "done"
    assert effects(staffed.project)[-1] == ["replace", "COMPLETED"]


def test_the_command_line_waits_unless_it_is_told_not_to(staffed):
    asked = json.dumps(request("c1"))
    started = staffed.cli("decide", "infra", "-", "--no-wait", "--json", stdin=asked)
    assert (started.code, started.one["status"]) == (3, "running")
    again = staffed.cli("decide", "infra", "-", "--json", stdin=asked)
    assert (again.code, again.one["run"]) == (0, started.one["run"])
    started = staffed.cli("run", "support", "Refund me.", "--no-wait", "--json")
    assert (started.code, started.one["status"]) == (3, "running")
    [approval] = reaches(staffed, started.one["run"], "waiting").approvals
    approved = staffed.cli("approve", approval, "--resume", "--as", "bo", "--json")
    assert (approved.code, approved.one["output"]) == (0, "Refunded.")


def test_doctor_counts_the_workers(staffed):
    [found] = [line for line in staffed.cli("doctor", "--json").lines if line["check"] == "temporal"]
    assert found["status"] == "ok"
    assert found["message"].endswith("workers seen lately: 2")


def test_our_cancel_ends_the_workflow(staffed):
    held = staffed.harness.run_sync("support", "Refund me.", actor=ANA)
    staffed.harness.cancel_sync(held.run, actor=ANA)
    assert closed(staffed, held.run) == "COMPLETED"


def test_a_cancel_stops_a_run_under_way_before_its_next_call(staffed):
    run = staffed.harness.run_sync("shipper", "Ship.", actor=ANA, wait=False).run
    shipping(staffed, run)
    assert "may have taken effect" in staffed.harness.cancel_sync(run, actor=ANA).reason
    let_go(staffed, run)
    assert closed(staffed, run) == "COMPLETED"
    assert effects(staffed.project)[-1] == ["shipped", run]


@pytest.mark.parametrize("name", ["lead", "shipper"])
def test_a_cancel_in_temporal_cancels_the_run(staffed, name):
    run = staffed.harness.run_sync(name, "Do it.", actor=ANA, wait=name == "lead").run
    (parked if name == "lead" else shipping)(staffed, run)
    workflow(staffed, run, lambda handle: handle.cancel())
    assert "cancelled in Temporal" in reaches(staffed, run, "cancelled").reason
    assert closed(staffed, run) == "CANCELED"
    assert {child.status for child in staffed.harness.runs_sync(parent=run)} <= {"cancelled"}


def test_a_run_outlives_a_workflow_that_was_terminated(staffed):
    held = staffed.harness.run_sync("support", "Refund me.", actor=ANA)
    workflow(staffed, held.run, lambda handle: handle.terminate())
    assert staffed.harness.approve_sync(held.approvals[0], actor=BO, resume=True).status == "done"


def test_temporals_timer_ends_the_wait_for_an_approval(staffed):
    run = staffed.harness.decide_sync("hasty", request(), actor=ANA).run
    assert closed(staffed, run) == "COMPLETED"
    assert staffed.harness.result_sync(run).status == "expired"
    seen = kinds(history(staffed, run))
    assert ("timer_fired" in seen, seen.count("workflow_execution_signaled")) == (True, 1)


def test_a_run_that_no_worker_can_do_stops_with_the_reason(staffed):
    result = staffed.harness.decide_sync("unkeyed", request(what="content-1"), actor=ANA)
    assert (result.status, result.cause) == ("off", "setup")
    assert "NO_WORKER_HAS_THIS" in result.reason
    assert closed(staffed, result.run) == "COMPLETED"
    stored = b"".join(event.SerializeToString() for event in history(staffed, result.run).events)
    assert b"see the worker's log" in stored
    assert not re.search(b"content-1|NO_WORKER_HAS_THIS|unkeyed", stored)


def test_a_history_holds_only_ids_and_times(staffed):
    actor = Actor("content-1", tenant="content-2")
    held = staffed.harness.run_sync("clumsy", f"content-3 {SECRET}", actor=actor, input={"note": "content-4"})
    staffed.harness.approve_sync(held.approvals[0], actor=BO, reason="content-5", resume=True)
    closed(staffed, held.run)
    assert "tripped over" in json.dumps(staffed.harness.show_sync(held.run))
    stored = b"".join(event.SerializeToString() for event in history(staffed, held.run).events)
    assert held.run.encode() in stored
    assert not re.search(f"content-|{SECRET}|tripped|clumsy|refund|All done".encode(), stored)


def test_a_history_stays_short_however_often_a_run_is_woken(staffed):
    held = staffed.harness.run_sync("support", "Refund me.", actor=ANA)

    def starts_afresh():
        assert staffed.harness.resume_sync(held.run, actor=ANA).status == "waiting"
        events = history(staffed, held.run).events
        assert len(events) < LONGEST_HISTORY + 30
        return events[0].workflow_execution_started_event_attributes.continued_execution_run_id

    until(starts_afresh)
    assert staffed.harness.approve_sync(held.approvals[0], actor=BO, resume=True).status == "done"


def test_serve_is_a_worker_and_its_api_waits_or_not(cluster):
    token = cluster.harness.token_add_sync("ana", "admin", actor=BO).secret
    serve = cluster.start("serve", "--port", 0, "--deps", "tools.py:connections").says("The console is at")
    url, headers = re.search(r"http://\S+", serve.log)[0], {"Authorization": f"Bearer {token}"}
    with httpx2.Client(base_url=f"{url}/v1", headers=headers, timeout=60, trust_env=False, verify=False) as api:
        held = api.post("/run/support", json={"goal": "Refund me."}).json()
        done = api.post(f"/approvals/{held['approvals'][0]}/approve", json={"resume": True}).json()
        started = api.post("/run/asker", json={"goal": "Whose?", "wait": False}).json()
        followed = api.get(f"/runs/{started['run']}", params={"wait": 30}).json()
        assert [one["status"] for one in (held, done, started, followed)] == ["waiting", "done", "running", "done"]
        assert "the worker's own" in api.get(f"/runs/{started['run']}/record").text
    serve.stop()
    assert "Traceback" not in serve.log


@pytest.mark.parametrize("name", ["approved", "expired", "cancelled", "continued", "at_home"])
def test_a_history_from_an_earlier_release_replays(name):
    recorded = WorkflowHistory.from_json(name, (Path(__file__).with_name("histories") / f"{name}.json").read_text())
    assert asyncio.run(Replayer(workflows=[RunWorkflow]).replay_workflow(recorded)).replay_failure is None
