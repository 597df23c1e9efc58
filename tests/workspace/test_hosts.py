"""Commands reach only the listed hosts. Every server here is the test's own, on loopback."""

import asyncio
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from checkrein import ConfigError
from checkrein.core.hosts import Host
from checkrein.sandbox import Proxy

from support.workspaces import coder, gate, shell, start, work


@contextmanager
def serving():
    class Echo(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers["content-length"] or 0)) or f"served {self.path}".encode()
            server.seen.append(self.headers)
            self.send_response(200)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.seen, server.host = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def mirror():
    with serving() as server:
        yield server


@pytest.fixture
def other():
    with serving() as server:
        yield server


def python(code):
    return f"python -IS - <<'END'\nimport http.client, os, urllib.request\n{code}\nEND"


def fetch(host):
    return python(f"print(urllib.request.urlopen('http://{host}/a?b=1').read().decode())")


def tunnel(host):
    return python(
        "link = http.client.HTTPConnection(os.environ['HTTPS_PROXY'].removeprefix('http://'))\n"
        f"link.set_tunnel('{host}'); link.request('POST', '/', b'x' * 3_000_000); print(len(link.getresponse().read()))"
    )


def contacts(project, result):
    events = project.load().show_sync(result.run)["events"]
    return [one for event in events if event["kind"] == "contacted" for one in event["content"]["hosts"]]


def test_a_listed_host_is_reached_and_another_port_is_not(project, mirror, other):
    lines = [fetch(mirror.host), tunnel(mirror.host), fetch(other.host), tunnel(other.host)]
    said = work(project, *map(shell, lines), more=f"[sandbox]\nhosts = ['{mirror.host}']").said
    assert said[:2] == ["exit 0\nserved /a?b=1", "exit 0\n3000000"]
    assert all("403" in text and f"refused connections to {other.host}" in text for text in said[2:])
    assert mirror.seen[0]["host"] == mirror.host
    assert not other.seen


def test_a_command_that_ignores_the_proxy_reaches_nothing(project, mirror):
    line = f"echo hello > /dev/tcp/127.0.0.1/{mirror.server_port}; yes | head -1; ls /proc/self/fd | wc -l"
    [said] = work(project, shell(line), more=f"[sandbox]\nhosts = ['{mirror.host}']").said
    assert said.startswith("exit 0\ny\n4\n")
    assert "refused" in said
    assert "Broken pipe" not in said
    assert not mirror.seen


def test_the_connections_of_commands_and_gates_are_recorded(project, mirror, other):
    settings = gate(fetch(mirror.host), f"[sandbox]\nhosts = ['{mirror.host}']")
    result = start(coder(project, shell(f"{fetch(other.host)}\n{fetch(other.host)}"), **settings))
    assert result.verified
    assert contacts(project, result) == [
        {"host": other.host, "allowed": False, "count": 2},
        {"host": mirror.host, "allowed": True, "count": 1},
    ]


def test_the_manifest_lists_hosts_only_where_there_are_some(project):
    assert "hosts" not in coder(project).load().manifest_sync("coder")["sandbox"]
    manifest = coder(project, more="[sandbox]\nhosts = ' Mirror.Example. '").load().manifest_sync("coder")
    assert manifest["sandbox"]["hosts"] == ["mirror.example"]
    assert [tool["name"] for tool in manifest["agent"]["tools"] if tool["untrusted"]] == ["shell"]


@pytest.mark.parametrize("entry", ["https://mirror.example", "mirror.example/simple", "*", "a.example:0", "", "a..b"])
def test_an_entry_that_is_no_host_fails_the_load(project, entry):
    with pytest.raises(ConfigError, match="is not a host"):
        coder(project, more=f"[sandbox]\nhosts = ['{entry}']").load()


def test_hosts_need_a_sandbox(project):
    with pytest.raises(ConfigError, match="cannot be enforced without a sandbox"):
        coder(project, more="[sandbox]\nhosts = ['a.example']\nrun_without_a_sandbox = true").load()


@pytest.mark.parametrize(
    ("entry", "asked", "covered"),
    [
        ("a.example", "A.example.:443", True),
        ("a.example", "b.a.example:443", False),
        ("*.a.example", "c.b.a.example:80", True),
        ("*.a.example", "a.example:80", False),
        ("*.a.example", "nota.example:80", False),
        ("a.example:443", "a.example:22", False),
        ("bücher.example", "xn--bcher-kva.example:443", True),
        ("[0:0::1]", "[::1]:80", True),
    ],
)
def test_what_an_entry_covers(entry, asked, covered):
    assert Host.parse(entry).covers(Host.parse(asked)) == covered


async def ask(proxy, request):
    """Takes the launcher's part, without a sandbox."""
    with socket.create_server(("127.0.0.1", 0)) as port, socket.fromfd(*proxy.descriptors, socket.AF_UNIX, 1) as out:
        socket.send_fds(out, [b"."], [port.fileno()])
        reader, writer = await asyncio.open_connection(*port.getsockname())
    writer.write(f"{request} HTTP/1.1\r\n\r\n".encode())
    answer = await reader.read()
    writer.close()
    return answer.decode()


@pytest.mark.parametrize(
    ("request_line", "status", "looked_up"),
    [
        ("GET http://mirror.example:{port}/", 403, ["mirror.example"]),
        ("CONNECT unlisted.example:{port}", 403, []),
        ("GET http://mirror.example@127.0.0.1:{port}/", 400, []),
        ("GET /", 400, []),
    ],
)
async def test_a_name_cannot_lead_to_this_machine(mirror, monkeypatch, request_line, status, looked_up):
    names = []

    def resolve(name, port, *_, **__):
        names.append(name)
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    async with Proxy(["mirror.example"]) as proxy:
        answer = await ask(proxy, request_line.format(port=mirror.server_port))
    assert answer.startswith(f"HTTP/1.1 {status}")
    assert names == looked_up
    assert not mirror.seen
