"""Reading and writing the workspace's text files."""

import difflib
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from checkrein.config.tools import ToolError
from checkrein.sandbox import Sandbox

LARGEST = 4 * 2**20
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


def is_crlf(text: str) -> bool:
    return text.count("\r\n") * 2 > text.count("\n")


def with_crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")


def split_lines(text: str) -> list[str]:
    """Only a line feed ends a line, as editors and compilers count them."""
    return _plain(text).removesuffix("\n").split("\n")


def lines_of(path: Path, name: str) -> list[str]:
    return split_lines(contents(path, name))


def numbered(lines: list[str], first: int) -> str:
    return "\n".join(f"{number}\t{line}" for number, line in enumerate(lines, first))


def read(sandbox: Sandbox, name: str, args: dict[str, Any]) -> str:
    """A whole file is given exactly as it is, so that it can be quoted. A range has its lines numbered."""
    if (path := sandbox.locate(name)).is_dir():
        shown = (entry for entry in path.iterdir() if not sandbox.why_unseen(str(Path(name, entry.name))))
        return "\n".join(sorted(entry.name + "/" * entry.is_dir() for entry in shown)) or "[The folder is empty.]"
    if "from_line" not in args and "to_line" not in args:
        return _plain(contents(path, name))
    lines = lines_of(path, name)
    first, last = int(args.get("from_line", 1)), min(int(args.get("to_line", len(lines))), len(lines))
    if first > last:
        raise ToolError(f"that range is empty; {name} has {len(lines)} lines")
    rest = f"\n[The file has {len(lines)} lines.]" * (last < len(lines))
    return numbered(lines[first - 1 : last], first) + rest


def overwritten(path: Path, name: str, new: str) -> tuple[str, str]:
    """The file's text now, and after a `write_file`. What cannot be shown as it is, is named in brackets."""
    if path.exists() and not path.is_file():
        raise ToolError(f"{name} is not a file")
    with suppress(ToolError):
        text = contents(path, name)
        # The model was shown plain text, and the file stays as its owner saves it.
        new = with_crlf(new) if is_crlf(text) else new
        return text, f"{_BOM}{new.removeprefix(_BOM)}" if text.startswith(_BOM) else new
    if not path.exists():
        return "", new
    if (size := path.stat().st_size) > LARGEST:
        return f"[All {size:,} bytes of the file, which is too large to show.]\n", new
    return f"[It is not UTF-8, so some bytes are escaped.]\n{path.read_bytes().decode(errors='backslashreplace')}", new


def store(path: Path, data: bytes) -> None:
    """All or nothing, and never through a hard link to some other file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
        (draft := Path(folder, "draft")).write_bytes(data)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)


def diff(name: str, before: str, after: str) -> str:
    """Only a line feed ends a line. A byte order mark and CRLF line ends are left out only where they stay."""
    if before.startswith(_BOM) and after.startswith(_BOM):
        before, after = before[1:], after[1:]
    if "\r\n" in before and all(text.count("\r\n") == text.count("\n") for text in (before, after)):
        before, after = (text.replace("\r\n", "\n") for text in (before, after))
    text = "\n".join(
        difflib.unified_diff(_diff_lines(before), _diff_lines(after), f"a/{name}", f"b/{name}", lineterm="")
    )
    return text if len(text) <= LONGEST_DIFF else f"{text[:LONGEST_DIFF]}\n[The rest is in the call's arguments.]"


def _diff_lines(text: str) -> list[str]:
    *lines, unended = text.split("\n")
    return [*lines, f"{unended}\n\\ No newline at end of file"] if unended else lines
