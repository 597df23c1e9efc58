"""Dates and times as YAML and site generators write them, respelt as JSON Schema's formats want them."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from jsonschema_rs import ValidationError

_Place = tuple[str | int, ...]
_TIMESTAMP = re.compile(
    r"(?P<year>\d{4})-(?P<month>\d\d?)-(?P<day>\d\d?)"
    r"(?:(?:[Tt]|[ \t]+)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<fraction>\.\d*)?)?"
    r"[ \t]*(?P<zone>[Zz]|UTC|GMT|(?P<sign>[-+])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?)?",
    re.ASCII,
)


def lacks_zone(value: object) -> bool:
    """Whether it is a date and a time of day with no time zone."""
    return isinstance(value, str) and bool((at := _TIMESTAMP.fullmatch(value)) and at["hour"] and not at["zone"])


def with_standard_times(value: Any, errors: Iterable[ValidationError], assume_utc: bool) -> Any:
    """The value with each date or time that the errors are about in RFC 3339, if it can be read."""
    found = ((place, text, _standard(text, assume_utc)) for place, text in _refused(list(errors)))
    changes = {place: standard for place, text, standard in found if standard != text}
    return _changed(value, (), changes) if changes else value


def _refused(errors: list[ValidationError]) -> Iterator[tuple[_Place, str]]:
    """Text that a date's or a time's format refused, unless a `pattern` beside it insists on another spelling."""
    spelt = {tuple(error.instance_path) for error in errors if error.kind.name == "pattern"}
    for error in errors:
        kind, place = error.kind.name, tuple(error.instance_path)
        detail: dict[str, Any] = error.kind.as_dict() if kind in ("format", "anyOf", "oneOf") else {}
        if detail.get("format") in ("date", "date-time") and place not in spelt:
            yield place, str(error.instance)
        for branch in detail.get("context", ()):
            yield from _refused(branch)


def _standard(text: str, assume_utc: bool) -> str:
    if not (at := _TIMESTAMP.fullmatch(text)) or (at["hour"] and not at["zone"] and not assume_utc):
        return text
    day = f"{at['year']}-{at['month']:0>2}-{at['day']:0>2}"
    if not at["hour"]:
        return day
    zone = f"{at['sign']}{at['hours']:0>2}:{at['minutes'] or '00'}" if at["sign"] else "Z"
    return f"{day}T{at['hour']:0>2}:{at['minute']}:{at['second'] or '00'}{(at['fraction'] or '').rstrip('.')}{zone}"


def _changed(value: Any, place: _Place, changes: dict[_Place, str]) -> Any:
    if isinstance(value, dict):
        return {key: _changed(item, (*place, key), changes) for key, item in value.items()}
    if isinstance(value, list):
        return [_changed(item, (*place, index), changes) for index, item in enumerate(value)]
    return changes.get(place, value)
