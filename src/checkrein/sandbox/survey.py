"""What a mount cannot keep as it is: a link, and a name that nothing has yet. A change to those is undone."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

RESERVED = (".git", "checkrein.toml", ".checkrein")
"""At any depth, since git and Checkrein obey the nearest."""
BYTECODE = "__pycache__"
UNSURVEYED = "node_modules"
_SETTLED = 50_000_000
"""Nanoseconds. A folder that changed just now could change again, and keep its time."""


class Found(NamedTuple):
    """The reserved names, links and bytecode folders that a survey found."""

    reserved: list[str]
    links: list[str]
    bytecode: list[str]


class Survey:
    """Walks a workspace for what a mount cannot protect, and remembers the folders that have not changed."""

    def __init__(self, root: Path, skip: list[str]) -> None:
        self._root, self._skip = f"{root}/", set(skip)
        self._folders: dict[str, tuple[tuple[int, int] | None, list[str], Found]] = {}

    def take(self) -> Found:
        """A folder is listed again only if it has changed."""
        found, folders, settled = Found([], [], []), [""], time.time_ns() - _SETTLED
        for folder in folders:
            with suppress(OSError):
                status = os.lstat(self._root + folder)
                stamp, known = (status.st_ino, status.st_ctime_ns), self._folders.get(folder)
                if known is None or known[0] != stamp:
                    trusted = stamp[1] < settled and stamp[1] % 10**9
                    known = self._folders[folder] = (stamp if trusted else None, *self._list(folder))
                folders += known[1]
                if any(known[2]):
                    for whole, part in zip(found, known[2], strict=True):
                        whole += part
        return found

    def _list(self, folder: str) -> tuple[list[str], Found]:
        below, found = [], Found([], [], [])
        _open_up(self._root + folder)
        with os.scandir(self._root + folder) as entries:
            for entry in entries:
                if entry.name.casefold() in RESERVED:
                    found.reserved.append(folder + entry.name)
                elif entry.is_symlink():
                    found.links.append(folder + entry.name)
                elif entry.is_dir() and entry.name != UNSURVEYED and (name := folder + entry.name) not in self._skip:
                    below.append(f"{name}/")
                    found.bytecode.extend([name] * (entry.name == BYTECODE))
        return below, found


def way_to(path: Path) -> Iterator[Path]:
    """Each link that is followed on the way, and then where it ends."""
    here, rest, left = Path("/"), list(path.absolute().parts), 40
    while rest:
        step = Path(os.path.normpath(here / rest.pop(0)))
        if left and os.path.islink(step):
            yield step
            rest, left = [*step.readlink().parts, *rest], left - 1
        else:
            here = step
    yield here


class Baseline:
    """The workspace as it was before a command."""

    def __init__(self, root: Path, survey: Survey, fixed: list[str], leads_out: Callable[[str], bool]) -> None:
        self._root, self._survey, self._leads_out = root, survey, leads_out
        self.found = survey.take()
        self.present: list[str] = []
        """What a mount can keep."""
        self.links: dict[str, str] = {}
        self._absent: list[str] = []
        ways = (way for name in self.found.reserved if os.path.islink(root / name) for way in way_to(root / name))
        led_to = (str(way.relative_to(root)) for way in ways if root in way.parents)
        for name in dict.fromkeys((*fixed, *self.found.reserved, *led_to)):
            if link := self._first_link(name):
                self.links[link] = os.readlink(root / link)
            else:
                (self.present if os.path.lexists(f"{root}/{name}") else self._absent).append(name)
        self._outward = {name: os.path.realpath(root / name) for name in self.found.links if leads_out(name)}

    def _first_link(self, name: str) -> str | None:
        parts = name.split("/")
        steps = ("/".join(parts[:count]) for count in range(1, len(parts) + 1))
        return next((step for step in steps if os.path.islink(f"{self._root}/{step}")), None)

    def restore(self, aside: Path) -> list[str]:
        """Returns the names that had changed. Nothing is deleted, since a person may have made it meanwhile."""
        root, now = self._root, self._survey.take()
        made = {*now.reserved} - {*self.found.reserved}
        # Gates and people read the workspace from outside, where such a link would show them anything.
        outward = (name for name in now.links if name not in self.links and self._leads_out(name))
        made |= {name for name in outward if self._outward.get(name) != os.path.realpath(root / name)}
        for name in self._absent:
            if (link := self._first_link(name)) or os.path.lexists(f"{root}/{name}"):
                made.add(link or name)
        lost = {name: to for name, to in self.links.items() if not _is_link(root / name, to)}
        if changed := sorted(made | lost.keys()):
            aside.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(dir=aside))
            for name in changed:
                if self._first_link(name) in (None, name) and os.path.lexists(root / name):
                    _open_up(str(root / name))
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(root / name, folder / name)
                if name in lost:
                    (root / name).symlink_to(lost[name])
        return changed


def _is_link(path: Path, to: str) -> bool:
    return os.path.islink(path) and os.readlink(path) == to


def _open_up(folder: str) -> None:
    """A command's `chmod` must not keep what it made from being found and moved."""
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK) and os.path.isdir(folder) and not os.path.islink(folder):
        with suppress(OSError):
            os.chmod(folder, os.stat(folder).st_mode | 0o700)
