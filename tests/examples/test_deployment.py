"""The task list example under real servers with several workers, through a reload and a stop under load."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from sqlite3 import connect

import httpx2
import pytest

from checkrein import Harness

from support.projects import ROOT

CLIENTS = 6
SERVERS = {
    "gunicorn": "gunicorn --preload --workers 2 --worker-class uvicorn_worker.UvicornWorker --no-control-socket "
    "--bind 127.0.0.1:{port} served:app",
    "uvicorn": "uvicorn --workers 2 --timeout-worker-healthcheck 120 --no-access-log "
    "--host 127.0.0.1 --port {port} served:app",
}
SERVED = """
import os

from app import HERE, Tasks, create_app
from checkrein import Harness

harness = Harness.load(HERE / "checkrein.toml")
# As a check at start-up would, this opens the journal before any fork.
harness.runs_sync(last=1)
app = create_app(harness, Tasks(HERE / "tasks.db"))


@app.middleware("http")
async def name_the_worker(request, go_on):
    response = await go_on(request)
    response.headers["worker"] = str(os.getpid())
    return response
"""
MODEL = """
import json


def split(prompt):
    title = json.loads(prompt.messages[0].text)["title"]
    return {"text": {"pieces": [{"title": f"{title} {half}", "minutes": 20} for half in "ab"]}, "wait": 0.05}
"""


@pytest.fixture
def site(tmp_path):
    root = shutil.copytree(
        ROOT / "examples" / "make-room", tmp_path / "site", ignore=shutil.ignore_patterns(".*", "*.db")
    )
    config = (root / "checkrein.toml").read_text().replace('"10/1m"', '"100000/1m"')
    local = next(line for line in config.splitlines() if line.startswith("use ="))
    priced = 'use = "scripted:model.py:split"\nprice = { input = 0.01, output = 0.01 }'
    (root / "checkrein.toml").write_text(config.replace(local, priced))
    (root / "served.py").write_text(SERVED)
    (root / "model.py").write_text(MODEL)
    return root


class Load:
    """Clients that split one task after another. They use each grant a second time too."""

    def __init__(self, url):
        self.url, self.numbers, self.going = url, itertools.count(), True
        self.split, self.workers = [], set()

    def client(self):
        with httpx2.Client(base_url=self.url, timeout=60, trust_env=False, headers={"Connection": "close"}) as client:
            while self.going:
                try:
                    self._split(client, f"task {next(self.numbers)}")
                except httpx2.TransportError:
                    time.sleep(0.05)

    def _split(self, client, title):
        path = f"/api/tasks/{client.post('/api/tasks', json={'title': title, 'minutes': 60}).json()['id']}"
        for _ in range(3):
            client.post(f"{path}/put-off")
        offer = client.post(f"{path}/suggest").raise_for_status().json()
        body = {"grant": offer["grant"], "pieces": offer["pieces"]}
        self.workers.add(client.post(f"{path}/accept", json=body).raise_for_status().headers["worker"])
        self.split.append(title)
        assert client.post(f"{path}/accept", json=body).status_code == 409


@pytest.mark.parametrize("server", SERVERS)
def test_nothing_is_lost_or_doubled_through_a_reload_and_a_stop(site, server):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command, load = [sys.executable, "-m", *SERVERS[server].format(port=port).split()], Load(f"http://127.0.0.1:{port}")

    def until(holds):
        ends = time.monotonic() + 120
        while not holds():
            assert time.monotonic() < ends, (site / "log").read_text()
            assert process.poll() is None, (site / "log").read_text()
            assert [client.result() for client in clients if client.done()] == []
            time.sleep(0.05)

    with (site / "log").open("w") as log, ThreadPoolExecutor(CLIENTS) as pool:
        process = subprocess.Popen(command, cwd=site, stdout=log, stderr=log, start_new_session=True)
        clients = [pool.submit(load.client) for _ in range(CLIENTS)]
        try:
            until(lambda: len(load.workers) == 2)
            process.send_signal(signal.SIGHUP)
            until(lambda: len(load.workers) == 4)
            process.send_signal(signal.SIGTERM)
            assert process.wait(120) == 0
        finally:
            load.going = False
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert [client.result() for client in clients] == [None] * CLIENTS

    with closing(connect(site / "tasks.db")) as tasks:
        pieces = Counter(title for (title,) in tasks.execute("SELECT title FROM tasks WHERE place IS NOT NULL"))
    assert pieces == Counter(f"{title} {half}" for title in load.split for half in "ab")
    harness = Harness.load(site)
    statuses = Counter(run.status for run in harness.runs_sync(last=100_000))
    assert (statuses.keys() <= {"done", "suggested"}, statuses["done"]) == (True, len(load.split))
    outcomes = {one["outcome"] for one in harness.receipts_sync() if one["kind"] in ("answered", "acted")}
    assert (outcomes, harness.approvals_sync(), harness.audit_verify_sync().findings) == ({"ok"}, [], [])
    assert "Traceback" not in (site / "log").read_text()
    harness.close_sync()
