"""Workers that die, stall, are stopped or cannot be reached."""

import signal

import pytest

from support.agents import effects
from support.clusters import READY
from support.fronts import Front
from support.offices import closed, history, kinds, let_go, reaches, shipping
from support.projects import ANA, BO, request
from support.servers import until
from support.teams import amend


def done_by(cluster):
    return [effect[0] for effect in effects(cluster.project) if effect[0] != "go"]


def test_the_effect_of_a_killed_worker_goes_to_a_person_and_another_worker_goes_on(cluster):
    harness, _ = cluster.harness, cluster.workers(2)
    run = harness.run_sync("dispatcher", "Ship.", actor=ANA, wait=False).run
    shipping(cluster, run).kill()
    [approval] = harness.result_sync(run, wait=True).approvals
    assert harness.approval_sync(approval).unknown_outcome
    assert harness.approve_sync(approval, actor=BO, happened=True, resume=True).status == "done"
    assert done_by(cluster) == ["shipping", "send_mail"]
    assert harness.audit_verify_sync().ok


def test_a_worker_that_was_frozen_cannot_advance_the_run(cluster):
    harness, _ = cluster.harness, cluster.workers(2)
    run = harness.run_sync("shipper", "Ship.", actor=ANA, wait=False).run
    (frozen := shipping(cluster, run)).freeze()
    [approval] = harness.result_sync(run, wait=True).approvals
    assert harness.approval_sync(approval).unknown_outcome
    before = harness.receipts_sync(run)
    let_go(cluster, run)
    frozen.wake()
    until(lambda: "shipped" in done_by(cluster))
    assert frozen.stop() == 0
    assert (harness.receipts_sync(run), done_by(cluster)) == (before, ["shipping", "shipped"])
    assert harness.approve_sync(approval, actor=BO, happened=True, resume=True).status == "done"
    assert done_by(cluster) == ["shipping", "shipped", "send_mail"]
    assert "Traceback" not in frozen.log


def test_sigterm_lets_the_effect_finish_and_hands_the_run_on(cluster):
    cluster.workers(2)
    run = cluster.harness.run_sync("shipper", "Ship.", actor=ANA, wait=False).run
    (leaving := shipping(cluster, run)).process.send_signal(signal.SIGTERM)
    leaving.says("Stopping")
    let_go(cluster, run)
    assert (leaving.process.wait(60), cluster.harness.result_sync(run, wait=True).status) == (0, "done")
    assert done_by(cluster) == ["shipping", "shipped", "send_mail"]
    assert kinds(history(cluster, run)).count("activity_task_scheduled") == 2
    assert "interrupted" not in leaving.log


def test_a_worker_ends_after_its_grace_even_while_temporal_is_away(cluster):
    with Front(cluster.temporal.port) as front:
        worker = cluster.worker("--grace", "1s", env={"CHECKREIN_TEMPORAL": front.address})
        run = cluster.harness.run_sync("shipper", "Ship.", actor=ANA, wait=False).run
        shipping(cluster, run)
        front.shut()
        assert worker.stop() == 0
    assert "interrupted" in worker.log
    assert "Traceback" not in worker.log


def test_what_was_recorded_while_temporal_was_away_is_done_once_it_is_back(cluster, caplog):
    with Front(cluster.temporal.port) as front:
        front.shut()
        env = {"CHECKREIN_TEMPORAL": front.address}
        worker, cut_off = cluster.worker(env=env), cluster.load(env=env)
        held = cut_off.run_sync("support", "Refund me.", actor=ANA, wait=False)
        assert "a worker will find it later" in caplog.text
        worker.says("The worker waits for it")
        front.is_open = True
        [approval] = reaches(cluster, held.run, "waiting").approvals
        # A caller that dies after its commit leaves just this: a record, and no signal.
        unheard = cluster.load(env={"CHECKREIN_TEMPORAL": ""})
        unheard.approve_sync(approval, actor=BO)
        assert reaches(cluster, held.run, "done").output == "Refunded."
        assert closed(cluster, held.run) == "COMPLETED"
    for harness in (cut_off, unheard):
        harness.close_sync()


def test_changed_code_goes_on_with_a_run_that_the_old_code_parked(cluster):
    old = cluster.worker()
    held = cluster.harness.decide_sync("infra", request(environment="production"), actor=ANA)
    assert old.stop() == 0
    tools = cluster.project.root / "tools.py"
    tools.write_text(tools.read_text().replace('note("deploy"', 'note("deploy, the new way"'))
    amend(cluster.project, "Triage this.", "Triage this with care.")
    cluster.worker()
    assert cluster.harness.approve_sync(held.approvals[0], actor=BO, resume=True).status == "done"
    assert done_by(cluster) == ["deploy, the new way"]


@pytest.mark.parametrize("fault", ["key", "database", "namespace"])
def test_a_worker_that_is_set_up_wrongly_says_so_and_ends(cluster, nowhere, fault):
    machine, env = cluster.machine(), {}
    if fault == "key":
        (machine.root / ".checkrein/keys.pem").unlink()
        machine.cli("off", "--all")
    elif fault == "database":
        env = {"CHECKREIN_DB": f"postgresql://checkrein@{nowhere.address}/journal"}
    else:
        amend(machine, "[temporal]", '[temporal]\nnamespace = "misspelt"')
    worker = cluster.start("worker", machine=machine, env=env)
    assert worker.process.wait(60) != 0
    said = {"key": "signed with the key", "database": "cannot be used", "namespace": "misspelt is not found"}
    assert said[fault] in worker.log
    assert "Traceback" not in worker.log
    assert fault == "namespace" or READY not in worker.log
