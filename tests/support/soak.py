"""Runs with effects, approvals and caps over two workers, while the workers and both servers fail.

`make soak` runs this file, and tests/cluster/test_soak.py a short form of it.
"""

import json
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest

from checkrein import Actor
from checkrein.core.errors import StoreError

from support.clusters import QUICK, Cluster, Temporal
from support.postgres import Server
from support.projects import BO, Project
from support.servers import until

CALL = Decimal("0.01")
TENANT_RUNS, TENANT_CALLS = 10, 26
"""A run makes three calls, so every tenant meets its cap. The project's is a little under the sum of theirs."""
TEMPORAL = QUICK | {"history.defaultWorkflowTaskTimeout": '"3s"'}
"""Otherwise a task that went to a dead worker is handed out again only after ten seconds."""
CONFIG = """
[models.main]
use = "scripted:world.py:model"
price = {{ input = 0, output = 10 }}
max_output_tokens = 1000

[agents.support]
model = "main"
instructions = "Help the customer."
tools = ["world.py:send_mail", "world.py:refund"]

[budget]
usd_per_month = {project}
usd_per_tenant_month = {tenant}

[temporal]
heartbeat = "3s"
at_once = 16
"""


class Soak:
    def __init__(self, cluster, world):
        self.cluster, self.harness, self.world, self.trap = cluster, cluster.harness, world, world / "trap"
        self.workers = cluster.workers(2)
        self.runs, self.outages, self.lost, self.left = [], [], [], set()
        self.answering, self.over = threading.Lock(), threading.Event()
        # The first run is left with a person, who tries to approve it whenever the database is down.
        self.start(1)
        [self.spare] = self.harness.result_sync(self.runs[0], wait=True).approvals
        self.left.add(self.spare)

    def log(self):
        text = (self.world / "log.jsonl").read_text()
        return [json.loads(line) for line in text[: text.rfind("\n") + 1].splitlines()]

    def count(self, rows):
        with psycopg.connect(self.cluster.url) as connection:
            return connection.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]

    def events(self, order, *kinds):
        return [event for event in self.harness.show_sync(self.runs[order])["events"] if event["kind"] in kinds]

    def start(self, count):
        for order in range(len(self.runs), len(self.runs) + count):
            actor = Actor("ana", tenant=f"shop{order // TENANT_RUNS}")
            self.runs.append(self.harness.run_sync("support", f"Refund #{order} now.", actor=actor, wait=False).run)

    def person(self):
        """Approves refunds. Of an effect in doubt they confirm what they see happened, and leave the rest."""
        harness = self.cluster.load()
        while not self.over.wait(0.1):
            with self.answering, suppress(StoreError):
                for one in harness.approvals_sync():
                    if one.id in self.left:
                        continue
                    if not one.unknown_outcome:
                        harness.approve_sync(one.id, actor=BO)
                    elif (one.tool, one.args["order"]) in {(line["name"], line["order"]) for line in self.log()}:
                        harness.approve_sync(one.id, actor=BO, happened=True)
                    else:
                        self.left.add(one.id)
        harness.close_sync()

    def wave(self, count, fault):
        """The fault strikes once a worker is in the middle of one run's model call and of another's effect."""

        def caught():
            for worker in self.workers:
                with suppress(FileNotFoundError):
                    links = [self.trap / f"{worker.pid} {kind}" for kind in ("model", "effect")]
                    return worker, *(int(link.readlink().name) for link in links)
            return None

        until(lambda: self.count("runs WHERE status = 'running'") <= count or time.sleep(0.2), 600)
        self.start(count - len(self.runs) % count - TENANT_RUNS)
        self.trap.mkdir()
        self.start(TENANT_RUNS)
        worker, calling, acting = until(caught)
        running = self.count("runs WHERE status = 'running'")
        fault(self, worker, calling, acting)
        return running

    def release(self):
        self.trap.rename(self.world / f"trap after {len(self.runs)}")

    def taken_over(self, calling, acting):
        lost = any(event["outcome"] == "lost" for event in self.events(calling, "answered"))
        return lost and any(event["about"] == "unknown_outcome" for event in self.events(acting, "held"))

    def kill_a_worker(self, worker, calling, acting):
        worker.kill()
        self.release()
        self.workers[self.workers.index(worker)] = self.cluster.worker()
        self.lost.append((calling, acting))

    def freeze_a_worker(self, worker, calling, acting):
        worker.freeze()
        self.release()
        until(lambda: self.taken_over(calling, acting) or time.sleep(0.2), 180)
        worker.wake()

    def restart_postgresql(self, worker, calling, acting):
        self.cluster.postgres.stop(crash=True)
        down = time.time()
        self.release()
        with pytest.raises(StoreError):
            self.harness.approve_sync(self.spare, actor=BO, resume=True)
        # It stays down until Temporal has handed a run out again, to no effect.
        until(lambda: sum(one.log.count(f"run {self.runs[acting]} cannot") for one in self.workers) >= 2)
        self.outages.append((down, time.time()))
        self.cluster.postgres.start()
        assert self.harness.approval_sync(self.spare).approved_by == []
        self.lost.append((calling, acting))

    def restart_temporal(self, worker, calling, acting):
        self.cluster.temporal.stop(crash=True)
        self.release()
        # Its signal is lost.
        self.start(1)
        self.cluster.temporal.start()

    def settle(self):
        def moving():
            due = "waits WHERE what NOT IN (SELECT id FROM approvals)"
            return self.count(f"(SELECT run FROM runs WHERE status = 'running' UNION SELECT run FROM {due}) AS moving")

        def settled():
            with self.answering:
                return not moving() and self.count("approvals") == len(self.left) and not moving()

        until(lambda: settled() or time.sleep(0.25), 600)

    def judge(self, most_calls):
        results = {result.run: result for result in self.harness.runs_sync(name="support")}
        assert sorted(results) == sorted(self.runs)
        for result in results.values():
            with_a_person = result.status == "waiting" and result.approvals and self.left >= {*result.approvals}
            assert result.status == "done" or (result.status, result.cause) == ("limit", "usd") or with_a_person, result
        assert all(self.taken_over(*pair) for pair in self.lost), "a fault missed the runs that it was meant for"

        log = self.log()
        effects = Counter((line["order"], line["name"]) for line in log if line["kind"] == "effect")
        assert not (twice := [effect for effect, times in effects.items() if times > 1]), f"{twice} happened twice"
        calls = Counter(line["order"] // TENANT_RUNS for line in log if line["kind"] == "model")
        assert max(calls.values()) == TENANT_CALLS, f"a tenant's cap was passed, or none was reached: {calls}"
        assert calls.total() <= most_calls, "the project's cap was passed"
        project, *tenants = self.harness.caps_sync()
        assert (Decimal(project.spent_usd), Decimal(project.reserved_usd)) == (most_calls * CALL, 0), project
        assert all(Decimal(cap.spent_usd) <= TENANT_CALLS * CALL for cap in tenants), tenants

        for order, run in enumerate(self.runs):
            self.judge_run(order, results[run].status, [line for line in log if line["order"] == order])
        verified = self.harness.audit_verify_sync()
        assert verified.ok, verified.findings
        assert verified.runs >= len(self.runs)
        statuses = Counter(result.status for result in results.values())
        return {**statuses, "model calls": calls.total(), "effects": effects.total(), "records": verified.records}

    def judge_run(self, order, status, log):
        recorded = {"asked": [], "intended": [], "approved": []}
        for event in self.events(order, *recorded):
            recorded[event["kind"]].append(datetime.fromisoformat(event["at"]).timestamp())
        done = {line["name"]: line["at"] for line in log}
        assert status != "done" or {"send_mail", "refund"} <= done.keys(), f"run {order} is done without its effects"
        assert "refund" not in done or min(recorded["approved"]) < done["refund"]
        # What was on record as the database went down may still start. Nothing else may until it is back.
        for down, up in [*self.outages, (float("inf"), float("inf"))]:
            for kind, record in (("model", "asked"), ("effect", "intended")):
                happened = sum(line["kind"] == kind and line["at"] < up for line in log)
                assert happened <= sum(at < down for at in recorded[record]), f"run {order}: a {kind} with no record"
            assert not any(down < at < up for at in recorded["approved"])


FAULTS = (Soak.restart_postgresql, Soak.kill_a_worker, Soak.restart_temporal, Soak.freeze_a_worker)


def soak(faults, runs_each, say=print):
    """Raises AssertionError if a guarantee broke. Returns counts of what happened."""
    most_calls = len(faults) * runs_each // TENANT_RUNS * TENANT_CALLS - 4
    with tempfile.TemporaryDirectory() as folder, Server() as postgres, Temporal(TEMPORAL) as temporal:
        project, world = Project(Path(folder, "project")), Path(folder)
        project.write("world.py", Path(__file__).with_name("soak_world.py").read_text())
        project.write("checkrein.toml", CONFIG.format(project=most_calls * CALL, tenant=TENANT_CALLS * CALL))
        (world / "log.jsonl").touch()
        with Cluster(project, postgres, temporal, shared=(), env={"SOAK_WORLD": folder}) as cluster:
            this, began = Soak(cluster, world), time.monotonic()
            with ThreadPoolExecutor(1) as thread:
                person = thread.submit(this.person)
                try:
                    for fault in faults:
                        running = this.wave(runs_each, fault)
                        name, seconds = fault.__name__.replace("_", " "), time.monotonic() - began
                        say(f"{seconds:4.0f} s  {name}: {running} of {len(this.runs)} runs were running", flush=True)
                    this.settle()
                except BaseException:
                    say(*(process.log[-3000:] for process in cluster.processes), sep="\n")
                    raise
                finally:
                    this.over.set()
                    person.result()
            return this.judge(most_calls)


if __name__ == "__main__":
    if not __debug__:
        sys.exit("The checks are assertions, so run this without -O.")
    counts = soak((*FAULTS, Soak.kill_a_worker) * 2, 100)
    print("Every guarantee held:", ", ".join(f"{count:,} {what}" for what, count in counts.items()))
