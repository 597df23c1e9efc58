"""What an outside agent may not do without a person, whatever the rules say: undo the guard itself."""

import glob
import os
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from checkrein.config import Config
from checkrein.core.plugins import HOSTS, PluginError
from checkrein.files.code import Sources
from checkrein.files.globs import UNSEARCHED, Globs
from checkrein.files.path_facts import look_at
from checkrein.files.referenced import named_files
from checkrein.files.write_targets import reached
from checkrein.flows.guard.commands import steers_checkrein
from checkrein.gates import protect
from checkrein.gates.gate import Gates
from checkrein.gates.runner import with_needs
from checkrein.shell import Command, Line, Write, read_line
from checkrein.tools.workspace.catalog import changes_of

STATE = ".checkrein"
LOCAL_SETTINGS = ".claude/settings.local.json"
"""Claude Code writes this one itself, so a change in it shows nothing."""
CODEX_CONFIG = ".codex/config.toml"
"""It holds no hook of ours, but can switch hooks off."""
_OPEN_NO_FILE = frozenset({"echo", "printf", "ls", "test", "[", "[[", "stat", "du"})
_LEAVES_OUT = re.compile(r"--(?:exclude|ignore)[\w-]*|-(?:not|i?path|i?name|I)")
_CHANGES = re.compile("write|edit|move|delete|remove|create|rename|replace|patch|append|copy", re.IGNORECASE)
_NAMES_A_PATH = re.compile("path|file|source|destination|dir", re.IGNORECASE)


class SelfProtection:
    """Finds the calls that would change the guard or a protected file, or read the journal or its key."""

    def __init__(
        self,
        config: Config,
        sources: Sources,
        gates: Gates,
        private: Iterable[Path],
        root: Path,
        protect: list[list[str]],
    ) -> None:
        self.root, self._protect = Path(os.path.realpath(root)), protect
        self._config, self._sources, self._gates = config, sources, gates
        self.private = [Path(os.path.realpath(path)) for path in private]
        """The state folder and the journal, where those are not in the usual place."""

    @cached_property
    def named(self) -> list[str]:
        """The configuration, with the code and the contracts that it names."""
        files = named_files(self._config, self._sources, self.root)
        return sorted({spelling for path in files for spelling in self.spellings(str(path))})

    @cached_property
    def _settings(self) -> list[str]:
        """The hosts' files that say which hooks run. A broken host is left out, since its hook denies every call."""
        files = [CODEX_CONFIG]
        for name in HOSTS.names():
            with suppress(PluginError, AttributeError):
                files.append(HOSTS.get(name).load().settings.file)
        return sorted(files)

    @cached_property
    def _guarding(self) -> tuple[str, ...]:
        return tuple(f"/{name}".casefold() for name in (*self._settings, LOCAL_SETTINGS, "checkrein.toml"))

    @cached_property
    def _protected(self) -> list[Globs]:
        of_gates = [self._gates[name].config.protect for name in with_needs(self._gates, self._config.guard.verify)]
        return [Globs(globs) for globs in (*self._protect, *of_gates) if globs]

    @cached_property
    def _own(self) -> dict[str, Path]:
        """By a key in which letter case does not count, as on the disks of many laptops."""
        homes = [f"{home}{name}" for home in ("", "~/") for name in (*self._settings, LOCAL_SETTINGS)]
        others = (spelling for path in (STATE, *homes, *map(str, self.private)) for spelling in self.spellings(path))
        return {f"{self.root / path}/".casefold(): self.root / path for path in (*self.named, *others)}

    def resolve(self, path: str, folder: str = "") -> str:
        """With its links followed: relative if it lies in the project, and otherwise absolute."""
        return self._shown(os.path.realpath(os.path.join(self.root, folder, os.path.expanduser(path))))

    def spellings(self, path: str, folder: str = "") -> list[str]:
        """Where a path leads and, if it is a link, the link itself."""
        above, name = os.path.split(os.path.expanduser(path))
        link = os.path.normpath(os.path.join(self.root, self.resolve(above, folder), name))
        return list(dict.fromkeys([self.resolve(path, folder), self._shown(link)]))

    def _shown(self, path: str) -> str:
        return "." if path == str(self.root) else path.removeprefix(f"{self.root}/")

    def call(
        self, tool: str, args: dict[str, Any], paths: list[str], folder: str = "", made: Container[str] = ()
    ) -> dict[str, Any]:
        """As a session takes it. `paths` are those of a file tool, from `folder`. `made` is as for `look_at`."""
        folder = self.resolve(folder)
        paths = list(dict.fromkeys(spelling for path in paths for spelling in self.spellings(path, folder)))
        call: dict[str, Any] = {"tool": tool, "args": args, "folder": folder}
        if tool == "shell":
            concerns = self._on_running(read_line(args["command"]), folder)
        elif paths:
            call |= {"args": args | {"path": paths[0]}, "paths": paths}
            writes = (Write(path, os.path.isdir(self.root / path)) for path in paths)
            concerns = map(self.why_private, paths) if tool == "read_file" else map(self._on_writing, writes)
        else:
            concerns = self._on_other(tool, args, folder)
        if looked := look_at(changes_of(tool, args, paths), self.root, folder if tool == "shell" else "", made):
            call["looked"] = looked
        why = next(filter(None, concerns), None)
        return call | ({"concern": ["human_review", why]} if why else {})

    def snapshot(self) -> dict[str, Any]:
        """Of all that is compared at a stop."""
        own = [name for name in (*self.named, *self._settings) if not name.endswith("__pycache__")]
        more = [*self._protect, [glob.escape(name) for name in own]]
        return protect.snapshot(self._gates, self._config.guard.verify, self.root, more)

    def why_private(self, path: str) -> str | None:
        inside = STATE in path.casefold().split("/") or any(map((self.root / path).is_relative_to, self.private))
        return f"{path} is private to Checkrein, which keeps its signing key and journal there." if inside else None

    def _on_writing(self, write: Write) -> str | None:
        path, whole = write.path, str(self.root / write.path).casefold().rstrip("/")
        if self.why_private(path) or whole.endswith(self._guarding) or any(map(f"{whole}/".startswith, self._own)):
            # Python makes these again, and tidying them away is an everyday thing.
            return (
                None
                if write.deep and path.endswith("__pycache__")
                else f"{path} is part of the guard, so changing it needs a person."
            )
        if write.deep and any(key.startswith(f"{whole}/") and os.path.lexists(own) for key, own in self._own.items()):
            return f"{path} holds a part of the guard, so changing it needs a person."
        if not UNSEARCHED.isdisjoint(path.split("/")) and (write.deep or not os.path.lexists(self.root / path)):
            return None
        for globs in self._protected:
            if write.deep and any(file.startswith(f"{path}/") for file in globs.files(self.root)):
                return f"{path} holds protected files."
            if not write.deep and globs.matches(path):
                return f"{path} is protected, so changing it needs a person."
        return None

    def _on_running(self, line: Line, folder: str) -> Iterator[str | None]:
        for command in line.commands:
            yield steers_checkrein(command)
            start = os.path.join(folder, os.path.expanduser(command.folder or ""))
            yield from (self.why_private(path) for word in _may_open(command) for path in self._found(word, start))
        writes = [write._replace(path=os.path.join(folder, os.path.expanduser(write.path))) for write in line.writes]
        for resolve in (self.resolve, lambda path: self.spellings(path)[-1]):
            yield from map(self._on_writing, reached(writes, self.root, resolve))
        for path in line.unplaced:
            if f"/{path}".casefold().endswith(self._guarding):
                yield f"{path} may be part of the guard, so changing it needs a person."
        yield line.doubt and f"Checkrein cannot tell what this line would run: {line.doubt}."

    def _on_other(self, tool: str, args: dict[str, Any], folder: str) -> Iterator[str | None]:
        """Nothing is known of such a tool, so its name and the names of its arguments have to serve."""
        for name, value in args.items():
            for given in (value if isinstance(value, list) else [value]) if _NAMES_A_PATH.search(name) else ():
                for path in self._found(given, folder) if isinstance(given, str) else ():
                    yield self._on_writing(Write(path)) if _CHANGES.search(tool) else self.why_private(path)

    def _found(self, word: str, folder: str) -> list[str]:
        if not word or "\0" in word or "\n" in word or len(word) > 4096:
            return []
        found = glob.glob(word, root_dir=self.root / folder) if glob.has_magic(word) else []
        return [self.resolve(path, folder) for path in found or [word]]


def _may_open(command: Command) -> Iterator[str]:
    yield from command.redirects
    for before, word in zip(["", *command.args], command.args, strict=False):
        leaves_out = _LEAVES_OUT.fullmatch(before) or _LEAVES_OUT.fullmatch(word.partition("=")[0])
        if command.program not in _OPEN_NO_FILE and not leaves_out:
            yield word.rpartition("=")[2].removeprefix("@")
