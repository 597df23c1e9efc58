"""Snapshots of a working tree, in a git repository of their own. The user's repository is never written to."""

import fcntl
import os
import re
import shutil
import stat
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from checkrein.files.git import SECONDS, Git, GitError, borrowed, names, output_of, top_of

LARGEST_FILE = 20 * 2**20
MOST_FILES, MOST_BYTES = 100_000, 2**30
"""Of what one snapshot adds. The first adds the whole tree."""
NEVER_KEPT = (".checkrein", "node_modules", ".venv", "__pycache__")
_PACKED_FROM = 200
"""Files. One pack is far quicker to write than that many objects."""
_PAUSE_SECONDS = _PATIENCE = 600
_CONFIG = "[core]\nfsync = none\ncompression = 1\nprecomposeUnicode = false\n[gc]\npackRefs = false\nauto = 0\n"
_BYTE_FOR_BYTE = "* -text -filter -ident -working-tree-encoding -diff\n"
_DIFFERENCE = re.compile(rb"(\w+) (\w+)\n|:(\d+) (\d+) (\w+) (\w+) \w\0([^\0]*)\0")


class Version(NamedTuple):
    """What a file held: git's mode, and the id of its content."""

    mode: str
    blob: str


Differences = dict[str, tuple[Version | None, Version | None]]
"""For each path, its version before and after. None is no file."""


class Snapshots:
    """Takes, compares and restores snapshots of one folder. Each is named by the id of its git tree.

    Every method blocks, and raises GitError or OSError.
    """

    def __init__(self, store: Path, root: Path) -> None:
        self.root, self._store, self._git = root, store, Git(store, root)

    def take(self, *, thorough: bool = False) -> str:
        """No call waits for a `thorough` one. It has more time, and tries again at once after a failure."""
        with self._locked():
            failed = self._store / "failed"
            if not thorough and _age(failed) < _PAUSE_SECONDS:
                raise GitError(failed.read_text())
            try:
                tree = self._take(thorough)
            except GitError as error:
                # Trying again before every call would slow each of them, to no purpose.
                failed.write_text(str(error))
                (self._store / "index.lock").unlink(missing_ok=True)
                raise
            failed.unlink(missing_ok=True)
            (self._store / "refs" / tree).write_text(f"{tree}\n")
            return tree

    def _take(self, thorough: bool) -> str:
        git, last, seconds = self._git, self._store / "last", _PATIENCE if thorough else SECONDS
        if Path.home().resolve().is_relative_to(self.root):
            raise GitError("the folder is a whole home, and no project")
        scans = [
            git.start("diff-files", "-z", "--name-only"),
            git.start("ls-files", "-z", "--others", "--exclude-standard", *(f"--exclude={n}" for n in NEVER_KEPT)),
        ]
        paths = [path for scan in scans for path in names(output_of(scan)) if not path.endswith("/")]
        if (thorough or not last.exists()) and top_of(self.root) == self.root:
            # A file can be tracked though it is ignored.
            with suppress(GitError), borrowed(self.root) as theirs:
                paths += names(theirs.run("ls-files", "-z", "--cached", "--ignored", "--exclude-standard"))
        if len(paths) > MOST_FILES:
            raise GitError(f"the folder has more than {MOST_FILES:,} files that git does not ignore")
        sizes = {path: self._size(path) for path in paths}
        kept = {path: size for path, size in sizes.items() if size is not None}
        if sum(kept.values()) > MOST_BYTES:
            raise GitError(f"the folder has more than {MOST_BYTES // 2**30} GB that git does not ignore")
        if not paths and last.exists():
            return last.read_text()
        last.unlink(missing_ok=True)
        if gone := sizes.keys() - kept.keys():
            git.run("update-index", "--force-remove", "-z", "--stdin", given=_listed(gone))
        if kept:
            packed = ("-c", "core.bigFileThreshold=1") if len(kept) >= _PACKED_FROM else ()
            git.run(
                *packed,
                "update-index",
                "--add",
                "--remove",
                "--replace",
                "-z",
                "--stdin",
                given=_listed(kept),
                seconds=seconds,
            )
        last.write_text(tree := git.run("write-tree").decode().strip())
        return tree

    def _size(self, path: str) -> int | None:
        """None for what is not kept."""
        full = os.path.join(self.root, path)
        with suppress(OSError):
            found, above = os.lstat(full), os.path.dirname(full)
            readable = stat.S_ISLNK(found.st_mode) or (stat.S_ISREG(found.st_mode) and os.access(full, os.R_OK))
            if readable and found.st_size <= LARGEST_FILE and os.path.realpath(above) == above:
                return found.st_size
        return None

    def has(self, tree: str) -> bool:
        return re.fullmatch(r"[0-9a-f]{40}", tree) is not None and (self._store / "refs" / tree).is_file()

    def compare(self, trees: Sequence[str]) -> list[Differences]:
        """Between each snapshot and the next."""
        pairs = list(pairwise(trees))
        found: dict[tuple[str, str], Differences] = {pair: {} for pair in pairs}
        asked = "".join(f"{old} {new}\n" for old, new in found if old != new).encode()
        current: Differences = {}
        output = self._git.run("diff-tree", "--stdin", "-r", "-z", "--no-renames", given=asked) if asked else b""
        for line in _DIFFERENCE.finditer(output):
            old, new, old_mode, new_mode, old_blob, new_blob, path = (
                os.fsdecode(part or b"") for part in line.groups()
            )
            if old:
                current = found[old, new]
            else:
                current[path] = (_version(old_mode, old_blob), _version(new_mode, new_blob))
        return [found[pair] for pair in pairs]

    def restore(self, wanted: Mapping[str, Version | None], aside: Path) -> None:
        """Whatever is in the way is moved to `aside`, so nothing is lost."""
        with self._locked():
            modes = {path: self._set_aside(path, aside) for path in sorted(wanted, key=lambda path: bool(wanted[path]))}
            git = Git(self._store, self.root, {"GIT_INDEX_FILE": str(index := self._store / "restoring")})
            entries = [f"{version.mode} {version.blob}\t{path}" for path, version in wanted.items() if version]
            index.unlink(missing_ok=True)
            git.run("update-index", "-z", "--index-info", given=_listed(entries))
            git.run("checkout-index", "--all", seconds=_PATIENCE)
        for path, version in wanted.items():
            if version is None:
                _remove_empty_folders(self.root, Path(path))
            elif (mode := modes[path]) and version.mode != "120000":
                # Git knows only whether a file is executable, and a private file must stay private.
                (self.root / path).chmod(mode & 0o666 | ((mode & 0o444) >> 2) * (version.mode == "100755"))

    def _set_aside(self, path: str, aside: Path) -> int | None:
        """Returns the mode of the plain file that was there."""
        for step in (*reversed(Path(path).parents[:-1]), Path(path)):
            here = self.root / step
            if os.path.lexists(here) and (str(step) == path or here.is_symlink() or not here.is_dir()):
                mode = here.lstat().st_mode
                (aside / step).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(here, aside / step)
                return mode if stat.S_ISREG(mode) and str(step) == path else None
        return None

    def expire(self, after: timedelta) -> None:
        """Drop the snapshots that were last taken longer ago."""
        with self._locked():
            old = [ref for ref in (self._store / "refs").iterdir() if _age(ref) > after.total_seconds()]
            for ref in old:
                ref.unlink()
            if old:
                (self._store / "last").unlink(missing_ok=True)
                self._git.run("gc", "--quiet", "--prune=now", seconds=_PATIENCE)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self._store.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self._store / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (self._store / "config").exists():
                self._git.create()
                (self._store / "info" / "attributes").write_text(_BYTE_FOR_BYTE)
                (self._store / "config").write_text(_CONFIG)
            yield


def _version(mode: str, blob: str) -> Version | None:
    return Version(mode, blob) if int(mode) else None


def _listed(lines: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(line) + b"\0" for line in lines)


def _age(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except OSError:
        return float("inf")


def _remove_empty_folders(root: Path, path: Path) -> None:
    with suppress(OSError):
        for above in path.parents[:-1]:
            (root / above).rmdir()
