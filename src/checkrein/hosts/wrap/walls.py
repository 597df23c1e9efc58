"""The project as a wrapped agent gets it: writable, but for what Checkrein, git or a host would obey outside."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from checkrein.core.errors import ConfigError
from checkrein.files.git import git_folders, setting, settings_files, top_of
from checkrein.hosts.wrap.outside import Mount
from checkrein.sandbox.survey import BYTECODE, Baseline, Survey, way_to

_HOSTS_FOLDERS = (".claude", ".codex", ".cursor", ".gemini")
_RUN_BY_OTHERS = (".mcp.json", ".envrc", ".vscode", ".idea", "checkrein.toml")
_OF_GIT: dict[str, str | None] = {
    **dict.fromkeys(("hooks", "info", "modules", "worktrees")),
    "config": "",
    "config.worktree": "",
    # With this file, git reads its configuration from the folder that it names.
    "commondir": ".\n",
}
"""In a git folder. None is a folder, and text is what a file holds that only keeps its place."""


class ProjectWalls:
    """The mounts of one project, and the sweep for what no mount can keep: new names and links."""

    def __init__(self, root: Path, fixed: list[Path], hidden: list[Path], shown: list[Path], aside: Path) -> None:
        """`fixed` is read-only. `shown` is what can be read outside the project. The sweep moves things `aside`."""
        self._root, self._hidden, self._shown, self._aside = root, hidden, shown, aside
        self._top = top_of(root)
        self._git = list(dict.fromkeys(reversed(git_folders(self._top)))) if self._top else []
        """The repository's folder, and then the working tree's own."""
        self._placeholders: dict[Path, str | None] = {root / name: None for name in _HOSTS_FOLDERS}
        self._placeholders |= {folder / name: text for folder in self._git for name, text in _OF_GIT.items()}
        self._placeholders |= {path: None for path in fixed if path.name == BYTECODE and root in path.parents}
        self.fixed = [*fixed, *(root / name for name in (*_HOSTS_FOLDERS, *_RUN_BY_OTHERS))]
        if self._top:
            self.fixed += settings_files(self._top)
            if hooks := setting("core.hooksPath", self._top):
                # Husky's hooks lie in a folder of their own, and run the scripts above it.
                folder = self._top / os.path.expanduser(hooks)
                self.fixed.append(folder.parent if folder.name == "_" else folder)
        self._pinned: dict[Path, int] = {}

    @contextmanager
    def raised(self, lock_file: Path) -> Iterator[list[Mount]]:
        """Keeps the places of what does not exist yet, until the last sandbox on this project has ended."""
        with open(lock_file, "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
            try:
                for path, text in self._placeholders.items():
                    with suppress(FileExistsError, FileNotFoundError):
                        path.mkdir() if text is None else _create(path, text)
                yield self._mounts()
            finally:
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    self._remove_placeholders()

    def _mounts(self) -> list[Mount]:
        root = self._root
        ways = {way for path in (*self.fixed, *self._hidden) for way in way_to(path) if root in way.parents}
        names = sorted(str(way.relative_to(root)) for way in ways if ways.isdisjoint(way.parents))
        self._baseline = before = Baseline(root, Survey(root, names), names, self._leads_out)
        kept = [root / name for name in before.present if root / name not in (*self._git, *self._hidden)]
        for path in (folder / name for folder in self._git for name in (*_OF_GIT, "gitdir")):
            if path.is_symlink():
                raise ConfigError(f"{path} is a link, which the sandbox cannot make read-only; replace it with a copy")
            kept += [path] * path.exists()
        # A mount cannot be renamed, so a fixed file cannot be swapped by moving the folder that it is in.
        held = (*kept, *self._hidden, *(root / name for name in before.links))
        around = {above for path in held for above in path.parents if root in above.parents and above.is_dir()}
        around = {folder for folder in around if not any(map(folder.is_relative_to, (*kept, *self._hidden)))}
        self._pinned = {path: path.lstat().st_ino for path in kept}
        return [
            *([Mount.of(self._top)] if self._top and not Path.home().is_relative_to(self._top) else []),
            *(Mount.of(folder, writable=True) for folder in dict.fromkeys((root, *around, *self._git))),
            *map(Mount.of, kept),
        ]

    def fallen(self) -> Path | None:
        """A read-only path that was replaced from outside. Linux then drops its mount, and the agent could write it."""
        for path, inode in self._pinned.items():
            if not os.path.lexists(path) or path.lstat().st_ino != inode:
                return path
        return None

    def sweep(self) -> list[str]:
        """Set aside what the agent made against the walls, and return those names. It blocks."""
        return self._baseline.restore(self._aside)

    def _leads_out(self, link: str) -> bool:
        """To something that the agent cannot read, and that a gate outside would."""
        to = Path(os.path.realpath(self._root / link))
        visible = any(map(to.is_relative_to, (self._root, *self._shown)))
        return any(map(to.is_relative_to, self._hidden)) or (to.exists() and not visible)

    def _remove_placeholders(self) -> None:
        for path, text in self._placeholders.items():
            with suppress(OSError):
                if text is None and path.name not in ("hooks", "info"):
                    path.rmdir()
                elif text is not None and path.read_text() == text:
                    path.unlink()


def _create(path: Path, text: str) -> None:
    with open(path, "x") as file:
        file.write(text)
