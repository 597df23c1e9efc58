"""Putting the hooks into a host's settings for a project, and taking them out. All else in the file stays."""

import codecs
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from checkrein.audit.doctor import Checkup
from checkrein.core.errors import InputError
from checkrein.core.plugins import HOSTS, PluginError
from checkrein.core.syntax import format_json_error
from checkrein.core.values import loads
from checkrein.files.documents import read_text
from checkrein.files.user_policy import is_user_policy
from checkrein.hosts.adapters import adapter_for
from checkrein.hosts.adapters.base import HookSettings

CALL_TIMEOUT, STOP_TIMEOUT = 60, 3600
"""In seconds, and above the hook's own deadlines, since a host that gives up lets the call through."""


def settings_file(config: Path, settings: HookSettings) -> Path:
    """Each host has the same file in a home as in a project."""
    return (config.parents[2] if is_user_policy(config) else config.parent) / settings.file


def is_installed(host: str, config: Path) -> bool:
    return any(checkup.check == f"hooks.{host}" and checkup.status != "problem" for checkup in examine(config))


def install(host: str, config: Path, options: list[str]) -> bool:
    """Whether the file had to change. `options` go on the hook's command line."""
    settings = adapter_for(host).settings
    line = shlex.join([*_program(), "hook", host, "--config", str(config), *options])
    if settings.expands_variables and "$" in line:
        raise InputError(f"{host} would expand the $ in {line}; use a path and a name without one")
    # Without an option for it, the shell turns a program that is missing or killed into a denial.
    strict = line if settings.fail_closed else f"{line} || exit 2"
    wanted: dict[str, dict[str, Any]] = {
        settings.start: {"command": line, "timeout": CALL_TIMEOUT * settings.ticks},
        settings.before: {"command": strict, "timeout": CALL_TIMEOUT * settings.ticks, **settings.fail_closed},
        settings.stop: {"command": line, "timeout": STOP_TIMEOUT * settings.ticks},
    }
    data = _read(path := settings_file(config, settings), settings)
    old = json.dumps(data)
    if not settings.grouped:
        data.setdefault("version", 1)
    for event, hook in wanted.items():
        entry = {"hooks": [{"type": "command", **hook}]} if settings.grouped else hook
        entries = data.setdefault("hooks", {}).setdefault(event, [])
        others = _without(entries, host)
        if entry not in entries or len(entries) != len(others) + 1:
            entries[:] = [*others, entry]
    if changed := json.dumps(data) != old:
        _write(path, data)
    return changed


def remove(host: str, config: Path) -> bool:
    """Whether there was anything to take out. A file that holds nothing else goes too."""
    settings = adapter_for(host).settings
    data = _read(path := settings_file(config, settings), settings)
    events = data.get("hooks", {})
    kept = {event: _without(entries, host) for event, entries in events.items() if isinstance(entries, list)}
    if not (changed := {event: entries for event, entries in kept.items() if entries != events[event]}):
        return False
    data["hooks"] = {event: entries for event, entries in (events | changed).items() if entries or event not in changed}
    if not data["hooks"]:
        del data["hooks"]
    _write(path, None if data in ({}, {"version": 1}) and not path.is_symlink() else data)
    return True


def examine(config: Path) -> Iterator[Checkup]:
    """Whether each installed hook still leads to a program, and to this configuration."""
    for host in HOSTS.names():
        try:
            settings = adapter_for(host).settings
        except PluginError as error:
            yield Checkup(check=f"hooks.{host}", status="problem", message=str(error))
            continue
        # A file that cannot be parsed may have nothing to do with Checkrein.
        with suppress(InputError):
            entries = _read(settings_file(config, settings), settings).get("hooks", {}).get(settings.before, [])
            for line in _commands(entries):
                if _is_ours(line, host):
                    words = shlex.split(line)
                    named = [Path(path) for flag, path in pairwise(words) if flag == "--config"]
                    moved = any(path.is_absolute() and path.resolve() != config.resolve() for path in named)
                    if moved or (os.path.isabs(words[0]) and not shutil.which(words[0])):
                        problem = f"{settings.file} has outdated paths; run checkrein hook install {host}"
                        problem += " --user" * is_user_policy(config)
                        yield Checkup(check=f"hooks.{host}", status="problem", message=problem)
                    else:
                        yield Checkup(
                            check=f"hooks.{host}",
                            message=f"{settings.file}. {settings.gaps}" if settings.gaps else settings.file,
                        )


def _commands(entries: object) -> Iterator[Any]:
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, dict):
            yield from (entry.get("command"), *_commands(entry.get("hooks")))


def _program() -> list[str]:
    """By its full path, since a host need not have this environment on its PATH."""
    for path in (Path(sys.argv[0]), Path(sys.executable).with_name("checkrein")):
        if path.name == "checkrein" and path.is_file():
            return [str(path.absolute())]
    return [sys.executable, "-P", "-m", "checkrein"]


def _without(entries: list[Any], host: str) -> list[Any]:
    kept = []
    for entry in entries:
        if isinstance(entry, dict) and isinstance(group := entry.get("hooks"), list):
            if (rest := _without(group, host)) or not group:
                kept.append(entry | {"hooks": rest})
        elif not (isinstance(entry, dict) and _is_ours(entry.get("command"), host)):
            kept.append(entry)
    return kept


def _is_ours(command: object, host: str) -> bool:
    """A line of the user's that does more than run the hook is theirs."""
    try:
        words = shlex.split(command.removesuffix(" || exit 2")) if isinstance(command, str) else []
    except ValueError:
        return False
    words = words[3:] if words[1:3] == ["-P", "-m"] else words
    plain = set(words[3::2]) <= {"--config", "--as", "--tenant"}
    return plain and words[1:3] == ["hook", host] and os.path.basename(words[0]) == "checkrein"


def _read(path: Path, settings: HookSettings) -> dict[str, Any]:
    try:
        text = read_text(path) if os.path.lexists(path) else ""
        if "\0" in text:
            raise ValueError("it is not UTF-8 text; save it as UTF-8")
        data = loads(text) if text.strip() else {}
        if not isinstance(data, dict) or not isinstance(data.get("hooks", {}), dict):
            raise ValueError('it must hold an object, and "hooks" in it must be one too')
        for event in (settings.start, settings.before, settings.stop):
            if not isinstance(data.get("hooks", {}).get(event, []), list):
                raise ValueError(f"hooks.{event} must be a list")
    except (ValueError, InputError) as error:
        raise InputError(f"{path} was left as it is: {format_json_error(error)}") from None
    return data


def _write(path: Path, data: dict[str, Any] | None) -> None:
    """In one step, and with the file's own indent, line ends, byte order mark and permissions."""
    real = path.resolve()
    draft = real.with_name(f".{real.name}.{os.getpid()}")
    try:
        if data is None:
            path.unlink()
            return
        old = real.read_bytes() if real.exists() else b""
        indent = re.search(rb'^([ \t]+)"', old, re.MULTILINE)
        text = json.dumps(data, indent=indent[1].decode() if indent else 2, ensure_ascii=False) + "\n"
        new = text.replace("\n", "\r\n" if b"\r\n" in old else "\n").encode(errors="backslashreplace")
        real.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        if real.exists():
            shutil.copymode(real, draft)
        draft.write_bytes(codecs.BOM_UTF8 + new if old.startswith(codecs.BOM_UTF8) else new)
        draft.replace(real)
    except OSError as error:
        if os.path.exists(draft):
            draft.unlink()
        raise InputError(f"{path} cannot be written: {error.strerror}") from None
