"""Waiting for an outside event or a time: what a function returns to ask for it, and the wait on record."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from checkrein.core.clock import Clock, parse_duration
from checkrein.core.errors import InputError
from checkrein.core.events import Elapsed, Parked, Signalled
from checkrein.core.status import WaitInfo

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,99}")


def event_name(given: object) -> str:
    if not isinstance(given, str) or not _NAME.fullmatch(name := given.strip()):
        raise InputError("an event's name is 1 to 100 letters, digits and _ . : -, and begins with a letter or a digit")
    return name


def same_event(one: str | None, other: str | None) -> bool:
    return one is not None and other is not None and one.lower() == other.lower()


class Wait:
    """Returned by a tool or a decision's `act`, to have the run wait for an event, for a time, or for either."""

    def __init__(
        self, event: str | None = None, *, until: datetime | None = None, timeout: str | float | timedelta | None = None
    ) -> None:
        if until is not None and timeout is not None:
            raise InputError("a Wait takes until or timeout, not both")
        if event is None and until is None and timeout is None:
            raise InputError("a Wait needs an event, until or timeout")
        if until is not None and not (isinstance(until, datetime) and until.utcoffset() is not None):
            raise InputError("a Wait's until is a datetime with a time zone")
        self.event = None if event is None else event_name(event)
        try:
            self.until = until and until.astimezone(UTC)
            span = timedelta(seconds=timeout) if isinstance(timeout, int | float) else timeout
            self.timeout = None if span is None else parse_duration(span)
        except (ValueError, OverflowError) as error:
            raise InputError(f"a Wait's time cannot be used: {error}") from None

    def _deadline(self, clock: Clock) -> str | None:
        if self.until is not None:
            return self.until.isoformat("T", "milliseconds")[:23] + "Z"
        return None if self.timeout is None else clock.stamp(self.timeout)


@dataclass(slots=True, eq=False)
class WaitState:
    """One wait on a run's record."""

    opened: Parked
    end: Signalled | Elapsed | None = None

    @property
    def id(self) -> str:
        return self.opened.wait

    def info(self, run: str) -> WaitInfo:
        opened = self.opened
        return {"id": self.id, "run": run, "tool": opened.tool, "event": opened.event, "until": opened.until}


def format_wait(event: str | None, until: str | None) -> str:
    """The words that follow "waits"."""
    return " ".join(filter(None, (event and f'for the event "{event}"', until and f"until {until}")))
