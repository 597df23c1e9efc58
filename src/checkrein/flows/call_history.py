"""A run's tool calls and how each stands. Agents and guards keep the same history, which rules read as `run.calls`."""

from collections.abc import Iterable
from typing import Any

from checkrein.core.events import Acted, Approved, Event, Held, Intended, NotStarted, Parked, Returned, Suspended
from checkrein.core.state import State
from checkrein.policy.call_list import RESULT, CallList

CallEntry = dict[str, Any]
"""A call's `tool`, `args`, `status` and, once it has one, `result`. It is a plain dict, as rules read it."""
CALL_STATUSES = ("pending", "waiting", "done", "failed", "rejected", "unknown")
_STATUS_BY_OUTCOME = {
    "ok": "done",
    "confirmed": "done",
    "passed": "done",
    "prompted": "waiting",
    "held": "waiting",
    "paused": "waiting",
    "timeout": "unknown",
    "rejected": "rejected",
    "needs_info": "rejected",
}


class CallHistory:
    """The calls that have been ruled on, oldest first. Its owner adds each call, and passes on the events after it."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.entries = CallList()
        self.by_key: dict[str, CallEntry] = {}
        self.unknown: dict[str, CallEntry] = {}
        """The calls that may have taken effect: they timed out, or began and have no result."""
        self.repeated: set[str] = set()
        """Those of them that a person has since had repeated, with success."""

    def add(self, key: str, tool: str, args: Any) -> CallEntry:
        entry = self.by_key[key] = {"tool": tool, "args": args, "status": "pending"}
        self.entries.append(entry)
        return entry

    def add_from_child(self, key: str, entries: Iterable[CallEntry]) -> None:
        """The calls of the child run that carried out the call `key`."""
        for index, entry in enumerate(entries):
            self.entries.append(entry)
            if entry["status"] == "unknown":
                self.unknown[f"{key}/{index}"] = entry

    def unknown_like(self, tool: str, args: Any) -> list[str]:
        """The keys of the calls of unknown outcome that have this tool and these arguments."""
        return [key for key, entry in self.unknown.items() if entry["tool"] == tool and entry["args"] == args]

    def apply(self, event: Event) -> None:
        match event:
            case Intended() if not event.repeatable and (entry := self.by_key.get(event.proposal)):
                self.unknown[event.proposal] = entry
            case Acted() | Returned() if entry := self.by_key.get(event.proposal):
                self._end(entry, event)
            case Suspended() if entry := self.by_key.get(event.proposal):
                entry["status"] = "waiting"
                self.unknown.pop(event.proposal, None)
            case NotStarted() if self._state.proposal(event.proposal).intent is None:
                self.unknown.pop(event.proposal, None)
            case Held() | Parked() if entry := self.by_key.get(event.proposal):
                entry["status"] = "waiting"
                if isinstance(event, Parked):
                    self.unknown.pop(event.proposal, None)
            case Approved() if entry := self.by_key.get(self._state.approvals[event.approval].proposal):
                if event.edit:
                    entry["args"] = event.edit["args"]
                if not event.needs:
                    entry["status"] = "pending"

    def _end(self, entry: CallEntry, event: Acted | Returned) -> None:
        entry["status"] = _STATUS_BY_OUTCOME.get(event.outcome, "failed")
        if event.outcome == "ok" and event.has_value:
            entry[RESULT] = event.value
        if entry["status"] == "unknown":
            self.unknown[event.proposal] = entry
            self.repeated.discard(event.proposal)
        elif isinstance(event, Acted):
            self.unknown.pop(event.proposal, None)
            if event.outcome == "ok" and event.basis == "approval":
                self.repeated.update(self.unknown_like(entry["tool"], entry["args"]))
