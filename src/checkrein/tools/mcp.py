"""The tools of an MCP server, over stdio or HTTP."""

import asyncio
import logging
import math
import os
import shutil
from base64 import b64decode
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from pydantic import ValidationError

from checkrein.config import McpConfig
from checkrein.config.tools import ToolError
from checkrein.core.attachments import Attachment
from checkrein.core.clock import format_duration
from checkrein.core.contracts import Contract
from checkrein.core.errors import ConfigError, needs_extra
from checkrein.core.secrets import Secrets
from checkrein.core.values import MAX_BYTES, dumps, format_path, loads, quote, to_text
from checkrein.files.config import blame

if TYPE_CHECKING:
    import httpx2
    from anyio import CancelScope
    from mcp import Client
    from mcp.types import CallToolResult, ContentBlock

MOST_PAGES = 1000
MOST_INSTRUCTIONS = 8000
"""The characters of a server's instructions that a model is sent."""
_LOG = logging.getLogger("checkrein.tools")
_NO_OAUTH = (
    "; Checkrein does not sign in with OAuth, so give the server's token in headers = { Authorization = SECRET }"
)
_KEPT_BYTES = 2**16
_QUOTED_CHARS = 400
_CLOSING_SECONDS = 5
# The client ends a server's process group only if the server lingers. This ends it when the server exits, too.
_LAUNCHER = ["/bin/sh", "-c", '"$@"; kill -s KILL -- "-$$"', "sh"]
_INHERITED = ("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER")
_BARE_HTTP_ERROR = "Server returned an error response"
"""The client's words for a failure with no answer in it, such as a gateway's."""
_OURS: ContextVar[bool] = ContextVar("ours", default=False)


class McpConnection:
    """An open session with one MCP server, and the tools that it listed."""

    def __init__(self, name: str, config: McpConfig, root: Path, secrets: Secrets) -> None:
        self.specs: list[dict[str, Any]] = []
        """For each tool: `name`, `description`, `schema`, and the hints `read_only` and `idempotent`."""
        self.instructions = ""
        """What the server says about using its tools, as a paragraph for the model's instructions."""
        self._name, self._config, self._root, self._secrets = name, config, root, secrets
        self._client: Client | None = None
        self._stderr = bytearray()
        self._status = 0

    async def call(self, name: str, args: dict[str, Any]) -> Any:
        """Raises ToolError for the server's own error, and TimeoutError where the outcome is unknown."""
        if (client := self._client) is None:
            raise ToolError(f'the server "{self._name}" has stopped, so the call was not sent')
        from mcp.shared.exceptions import ConnectionClosedError

        try:
            with unlogged():
                result = await client.call_tool(name, args)
        except Exception as error:
            if _is_an_answer(error):
                raise ToolError(str(error)) from None
            if self._config.command and isinstance(error, ConnectionClosedError):
                self._client = None
            raise TimeoutError(f'the server "{self._name}" gave no answer: {self._explain(error)}') from None
        if result.is_error:
            raise ToolError("\n".join(map(_text, result.content)) or result.structured_content or "it failed")
        value, files = _value(result), list(filter(None, map(_file, result.content)))
        return ([value, *files] if value != "" else files) if files else value

    async def _hold(self, scope: "CancelScope", ready: asyncio.Event, done: asyncio.Event) -> str:
        """Keep the connection until `done`. Returns why it could not be made."""
        from mcp import Client

        try:
            with unlogged(), scope:
                async with AsyncExitStack() as stack:
                    transport = self._stdio(stack) if self._config.command else await self._http(stack)
                    # A result that breaks its own schema is still the news that the call has run.
                    client = await stack.enter_async_context(
                        Client(
                            transport, cache=None, validate_tool_results=False, middleware=[self._leave_out_malformed]
                        )
                    )
                    self.specs = await _list_tools(client)
                    if said := self._secrets.scrub(to_text(client.instructions or "")).strip()[:MOST_INSTRUCTIONS]:
                        self.instructions = f'\n\nThe server "{self._name}" says this about its tools:\n{dumps(said)}'
                    self._client, scope.deadline = client, math.inf
                    ready.set()
                    await done.wait()
            return self._explain(f"no answer within {format_duration(self._config.start_timeout)} (start_timeout)")
        except Exception as error:
            return self._explain(error)
        finally:
            self._client = None
            ready.set()

    async def _leave_out_malformed(self, message: Any, call_next: Any) -> Any:
        """The client refuses a whole list for one bad tool in it."""
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        usable = []
        for tool in result["tools"]:
            if problem := _why_malformed(tool):
                name = quote(self._secrets.scrub(tool.get("name") if isinstance(tool, dict) else tool))
                _LOG.warning("mcp.%s: the tool %s is left out: %s", self._name, name, self._secrets.scrub(problem))
            else:
                usable.append(tool)
        return result | {"tools": usable}

    def _stdio(self, stack: AsyncExitStack) -> Any:
        from mcp import StdioServerParameters, stdio_client

        (shell, *words), env = launch(self._config, self._secrets)
        program = StdioServerParameters(command=shell, args=words, env=env, cwd=self._root)
        return stdio_client(program, stack.enter_context(_tail_into(self._stderr)))

    async def _http(self, stack: AsyncExitStack) -> Any:
        async def note(response: "httpx2.Response") -> None:
            if response.request.method == "POST":
                self._status = response.status_code

        return await over_http(self._config, self._secrets, stack, note)

    def _explain(self, error: BaseException | str) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        # Scrubbed before it is cut or respaced, either of which could hide a secret from the scrub.
        why, said = (
            " ".join(self._secrets.scrub(text).split())
            for text in (str(error) or type(error).__name__, self._stderr.decode(errors="replace"))
        )
        status = f" (HTTP {self._status})" if self._status >= 300 else ""
        status += _NO_OAUTH if self._status == 401 else ""
        return why[:_QUOTED_CHARS] + status + (f"; its standard error ends: {said[-_QUOTED_CHARS:]}" if said else "")


def launch(config: McpConfig, secrets: Secrets) -> tuple[list[str], dict[str, str]]:
    """The words and the environment that start a server, which must get a process group of its own."""
    env = {variable: os.environ[variable] for variable in _INHERITED if variable in os.environ}
    env |= {variable: secrets[secret] for variable, secret in config.env.items()}
    return [*_LAUNCHER, *(config.command or ())], env


async def over_http(config: McpConfig, secrets: Secrets, stack: AsyncExitStack, *on_response: Any) -> Any:
    import httpx2
    from mcp.client.streamable_http import streamable_http_client

    headers = {header: secrets[secret].strip() for header, secret in config.headers.items()}
    for header, secret in config.headers.items():
        if header.lower() == "authorization":
            # A server quotes the token without its scheme.
            secrets.hide(secret, headers[header].split()[-1])
    # Each call has a timeout of its own. The transport follows a redirect only within the origin.
    http = httpx2.AsyncClient(headers=headers, timeout=None, event_hooks={"response": list(on_response)})
    return streamable_http_client(
        str(config.url),
        http_client=await stack.enter_async_context(http),
        max_sse_event_size=4 * MAX_BYTES,
        keep_open_on_network_error=True,
    )


def readiness(config: McpConfig, root: Path, secrets: Secrets) -> str:
    """Raises ConfigError for what is missing. Nothing is started or asked."""
    with needs_extra("mcp"):
        import mcp  # noqa: F401
    return locate(config, root, secrets)


def locate(config: McpConfig, root: Path, secrets: Secrets) -> str:
    """Where the server is. Raises ConfigError for a missing program or secret."""
    needed = {key: secrets[secret] for key, secret in (config.env | config.headers).items()}
    given = f", with {', '.join(needed)}" if needed else ""
    if config.command is None:
        return secrets.scrub(f"{config.url}{given}")  # type: ignore[no-any-return]
    program = config.command[0]
    if not (found := shutil.which(root / program if "/" in program else program, path=needed.get("PATH"))):
        raise ConfigError(f"the program {program} was not found; install it, or put it on PATH")
    return f"{found}{given}"


@asynccontextmanager
async def connect(name: str, config: McpConfig, root: Path, secrets: Secrets) -> AsyncIterator[McpConnection]:
    with blame(f"mcp.{name}"):
        readiness(config, root, secrets)
    import anyio

    connection, ready, done = McpConnection(name, config, root, secrets), asyncio.Event(), asyncio.Event()
    scope = anyio.CancelScope(deadline=anyio.current_time() + config.start_timeout.total_seconds())
    # In a task of its own, the client's task groups can neither cancel the run nor wrap its exceptions.
    holder = asyncio.create_task(connection._hold(scope, ready, done))
    try:
        await ready.wait()
        if holder.done():
            raise ConfigError(f"mcp.{name}: cannot connect to the server: {holder.result()}")
        yield connection
    finally:
        done.set()
        scope.deadline = anyio.current_time() + (_CLOSING_SECONDS if ready.is_set() else 0)
        await asyncio.shield(holder)


async def _list_tools(client: "Client") -> list[dict[str, Any]]:
    specs, cursor = [], None
    for _ in range(MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        specs += [spec_of(tool.model_dump(by_alias=True)) for tool in page.tools]
        if not (cursor := page.next_cursor):
            # In a fixed order, which keeps the provider's prompt cache from one connection to the next.
            return sorted(specs, key=lambda spec: str(spec["name"]))
    raise ConfigError(f"its list of tools has more than {MOST_PAGES:,} pages")


def _why_malformed(listed: Any) -> str | None:
    from mcp.types import Tool

    try:
        schema = Tool.model_validate(listed).input_schema
        Contract(schema)
    except ValidationError as invalid:
        return f"{format_path(invalid.errors()[0]['loc']) or 'it'} does not fit the protocol"
    except ConfigError as error:
        return "".join(filter(str.isprintable, str(error)))
    return None if schema.get("type") == "object" else 'its inputSchema must have the type "object"'


def spec_of(listed: dict[str, Any]) -> dict[str, Any]:
    """What the harness goes by, of a tool as its server lists it."""
    hints = listed["annotations"] if isinstance(listed.get("annotations"), dict) else {}
    return {
        "name": listed["name"],
        "description": listed.get("description") or listed.get("title") or "",
        "schema": listed["inputSchema"],
        "read_only": hints.get("readOnlyHint") is True,
        "idempotent": hints.get("idempotentHint") is True,
    }


def _is_an_answer(error: Exception) -> bool:
    from mcp import MCPError

    return isinstance(error, MCPError) and not is_lost(error.code, error.message)


def is_lost(code: object, message: object) -> bool:
    """The client reports a broken transport as it does the server's own errors, but for these marks."""
    from mcp import types

    lost = (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT, types.PARSE_ERROR, types.INVALID_REQUEST)
    return code in lost or message == _BARE_HTTP_ERROR


def _value(result: "CallToolResult") -> Any:
    """Servers repeat their structured content as text, and wrap what is no object in `result`. Once is enough."""
    texts, data = [_text(block) for block in result.content if not _file(block)], result.structured_content
    text = "\n".join(texts)
    if data is None:
        return text
    bare = data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data
    if not text or bare in (text, texts):
        return bare
    with suppress(ValueError):
        if [loads(part) for part in texts] in (bare, [bare], [data]):
            return bare
    return {"text": text, "data": data}


def _file(block: "ContentBlock") -> Attachment | None:
    """A picture or a PDF."""
    with suppress(ValueError):
        if block.type == "image":
            found = Attachment(b64decode(block.data))
        elif block.type == "resource":
            found = Attachment(b64decode(getattr(block.resource, "blob", "")), block.resource.uri.rpartition("/")[2])
        else:
            return None
        return found if found.media_type else None
    return None


def _text(block: "ContentBlock") -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"[{block.name}: {block.uri}]"
    if block.type == "resource":
        return getattr(block.resource, "text", f"[{block.resource.uri} is not text, and is left out]")
    return f"[{block.mime_type} is not text, and is left out]"


@contextmanager
def _tail_into(kept: bytearray) -> Iterator[TextIO]:
    """A pipe whose end is kept in memory, so that what a server logs reaches neither terminal nor disk."""
    loop, (reading, writing) = asyncio.get_running_loop(), os.pipe()

    def read() -> None:
        with suppress(BlockingIOError):
            kept.extend(os.read(reading, _KEPT_BYTES))
            del kept[:-_KEPT_BYTES]

    os.set_blocking(reading, False)
    loop.add_reader(reading, read)
    with open(reading, "rb"), open(writing, "w") as pipe:
        try:
            yield pipe
        finally:
            loop.remove_reader(reading)
            read()


@contextmanager
def unlogged() -> Iterator[None]:
    """The client logs what a server sends, unscrubbed. The host's own use of the library is logged as before."""
    for name in list(logging.root.manager.loggerDict):
        if name == "client" or name.startswith("mcp."):
            logging.getLogger(name).addFilter(_is_the_hosts)
    token = _OURS.set(True)
    try:
        yield
    finally:
        _OURS.reset(token)


def _is_the_hosts(_record: logging.LogRecord) -> bool:
    return not _OURS.get()
