"""Runs an outside program for a gate."""

import asyncio
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from checkrein.core.findings import GateBroken
from checkrein.files.environment import inheritable
from checkrein.sandbox import Finished

MOST_BYTES = 16 * 2**20
"""Of each stream. It is the end that is kept, where runners put their summary."""
_KEEPER = [sys.executable, "-I", "-S", str(Path(__file__).with_name("process_reaper.py"))]
_PATIENCE = 5
"""Seconds to wait for a process that cannot be killed, or that holds the output open."""


class _ProcessProtocol(asyncio.SubprocessProtocol):
    """Collects the end of a program's output, and signals when it has exited."""

    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[None] = loop.create_future()
        self.drained: asyncio.Future[None] = loop.create_future()
        self._streams = {1: bytearray(), 2: bytearray()}

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        stream = self._streams[fd]
        stream += data
        if len(stream) > MOST_BYTES:
            # At a line's end, since half a secret would get past the scrub.
            del stream[: stream.find(b"\n", len(stream) - MOST_BYTES) + 1 or len(stream) - MOST_BYTES // 2]

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set_result(None)

    def text(self, fd: int) -> str:
        return self._streams[fd].decode("utf-8-sig", "replace")


def search_path() -> str:
    """Programs that were installed beside Checkrein are found without its environment being activated."""
    return os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])


async def run_shell(line: str, folder: Path) -> Finished:
    """Outside the sandbox, with the variables that a child process may inherit."""
    return await run_program(["/bin/sh", "-c", line], cwd=folder, env=inheritable() | {"PATH": search_path()})


async def run_program(argv: list[str], *, cwd: Path, env: Mapping[str, str] | None = None) -> Finished:
    """With no standard input, and `env` as its whole environment. All that it started ends with it, or on cancel."""
    path = os.pathsep.join(os.get_exec_path(env))
    if not shutil.which(cwd / argv[0] if "/" in argv[0] else argv[0], path=path):
        raise GateBroken(f"the program {argv[0]} was not found; install it, or put it on PATH")
    transport, listener = await asyncio.get_running_loop().subprocess_exec(
        _ProcessProtocol, *_KEEPER, *argv, cwd=cwd, env=env, start_new_session=True
    )
    try:
        await asyncio.shield(listener.exited)
    finally:
        if lifeline := transport.get_pipe_transport(0):
            lifeline.close()
        try:
            await asyncio.wait([listener.drained], timeout=_PATIENCE)
        finally:
            # Closing sooner would kill the keeper before it has ended the tree.
            if listener.exited.done():
                transport.close()
    code = transport.get_returncode()
    assert code is not None
    return Finished(code if code >= 0 else 128 - code, listener.text(1), listener.text(2))
