"""A real console on a loopback port, in a thread, with a token for each role."""

import asyncio
import socket
import threading
import time
from contextlib import contextmanager

import httpx2
import uvicorn

from checkrein import Actor, console_app
from checkrein.kernel import tokens
from checkrein.kernel.threads import background_loop

ROLES = tokens.ROLES
OPERATOR = Actor("operator")


def until(condition, seconds=60):
    """What the condition returns, once that is true."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


def wait_for(job):
    return asyncio.run_coroutine_threadsafe(job, background_loop()).result()


class Console:
    """Each role has a token of the same name. `add` makes more."""

    def __init__(self, harness, app, url):
        self.harness, self.app, self.url = harness, app, url
        self.tokens, self.clients = {}, []
        for role in ROLES:
            self.add(role, role)

    def add(self, name, role, tenant=None):
        self.tokens[name] = wait_for(tokens.add(self.harness._kernel, name, role, tenant, OPERATOR)).secret
        return self.tokens[name]

    def client(self, name=None, **options):
        """An HTTP client with that token, or with none. It works on pages too."""
        headers = {"Authorization": f"Bearer {self.tokens[name]}"} if name else {}
        # Loading the certificates would take longer than most tests, and nothing here uses TLS.
        client = httpx2.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False, **options)
        self.clients.append(client)
        return client

    def link(self, name):
        """An address that signs a browser in, once, and leads to the first page."""
        return f"{self.url}/sign-in?code={wait_for(tokens.link(self.harness._kernel, name, OPERATOR))}"


@contextmanager
def listening(app):
    """Serve any application, and give its address."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        until(lambda: server.started or not thread.is_alive())
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(60)


@contextmanager
def serving(harness, *, prefix="", **options):
    """With a `prefix`, the console is mounted there in a host's application. `options` go to `console_app`."""
    from starlette.applications import Starlette
    from starlette.routing import Mount

    app = console_app(harness, **options)
    with listening(Starlette(routes=[Mount(prefix, app)]) if prefix else app) as url:
        console = Console(harness, app, url + prefix)
        try:
            yield console
        finally:
            app.state.closing = True
            for client in console.clients:
                client.close()
