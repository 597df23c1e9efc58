"""Runs that hold something on one machine stay there, whoever answers their approvals."""

import json

from support.agents import agent, call, calls, effects, final
from support.browsing import Site, go_to
from support.offices import closed, history, workflow
from support.projects import ANA, BO
from support.servers import until
from support.teams import amend, by, changed, git, rated, simple, writes

PID = """
import os


@tool()
def sign() -> str:
    note("sign", os.getpid())
    return "signed"
"""
MORE = """
[agents.web]
model = "main"
instructions = "Use the site."
tools = ["browser", "tools.py:sign"]

[browser]
origins = ["%s"]
"""


def home_of(cluster, run):
    """The worker whose machine the record names."""
    record = json.dumps(cluster.harness.show_sync(run))
    homes = {worker: worker.machine.root / ".checkrein/home" for worker in cluster.processes}
    [found] = [worker for worker, file in homes.items() if file.exists() and file.read_text() in record]
    return found


def queues(cluster, run):
    events = history(cluster, run).events
    return {event.activity_task_scheduled_event_attributes.task_queue.name for event in events}


def test_each_kind_of_local_run_waits_for_its_own_machine(project, cluster_of):
    with Site({"/": "<h1>Stock</h1>"}) as site:
        lines = by("support", calls(call("write_file", path="note.txt", content="Mine.")), calls(call("sign")), final())
        lines += by("web", go_to(site.url()), calls(call("sign")), final())
        agent(project, tools=["sign"], code=PID)
        clerk = '[agents.support]\nmodel = "main"\ninstructions = "Write."\ntools = ["workspace", "tools.py:sign"]\n'
        simple(project, *writes("engineer", "src/a.py", "A = 1\n"), heavy=lines, more=clerk + MORE % site.origin)
        amend(project, "[gates.tests]", '[temporal]\nheartbeat = "4s"\n\n[gates.tests]')
        cluster = cluster_of(project)
        harness, first = cluster.harness, cluster.worker()
        started = [harness.run_sync(name, "Do it.", actor=ANA, wait=False) for name in ("support", "web", "product")]
        started.append(harness.run_sync("support", "Do it again.", actor=ANA, wait=False))
        *held, abandoned = [harness.result_sync(one.run, wait=True) for one in started]
        assert all(home_of(cluster, one.run) is first for one in held)

        other = cluster.start("worker")
        assert first.stop() == 0
        for one in (*held, abandoned):
            harness.approve_sync(one.approvals[0], actor=BO)
        until(lambda: all(any("@" in queue for queue in queues(cluster, one.run)) for one in (*held, abandoned)))
        assert effects(project) == []
        assert harness.cancel_sync(abandoned.run, actor=ANA).status == "cancelled"
        assert workflow(cluster, abandoned.run, lambda handle: handle.describe()).status.name == "RUNNING"

        back = cluster.worker(machine=first.machine)
        assert [closed(cluster, one.run) for one in (*held, abandoned)] == ["COMPLETED"] * 4
    results = [harness.result_sync(one.run) for one in held]
    assert [one.status for one in results] == ["done"] * 3
    assert effects(project) == [["sign", back.pid]] * 2
    assert (first.machine.root / "note.txt").exists()
    assert changed(first.machine, results[2].branch) == ["src/a.py"]
    assert not (other.machine.root / "note.txt").exists()
    assert git(other.machine, "branch", "--format=%(refname:short)").split() == ["main"]


def test_a_plan_is_revised_and_followed_up_from_a_machine_without_the_branch(project, cluster_of):
    simple(project, *rated(), *writes("engineer/1", "src/a.py", ""), *writes("engineer/2", "src/b.py", ""))
    cluster = cluster_of(project)
    harness, worker = cluster.harness, cluster.worker()
    held = harness.run_sync("product", "Do it.", actor=ANA)
    held = harness.reject_sync(held.approvals[0], actor=BO, reason="Again.", revise=True, resume=True)
    first = harness.approve_sync(held.approvals[0], actor=BO, resume=True)
    held = harness.resume_sync(first.run, actor=ANA, message="More.")
    done = harness.approve_sync(held.approvals[0], actor=BO, resume=True)
    assert (done.status, done.branch) == ("done", first.branch)
    assert changed(worker.machine, done.branch) == ["src/a.py", "src/b.py"]
