import asyncio
import signal

import pytest

from checkrein import InputError
from checkrein.testing import Clock
from checkrein.worker import in_process, maintenance

from support.agents import agent, call, calls, effects, final
from support.journals import sql
from support.projects import ANA, BO, request
from support.workers import reaches, until, working

SLOW = """
import time

@tool(read_only=True)
def slow() -> str:
    note("began")
    while not Path(__file__).with_name("go").exists():
        time.sleep(0.01)
    return "through"
"""


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(in_process, "LOOKS_EVERY", 0.01)
    monkeypatch.setattr(maintenance, "SWEEPS_EVERY", 0.01)


async def approved(harness):
    held = await harness.run("support", "Refund 7.", actor=ANA)
    await harness.approve(held.approvals[0], actor=BO)
    return held.run


def refunding(project, **more):
    return agent(project, calls(call("refund", order=7, amount=5)), final(), **more)


async def test_a_key_gives_the_same_run_for_the_same_request_only(project):
    harness = project.decision().load()
    first, second = await asyncio.gather(*(harness.decide("infra", request(), actor=ANA, key="k") for _ in "12"))
    assert (first.run, {first.repeat, second.repeat}) == (second.run, {False, True})
    assert (await harness.decide("infra", request(), actor=BO, key="k")).run != first.run
    with pytest.raises(InputError, match="used for a different request"):
        await harness.decide("infra", request(what="other"), actor=ANA, key="k")


async def test_a_run_that_is_not_waited_for_goes_on_and_a_worker_takes_it_up_once_approved(project):
    harness = agent(project, calls(call("refund", order=7, amount=5)), final()).load()
    started = await harness.run("support", "Refund 7.", actor=ANA, wait=False)
    assert started.status == "running"
    held = await harness.result(started.run, wait=True)
    await harness.approve(held.approvals[0], actor=BO)

    worker = asyncio.create_task(project.load().worker())
    async with asyncio.timeout(60):
        while (await harness.result(started.run)).status != "done":
            await asyncio.sleep(0.02)
    worker.cancel()

    assert effects(project) == [["refund", 7, 5]]


async def test_an_approval_expires_with_nobody_looking(project):
    harness = project.decision(flow='approval_for = "1h"').load(clock=(clock := Clock()))
    held = await harness.decide("infra", request(environment="production"), actor=ANA)
    async with working(harness):
        clock.advance("2h")
        await reaches(harness, held.run, "expired")


@pytest.mark.parametrize(("setting", "pruned"), [("", 0), ('[audit]\nretention = "30d"', 1)])
async def test_retention_is_applied_only_where_it_is_set(project, setting, pruned):
    harness = project.decision(more=setting).load(clock=(clock := Clock()))
    await harness.decide("infra", request(), actor=ANA)
    clock.advance("31d")
    await harness.decide("infra", request(), actor=ANA)
    async with working(harness):
        await asyncio.sleep(0.05)
    assert sql(project, "SELECT COUNT(pruned_at) FROM runs") == [(pruned,)]


async def test_a_run_that_is_interrupted_after_the_next_worker_began_is_resumed_by_it(project):
    old = agent(project, calls(call("slow")), final(), tools=["slow"], code=SLOW).load()
    run = (await old.run("support", "Go.", actor=ANA, wait=False)).run
    await until(lambda: effects(project))
    async with working(new := project.load()):
        await asyncio.sleep(0.05)
        await old.close()
        project.write("go", "")
        await reaches(new, run, "done")
    assert effects(project) == [["began"], ["began"]]


async def test_a_worker_outlives_a_store_that_fails_from_its_start(project, caplog):
    run = await approved(harness := refunding(project).load())
    sql(project, "ALTER TABLE runs RENAME TO elsewhere")
    async with working(harness):
        await until(lambda: "looking for runs will be tried again" in caplog.text)
        sql(project, "ALTER TABLE elsewhere RENAME TO runs")
        await reaches(harness, run, "done")


async def test_a_run_that_cannot_go_on_is_tried_less_and_less_often_and_holds_up_no_other(project, caplog):
    harness = refunding(project).load(clock=(clock := Clock()))
    damaged, sound = await approved(harness), await approved(harness)
    sql(project, f"UPDATE events SET at = at || 'x' WHERE run = '{damaged}'")
    async with working(harness):
        await reaches(harness, sound, "done")
        await asyncio.sleep(0.1)
        assert caplog.text.count(f"run {damaged} cannot go on") == 1
        clock.advance("5s")
        await until(lambda: "is tried again in 10s" in caplog.text)
        sql(project, f"UPDATE events SET at = RTRIM(at, 'x') WHERE run = '{damaged}'")
        clock.advance("10s")
        await reaches(harness, damaged, "done")
    assert sql(project, "SELECT * FROM waits") == []


async def test_two_workers_run_each_effect_once(project):
    harness = refunding(project).load()
    runs = [await approved(harness) for _ in range(5)]
    async with working(harness), working(project.load()):
        for run in runs:
            await reaches(harness, run, "done")
    assert len(effects(project)) == 5


@pytest.mark.parametrize(("grace", "status"), [("1m", "done"), ("0s", "interrupted")])
async def test_sigterm_gives_runs_under_way_their_grace(project, grace, status):
    held = '[tools.slow]\nfloor = "human_review"'
    harness = agent(project, calls(call("slow")), final(), tools=["slow"], code=SLOW, more=held).load()
    run = await approved(harness)
    with project.start("worker", "--grace", grace) as worker:
        try:
            await until(lambda: effects(project))
            worker.send_signal(signal.SIGTERM)
            assert "is running" in worker.stderr.readline()
            assert "Stopping" in worker.stderr.readline()
            if status == "done":
                project.write("go", "")
            assert worker.wait(60) == 0
        finally:
            worker.kill()
    assert (await harness.result(run)).status == status


@pytest.mark.parametrize(
    ("words", "said"), [(["--grace", "soon"], "not a duration"), (["--tenant", "a"], "such option")]
)
def test_the_command_refuses_bad_options(project, words, said):
    ran = project.decision().cli("worker", *words)
    assert (ran.code, said in ran.err) == (2, True)
