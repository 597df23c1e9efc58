"""Finds a call that a framework makes again: after a pause, after a crash, or because a node runs twice."""

from dataclasses import dataclass
from typing import Any

from checkrein.core.events import Acted, Answered, Returned, Ruled
from checkrein.core.state import State
from checkrein.flows.guard.events import GuardedCall
from checkrein.flows.guard.framework.executor import Paused
from checkrein.flows.guard.framework.tools import ToolCall


@dataclass(slots=True)
class KnownCall:
    """One call of the model's. It keeps its key in the session until a try at it has begun."""

    name: str
    """The id and the digest under which it was first seen."""
    digest: str
    turn: int = 0
    """How many model requests had been answered when it was last tried."""
    key: str = ""
    end: Acted | Returned | None = None
    """How its latest try ended."""
    progress: Any = None
    """How far its sub-agents had come when it last paused."""

    @property
    def is_held(self) -> bool:
        return self.end is not None and self.end.outcome == "held"


def name_of(call: ToolCall) -> str:
    return f"{call.digest} {call.id}"


class CallIndex:
    """A session's calls by the ids that the model gave them."""

    def __init__(self) -> None:
        self._by_id: dict[str, dict[str, KnownCall]] = {}
        self._by_key: dict[str, KnownCall] = {}
        self._held: dict[str, KnownCall] = {}
        self._seen = self._turn = 0
        self.last_proposed: list[str] = []
        self.ids: set[str] = set()
        """Of every call that a model has proposed in the session."""

    @classmethod
    def of(cls, state: State) -> "CallIndex":
        """Up to date. Each event is read once."""
        index: CallIndex = state.derived.get(cls) or state.derived.setdefault(cls, cls())
        for event in state.events[index._seen :]:
            match event:
                case Answered():
                    index._turn, index.last_proposed = index._turn + 1, [id for id, *_ in event.calls]
                    # Some providers use an id again, and what a model proposes anew is a new call.
                    for id in index.last_proposed:
                        index._by_id.pop(id, None)
                        index.ids.add(id)
                case Ruled():
                    index._add(event)
                case Acted() | Returned() if known := index._by_key.get(event.proposal):
                    known.end, known.progress = event, event.view(Paused).progress or known.progress
                    if known.is_held:
                        index._held[known.digest] = known
        index._seen = len(state.events)
        return index

    def _add(self, ruled: Ruled) -> None:
        call = ruled.view(GuardedCall).call
        if "name" in call:
            digest, _, id = call["name"].partition(" ")
            known = self._by_key.get(call.get("tries", [ruled.proposal])[-1]) or KnownCall(call["name"], digest)
            known.key, known.end, known.turn = ruled.proposal, None, self._turn
            self._by_key[known.key] = self._by_id.setdefault(id, {})[digest] = known

    def find(self, call: ToolCall) -> KnownCall | None:
        digest, same_id = call.digest, self._by_id.get(call.id, {})
        if known := same_id.get(digest):
            return known
        if call.approved and len(same_id) == 1:
            # Arguments that were edited in the framework alone count for nothing.
            return next(iter(same_id.values()))
        # Where a run could not pause, the model was told to make the same call again.
        held = self._held.get(digest)
        return held if held and held.is_held and held.turn < self._turn else None
