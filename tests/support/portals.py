"""A site with a login that tests can bend, and a project whose browser may reach it."""

import json
import secrets
import threading
from contextlib import asynccontextmanager, contextmanager, suppress
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pyotp

from checkrein import Actor
from checkrein.files.code import Sources
from checkrein.kernel.run import Run
from checkrein.tools.browser.chromium import Chromium
from checkrein.tools.browser.login import LoginPlan

from support.agents import agent

USER, PASSWORD, SEED = "marisol", "tr0ub4dor &  horse", "JBSWY3DPEHPK3PXP" * 2
VARIABLES = {"PORTAL_USER": USER, "PORTAL_PASSWORD": PASSWORD, "PORTAL_SEED": SEED}
FORM = """<form method=post action=/session><input id=user name=user>
<input id=password name=password type=password><button>Enter</button></form>"""
CODE_FORM = "<form method=post action=/code><input id=code name=code></form>"
SIGNED_IN = "<a id=logout href=/bye>Leave</a>"
LOGIN = """
when = "input[type=password]"
fill = { "#user" = "user", "#password" = "password" }
submit = "button"
success = "#logout"
steps = [{ when = "#code", totp = { "#code" = "seed" } }]
"""


class Portal(ThreadingHTTPServer):
    """`pages` are open to all, and any other path needs a session."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.reset()

    def reset(self):
        self.pages, self.sessions, self.posts, self.paths, self.connections = {}, set(), [], [], 0
        self.password, self.form, self.code_form, self.wants_code = PASSWORD, FORM, CODE_FORM, False
        self.takes_code = lambda code: pyotp.TOTP(SEED).verify(code, valid_window=1)

    def verify_request(self, request, address):
        self.connections += 1
        return True


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        portal, path = self.server, urlsplit(self.path).path
        portal.paths.append(path)
        cookie = SimpleCookie(self.headers.get("Cookie", "")).get("sid")
        if page := portal.pages.get(path):
            self.answer(page(self) if callable(page) else page)
        elif path == "/login":
            self.answer(portal.form)
        elif cookie and cookie.value in portal.sessions:
            sent = " ".join(value for post in portal.posts for value in post.values())
            echo = f"<p>Sent {sent}</p><p>Cookie {cookie.value}</p>" if path == "/echo" else ""
            self.answer(f"{SIGNED_IN}<h1>Inside {path}</h1>{echo}")
        else:
            self.answer("", Location="/login")

    def do_POST(self):
        portal = self.server
        portal.posts.append(sent := dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode())))
        if self.path == "/session" and (sent.get("user"), sent.get("password")) != (USER, portal.password):
            return self.answer(f"<p>{sent.get('password')} is wrong</p>{portal.form}")
        if portal.wants_code and not (self.path == "/code" and portal.takes_code(sent.get("code", ""))):
            return self.answer(portal.code_form)
        portal.sessions.add(session := secrets.token_hex(12))
        return self.answer("", Location="/home", **{"Set-Cookie": f"sid={session}; HttpOnly; Path=/"})

    def answer(self, body, **headers):
        body, headers = body if isinstance(body, tuple) else (body, headers)
        self.send_response(303 if "Location" in headers else 200)
        kind = "text/javascript" if self.path.endswith(".js") else "text/html; charset=utf-8"
        for name, value in {"Content-Type": kind, "Cache-Control": "no-store", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


@contextmanager
def serving():
    with Portal() as portal:
        threading.Thread(target=portal.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield portal
        finally:
            portal.shutdown()


def browsing(project, origins, *lines, login=LOGIN, browser='timeout = "60s"', code=""):
    """The agent `support`, with a login for the first of the origins."""
    declared = "".join(f'{name[7:].lower()} = {{ env = "{name}" }}\n' for name in VARIABLES)
    more = f"[secrets]\n{declared}[browser]\norigins = {json.dumps(origins)}\n{browser}\n"
    more += f'[[browser.logins]]\norigin = "{origins[0]}"\n{login}' if login else ""
    agent(project, *lines, tools=(), code=code, more=more)
    project.config.write_text(project.config.read_text().replace("tools = []", 'tools = ["browser"]'))
    return project


@asynccontextmanager
async def opened(project, tenant=None):
    harness = project.load()
    browser = await Chromium.open(harness.config.browser, harness._kernel, tenant)
    try:
        yield browser
    finally:
        await browser.close()
        await harness.close()


def door_of(project, browser):
    """The door that this project's settings make, and the run that it records in."""
    harness = project.load()
    run = Run.start(harness._kernel, "support", "agent", Actor("ana"))
    return LoginPlan(harness.config.browser, Sources(project.root)).at(browser, run), run
