"""The connection to a server, over both transports and both revisions."""

import asyncio
import json
import runpy
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, asynccontextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from checkrein.config import McpConfig
from checkrein.config.tools import ToolError
from checkrein.core.errors import ConfigError
from checkrein.core.secrets import Secrets
from checkrein.tools.mcp import connect

WIRE = Path(__file__).with_name("wire_server.py")
wire = runpy.run_path(str(WIRE))
TOKEN = "made-up-7f3a9c"
MEGABYTE = "é" * 2**20


@pytest.fixture
def shop(tmp_path):
    def start(**settings):
        secrets = Secrets({"token": "A", "bearer": "B"}, {"A": TOKEN, "B": f"Bearer {TOKEN[::-1]}\n"})
        stdio = {"command": [sys.executable, "-S", str(WIRE)], "env": {"TOKEN": "token"}}
        base = {"headers": {"X-Key": "token", "Authorization": "bearer"}} if "url" in settings else stdio
        return connect("shop", McpConfig(**base | settings), tmp_path, secrets)

    return start


def python(code):
    return [sys.executable, "-S", "-c", code]


async def ended(*pids):
    async with asyncio.timeout(30):
        for pid in pids:
            while state(pid) not in ("", "Z"):
                await asyncio.sleep(0.02)
    return True


def state(pid):
    return subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()[:1]


async def test_every_page_of_tools_is_listed_and_a_megabyte_passes_both_ways(shop):
    async with shop() as server:
        assert [spec["name"] for spec in server.specs] == sorted(name for page in wire["PAGES"] for name in page)
        assert await server.call("echo", {"text": MEGABYTE}) == MEGABYTE


def texts(*words):
    return [{"type": "text", "text": word} for word in words]


@pytest.mark.parametrize(
    ("content", "data", "value"),
    [
        ([], None, ""),
        (texts("a", "b"), None, "a\nb"),
        ([], {"n": 1}, {"n": 1}),
        (texts('{"n": 1}'), {"n": 1}, {"n": 1}),
        (texts("hello"), {"result": "hello"}, "hello"),
        (texts("1", "2"), {"result": [1, 2]}, [1, 2]),
        (texts("Found one."), {"n": 1}, {"text": "Found one.", "data": {"n": 1}}),
        (
            [{"type": "image", "data": "AAAA", "mimeType": "image/png"}],
            None,
            "[image/png is not text, and is left out]",
        ),
        ([{"type": "resource", "resource": {"uri": "file:///a", "text": "inside"}}], None, "inside"),
        ([{"type": "resource_link", "uri": "file:///a", "name": "a"}], None, "[a: file:///a]"),
    ],
)
async def test_content_becomes_one_value(shop, content, data, value):
    async with shop() as server:
        assert await server.call("reply", {"content": content} | ({"structuredContent": data} if data else {})) == value


@pytest.mark.parametrize(("name", "said"), [("fail", "no such order"), ("refuse", "the order is locked")])
async def test_a_servers_own_error_is_a_tool_error(shop, name, said):
    async with shop() as server:
        with pytest.raises(ToolError, match=f"^{said}$"):
            await server.call(name, {})


async def test_death_fails_every_pending_call_even_while_a_child_holds_the_pipe(shop):
    async with shop() as server, asyncio.timeout(30):
        await server.call("spawn", {})
        for error in await asyncio.gather(server.call("hang", {}), server.call("die", {}), return_exceptions=True):
            assert type(error) is TimeoutError
            assert 'the server "shop" gave no answer' in str(error)
        with pytest.raises(ToolError, match="was not sent"):
            await server.call("echo", {})


async def test_a_cancellation_is_passed_on_and_the_connection_lives(shop, tmp_path):
    async with shop() as server:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(server.call("hang", {}), 0.2)
        assert await server.call("echo", {"text": "here"}) == "here"
    *_, hang, cancel, _ = map(json.loads, (tmp_path / "heard.jsonl").read_text().splitlines())
    assert (cancel["method"], cancel["params"]["requestId"]) == ("notifications/cancelled", hang["id"])


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"command": ["no-such-server"]}, "the program no-such-server was not found"),
        ({"command": python("import os; raise KeyError(os.environ['TOKEN'])")}, "KeyError: '[secret:token]'"),
        ({"command": python("import sys; sys.stdin.read()"), "start_timeout": "1s"}, "no answer within 1s"),
    ],
)
async def test_a_server_that_does_not_start_is_one_scrubbed_line(shop, settings, said):
    with pytest.raises(ConfigError, match=r"\Amcp\.shop: .*\Z") as raised:
        async with shop(**settings):
            pass
    assert said in str(raised.value)


async def test_a_server_that_is_given_up_while_it_starts_is_ended(shop, tmp_path):
    async def use():
        async with shop(command=["sh", "-c", "echo $$ > new; mv new pid; exec sleep 600"]):
            pass

    task = asyncio.create_task(use())
    while not (tmp_path / "pid").exists():
        await asyncio.sleep(0.02)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert await ended((tmp_path / "pid").read_text().strip())


async def test_a_server_gets_its_secrets_and_little_else(shop, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "private")
    async with shop() as server:
        found = json.loads(await server.call("environment", {}))
    assert found["TOKEN"] == TOKEN
    assert "PATH" in found
    assert "OTHER_KEY" not in found


async def test_what_a_server_prints_reaches_neither_terminal_nor_log(shop, capfd, caplog):
    caplog.set_level("DEBUG")
    async with shop() as server:
        await server.call("leak", {})
    assert TOKEN not in "".join(capfd.readouterr()) + caplog.text


async def test_an_exception_comes_out_as_itself_and_leaves_no_process(shop):
    async def use():
        async with shop() as server:
            raise LookupError(*(await server.call("spawn", {})).split())

    with pytest.raises(LookupError) as raised:
        await use()
    assert await ended(*raised.value.args)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.heard.append(self.headers)
        name = message.get("params", {}).get("name")
        if name == "die":
            return
        reply = wire["answer"](message)
        body = json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}).encode() if reply else b""
        status = self.server.status or (504 if name == "hang" else 200 if reply else 202)
        self.send_response(status)
        self.send_header("Content-Type", "application/json" if status == 200 else "text/plain")
        self.send_header("Location", self.server.location)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def listen():
    with ExitStack() as stack:

        def start(status=None, location=""):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            server.heard, server.status, server.location = [], status, location
            server.url = f"http://127.0.0.1:{server.server_port}/mcp"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


async def test_http_sends_the_headers_and_a_lost_answer_is_of_unknown_outcome(shop, listen):
    http = listen()
    async with shop(url=http.url) as server:
        for name in ("die", "hang"):
            with pytest.raises(TimeoutError, match="gave no answer"):
                await server.call(name, {})
        assert await server.call("echo", {"text": "here"}) == "here"
    assert {(sent["X-Key"], sent["Authorization"]) for sent in http.heard} == {(TOKEN, f"Bearer {TOKEN[::-1]}")}


@pytest.mark.parametrize("status", [302, 307, 401])
async def test_a_redirect_to_another_origin_or_a_refusal_is_an_error_that_gives_the_status(shop, listen, status):
    other = listen()
    with pytest.raises(ConfigError, match=f"HTTP {status}" + ".*OAuth.*headers" * (status == 401)):
        async with shop(url=listen(status, other.url).url):
            pass
    assert other.heard == []


MODERN = """
import asyncio
from mcp.server.mcpserver import Context, MCPServer

server, cancelled = MCPServer("modern", log_level="ERROR"), asyncio.Event()

@server.tool()
async def echo(text: str, context: Context) -> list[str]:
    await context.report_progress(1)
    return [context.request_context.protocol_version, text]

@server.tool()
async def hang() -> None:
    try:
        await asyncio.Event().wait()
    finally:
        cancelled.set()

@server.tool()
async def was_cancelled() -> bool:
    return await cancelled.wait()

if __name__ == "__main__":
    server.run()
"""


@asynccontextmanager
async def modern(transport, file):
    if transport == "stdio":
        yield {"command": [sys.executable, str(file)]}
        return
    import uvicorn

    app = runpy.run_path(str(file))["server"].streamable_http_app()
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield {"url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"}
        finally:
            server.should_exit = True
            await serving


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_server_of_the_2026_revision_answers_and_hears_a_cancellation(shop, project, transport):
    async with modern(transport, project.write("modern.py", MODERN)) as settings, shop(**settings) as server:
        assert await server.call("echo", {"text": MEGABYTE}) == ["2026-07-28", MEGABYTE]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(server.call("hang", {}), 1)
        assert await asyncio.wait_for(server.call("was_cancelled", {}), 30) is True
