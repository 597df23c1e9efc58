"""Serves the console with uvicorn."""

import asyncio
import socket
from types import FrameType

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from checkrein.core.errors import InputError

HEADERS_SECONDS = 10.0
"""How long a connection may take to send the line and the headers of a request."""


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        raise InputError(f"cannot listen on {host} port {port}: {error}; choose another --port or --host") from None
    # asyncio sets this only on sockets that it made, and without it each answer waits for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Connection(H11Protocol):
    """An HTTP connection that is closed when no request comes in time. uvicorn would wait for ever."""

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_request()

    def on_response_complete(self) -> None:
        self._expect_request()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        super().connection_lost(exc)

    def _expect_request(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(HEADERS_SECONDS, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()


class ConsoleServer(uvicorn.Server):
    """A uvicorn server that keeps no access log, and lets the runs under way finish before it stops."""

    def __init__(self, app: FastAPI, grace: float | None = None) -> None:
        worker = app.state.worker
        worker.grace = worker.grace if grace is None else grace
        # An access log would hold the codes of sign-in links.
        super().__init__(
            uvicorn.Config(
                app,
                http=_Connection,
                log_config=None,
                access_log=False,
                server_header=False,
                ws="none",
                timeout_graceful_shutdown=worker.grace,
            )
        )
        self._app = app
        app.state.own_server = True

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """A second signal ends the wait. Neither is raised again, so the process closes what it has open."""
        self.force_exit, self.should_exit = self.should_exit, True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # An event stream never ends by itself.
        self._app.state.closing = True
        self._app.state.worker.stop()
        stopping = asyncio.create_task(super().shutdown(sockets))
        while not (stopping.done() or self.force_exit):
            await asyncio.wait([stopping], timeout=0.1)
