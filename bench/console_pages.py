"""How the console's pages slow down as the journal grows, over HTTP on loopback, on both stores."""

import asyncio
import os
import sys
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

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.postgres import Server

FEW, MANY = 1_000, 100_000
TENANTS, DAYS = 20, 60
SOUGHT = 5
"""So few that listing them hides nothing of the search's own time."""
PAGES = {
    "the inbox": ("/", "Approve"),
    "the run list": ("/runs", "Older runs"),
    "the spend page": ("/spend", "By day"),
    "a search for a person": ("/runs?q=zoe", "shard 0 "),
    "a search for a rule": ("/runs?q=rare-rule", "shard 0 "),
    "a search for an approver's reason": ("/runs?q=agreed+depot", "shard 0 "),
    "a search for a common word": ("/runs?q=cache", "Older runs"),
    "a search that finds nothing": ("/runs?q=zebra", "No run"),
}
"""Each with words that show that it is the page meant."""


async def fill(folder: Path, runs: int) -> None:
    """Real decisions, spread over the tenants and the days up to now.

    One in ten waits for a person, and about as many were answered. What is sought is in the very oldest runs.
    """
    config = write_project(folder)
    text = config.read_text().replace('id = "service-0"', 'id = "rare-rule"')
    config.write_text(text.replace("[decisions.infra]", '[decisions.infra]\napproval_for = "365d"'))
    harness = Harness.load(config, clock=(clock := Clock(datetime.now(UTC) - timedelta(days=DAYS, hours=1))))
    for number in range(runs):
        clock.advance(timedelta(days=DAYS) / runs)
        asked, tenant, answer = request(number), f"tenant-{number % TENANTS}", None
        if number < SOUGHT:
            asked["service"], answer = "service-0", ("zoe", "Agreed with the depot.")
        elif number % 50 in (2, 4, 6, 8):
            answer = "cy", f"Agreed with the owner of shard {number}."
        asked |= {"environment": "production"} if answer else {}
        result = await harness.decide("infra", asked, actor=Actor("ana", tenant))
        if answer:
            await harness.approve(result.approvals[0], actor=Actor(answer[0], tenant), reason=answer[1])
    await harness.close()


@contextmanager
def visiting(harness: Harness) -> Iterator[httpx2.Client]:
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


def compare(store: str, harnesses: dict[str, Harness]) -> None:
    with ExitStack() as stack:
        clients = {size: stack.enter_context(visiting(harness)) for size, harness in harnesses.items()}
        for name, page in PAGES.items():
            loads = {size: partial(load, client, *page) for size, client in clients.items()}
            few, many = side_by_side(loads, calls=3, rounds=15, clock=time.perf_counter).values()
            detail = f"{many * 1000:.1f} ms against {few * 1000:.1f} ms"
            report(f"Wall time of {name} with {MANY:,} runs in {store}, to {FEW:,}", many / few, 2, detail)


def main() -> None:
    os.environ.pop("CHECKREIN_DB", None)
    with tempfile.TemporaryDirectory(dir=MEMORY_FILES if os.path.isdir(MEMORY_FILES) else None) as name:
        folders = {size: Path(name, size) for size in ("few", "many")}
        for folder, runs in zip(folders.values(), (FEW, MANY), strict=True):
            folder.mkdir()
            asyncio.run(fill(folder, runs))
        compare("SQLite", {size: Harness.load(folder) for size, folder in folders.items()})
        with Server() as postgres:
            copies = {size: Harness.load(folder, database=postgres.database()) for size, folder in folders.items()}
            for harness in copies.values():
                harness.audit_copy_sync(actor=Actor("bo"))
            compare("PostgreSQL", copies)


if __name__ == "__main__":
    main()
