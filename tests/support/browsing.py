"""A site of fixed pages on loopback, and a model that picks references out of the pages that it is sent.

with Site({"/": "<button>Save</button>"}) as site:
    model = Surfer(go_to(site.url("/")), click("Save"))
    result = await browse(project, site, model).run("web", "Save it.", actor=ANA)
    assert "Clicked" in model.results[-1]
"""

import asyncio
import json
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from textwrap import dedent
from urllib.parse import parse_qsl, urlsplit

from checkrein import Harness
from checkrein.files.config import read_config

from support.projects import ANA

CONTROL = re.compile(r'\[([a-z][a-z2-9]{3}) ([a-z]+)(?: ("(?:[^"\\]|\\.)*"))?')
_CUT = re.compile(r'read_more\(result="([\d.]+)", offset=(\d+)\) goes on\.\]$')


@dataclass
class Request:
    method: str
    path: str
    fields: dict
    """From the query and from a posted form."""
    headers: dict
    body: bytes


class Site:
    """A page is its markup, or `(status, headers, body)`, or a function from a Request to either."""

    def __init__(self, pages=None):
        self.pages, self.requests = dict(pages or {}), []
        site = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def answer(self):
                address, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
                form = body.decode() if "urlencoded" in self.headers.get("Content-Type", "") else ""
                fields = dict(parse_qsl(f"{address.query}&{form}"))
                site.requests.append(request := Request(self.command, address.path, fields, dict(self.headers), body))
                page = site.pages.get(address.path, (404, {}, "No such page."))
                page = page(request) if callable(page) else page
                status, headers, text = (200, {}, "<!doctype html>" + page) if isinstance(page, str) else page
                data = text.encode() if isinstance(text, str) else text
                self.send_response(status)
                usual = {"Content-Type": "text/html; charset=utf-8", "Content-Length": len(data)}
                for name, value in (usual | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST = do_PUT = do_DELETE = answer

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # A browser may hang up at any time.
        self.origin = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def url(self, path="/"):
        return self.origin + path

    @property
    def posts(self):
        return [request for request in self.requests if request.method == "POST"]


def controls(text):
    """Each as (ref, role, name)."""
    return [(ref, role, json.loads(name or '""')) for ref, role, name in CONTROL.findall(text)]


def ref_of(text, name=None, role=None, row=""):
    """The first control with this name and role on a line that holds `row`, or None."""
    found = (control for line in text.split("\n") if row in line for control in controls(line))
    return next((ref for ref, its_role, its in found if name in (None, its) and role in (None, its_role)), None)


def step(tool, **args):
    return {"calls": [{"tool": tool, "args": args}]}


def go_to(url):
    return step("go_to", url=url)


def on(tool, name=None, role=None, row="", **args):
    """A step that finds its control in the last result. It gives None while the control is not in sight."""

    def pick(text):
        ref = ref_of(text, name, role, row)
        return ref and step(tool, ref=ref, **args)

    pick.sought = name, role, row
    return pick


def click(name=None, role=None, row="", **args):
    return on("click", name, role, row, **args)


def type_in(name, text, **args):
    return on("type", name, text=text, **args)


class Surfer:
    """A model that takes its steps in order, and then says that it is done.

    A step is a script line, an answer as text, or a function from the last result to either. Where the function
    gives None, the model reads on in a page that was cut. One Surfer serves one run, across restarts.
    """

    def __init__(self, *steps):
        self.steps, self.prompts, self.results = list(steps), [], []

    def __call__(self, prompt):
        self.prompts.append(prompt)
        last_said = max((n for n, message in enumerate(prompt.messages) if message.role == "model"), default=0)
        self.results += [message.text for message in prompt.messages[last_said:] if message.role == "tool"]
        if not self.steps:
            return "All done."
        text = self.results[-1] if self.results else ""
        if (line := self.steps[0](text) if callable(self.steps[0]) else self.steps[0]) is None:
            cut = _CUT.search(text)
            assert cut, f"{getattr(self.steps[0], 'sought', 'What the step needs')} is not in:\n{text}"
            return step("read_more", result=cut[1], offset=int(cut[2]))
        del self.steps[0]
        return line

    @property
    def sent(self):
        """All the text that it was ever sent."""
        return "\n".join(dict.fromkeys(message.text for prompt in self.prompts for message in prompt.messages))


async def told(project, site, steps, **more):
    """Make each step, and look for its words in its result. A step is followed by the words."""
    model = Surfer(*(made for made, *_ in steps))
    result = await browse(project, site, model, **more).run("web", "Try it all.", actor=ANA)
    assert result.status == "done", result.reason
    for (_, *expected), text in zip(steps, model.results, strict=True):
        for words in expected:
            assert words in text, (words, text)
    return model


def rule(when='request.method != "GET"', then="human_review", on="browser.request", id="changes"):
    return f"[[rules]]\nid = '{id}'\non = '{on}'\nwhen = '{when}'\nthen = '{then}'\nreason = 'Rule {id}.'\n"


def quota(amount, limit, then="human_review", on="browser.request", id="sums"):
    terms = f"amount = '{amount}'\nlimit = {limit}\nwindow = '1d'\nthen = '{then}'"
    return f"[[quotas]]\nid = '{id}'\non = '{on}'\n{terms}\n"


async def next_approval(harness, running):
    """Of a run that is still going on."""
    while not (waiting := await harness.approvals()):
        assert not running.done(), running.result()
        await asyncio.sleep(0.05)
    return waiting[0]


def browse(project, site, model, *, settings="", flow="", browser="", more=""):
    """A harness whose agent `web` has the browser, fenced to the site. The rest is more TOML for each table."""
    project.script()
    flow = flow if "limits" in flow else f"limits = {{ steps = 100, tool_calls = 200 }}\n{dedent(flow)}"
    project.config.write_text(
        f'[models.main]\nuse = "scripted:script.jsonl"\n{dedent(settings)}\n'
        f'[agents.web]\nmodel = "main"\ninstructions = "Use the site."\ntools = ["browser"]\n{dedent(flow)}\n'
        f'[browser]\norigins = ["{site.origin}"]\n{dedent(browser)}\n{dedent(more)}'
    )
    return load(project, model)


def load(project, model, **options):
    """The project as a new process would load it, with this model in place of `main`."""
    config = read_config(project.config)
    main = config.models["main"].model_copy(update={"use": model})
    return Harness(config.model_copy(update={"models": config.models | {"main": main}}), **options)
