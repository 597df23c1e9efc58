"""What rules are told about the paths that a call would change: where each is, and whether git could bring it back."""

import glob
import os
import tempfile
from collections.abc import Container, Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Any

from checkrein.files.git import GitError, Status, status, top_of
from checkrein.shell.file_changes import ACTIONS, ANY_DEPTH, Change

Facts = dict[str, Any]
Looked = dict[str, list[Facts]]
"""For each change, by its `key`, the facts of the paths that it stands for. Those that are false are left out."""
MOST_PATHS = 300
"""For one glob or one `git add`. A glob with more matches is judged by the folder that it searches."""
_FLAGS = ("known", "exists", "folder", "inside", "temporary", "tracked", "changed", "untracked", "ignored", "new")
_PROPERTIES = {"path": {"type": "string"}, "action": {"type": "string", "enum": list(ACTIONS)}}
FILES = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": _PROPERTIES | {flag: {"type": "boolean"} for flag in _FLAGS},
        "additionalProperties": False,
    },
}
_FALSE = dict.fromkeys(_FLAGS, False)
_NEED_GIT = ("delete", "restore", "stage")


def key(change: Change) -> str:
    return f"{change.action} {change.path}"


def for_rules(changes: Iterable[Change], looked: Looked) -> list[Facts]:
    """A path that was not looked at is not `known`."""
    return [
        _FALSE | {"action": change.action} | facts
        for change in changes
        for facts in looked.get(key(change), [{"path": change.path}])
    ]


def look_at(changes: Iterable[Change], root: Path, folder: str = "", made: Container[str] = ()) -> Looked:
    """`root` is the project, with its links followed. `made` has the paths that the agent has made itself."""
    placed = [change for change in dict.fromkeys(changes) if not set(change.path) & set("$`{\0")]
    return _Survey(root, root / folder, made).look_at(placed) if placed else {}


class _Survey:
    """One look at a project's files, which asks git once for each repository."""

    def __init__(self, root: Path, start: Path, made: Container[str]) -> None:
        self._root, self._start, self._made = root, start, made
        self._asked: dict[Path, Path | None] = {}
        """The paths that git is asked about, each with the top of its working tree."""
        self._statuses: dict[Path, Status | None] = {}

    def look_at(self, changes: list[Change]) -> Looked:
        places = {change: list(self._places(change)) for change in changes}
        self._asked = {
            path: top_of(path if path == self._root or change.action != "delete" else path.parent)
            for change, found in places.items()
            for path, _ in found
            if path.is_relative_to(self._root) and (change.action == "restore" or os.path.lexists(path))
            if change.action in _NEED_GIT or (change.action == "overwrite" and not path.is_dir())
        }
        looked: Looked = {}
        for change, found in places.items():
            looked[key(change)] = facts = [self._facts(path, name) for path, name in found]
            if change.action == "stage":
                facts += islice((one for path, _ in found if path.is_dir() for one in self._staged(path)), MOST_PATHS)
        # What the line moves to a path is there by the time that the path is deleted.
        moved = {one["path"] for change in changes if change.action == "overwrite" for one in looked[key(change)]}
        for change in changes if any(change.action == "move" for change in changes) else ():
            for one in looked[key(change)] if change.action == "delete" else ():
                if any(f"{path}/".startswith(f"{one['path']}/") for path in moved):
                    one |= {"exists": True, "untracked": True, "new": False}
        return looked

    def _places(self, change: Change) -> Iterator[tuple[Path, str]]:
        """Each path that a change stands for, with the name that `find` looks for under it."""
        given, found, name = change.path.partition(ANY_DEPTH)
        whole = os.path.join(glob.escape(str(self._start)), os.path.expanduser(given or "/" * bool(found)))
        literal = os.path.join(self._start, os.path.expanduser(given or "/" * bool(found)))
        matches = list(islice(glob.iglob(whole), MOST_PATHS + 1)) if glob.has_magic(given) else []
        if len(matches) > MOST_PATHS or (not matches and glob.has_magic(given) and change.action == "restore"):
            # Git expands a glob itself, at any depth.
            while glob.has_magic(os.path.basename(literal)) or not os.path.isdir(literal):
                literal, name = os.path.dirname(literal), name or os.path.basename(literal)
            matches = []
        for path in matches or [literal]:
            above, last = os.path.split(path)
            follows = last in ("", ".", "..") or change.action in ("overwrite", "edit")
            yield Path(os.path.realpath(path) if follows else os.path.join(os.path.realpath(above), last)), name

    def _shown(self, path: Path) -> str:
        return str(path.relative_to(self._root) if path.is_relative_to(self._root) else path)

    def _facts(self, path: Path, name: str) -> Facts:
        shown, inside = self._shown(path), path.is_relative_to(self._root)
        scratch = any(top in path.parents or (name and top == path) for top in _temporary_folders())
        facts = {
            "known": True,
            "exists": os.path.lexists(path),
            "folder": not name and path.is_dir() and not path.is_symlink(),
            "inside": inside,
            "temporary": scratch and not inside and not self._holds_work(path, name),
            "new": not name and self._is_made(path),
        }
        if path in self._asked:
            facts |= self._by_git(path, name)
        return {"path": shown + ANY_DEPTH + name if name else shown} | {flag: True for flag in facts if facts[flag]}

    def _holds_work(self, path: Path, name: str) -> bool:
        """A project or a home can lie in a temporary folder too, and then what lies beside it is not scratch."""
        home = Path(os.path.realpath(os.path.expanduser("~")))
        firsts = [top / path.relative_to(top).parts[0] for top in _temporary_folders() if top in path.parents]
        return any(
            any(map(place.is_relative_to, firsts))
            or (place.is_relative_to(path) and any(fnmatchcase(part, name) for part in place.relative_to(path).parts))
            for place in (self._root, home)
        )

    def _by_git(self, path: Path, name: str) -> dict[str, bool]:
        if (top := self._asked[path]) is None:
            return {"untracked": os.path.lexists(path)}
        if (found := self._status(top)) is None:
            return {"known": False}
        prefix = "" if path == top else f"{path.relative_to(top)}/"

        def listed(files: list[str]) -> Iterator[str]:
            for file in files:
                if f"{file}/".startswith(prefix):
                    if not name or any(fnmatchcase(part, name) for part in file[len(prefix) :].split("/")):
                        yield file
                elif file.endswith("/") and prefix.startswith(file):
                    yield file

        return {flag: any(listed(files)) for flag, files in found._asdict().items()}

    def _is_made(self, path: Path) -> bool:
        shown = Path(self._shown(path))
        return any(str(above) in self._made for above in (shown, *shown.parents))

    def _staged(self, folder: Path) -> Iterator[Facts]:
        """The new files that `git add` would take from a folder, nearest first."""
        if (top := self._asked.get(folder)) is None or (found := self._status(top)) is None:
            return
        for file in sorted(found.untracked, key=lambda file: file.count("/")):
            if (path := top / file).is_relative_to(folder):
                yield {"path": self._shown(path), "known": True, "exists": True, "inside": True, "untracked": True}

    def _status(self, top: Path) -> Status | None:
        if top not in self._statuses:
            paths = [str(path.relative_to(top)) for path, its_top in self._asked.items() if its_top == top]
            try:
                self._statuses[top] = status(top, paths if len(paths) <= MOST_PATHS else ["."])
            except GitError:
                self._statuses[top] = None
        return self._statuses[top]


def _temporary_folders() -> set[Path]:
    return {Path(os.path.realpath(folder)) for folder in ("/tmp", "/var/tmp", tempfile.gettempdir())}
