"""Fuzzes one reader, guided by coverage: `python -m support.fuzz READER SECONDS`, in seconds of CPU.

Each kind of failure is printed once and its input is kept in build/fuzz. A hang ends the run.
"""

import gc
import os
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack
from pathlib import Path
from types import FunctionType

import atheris

KEPT = Path(__file__).parents[2] / "build" / "fuzz"
WATCHED = ("core", "files", "hosts", "shell", "gates.contract", "kernel.replies", "models.actions", "flows.guard")
SLOW = 2
"""Seconds of CPU for one input."""


def main(name, seconds):
    from support.projects import Project
    from support.readers import READERS

    KEPT.mkdir(parents=True, exist_ok=True)
    stack, failures, tried = ExitStack(), set(), 0
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
    check, seeds = stack.enter_context(READERS[name](Project(folder / "project")))
    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed := seed if isinstance(seed, bytes) else seed.encode())
        check(seed)
    watch()
    ends = time.process_time() + seconds

    def one(data):
        nonlocal tried
        tried, began = tried + 1, time.process_time()
        try:
            check(data)
            assert time.process_time() - began < SLOW
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            if (kind := (type(error), place.filename, place.lineno)) not in failures:
                failures.add(kind)
                (kept := KEPT / f"{name}-{len(failures)}").write_bytes(data)
                print(f"{kept}: {data[:500]!r}\n{traceback.format_exc(-2)}", flush=True)
        if began > ends:
            new = len(os.listdir(corpus)) - len(seeds)
            print(f"{name}: {tried:,} inputs, {new:,} with new paths, {len(failures)} kinds of failure", flush=True)
            stack.close()
            os._exit(bool(failures))

    atheris.Setup([name, str(corpus), "-max_len=2048", "-timeout=60", "-verbosity=0", f"-artifact_prefix={KEPT}/"], one)
    atheris.Fuzz()


def watch():
    """After the seeds have run, so that what is imported on first use is watched too."""
    prefixes = tuple(f"checkrein.{name}" for name in WATCHED)
    files = {module.__file__ for name, module in sys.modules.items() if name.startswith(prefixes)}
    for item in gc.get_objects():
        if type(item) is FunctionType and item.__code__.co_filename in files:
            atheris.instrument_func(item)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
