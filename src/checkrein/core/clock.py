"""Time, which is always passed in."""

import asyncio
import re
from datetime import UTC, datetime, timedelta

_UNITS = {"w": 604800.0, "d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) *(ms|[smhdw])")
_LONGEST = timedelta(days=36500)


class Clock:
    """The source of time for a harness. `checkrein.testing.Clock` is one that a test moves."""

    def now(self) -> datetime:
        """In UTC."""
        return datetime.now(UTC)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def stamp(self, offset: timedelta = timedelta()) -> str:
        """A UTC time of fixed width, so that stamps compare as text in Python and in SQL alike."""
        return (self.now() + offset if offset else self.now()).isoformat("T", "milliseconds")[:23] + "Z"


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    # A capital M is left out: it could mean months.
    elif isinstance(value, str) and (match := _DURATION.fullmatch(re.sub("[SHDW]", _lower, value.strip()))):
        seconds = float(match[1]) * _UNITS[match[2]]
    else:
        raise ValueError(f'{value!r} is not a duration; write it like "90s", "2m", "12h" or "7d"')
    if not 0 <= seconds <= _LONGEST.total_seconds():
        raise ValueError("a duration must be between 0 and 100 years")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    millis = round(duration.total_seconds() * 1000)
    unit = next(unit for unit in ("d", "h", "m", "s", "ms") if millis % round(_UNITS[unit] * 1000) == 0)
    return f"{millis // round(_UNITS[unit] * 1000)}{unit}"


def _lower(match: re.Match[str]) -> str:
    return match[0].lower()
