"""The hosts' tools, in the words of our own, so that one rule serves them all."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

LONGEST_NAME = 200
OUR_TOOLS = {
    "shell": ("Bash", "Shell", "PowerShell", "Monitor", "run_shell_command", "shell_command", "exec_command"),
    "read_file": ("Read", "NotebookRead", "read_many_files", "view_image"),
    "write_file": ("Write", "Delete"),
    "edit_file": ("Edit", "MultiEdit", "NotebookEdit", "StrReplace", "EditNotebook", "replace", "apply_patch"),
}
_TOOLS = {theirs: ours for ours, names in OUR_TOOLS.items() for theirs in (ours, *names)}
_PATHS = ("file_path", "path", "absolute_path", "notebook_path", "target_notebook", "paths", "include")
_FOLDERS = ("workdir", "working_directory", "dir_path", "directory", "cwd")
_ARGS = {"cmd": "command", "contents": "content", "old_string": "old", "new_string": "new", "replace_all": "all"}
_CHATTER = ("description", "instruction", "justification", "timeout")
"""A model words these anew each time, and then an approved call would never come again."""
_SEARCHES = ("Grep", "grep_search", "search_file_content", "grep_files")
_SEARCHED = ("glob", "include", "include_pattern")
_PATCHED = re.compile(r"^[^\S\n]*\*\*\* (Add File|Update File|Delete File|Move to):(.*)$", re.MULTILINE)


class ToolUse(NamedTuple):
    """A host's call, under the name of our own tool where there is one, with the files that it names."""

    tool: str
    args: dict[str, Any]
    paths: list[str]
    folder: str = ""


def translate(name: object, given: object, own: Mapping[str, str]) -> list[ToolUse]:
    """One use, or two for a search or a patch that makes and edits. `own` is the host's table. Raises ValueError."""
    if not isinstance(name, str) or not 0 < len(name) <= LONGEST_NAME:
        raise ValueError(f"tool_name must be text of at most {LONGEST_NAME} characters")
    if (tool := own.get(name) or _TOOLS.get(name)) is None:
        args = given if isinstance(given, dict) else {} if given is None else {"input": given}
        return [ToolUse(name, args, []), *([_search(args)] if name in _SEARCHES else [])]
    if not isinstance(given, dict):
        raise ValueError(f"the tool_input of {name} must be an object")
    dropped = (*_PATHS, *_FOLDERS, *_CHATTER)
    args = {_ARGS.get(key) or str(key): value for key, value in given.items() if key not in dropped}
    if tool == "shell" or name == "apply_patch":
        if not isinstance(command := args.get("command"), str):
            raise ValueError(f"the tool_input of {name} has no command, as text")
        folder = next((given[key] for key in _FOLDERS if isinstance(given.get(key), str) and given[key]), "")
        if tool == "shell":
            # Codex takes a patch in a shell line too, and applies it itself.
            patches = _patches(command, folder) if re.search(r"\bapply_?patch\s*(<<|['\"])", command) else []
            return [ToolUse(tool, args, [], folder), *patches]
        if not (patches := _patches(command, folder)):
            raise ValueError("the patch names no file")
        return patches
    named = [given[key] for key in _PATHS if key in given]
    paths = [path for value in named for path in (value if isinstance(value, list) else [value])]
    if not paths or not all(isinstance(path, str) and path for path in paths):
        raise ValueError(f"the tool_input of {name} names no file")
    return [ToolUse(tool, args | ({"delete": True} if name == "Delete" else {}), paths)]


def _search(args: dict[str, Any]) -> ToolUse:
    """A search shows what files hold, so it is a read too: of the place that it names, and of what its glob does."""
    texts = {key: value for key, value in args.items() if isinstance(value, str) and value}
    place = next((texts[key] for key in ("path", "dir_path") if key in texts), ".")
    globs = [one for key in _SEARCHED for one in re.split(r"[\s,{}]+", texts.get(key, "")) if one and one[0] != "!"]
    named = [f"{place}/{one.rpartition('**/')[2]}" for one in globs[:20]]
    return ToolUse("read_file", {"pattern": args.get("pattern")}, [place, *named])


def _patches(patch: str, folder: str) -> list[ToolUse]:
    paths: dict[str, list[str]] = {}
    for verb, path in _PATCHED.findall(patch):
        paths.setdefault("edit_file" if verb == "Update File" else "write_file", []).append(path.strip())
    return [ToolUse(tool, {"patch": patch}, named, folder) for tool, named in paths.items()]
