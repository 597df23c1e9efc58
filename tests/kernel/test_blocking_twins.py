import asyncio
import inspect
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import ContextVar

import pytest

from checkrein import Context, Harness

from support.desks import Desk
from support.projects import ANA, request


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def test_every_verb_has_a_blocking_twin():
    verbs = {name for name, _ in inspect.getmembers(Harness, inspect.iscoroutinefunction) if name[0] != "_"}
    assert {f"{verb}_sync" for verb in verbs} == {name for name in dir(Harness) if name.endswith("_sync")}


def test_an_act_runs_on_the_calling_thread_with_its_connection_and_its_variables(desk):
    mine = ContextVar("mine")

    def apply(request, context: Context):
        return context.deps.execute("SELECT ?", [mine.get()]).fetchone()[0]

    def call(id):
        mine.set(id)
        with closing(sqlite3.connect(":memory:")) as connection:
            return harness.decide_sync("infra", request(id), actor=ANA, deps=connection).effect

    harness = desk.open(act=apply)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, "abcdefgh")) == list("abcdefgh")


async def test_a_blocking_act_does_not_hold_up_the_loop(desk):
    both = threading.Barrier(2, timeout=60)
    harness = desk.open(act=lambda request: both.wait())
    results = await asyncio.gather(*(harness.decide("infra", request(id), actor=ANA) for id in "ab"))
    assert {result.effect for result in results} == {0, 1}


def test_a_twin_inside_an_async_act_says_what_to_do(desk):
    async def apply(request):
        harness.runs_sync()

    harness = desk.open(act=apply)
    assert "await runs" in harness.decide_sync("infra", request(), actor=ANA).reason


def test_ctrl_c_during_the_model_call_leaves_a_run_that_resumes(desk):
    async def interrupted(prompt):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        await asyncio.Event().wait()

    healthy, desk.model = desk.open(), interrupted
    with pytest.raises(KeyboardInterrupt):
        desk.open().decide_sync("infra", request(), actor=ANA)
    [run] = healthy.runs_sync(status="interrupted")
    assert (healthy.resume_sync(run.run, actor=ANA).status, len(desk.acted)) == ("done", 1)


def interrupt(request):
    raise KeyboardInterrupt


async def interrupt_the_loop(request):
    raise KeyboardInterrupt


@pytest.mark.parametrize("act", [interrupt, interrupt_the_loop])
def test_ctrl_c_during_an_act_leaves_its_outcome_to_a_person(desk, act):
    harness = desk.open(act=act)
    with pytest.raises(KeyboardInterrupt):
        harness.decide_sync("infra", request(), actor=ANA)
    assert harness.decide_sync("infra", request(), actor=ANA).status == "waiting"
    assert [approval.unknown_outcome for approval in harness.approvals_sync()] == [True]


async def test_a_blocking_act_that_is_cancelled_from_within_does_not_hang_its_caller(desk):
    def apply(request):
        raise asyncio.CancelledError

    harness = desk.open(act=apply)
    result = await asyncio.wait_for(harness.decide("infra", request(), actor=ANA), 60)
    assert (result.status, "CancelledError" in result.reason) == ("failed", True)
