"""Keeps the ignored files that `carry` and `setup` put in a worktree, out of every command's reach.

Before gates run, all that git ignores is removed, and these come back as they were. So no gate passes on a change that
is never delivered.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote, unquote

from checkrein.sandbox.interpreter import ENVIRONMENTS
from checkrein.sandbox.survey import UNSURVEYED

_INSTALLED = (UNSURVEYED, *ENVIRONMENTS)
"""Too large to copy again and again, so the sandbox shows them read-only."""


class KeptFiles:
    """The copy that is kept for one worktree. Its methods block."""

    def __init__(self, root: Path, folder: Path) -> None:
        self._root, self._copies, self._installed = root, folder / "copies", folder / "installed"

    def installed(self) -> dict[str, Path]:
        """By their names in the worktree."""
        return {unquote(path.name): path for path in self._installed.glob("*")}

    def move_installed(self, untracked: Iterable[str]) -> None:
        """`untracked` is as git lists it, with a slash after a folder."""
        for name in untracked:
            if name.endswith("/") and Path(name).name in _INSTALLED and (self._root / name).is_dir():
                self._installed.mkdir(parents=True, exist_ok=True)
                (self._root / name).rename(self._installed / quote(name.rstrip("/"), safe=""))

    def save(self, files: Iterable[str]) -> None:
        copy_in(self._root, self._copies, files, follow_links=False)

    def restore(self) -> None:
        found = (Path(above, name) for above, folders, files in os.walk(self._copies) for name in (*folders, *files))
        names = [str(path.relative_to(self._copies)) for path in found if path.is_symlink() or path.is_file()]
        copy_in(self._copies, self._root, names, follow_links=False)


def copy_in(source: Path, target: Path, files: Iterable[str], *, follow_links: bool = True) -> None:
    """Replaces nothing, and writes through no link, since an agent can have made it."""
    for name in files:
        place = target / name
        blocked = any(above.is_symlink() or above.is_file() for above in place.parents[: name.count("/")])
        if not blocked and not os.path.lexists(place):
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source / name, place, follow_symlinks=follow_links)
