"""How `policy replay` and `audit verify` grow with the journal, each as a whole process."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from measure import report
from triage import request, write_project

FEW, MANY = 10_000, 100_000
COUNTED_AS = {"policy replay": "judged", "audit verify": "runs"}
MOST_MEGABYTES = {"policy replay": 300, "audit verify": 100}
MEMORY_FILES = "/dev/shm"


class Usage(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float


def fill(folder: Path, numbers: range) -> None:
    from checkrein import Actor, Harness

    async def decide() -> None:
        harness, actor = Harness.load(write_project(folder)), Actor("ana")
        for number in numbers:
            await harness.decide("infra", request(number), actor=actor)
        await harness.close()

    asyncio.run(decide())
    # Replay then has changes to list, in both directions.
    write_project(folder, guarded=range(5, 15))


def run(command: str, folder: Path, decisions: int) -> Usage:
    start = time.perf_counter()
    words = [sys.executable, "-m", "checkrein", *command.split(), "--json"]
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status or json.loads(output)[COUNTED_AS[command]] != decisions:
        raise SystemExit(f"{command} did not get through {decisions:,} decisions: {output[:300]!r}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Usage(seconds, usage.ru_utime + usage.ru_stime, peak / 1e6)


def main() -> None:
    os.environ.pop("CHECKREIN_DB", None)
    usages: dict[tuple[str, int], Usage] = {}
    with tempfile.TemporaryDirectory(dir=MEMORY_FILES if os.path.isdir(MEMORY_FILES) else None) as name:
        for numbers in (range(FEW), range(FEW, MANY)):
            # In a process of its own, since a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(fill, Path(name), numbers).result()
            usages |= {(command, numbers.stop): run(command, Path(name), numbers.stop) for command in COUNTED_AS}
    for command in COUNTED_AS:
        few, many = usages[command, FEW], usages[command, MANY]
        detail = f"{many.seconds:.1f} s against {few.seconds:.1f} s; CPU {many.cpu:.1f} s against {few.cpu:.1f} s"
        report(f"Time of {command} over {MANY:,} decisions, to {FEW:,}", many.seconds / few.seconds, 12, detail)
        report(
            f"Peak MB of {command} over {MANY:,}",
            many.megabytes,
            MOST_MEGABYTES[command],
            f"{few.megabytes:.0f} MB over {FEW:,}",
        )


if __name__ == "__main__":
    main()
