"""The CPU of an agent's step, with signing, ten rules and a commit to disk before each call, beside peers."""

import asyncio
import json
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import peers
from measure import report, side_by_side

from checkrein import Actor, Config, Harness, tool

STEPS, LONG = 100, 1000
AT_ONCE, SHORT = 100, 10
lookup = tool(floor="auto_approve")(peers.lookup)


def ours(folder: Path, steps: int, model: dict | None = None) -> tuple[Harness, Callable[[], Awaitable[None]]]:
    folder.mkdir()
    lines = [*({"calls": [{"tool": "lookup", "args": {"order": n}}]} for n in range(steps)), {"text": "done"}]
    (folder / "script.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    config = Config(
        root=folder,
        models={"main": model or {"use": "scripted:script.jsonl"}},
        agents={"bench": {"model": "main", "instructions": "Go.", "tools": [lookup], "limits": {"steps": steps + 1}}},
        rules=[
            {"id": f"r{n}", "on": "lookup", "when": f"args.order > {10_000 + n}", "then": "reject"} for n in range(10)
        ],
    )
    harness = Harness(config)

    async def run() -> None:
        result = await harness.run("bench", "Go.", actor=Actor("ana"))
        peers.require(result.status == "done" and len(result.history) == steps, "Checkrein")

    return harness, run


def against_peers(folder: Path, loop: asyncio.Runner) -> None:
    def awaited(run: Callable[[], Awaitable[None]]) -> Callable[[], None]:
        return lambda: loop.run(run())

    short, long = ours(folder / "short", STEPS), ours(folder / "long", LONG)
    durable = {
        "LangGraph with SQLite and DeltaChannel": peers.langgraph(STEPS, folder / "delta.db", delta=True),
        "LangGraph with SQLite": peers.langgraph(STEPS, folder / "whole.db"),
        "pydantic-ai with DBOS": awaited(peers.pydantic_ai(STEPS, folder / "dbos.db")),
    }
    plain = {
        "LangGraph": peers.langgraph(STEPS, None),
        "openai-agents": awaited(peers.openai_agents(STEPS)),
        "pydantic-ai": awaited(peers.pydantic_ai(STEPS, None)),
    }
    cost = side_by_side({"ours": awaited(short[1]), "long": awaited(long[1]), **durable, **plain})
    ms = {name: seconds * 1e3 / (LONG if name == "long" else STEPS) for name, seconds in cost.items()}
    for what, group, target in (("durable", durable, 0.56), ("non-durable", plain, 1)):
        detail = f"{ms['ours']:.2f} ms against " + ", ".join(f"{name} {ms[name]:.2f}" for name in group)
        report(
            f"CPU of a step of one run, to the best {what} peer's", ms["ours"] / min(map(ms.get, group)), target, detail
        )
    detail = f"{ms['long']:.2f} ms against {ms['ours']:.2f} ms"
    report(f"CPU of a step at {LONG:,} steps, to one at {STEPS}", ms["long"] / ms["ours"], 1.3, detail)

    steps = len(loop.run(short[0].runs())) * STEPS
    loop.run(short[0].close())
    stored = sum(path.stat().st_size for path in (folder / "short" / ".checkrein").glob("journal.db*"))
    content = len(loop.run(peers.lookup(0))) + len(json.dumps({"order": 10}))
    report("bytes in the store, to the content's", stored / steps / content, 2.5, f"{stored // steps:,} bytes a step")


def many_at_once(folder: Path, loop: asyncio.Runner) -> None:
    import aiosqlite
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    async def graph(name: str, *, delta: bool) -> Callable[[], Awaitable[None]]:
        connections.append(await aiosqlite.connect(folder / name))
        saver = AsyncSqliteSaver(connections[-1])
        return peers.async_langgraph(SHORT, lambda: saver, delta=delta)

    def together(run: Callable[[], Awaitable[None]]) -> Callable[[], None]:
        async def all_runs() -> None:
            await asyncio.gather(*(run() for _ in range(AT_ONCE)))

        return lambda: loop.run(all_runs())

    connections, (harness, run) = [], ours(folder / "many", SHORT)
    durable = {
        "LangGraph with SQLite and DeltaChannel": together(loop.run(graph("many-delta.db", delta=True))),
        "LangGraph with SQLite": together(loop.run(graph("many-whole.db", delta=False))),
    }
    cost = side_by_side({"ours": together(run), **durable}, rounds=5)
    ms = {name: seconds * 1e3 / (AT_ONCE * SHORT) for name, seconds in cost.items()}
    detail = f"{ms['ours']:.2f} ms against " + ", ".join(f"{name} {ms[name]:.2f}" for name in durable)
    what = f"CPU of a step with {AT_ONCE} runs at once, to the best durable peer's"
    report(what, ms["ours"] / min(map(ms.get, durable)), 0.33, detail)
    for open_one in (harness, *connections):
        loop.run(open_one.close())


def over_http(folder: Path, loop: asyncio.Runner) -> None:
    from pydantic_ai.models import infer_model
    from pydantic_ai.providers.openai import OpenAIProvider

    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.providers import Answer, Provider

    with Provider("openai-chat") as server:
        model = infer_model(server.use, lambda _: OpenAIProvider(base_url=server.url, api_key="made-up"))
        harness, run = ours(folder / "http", STEPS, {"use": server.use, "base_url": server.url})

        def served(run: Callable[[], Awaitable[None]]) -> None:
            server.requests.clear()
            server.queue(*(Answer(calls=[("lookup", {"order": n})]) for n in range(STEPS)), Answer("done"))
            loop.run(run())

        theirs = peers.pydantic_ai(STEPS, None, model)
        # This thread's time leaves the server's out.
        contenders = {"ours": lambda: served(run), "theirs": lambda: served(theirs)}
        cost = side_by_side(contenders, rounds=3, clock=time.thread_time)
        loop.run(harness.close())
    detail = f"{cost['ours']:.2f} s against {cost['theirs']:.2f} s"
    report(
        f"CPU of {STEPS} steps through a loopback OpenAI server, to pydantic-ai's",
        cost["ours"] / cost["theirs"],
        1,
        detail,
    )


def main() -> None:
    from dbos import DBOS

    with tempfile.TemporaryDirectory() as folder, asyncio.Runner() as loop:
        over_http(Path(folder), loop)
        many_at_once(Path(folder), loop)
        against_peers(Path(folder), loop)
        DBOS.destroy()
