"""A run in memory: its state, and the events that wait for the next commit."""

from base64 import b32hexencode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from checkrein.config.tools import Context
from checkrein.core.actors import Actor
from checkrein.core.errors import NotFound
from checkrein.core.events import Event
from checkrein.core.state import State
from checkrein.core.status import RESUMABLE, Stop
from checkrein.journal import db_locks, outbox
from checkrein.journal.chain import Head
from checkrein.journal.database import Transaction
from checkrein.journal.store import new_run_id
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.leases import WorkerLease
from checkrein.kernel.progress import WATCHER

E = TypeVar("E", bound=Event)
_NOT_TEXT = ("opaque", "image")
"""The scrub would only damage these. An image is masked before it is taken."""
OUTCOMES = ("answered", "acted", "parked")
_FROM_OUTSIDE = ("ruled", "approved", "rejected", "expired", "declined", "signalled", "elapsed")


def child_id(kernel: Kernel, parent: str, key: str) -> str:
    """Worked out rather than stored, so that a parent finds its child whenever it was interrupted."""
    return (
        parent[:10] + b32hexencode(bytes.fromhex(kernel.journal.blind(f"child {parent} {key}")))[:10].decode().lower()
    )


class Run:
    def __init__(self, kernel: Kernel, state: State, head: Head) -> None:
        self.kernel = kernel
        self.state = state
        self.head = head
        self.deps: Any = None
        self.live = False
        """Whether it may call models and run effects here. An approver's process does neither."""
        self.claimed = False
        """Whether the journal shows this process as the one that advances it."""
        self.unkept: dict[int, dict[str, Any]] = {}
        """Bad answers by call, which a re-ask needs and which must not be on record."""
        self.prepared: set[str] = set()
        """The models that are known to be ready."""
        self.lease: WorkerLease | None = None
        self.parent: Run | None = None
        """The run that this process advances it for."""
        self.with_first_commit: Callable[[Transaction], None] | None = None

    @classmethod
    def start(
        cls,
        kernel: Kernel,
        name: str,
        flow: str,
        actor: Actor,
        content: dict[str, Any],
        *,
        run_id: str | None = None,
        **facts: Any,
    ) -> "Run":
        run = cls(kernel, State(run_id or new_run_id()), Head())
        run.record_raw(
            "started",
            {"name": name, "flow": flow, **actor.facts(), "config": kernel.digest, **facts},
            content,
        )
        return run

    @classmethod
    def load(cls, kernel: Kernel, run: str, actor: Actor | None = None) -> "Run":
        found = kernel.journal.load(run.strip().lower())
        # Another tenant's run looks the same as one that does not exist.
        if found is None or (actor is not None and not actor.sees(found[0].actor.tenant)):
            raise NotFound(f"there is no run {run[:80]!r}; checkrein runs lists them")
        return cls(kernel, *found)

    @property
    def id(self) -> str:
        return self.state.run

    @property
    def pending(self) -> list[Event]:
        return self.state.events[self.head.seq :]

    def context(self, key: str, actor: Actor | None = None) -> Context:
        return Context(actor or self.state.actor, self.deps, self.kernel.secrets, f"{self.id}:{key}", self.id)

    def record(self, event: E) -> E:
        """Add an event to the state now, and to the journal at the next commit.

        All content enters here, so this is where secrets are scrubbed.
        """
        if event.content and (secrets := self.kernel.secrets).active:
            clean = {key: value if key in _NOT_TEXT else secrets.scrub(value) for key, value in event.content.items()}
            if clean != event.content:
                event.facts["scrubbed"] = True
            event.content = clean
        event.at, event.seq = self.kernel.clock.stamp(), len(self.state.events) + 1
        self.state.apply(event)
        return event

    def record_raw(self, kind: str, facts: dict[str, Any], content: dict[str, Any] | None = None) -> Event:
        return self.record(Event.stored(kind, "", facts, content or {}, 0))

    def claim(self) -> None:
        """Record that this process goes on with the run, which fences out any that had it before."""
        if not self.claimed and self.head.seq:
            self.record_raw("resumed", self.lease.facts if self.lease else {})
        self.claimed = True

    def queue(self) -> None:
        """Leave it for the next worker."""
        self.record_raw("resumed", {"queued": True})

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Commit what is pending, and what the block records. Raises Taken if another writer came first."""
        journal, before = self.kernel.journal, self.head
        with journal.database.write() as tx:
            if before.seq:
                db_locks.run(tx, self.id)
            elif self.with_first_commit:
                self.with_first_commit(tx)
            yield tx
            if not (pending := self.pending):
                return
            rows, head = journal.append(tx, self.state, pending, before)
            if webhooks := self.kernel.config.webhooks:
                outbox.add(tx, webhooks, self.state, pending)
        self.head = head
        journal.announce(rows, before)
        if watcher := WATCHER.get():
            watcher(self.state, pending)

    def commit(self) -> None:
        if self.pending:
            with self.transaction():
                pass

    def stop(self, stop: Stop) -> None:
        """Commit the end or the wait, unless the journal already says just that."""
        state, last = self.state, self.state.events[-1]
        content = {"reason": stop.reason} | ({} if stop.output is None else {"output": stop.output})
        same = last.kind == "stopped" and (last.facts["status"], last.content) == (stop.status, content)
        if not same or last.facts.get("waits_below") != (stop.waits_below or None):
            facts = {
                "status": stop.status,
                "keep_until": stop.keep_until,
                "cause": stop.cause,
                "waits_for": stop.waits_for,
                "waits_below": stop.waits_below,
            }
            self.record_raw("stopped", {name: value for name, value in facts.items() if value}, content)
            if state.brief and not stop.keep_until and not (state.accepted and stop.status in RESUMABLE):
                self.record_raw("pruned", {})
        self.commit()

    def catch_up(self) -> bool:
        """Take in what another writer added. False if they took the run over.

        What was pending is dropped, to be decided afresh, but for outcomes: those have happened.
        The result of a wait only follows from the record, which may now have the event that it lacked.
        """
        outcomes = [
            event
            for event in self.pending
            if event.kind in OUTCOMES and event.facts.get("outcome") != "lost" and "waited" not in event.facts
        ]
        claimed = self.claimed and not any(event.kind == "resumed" for event in self.pending)
        known, fresh = self.head.seq, Run.load(self.kernel, self.id)
        self.state, self.head, self.claimed = fresh.state, fresh.head, claimed
        if not claimed:
            return True
        for event in self.state.events[known:]:
            if event.kind not in _FROM_OUTSIDE and event.facts.get("status") != "cancelled":
                return False
        for event in outcomes:
            self.record_raw(event.kind, event.facts, event.content)
        return True
