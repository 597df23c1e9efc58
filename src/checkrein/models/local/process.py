"""Starts the child process that serves a local model, and calls it from any event loop."""

import asyncio
import json
import os
import secrets
import subprocess
import sys
import threading
import weakref
from collections.abc import AsyncGenerator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import asdict
from typing import Any
from urllib.parse import urlsplit

from checkrein.core.errors import ConfigError
from checkrein.files.environment import inheritable
from checkrein.models.local.weights import Weights


class ModelProcess:
    """The child process that serves a local model. It ends when this object does."""

    def __init__(self, weights: Weights, context: int) -> None:
        self._key = secrets.token_urlsafe(32)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "checkrein.models.local.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Threads that spin while they wait make llama.cpp crawl once other work shares its cores.
            env={"GOMP_SPINCOUNT": "1000", **inheritable()},
            start_new_session=True,  # What Ctrl-C means is for the parent to say.
        )
        weakref.finalize(self, _stop, self._process)
        self._gave_no_reply = False
        self._port: Future[int] = Future()
        self._port.set_running_or_notify_cancel()  # A waiter that gives up must not cancel the others.
        settings = json.dumps({**asdict(weights), "context": context, "key": self._key}, default=str)
        threading.Thread(target=_start, args=(self._process, settings, self._port), daemon=True).start()

    @property
    def ended(self) -> bool:
        """A dying process drops its connections a moment before it can be seen to have ended."""
        return self._gave_no_reply or self._process.poll() is not None

    async def port(self) -> int:
        """Wait until the model is loaded. Raises ConfigError."""
        return await asyncio.wrap_future(self._port)

    async def post(self, path: str, request: dict[str, Any]) -> Any:
        """The server's JSON, which holds `error` for a failure. Hanging up stops its work on the call."""
        body = json.dumps(request, ensure_ascii=False).encode(errors="replace")
        head = (
            f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {self._key}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        )
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", await self.port())
            with closing(writer):
                writer.write(head.encode() + body)
                return json.loads((await reader.read()).partition(b"\r\n\r\n")[2])
        except (ConnectionError, json.JSONDecodeError):
            self._gave_no_reply = True
            raise

    async def lines(self, path: str, request: dict[str, Any]) -> AsyncGenerator[str, None]:
        """As `post`, with each line of the answer as it comes."""
        import httpx2

        body = json.dumps(request, ensure_ascii=False).encode(errors="replace")
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
        url = f"http://127.0.0.1:{await self.port()}{path}"
        try:
            async with (
                httpx2.AsyncClient(trust_env=False, timeout=None, verify=False) as client,
                client.stream("POST", url, content=body, headers=headers) as response,
            ):
                unread = b""
                async for chunk in response.aiter_bytes():
                    # Only a line feed ends a line here: the text may hold Unicode's other line breaks.
                    *lines, unread = (unread + chunk).split(b"\n")
                    for line in lines:
                        yield line.decode(errors="replace")
                yield unread.decode(errors="replace")
        except httpx2.TransportError as error:
            self._gave_no_reply = True
            raise ConnectionError from error


def _start(process: subprocess.Popen[bytes], settings: str, port: Future[int]) -> None:
    assert process.stdin
    assert process.stdout
    try:
        with process.stdout:
            os.write(process.stdin.fileno(), f"{settings}\n".encode())
            answer = json.loads(process.stdout.readline())
    except (OSError, ValueError):
        answer = {}
    if number := urlsplit(answer.get("address", "")).port:
        port.set_result(number)
        return
    _stop(process)
    crash = (
        f"its process ended while loading (status {process.returncode}); "
        "check that the file is whole, and that the model and its context_tokens fit in memory"
    )
    port.set_exception(ConfigError(answer.get("error", crash)))


def _stop(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin
    process.kill()
    process.wait()
    process.stdin.close()
