"""Each host's side of a hook: what it sends, and how it takes the answer."""

import json
import re
import shutil
import subprocess
from typing import NamedTuple

from checkrein.cli.setup import TEMPLATES
from checkrein.hosts.hook import Hooks

from support.projects import ANA

HOSTS = ("claude", "codex", "cursor", "gemini")
EVENTS = {
    "claude": ("SessionStart", "PreToolUse", "Stop"),
    "codex": ("SessionStart", "PreToolUse", "Stop"),
    "cursor": ("sessionStart", "preToolUse", "stop"),
    "gemini": ("SessionStart", "BeforeTool", "AfterAgent"),
}
SHELL = {"claude": "Bash", "codex": "Bash", "cursor": "Shell", "gemini": "run_shell_command"}


def git(folder, *words):
    who = ["-c", "user.name=Ana", "-c", "user.email=ana@example.com"]
    return subprocess.run(["git", *who, *words], cwd=folder, check=True, capture_output=True, text=True).stdout


def sample_project(project):
    """A repository under the starter policy, with a file of each kind that the packs tell apart."""
    shutil.copy(TEMPLATES / "guard" / "checkrein.toml", project.config)
    project.write(".gitignore", "dist/\ndata/\n.env\n*.db\n")
    for name in ("src/app.py", "src/draft.py", ".env.example"):
        project.write(name, "first\n")
    git(project.root, "init", "-q")
    git(project.root, "add", "-A")
    git(project.root, "commit", "-qm", "Start")
    for name in ("src/draft.py", "notes.txt", "dist/assets/app.js", "data/rows.csv", ".env", "dev.db", "a.pyc"):
        project.write(name, "second\n")


class Heard(NamedTuple):
    decision: str
    reason: str

    @property
    def approval(self):
        return re.search(r"checkrein approve (\w+-\d+)", self.reason)[1]


def hear(answer):
    if answer.code:
        assert (answer.code, answer.stdout) == (2, "")
        return Heard("deny", answer.stderr)
    match json.loads(answer.stdout or "{}"):
        case {"hookSpecificOutput": {"hookEventName": "PreToolUse", **said}}:
            assert said["permissionDecision"] != "allow"
            return Heard(said["permissionDecision"], said["permissionDecisionReason"])
        case {"permission": "deny" | "ask" as decision, "agent_message": reason}:
            return Heard(decision, reason)
        case {"decision": _, "reason": reason} | {"followup_message": reason}:
            return Heard("deny", reason)
        case said:
            return Heard("pass", said.get("systemMessage", answer.stderr))


class Host:
    def __init__(self, project, name, session="s1", policy=None):
        self.project, self.name, self.session = project, name, session
        self.hooks = Hooks(policy or project.config)

    def payload(self, event, **fields):
        root = str(self.project.root)
        common = {"session_id": self.session, "cwd": root}
        if self.name == "cursor":
            common = {"conversation_id": self.session, "generation_id": "g", "cursor_version": "3.0", "cwd": ""}
            common["workspace_roots"] = [root]
        return json.dumps(common | {"hook_event_name": event} | fields).encode()

    async def raw(self, payload, hook=None):
        return await self.hooks.answer(hook or self.name, payload, cwd="/", actor=ANA)

    async def send(self, event, hook=None, **fields):
        return hear(await self.raw(self.payload(event, **fields), hook))

    async def start(self):
        return await self.send(EVENTS[self.name][0])

    async def tool(self, name, args, **fields):
        return await self.send(EVENTS[self.name][1], tool_name=name, tool_input=args, **fields)

    async def shell(self, line, **fields):
        return await self.tool(SHELL[self.name], {"command": line}, **fields)

    async def stop(self, count=0, **fields):
        again = {"loop_count": count} if self.name == "cursor" else {"stop_hook_active": count > 0}
        return await self.send(EVENTS[self.name][2], **again, **fields)
