"""What the private servers share: a port, a folder that is removed afterwards, and waiting."""

import shutil
import signal
import socket
import tempfile
import time
from pathlib import Path


def until(condition, seconds=90):
    """What the condition returns, once that is true."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class PrivateServer:
    """A context manager. A subclass gives `start`, which sets `process`, and the signal `CRASH`."""

    process = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="checkrein-server-"))
        self.log = self.folder / "log"
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def prepare(self):
        """Fill the folder before the first start."""

    def stop(self, *, crash=False):
        if self.process is not None:
            self.process.send_signal(self.CRASH if crash else signal.SIGINT)
            self.process.wait(120)
            self.process = None

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()
