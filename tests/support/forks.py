"""Programs that fork while they use a harness. Each is run in a project's folder: `python -m support.forks NAME`."""

import itertools
import multiprocessing
import os
import signal
import sys
import threading
import time
from pathlib import Path

from checkrein import Actor, Harness
from checkrein.harness import project_of

ANA = Actor("ana")


def decide(harness, id):
    return harness.decide_sync("infra", {"id": id, "environment": "staging", "what": "x"}, actor=ANA)


def daemon(harness):
    """The parent leaves, as a server's does when it detaches, and another process opens the journal meanwhile."""
    gone, alive = os.pipe()
    if os.fork():
        harness.close_sync()
        return
    os.close(alive)
    os.read(gone, 1)
    for id in ("c1", "c2"):
        print(decide(harness, id).status, flush=True)
        sys.stdin.readline()
    os._exit(0)


def after_a_read():
    (harness := Harness.load()).runs_sync()
    daemon(harness)


def during_a_long_read():
    harness = Harness.load()
    for number in range(30):
        decide(harness, f"p{number}")
    next(rows := project_of(harness).kernel.journal.all_rows())
    parent, close = os.getpid(), harness.close_sync
    harness.close_sync = lambda: (os.getpid() == parent and rows.close(), close())
    daemon(harness)


def under_load():
    """Prints how each of twelve children ended, which were forked while other threads decided and verified."""
    harness, over, numbers = Harness.load(), threading.Event(), itertools.count()
    decide(harness, "first")
    harness.audit_verify_sync()

    def repeat(job):
        while not over.is_set():
            job()

    jobs = [lambda: decide(harness, f"p{next(numbers)}")] * 2 + [harness.audit_verify_sync]
    threads = [threading.Thread(target=repeat, args=[job]) for job in jobs]
    for thread in threads:
        thread.start()
    children = []
    for number in range(12):
        time.sleep(0.01)
        if not (child := os.fork()):
            signal.alarm(100)
            os._exit(decide(harness, f"c{number}").status != "done")
        children.append(child)
    over.set()
    for thread in threads:
        thread.join()
    print(*(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children))


def start_child_and_die(request):
    """An effect whose child outlives the harness, until its standard output is closed or it is killed."""
    if not (marker := Path("child")).exists():
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[120])
        child.start()
        marker.write_text(str(child.pid))
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
