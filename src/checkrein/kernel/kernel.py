"""The parts that every run of one project shares."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from checkrein.config import Config
from checkrein.core.actors import Actor
from checkrein.core.clock import Clock
from checkrein.core.errors import InputError
from checkrein.core.prompts import Model
from checkrein.core.secrets import Secrets
from checkrein.journal.keys import Source
from checkrein.journal.store import Journal
from checkrein.policy import Policy


@dataclass(eq=False)
class Kernel:
    config: Config
    digest: str
    """Of the configuration, with the contracts and the code that it names."""
    policy: Policy
    models: Mapping[str, Model]
    secrets: Secrets
    clock: Clock
    folder: Path
    database_url: str | None = field(repr=False)
    temporal: str | None = None
    """The address of the server that hands runs to workers."""
    keys: Source | None = field(default=None, repr=False)
    """Signing keys from outside the state folder."""
    _journal: Journal | None = None
    _opening: threading.Lock = field(default_factory=threading.Lock)

    @property
    def journal(self) -> Journal:
        """Opened on first use, so that loading a project writes nothing."""
        if self._journal is None:
            with self._opening:
                dispatched = self.temporal is not None
                self._journal = self._journal or Journal(
                    self.folder, self.database_url, dispatched=dispatched, keys=self.keys
                )
        return self._journal

    @property
    def private(self) -> list[Path]:
        """What no agent may see: the state folder, and a SQLite journal or keys that are kept elsewhere."""
        return [self.folder, *self.journal.database.files, *([self.keys] if isinstance(self.keys, Path) else [])]

    def identify(self, actor: Actor) -> Actor:
        """The actor with the groups that the configuration gives them."""
        if not isinstance(actor, Actor):
            raise InputError(f'actor must be an Actor, such as Actor("ana"), not {type(actor).__name__}')
        named = [group for group, members in self.config.groups.items() if actor.id in members]
        return replace(actor, groups=sorted({*actor.groups, *named})) if named else actor

    def close_journal(self) -> None:
        """Its next use opens it afresh."""
        journal, self._journal = self._journal, None
        if journal is not None:
            journal.database.close()

    async def close(self) -> None:
        for model in self.models.values():
            await model.close()
        if self._journal is not None:
            self._journal.database.close()
