"""The only way out of a sandbox: an HTTP proxy that reaches the listed hosts, and counts each connection.

The sandbox keeps a network of its own, so a program that ignores the proxy reaches nothing. To use it:

    async with Proxy(hosts) as proxy:
        argv = [bubblewrap(), "--unshare-all", *proxy.mounts, ..., "--", *proxy.launcher, *command]
        ...  # Start it with `pass_fds=proxy.descriptors`, and with `proxy.variables` in its environment.
    run.record(Contacted.of(proxy.take()))
"""

import asyncio
import ipaddress
import os
import re
import socket
import sys
from collections import Counter
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self

from checkrein.core.events import Contact
from checkrein.core.hosts import Host
from checkrein.sandbox import interpreter

MOST_AT_ONCE = 256
MOST_RECORDED = 200
"""Different hosts. Further ones are counted together."""
_PATIENCE = 30
_CHUNK = 2**16
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_CERTIFICATES = ("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "pki/tls/certs", "pki/ca-trust")
_TUNNEL = re.compile(r"CONNECT (?P<host>\S+) HTTP/1\.[01]")
_PLAIN = re.compile(r"(?P<method>[A-Z-]+) (?i:http)://(?P<host>[^\s/?#]+)/?(?P<path>\S*) (?P<version>HTTP/1\.[01])")
_FOR_THE_PROXY = ("host", "connection", "keep-alive", "proxy-connection", "proxy-authorization")


class _Refusal(Exception):
    """The answer to a request that the proxy does not pass on."""

    def __init__(self, status: HTTPStatus, reason: str) -> None:
        body = f"{reason}\n".encode()
        head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        self.response = head.encode() + body


class Proxy:
    """Serves one sandboxed command. Its port is open only inside that sandbox, so nothing else can use it."""

    def __init__(self, hosts: Iterable[str]) -> None:
        self._hosts = [Host.parse(host) for host in hosts]
        self._counts: Counter[tuple[str, bool]] = Counter()
        self._tasks: set[asyncio.Task[None]] = set()
        self._slots = asyncio.Semaphore(MOST_AT_ONCE)

    async def __aenter__(self) -> Self:
        self._ours, self._theirs = socket.socketpair()
        self._start(self._listen())
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        try:
            await asyncio.gather(*self._tasks, return_exceptions=True)
        finally:
            self._ours.close()
            self._theirs.close()

    @property
    def mounts(self) -> list[str]:
        """Bubblewrap's arguments for the certificates and the launcher's Python. Put them before any that hide."""
        pythons = [top for top in interpreter.folders(_python()) if not top.is_relative_to("/usr")]
        places = [*(f"/etc/{name}" for name in _CERTIFICATES), *map(str, pythons)]
        return [word for place in places for word in ("--ro-bind-try", place, place)]

    @property
    def launcher(self) -> list[str]:
        """What goes before the command, inside the sandbox. It sets `HTTP_PROXY` and `HTTPS_PROXY`."""
        return [str(_python()), "-I", "-S", "-c", _LISTENER, str(self._theirs.fileno())]

    @property
    def descriptors(self) -> list[int]:
        return [self._theirs.fileno()]

    @property
    def variables(self) -> dict[str, str]:
        """A loopback name that is not listed means the sandbox's own, where tests start their servers."""
        own = ",".join(name for name in _LOOPBACK if all(host.name != name for host in self._hosts))
        return {"NO_PROXY": own, "no_proxy": own, "NODE_USE_ENV_PROXY": "1"}

    def take(self) -> list[Contact]:
        """The connections that were asked for since the last call."""
        counts, self._counts = self._counts, Counter()
        return [Contact(host=host, allowed=allowed, count=count) for (host, allowed), count in counts.items()]

    def _start(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(job))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _listen(self) -> None:
        loop, sent = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._ours, sent.set)
        try:
            await sent.wait()
        finally:
            loop.remove_reader(self._ours)
        _, (descriptor,), _, _ = socket.recv_fds(self._ours, 1, 1)
        with socket.socket(fileno=descriptor) as port:
            port.setblocking(False)
            while await self._slots.acquire():
                client, _ = await loop.sock_accept(port)
                self._start(self._serve(client)).add_done_callback(lambda _: self._slots.release())

    async def _serve(self, client: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=client)
        try:
            async with asyncio.timeout(_PATIENCE):
                host, request = _read_request(await reader.readuntil(b"\r\n\r\n"))
                far_reader, far_writer = await self._connect(host)
            try:
                if request:
                    far_writer.write(request)
                else:
                    writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                sending = self._start(_copy(reader, far_writer))
                await _copy(far_reader, writer)
                await asyncio.wait([sending], timeout=_PATIENCE)
            finally:
                far_writer.close()
        except _Refusal as refusal:
            writer.write(refusal.response)
        except (OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            pass  # The command hung up, stalled or sent no request, and nobody is left to tell.
        finally:
            writer.close()

    async def _connect(self, host: Host) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """A name is looked up only if it is listed, since a look-up could carry data out too."""
        if not any(entry.covers(host) for entry in self._hosts):
            self._count(host, allowed=False)
            raise _Refusal(HTTPStatus.FORBIDDEN, f"{host} is not in sandbox.hosts.")
        try:
            found = await asyncio.get_running_loop().getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)
        except OSError as error:
            self._count(host, allowed=True)
            raise _Refusal(HTTPStatus.BAD_GATEWAY, f"{host} was not found: {error.strerror}") from None
        addresses = [str(address[0]) for *_, address in found]
        addresses = [one for one in addresses if host.name in ("localhost", one) or not _is_local(one)]
        self._count(host, allowed=bool(addresses))
        if not addresses:
            raise _Refusal(HTTPStatus.FORBIDDEN, f"{host} leads to a local address; list that address itself.")
        for address in addresses:
            with suppress(OSError):
                return await asyncio.open_connection(address, host.port)
        raise _Refusal(HTTPStatus.BAD_GATEWAY, f"{host} did not take the connection.")

    def _count(self, host: Host, *, allowed: bool) -> None:
        key = (str(host), allowed)
        self._counts[key if key in self._counts or len(self._counts) < MOST_RECORDED else ("other hosts", allowed)] += 1


_LISTENER = Path(__file__).with_name("listener.py").read_text()


def _python() -> Path:
    return Path(os.path.realpath(sys.executable))


def _read_request(head: bytes) -> tuple[Host, bytes | None]:
    """Where it is to go, and for plain HTTP what to send there."""
    first, *headers = head.decode("latin-1").removesuffix("\r\n\r\n").split("\r\n")
    try:
        if (asked := _TUNNEL.fullmatch(first) or _PLAIN.fullmatch(first)) is None:
            raise ValueError("This is a proxy. It takes CONNECT, or a request for a whole http:// address.")
        host = Host.parse(asked["host"])
    except ValueError as error:
        raise _Refusal(HTTPStatus.BAD_REQUEST, str(error)) from None
    if asked.re is _TUNNEL:
        return Host(host.name, host.port or 443), None
    kept = [line for line in headers if line.partition(":")[0].strip().lower() not in _FOR_THE_PROXY]
    # With one request to a connection, the next is checked and counted too.
    lines = [f"{asked['method']} /{asked['path']} {asked['version']}", f"Host: {host}", "Connection: close", *kept]
    return Host(host.name, host.port or 80), "\r\n".join([*lines, "", ""]).encode("latin-1")


def _is_local(address: str) -> bool:
    """Whoever runs a listed name's DNS could point it at this machine, or at a cloud's metadata service."""
    parsed = ipaddress.ip_address(address)
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    return parsed.is_loopback or parsed.is_link_local or parsed.is_unspecified


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    try:
        while data := await source.read(_CHUNK):
            sink.write(data)
            await sink.drain()
        sink.write_eof()
    except OSError:
        sink.close()
