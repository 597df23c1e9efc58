"""A conversation: the time to its first text, the cost of a late message, and many streams at once."""

import asyncio
import multiprocessing
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

from measure import report

from checkrein import Actor, Config, Harness

ROUNDS, LATE, EARLY, CHATS, AT_ONCE = 200, 200, 5, 15, 200
ANA = Actor("ana")


def provide(pipe: Connection) -> None:
    """A loopback provider that streams each question back, followed by twenty words."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.providers import Answer, Provider

    def echo(request) -> Answer:
        server.requests.clear()
        return Answer(request.body["messages"][-1]["content"] + " word" * 20)

    with Provider("openai-chat", default=echo) as server:
        pipe.send((server.use, server.url))
        pipe.recv()


@contextmanager
def provider() -> Iterator[dict[str, str]]:
    """In a process of its own, so that it takes no turns with the contenders."""
    ours, theirs = multiprocessing.Pipe()
    (process := multiprocessing.Process(target=provide, args=(theirs,), daemon=True)).start()
    yield dict(zip(("use", "base_url"), ours.recv(), strict=True))
    ours.send(None)
    process.join()


def harness_for(folder: Path, model: dict) -> Harness:
    folder.mkdir()
    agent = {"model": "main", "instructions": "Help.", "stream": True}
    return Harness(Config(root=folder, models={"main": model}, agents={"support": agent}))


async def first_text(folder: Path, model: dict[str, str]) -> None:
    from pydantic_ai import Agent
    from pydantic_ai.models import infer_model
    from pydantic_ai.providers.openai import OpenAIProvider

    harness = harness_for(folder, model)
    peer = infer_model(model["use"], lambda _: OpenAIProvider(base_url=model["base_url"], api_key="made-up"))
    agent = Agent(peer, instructions="Help.")

    async def ours() -> float:
        start = time.perf_counter()
        stream = harness.chat("support", actor=ANA).stream("Hello")
        return min([time.perf_counter() async for event in stream if event.type == "text"]) - start

    async def theirs() -> float:
        start = time.perf_counter()
        async with agent.run_stream("Hello") as run:
            return min([time.perf_counter() async for _ in run.stream_text(delta=True, debounce_by=None)]) - start

    rounds = [(await ours(), await theirs()) for _ in range(ROUNDS)]
    mine, peers = (statistics.median(times) * 1e3 for times in zip(*rounds, strict=True))
    report("time to the first text, to pydantic-ai's", mine / peers, 1.2, f"{mine:.1f} ms against {peers:.1f} ms")
    await harness.close()


async def late_message(folder: Path) -> None:
    """A scripted model leaves the provider's request out."""
    harness = harness_for(folder, {"use": lambda prompt: "An answer of a usual length. " * 8})

    async def cost(id: str) -> float:
        start = time.process_time()
        result = await harness.chat("support", actor=ANA, id=id).send("A question of a usual length. " * 3)
        assert result.status == "done"
        return time.process_time() - start

    rounds = []
    for number in range(CHATS):
        for id in [f"long-{number}"] * (LATE - 1) + [f"short-{number}"] * (EARLY - 1):
            await cost(id)
        rounds.append((await cost(f"long-{number}"), await cost(f"short-{number}")))
    late, early = (statistics.median(times) * 1e3 for times in zip(*rounds, strict=True))
    report(f"CPU of message {LATE}, to message {EARLY}", late / early, 1.5, f"{late:.2f} ms against {early:.2f} ms")
    await harness.close()


async def many_streams(folder: Path, model: dict[str, str]) -> None:
    harness = harness_for(folder, model)

    async def is_whole(number: int) -> bool:
        events = [one async for one in harness.chat("support", actor=Actor(f"p{number}")).stream(f"I am {number}")]
        text = "".join(event.text for event in events if event.type == "text")
        return events[-1].result.status == "done" and bool(re.fullmatch(rf"I am {number}( word){{20}}", text))

    start = time.perf_counter()
    whole = await asyncio.gather(*map(is_whole, range(AT_ONCE)))
    detail = f"all ended within {time.perf_counter() - start:.1f} s"
    report(f"streams lost or mixed, of {AT_ONCE} at once", whole.count(False), 0, detail)
    await harness.close()


def main() -> None:
    with provider() as model, tempfile.TemporaryDirectory() as folder:
        asyncio.run(first_text(Path(folder, "first"), model))
        asyncio.run(late_message(Path(folder, "late")))
        asyncio.run(many_streams(Path(folder, "many"), model))
