"""The value of `run.calls`, from which a rule takes only the calls of the tools that it is about."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

RESULT = "result"


def without_results(calls: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{key: value for key, value in call.items() if key != RESULT} if RESULT in call else call for call in calls]


def as_read(calls: Any, *, with_results: bool) -> Any:
    """A result can be large or unreadable, so only a rule that names it is given it. Until there is one, it is null."""
    if not isinstance(calls, list | CallView) or not all(type(call) is dict for call in calls):
        return calls
    return [{RESULT: None, **call} for call in calls] if with_results else without_results(calls)


class CallList(list[Any]):
    """A list of calls that only grows, and finds those of a tool without going through the others."""

    def __init__(self, calls: Iterable[Any] = ()) -> None:
        super().__init__(calls)
        self._index: tuple[int, dict[str, list[int]]] = 0, {}

    def of_tools(self, wanted: Callable[[str], bool], end: int) -> list[Any]:
        """Among the first `end`."""
        known, places = self._index
        if known < (size := len(self)):
            added: dict[str, list[int]] = {}
            for place in range(known, size):
                added.setdefault(self[place]["tool"], []).append(place)
            for tool, new in added.items():
                places.setdefault(tool, []).extend(new)
            self._index = size, places
        # A set, since two threads may have indexed the same calls.
        found = set(chain.from_iterable(own for tool, own in list(places.items()) if wanted(tool)))
        return [self[place] for place in sorted(found) if place < end]


class CallView:
    """Lists of calls, end to end and as long as they are now, without some of their calls. Nothing is copied."""

    def __init__(self, *lists: CallList, end: int | None = None, without: Sequence[Any] = ()) -> None:
        """`end` cuts each list short. Each call in `without` is one of those that remain."""
        self._parts = [(calls, len(calls) if end is None else min(end, len(calls))) for calls in lists]
        self._left_out = {id(call): call for call in without}

    def __len__(self) -> int:
        return sum(end for _, end in self._parts) - len(self._left_out)

    def __iter__(self) -> Iterator[Any]:
        return (call for calls, end in self._parts for call in islice(calls, end) if id(call) not in self._left_out)

    def of_tools(self, wanted: Callable[[str], bool]) -> list[Any]:
        found = chain.from_iterable(calls.of_tools(wanted, end) for calls, end in self._parts)
        return [call for call in found if id(call) not in self._left_out]


def of_tools(calls: Any, wanted: Callable[[str], bool]) -> Any:
    """What is not a list of calls is left as it is, for the rule to find fault with."""
    if isinstance(calls, CallView):
        return calls.of_tools(wanted)
    try:
        tools = {tool: type(tool) is not str or wanted(tool) for tool in {call["tool"] for call in calls}}
    except (TypeError, KeyError):
        return calls
    return [call for call in calls if tools[call["tool"]]] if type(calls) is list else calls
