"""Which worker may go on with a run. The shifts are made by hand, so no Temporal server is needed."""

import asyncio
from dataclasses import replace

import pytest
from temporalio.testing import ActivityEnvironment

from checkrein.core.events import Undoing
from checkrein.flows.agent import children
from checkrein.journal import queries
from checkrein.kernel import starts
from checkrein.kernel.advance import advance
from checkrein.kernel.leases import LEASE, WorkerLease
from checkrein.kernel.run import Run
from checkrein.worker.temporal.activities import TRIES_WITH_SETUP, Activities

from support.agents import effects
from support.offices import office
from support.projects import ANA, BO


@pytest.fixture
async def harness(project):
    yield (harness := office(project, 1, temporal="").load())
    await harness.close()


async def work(harness, run, began):
    loaded, token = await Run.load(harness._kernel, run), LEASE.set(WorkerLease(began, None, asyncio.Event()))
    await advance(loaded, harness._project.flow_of(loaded.state), None)
    LEASE.reset(token)


async def claim(harness, run, began):
    loaded = await Run.load(harness._kernel, run)
    loaded.lease = WorkerLease(began, None, asyncio.Event())
    loaded.claim()
    await loaded.commit()


async def queued(harness, name):
    harness._dispatch._short_lived = True
    return (await harness.run(name, "Do it.", actor=ANA, wait=False)).run


async def last_attempt(harness, run):
    temporal, activities = ActivityEnvironment(), Activities(harness._project, None, "queue", "home", asyncio.Event())
    temporal.info = replace(temporal.info, attempt=TRIES_WITH_SETUP)
    return await asyncio.create_task(temporal.run(activities._advance, run))


@pytest.mark.parametrize("child", ["new", "approved", "taken by the next"])
async def test_a_worker_that_lost_the_parent_does_not_go_on_with_the_child(harness, project, monkeypatch, child):
    run, run_child = await queued(harness, "lead"), children.run_child
    if child != "new":
        await work(harness, run, "1")
        held = await harness.approve((await harness.result(run)).approvals[0], actor=BO)

    async def after_a_stall(*given):
        await claim(harness, held.run if child == "taken by the next" else run, "3")
        return await run_child(*given)

    before = effects(project)
    monkeypatch.setattr(children, "run_child", after_a_stall)
    await work(harness, run, "2")
    assert effects(project) == before
    monkeypatch.undo()
    await work(harness, run, "4")
    assert effects(project)[len(before) :] == [
        ["send_mail", "ana@shop.example"] if child == "new" else ["refund", 7, 80]
    ]


@pytest.mark.parametrize("knows_the_flow", [True, False])
async def test_a_worker_leaves_a_caller_s_undo_alone(harness, knows_the_flow):
    held = await harness.run("support", "Refund me.", actor=ANA)
    await harness.approve(held.approvals[0], actor=BO, resume=True)
    undoing = await Run.load(harness._kernel, held.run)
    undoing.claim()
    undoing.record(Undoing(by=ANA, after=undoing.head.seq))
    await undoing.commit()
    if not knows_the_flow:
        del harness._project.flows["support"]
    assert (await last_attempt(harness, held.run)).over
    assert (await Run.load(harness._kernel, held.run)).head == undoing.head


async def test_an_unexpected_error_stops_the_run_so_that_nobody_waits_for_ever(harness, monkeypatch):
    run = await queued(harness, "support")
    monkeypatch.setattr(harness._project.flows["support"], "advance", lambda run: 1 / 0)
    assert (await last_attempt(harness, run)).over
    result = await harness.result(run)
    assert (result.status, result.cause, "ZeroDivisionError" in result.reason) == ("off", "setup", True)


@pytest.mark.databases("sqlite", "postgres")
async def test_a_run_that_is_queued_while_a_worker_tidies_up_stays_due(harness):
    run, database = (await harness.run("support", "Refund me.", actor=ANA)).run, harness._kernel.journal.database
    await starts.requeue(harness._kernel, harness._project.flow_of, run, ANA)
    async with harness._kernel.transaction() as tx:
        queries.forget_waits(tx, run, ["start"])
    assert queries.due(database) == {run: ["start"]}
