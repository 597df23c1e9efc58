"""Takes the packs and files that a configuration includes into it."""

import os
from pathlib import Path
from typing import Any

from checkrein.config import Config, Rule
from checkrein.config.project import Included, extended, included_by
from checkrein.core.errors import ConfigError, format_error, hint
from checkrein.core.plugins import RULE_PACKS
from checkrein.files.config import blame, read_toml

PACK = "checkrein:"
DEEPEST = 10
_LISTS = tuple(name for name in ("rules", "allow", "quotas", "invariants") if name in Config.model_fields)
_TABLES = ("groups", "secrets")
_OF_THE_GUARD = ("protect", "tools")
_KEYS = ("include", "leave_out", *_LISTS, *_TABLES, "guard")


def with_includes(config: Config, *, within: Path | None = None) -> Config:
    """The configuration with all that it includes. With `within`, a file outside that folder is left unread."""
    if included_by(config) or not (config.include or config.leave_out):
        return config
    reader = _Reader(within)
    reader.follow(config, config.root, (config.file.resolve(),) if config.file else ())
    return reader.merge_into(config)


class _Reader:
    """Collects what a configuration includes, each file once."""

    def __init__(self, within: Path | None) -> None:
        self._within = within
        self._parts: dict[Path, Config] = {}
        self._packs: dict[str, Config] = {}
        self._pack_files: list[Path] = []
        self._kept: dict[str, Rule] = {}
        """The packs' rules that some file takes in."""

    def follow(self, config: Config, folder: Path, above: tuple[Path, ...]) -> None:
        """A file's `leave_out` is about the packs that it names itself, so it cannot loosen another file."""
        if len(above) > DEEPEST:
            raise ConfigError(f"includes are nested more than {DEEPEST} deep")
        offered: dict[str, Rule] = {}
        for name in config.include:
            with blame(f'include "{name}"'):
                if name.startswith(PACK):
                    offered |= {rule.id: rule for rule in self._pack(name.removeprefix(PACK)).rules}
                else:
                    self._file(Path(os.path.realpath(folder / os.path.expanduser(name.replace("\\", "/")))), above)
        for id in config.leave_out:
            if id not in offered:
                raise ConfigError(f'leave_out: no pack that this file includes has a rule "{id}"; {hint(id, offered)}')
        self._kept |= {id: rule for id, rule in offered.items() if id not in config.leave_out}

    def _pack(self, name: str) -> Config:
        if name not in self._packs:
            plugin = RULE_PACKS.get(name)
            try:
                path = Path(plugin.load()())
            except Exception as error:
                raise plugin.error(f"must be a function that returns a path: {format_error(error)}") from error
            self._packs[name] = _read(path, ("rules", "examples"))
            self._pack_files.append(path)
        return self._packs[name]

    def _file(self, path: Path, above: tuple[Path, ...]) -> None:
        if path in above:
            raise ConfigError("it leads back to a file that includes it")
        if path in self._parts or (self._within and not path.is_relative_to(self._within)):
            return
        if not path.is_file():
            advice = f'; for the pack, write "{PACK}{path.name}"' if path.name in RULE_PACKS.names() else ""
            raise ConfigError(f"there is no file {path}{advice}")
        self._parts[path] = part = _read(path, _KEYS)
        self.follow(part, path.parent, (*above, path))

    def merge_into(self, config: Config) -> Config:
        parts = [*self._parts.values(), config]
        merged: dict[str, Any] = {key: [one for part in parts for one in getattr(part, key)] for key in _LISTS}
        # A project's own rule keeps its id when a later release gives a pack's rule the same one.
        taken = {entry.id for entry in (*merged["rules"], *merged["allow"])}
        kept = [rule for id, rule in self._kept.items() if id not in taken]
        merged["rules"] = [*kept, *merged["rules"]]
        merged |= {key: _united(key, parts) for key in _TABLES}
        guard = {key: [one for part in parts for one in getattr(part.guard, key)] for key in _OF_THE_GUARD}
        if any(guard.values()):
            merged["guard"] = config.guard.model_copy(update=guard)
        offered = {rule.id for pack in self._packs.values() for rule in pack.rules}
        in_force = frozenset(rule.id for rule in kept)
        included = Included(
            sorted(self._packs), list(self._parts), self._pack_files, in_force, sorted(offered - in_force)
        )
        return extended(config, merged, included)


def _read(path: Path, keys: tuple[str, ...]) -> Config:
    data = read_toml(path)
    # A failed download or copy leaves an empty file, which would drop a whole policy unnoticed.
    if not data and b"#" not in path.read_bytes():
        raise ConfigError("it is empty; restore it, or put a comment in it if it is meant to have no rules yet")
    guard = data.get("guard")
    extra = [key for key in data if key not in keys]
    extra += [f"guard.{key}" for key in guard if key not in _OF_THE_GUARD] if isinstance(guard, dict) else []
    for key in extra:
        allowed = [
            name for one in keys for name in ([f"guard.{k}" for k in _OF_THE_GUARD] if one == "guard" else [one])
        ]
        raise ConfigError(f'it has "{key}", but can hold only {", ".join(allowed)}')
    data.pop("examples", None)
    # With an `include`, names are checked only once all the files are together.
    part = Config(root=path.parent, file=path, **data | {"include": data.get("include") or [PACK]})
    return part if data.get("include") else part.model_copy(update={"include": []})


def _united(key: str, parts: list[Config]) -> dict[str, Any]:
    united: dict[str, Any] = {}
    for name, value in (item for part in parts for item in getattr(part, key).items()):
        if united.setdefault(name, value) != value:
            raise ConfigError(f"{key}.{name} is also set in an included file, to something else; keep one of them")
    return united
