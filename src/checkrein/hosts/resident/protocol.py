"""Where a resident listens, and what is said to it. Every hook loads this, so it imports next to nothing.

The client sends one request. The other end sends `TAKEN` before it acts, and then the answer.
So a connection that ends in silence has had no effect, and the call can be put to another process.
"""

import _socket  # `socket` takes as long to import as Python does to start.
import os
import stat
import sys
import time
from io import BufferedIOBase
from zlib import crc32

TAKEN, DECLINED = b"+", b"-"
PATIENCE = b"~"
"""In place of `TAKEN`, it says that gates are about to run."""
STOP = "--stop"
"""In place of a host, it asks the resident to exit."""
WRAPPED = "/run/checkrein-wrap/hook"
"""Where `wrap` answers, as its sandbox sees it."""
INPUT_SECONDS, CALL_SECONDS, STOP_SECONDS = 5.0, 25.0, 3500.0
IDLE_SECONDS = 900.0
MAX_INPUT = 8 * 2**20
_LONGEST_PATH = 103
"""Of a socket, in bytes, on macOS. Linux allows four more."""


class Unanswered(Exception):
    """The hook could not get a ruling. Its text is the reason for the denial."""


class HookRequest:
    """One call of a hook, as the client sends it to the process that answers."""

    def __init__(self, host: str, who: str, tenant: str, cwd: str, setting: str, payload: bytes) -> None:
        """`setting` is the caller's `describe_setting`. An empty `who` is the system's user."""
        self.host, self.who, self.tenant = host, who, tenant
        self.cwd, self.setting, self.payload = cwd, setting, payload

    def pack(self) -> bytes:
        head = os.fsencode("\0".join((self.host, self.who, self.tenant, self.cwd, self.setting)))
        return b"%d %d\n%b%b" % (len(head), len(self.payload), head, self.payload)

    @classmethod
    def read(cls, stream: BufferedIOBase) -> "HookRequest":
        """Raises ValueError for one that is cut short."""
        head, payload = map(int, stream.readline(32).split())
        if len(body := stream.read(head + payload)) != head + payload:
            raise ValueError("the request is cut short")
        host, who, tenant, cwd, setting = os.fsdecode(body[:head]).split("\0", 4)
        return cls(host, who, tenant, cwd, setting, body[head:])


def describe_setting(config: str) -> str:
    """The configuration, the installation and the environment that this process would answer with."""
    variables = b"\0".join(map(b"=".join, os.environb.items()))
    return "\0".join((config, sys.prefix, __file__, os.fsdecode(variables)))


def pack_answer(stdout: str, stderr: str, code: int) -> bytes:
    out, err = stdout.encode(errors="replace"), stderr.encode(errors="replace")
    return b"%d %d %d\n%b%b" % (code, len(out), len(err), out, err)


def unpack_answer(data: bytes) -> tuple[bytes, bytes, int]:
    """Raises ValueError for one that is cut short, which would otherwise read as no objection."""
    sizes, ended, body = data.partition(b"\n")
    code, out, err = map(int, sizes.split())
    if not ended or len(body) != out + err:
        raise ValueError("the answer is cut short")
    return body[:out], body[out:], code


def exchange(line: _socket.socket, request: bytes, deadline: float, more: float = 0) -> bytes:
    """All that the other end says before it closes or dies. Raises TimeoutError at the deadline.

    The deadline is `more` seconds later once the other end has said `PATIENCE`.
    """
    parts = []
    try:
        line.settimeout(max(deadline - time.monotonic(), 0.001))
        line.sendall(request)
        while True:
            line.settimeout(max(deadline - time.monotonic(), 0.001))
            if not (part := line.recv(65536)):
                break
            parts.append(part)
            deadline += more * (len(parts) == 1 and part.startswith(PATIENCE))
    except ConnectionError:
        pass
    finally:
        line.close()
    return b"".join(parts)


def addresses(config: str) -> list[str]:
    """Where this configuration's resident may listen, best first."""
    name = f"checkrein-{os.geteuid()}/{crc32(os.fsencode(config)):08x}"
    bases = (os.environ.get("XDG_RUNTIME_DIR", ""), os.environ.get("TMPDIR", ""), "/tmp")
    paths = [os.path.join(base, name) for base in bases if os.path.isabs(base) and os.path.isdir(base)]
    return [path for path in paths if len(os.fsencode(path)) <= _LONGEST_PATH]


def is_private(folder: str) -> bool:
    """Whoever could put a socket there would read every call, and answer it."""
    try:
        found = os.lstat(folder)
    except OSError:
        return False
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o077


def connect(address: str) -> _socket.socket | None:
    if not is_private(os.path.dirname(address)):
        return None
    line = _socket.socket(_socket.AF_UNIX)
    try:
        line.settimeout(1)
        line.connect(address)
    except OSError:
        line.close()
        return None
    return line
