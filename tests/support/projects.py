"""Small projects on disk, and the command line run against them."""

import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from checkrein import Actor, Harness

ROOT = Path(__file__).parents[2]
ANA, BO, CY = Actor("ana"), Actor("bo"), Actor("cy")

REQUEST_SCHEMA = {
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "environment": {"enum": ["staging", "production"]},
        "what": {"type": "string"},
        "amount": {"type": "number"},
    },
    "required": ["id", "environment", "what"],
    "additionalProperties": False,
}
PRODUCTION_RULE = """
[[rules]]
id = "production"
on = "infra"
when = 'input.environment == "production"'
then = "human_review"
reason = "Production needs a person."
"""


def request(id="r1", environment="staging", what="restart the cache", **more):
    return {"id": id, "environment": environment, "what": what, **more}


def answer(action="auto_approve", **changes):
    return {"risk": "low", "confidence": 0.9, "recommended_action": action, "reason": "It is routine.", **changes}


def says(value, **more):
    """A script line whose text is this value as JSON."""
    return {"text": json.dumps(value), **more}


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def one(self):
        [line] = self.lines
        return line


class Project:
    def __init__(self, root):
        self.root = Path(root)
        self.config = self.root / "checkrein.toml"
        self.database = self.root / ".checkrein" / "journal.db"

    def write(self, name, content):
        """Text is dedented, and anything else is written as JSON."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(content) if isinstance(content, str) else json.dumps(content))
        return path

    def script(self, *lines, name="script.jsonl"):
        self.write(name, "".join(json.dumps(line) + "\n" for line in lines))

    def decision(self, *lines, use="scripted:script.jsonl", model="", flow="", more=PRODUCTION_RULE):
        """The decision `infra`. `model` and `flow` are more TOML for those tables, and `more` follows them."""
        self.script(*lines or [says(answer())])
        self.write("request.schema.json", REQUEST_SCHEMA)
        self.config.write_text(
            f'[models.main]\nuse = "{use}"\n{dedent(model)}\n'
            '[decisions.infra]\nmodel = "main"\ninstructions = "Triage this."\ninput = "request.schema.json"\n'
            f"{dedent(flow)}\n{dedent(more)}"
        )
        return self

    def load(self, **options):
        return Harness.load(self.config, **options)

    @asynccontextmanager
    async def open(self, **options):
        harness = self.load(**options)
        try:
            yield harness
        finally:
            await harness.close()

    def start(self, *words, env=None):
        """The command line as a process of its own, not yet waited for."""
        return subprocess.Popen(
            [sys.executable, "-m", "checkrein", *map(str, words)],
            cwd=self.root,
            env=os.environ | (env or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def process(self, *words, stdin="", env=None):
        process = self.start(*words, env=env)
        out, err = process.communicate(stdin, timeout=300)
        return Ran(process.returncode, out, err)

    def cli(self, *words, stdin=None):
        """The command line in this process, which is far quicker. Not for async tests."""
        from contextlib import chdir

        from typer.testing import CliRunner

        from checkrein.cli.app import build_app

        with chdir(self.root):
            result = CliRunner().invoke(
                build_app(*map(str, words[:1])), list(map(str, words)), input=stdin, catch_exceptions=False
            )
        return Ran(result.exit_code, result.stdout, result.stderr)
