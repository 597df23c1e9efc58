"""Printing. Text from users and models stays text: no control character reaches the terminal."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import typer

from checkrein.core.errors import CheckreinError

_CONTROLS = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {
    "green": "auto_approve done suggested undone ok passed approved verified",
    "yellow": "request_more_info human_review waiting needs_info running interrupted note skipped unchecked",
    "red": "reject rejected unverified limit stuck refused expired off cancelled failed broken problem damaged",
}
_STYLES = {word: colour for colour, words in _COLOURS.items() for word in words.split()}


class OutputError(CheckreinError):
    """Standard output is closed or full."""


class Styled(NamedTuple):
    """A card's value with one colour throughout, or none, whatever word it starts with."""

    text: str
    tone: str | None = None


Rows = Iterator[tuple[str, object]]


def dollars(cost: str | None) -> str:
    return "unknown" if cost is None else f"${cost}"


def paragraph(label: str, text: str) -> Rows:
    """Further lines stay in the column of values, where none can pass for a row of the card."""
    for place, line in enumerate(text.strip("\r\n").split("\n")):
        yield "" if place else label, Styled(line.removesuffix("\r").expandtabs(4) or " ")


def one_line(text: str, widest: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= widest else f"{line[: widest - 1]}…"


def safe(value: object) -> str:
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


class Screen:
    """A command's output. Results go to standard output, as text or JSON; progress and errors to standard error."""

    def __init__(self, as_json: bool, config: Path | None, out: TextIO | None = None, *, user: bool = False) -> None:
        self.as_json = as_json
        self._out = out or sys.stdout
        self._suffix = " --user" * user if config is None else f" --config {shlex.quote(str(config))}"
        self._progress = False
        terminal = os.environ.get("FORCE_COLOR") or (self._out.isatty() and os.environ.get("TERM") != "dumb")
        self._styled = bool(terminal) and not os.environ.get("NO_COLOR")
        if hasattr(self._out, "reconfigure"):
            self._out.reconfigure(errors="backslashreplace")

    def command(self, words: str) -> str:
        """A command that works from where this one was typed."""
        return f"checkrein {words}{self._suffix}"

    def json(self, value: Any) -> None:
        self.raw(json.dumps(value.to_json() if hasattr(value, "to_json") else value) + "\n")

    def raw(self, text: str) -> None:
        self.progress("")
        try:
            self._out.write(text)
            self._out.flush()
        except OSError as error:
            # What is left in the buffer would fail again when the process ends.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._out.fileno())
            raise OutputError(f"the results cannot be written: {error.strerror}") from error

    def _paint(self, text: str, style: str | None) -> str:
        """`style` is `bold`, `dim`, a colour, or a status that has one."""
        if not (self._styled and text and style):
            return text
        if style in ("bold", "dim"):
            return typer.style(text, bold=style == "bold" or None, dim=style == "dim" or None)
        colour = style if style in _COLOURS else _STYLES.get(style)
        return typer.style(text, fg=colour) if colour else text

    def line(self, text: str = "", style: str | None = None) -> None:
        self.raw(self._paint(safe(text), style) + "\n")

    def detail(self, label: str, value: object) -> None:
        self.line(f"      {label}: {safe(value)}", "dim")

    def card(self, title: str, rows: Iterable[tuple[str, object]]) -> None:
        """A heading over labelled values. Empty ones are left out."""
        self.line(title, "bold")
        for label, value in rows:
            if isinstance(value, Styled):
                text = self._paint(safe(value.text), value.tone)
            elif text := safe(value):
                # A model's own "passed" is not coloured like a verdict.
                word = "" if label in ("", "output") else text.split(" ")[0]
                text = self._paint(word, _STYLES.get(word)) + text[len(word) :]
            else:
                continue
            self.raw(f"{self._paint(f'  {label:<11} ', 'dim')}{text}\n")
        self.line()

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
        """Aligned columns that are never cut or folded, so that an id can be copied or piped."""
        from rich.cells import cell_len

        if not (cells := [[safe(cell) for cell in row] for row in rows]):
            return self.line(empty)
        widths = [max(map(cell_len, column)) for column in zip(headings, *cells, strict=True)]
        for row in (headings, *cells):
            painted = (
                self._paint(cell, "dim" if row is headings else _STYLES.get(cell)) + " " * (width - cell_len(cell))
                for cell, width in zip(row, widths, strict=True)
            )
            self.raw("  ".join(painted).rstrip() + "\n")
        return None

    def progress(self, text: str) -> None:
        """One line on a terminal, which the next output replaces."""
        if (text or self._progress) and sys.stderr.isatty():
            # A line that wraps could not be replaced.
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            print(f"\r\x1b[K{safe(text)[: width - 1]}", end="", file=sys.stderr, flush=True)
            self._progress = bool(text)

    def fileno(self) -> int:
        """Standard output itself, for a command that speaks a protocol on it."""
        return self._out.fileno()

    def error(self, message: str) -> None:
        self.progress("")
        print("\n".join(map(safe, message.split("\n"))), file=sys.stderr, flush=True)
