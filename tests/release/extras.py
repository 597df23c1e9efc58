"""Part of `make wheel`: installs one extra at a time into a clean environment, and does that extra's main job there.

Its argument is a wheel or a git URL. The models are loopback servers in this process.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from docs.manual import blocks

from support.projects import ROOT
from support.providers import Answer, Provider

BLOCKS = {block.title: block.text for block in reversed(list(blocks(ROOT / "docs/integrations.md")))}
PRICE = "price = { input = 1, output = 10 }\n"
INVARIANT = """[[invariants]]\nid = "held"\non = "infra"\nwhen = 'input.environment == "production"'\n"""
ROUTINE = {"risk": "low", "confidence": 1, "recommended_action": "auto_approve", "reason": "Routine."}
FRAMEWORKS = {
    "pydantic-ai": ("openai", ["pydantic-ai-slim[openai]"]),
    "langchain": ("openai-chat", ["langchain-openai", "langgraph-checkpoint-sqlite"]),
    "openai-agents": ("openai", []),
}
"""For each, the protocol that the manual's program speaks, and the framework's own packages that it imports."""
QUIET = {
    **dict.fromkeys(("OPENAI_API_KEY", "GOOGLE_API_KEY"), "made-up"),
    **dict.fromkeys(("OPENAI_AGENTS_DISABLE_TRACING", "PYDANTIC_AI_NO_VERSION_CHECK", "DO_NOT_TRACK"), "1"),
    "NO_GCE_CHECK": "true",
    "LANGSMITH_TRACING": "false",
}


class Installed:
    """An environment with one extra, and an empty folder to work in."""

    def __init__(self, folder, source, extra, *more):
        self.root, self._bin, uv = folder / extra, folder / f"{extra}-env/bin", Path(sys.executable).with_name("uv")
        self.env = QUIET | {"PATH": os.environ["PATH"], "HOME": str(folder)}
        self.root.mkdir()
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, self._bin.parent], check=True)
        wanted = [f"checkrein[{extra}] @ {source}", *more]
        subprocess.run([uv, "pip", "install", "--quiet", "--python", self._bin / "python", *wanted], check=True)

    def run(self, line, exits=0):
        program, *words = line.split()
        ran = subprocess.run([self._bin / program, *words], cwd=self.root, env=self.env, capture_output=True, text=True)
        assert ran.returncode == exits, f"{line} exited {ran.returncode}:\n{ran.stdout}{ran.stderr}"
        return ran.stdout

    def edit_config(self, change):
        config = self.root / "checkrein.toml"
        config.write_text(change(config.read_text()))


def google(project):
    project.run("checkrein init")
    with Provider("google", Answer(json.dumps(ROUTINE))) as provider:
        model = f'use = "{provider.use}"\nbase_url = "{provider.url}"\n{PRICE}# '
        project.edit_config(lambda text: text.replace('use = "local:', model))
        assert json.loads(project.run("checkrein decide infra request.json --json", 3))["rules"] == ["production"]
    assert (len(provider.requests), provider.refused) == (1, [])


def prove(project):
    project.run("checkrein init")
    project.edit_config(lambda text: text + INVARIANT)
    project.run("checkrein policy prove")
    project.edit_config(lambda text: text + 'at_least = "reject"\n')
    project.run("checkrein policy prove", 1)


def integration(project, extra):
    (project.root / "checkrein.toml").write_text(f'{BLOCKS[None]}[models.main]\nuse = "openai:gpt-4.1"\n{PRICE}')
    (project.root / "agent.py").write_text(BLOCKS[f"with_{extra.replace('-', '_')}.py"])
    refund = Answer(calls=[("refund", {"order": 7, "amount": 90})])
    with Provider(FRAMEWORKS[extra][0], refund, Answer("Paid.")) as provider:
        project.env["OPENAI_BASE_URL"] = provider.url
        assert project.run("python agent.py") == ""
        project.run(f"checkrein approve {json.loads(project.run('checkrein approvals --json'))['id']} --as bo")
        assert project.run("python agent.py") == "Paid.\n"
    project.run("checkrein audit verify")


def main(source):
    with tempfile.TemporaryDirectory() as scratch:
        google(Installed(Path(scratch), source, "google"))
        prove(Installed(Path(scratch), source, "prove"))
        for extra, (_, packages) in FRAMEWORKS.items():
            integration(Installed(Path(scratch), source, extra, *packages), extra)
    print(f"The extras google, prove, {', '.join(FRAMEWORKS)} work from {source}")


if __name__ == "__main__":
    main(sys.argv[1])
