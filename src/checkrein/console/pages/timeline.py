"""Cuts a run's timeline into pages, and nests the timelines of its child runs in it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from checkrein.audit import audit_records
from checkrein.audit.prompts import PromptChange, changes, prompts_of
from checkrein.audit.record_types import AuditRecord
from checkrein.audit.timeline import Entry, describe
from checkrein.console.pages.formatting import pretty
from checkrein.core.errors import StoreError
from checkrein.core.events import Acted, Answered, Asked, Event, Intended
from checkrein.journal.store import reading
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import child_id
from checkrein.kernel.undo import is_undo

PAGE, NESTED_STEPS, NESTED_RUNS = 300, 60, 40
"""Steps on a page; steps shown of each child; children shown on a page. A link leads to the rest."""
FOLD_FROM, CUT_AT = 600, 20_000
"""The lengths of a value, in characters."""


@dataclass
class Step:
    """An entry of a timeline, with its event and its time since the run began."""

    entry: Entry
    event: Event
    elapsed: str
    child: "Timeline | None" = None

    @property
    def undoes(self) -> str | None:
        """The key of the call that this step reverses."""
        key = getattr(self.event, "proposal", "")
        return key.split(" ", 2)[2] if is_undo(key) else None


@dataclass
class Timeline:
    """One page of a run's steps."""

    run: str
    record: AuditRecord | None
    """None if it cannot be read."""
    task: str = ""
    steps: list[Step] = field(default_factory=list)
    following: int | None = None
    """The number of the first event that is left out."""
    prompts: list[PromptChange] = field(default_factory=list)
    """What the calls among these steps were sent. A child's are on its own page."""

    @property
    def status(self) -> str:
        return self.record["status"] if self.record else "damaged"


def timeline(kernel: Kernel, record: AuditRecord, start: int = 1) -> Timeline:
    return _timeline(kernel, record, start, PAGE, iter(range(NESTED_RUNS)))


def _timeline(kernel: Kernel, record: AuditRecord, start: int, limit: int, room: Iterator[int]) -> Timeline:
    run = record["run"]
    state = kernel.journal.fold(kernel.journal.rows(run))
    page = Timeline(run, record, state.started.task)
    with reading(run):
        # Events that came after the record was read have not been verified.
        for event in state.events[start - 1 : len(record["events"])]:
            if len(page.steps) == limit:
                page.following = event.seq
                break
            entry, child = describe(state, event), None
            if isinstance(event, Intended) and event is not state.proposal(event.proposal).intents[0]:
                # A child that waited is started again, and is shown where it was first started.
                entry = None if kernel.journal.rows(child_id(kernel, run, event.proposal)) else entry
            elif isinstance(event, Intended) and (child := _child(kernel, run, event.proposal, room)):
                entry = Entry("Child run", f"{event.tool}, task {child.task}" if child.task else event.tool)
            # A child's result is in its own timeline.
            if entry and not (isinstance(event, Acted) and event.child):
                entry = replace(entry, values=[pair for pair in entry.values if pair[1] not in (None, {})])
                page.steps.append(Step(entry, event, between(record["started"], event.at), child))
        if limit == PAGE:
            calls = {step.event.call for step in page.steps if isinstance(step.event, Asked | Answered)}
            page.prompts = list(changes(prompts_of(state, calls)))
    return page


def _child(kernel: Kernel, parent: str, key: str, room: Iterator[int]) -> Timeline | None:
    if not (rows := kernel.journal.rows(run := child_id(kernel, parent, key))):
        return None
    try:
        limit = 0 if next(room, None) is None else NESTED_STEPS
        return _timeline(kernel, audit_records.record(kernel, rows), 1, limit, room)
    except StoreError:
        return Timeline(run, None)


def shown(value: Any) -> tuple[Any, bool]:
    """The value, cut if it is very long, and whether it is short enough to be seen without a click."""
    text = value if isinstance(value, str) else pretty(value)
    if len(text) > CUT_AT:
        return f"{text[:CUT_AT]}\n… and {len(text) - CUT_AT:,} more characters, which checkrein show gives.", False
    return value, len(text) <= FOLD_FROM and text.count("\n") <= 12


def between(first: str, last: str) -> str:
    return span((datetime.fromisoformat(last) - datetime.fromisoformat(first)).total_seconds() * 1000)


def span(millis: float) -> str:
    for unit, size in (("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1000)):
        if millis >= size:
            return f"{millis / size:.1f}".removesuffix(".0") + f" {unit}"
    return f"{max(millis, 0):.0f} ms"
