"""A journal that is slow, locked or hung keeps its callers waiting, and nothing else on their loop."""

import asyncio
import multiprocessing
import signal
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest

from checkrein import StoreError
from checkrein.journal import database as databases
from checkrein.journal.database import WriteConflict
from checkrein.kernel.run import Run

from support.latency import delayed
from support.projects import ANA, answer, request, says

on_sqlite = pytest.mark.databases("sqlite")


@pytest.fixture
async def harness(project):
    harness = project.decision(*[says(answer())] * 50).load()
    await harness.runs()
    yield harness
    await harness.close()


@contextmanager
def locked(project):
    with closing(sqlite3.connect(project.database, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def decide(harness, number):
    return asyncio.ensure_future(harness.decide("infra", request(f"r{number}"), actor=ANA))


@on_sqlite
async def test_the_loop_and_reads_go_on_while_another_process_holds_the_write_lock(harness, project):
    first = await decide(harness, 0)
    with locked(project):
        waiting = decide(harness, 1)
        await asyncio.sleep(0.2)
        assert (await harness.result(first.run)).status == "done"
        assert not waiting.done()
    assert (await waiting).status == "done"


@on_sqlite
async def test_a_lock_that_is_never_released_ends_in_an_error_for_all_who_wait(project, monkeypatch):
    monkeypatch.setattr(databases, "TIMEOUT_SECONDS", 0.3)
    harness = project.decision().load()
    await harness.runs()
    with locked(project):
        failures = await asyncio.gather(*(decide(harness, n) for n in range(20)), return_exceptions=True)
    assert {type(failure) for failure in failures} == {StoreError}
    assert await harness.runs() == []


@pytest.mark.databases("postgres")
async def test_a_server_that_hangs_ends_in_an_error_and_is_used_again_once_it_answers(project, database, monkeypatch):
    monkeypatch.setattr(databases, "TIMEOUT_SECONDS", 1.0)
    with delayed(port := urlsplit(database).port, 0) as (relayed, relay):
        monkeypatch.setenv("CHECKREIN_DB", database.replace(f":{port}", f":{relayed}"))
        harness = project.decision(*[says(answer())] * 2).load()
        assert (await decide(harness, 0)).status == "done"
        relay.send_signal(signal.SIGSTOP)
        failures = await asyncio.gather(decide(harness, 1), harness.runs(), return_exceptions=True)
        assert [type(failure) for failure in failures] == [StoreError] * 2
        relay.send_signal(signal.SIGCONT)
        assert (await decide(harness, 2)).status == "done"
        await harness.close()


async def test_runs_that_are_ready_together_share_their_commits(harness, monkeypatch):
    database, commits = harness._kernel.journal.database, []
    transact = database.transact
    monkeypatch.setattr(database, "transact", lambda *given: commits.append(transact(*given)))
    results = await asyncio.gather(*(decide(harness, n) for n in range(50)))
    assert {result.status for result in results} == {"done"}
    assert len(commits) < 50
    assert (await harness.audit_verify()).ok


async def test_a_conflict_fails_its_own_run_and_no_other_in_the_commit(harness):
    ids = [(await decide(harness, n)).run for n in range(6)]
    runs = [await Run.load(harness._kernel, run) for run in ids]
    rival = await Run.load(harness._kernel, ids[2])
    for run in (rival, *runs):
        run.claim()
    await rival.commit()
    outcomes = await asyncio.gather(*(run.commit() for run in runs), return_exceptions=True)
    assert [isinstance(outcome, WriteConflict) for outcome in outcomes] == [n == 2 for n in range(6)]
    assert (await harness.audit_verify()).ok


@pytest.mark.parametrize("limit", ['[decisions.infra.limits]\nrate = "7/h"', '[budget]\nusd_per_day = "0.07"'])
async def test_a_limit_holds_among_the_runs_of_one_commit(project, limit):
    cent = "max_output_tokens = 10\nprice = { input = 0, output = 1000 }"
    harness = project.decision(*[says(answer(), tokens={"output": 10})] * 30, model=cent, more=limit).load()
    results = await asyncio.gather(*(decide(harness, n) for n in range(30)))
    assert Counter(result.status for result in results) == {"done": 7, "limit": 23}
    await harness.close()


@on_sqlite
async def test_a_caller_that_is_cancelled_during_a_commit_leaves_no_call_in_doubt(harness, project):
    with locked(project):
        waiting = decide(harness, 0)
        await asyncio.sleep(0.3)
        waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting
    [run] = await harness.runs()
    assert (await harness.resume(run.run, actor=ANA)).status == "done"


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
async def test_a_process_that_is_forked_during_a_commit_can_use_the_journal(harness):
    writing = threading.Event()

    async def slow_commit():
        async with harness._kernel.transaction() as tx:
            tx.read("SELECT 1", lambda *_: (writing.set(), time.sleep(0.2)))

    commit = asyncio.ensure_future(slow_commit())
    await asyncio.to_thread(writing.wait)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: harness.decide_sync("infra", request(), actor=ANA), daemon=True
    )
    child.start()
    await asyncio.gather(commit, asyncio.to_thread(child.join, 20))
    assert [run.status for run in await harness.runs()] == ["done"]
