"""Serves the console with uvicorn."""

import socket

import uvicorn
from fastapi import FastAPI

from checkrein.core.errors import InputError

GRACE = 10
"""Seconds that requests under way get to finish. A run that is cut off is resumed at the next start."""


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        raise InputError(f"cannot listen on {host} port {port}: {error}; choose another --port or --host") from None
    # asyncio sets this only on sockets that it made, and without it each answer waits for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class ConsoleServer(uvicorn.Server):
    """A uvicorn server that keeps no access log, and ends event streams when it shuts down."""

    def __init__(self, app: FastAPI) -> None:
        # An access log would hold the codes of sign-in links.
        super().__init__(
            uvicorn.Config(
                app, log_config=None, access_log=False, server_header=False, ws="none", timeout_graceful_shutdown=GRACE
            )
        )
        self._app = app
        app.state.own_server = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """An event stream never ends by itself."""
        self._app.state.closing = True
        await super().shutdown(sockets)
