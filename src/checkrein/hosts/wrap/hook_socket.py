"""The socket on which hooks inside the sandbox ask for a ruling. Nothing else can be asked on it."""

import asyncio
import io
from collections.abc import Container
from contextlib import suppress

from checkrein.core.actors import Actor
from checkrein.core.plugins import PluginError
from checkrein.hosts.adapters import adapter_for
from checkrein.hosts.hook import Hooks
from checkrein.hosts.resident import protocol

MOST_AT_ONCE = 16
_LONGEST_HEAD = 2**21


class HookSocket:
    """Answers as the resident does, but for one policy, one project and one actor, whatever a request names."""

    def __init__(self, hooks: Hooks, config: str, actor: Actor, installed: Container[str]) -> None:
        """`installed` has the hosts whose hooks name `config`."""
        self._hooks, self._config, self._actor, self._installed = hooks, config, actor, installed
        self._slots = asyncio.Semaphore(MOST_AT_ONCE)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, ValueError, PluginError, asyncio.IncompleteReadError):
            async with self._slots:
                async with asyncio.timeout(protocol.INPUT_SECONDS):
                    request = await _read(reader)
                # A project's own hook and the user's both report each call, and it must be ruled on once.
                repeated = request.setting.partition("\0")[0] != self._config and request.host in self._installed
                is_stop = adapter_for(request.host).is_stop(request.payload)
                writer.write(protocol.PATIENCE if is_stop else protocol.TAKEN)
                said = await self._hooks.answer(
                    request.host, request.payload, cwd=request.cwd, actor=self._actor, repeated=repeated
                )
                writer.write(protocol.pack_answer(*said))
                await writer.drain()
        writer.close()


async def _read(reader: asyncio.StreamReader) -> protocol.HookRequest:
    sizes = await reader.readline()
    if not 0 < (size := sum(map(int, sizes.split()))) <= protocol.MAX_INPUT + _LONGEST_HEAD:
        raise ValueError("the request is too large")
    return protocol.HookRequest.read(io.BytesIO(sizes + await reader.readexactly(size)))
