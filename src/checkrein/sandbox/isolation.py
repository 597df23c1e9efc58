"""What can be seen and written from a workspace. File tools and commands go by the same walls."""

import asyncio
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

from checkrein.config import Config
from checkrein.sandbox import interpreter
from checkrein.sandbox.process import Finished, bubblewrap, watch
from checkrein.sandbox.proxy import Proxy
from checkrein.sandbox.survey import BYTECODE, RESERVED, UNSURVEYED, Baseline, Survey, way_to

T = TypeVar("T")
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_OF_ETC = ("alternatives", "ld.so.cache", "localtime", "passwd", "group", "hosts", "mime.types")
_THREADS = 16
"""The kernel's limit counts threads, so it is only a backstop behind our count of processes."""


@dataclass(frozen=True)
class Area:
    """The folder that a sandbox works in, and where commands see it."""

    root: Path
    seen_as: Path
    """Where commands find it. For a worktree, that is where the repository is."""
    mounts: Mapping[Path, Path] = field(default_factory=dict)
    """More to read: for each place inside, what is shown there."""
    installed: Mapping[str, Path] = field(default_factory=dict)
    """What a team's `setup` installed, by its name in the workspace. It is shown there, read-only."""
    setting_up: bool = False
    """Whether commands may make a Python environment, as `setup` may."""


class Sandbox:
    """Runs commands in one folder under bubblewrap, and says which paths are hidden or read-only."""

    def __init__(self, config: Config, hidden: Sequence[Path], area: Area, fixed: Iterable[Path]) -> None:
        """The first of `hidden` is the state folder."""
        self.config, self.area, self._project = config.sandbox, area, config.root.resolve()
        self._python = interpreter.find(self.config.python, self._project, area.seen_as)
        named = (Path(os.path.abspath(self._project / os.path.expanduser(path))) for path in self.config.read)
        lent = [path for path in (*interpreter.folders(self._python), *named) if os.path.exists(path)]
        self._lent = list(dict.fromkeys([*lent, *(path.resolve() for path in lent)]))
        self._borrowed = {name: area.seen_as / name for name in self._inside(self._lent)} | dict(area.installed)
        private = {path.resolve() for path in hidden}
        self._private = [path for path in private if private.isdisjoint(path.parents)]
        self._hidden, self._aside = self._inside(self._private), hidden[0] / "set-aside"
        names = (".git", *area.installed, *(() if area.setting_up else interpreter.ENVIRONMENTS))
        kept = [*(area.seen_as / name for name in names), *fixed, *self._lent]
        if area.root == area.seen_as:
            # Checkrein itself, and the programs that it starts, may be installed in the workspace.
            kept += [Path(__file__).parents[1], *map(Path, (sys.prefix, sys.base_prefix, *os.get_exec_path()))]
        self._fixed = self._inside(way for path in kept for way in way_to(path))
        self._survey, self._surveying = Survey(area.root, [*self._fixed, *self._hidden]), threading.Lock()
        self._running: set[object] = set()

    def _inside(self, paths: Iterable[Path]) -> list[str]:
        """Those in the workspace, but for any that lies in another."""
        top = self.area.seen_as
        inside = {path for path in paths if top in path.parents}
        return sorted(str(path.relative_to(top)) for path in inside if inside.isdisjoint(path.parents))

    def resolve(self, path: str) -> str:
        """With its links followed: relative if it lies in the workspace, and otherwise absolute."""
        given = Path(os.path.expanduser(path) if path.startswith("~/") else path)
        resolved = self._follow(given, self.area.root)
        if (place := self.locate(resolved)) == self.area.root / resolved:
            return resolved
        # A link in a borrowed folder may stay in that folder, or lead back into the workspace.
        name = next(name for name in self._borrowed if Path(resolved).is_relative_to(name))
        if not os.path.isabs(inside := self._follow(place, self._borrowed[name].resolve(), as_seen=False)):
            return str(Path(name, inside))
        return self._follow(Path(inside), self.area.root)

    def locate(self, resolved: str) -> Path:
        """Where a file really is. A worktree has only an empty folder in the place of one that it borrows."""
        for name, source in self._borrowed.items():
            if Path(resolved).is_relative_to(name):
                return source / Path(resolved).relative_to(name)
        return self.area.root / resolved

    def _follow(self, given: Path, root: Path, *, as_seen: bool = True) -> str:
        if as_seen and given.is_relative_to(self.area.seen_as):
            given = given.relative_to(self.area.seen_as)
        real = Path(os.path.realpath(root / given))
        # After a circle of links, `realpath` leaves the rest of the path as it is.
        settled = os.path.realpath(real) == str(real)
        return str(real.relative_to(root) if settled and real.is_relative_to(root) else real)

    def why_unseen(self, resolved: str) -> str | None:
        if os.path.isabs(resolved):
            return "is outside the workspace"
        hidden = ".checkrein" in resolved.casefold().split("/") or _under(resolved, self._hidden)
        return "is hidden from agents" if hidden else None

    def why_fixed(self, resolved: str) -> str | None:
        fixed = not set(RESERVED).isdisjoint(resolved.casefold().split("/")) or _under(resolved, self._fixed)
        return self.why_unseen(resolved) or ("is read-only" if fixed else None)

    def _leads_out(self, link: str) -> bool:
        """To where a command cannot look, or the survey does not."""
        if os.path.isabs(to := self.resolve(link)):
            shown = any(Path(to).is_relative_to(top) for top in (*map(Path, _SYSTEM), *self._lent))
            return not (shown and os.path.isfile(to)) or any(Path(to).is_relative_to(top) for top in self._private)
        return bool(self.why_unseen(to)) or UNSURVEYED in to.split("/") or os.path.basename(link) == BYTECODE

    async def run(self, line: str, time: timedelta, *, gate: bool = False) -> Finished:
        """Nothing that the line starts outlives it."""
        command = object()
        try:
            await _in_a_thread(partial(self._enter, command))
            ran = await self._run(line, time, gate)
        finally:
            undone = await _in_a_thread(partial(self._leave, command))
        return replace(ran, undone=undone)

    def _enter(self, command: object) -> None:
        with self._surveying:
            # Gates run side by side, and what one has made must not become the baseline of the next.
            if not self._running:
                self._before = self._baseline()
            self._running.add(command)

    def _leave(self, command: object) -> list[str]:
        """Undoes what the command may not have changed, and returns those names."""
        with self._surveying:
            if command not in self._running:
                return []
            self._running.remove(command)
            return self._before.restore(self._aside)

    def _baseline(self) -> Baseline:
        root = self.area.root
        for name in (name for name in self._fixed if name.endswith(BYTECODE) and self.resolve(name) == name):
            with suppress(OSError):
                (root / name).mkdir()
        for name, source in () if self.config.run_without_a_sandbox else self._borrowed.items():
            # Bubblewrap would make the place to mount it on, which would look like the command's doing.
            if root in (point := root / self._follow(Path(name), root)).parents and not point.exists():
                with suppress(OSError):
                    (point if source.is_dir() else point.parent).mkdir(parents=True, exist_ok=True)
                    point.touch()
            for cache in _caches(name, source):
                with suppress(OSError):
                    (source / cache).mkdir(exist_ok=True)
        return Baseline(root, self._survey, self._fixed, self._leads_out)

    async def _run(self, line: str, time: timedelta, gate: bool) -> Finished:
        config = self.config
        if config.run_without_a_sandbox:
            with tempfile.TemporaryDirectory(prefix="checkrein-") as home:
                return await watch(["bash", "-c", line], self.area.root, self._variables(home), config, time)
        limits = f"ulimit -c 0 -d {config.memory_mb * 1024} -u {config.processes * _THREADS} 2>/dev/null"
        # As the first process, this shell is not reaped until all the others have gone.
        shell = ["/bin/bash", "-c", f'{limits}; /bin/bash -c "$0" bash; exit', line]
        walls = [*self._outer, *self._workspace(gate), "--remount-ro", "/", "--as-pid-1", "--"]
        root, env = self.area.root, self._variables("/tmp")
        if not config.hosts:
            return await watch([bubblewrap(), *self._empty, *walls, *shell], root, env, config, time)
        async with Proxy(config.hosts) as proxy:
            argv = [bubblewrap(), *self._empty, *proxy.mounts, *walls, *proxy.launcher, *shell]
            ran = await watch(argv, root, proxy.variables | env, config, time, proxy.descriptors)
        return replace(ran, contacts=proxy.take())

    def _variables(self, home: str) -> dict[str, str]:
        top = self.area.root if self.config.run_without_a_sandbox else self.area.seen_as
        # Without a sandbox, what `setup` installed stays in the worktree.
        there = {*self.area.installed, *(os.listdir(top) if self.config.run_without_a_sandbox else ())}
        installed = [
            top / name / "bin" for name in interpreter.ENVIRONMENTS if name in there and self.config.python is None
        ]
        lent = (path / (".bin" if path.name == UNSURVEYED else "bin") for path in self._lent)
        own = [top / UNSURVEYED / ".bin"] * (UNSURVEYED in there or UNSURVEYED in self._borrowed)
        folders = [*installed, self._python.parent, *own, *lent, "/usr/local/bin", "/usr/bin", "/bin"]
        path = os.pathsep.join(dict.fromkeys(map(str, folders)))
        usual = {"HOME": home, "TMPDIR": home, "LANG": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1"}
        return {"PATH": path, **usual, **self.config.env}

    @cached_property
    def _empty(self) -> list[str]:
        """A system with nothing in it but scratch space."""
        size = str(self.config.memory_mb * 2**20 // 2)
        words = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
        # Root can write to the kernel's settings without any capability.
        words += ["--remount-ro", "/proc", "--size", size, "--tmpfs", "/tmp", "--size", size, "--tmpfs", "/dev/shm"]
        return [*words, "--remount-ro", "/dev"]

    @cached_property
    def _outer(self) -> list[str]:
        """What is shown around the workspace."""
        words: list[str] = []
        for name in filter(os.path.lexists, _SYSTEM):
            words += ["--symlink", os.readlink(name), name] if os.path.islink(name) else ["--ro-bind", name, name]
        for name in _OF_ETC:
            words += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
        for lent in (path for path in self._lent if self.area.seen_as not in path.parents):
            words += ["--ro-bind", str(lent), str(lent)]
        # A project under /usr, or in a folder that is lent, would show the journal that way.
        shown = [*map(Path, _SYSTEM), *self._lent]
        for path in (path for path in self._private if self.area.seen_as not in path.parents and path.exists()):
            words += _cover(path, path) if any(top in path.parents for top in shown) else []
        return words

    def _workspace(self, gate: bool) -> Iterator[str]:
        root, top, before = self.area.root, self.area.seen_as, self._before
        yield from ("--bind", str(root), str(top), "--chdir", str(top))
        states = [name for name in before.present if os.path.basename(name).casefold() == ".checkrein"]
        hidden = [name for name in dict.fromkeys((*self._hidden, *states)) if (root / name).exists()]
        present = [name for name in before.present if name not in hidden]
        # A mount cannot be renamed, so a fixed file cannot be swapped by moving the folder that it is in.
        held = (*present, *hidden, *before.links)
        for folder in sorted({str(above) for name in held for above in Path(name).parents[:-1]}):
            yield from ("--bind", str(root / folder), str(top / folder))
        borrowed = {name: source for name, source in self._borrowed.items() if self._follow(Path(name), root) == name}
        lent = {top / name: source for name, source in borrowed.items()}
        for place, source in sorted(
            {**{top / name: root / name for name in present}, **lent, **self.area.mounts}.items()
        ):
            yield from ("--ro-bind", str(source), str(place))
        for name, source in borrowed.items():
            for cache in (cache for cache in _caches(name, source) if (source / cache).is_dir()):
                yield from ("--size", str(self.config.memory_mb * 2**20 // 2), "--tmpfs", str(top / name / cache))
        # No digest covers bytecode, which Python would run in the place of a protected test.
        for name in (*before.found.bytecode, *hidden) if gate else hidden:
            yield from _cover(root / name, top / name)


async def _in_a_thread(walk: Callable[[], T]) -> T:
    """A cancellation is passed on only when the walk has ended, so that nobody sees a workspace half restored."""
    future, cancelled = asyncio.get_running_loop().run_in_executor(None, walk), None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled from future.exception()
    return future.result()


def _caches(name: str, source: Path) -> list[str]:
    """The folders in a read-only `node_modules` that tools must be able to write to. Each command gets empty ones."""
    if os.path.basename(name) != UNSURVEYED:
        return []
    return [".cache", *([".vite", ".vite-temp"] if os.path.lexists(source / "vite") else [])]


def _cover(real: Path, place: Path) -> list[str]:
    return (
        ["--tmpfs", str(place), "--remount-ro", str(place)] if real.is_dir() else ["--ro-bind", os.devnull, str(place)]
    )


def _under(path: str, names: list[str]) -> bool:
    """Letter case does not count, since on some disks it does not."""
    return any(f"{path}/".casefold().startswith(f"{name}/".casefold()) for name in names)
