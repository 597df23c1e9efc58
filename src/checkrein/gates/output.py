"""Finds the places and the messages in what a program printed."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from checkrein.core.findings import Finding
from checkrein.core.terminal_text import plain
from checkrein.files.globs import UNSEARCHED

MOST_LINES, LONGEST_LINE = 40, 1000
_DIAGNOSTIC = re.compile(r"([^:]+?)(?::(\d{1,9})(?::\d+)?[:\s]|\((\d{1,9}),\d+\):)\s*(\S.*)")
"""`file:3: message`, with a column or without, and TypeScript's `file(3,1): message`."""
_FRAME = re.compile(r"in \S+|\w*(?:Error|Exception)")
"""What follows the place in a line of pytest's traceback, which says nothing by itself."""
_ARROW = re.compile(r"--> ([^:]+):(\d{1,9}):\d+")
"""Ruff and rustc give the place on the line after the message."""
_FRAMES = (
    re.compile(r"^([^:]+):(\d{1,9})\b"),
    re.compile(r'File "([^"]+)", line (\d{1,9})'),
    re.compile(r"\((?:file://)?([^():]+):(\d{1,9})\b"),
    re.compile(r"[\s'](?:file://)?([^\s'():]+):(\d{1,9})\b"),
)


class OutputReader:
    """Cleans a program's output, and finds the files, lines and messages in it."""

    def __init__(self, root: Path, scrub: Callable[[str], str], seen_as: Path | None = None) -> None:
        """`seen_as` is where the program found the root, if a sandbox showed it elsewhere."""
        self.root, self._scrub, self._seen_as = root, scrub, seen_as or root
        self.project_file = cache(self._project_file)

    def clean(self, text: str) -> str:
        """Comes before any cut, since half a secret would get past the scrub."""
        return self._scrub(plain(self._scrub(text)))

    def tail(self, text: str) -> str:
        lines = text.rstrip().lstrip("\n").splitlines()
        cut = [f"[{len(lines) - MOST_LINES:,} earlier lines left out]"] * (len(lines) > MOST_LINES)
        return "\n".join(cut + [_short(line) for line in lines[-MOST_LINES:]])

    def lines(self, text: str) -> list[str]:
        return [_short(line.rstrip()) for line in text.splitlines()]

    def excerpt(self, text: str) -> str:
        """Some runners put the error before the stack and some after it, so both ends are kept."""
        lines, half = self.lines(text.strip("\n").rstrip()), MOST_LINES // 2
        if len(lines) > MOST_LINES:
            lines[half:-half] = [f"[{len(lines) - MOST_LINES:,} lines left out]"]
        return "\n".join(lines)

    def diagnostics(self, text: str) -> list[Finding]:
        """Each keeps the indented lines that explain it, as TypeScript's do."""
        found: list[Finding] = []
        previous, explaining = "", 0
        for whole in self.lines(text):
            line, room, explaining = whole.strip(), explaining, 0
            if (match := _ARROW.fullmatch(line)) and (file := self.project_file(match[1])):
                found.append(Finding(previous or line, file, int(match[2]) or None, "diagnostic"))
            elif (match := _DIAGNOSTIC.fullmatch(line)) and (file := self.project_file(match[1])):
                if not _FRAME.fullmatch(said := match[4].removeprefix("- ")):
                    found.append(Finding(said, file, int(match[2] or match[3]) or None, "diagnostic"))
                    explaining = MOST_LINES
            elif room and whole.startswith("  "):
                found[-1], explaining = replace(found[-1], message=f"{found[-1].message}\n{whole}"), room - 1
            previous = line
        return list(dict.fromkeys(found))

    def places(self, trace: str) -> Iterator[tuple[str, int | None]]:
        """The project's own frames in a stack trace."""
        for line in map(_short, map(str.strip, trace.splitlines())):
            for frame in _FRAMES:
                if (match := frame.search(line)) and (file := self.project_file(match[1])):
                    yield file, int(match[2]) or None

    def _project_file(self, name: str) -> str | None:
        """Only a file that exists is a place, which tells it from a time of day or a host and port."""
        if not os.path.isfile(path := self.root / name.removeprefix(f"{self._seen_as}/")):
            return None
        relative = Path(os.path.relpath(path.parent.resolve() / path.name, self.root.resolve()))
        return None if relative.parts[0] == ".." or UNSEARCHED.intersection(relative.parts) else str(relative)


def _short(line: str) -> str:
    return line if len(line) <= LONGEST_LINE else f"{line[:LONGEST_LINE]}..."
