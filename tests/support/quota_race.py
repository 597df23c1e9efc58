"""Twenty processes pay against one quota until it is full, and some are killed. Run it in a project's folder."""

import os
import random
import signal
import time
from contextlib import suppress
from pathlib import Path

from checkrein import Actor, Harness

PROCESSES, KILLED = 20, 4


def pay_until_refused():
    harness = Harness.load()
    while (
        harness.run_sync("support", "Pay.", input={"customer": "ana"}, actor=Actor("ana")).history[0]["status"]
        == "done"
    ):
        pass


def start():
    if (child := os.fork()) == 0:
        try:
            pay_until_refused()
            os._exit(0)
        finally:
            os._exit(1)
    return child


def main():
    Harness.load()
    children, effects = [start() for _ in range(PROCESSES)], Path("effects.jsonl")
    for paid, child in enumerate(random.Random(0).sample(children, KILLED), 1):
        deadline = time.monotonic() + 60
        while not (effects.exists() and effects.read_text().count("\n") >= 4 * paid) and time.monotonic() < deadline:
            time.sleep(0.002)
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)
    print(*(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children))


if __name__ == "__main__":
    main()
