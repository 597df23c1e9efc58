"""Each example and template from start to end, with only its model changed, through every provider's SDK.

A script still decides what is answered. Each request goes to all the strict loopback servers, each of which gives that
answer in its own format, and the run goes on with the reply of the first. Which is first differs from test to test.
"""

import asyncio
import json
import re
import runpy
import shlex
import shutil
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from zlib import crc32

import pytest

from checkrein.cli.setup import FIRST_STEPS
from checkrein.core.money import FREE
from checkrein.files.code import Sources
from checkrein.models.hosted import HostedModel
from checkrein.models.hosted.translate import wire_name
from checkrein.models.scripted import Script, ScriptModel, check_line, read_script

from support.agents import call, calls, final
from support.browsing import Site
from support.projects import ROOT, answer, says
from support.providers import KINDS, Answer, Provider
from support.served import output_limit
from support.teams import git, opinion, planned, rated, task, writes

pytestmark = pytest.mark.databases("sqlite")
THINKING = 3000
"""The tokens that a reasoning model needs for one answer."""
PRICE = "price = { input = 3, output = 15 }"
"""Only a provider's own address has a list price."""
PIECES = says({"pieces": [{"title": "Start", "minutes": 30}, {"title": "Finish", "minutes": 30}]})
GREET = "def greet(name):\n    return f\"Hello, {name or 'stranger'}!\"\n"


@pytest.fixture
def first(request):
    return list(KINDS)[crc32(request.node.name.encode()) % len(KINDS)]


@pytest.fixture
def hosted(project, monkeypatch, first):
    """Puts hosted models in the place of the project's own. They answer as the script does."""
    send, close = HostedModel.send, HostedModel.close

    @contextmanager
    def serving(script):
        scripted = ScriptModel(script if callable(script) else Script(map(check_line, script)), 1024, FREE)
        one_at_a_time = {}

        async def send_to_all(model, prompt):
            said = await scripted.send(replace(prompt, on_text=None))
            reply = Answer(said.text, [(wire_name(one.tool), json.loads(one.args)) for one in said.calls], said.stop)
            async with one_at_a_time.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
                for server in servers:
                    server.queue(reply)
                own = await send(model, prompt)
                for other in others:
                    assert gist(await send(other, replace(prompt, on_text=None))) == gist(own) == gist(said)
            return own

        async def close_all(model):
            for one in (model, *others):
                await close(one)

        with ExitStack() as stack:
            servers = [stack.enter_context(Provider(kind)) for kind in dict.fromkeys([first, *KINDS])]
            others = [HostedModel("main", server.config(), None) for server in servers[1:]]
            settings = [f'use = "{servers[0].use}"', f'base_url = "{servers[0].url}"', PRICE]
            settings += ["context_tokens = 32768"] * (first == "ollama")
            text = re.sub(r"(?m)^use = .*", "\n".join(settings), project.config.read_text())
            project.config.write_text(re.sub(r"(?m)^main = .*", f"main = {{ {', '.join(settings)} }}", text))
            monkeypatch.setattr(HostedModel, "send", send_to_all)
            monkeypatch.setattr(HostedModel, "close", close_all)
            yield
        assert [server.refused for server in servers] == [[]] * len(KINDS)
        assert len({len(server.requests) for server in servers}) == 1
        assert min(map(output_limit, servers[0].requests)) >= THINKING

    return serving


def gist(reply):
    return reply.text, [(one.tool, json.loads(one.args)) for one in reply.calls], reply.stop


def example(project, name):
    ignore = shutil.ignore_patterns(".checkrein", "*.db*", "__pycache__", ".*_cache")
    shutil.copytree(ROOT / "examples" / name, project.root, ignore=ignore, dirs_exist_ok=True)


def commit(project):
    git(project, "init", "--quiet", "--initial-branch", "main")
    git(project, "add", "--all")
    git(project, "commit", "--quiet", "--message", "Start")


def to_the_end(project, command):
    """With a yes to everything that waits."""
    result = project.cli(*shlex.split(command), "--json").one
    while result["status"] == "waiting":
        result = project.cli("approve", result["approvals"][0], "--resume", "--json").one
    return result["status"], result["reason"]


def move_site(project, old, new):
    project.config.write_text(project.config.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("template", "lines", "status"),
    [
        ("decision", [says(answer())], "done"),
        ("capability", [PIECES], "suggested"),
        ("agent", [calls(call("count_stock", item="pears")), final("12 pears.")], "done"),
    ],
)
def test_a_small_template(project, hosted, template, lines, status):
    project.cli("init", template)
    with hosted(lines):
        ended, reason = to_the_end(project, FIRST_STEPS[template])
        assert ended == status, reason


def test_the_browser_template(project, hosted):
    project.cli("init", "browser")
    pages = {f"/{page.name}": page.read_text() for page in (project.root / "site").iterdir()}
    with Site(pages | {"/": pages["/index.html"]}) as site, hosted(Sources(project.root).function("script.py:browse")):
        move_site(project, "http://127.0.0.1:8000", site.origin)
        ended, reason = to_the_end(project, FIRST_STEPS["browser"])
        assert ended == "done", reason


def test_the_team_template(project, hosted):
    project.cli("init", "team")
    council = [line for chair in ("security", "feasibility", "impact", "cost") for line in opinion(chair)]
    with hosted([*rated("complex"), *council, *planned(task("a")), *writes("engineer", "src/greeting.py", GREET)]):
        commit(project)
        ended, reason = to_the_end(project, FIRST_STEPS["team"])
        assert ended == "done", reason


@pytest.mark.parametrize(
    ("name", "script", "command", "status"),
    [
        ("infra", [says(answer())], "decide infra requests/1-scale-staging.json", "done"),
        ("make-room", [PIECES], "suggest split task.json", "suggested"),
        ("support", "script.py:tour", 'run tour "My teapot came broken."', "done"),
        ("support", "clerk.py:reply", 'run support "I am ana@example.com, postcode 1011. Where is order 7?"', "done"),
    ],
)
def test_a_small_example(project, hosted, name, script, command, status):
    example(project, name)
    project.write("task.json", {"id": 7, "title": "Clear out the garage", "minutes": 240})
    with hosted(Sources(project.root).function(script) if isinstance(script, str) else script):
        ended, reason = to_the_end(project, command)
        assert ended == status, reason


def test_the_news_example(project, hosted, monkeypatch):
    example(project, "news")
    newsroom = runpy.run_path(str(project.root / "newsroom.py"))
    monkeypatch.setenv("NEWS_USER", newsroom["USER"])
    monkeypatch.setenv("NEWS_PASSWORD", newsroom["PASSWORD"])
    with newsroom["Newsroom"](0) as site, hosted(Sources(project.root).function("script.py:browse")):
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        move_site(project, "8400. ", "8400\n")  # The script takes a full stop as part of the address.
        move_site(project, "http://127.0.0.1:8400", site.origin)
        ended, reason = to_the_end(project, 'run reader "Upvote the highest story that I have not voted for."')
        site.shutdown()
        assert ended == "done", reason


def test_the_team_example(project, hosted):
    example(project, "team")
    with hosted(read_script(project.root, "script.jsonl")):
        commit(project)
        ended, reason = to_the_end(project, 'run product "Add discount codes."')
        assert ended == "done", reason
