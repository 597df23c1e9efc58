"""The command line at a real terminal."""

import os
import pty
import re
import select
import subprocess
import sys

MAIN = """
import fcntl, runpy, termios
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
runpy.run_module("checkrein", run_name="__main__")
"""


class Terminal:
    def __init__(self, project, words):
        self.fd, end = pty.openpty()
        self.process = subprocess.Popen(
            [sys.executable, "-c", MAIN, *words],
            cwd=project.root,
            env=os.environ | {"TERM": "dumb"},
            stdin=end,
            stdout=end,
            stderr=end,
            start_new_session=True,
        )
        os.close(end)
        self.text, self.seen = "", 0

    def read(self):
        assert select.select([self.fd], [], [], 60)[0], self.text
        try:
            more = os.read(self.fd, 65536)
        except OSError:
            return False
        self.text += more.decode()
        return bool(more)

    def on(self, words, keys):
        while words not in self.text[self.seen :]:
            assert self.read(), self.text
        self.seen = len(self.text)
        os.write(self.fd, keys.encode())
        return self

    def end(self):
        while self.read():
            pass
        assert "Traceback" not in self.text, self.text
        return self.process.wait()

    @property
    def resume(self):
        return re.search(r"To go on: checkrein (resume \w+)", self.text)[1].split()
