"""Searches the workspace's files by name, by text or by regular expression, leaving out what git ignores."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any

import regex
from pathspec import GitIgnoreSpec

from checkrein.config.tools import ToolError
from checkrein.files.globs import UNSEARCHED, Globs
from checkrein.sandbox import Sandbox
from checkrein.tools.workspace.text_files import lines_of

MOST_FOUND = 500
MOST_SECONDS = 20
LONGEST_LINE = 2000
MOST_REPEATS = 100_000
"""Of a pattern's counts multiplied together, since compiling unrolls them."""
IgnoreRules = list[tuple[str, GitIgnoreSpec]]
"""Each `.gitignore` with its folder, from the top down."""


def search(sandbox: Sandbox, name: str, args: dict[str, Any]) -> str:
    sought, glob = _sought(args), args.get("glob")
    wanted = Globs([glob if "/" in glob else f"**/{glob}"]) if glob else None
    if not sandbox.locate(name).exists():
        raise ToolError(f"there is no file or folder {name}")
    hits = files = (file for file in _files(sandbox, name) if wanted is None or wanted.matches(file))
    if sought:
        deadline, context = time.monotonic() + MOST_SECONDS, int(args.get("context", 0))
        hits = (hit for file in files for hit in _hits(sandbox, file, sought, context, deadline))
    found = list(islice(hits, MOST_FOUND + 1))
    found[MOST_FOUND:] = ["[There are more; narrow the search.]"] * (len(found) > MOST_FOUND)
    return "\n".join(found).removeprefix("--\n") or "[Nothing was found.]"


def _sought(args: dict[str, Any]) -> "regex.Pattern[str] | None":
    text, pattern = args.get("text"), args.get("pattern")
    if text and pattern:
        raise ToolError("give text or pattern, not both")
    if not pattern:
        return regex.compile(regex.escape(text), regex.IGNORECASE | regex.FULLCASE) if text else None
    if prod(max(int(count), 1) for count in regex.findall(r"\{\s*(\d+)", pattern)) > MOST_REPEATS:
        raise ToolError("the pattern's counts in braces are too large; use + or *")
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ToolError(f"the pattern is not a regular expression: {error}") from None


def _files(sandbox: Sandbox, name: str) -> Iterator[str]:
    """An ignored folder that is asked for by name is searched whole."""
    if not sandbox.locate(name).is_dir():
        yield name
        return
    prefix, rules = "" if name == "." else f"{name}/", IgnoreRules()
    for above in reversed(Path(name).parents):
        rules += _rules_in(sandbox, f"{above}/".removeprefix("./"))
    stack = [(prefix, [] if _is_ignored(prefix, rules) else rules)]
    while stack:
        folder, rules = stack.pop()
        rules, below = rules + _rules_in(sandbox, folder), []
        with suppress(OSError):
            for entry in sorted(os.scandir(sandbox.locate(folder)), key=lambda entry: entry.name):
                path = folder + entry.name + "/" * entry.is_dir()
                if entry.name in UNSEARCHED or _is_ignored(path, rules) or sandbox.why_unseen(sandbox.resolve(path)):
                    continue
                if not entry.is_dir():
                    yield path
                elif not entry.is_symlink():
                    below.append((path, rules))
        stack += reversed(below)


def _rules_in(sandbox: Sandbox, folder: str) -> IgnoreRules:
    if not sandbox.why_unseen(file := sandbox.resolve(f"{folder}.gitignore")):
        with suppress(ToolError, OSError):
            lines = filter(_is_a_rule, lines_of(sandbox.locate(file), file))
            return [(folder, GitIgnoreSpec.from_lines(lines))]
    return []


def _is_a_rule(line: str) -> bool:
    """Git passes over a line that it cannot read."""
    with suppress(ValueError, re.error):
        return bool(GitIgnoreSpec.from_lines([line]))
    return False


def _is_ignored(path: str, rules: IgnoreRules) -> bool:
    verdicts = (spec.check_file(path.removeprefix(folder)).include for folder, spec in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _hits(sandbox: Sandbox, name: str, sought: "regex.Pattern[str]", context: int, deadline: float) -> Iterator[str]:
    """As grep writes them: `:` after the number of a line that matches, and `-` after that of one beside it."""
    try:
        lines = lines_of(sandbox.locate(sandbox.resolve(name)), name)
    except (ToolError, OSError):
        return
    try:
        found = {n for n, line in enumerate(lines) if sought.search(line, timeout=max(deadline - time.monotonic(), 0))}
    except TimeoutError:
        raise ToolError(f"the search took over {MOST_SECONDS} seconds; use a simpler pattern, or a path") from None
    shown = {near for n in found for near in range(max(n - context, 0), min(n + context + 1, len(lines)))}
    for n in sorted(shown):
        if context and n - 1 not in shown:
            yield "--"
        # A line is not cut, since half a secret would get past the scrub.
        mark, line = ":" if n in found else "-", lines[n] if len(lines[n]) < LONGEST_LINE else "[a long line]"
        yield f"{name}{mark}{n + 1}{mark} {line}"
