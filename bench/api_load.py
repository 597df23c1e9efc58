"""Fifty clients post decisions to `checkrein serve` for a minute. None may be lost, and none may get an error."""

import asyncio
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import httpx2
from measure import report
from triage import request, write_project

from checkrein import Actor, Harness

CLIENTS, SECONDS = 50, 60


async def load(url: str, token: str) -> tuple[dict[str, str], Counter[object], list[float]]:
    """Each run's status as it was answered, the failures, and each request's seconds."""
    answered, failures, waits, numbers = {}, Counter[object](), [], itertools.count()
    end = time.monotonic() + SECONDS

    async def post(client: httpx2.AsyncClient) -> None:
        async with client:
            while (start := time.monotonic()) < end:
                body, key = {"request": request(number := next(numbers))}, {"Idempotency-Key": str(number)}
                try:
                    response = await client.post("/v1/decide/infra", json=body, headers=key)
                    result = response.raise_for_status().json()
                    answered[result["run"]] = result["status"]
                    waits.append(time.monotonic() - start)
                except httpx2.HTTPError as error:
                    failures[repr(error)] += 1

    options = {"base_url": url, "headers": {"Authorization": f"Bearer {token}"}, "timeout": 60, "trust_env": False}
    await asyncio.gather(*(post(httpx2.AsyncClient(**options)) for _ in range(CLIENTS)))
    return answered, failures, waits


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        harness = Harness.load(config := write_project(Path(folder)))
        token = harness.token_add_sync("load", "requester", actor=Actor("ana")).secret
        command = [sys.executable, "-m", "checkrein", "serve", "--port", "0", "--json", "--config", str(config)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                answered, failures, waits = asyncio.run(load(json.loads(server.stdout.readline())["url"], token))
            finally:
                # With no chance to tidy up: what was answered must be on disk already.
                server.kill()
        stored = {result.run: result.status for result in harness.runs_sync()}
        if not (verified := harness.audit_verify_sync()).ok:
            raise SystemExit(f"the journal does not verify: {verified.findings[0]}")
        harness.close_sync()
    cuts = statistics.quantiles(waits, n=100)
    detail = f"{len(waits):,} answered in {SECONDS} s, median {cuts[49] * 1e3:.0f} ms, p99 {cuts[98] * 1e3:.0f} ms"
    report(f"failed requests from {CLIENTS} clients", failures.total(), 0, f"{detail} {dict(failures) or ''}")
    wrong = len(answered.items() ^ stored.items()) + len(waits) - len(answered)
    report("decisions lost, changed or doubled", wrong, 0, f"{len(stored):,} on record after the server was killed")


if __name__ == "__main__":
    main()
