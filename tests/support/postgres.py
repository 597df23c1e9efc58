"""A private PostgreSQL server on loopback, with its own folder and port."""

import itertools
import os
import pwd
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psycopg

from checkrein.journal.postgres import Postgres

from support.servers import PrivateServer, free_port

PASSWORD = "made-up-3f9a1c"


def _program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), key=lambda path: float(path.parts[-3]))
    found = debian[-1] if debian else shutil.which(name)
    assert found, f"PostgreSQL's {name} is missing; run scripts/install-programs"
    return str(found)


class Server(PrivateServer):
    """Without `durable` it skips fsync, which only a power cut would show."""

    CRASH = signal.SIGQUIT
    """There is no checkpoint, and the next start recovers from the log."""

    def __init__(self, *, durable=False, **settings):
        self.settings = {"fsync": "on" if durable else "off", "max_connections": 300} | settings
        self.port, self._numbers, self._has_template = free_port(), itertools.count(), False
        # The server refuses to run as root.
        nobody = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []} if nobody else {}

    def prepare(self):
        (password := self.folder / "password").write_text(PASSWORD)
        for path in (self.folder, password) if self._user else ():
            os.chown(path, self._user["user"], self._user["group"])
        options = ["-U", "checkrein", "-A", "password", "--pwfile", password, "-E", "UTF8", "--no-locale", "--no-sync"]
        command = [_program("initdb"), "-D", "data", *options]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self._user)

    def start(self):
        settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""} | self.settings
        command = [_program("postgres"), "-D", "data", *(f"--{name}={value}" for name, value in settings.items())]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **self._user)
        deadline = time.monotonic() + 120
        while True:
            try:
                return self.connect().close()
            except psycopg.OperationalError:
                assert self.process.poll() is None, self.log.read_text()
                assert time.monotonic() < deadline, self.log.read_text()
                time.sleep(0.05)

    def url(self, name="postgres"):
        return f"postgresql://checkrein:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def connect(self):
        return psycopg.connect(self.url(), autocommit=True)

    def database(self, *, migrated=True, options=""):
        """The URL of a new database, with no key and no run. Unless `migrated`, it has no tables either."""
        name = f"journal_{next(self._numbers)}"
        with self.connect() as admin:
            if migrated and not self._has_template:
                admin.execute("CREATE DATABASE migrated")
                Postgres(self.url("migrated")).close()
                self._has_template = True
            admin.execute(f"CREATE DATABASE {name} TEMPLATE {'migrated' if migrated else 'template0'} {options}")
        return self.url(name)

    def dump(self, url):
        """Plain statements, without the comments and settings that differ between releases of PostgreSQL."""
        command = [_program("pg_dump"), "--inserts", "--no-owner", "--no-privileges", "--no-comments", url]
        dumped = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        return re.sub(r"(?m)^(--.*|\\(un)?restrict .*|SET .*|SELECT pg_catalog.set_config.*)?\n", "", dumped)

    def drop(self, url):
        with self.connect() as admin:
            admin.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")
