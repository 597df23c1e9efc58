"""How the console's pages slow down as the journal grows, over HTTP on loopback."""

import asyncio
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import httpx2
from history import MEMORY_FILES
from measure import report, side_by_side
from triage import request, write_project

from checkrein import Actor, Harness, console_app
from checkrein.console.server import ConsoleServer, listen
from checkrein.testing import Clock

FEW, MANY = 1_000, 100_000
TENANTS, DAYS = 20, 60
PAGES = {"the inbox": ("/", "Approve"), "the run list": ("/runs", "Older runs"), "the spend page": ("/spend", "By day")}
"""Each with words that show that it is not empty."""


async def fill(folder: Path, runs: int) -> None:
    """Real decisions, spread over the tenants and the days up to now. One in ten waits for a person."""
    config = write_project(folder)
    config.write_text(config.read_text().replace("[decisions.infra]", '[decisions.infra]\napproval_for = "365d"'))
    harness = Harness.load(config, clock=(clock := Clock(datetime.now(UTC) - timedelta(days=DAYS, hours=1))))
    for number in range(runs):
        clock.advance(timedelta(days=DAYS) / runs)
        await harness.decide("infra", request(number), actor=Actor("ana", f"tenant-{number % TENANTS}"))
    await harness.close()


@contextmanager
def visiting(folder: Path) -> Iterator[httpx2.Client]:
    harness = Harness.load(folder / "checkrein.toml")
    server = ConsoleServer(console_app(harness, identify=lambda _: (Actor("bo"), "admin")))
    with listen("127.0.0.1", 0) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            with httpx2.Client(base_url=address, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def load(client: httpx2.Client, path: str, words: str) -> None:
    if words not in client.get(path).raise_for_status().text:
        raise SystemExit(f"{path} does not say {words!r}")


def compare(folders: dict[str, Path]) -> None:
    with ExitStack() as stack:
        clients = {size: stack.enter_context(visiting(folder)) for size, folder in folders.items()}
        for name, page in PAGES.items():
            loads = {size: partial(load, client, *page) for size, client in clients.items()}
            few, many = side_by_side(loads, calls=3, rounds=15, clock=time.perf_counter).values()
            detail = f"{many * 1000:.1f} ms against {few * 1000:.1f} ms"
            report(f"Wall time of {name} with {MANY:,} runs stored, to {FEW:,}", many / few, 2, detail)


def main() -> None:
    os.environ.pop("CHECKREIN_DB", None)
    with tempfile.TemporaryDirectory(dir=MEMORY_FILES if os.path.isdir(MEMORY_FILES) else None) as name:
        folders = {size: Path(name, size) for size in ("few", "many")}
        for folder, runs in zip(folders.values(), (FEW, MANY), strict=True):
            folder.mkdir()
            asyncio.run(fill(folder, runs))
        compare(folders)


if __name__ == "__main__":
    main()
