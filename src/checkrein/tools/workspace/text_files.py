"""Reading, searching and changing the workspace's text files."""

import difflib
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from checkrein.config.tools import ToolError
from checkrein.files.globs import UNSEARCHED, Globs
from checkrein.sandbox import Sandbox

LARGEST = 4 * 2**20
MOST_FOUND = 500
LONGEST_DIFF = 200_000
_BOM = "\ufeff"


def contents(path: Path, name: str) -> str:
    """With its line ends and byte order mark as they are."""
    if not path.is_file():
        raise ToolError(f"{name} is not a file" if path.exists() else f"there is no file {name}")
    if path.stat().st_size > LARGEST:
        raise ToolError(f"{name} is larger than {LARGEST // 2**20} MB; use a command on it")
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        raise ToolError(f"{name} is not UTF-8 text") from None


def _plain(text: str) -> str:
    return text.removeprefix(_BOM).replace("\r\n", "\n")


def _is_crlf(text: str) -> bool:
    return text.count("\r\n") * 2 > text.count("\n")


def _with_crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")


def read(sandbox: Sandbox, name: str, from_line: int) -> str:
    if (path := sandbox.area.root / name).is_dir():
        shown = (entry for entry in path.iterdir() if not sandbox.why_unseen(str(Path(name, entry.name))))
        return "\n".join(sorted(entry.name + "/" * entry.is_dir() for entry in shown)) or "[The folder is empty.]"
    return "\n".join(_plain(contents(path, name)).split("\n")[from_line - 1 :])


def search(sandbox: Sandbox, name: str, text: str, glob: str | None) -> str:
    files = _files(sandbox, name, Globs([glob if "/" in glob else f"**/{glob}"]) if glob else None)
    hits = (hit for file in files for hit in _lines(sandbox.area.root, file, text.casefold())) if text else files
    found = list(islice(hits, MOST_FOUND + 1))
    found[MOST_FOUND:] = ["[There are more; narrow the search.]"] * (len(found) > MOST_FOUND)
    return "\n".join(found) or "[Nothing was found.]"


def _files(sandbox: Sandbox, name: str, wanted: Globs | None) -> Iterator[str]:
    root = sandbox.area.root
    if not (root / name).is_dir():
        yield from [name] if (root / name).exists() else []
    for folder, folders, files in os.walk(root / name):
        folders[:] = sorted(set(folders) - UNSEARCHED)
        for file in (os.path.relpath(os.path.join(folder, file), root) for file in sorted(files)):
            if (wanted is None or wanted.matches(file)) and not sandbox.why_unseen(sandbox.resolve(file)):
                yield file


def _lines(root: Path, name: str, sought: str) -> Iterator[str]:
    with suppress(ToolError, OSError):
        if sought in (text := _plain(contents(root / name, name))).casefold():
            # A line is not cut, since half a secret would get past the scrub.
            lines = ((n, line) for n, line in enumerate(text.split("\n"), 1) if sought in line.casefold())
            yield from (f"{name}:{n}: {line if len(line) < 2000 else '[a long line]'}" for n, line in lines)


def changed(path: Path, name: str, args: dict[str, Any]) -> tuple[str, str]:
    """The file's text now, and after this `write_file` or `edit_file`."""
    if "content" in args:
        if path.exists() and not path.is_file():
            raise ToolError(f"{name} is not a file")
        with suppress(ToolError):
            text, new = contents(path, name), args["content"]
            # The model was shown plain text, and the file stays as its owner saves it.
            new = _with_crlf(new) if _is_crlf(text) else new
            return text, f"{_BOM}{new.removeprefix(_BOM)}" if text.startswith(_BOM) else new
        return "", args["content"]
    text, old, new = contents(path, name), args["old"], args["new"]
    if _with_crlf(old) in text and (_is_crlf(text) or old not in text):
        old, new = _with_crlf(old), _with_crlf(new)
    if not (count := text.count(old)):
        raise ToolError(f"{name} does not hold that text; read it, and copy the piece exactly")
    if count > 1 and not args.get("all"):
        raise ToolError(f"{name} holds that text {count} times; give more of it, or set all")
    if len(text) + count * (len(new) - len(old)) > LARGEST:
        raise ToolError(f"{name} would grow past {LARGEST // 2**20} MB")
    return text, text.replace(old, new)


def store(path: Path, data: bytes) -> None:
    """All or nothing, and never through a hard link to some other file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
        (draft := Path(folder, "draft")).write_bytes(data)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)


def diff(name: str, before: str, after: str) -> str:
    old, new = (_plain(text).splitlines() for text in (before, after))
    text = "\n".join(difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", lineterm=""))
    return text if len(text) <= LONGEST_DIFF else f"{text[:LONGEST_DIFF]}\n[The rest is in the call's arguments.]"
