"""Only the declared origins can be reached.

Playwright's routes miss redirects, WebSockets and some of the workers' requests. So the filter stands in Chromium's
network stack: all traffic goes to a proxy that hangs up, but for the origins that are listed to bypass it.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from playwright.async_api import Browser, BrowserContext, Error

from checkrein.config.browser import origin_of

MOST_REPORTED = 20
_LOOPBACK = "127.0.0.1"


class _HangUp(asyncio.Protocol):
    """A proxy that closes every connection at once."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


class OriginFilter:
    """Keeps a browser to the allowed origins, and notes the requests that it refused."""

    def __init__(self, origins: Sequence[str], sockets: bool = True) -> None:
        self.origins, self._sockets = tuple(origins), sockets
        self._refused: dict[str, None] = {}
        self._proxy: asyncio.Server | None = None

    async def put_up(self) -> list[str]:
        """Returns the switches that keep Chromium inside."""
        self._proxy = await asyncio.get_running_loop().create_server(_HangUp, _LOOPBACK, 0)
        # Left to itself, Chromium lets loopback and link-local addresses bypass any proxy. Later entries win.
        bypass, hosts = ["<-loopback>"], {_LOOPBACK}
        for parts in map(urlsplit, self.origins):
            secure = parts.scheme == "https"
            # An entry with no port would stand for every port.
            address = parts.netloc if parts.port else f"{parts.netloc}:{443 if secure else 80}"
            bypass += [f"{parts.scheme}://{address}", *[f"{'wss' if secure else 'ws'}://{address}"] * self._sockets]
            hosts.add(parts.hostname or "")
        return [
            f"--proxy-server=http://{_LOOPBACK}:{self._proxy.sockets[0].getsockname()[1]}",
            f"--proxy-bypass-list={';'.join(bypass)}",
            # A name that is only looked up can carry data too.
            f"--host-resolver-rules=MAP * ~NOTFOUND{''.join(f', EXCLUDE {host}' for host in sorted(hosts))}",
            # These two would go round a proxy, over UDP.
            "--webrtc-ip-handling-policy=disable_non_proxied_udp",
            "--disable-quic",
        ]

    async def guard(self, browser: Browser, context: BrowserContext) -> None:
        """Refuse files, which no proxy sees, and note what pages were refused."""
        session = await browser.new_browser_cdp_session()

        async def refuse(paused: dict[str, Any]) -> None:
            self._note(paused["request"]["url"])
            with suppress(Error):
                await session.send(
                    "Fetch.failRequest", {"requestId": paused["requestId"], "errorReason": "AccessDenied"}
                )

        session.on("Fetch.requestPaused", refuse)
        await session.send("Fetch.enable", {"patterns": [{"urlPattern": "file:*"}]})
        # The proxy cannot tell a page's requests from Chromium's own, nor the scheme of a tunnel.
        context.on("requestfailed", lambda request: self._note(request.url))
        context.on("page", lambda page: page.on("websocket", lambda socket: self._note_socket(socket.url)))

    def _note_socket(self, url: str) -> None:
        self._note(f"http{url[2:]}")
        if not self._sockets:
            self._refused["a WebSocket, since the rules cannot see its messages"] = None

    def _note(self, url: str) -> None:
        origin = "file:" if url.startswith("file:") else origin_of(url)
        if origin and origin not in self.origins and len(self._refused) < MOST_REPORTED:
            self._refused[origin] = None

    def refused(self) -> list[str]:
        refused, self._refused = list(self._refused), {}
        return refused

    def take_down(self) -> None:
        if self._proxy:
            self._proxy.close()
