"""A hundred agent runs in one event loop: with a distant PostgreSQL, and with SQLite locked by another process."""

import asyncio
import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import peers
from measure import report

from checkrein import Actor, Config, Harness, tool

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.latency import delayed, stalls
from support.postgres import Server

RUNS, TOOL_CALLS, MODEL_SECONDS, ROUNDS = 100, 2, 1, 3
POOL = 20
"""LangGraph's connections. Checkrein has at most 10."""
LOCK = """import sqlite3, sys, time
(journal := sqlite3.connect(sys.argv[1])).execute("BEGIN IMMEDIATE"); print(flush=True); time.sleep(5)"""
Run = Callable[[], Awaitable[None]]


def ours(folder: Path, url: str | None) -> tuple[Harness, Run]:
    async def model(prompt: object) -> dict:
        await asyncio.sleep(MODEL_SECONDS)
        said = {"calls": [{"tool": "lookup", "args": {"order": prompt.turn}}]}
        return (said if prompt.turn < TOOL_CALLS else {"text": "done"}) | {"tokens": {"input": 500, "output": 50}}

    folder.mkdir()
    config = Config(
        root=folder,
        models={"main": {"use": model, "price": {"input": 1, "output": 5}}},
        agents={"bench": {"model": "main", "instructions": "Go.", "tools": [tool(floor="auto_approve")(peers.lookup)]}},
        budget={"usd_per_day": 1000},
    )
    os.environ["CHECKREIN_DB"] = url or ""
    harness = Harness(config)

    async def run() -> None:
        result = await harness.run("bench", "Go.", actor=Actor("ana"))
        peers.require(result.status == "done" and len(result.history) == TOOL_CALLS, "Checkrein")

    return harness, run


async def timed(run: Run) -> tuple[float, float]:
    """The seconds that all the runs take, and the loop's longest stall."""
    # A full collection over both libraries' modules would be charged to whichever side it fell on.
    gc.collect()
    gc.freeze()
    async with stalls() as late:
        began = time.monotonic()
        await asyncio.gather(*(run() for _ in range(RUNS)))
        return time.monotonic() - began, max(late)


async def on_postgres(folder: Path, server: Server, millis: int) -> None:
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from psycopg.rows import dict_row
    from psycopg_pool import AsyncConnectionPool

    with delayed(server.port, millis / 1000) as (port, _):
        first, second = (server.database().replace(f":{server.port}/", f":{port}/") for _ in range(2))
        options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
        async with AsyncConnectionPool(second, min_size=POOL, kwargs=options, open=False) as pool:
            await AsyncPostgresSaver(pool).setup()
            harness, run = ours(folder / str(millis), first)
            # A saver lets one call through at a time, so each run has its own on the shared pool.
            theirs = peers.async_langgraph(TOOL_CALLS, lambda: AsyncPostgresSaver(pool), MODEL_SECONDS)
            rounds = [(await timed(run), await timed(theirs)) for _ in range(ROUNDS + 1)][1:]
            await harness.close()
    ours_took, theirs_took = (statistics.median(took for took, _ in side) for side in zip(*rounds, strict=True))
    ours_stall, theirs_stall = (max(stall for _, stall in side) * 1000 for side in zip(*rounds, strict=True))
    what, detail = f"PostgreSQL {millis} ms away", f"{ours_took:.2f} s against {theirs_took:.2f} s"
    report(f"time of {RUNS} runs with {what}, to LangGraph's", ours_took / theirs_took, 1.1, detail)
    report(f"longest stall with {what}, in ms", ours_stall, 100, f"LangGraph's was {theirs_stall:.0f}")


async def on_locked_sqlite(folder: Path) -> None:
    harness, run = ours(folder / "sqlite", None)
    await timed(run)
    command = [sys.executable, "-c", LOCK, folder / "sqlite" / ".checkrein" / "journal.db"]
    locker = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
    await locker.stdout.readline()
    took, stall = await timed(run)
    await locker.wait()
    await harness.close()
    report("longest stall with SQLite locked for 5 s, in ms", stall * 1000, 100, f"{RUNS} runs took {took:.2f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Server(durable=True) as server, asyncio.Runner() as loop:
        loop.run(on_locked_sqlite(Path(folder)))
        for millis in (5, 20, 50):
            loop.run(on_postgres(Path(folder), server, millis))
