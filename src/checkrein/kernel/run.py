"""A run in memory: its state, and the events that wait for the next commit."""

import asyncio
from base64 import b32hexencode
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from checkrein.config import name_of
from checkrein.config.tools import Context
from checkrein.core.actors import Actor
from checkrein.core.attachments import StoredAttachment
from checkrein.core.errors import NotFound, StoreError
from checkrein.core.events import (
    Acted,
    Answered,
    Approved,
    Asked,
    Changed,
    Declined,
    Elapsed,
    Event,
    Expired,
    Halted,
    Intended,
    ModelResult,
    NotStarted,
    Parked,
    Pruned,
    Rejected,
    Resumed,
    Ruled,
    Signalled,
    Started,
    Stopped,
)
from checkrein.core.money import Tokens, counts_of
from checkrein.core.state import NO_REPLY, State
from checkrein.core.status import RESUMABLE, Stop
from checkrein.journal import db_locks, outbox, tables
from checkrein.journal.chain import Head
from checkrein.journal.database import WriteConflict
from checkrein.journal.store import RUN_ID, Journal, new_run_id
from checkrein.journal.transaction import Transaction
from checkrein.kernel.kernel import KeptRun, Kernel
from checkrein.kernel.leases import WorkerLease
from checkrein.kernel.progress import WATCHER

E = TypeVar("E", bound=Event)
_NOT_TEXT = ("opaque", "image", "attachments", "prompt")
"""The scrub would only damage these. A screenshot is masked, attachments are checked, a prompt is scrubbed in parts."""
OUTCOMES = (Answered, Acted, Parked)
_FROM_OUTSIDE = (Ruled, Approved, Rejected, Expired, Declined, Signalled, Elapsed, Halted)


def run_id_of(approval: str) -> str:
    return approval.partition("-")[0]


def no_such_run(id: str) -> NotFound:
    run, _, number = id.strip().partition("-")
    advice = "checkrein runs lists them"
    if RUN_ID.fullmatch(run) and number.isdigit():
        advice = f"that is the id of an approval, whose run is {run}"
    return NotFound(f"there is no run {id[:80]!r}; {advice}")


def child_id(kernel: Kernel, parent: str, key: str) -> str:
    """Worked out rather than stored, so that a parent finds its child whenever it was interrupted."""
    return (
        parent[:10] + b32hexencode(bytes.fromhex(kernel.journal.blind(f"child {parent} {key}")))[:10].decode().lower()
    )


class RunTransaction(Transaction):
    """The commit of a run's pending events."""

    def __init__(self, shard: int, at: str) -> None:
        super().__init__(shard)
        self.at = at
        """The time that the events in `then` are given."""
        self.then: list[Event] = []
        """Events that follow the pending ones, and count as recorded only if nothing refuses the commit."""


class Run:
    """One run, as this process holds it in order to add to it."""

    def __init__(self, kernel: Kernel, state: State, head: Head) -> None:
        self.kernel = kernel
        self.state = state
        self.head = head
        self.deps: Any = None
        self.host_loop: asyncio.AbstractEventLoop | None = None
        """Where `deps` live, if that is not the loop that advances the run."""
        self.live = False
        """Whether it may call models and run effects here. An approver's process does neither."""
        self.claimed = False
        """Whether the journal shows this process as the one that advances it."""
        self.unkept: dict[int, ModelResult] = {}
        """Bad answers by call, which a re-ask needs and which must not be on record."""
        self.prepared: set[str] = set()
        """The models that are known to be ready."""
        self.lease: WorkerLease | None = None
        self.resumed_by: Actor | None = None
        """The person who asked for it to go on."""
        self.parent: Run | None = None
        """The run that this process advances it for."""
        self.with_next_commit: list[Callable[[Transaction], None]] = []
        """Writes to other tables that must succeed or fail with the pending events."""
        self._committing = asyncio.Lock()
        self._in_flight: list[Event] = []
        """The `then` of the commit that is under way."""

    @classmethod
    def start(
        cls,
        kernel: Kernel,
        name: str,
        flow: str,
        actor: Actor,
        started: Started | None = None,
        *,
        run_id: str | None = None,
    ) -> "Run":
        run, started = cls(kernel, State(run_id or new_run_id()), Head()), (started or Started()).copy()
        started.facts = {"name": name, "flow": flow, **actor.facts(), "config": kernel.digest, **started.facts}
        run.record(started)
        return run

    @classmethod
    async def load(cls, kernel: Kernel, run: str, actor: Actor | None = None) -> "Run":
        return await kernel.read(cls.load_blocking, kernel, run, actor)

    @classmethod
    def load_blocking(cls, kernel: Kernel, run: str, actor: Actor | None = None) -> "Run":
        found = kernel.journal.load(run.strip().lower())
        # Another tenant's run looks the same as one that does not exist.
        if found is None or (actor is not None and not actor.sees(found[0].actor.tenant)):
            raise no_such_run(run)
        return cls(kernel, *found)

    @classmethod
    async def take(cls, kernel: Kernel, run: str) -> "Run":
        """As `load`, but of a run that was kept it reads only what is new."""
        if (kept := kernel.recent.take(run)) and (head := await kernel.read(kernel.journal.load_more, *kept[:2])):
            taken = cls(kernel, kept.state, head)
            taken.prepared = kept.prepared
            return taken
        return await cls.load(kernel, run)

    def keep(self) -> None:
        """Leave a conversation for the next `take`. The caller changes it no more."""
        if self.state.is_chat and not self.pending and not self.state.pruned:
            self.kernel.recent.keep(self.id, KeptRun(self.state, self.head, self.prepared), self.state.weight)

    @property
    def id(self) -> str:
        return self.state.run

    @property
    def pending(self) -> list[Event]:
        return self.state.events[self.head.seq :]

    def context(self, key: str, actor: Actor | None = None) -> Context:
        return Context(actor or self.state.actor, self.deps, self.kernel.secrets, f"{self.id}:{key}", self.id)

    def record(self, event: E) -> E:
        """Add an event to the state now, and to the journal at the next commit."""
        if self._in_flight:
            self._apply_in_flight()
        self.state.apply(self._stamp(event, len(self.state.events) + 1, self.kernel.clock.stamp()))
        return event

    def _stamp(self, event: E, seq: int, at: str) -> E:
        """All content enters here, so this is where secrets are scrubbed."""
        if event.content and (secrets := self.kernel.secrets).active:
            clean = {key: value if key in _NOT_TEXT else secrets.scrub(value) for key, value in event.content.items()}
            if clean != event.content:
                event.facts["scrubbed"] = True
            event.content = clean
        if event.attachments:
            event.content["attachments"] = self._stored_once(event.attachments)
        event.at, event.seq = at, seq
        return event

    def _stored_once(self, attachments: Sequence[StoredAttachment]) -> list[StoredAttachment]:
        known, kept = set(self.state.files), [attachment.copy() for attachment in attachments]
        for attachment in kept:
            if attachment["id"] in known:
                attachment.pop("data", None)
            known.add(attachment["id"])
        return kept

    def claim(self) -> None:
        """Record that this process goes on with the run, which fences out any that had it before."""
        if not self.claimed and self.head.seq:
            self.record(self._resumed())
        self.claimed = True

    def _resumed(self) -> Resumed:
        lease = self.lease
        return Resumed(by=self.resumed_by, lease=lease.began if lease else None, home=lease.home if lease else None)

    def queue(self) -> None:
        """Leave it for the next worker."""
        self.record(Resumed(by=self.resumed_by, queued=True))

    def record_answer(
        self,
        asked: Asked,
        result: ModelResult,
        cost: str | None,
        tokens: Tokens | None = None,
        millis: int | None = None,
    ) -> Answered:
        """The receipt of a model call, which settles its reservation when it is committed."""
        model = self.kernel.config.models.get(asked.model)
        answered = Answered(
            call=asked.call,
            actor=self.state.actor.id,
            basis="request",
            model=asked.model,
            use=str(name_of(model.use)) if model and not callable(model.use) else None,
            outcome=result.outcome,
            duration_ms=millis,
            tokens=counts_of(tokens) if tokens else None,
            cost_usd=cost,
        )
        return self.record(answered.including(result))

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[RunTransaction]:
        """Commit what is pending, with what the block adds. Raises WriteConflict if another writer came first.

        A task that is cancelled meanwhile waits for the outcome, so the run always knows what is on record.
        """
        journal = await self.kernel.open()
        async with self._committing:
            yield (tx := RunTransaction(journal.database.shard, self.kernel.clock.stamp()))
            await self._commit(journal, tx)

    async def commit(self) -> None:
        if len(self.state.events) > self.head.seq:
            async with self.transaction():
                pass

    async def _commit(self, journal: Journal, tx: RunTransaction) -> None:
        state, before = self.state, self.head
        calling = bool(tx.then) and isinstance(tx.then[-1], (Asked, Intended))
        then = [self._resumed(), *tx.then] if calling and before.seq and not self.claimed else tx.then
        if tx.changes and not then and not self.pending:
            then = [Changed()]
        then = [self._stamp(one, n, tx.at) for n, one in enumerate(then, len(state.events) + 1)]
        if not (events := self.pending + then):
            if tx.statements:
                await journal.commit(tx)
            return
        # What the events settle comes before what the block asks for, which may need the room.
        asked_for, tx.reads = tx.reads, []
        if before.seq:
            tx.locks.append(db_locks.run(self.id))
        for write in (written := self.with_next_commit.copy()):
            write(tx)
        rows, head = journal.seal(tx, self.id, events, before)
        tables.follow(tx, state, events, has_roles=self.kernel.traits_of(state).has_roles)
        if webhooks := self.kernel.config.webhooks:
            outbox.add(tx, webhooks, state, events)
        tx.reads += asked_for
        self._in_flight, commit, cancelled = then, journal.writer.submit(tx), None
        try:
            await commit
        except asyncio.CancelledError as error:
            cancelled = error
        if (refusal := commit.result()) is not None:
            if calling and not self._in_flight:
                self.retract(then[-1])
            self._in_flight = []
            raise cancelled or refusal
        self._apply_in_flight()
        del self.with_next_commit[: len(written)]
        self.head, self.claimed = head, self.claimed or calling
        journal.announce(rows, before)
        if listener := self.kernel.listeners.get(self.id):
            listener.committed(state.events, head.seq)
        if watcher := WATCHER.get():
            watcher(state, events)
        if cancelled:
            if calling:
                self.retract(then[-1])
                with suppress(WriteConflict, StoreError):
                    await self._commit(journal, RunTransaction(tx.shard, tx.at))
            raise cancelled

    def _apply_in_flight(self) -> None:
        """They have their numbers, so a task beside the committing one can only record after them."""
        for event in self._in_flight:
            self.state.apply(event)
        self._in_flight = []

    def retract(self, call: Event) -> None:
        """Record that a call which is in the state was never made."""
        if isinstance(call, Intended):
            self.record(NotStarted(proposal=call.proposal, tool=call.tool, released=call.reserved))
        elif isinstance(call, Asked):
            self.record_answer(call, ModelResult(outcome="not_started", problem="it was never sent"), "0")

    async def stop(self, stop: Stop) -> None:
        """Commit the end or the wait, unless the journal already says just that."""
        state, last = self.state, self.state.events[-1]
        stopped = Stopped(
            status=stop.status,
            keep_until=stop.keep_until,
            cause=stop.cause,
            waits_for=stop.waits_for or (),
            waits_below=stop.waits_below or (),
            reason=stop.reason,
        )
        if stop.output is not None:
            stopped.content["output"] = stop.output
        if not isinstance(last, Stopped) or _gist(last) != _gist(stopped):
            if self.resumed_by and not self.claimed:
                self.record(self._resumed())
            self.record(stopped)
            if state.brief and not stop.keep_until and not (state.accepted and stop.status in RESUMABLE):
                self.record(Pruned())
        await self.commit()

    async def take_in_answers(self) -> None:
        """Add what people have answered since the last commit, in place. Raises WriteConflict for any other news."""
        fresh = await Run.load(self.kernel, self.id)
        added = fresh.state.events[self.head.seq :]
        if self.pending or not all(isinstance(event, _FROM_OUTSIDE) for event in added):
            raise WriteConflict
        for event in added:
            self.state.apply(event)
        self.head = fresh.head

    async def catch_up(self) -> bool:
        """Take in what another writer added. False if they took the run over.

        What was pending is dropped, to be decided afresh, but for outcomes: those have happened.
        A task that is cancelled meanwhile commits them first.
        """
        try:
            return self._take_in(await Run.load(self.kernel, self.id))
        except asyncio.CancelledError:
            await self.save_outcomes()
            raise

    async def save_outcomes(self) -> None:
        """Before an interruption: what has happened must not be lost with the process, or its outcome is unknown."""
        with suppress(StoreError):
            while self.claimed and any(isinstance(event, OUTCOMES) for event in self.pending):
                try:
                    await self.commit()
                except WriteConflict:
                    if not self.head.seq or not await self.catch_up():
                        return

    def _take_in(self, fresh: "Run") -> bool:
        outcomes, known = list(filter(_has_happened, self.pending)), self.head.seq
        claimed = self.claimed and not any(isinstance(event, Resumed) for event in self.pending)
        self.state, self.head, self.claimed = fresh.state, fresh.head, claimed
        if not claimed:
            return True
        for event in self.state.events[known:]:
            if not isinstance(event, _FROM_OUTSIDE) and not (
                isinstance(event, Stopped) and event.status == "cancelled"
            ):
                return False
        for event in outcomes:
            self.record(event)
        return True


def _gist(stopped: Stopped) -> tuple[object, ...]:
    return stopped.status, stopped.content, stopped.waits_below


def _has_happened(event: Event) -> bool:
    """The result of a wait only follows from the record, which may now have the event that it lacked."""
    if isinstance(event, Answered):
        return event.outcome not in NO_REPLY
    return isinstance(event, Parked) or (isinstance(event, Acted) and event.waited is None)
