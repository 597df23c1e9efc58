"""The processes that answer hooks: a resident for calls to tools, one at a time, or a child for a single call."""

import asyncio
import gc
import os
import signal
import socket
from contextlib import suppress
from pathlib import Path

from checkrein.core.actors import Actor
from checkrein.core.errors import InputError
from checkrein.core.plugins import HOSTS
from checkrein.files.current_user import system_user
from checkrein.hosts.adapters import adapter_for
from checkrein.hosts.hook import Hooks
from checkrein.hosts.resident import protocol, socket_file
from checkrein.hosts.resident.staleness import Freshness

_LOOK_SECONDS = 2
"""How often an idle resident looks whether its project and its socket are still there."""


def serve(config: str, listener: socket.socket, address: str, inode: int, since: int) -> None:
    freshness, hooks, idle = Freshness(config, since), Hooks(Path(config)), 0.0
    own, line = protocol.describe_setting(config), None
    listener.settimeout(pause := min(_LOOK_SECONDS, protocol.IDLE_SECONDS))
    gc.freeze()
    with asyncio.Runner() as runner:
        try:
            while idle < protocol.IDLE_SECONDS:
                signal.setitimer(signal.ITIMER_REAL, pause + protocol.CALL_SECONDS)
                try:
                    line = listener.accept()[0]
                except TimeoutError:
                    idle += pause
                    if os.stat(address).st_ino != inode or not freshness.holds(own):
                        return
                    continue
                idle = 0
                with suppress(ConnectionError, TimeoutError, ValueError):
                    line.settimeout(protocol.INPUT_SECONDS)
                    with line.makefile("rb") as stream:
                        request = protocol.HookRequest.read(stream)
                    if request.host == protocol.STOP:
                        line.sendall(b"%d" % os.getpid())
                        return
                    if not freshness.holds(request.setting):
                        return
                    if not _is_for_the_resident(request):
                        line.sendall(protocol.DECLINED)
                    else:
                        line.sendall(protocol.TAKEN)
                        answer = runner.get_loop().run_until_complete(_answer(hooks, request))
                        freshness.extend([*hooks.files, *HOSTS.get(request.host).files()])
                        line.sendall(answer)
                line.close()
                if not hooks.loaded:
                    return
        finally:
            # The last caller's line stays open until the address is free.
            socket_file.withdraw(address, inode)
            listener.close()
            runner.run(hooks.close())


def _is_for_the_resident(request: protocol.HookRequest) -> bool:
    """A stop is not. Nor is a call whose adapter fails here: the client loads it afresh, and reports the fault."""
    try:
        return not adapter_for(request.host).is_stop(request.payload)
    except Exception:
        return False


def answer_once(config: str, line: socket.socket, request: protocol.HookRequest) -> None:
    async def answer() -> None:
        hooks, loop = Hooks(Path(config)), asyncio.get_running_loop()
        work = asyncio.create_task(_answer(hooks, request))

        def abandon() -> None:
            loop.remove_reader(line)
            work.cancel()

        # The client says no more, so this is its end: the gates must not outlive it.
        loop.add_reader(line, abandon)
        try:
            said = await work
        finally:
            await hooks.close()
        line.sendall(said)

    asyncio.run(answer())


async def _answer(hooks: Hooks, request: protocol.HookRequest) -> bytes:
    try:
        actor = Actor(request.who or system_user(), request.tenant or None)
    except InputError as error:
        return protocol.pack_answer("", f"{error}\n", 2)
    return protocol.pack_answer(*await hooks.answer(request.host, request.payload, cwd=request.cwd, actor=actor))
