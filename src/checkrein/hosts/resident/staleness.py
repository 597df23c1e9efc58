"""What a resident's answers rest on. Once any of it differs, a new process must answer."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from checkrein.core.errors import CheckreinError
from checkrein.files.config import STATE_FOLDER, file_of, names_object, read_config
from checkrein.files.includes import with_includes
from checkrein.harness import Harness, project_of
from checkrein.hosts.resident import protocol
from checkrein.models import key_variables

_VARIABLES = ("HOME", "LOGNAME", "USER", "LNAME", "USERNAME", "PYTHONPATH")
_PREFIXES = ("CHECKREIN_", "OTEL_", "PG")
Stamp = tuple[int, ...]


class Freshness:
    """The files, installed packages and environment variables that a resident has loaded its project from."""

    def __init__(self, config: str, since: int) -> None:
        """`since` is the time, in nanoseconds, before anything was loaded."""
        self._since, self._config = since, config
        self._files: dict[str, Stamp | None] = {(file := str(file_of(Path(config)))): _stamp(file)}
        self._state: dict[str, Stamp] = {}
        self._variables = set(_VARIABLES)
        self._database = os.environ.get("CHECKREIN_DB", "")
        self._is_code = names_object(Path(config))
        """A configuration in Python can read any variable, and name its own database."""
        with suppress(CheckreinError):
            if self._is_code:
                self._database = project_of(Harness.load(config)).kernel.database_url or ""
            else:
                read = with_includes(read_config(Path(config)))
                self._variables.update(secret.env for secret in read.secrets.values())
                self._variables.update(name for model in read.models.values() for name in key_variables(model))
        self._accepted = protocol.describe_setting(config)
        self._setting = self._relevant(self._accepted)
        self._modules = 0
        # Installing or removing a package changes its folder, and the package may be a plugin.
        self._files |= {path: _stamp(path) for path in sys.path if path.endswith(("site-packages", "dist-packages"))}

    def extend(self, files: Iterable[str | Path]) -> None:
        """Call it after each answer, which may have loaded more."""
        paths = list(map(str, files))
        if self._modules != len(sys.modules):
            self._modules = len(sys.modules)
            ours = (module for name, module in list(sys.modules.items()) if name.partition(".")[0] == "checkrein")
            paths += [module.__file__ for module in ours if module.__file__]
        for path in paths:
            if path not in self._files:
                stamp = _stamp(path)
                # One that changed during the load may have been read before or after.
                self._files[path] = None if stamp and stamp[-1] > self._since else stamp
        folder = os.path.join(os.path.dirname(self._config), STATE_FOLDER)
        database = self._database.partition(":///")[2].partition("?")[0]
        for path in (folder, database or os.path.join(folder, "journal.db")):
            if not self._state.get(path):
                self._state[path] = _stamp(path)[:1]
        # A new folder can get the old one's inode, and a journal elsewhere would not show it.
        if (ignore := os.path.join(folder, ".gitignore")) not in self._files:
            self._files[ignore] = _stamp(ignore)

    def holds(self, setting: str) -> bool:
        if setting != self._accepted and self._relevant(setting) != self._setting:
            return False
        self._accepted = setting
        unchanged = all(_stamp(path) == stamp for path, stamp in self._files.items())
        return unchanged and all(_stamp(path)[:1] == inode for path, inode in self._state.items())

    def _relevant(self, setting: str) -> tuple[list[str], set[str]]:
        config, prefix, package, *variables = setting.split("\0")
        return [config, prefix, package], {
            pair
            for pair in variables
            if self._is_code or pair.startswith(_PREFIXES) or pair.partition("=")[0] in self._variables
        }


def _stamp(path: str) -> Stamp:
    try:
        found = os.stat(path)
    except OSError:
        return ()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
