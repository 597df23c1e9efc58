"""Splits the diff of a team's delivery into its files, for the run's page."""

import re
from typing import NamedTuple

from checkrein.audit.record_types import AuditRecord

_FILE = re.compile(r"^diff --git ", re.MULTILINE)
_PLUMBING = ("index ", "--- ", "+++ ")


class FileDiff(NamedTuple):
    """One file's part of a diff."""

    name: str
    lines: list[str]


def delivered_diff(record: AuditRecord) -> list[FileDiff]:
    """Of the latest delivery, which covers the earlier ones."""
    stored = (event["content"] or {} for event in reversed(record["events"]) if event["kind"] == "acted")
    diff = next((content["diff"] for content in stored if "diff" in content), "") if record["flow"] == "team" else ""
    return [_file(part) for part in _FILE.split(diff)[1:]]


def _file(part: str) -> FileDiff:
    head, mark, hunks = part.removesuffix("\n").partition("\n@@")
    names, *facts = head.split("\n")
    name = names.rpartition(' "b/' if names.endswith('"') else " b/")[2].removesuffix('"')
    return FileDiff(
        name, [*(fact for fact in facts if not fact.startswith(_PLUMBING)), *(mark + hunks).split("\n")[1:]]
    )
