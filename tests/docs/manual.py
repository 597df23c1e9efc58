"""The manual's pages, and a reader who follows one from top to bottom. docs/contributing.md has the conventions."""

import ast
import asyncio
import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import chdir, redirect_stdout
from functools import cache
from io import StringIO
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import jsonschema_rs
import yaml
from markdown_it import MarkdownIt
from typer.main import get_command

from checkrein.cli.app import build_app
from checkrein.cli.setup import TEMPLATES
from checkrein.shell import read_line

from support.projects import ROOT, Project, Ran

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
TUTORIALS = sorted(ROOT.glob("docs/tutorial-*.md"))
SAMPLE = Path(__file__).with_name("project")
_LITTER = shutil.ignore_patterns(".checkrein", "__pycache__", "site", "*.db")


class Block(NamedTuple):
    line: int
    language: str
    runs: bool
    title: str | None
    text: str


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def blocks(page):
    found = []
    for token in tokens(page):
        if token.type == "fence":
            info = re.fullmatch(r'(\w+)( run)?(?: title="(.+)")?', token.info)
            assert info, f"{page.name}:{token.map[0] + 1}: a block starts with its language, then run or a title"
            found.append(Block(token.map[0] + 1, info[1], bool(info[2]), info[3], token.content))
    return found


def inline(page, *kinds):
    return [child for token in tokens(page) for child in token.children or () if child.type in kinds]


@cache
def schema():
    return jsonschema_rs.validator_for(json.loads((ROOT / "docs/checkrein.schema.json").read_text()))


@cache
def _program():
    return get_command(build_app())


def command_of(words):
    """The command that these words name, and the rest of them."""
    command, words = _program(), list(words)
    while words and not words[0].startswith("-") and hasattr(command, "commands"):
        assert words[0] in command.commands, f"there is no command {words[0]}"
        command = command.commands[words.pop(0)]
    return command, words


def check_make(words):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for word in words:
        assert "=" in word or word in targets, f"the Makefile has no target {word}"


class Reader:
    """Starts in the sample project or, for an example's page, in a copy of that example."""

    def __init__(self, page, folder):
        self.project = Project(folder / "project")
        example = page.parent.parent.name == "examples"
        shutil.copytree(page.parent if example else SAMPLE, self.project.root, ignore=_LITTER)
        for name in () if example else ("capability/tasks.py", "decision/request.json"):
            shutil.copy(TEMPLATES / name, self.project.root)
        self._names, self._grant = {"__name__": "example", "__file__": str(self.project.root / "example.py")}, None

    def follow_all(self, page):
        for block in blocks(page):
            try:
                self.follow(block)
            except Exception as error:
                error.add_note(f"in the block at {page.relative_to(ROOT)}:{block.line}")
                raise

    def follow(self, block):
        if block.title and block.title.startswith("acme/"):
            return  # Part of the package that tests/plugins installs.
        if block.title:
            self.project.write(block.title, block.text)
        with chdir(self.project.root):
            getattr(self, f"_{block.language}")(block)

    def _text(self, block):
        """Output, or a diagram."""

    def _nginx(self, block):
        """tests/console/test_behind_a_proxy.py runs nginx with it."""

    def _json(self, block):
        rest = block.text.strip()
        while rest:
            rest = rest[json.JSONDecoder().raw_decode(rest)[1] :].strip()

    def _yaml(self, block):
        assert yaml.safe_load(block.text)
        if block.title == "policy-cases.yaml":
            self._run("checkrein policy test")

    def _toml(self, block):
        merged = _laid_over(tomllib.loads(self.project.config.read_text()), tomllib.loads(block.text))
        self.project.config.write_text("".join(f"{key} = {_as_toml(value)}\n" for key, value in merged.items()))
        schema().validate(merged)
        # Temporal needs PostgreSQL. Loading connects to nothing, so this names a socket that is not there.
        shared = {"CHECKREIN_DB": f"postgresql:///journal?host={self.project.root}"} if "temporal" in merged else {}
        with patch.dict(os.environ, shared):
            self.project.load().close_sync()

    def _python(self, block):
        code = compile(block.text, f"line {block.line}", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        with redirect_stdout(StringIO()) as printed:
            if inspect.iscoroutine(started := eval(code, self._names)):
                asyncio.run(started)
        promised = re.findall(r"^ *print\(.*\)  # (.*)", block.text, re.MULTILINE)
        assert printed.getvalue().splitlines() == promised, f"it printed {printed.getvalue()!r}"

    def _sh(self, block):
        for command in read_line(block.text).commands:
            if command.program == "checkrein":
                leaf, rest = command_of(command.args)
                leaf.make_context(leaf.name, rest)
            elif command.program == "make":
                check_make(command.args)
        for line in block.text.splitlines() if block.runs else ():
            self._run(line)

    def _run(self, line):
        words = shlex.split(line, comments=True)
        if words[0] != "checkrein":
            assert words[0] in ("mkdir", "cd"), "a walk-through holds only checkrein, mkdir and cd"
            return
        if words[1] == "init":
            self.project = Project(self.project.root.with_name(f"{self.project.root.name}-next"))
            self.project.root.mkdir()
        words, saved = (words[:-2], words[-1]) if words[-2] == ">" else (words, None)
        ran = _as_promised(line, self._checkrein(words[1:]))
        if saved:
            self.project.write(saved, ran.out)
        if words[1] == "init":
            self._script_the_model()
        elif words[1] == "suggest":
            self._grant = re.search(r"checkrein accept (\S+)", ran.out + ran.err)[1]

    def _checkrein(self, words):
        # Building the parser anew would take most of each command's time.
        with patch("typer.testing._get_command", lambda _app: _program()):
            return self.project.cli(*map(self._filled, words))

    def _filled(self, word):
        if word == "ID":
            return self.project.cli("approvals", "--json").lines[0]["id"]
        if word == "RUN":
            return self.project.cli("runs", "--json").lines[-1]["run"]
        return self._grant if word == "GRANT" else word

    def _script_the_model(self):
        shutil.copy(SAMPLE / "script.jsonl", self.project.root)
        text = self.project.config.read_text()
        self.project.config.write_text(re.sub(r'"local:[^"]+"', '"scripted:script.jsonl"', text))


class TutorialReader(Reader):
    """Starts in an empty folder, runs every command as it is written, and compares what it prints with the page."""

    def __init__(self, folder):
        self.project, self._printed = Project(folder), ""

    def _python(self, block):
        assert block.title, "a tutorial's Python is a file, which a later command runs"

    def _yaml(self, block):
        with open("policy-cases.yaml", "a") as cases:
            cases.write(block.text)

    def _text(self, block):
        printed = iter(self._printed.splitlines())
        for line in block.text.splitlines():
            pattern = ".*".join(map(re.escape, line.split("…")))
            assert any(re.fullmatch(pattern, one) for one in printed), f"no {line!r} in:\n{self._printed}"

    def _sh(self, block):
        self._printed = ""
        super()._sh(block)

    def _run(self, line):
        program, *words = shlex.split(line, comments=True)
        if program == "cd":
            self.project = Project(self.project.root / words[0])
            return
        ran = _as_promised(line, self._checkrein(words) if program == "checkrein" else self._shell(line))
        self._printed += ran.out + ran.err

    def _shell(self, line):
        env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        ran = subprocess.run(line, shell=True, cwd=self.project.root, env=env, input="", capture_output=True, text=True)
        return Ran(ran.returncode, ran.stdout, ran.stderr)


def _as_promised(line, ran):
    assert ran.code == int((re.search(r"# exits (\d)", line) or "_0")[1]), f"{line}\n{ran.out}{ran.err}"
    return ran


def _laid_over(under, over):
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: _laid_over(under.get(key), value) for key, value in over.items()}
    if isinstance(under, list) and all(isinstance(one, dict) and "id" in one for one in under + over):
        return list({one["id"]: one for one in under + over}.values())
    return over


def _as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_as_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
