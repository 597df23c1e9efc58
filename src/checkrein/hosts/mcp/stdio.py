"""The guard as a server on standard input and output."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress

from checkrein.core.actors import Actor
from checkrein.core.errors import NotFound, hint
from checkrein.files.config import blame
from checkrein.harness import Harness, project_of
from checkrein.hosts.mcp import transports
from checkrein.hosts.mcp.proxy import McpProxy
from checkrein.tools.mcp import locate, readiness

GRACE_SECONDS = 1
"""For requests under way when the client closes its end. Clients wait about two before they send a signal."""


async def serve(
    harness: Harness, name: str, actor: Actor, output: Callable[[], int], say: Callable[[str], None]
) -> str | None:
    """Until the client leaves. If the server ends first, returns why."""
    kernel, loop = project_of(harness).kernel, asyncio.get_running_loop()
    if (config := harness.config.mcp.get(name)) is None:
        raise NotFound(f'there is no server "{name}" in [mcp]; {hint(name, harness.config.mcp)}')
    with blame(f"mcp.{name}"):
        # A program needs nothing of the MCP library, whose import would double the time to start.
        (locate if config.command else readiness)(config, harness.config.root, kernel.secrets)
    out = output()
    left: asyncio.Future[str] = loop.create_future()

    def leave() -> None:
        if not left.done():
            left.set_result("")

    def write(line: bytes) -> None:
        rest = memoryview(line)
        try:
            while rest:
                rest = rest[os.write(out, rest) :]
        except OSError:
            leave()

    relay = McpProxy(project_of(harness), name, kernel.identify(actor), write, say)

    def listen() -> None:
        # A thread reads a file or a terminal as well as a pipe, and a client that is writing never has to wait.
        with suppress(RuntimeError):  # The loop has closed.
            with suppress(OSError), open(0, "rb", closefd=False) as lines:
                while (line := lines.readline(transports.LONGEST_LINE)) and len(line) < transports.LONGEST_LINE:
                    loop.call_soon_threadsafe(relay.from_client, line)
            loop.call_soon_threadsafe(leave)

    link = transports.to_program if config.command else transports.to_url
    async with link(config, harness.config.root, kernel.secrets, relay) as relay.to_server:
        os.set_blocking(0, True)
        os.set_blocking(out, True)
        loop.add_signal_handler(signal.SIGTERM, leave)
        threading.Thread(target=listen, daemon=True).start()
        await asyncio.wait([left, relay.ended], return_when=asyncio.FIRST_COMPLETED)
        why = None if left.done() else relay.ended.result()
        await relay.finish(GRACE_SECONDS)
    return why
