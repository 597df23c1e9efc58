"""The public object. Its verbs are those of the command line, and each has a blocking twin."""

import asyncio
import re
from pathlib import Path
from typing import Self

from checkrein.config import Config
from checkrein.core.clock import Clock
from checkrein.core.errors import ConfigError, needs_extra
from checkrein.files.config import blame, find_config, load_object, names_object, read_config, state_roots
from checkrein.flows.project import Project
from checkrein.harness.admin import AdminMethods
from checkrein.harness.base import HarnessBase
from checkrein.harness.control import ControlMethods
from checkrein.harness.read import ReadMethods
from checkrein.harness.start import StartMethods
from checkrein.kernel.threads import blocking
from checkrein.proofs.results import PolicyProof

_DATABASE_URL = re.compile(r"\s*(?:postgres[\w+]*|sqlite)://.", re.IGNORECASE)


class Harness(StartMethods, ControlMethods, ReadMethods, AdminMethods):
    """One project: its flows, its policy and its journal.

    A method that changes anything needs an `actor`. A method that only reads shows what its `actor` may see, or
    everything if it has none. `deps` is passed to your own functions as `context.deps`.
    """

    def __init__(self, config: Config, *, clock: Clock | None = None, database: str | None = None) -> None:
        """`database` is the URL of the journal's database. It takes the place of `CHECKREIN_DB`."""
        if not isinstance(config, Config):
            raise ConfigError(f"Harness takes a Config, not {type(config).__name__}; for a file, use Harness.load")
        if database is not None and not (isinstance(database, str) and _DATABASE_URL.match(database)):
            # It is not quoted, since it may hold a password.
            raise ConfigError("database must be a URL, such as postgresql://user@host/name or sqlite:///journal.db")
        super().__init__(Project(config, clock or Clock(), None, database))

    @classmethod
    def load(cls, path: str | Path | None = None, *, clock: Clock | None = None, database: str | None = None) -> Self:
        """From this file, or else the nearest `checkrein.toml` upward from the working directory.

        `path` can also name a `Config` or a `Harness`, as `file.py:name` or `package.module:name`.
        """
        file = find_config(path)
        found = load_object(file) if names_object(file) else read_config(file)
        with blame(file):
            config = _config_of(found, file)
            if isinstance(found, cls) and clock is None and database is None:
                return found
            if isinstance(found, Harness):
                clock = clock or found._kernel.clock
                database = (found._kernel.database_url or None) if database is None else database
            # A subclass that was written before there was a `database` does not take one.
            return cls(config, clock=clock) if database is None else cls(config, clock=clock, database=database)

    async def policy_diff(self, old: str | Path) -> PolicyProof:
        """Prove that no ruling is less strict than under `old`, a file or a git revision. It needs the extra
        `prove`."""
        with needs_extra("prove"):
            from checkrein.proofs.diff import diff
            from checkrein.proofs.revisions import earlier

        def compare() -> PolicyProof:
            with earlier(self._project, old, lambda file: Harness.load(file)._project) as before:
                return diff(before, self._project)

        return await asyncio.to_thread(compare)

    policy_diff_sync = blocking(policy_diff)


def _config_of(found: object, path: Path) -> Config:
    if not isinstance(config := found.config if isinstance(found, Harness) else found, Config):
        raise ConfigError(f"it must be a Config or a Harness, not {type(found).__name__}")
    if "root" not in config.model_fields_set and config.root.resolve() not in state_roots(path):
        raise ConfigError(
            "it sets no root, so from this folder it would use another journal than your application does; "
            "give it Config(root=Path(__file__).parent), or run this in the application's folder"
        )
    return config


# The rest is for the command line, the console, the hosts and `checkrein.testing`. It is not public.


def project_of(harness: Harness) -> Project:
    """The one way behind the verbs."""
    return harness._project


def harness_of(project: Project, *, short_lived: bool = False) -> Harness:
    """A `short_lived` process leaves the runs that nobody waits for to a worker."""
    harness = Harness.__new__(Harness)
    HarnessBase.__init__(harness, project, short_lived=short_lived)
    return harness
