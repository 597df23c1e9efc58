"""`make faults`: plays histories until so many faults have struck."""

import argparse
import itertools
import logging
import os
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from support.databases import empty
from support.postgres import Server
from support.simulation.history import History

POSTGRES_EVERY, MOST_FAILED = 10, 8
MEMORY_FILES = "/dev/shm" if os.path.isdir("/dev/shm") else None


def play(seed, url, lockstep):
    with tempfile.TemporaryDirectory(dir=MEMORY_FILES) as folder:
        history = History(seed, Path(folder), url if seed % POSTGRES_EVERY == 0 and empty(url) else None)
        try:
            return history, history.play(lockstep=lockstep)
        except Exception:
            return history, [traceback.format_exc()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", type=int)
    parser.add_argument("--first", type=int, default=0, help="the seed to begin with")
    parser.add_argument("--show", action="store_true", help="print each step of a history that goes wrong")
    parser.add_argument("--lockstep", action="store_true", help="let the seed also fix how threads interleave")
    options, met, failed = parser.parse_args(), Counter(), []
    # Tasks that a death ends are never awaited.
    logging.disable(logging.ERROR)
    with Server() as server:
        url = server.database()
        for count, seed in enumerate(itertools.count(options.first), 1):
            history, wrongs = play(seed, url, options.lockstep)
            met += history.met
            if wrongs:
                failed.append(seed)
                print(f"seed {seed}: {history.settings}", *history.log * options.show, *wrongs[:3], sep="\n")
            if (finished := met["faults"] >= options.faults or len(failed) == MOST_FAILED) or count % 50 == 0:
                print(f"{met['faults']:,} faults in {count:,} histories; {len(failed)} went wrong", flush=True)
            if finished:
                print(dict(sorted(met.items())))
                sys.exit(bool(failed))


main()
