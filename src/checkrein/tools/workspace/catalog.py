"""The workspace's tools, as the model and the rules see them."""

import glob
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from checkrein.config import SandboxConfig, ToolConfig
from checkrein.core.contracts import Contract
from checkrein.core.schemas import closed
from checkrein.files.path_facts import FILES, for_rules
from checkrein.shell import Command, read_line
from checkrein.shell.file_changes import Action, Change
from checkrein.tools.tool import Tool
from checkrein.tools.workspace.edits import one_at_a_time

WORKSPACE = "workspace"
LONGEST_LINE = 30_000
"""In characters, which stays under what the kernel allows for one argument."""
_TEXT = {"type": "string"}
_NO_NUL = {"type": "string", "minLength": 1, "pattern": "^[^\\u0000]*$"}
_PATH = _NO_NUL | {"maxLength": 4000, "description": "From the top of the workspace."}
PATH: dict[str, Any] = {"path": _TEXT, "files": FILES}
_LINE = {"type": "integer", "minimum": 1}
_PIECES, _ALL = {"old": _TEXT | {"minLength": 1}, "new": _TEXT}, {"all": {"type": "boolean"}}
_TEXTS = {"type": "array", "items": _TEXT}
_LISTS = ("args", "options", "operands", "redirects", "reads", "runs_output_of", "phrases", "piped_from")
_OF_A_COMMAND = {
    **dict.fromkeys(("program", "action", "name", "input"), _TEXT),
    **{flag: {"type": "boolean"} for flag in ("piped", "shown", "remote", "dry_run")},
    **dict.fromkeys(_LISTS, _TEXTS),
    "files": FILES,
}
COMMAND: dict[str, Any] = {"command": {"type": "object", "properties": _OF_A_COMMAND, "additionalProperties": False}}


def shows_commands(args: dict[str, Any], seen: dict[str, Any]) -> dict[str, Any]:
    """A line that runs nothing is still ruled on once."""
    commands = read_line(args["command"]).commands or [Command("", [])]
    looked = seen.get("looked", {})
    return {"command": [one.for_rules() | {"files": for_rules(one.changes, looked)} for one in commands]}


def changes_of(tool: str, args: dict[str, Any], paths: Sequence[str]) -> list[Change]:
    """What a call of one of these tools would do to which paths. `paths` are those of a file tool."""
    if tool == "shell":
        return read_line(args["command"]).changes
    action: Action = "delete" if args.get("delete") is True else "overwrite" if tool == "write_file" else "edit"
    return [Change(action, glob.escape(path)) for path in paths if tool in ("write_file", "edit_file")]


def _shows_path(tool: str, args: dict[str, Any], seen: dict[str, Any]) -> dict[str, Any]:
    path = seen.get("path", args.get("path", "."))
    return {"path": path, "files": for_rules(changes_of(tool, args, [path]), seen.get("looked", {}))}


def _tool(name: str, description: str, required: dict[str, Any], optional: dict[str, Any], **options: Any) -> Tool:
    schema = closed(required, optional)
    ruled: dict[str, Any] = {"variables": PATH, "shows": partial(_shows_path, name), "fixed": ("path",)}
    if name == "shell":
        ruled = {"variables": COMMAND, "shows": shows_commands, "each": "command"}
    if name == "edit_file":
        ruled |= {"variables": PATH | {"args": closed(required | _PIECES, _ALL)}, "split": one_at_a_time}
    settings = ToolConfig(floor="auto_approve", **options)
    return Tool(name, description, Contract(schema), settings, WORKSPACE, None, toolset=WORKSPACE, **ruled)


TOOLS = [
    _tool(
        "read_file",
        "Read a text file, or list a folder. With from_line or to_line, each line comes after its number and a tab.",
        {"path": _PATH},
        {"from_line": _LINE, "to_line": _LINE},
        read_only=True,
    ),
    _tool(
        "search_files",
        "Find lines by text or by pattern. With neither, list the files. What git ignores is left out.",
        {},
        {
            "text": _TEXT | {"description": "Plain text, in any letter case."},
            "pattern": _TEXT | {"maxLength": 1000, "description": "A regular expression. (?i) ignores case."},
            "context": {"type": "integer", "minimum": 0, "maximum": 50, "description": "Lines around each hit."},
            "path": _PATH,
            "glob": _NO_NUL | {"maxLength": 200, "description": "Such as *.py."},
        },
        read_only=True,
    ),
    _tool("write_file", "Make a file, or replace all of one.", {"path": _PATH, "content": _TEXT}, {}, idempotent=True),
    _tool(
        "edit_file",
        "Replace old with new in a file. It must occur just once, unless all is set. "
        "For several changes give edits instead: they are made in order, and all or none.",
        {"path": _PATH},
        _PIECES | _ALL | {"edits": {"type": "array", "items": closed(_PIECES, _ALL), "minItems": 1, "maxItems": 100}},
    ),
    _tool(
        "shell",
        "Run a bash line at the top of the workspace. There is no network, and only changed files outlast it.",
        {"command": _NO_NUL | {"maxLength": LONGEST_LINE}},
        {},
        # `sandbox.time` ends a command, and then its outcome is known.
        timeout=timedelta(days=1),
    ),
]


def tools_for(sandbox: SandboxConfig) -> list[Tool]:
    """Where commands can reach hosts, the model is told which, and their output counts as a stranger's."""
    if not sandbox.hosts:
        return TOOLS
    *others, shell = TOOLS
    description = shell.description.replace("There is no network", f"It can reach only {', '.join(sandbox.hosts)}")
    options = shell.options.model_copy(update={"untrusted": True})
    return [*others, replace(shell, description=description, options=options)]
