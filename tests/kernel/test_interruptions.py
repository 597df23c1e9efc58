"""Slow commits, cancelled callers and hung tools lose nothing, and whoever takes a run up again is named."""

import asyncio
import logging
import threading

import pytest

from checkrein import Config, Harness, tool
from checkrein.kernel import user_threads
from checkrein.kernel.run import Run
from checkrein.testing import Clock, ScriptedModel

from support.agents import call, calls, final
from support.crashes import watch_commits
from support.projects import ANA, BO, CY

pytestmark = pytest.mark.databases("sqlite", "postgres")
PRICED = {"price": {"input": 0, "output": 1000}, "max_output_tokens": 10}


def harness_for(project, model, *tools, clock=None, limits=None, **more):
    agent = {"model": "main", "instructions": "Help.", "tools": list(tools), "limits": limits or {}}
    config = Config(root=project.root, models={"main": {"use": model, **PRICED}}, agents={"support": agent}, **more)
    return Harness(config, clock=clock)


async def facts(harness, kind, field):
    return [one.get(field) for one in await harness.receipts() if one["kind"] == kind]


async def test_a_call_whose_commit_waited_past_its_deadline_is_reserved_afresh(project, request):
    clock, waits = Clock(), iter(["5m"])

    async def model(prompt):
        await other.runs()
        return final()

    harness, other = (harness_for(project, model, clock=clock) for _ in range(2))
    await harness.runs()
    request.addfinalizer(watch_commits(lambda _: clock.advance(next(waits, "0s"))))
    assert (await harness.run("support", "Go.", actor=ANA)).status == "done"
    assert await facts(harness, "answered", "outcome") == ["not_started", "ok"]


async def test_a_result_is_kept_when_the_caller_is_cancelled_while_the_run_reloads(project, monkeypatch):
    load, reloading = Run.load, asyncio.Event()

    async def slow_load(*args):
        monkeypatch.setattr(Run, "load", load)
        reloading.set()
        await asyncio.sleep(60)

    @tool(floor="auto_approve")
    async def pay() -> str:
        [run] = await harness.runs()
        await harness.signal(run.run, "news", actor=BO)
        monkeypatch.setattr(Run, "load", slow_load)
        return "paid"

    harness = harness_for(project, ScriptedModel(calls(call("pay")), final()), pay)
    task = asyncio.create_task(harness.run("support", "Go.", actor=ANA))
    await asyncio.wait_for(reloading.wait(), 60)
    task.cancel()
    await asyncio.wait([task])
    assert await facts(harness, "acted", "outcome") == ["ok"]
    assert (await harness.resume((await harness.runs())[0].run, actor=ANA)).status == "done"


@pytest.mark.parametrize("during", ["the model", "a tool"])
async def test_an_interrupted_run_goes_on_with_a_message(project, during):
    reached, script, paid = asyncio.Event(), ScriptedModel(calls(call("pay")), final(), final()), []

    async def stall(moment):
        if moment == during and not reached.is_set():
            reached.set()
            await asyncio.sleep(60)

    async def model(prompt):
        await stall("the model")
        return script(prompt)

    @tool(floor="auto_approve")
    async def pay() -> None:
        paid.append(1)
        await stall("a tool")

    harness = harness_for(project, model, pay)
    task = asyncio.create_task(harness.run("support", "Go.", actor=ANA))
    await asyncio.wait_for(reached.wait(), 60)
    task.cancel()
    await asyncio.wait([task])
    result = await harness.resume((await harness.runs())[0].run, actor=ANA, message="Pay by card.")
    if during == "a tool":
        result = await harness.approve(result.approvals[0], actor=BO, happened=True, resume=True)
    assert (result.status, paid) == ("done", [1])
    assert "Pay by card." in [message.text for message in script.prompts[-1].messages]


async def test_whoever_resumes_a_run_is_named_even_if_it_only_stops_again(project):
    harness = harness_for(project, ScriptedModel(final()))
    await harness.off("support", actor=ANA)
    run = (await harness.run("support", "Go.", actor=ANA)).run
    await harness.on("support", actor=ANA)
    assert (await harness_for(project, ScriptedModel(), limits={"usd": 0}).resume(run, actor=BO)).status == "limit"
    assert (await harness.resume(run, actor=CY)).status == "done"
    assert await facts(harness, "resumed", "actor") == ["bo", "cy"]


@pytest.mark.databases("sqlite")
async def test_a_tool_that_hangs_gets_only_so_many_threads_and_is_named(project, caplog, monkeypatch):
    monkeypatch.setattr(user_threads, "MOST_HUNG", 3)
    release, begun = threading.Event(), []

    @tool(read_only=True, timeout="200ms")
    def stuck_lookup() -> None:
        begun.append(1)
        release.wait(60)

    harness = harness_for(project, ScriptedModel(calls(call("stuck_lookup")), final()), stuck_lookup)
    try:
        with caplog.at_level(logging.WARNING, "checkrein"):
            for _ in range(8):
                await harness.run("support", "Go.", actor=ANA)
    finally:
        release.set()
    assert (len(begun), (await facts(harness, "acted", "outcome"))[-1]) == (3, "failed")
    assert [record.getMessage().split()[0] for record in caplog.records] == ["stuck_lookup"] * 2
    async with asyncio.timeout(60):
        while len(begun) == 3:
            await harness.run("support", "Go.", actor=ANA)
