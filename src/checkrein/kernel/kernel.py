"""The parts that every run of one project shares."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Concatenate, Literal, NamedTuple, ParamSpec, TypeVar
from weakref import WeakValueDictionary

from checkrein.config import Config
from checkrein.core.actors import Actor
from checkrein.core.clock import Clock
from checkrein.core.errors import InputError
from checkrein.core.forks import ProcessLock
from checkrein.core.prompts import Model
from checkrein.core.recent import Recent
from checkrein.core.secrets import Secrets
from checkrein.core.state import State
from checkrein.core.threads import ThreadPool
from checkrein.journal.chain import Head
from checkrein.journal.database import Database, require_in_time
from checkrein.journal.keys import Source
from checkrein.journal.store import Journal
from checkrein.journal.transaction import Transaction
from checkrein.kernel.eval_mode import EvalMode
from checkrein.kernel.live import Listener
from checkrein.kernel.lookups import Lookup
from checkrein.models.limits import TokenLimits, is_hosted, token_limits
from checkrein.policy import Policy

P = ParamSpec("P")
T = TypeVar("T")
READERS = 8
CHATS_KEPT = 256


class FlowTraits(NamedTuple):
    """What the kernel needs to know of a kind of flow, even for a run whose flow is no longer configured."""

    background: bool = False
    """Whether its runs need nothing of their caller's, so a worker can advance them and they can wait for events."""
    has_roles: bool = False
    """Whether its work is done by roles, each in a run below it."""
    operation: Literal["agent", "workflow"] = "workflow"
    """What a trace calls it."""


class KeptRun(NamedTuple):
    """A run with nothing pending, and the models that were ready for it."""

    state: State
    head: Head
    prepared: set[str]


@dataclass(eq=False)
class Kernel:
    """A project's configuration, policy, models and journal."""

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
    traits: Mapping[str, FlowTraits] = field(default_factory=dict)
    """By kind of flow."""
    lookups: Mapping[str, Lookup] = field(default_factory=dict)
    eval_mode: EvalMode | None = None
    """Set only on an eval's journal."""
    prepared: set[tuple[str, str]] = field(default_factory=set)
    """Each flow with a model that has been ready for it before."""
    listeners: WeakValueDictionary[str, Listener] = field(default_factory=WeakValueDictionary)
    """By the run that each follows."""
    recent: Recent[KeptRun] = field(default_factory=lambda: Recent(CHATS_KEPT))
    """Conversations as this process last had them, so that a message need not read the whole run again."""
    _token_limits: dict[str, TokenLimits] = field(default_factory=dict)
    _readers: ThreadPool = field(default_factory=lambda: ThreadPool(READERS))
    _journal: Journal | None = None
    _opening: ProcessLock = field(default_factory=ProcessLock)

    @property
    def journal(self) -> Journal:
        """Opened on first use, so that loading a project writes nothing. That blocks, so a loop awaits `open` first."""
        if self._journal is None:
            with self._opening:
                dispatched = self.temporal is not None
                self._journal = self._journal or Journal(
                    self.folder, self.database_url, dispatched=dispatched, keys=self.keys
                )
        return self._journal

    async def open(self) -> Journal:
        return self._journal or await self.read(lambda: self.journal)

    async def read(self, function: Callable[P, T], /, *args: P.args, **named: P.kwargs) -> T:
        """Await a short, blocking read of the journal."""
        asked = time.monotonic()

        def job() -> T:
            require_in_time(time.monotonic() - asked)
            return function(*args, **named)

        return await self._readers.run(job)

    async def query(self, query: Callable[Concatenate[Database, P], T], /, *args: P.args, **named: P.kwargs) -> T:
        """`read`, for a function that takes the database first."""
        return await self.read(lambda: query(self.journal.database, *args, **named))

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        """For writes that belong to no run. They are committed when the block ends."""
        journal = await self.open()
        yield (tx := Transaction(journal.database.shard))
        await journal.commit(tx)

    async def token_limits(self, model: str) -> TokenLimits:
        if model not in self._token_limits:
            config = self.config.models[model]
            found = await asyncio.to_thread(token_limits, config) if is_hosted(config) else token_limits(config)
            self._token_limits[model] = found
        return self._token_limits[model]

    def traits_of(self, state: State) -> FlowTraits:
        return self.traits.get(state.started.flow) or FlowTraits()

    @property
    def background_flows(self) -> list[str]:
        return [kind for kind, traits in self.traits.items() if traits.background]

    @property
    def private(self) -> list[Path]:
        """What no agent may see: the state folder, and a SQLite journal or keys that are kept elsewhere."""
        own = [self.folder, *self.journal.database.files, *([self.keys] if isinstance(self.keys, Path) else [])]
        return [*self.eval_mode.private(), *own] if self.eval_mode else own

    @property
    def scope(self) -> list[str]:
        """What the keys of quotas and request ids end in: nothing, except in one trial of an eval."""
        return [self.eval_mode.trial] if self.eval_mode else []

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
            await self._readers.run(self._journal.database.close)
