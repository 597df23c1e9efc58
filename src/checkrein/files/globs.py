"""Globs over a project's files: `*`, `?`, `[ab]`, `{a,b}`, `**` for any depth, and `!` in front to leave out.

A folder's name stands for all that is in it. Letter case does not count, so `*.md` finds `POST.MD`.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from hashlib import file_digest, sha256
from pathlib import Path

UNSEARCHED = frozenset(
    {".git", ".checkrein", ".venv", "node_modules", "__pycache__", ".hypothesis"}
    | {".mypy_cache", ".pytest_cache", ".ruff_cache"}
)
"""Folders that no wildcard goes into. A glob that names one before its first wildcard does."""

_TOKEN = re.compile(r"\*\*/|\*\*|\*|\?|\[!?[^\]/]+\]|\{[^{}]*,[^{}]*\}|.", re.DOTALL)
_PLAIN = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_SMALL = 65536


def _clean(glob: str) -> str:
    return posixpath.normpath(glob.strip().replace("\\", "/"))


def _regex(glob: str) -> str:
    return "".join(map(_translate, _TOKEN.findall(glob)))


def _translate(token: str) -> str:
    if token in _PLAIN:
        return _PLAIN[token]
    if len(token) == 1:
        return re.escape(token)
    if token[0] == "{":
        return f"(?:{'|'.join(_regex(option.strip()) for option in token[1:-1].split(','))})"
    inside = re.escape(token[1:-1].removeprefix("!")).replace("\\-", "-")
    return f"[^/{inside}]" if token[1] == "!" else f"[{inside}]"


def _compile(globs: Iterable[str]) -> re.Pattern[str]:
    parts = [".*" if glob == "." else _regex(glob) + ("" if _is_wild(glob) else "(?:/.*)?") for glob in globs]
    return re.compile("|".join(parts) or "(?!)", re.IGNORECASE | re.DOTALL)


def _is_wild(glob: str) -> bool:
    return any(token in _PLAIN or len(token) > 1 for token in _TOKEN.findall(glob))


class Globs:
    """A list of glob patterns, which matches paths and finds a project's files."""

    def __init__(self, globs: Sequence[str]) -> None:
        self._wanted = [_clean(glob) for glob in globs if not glob.startswith("!")]
        self._take = _compile(self._wanted)
        self._leave = _compile(_clean(glob[1:]) for glob in globs if glob.startswith("!"))

    def matches(self, path: str) -> bool:
        return self._take.fullmatch(path) is not None and self._leave.fullmatch(path) is None

    def files(self, root: Path) -> list[str]:
        """Sorted paths relative to the root, broken links among them. A folder that cannot be read raises OSError."""
        found: set[str] = set()
        for glob in self._wanted:
            parts = glob.split("/")
            fixed = next((index for index, part in enumerate(parts) if _is_wild(part)), len(parts))
            start = "/".join(parts[:fixed])
            if os.path.isdir(root / start):
                deep = fixed == len(parts) or "**" in glob or "{" in glob
                prefix = "" if start in ("", ".") else f"{start}/"
                found.update(_walk(str(root), prefix, -1 if deep else len(parts) - fixed, ()))
            elif fixed == len(parts) and os.path.lexists(root / start):
                found.add(start)
        return sorted(filter(self.matches, found))


def _walk(root: str, prefix: str, depth: int, above: tuple[tuple[int, int], ...]) -> Iterator[str]:
    status = os.stat(folder := os.path.join(root, prefix))
    # Links to folders are followed, but not round in a circle.
    if (identity := (status.st_dev, status.st_ino)) in above:
        return
    with os.scandir(folder) as scan:
        entries = list(scan)
    for entry in entries:
        if not entry.is_dir():
            yield prefix + entry.name
        elif depth != 1 and entry.name not in UNSEARCHED:
            yield from _walk(root, f"{prefix}{entry.name}/", depth - 1, (*above, identity))


def digests(root: Path, paths: Iterable[str]) -> dict[str, str]:
    """The SHA-256 of each file's bytes. One that cannot be read gets the cause instead."""
    base = f"{root}/"
    return {path: _digest(path if path.startswith("/") else base + path) for path in paths}


def _digest(path: str) -> str:
    try:
        # Without O_NONBLOCK, a named pipe would hang the open.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            digest = sha256(first := os.read(descriptor, _SMALL))
            if len(first) == _SMALL and os.path.isfile(path):
                with open(descriptor, "rb", closefd=False) as rest:
                    file_digest(rest, lambda: digest)
            return digest.hexdigest()
        finally:
            os.close(descriptor)
    except OSError as error:
        return f"unreadable: {error.strerror}"
