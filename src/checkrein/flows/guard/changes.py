"""What a session did to the working tree, as its snapshots show, and what someone else did in between."""

import os
import re
from collections.abc import Iterator
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from checkrein.core.events import Acted, Returned, Started, Stopped, Told
from checkrein.core.state import State
from checkrein.files.git import GitError
from checkrein.files.snapshots import Differences, Snapshots, Version
from checkrein.flows.guard.events import SessionStarted, Snapshot
from checkrein.flows.guard.flow import recorded_call
from checkrein.kernel.kernel import Kernel
from checkrein.shell import read_line
from checkrein.shell.read_only import only_reads

UNDO = "undo of files"
LAST_CALL_SECONDS = 600
"""With no stop after the last call, what changed later than this after it was not that call's doing."""
_ONLY_READS = re.compile(
    r"(?i)(read|grep|glob|ls$|list|search|web|google|todo|ask|view|task(get|list|create|update)).*"
)


def snapshots_of(kernel: Kernel, repository: str | None) -> Snapshots:
    """`repository` is set where one policy guards many."""
    name = sha256(os.fsencode(repository)).hexdigest()[:16] if repository else "project"
    return Snapshots(kernel.folder.resolve() / "snapshots" / name, Path(repository or kernel.config.root).resolve())


def take(snapshots: Snapshots | None, *, thorough: bool = False) -> Snapshot:
    """A failure is recorded and stops nothing: the rules have allowed the call, and only the way back is missing."""
    try:
        return Snapshot(tree=snapshots.take(thorough=thorough)) if snapshots else Snapshot()
    except (GitError, OSError) as error:
        return Snapshot(no_snapshot=str(error))


def may_change_files(call: dict[str, Any]) -> bool:
    if call["tool"] == "shell":
        return not only_reads(read_line(call["args"]["command"]))
    return not _ONLY_READS.fullmatch(call["tool"])


def made_in(state: State) -> set[str]:
    """The paths that did not exist until one of the session's calls wrote them. Each event is read once."""
    made, seen = state.derived.get(made_in) or (set(), 0)
    for event in state.events[seen:]:
        if isinstance(event, Returned) and event.outcome == "passed":
            looked = (call := recorded_call(state, event.proposal)).get("looked", {})
            written = [one for key, found in looked.items() if key.startswith(("overwrite", "edit")) for one in found]
            if any(key.startswith("move") for key in looked):
                # What is moved is older than the session, and so is what then holds it.
                made -= {str(above) for one in written for above in (one["path"], *Path(one["path"]).parents)}
            elif "tree" in call:
                made |= {one["path"] for one in written if not one.get("exists")}
    state.derived[made_in] = made, len(state.events)
    assert isinstance(made, set)
    return made


class _Mark(NamedTuple):
    """A snapshot, and who could change files from then until the next."""

    tree: str
    at: str
    call: int
    """The number of the latest call."""
    paths: frozenset[str] | None = frozenset()
    """The files that the session could change, or None for any."""
    undo: bool = False


class Plan(NamedTuple):
    """The net change of a session's files, which an undo would reverse."""

    files: Differences
    """Each file as it was, and as it is."""
    edited: list[str]
    """Those of them that someone else has changed since."""


def _marks(state: State) -> Iterator[_Mark]:
    """Calls overlap, so each that has been let through may still be at work until the agent stops."""
    paths: frozenset[str] | None = frozenset()
    number = 0
    for event in state.events:
        if isinstance(event, Returned) and event.proposal.isdigit():
            call, number = recorded_call(state, event.proposal), int(event.proposal)
            if call and event.outcome in ("passed", "prompted") and may_change_files(call):
                paths = paths | set(call["paths"]) if paths is not None and "paths" in call else None
            if "tree" in call:
                yield _Mark(call["tree"], event.at, number, paths)
        elif isinstance(event, Acted) and event.tool == UNDO and isinstance(event.value, dict):
            yield _Mark(event.value["before"], event.at, number, None, undo=True)
            yield _Mark(event.value["after"], event.at, number, paths := frozenset())
        elif isinstance(event, Started | Stopped | Told) and (tree := event.view(Snapshot).tree):
            yield _Mark(tree, event.at, number, paths := frozenset())


def plan(state: State, snapshots: Snapshots, *, since: int = 0, now: str | None = None) -> Plan | None:
    """From just before the call `since` until `now`, a fresh snapshot. None if the snapshots are not there.

    Without `now` it goes as far as the last snapshot, and leaves undos aside.
    """
    marks = [mark for mark in _marks(state) if mark.call >= since]
    if not marks or not all(snapshots.has(mark.tree) for mark in marks):
        return None
    steps = snapshots.compare([*(mark.tree for mark in marks), now or marks[-1].tree])
    files: Differences = {}
    edited: set[str] = set()
    for mark, step in zip(marks, steps, strict=True):
        for path, (old, new) in step.items() if now or not mark.undo else ():
            own = mark.paths is None or path in mark.paths
            if own and mark is marks[-1]:
                own = _changed_at(snapshots.root / path) < _seconds(mark.at) + LAST_CALL_SECONDS
            if own or path in files:
                files[path] = (files[path][0] if path in files else old, new)
                edited |= set() if own else {path}
    began = _seconds(state.started.at)
    # A file that was ignored or too large seems to be new when it no longer is.
    files = {
        path: (old, new)
        for path, (old, new) in sorted(files.items())
        if old != new and not (now and old is None and 0 < _changed_at(snapshots.root / path) < began - 1)
    }
    return Plan(files, sorted(edited & files.keys()))


def repository_of(state: State) -> str | None:
    return state.started.view(SessionStarted).repository


def how_changed(old: Version | None, new: Version | None) -> str:
    return "added" if old is None else "deleted" if new is None else "changed"


def _changed_at(path: Path) -> float:
    return path.lstat().st_ctime if os.path.lexists(path) else 0


def _seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()
