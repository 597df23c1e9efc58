"""Applies the replacements of an `edit_file` call, and shows the nearest text where one misses."""

from collections import defaultdict
from collections.abc import Mapping
from difflib import get_close_matches
from heapq import nlargest
from itertools import pairwise
from typing import Any

from checkrein.config.tools import ToolError
from checkrein.tools.workspace.text_files import LARGEST, is_crlf, numbered, split_lines, with_crlf

MOST_SHOWN = 60
_ONE_EDIT = ("old", "new", "all")
_ANCHORS, _COMPARED = 3, 200
"""How many lines of a piece are looked for inexactly, and how many characters of each."""


def edits_of(args: Mapping[str, Any]) -> list[dict[str, Any]]:
    single = {name: args[name] for name in _ONE_EDIT if name in args}
    return [*[single] * ("old" in single or "new" in single), *args.get("edits", ())]


def one_at_a_time(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    """What rules see of a call: each edit as if it were a call of its own, so that several hide nothing."""
    args, run = values["args"], values["run"]
    if "edits" in (trusted := run.get("trusted_args", {})):
        run = run | {"trusted_args": trusted | dict.fromkeys(_ONE_EDIT, trusted["edits"])}
    return [{**values, "run": run, "args": {"path": args["path"], **edit}} for edit in edits_of(args) or [{}]]


def edited(text: str, name: str, args: Mapping[str, Any]) -> str:
    """Each edit works on the result of the one before. If one cannot be made, none is."""
    edits = edits_of(args)
    if not edits or any("old" not in edit or "new" not in edit for edit in edits):
        raise ToolError("give old and new, or a list of them in edits")
    for number, edit in enumerate(edits, 1):
        try:
            text = _replaced(text, name, edit)
        except ToolError as error:
            raise ToolError(
                f"nothing was changed, since edit {number} failed: " * (len(edits) > 1) + str(error)
            ) from None
    return text


def _replaced(text: str, name: str, edit: Mapping[str, Any]) -> str:
    old, new = edit["old"], edit["new"]
    if with_crlf(old) in text and (is_crlf(text) or old not in text):
        old, new = with_crlf(old), with_crlf(new)
    if not (count := text.count(old)):
        raise ToolError(f"{name} does not hold that text; {_nearest(split_lines(text), split_lines(old))}")
    if count > 1 and not edit.get("all"):
        lines = ", ".join(map(str, _starts(text, old)))
        raise ToolError(f"{name} holds that text {count} times, first at lines {lines}; give more of it, or set all")
    if len(text) + count * (len(new) - len(old)) > LARGEST:
        raise ToolError(f"{name} would grow past {LARGEST // 2**20} MB")
    return text.replace(old, new)


def _starts(text: str, piece: str) -> list[int]:
    """The lines of its first few occurrences."""
    found, at = list[int](), text.find(piece)
    while at >= 0 and len(found) < 5:
        found.append(text.count("\n", 0, at) + 1)
        at = text.find(piece, at + len(piece))
    return found


def _nearest(lines: list[str], piece: list[str]) -> str:
    """Each line of the piece votes for where the piece would start, so the work grows only with the file."""
    places: defaultdict[str, list[int]] = defaultdict(list)
    for index, line in enumerate(lines):
        places[_gist(line)].append(index)
    wanted = {offset: gist for offset, line in enumerate(piece[:MOST_SHOWN]) if (gist := _gist(line))}
    missing = sorted((offset for offset in wanted if wanted[offset] not in places), key=lambda n: -len(wanted[n]))
    for offset in missing[:_ANCHORS]:
        wanted[offset] = _closest(wanted[offset], list(places))
    votes: defaultdict[int, float] = defaultdict(float)
    for offset, gist in wanted.items():
        for index in places.get(gist, ()) if gist else ():
            votes[max(index - offset, 0)] += len(gist) / len(places[gist])
    if not votes:
        return "nothing in it is close, so read it again"
    start = max(votes, key=votes.__getitem__)
    return f"the nearest is:\n{numbered(lines[start : start + min(len(piece), MOST_SHOWN)], start + 1)}"


def _closest(gist: str, gists: list[str]) -> str:
    """Only the lines that share most of its pairs of characters are compared in full."""
    pairs = set(pairwise(gist))
    likely = nlargest(50, gists, key=lambda other: len(pairs.intersection(pairwise(other))))
    return next(iter(get_close_matches(gist, likely, 1, cutoff=0.5)), "")


def _gist(line: str) -> str:
    return "".join(line.split())[:_COMPARED]
