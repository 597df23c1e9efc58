"""Runs one command within its limits of time, memory, processes and output."""

import asyncio
import os
import shutil
import signal
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from checkrein.config import SandboxConfig
from checkrein.core.clock import format_duration
from checkrein.core.errors import ConfigError
from checkrein.core.events import Contact

LOOKS_EVERY = 0.05
_PATIENCE = 5
_WAY_OUT = "or set run_without_a_sandbox = true under [sandbox], and trust the agent with all that you can do"
_WORKING: set[str] = set()


@dataclass(frozen=True, slots=True)
class Finished:
    """How a command ended: its exit `code`, and what it printed to `out` and `err`."""

    code: int
    """As a shell gives it: 128 + N after the signal N."""
    out: str
    err: str
    limit: str | None = None
    """Why it was ended, if it was."""
    undone: list[str] = field(default_factory=list)
    """What it made or changed against the walls, which has been put back as it was."""
    contacts: list[Contact] = field(default_factory=list)
    """The hosts that it asked the proxy for."""

    @property
    def refused(self) -> str | None:
        hosts = ", ".join([one["host"] for one in self.contacts if not one["allowed"]][:20])
        return f"the sandbox refused connections to {hosts}; only sandbox.hosts can be reached" if hosts else None

    @property
    def overstepped(self) -> str | None:
        names = ", ".join(self.undone[:20])
        return f"these are read-only or lead out of the workspace, and were put back: {names}" if names else None


def bubblewrap() -> str:
    if (program := shutil.which("bwrap")) is None:
        raise ConfigError(f"there is no sandbox here; on Linux, install bubblewrap, {_WAY_OUT}")
    return program


async def readiness(config: SandboxConfig) -> str:
    """Raises ConfigError unless a sandbox can really be made, or the configuration says to go without."""
    if config.run_without_a_sandbox:
        return "there is none: commands run with all your own access"
    if (program := bubblewrap()) not in _WORKING:
        argv = [program, "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--size", "4096", "--tmpfs", "/dev"]
        tried = await watch([*argv, "bash", "-c", ":"], Path("/"), {"PATH": "/usr/bin:/bin"}, config, config.time)
        if tried.code:
            raise ConfigError(
                f"bubblewrap cannot make a sandbox here ({tried.limit or tried.err.strip()}); "
                f"it needs version 0.7 and user namespaces. Allow those, {_WAY_OUT}"
            )
        _WORKING.add(program)
    return f"bubblewrap, at {program}"


class _SandboxProtocol(asyncio.SubprocessProtocol):
    """Collects a command's output up to its limit, and signals when it has exited."""

    def __init__(self, most: int) -> None:
        loop = asyncio.get_running_loop()
        self.over: asyncio.Future[None] = loop.create_future()
        self.drained: asyncio.Future[None] = loop.create_future()
        self.streams, self.room = {1: bytearray(), 2: bytearray()}, most

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        self.room -= len(data)
        if self.room >= 0:
            self.streams[fd] += data
        else:
            self.process_exited()

    def process_exited(self) -> None:
        if not self.over.done():
            self.over.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set_result(None)

    def text(self, fd: int) -> str:
        stream = self.streams[fd]
        # Output that was cut ends at a line, since half a secret would get past the scrub.
        return (stream if self.room >= 0 else stream[: stream.rfind(b"\n") + 1]).decode("utf-8-sig", "replace")


async def watch(
    argv: list[str],
    cwd: Path,
    env: dict[str, str],
    config: SandboxConfig,
    time: timedelta,
    descriptors: Sequence[int] = (),
) -> Finished:
    loop, limit = asyncio.get_running_loop(), None
    ends = loop.time() + time.total_seconds()
    transport, listener = await loop.subprocess_exec(
        lambda: _SandboxProtocol(config.output_mb * 2**20),
        *argv,
        stdin=asyncio.subprocess.DEVNULL,
        cwd=cwd,
        env=env,
        start_new_session=True,
        pass_fds=descriptors,
    )
    try:
        while not limit and not (await asyncio.wait([listener.over], timeout=LOOKS_EVERY))[0]:
            late = f"it did not finish within {format_duration(time)}" if loop.time() > ends else None
            limit = late or _excess(transport.get_pid(), config)
    finally:
        await _end(transport, listener, sandboxed=not config.run_without_a_sandbox)
    if listener.room < 0:
        limit = f"it printed more than sandbox.output_mb, which is {config.output_mb}"
    code = transport.get_returncode()
    code = -signal.SIGKILL if code is None or (limit and not code) else code
    return Finished(code if code >= 0 else 128 - code, listener.text(1), listener.text(2), limit)


async def _end(transport: asyncio.SubprocessTransport, listener: _SandboxProtocol, *, sandboxed: bool) -> None:
    try:
        if sandboxed and transport.get_returncode() is None:
            # Bubblewrap is left to wait for its first process, whose end is the end of all the others.
            for first, _ in _below(transport.get_pid())[:1]:
                with suppress(ProcessLookupError):
                    os.kill(first, signal.SIGKILL)
                await asyncio.wait([listener.drained], timeout=_PATIENCE)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(transport.get_pid(), signal.SIGKILL)
        try:
            await asyncio.wait([listener.drained], timeout=_PATIENCE)
        finally:
            transport.close()


def _below(top: int) -> list[tuple[int, int]]:
    """Each descendant and its pages of memory, children first."""
    below: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            fields = stat.read().rpartition(b")")[2].split()
            below[int(fields[1])].append((int(name), int(fields[21])))
    tree = below.pop(top, [])
    for pid, _ in tree:
        tree += below.pop(pid, [])
    return tree


def _excess(top: int, config: SandboxConfig) -> str | None:
    """The kernel's own limits are for each process, and do not bind root."""
    tree = _below(top)
    if len(tree) - 1 > config.processes:
        return f"it had more processes than sandbox.processes, which is {config.processes}"
    if sum(pages for _, pages in tree) * os.sysconf("SC_PAGESIZE") > config.memory_mb * 2**20:
        return f"it used more memory than sandbox.memory_mb, which is {config.memory_mb}"
    return None
