"""What a framework's session has read that no stranger wrote."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from checkrein.core.events import Acted, Asked, Intended
from checkrein.core.fields import Record, fact
from checkrein.core.state import State
from checkrein.flows.agent.provenance import flatten, vouched_for
from checkrein.flows.guard.flow import recorded_call
from checkrein.flows.guard.framework.call_index import CallIndex


class UnruledTools(Record):
    """The part of a model request that says that it offered tools whose results the guard never sees."""

    unruled: bool = fact(default=False)


@dataclass(frozen=True, slots=True)
class Conversation:
    """What the framework's history shows."""

    said: Sequence[str] = ()
    """The user's messages."""
    results: Collection[str] = ()
    """The ids of the calls whose results are in it."""


class Provenance:
    """A session's trusted results, and whether it has had any others."""

    def __init__(self) -> None:
        self._seen, self._untrusted = 0, False
        self._running: set[str] = set()
        """The calls under way during which no model has been asked. Another agent's words vouch for nothing."""
        self._results: list[Acted] = []
        self._sources: list[tuple[str, str]] = []

    @classmethod
    def of(cls, state: State) -> "Provenance":
        """Up to date. Each event is read once."""
        found: Provenance = state.derived.get(cls) or state.derived.setdefault(cls, cls())
        for event in state.events[found._seen :]:
            if isinstance(event, Asked):
                found._untrusted |= event.view(UnruledTools).unruled
                found._running.clear()
            elif isinstance(event, Intended):
                found._running.add(event.proposal)
            elif isinstance(event, Acted):
                found._untrusted |= event.untrusted
                if event.outcome == "ok" and not event.untrusted and event.proposal in found._running:
                    found._results.append(event)
        found._seen = len(state.events)
        return found

    def is_untrusted(self, state: State, conversation: Conversation) -> bool:
        """A result that came from outside the session may be anyone's words."""
        return self._untrusted or not CallIndex.of(state).ids.issuperset(conversation.results)

    def trusted_args(self, state: State, args: dict[str, Any], given: Any) -> dict[str, bool]:
        """`given` is all that the host vouches for."""
        for acted in self._results[len(self._sources) :]:
            self._sources.append((flatten(acted.value), flatten(recorded_call(state, acted.proposal)["args"])))
        return vouched_for(args, [(flatten(given), ""), *self._sources])
