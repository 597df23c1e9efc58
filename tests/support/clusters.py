"""A private Temporal dev server on loopback, and machines that share it and one PostgreSQL journal.

with Server() as postgres, Temporal() as temporal, Cluster(agent(project), postgres, temporal) as cluster:
    first, second = cluster.workers(2)
    result = cluster.harness.run_sync("support", "Help.", actor=ANA)
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from support.projects import ROOT, Project
from support.servers import PrivateServer, free_port, until

READY = "The worker is running"
QUICK = {
    "history.timerProcessorMaxTimeShift": '"50ms"',
    "matching.numTaskqueueReadPartitions": 1,
    "matching.numTaskqueueWritePartitions": 1,
}
"""By default no timer fires within a second, and a queue has four partitions."""


class Temporal(PrivateServer):
    """Its database is a file, so a restart keeps every workflow."""

    CRASH = signal.SIGKILL

    def __init__(self, settings=QUICK):
        self.settings = {"frontend.enableServerVersionCheck": "false"} | settings
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"

    def _command(self, *words):
        program = shutil.which("temporal") or shutil.which("temporal", path=ROOT / ".venv/temporal/bin")
        assert program, "temporal is missing; run scripts/install-programs"
        # None of the user's own settings, which could name another server.
        env = {"HOME": str(self.folder), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        return {"args": [program, *map(str, words)], "cwd": self.folder, "env": env, "stdin": subprocess.DEVNULL}

    def ask(self, *words):
        """Temporal's own command line, against this server."""
        return subprocess.run(**self._command(*words, "--address", self.address), capture_output=True, text=True)

    def start(self):
        options = ["--headless", "--ip", "127.0.0.1", "--port", self.port, "--db-filename", "temporal.db"]
        options += ["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=OFF"]
        options += [f"--dynamic-config-value={name}={value}" for name, value in self.settings.items()]
        with self.log.open("a") as log:
            known = log.tell()
            self.process = subprocess.Popen(**self._command("server", "start-dev", *options), stdout=log, stderr=log)

        def ready():
            said = self.log.read_bytes()[known:].decode(errors="replace")
            assert self.process.poll() is None, said
            return "Metrics:" in said

        until(ready, 120)


class Process:
    """A command that stays up on a machine, with all that it says in `log`."""

    def __init__(self, machine, words, env):
        self.machine = machine
        descriptor, self._log = tempfile.mkstemp(".log", dir=machine.root.parent)
        command = [sys.executable, "-m", "checkrein", *map(str, words)]
        streams = {"stdin": subprocess.DEVNULL, "stdout": descriptor, "stderr": descriptor}
        self.process = subprocess.Popen(command, cwd=machine.root, env=os.environ | env, **streams)
        self.pid = self.process.pid
        os.close(descriptor)

    @property
    def log(self):
        return Path(self._log).read_text(errors="replace")

    def says(self, words):
        until(lambda: self.process.poll() is not None or words in self.log)
        assert words in self.log, self.log
        return self

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def wake(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """SIGTERM. Returns the exit code."""
        self.process.terminate()
        return self.process.wait(120)


class Cluster:
    """A project that is already written, on a journal of its own. Its folder is the machine of `harness`."""

    def __init__(self, project, postgres, temporal, *, shared=("effects.jsonl",), env=None):
        """Each of the `shared` files is one file for all machines, as the world outside is."""
        self.project, self.postgres, self.temporal, self._shared = project, postgres, temporal, shared
        self.url = postgres.database()
        self.env = {"CHECKREIN_DB": self.url, "CHECKREIN_TEMPORAL": temporal.address} | (env or {})
        self.processes = []

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="checkrein-machines-"))
        self.harness = self.load()
        self.harness.audit_key_sync()
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
        self.harness.close_sync()
        shutil.rmtree(self.folder, ignore_errors=True)

    def load(self, machine=None, env=None, **options):
        with patch.dict(os.environ, self.env | (env or {})):
            return (machine or self.project).load(**options)

    def cli(self, *words, env=None, **options):
        """In this process."""
        with patch.dict(os.environ, self.env | (env or {})):
            return self.project.cli(*words, **options)

    def machine(self):
        """A copy of the project as it is now, whose state folder holds only the signing key."""
        root = Path(tempfile.mkdtemp(dir=self.folder))
        ignore = shutil.ignore_patterns(".checkrein", *self._shared)
        shutil.copytree(self.project.root, root, ignore=ignore, dirs_exist_ok=True)
        (root / ".checkrein").mkdir(mode=0o700)
        shutil.copy(self.project.root / ".checkrein/keys.pem", root / ".checkrein")
        for name in self._shared:
            (root / name).symlink_to(self.project.root / name)
        return Project(root)

    def start(self, *words, machine=None, env=None):
        """A command on a new machine, or on this one. It is not waited for."""
        self.processes.append(process := Process(machine or self.machine(), words, self.env | (env or {})))
        return process

    def worker(self, *options, machine=None, env=None):
        return self.start("worker", *options, machine=machine, env=env).says(READY)

    def workers(self, count, *options, env=None):
        return [worker.says(READY) for worker in [self.start("worker", *options, env=env) for _ in range(count)]]
