"""Checks each request's host, origin and size, and adds security headers to each response."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from checkrein.console.access import bearer
from checkrein.console.errors import error_response
from checkrein.core.errors import ConfigError
from checkrein.core.values import MAX_BYTES

STALL_SECONDS, BODY_SECONDS = 10.0, 120.0
"""How long a request's body may pause, and how long it may take in all."""
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def host_names(hosts: Sequence[str]) -> frozenset[str]:
    """Ports are left out: a foreign page can choose its port, but cannot choose our name."""
    names = set()
    for host in [hosts] if isinstance(hosts, str) else hosts:
        if not (name := _name(f"[{host}]" if host.count(":") > 1 and "[" not in host else host)):
            raise ConfigError(f'"{host}" is not a host name; write it like "console.example.com"')
        names.add(name)
    return frozenset(names)


def _name(authority: str) -> str | None:
    with suppress(ValueError):
        parts = urlsplit(f"//{authority}")
        if parts.netloc == authority and "@" not in authority and parts.port != 0:
            return parts.hostname
    return None


class SecurityMiddleware:
    """ASGI middleware that refuses foreign hosts, cross-site writes and large bodies, and sets `HEADERS`."""

    def __init__(self, app: ASGIApp, hosts: frozenset[str], other_sites: bool = False) -> None:
        self._other_sites = other_sites
        self._app, self._hosts = RequestBodyLimitMiddleware(app, MAX_BYTES), hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        begun = False

        async def marked(message: Message) -> None:
            nonlocal begun
            if message["type"] == "http.response.start":
                begun, headers = True, MutableHeaders(scope=message)
                if "etag" in headers:
                    headers.setdefault("Cache-Control", "no-cache")
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            self._admit(scope["method"], Headers(scope=scope))
            await self._app(scope, _in_time(receive), marked)
        except Exception as error:
            # Not raised again, since the server would log it without the scrub.
            response = await error_response(Request(scope), error)
            if not begun:
                await response(scope, receive, marked)
        return None

    def _admit(self, method: str, headers: Headers) -> None:
        if "*" not in self._hosts and _name(headers.get("host", "")) not in self._hosts:
            said = "This console does not answer to that host name. Add it with --allow-host, or to hosts=."
            raise HTTPException(421, said)
        if method not in ("GET", "HEAD", "OPTIONS") and not self._other_sites and _from_another_site(headers):
            raise HTTPException(403, "The request came from another site, so nothing was done.")
        # Starlette counts a body as it comes, but would refuse a declared length in plain text.
        if (length := headers.get("content-length", "")).isdecimal() and float(length) > MAX_BYTES:
            raise HTTPException(413)


def _in_time(receive: Receive) -> Receive:
    """Refuses a body that stalls or trickles. After the body, a wait for the client to leave has no limit."""
    left: float | None = BODY_SECONDS

    async def timed() -> Message:
        nonlocal left
        if left is None:
            return await receive()
        began = time.monotonic()
        try:
            async with asyncio.timeout(min(left, STALL_SECONDS)):
                message = await receive()
        except TimeoutError:
            raise HTTPException(408, "The request's body came too slowly.", {"Connection": "close"}) from None
        left = left - (time.monotonic() - began) if message.get("more_body") else None
        return message

    return timed


def _from_another_site(headers: Headers) -> bool:
    """A browser sends one of these two headers with every POST, and never adds a token by itself."""
    if bearer(headers.get("authorization", "")):
        return False
    if (site := headers.get("sec-fetch-site")) is not None:
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != headers.get("host", "").lower()
