"""The way to the real server, which carries messages and knows nothing of rules."""

import asyncio
import os
import signal
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from checkrein.config import McpConfig
from checkrein.core.secrets import SHORTEST_ENCODED, Secrets
from checkrein.core.values import MAX_BYTES
from checkrein.hosts.mcp.messages import CALL, Message, line_of, part, revision_of
from checkrein.tools import mcp

LONGEST_LINE = 8 * MAX_BYTES
"""A line that is over the limit of a message is still read up to here, to find out whom to tell."""
_EXIT_SECONDS = 0.5
_CHUNK = 2**16
Send = Callable[[Message], None]


class Listener(Protocol):
    """The receiver of a transport's messages and failures."""

    def from_server(self, line: bytes) -> None: ...
    def server_ended(self, why: str) -> None: ...
    def note(self, text: str) -> None: ...
    def schema_of(self, tool: str) -> Any: ...


@asynccontextmanager
async def to_program(config: McpConfig, root: Path, secrets: Secrets, listener: Listener) -> AsyncIterator[Send]:
    words, env = mcp.launch(config, secrets)
    reading, writing = os.pipe()
    with open(writing, "wb") as out:  # noqa: ASYNC230
        process = await asyncio.create_subprocess_exec(
            *words, stdin=PIPE, stdout=out, stderr=PIPE, cwd=root, env=env, start_new_session=True, limit=LONGEST_LINE
        )
    stdin, stderr, loop, unfinished = process.stdin, process.stderr, asyncio.get_running_loop(), bytearray()
    assert stdin and stderr  # noqa: PT018

    def hear() -> None:
        # A stream reader would add a turn of the loop and a large allocation to every call.
        *ends, rest = (chunk := os.read(reading, _CHUNK)).split(b"\n")
        for end in ends:
            line = bytes(unfinished) + end
            unfinished.clear()
            listener.from_server(line)
        unfinished.extend(rest)
        if not chunk or len(unfinished) > LONGEST_LINE:
            loop.remove_reader(reading)
            listener.server_ended(f"it wrote a line of over {LONGEST_LINE // 2**20} MB" if chunk else "it has stopped")

    async def log() -> None:
        # The log is scrubbed a line at a time, and a secret such as a private key has several.
        pieces = {
            piece.strip(): f"[secret:{name}]"
            for name, value in secrets.items()
            for piece in value.splitlines()
            if len(piece.strip()) >= SHORTEST_ENCODED
        }
        while not stderr.at_eof():
            with suppress(ValueError):
                text = secrets.scrub((await stderr.readline()).decode(errors="replace"))
                for piece, mask in pieces.items():
                    text = text.replace(piece, mask)
                if text.strip():
                    listener.note(text.rstrip())

    loop.add_reader(reading, hear)
    logger = asyncio.create_task(log())
    try:
        yield lambda message: stdin.write(line_of(message))
    finally:
        stdin.close()
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), _EXIT_SECONDS)
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, number)
        await asyncio.wait([logger, asyncio.create_task(process.wait())], timeout=_EXIT_SECONDS)
        loop.remove_reader(reading)
        os.close(reading)


@asynccontextmanager
async def to_url(config: McpConfig, _root: Path, secrets: Secrets, listener: Listener) -> AsyncIterator[Send]:
    from mcp.shared.message import ClientMessageMetadata, SessionMessage
    from mcp.types import jsonrpc_message_adapter

    outbox: asyncio.Queue[SessionMessage] = asyncio.Queue()
    handshake: dict[str, Any] = {}

    def send(message: Message) -> None:
        if message.get("method") == "initialize":
            handshake.clear()
            handshake["id"] = message.get("id")
        metadata = ClientMessageMetadata(headers=_headers(message, handshake.get("revision"), listener))
        outbox.put_nowait(SessionMessage(jsonrpc_message_adapter.validate_python(message, by_name=False), metadata))

    async def post(writing: Any) -> None:
        while True:
            await writing.send(await outbox.get())

    async def carry() -> None:
        why = "the connection has closed"
        try:
            with mcp.unlogged():
                async with AsyncExitStack() as stack:
                    reading, writing = await stack.enter_async_context(await mcp.over_http(config, secrets, stack))
                    stack.callback(asyncio.create_task(post(writing)).cancel)
                    async for item in reading:
                        if not isinstance(item, Exception):
                            message = item.message.model_dump(by_alias=True, mode="json", exclude_unset=True)
                            if "result" in message and handshake == {"id": message["id"]}:
                                handshake["revision"] = message["result"].get("protocolVersion")
                            listener.from_server(line_of(message))
        except Exception as error:
            why = f"the connection failed with {type(error).__name__}"
        listener.server_ended(why)

    # In a task of its own, the client's task groups can neither cancel the relay nor wrap its exceptions.
    carrier = asyncio.create_task(carry())
    try:
        yield send
    finally:
        carrier.cancel()
        await asyncio.wait([carrier], timeout=2 * _EXIT_SECONDS)


def _headers(message: Message, agreed: Any, listener: Listener) -> dict[str, str]:
    """What HTTP repeats of a message, and a client that speaks over stdio does not send."""
    from mcp.shared import inbound

    if not (revision := revision_of(message)):
        return {inbound.MCP_PROTOCOL_VERSION_HEADER: inbound.encode_header_value(str(agreed))} if agreed else {}
    method, params = message.get("method", ""), message["params"]
    named = {inbound.MCP_PROTOCOL_VERSION_HEADER: str(revision), inbound.MCP_METHOD_HEADER: method}
    if isinstance(name := params.get(inbound.NAME_BEARING_METHODS.get(method)), str):
        named[inbound.MCP_NAME_HEADER] = name
    headers = {header: inbound.encode_header_value(value) for header, value in named.items()}
    if method == CALL and not inbound.find_invalid_x_mcp_header(schema := listener.schema_of(params["name"])):
        headers |= inbound.mcp_param_headers(inbound.x_mcp_header_map(schema), part(params, "arguments"))
    return headers
