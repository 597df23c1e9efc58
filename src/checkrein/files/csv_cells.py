"""The value in a CSV cell, by the type that a contract gives its column."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from checkrein.core.schemas import Schema, branches
from checkrein.core.syntax import format_json_error
from checkrein.core.values import loads

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_BOOLEANS = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)
_FORMULA_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:REF|VALUE|NUM|NULL|SPILL|DIV/0)!)")
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)"
        rf"(?:\d*|[1-9]\d{{0,2}}(?P<group>[{other} '\u2019\xa0\u202f])(?:\d{{2,3}}(?P=group))*\d{{3}})"
        rf"(?:[{mark}]\d+)?(?:[eE][-+]?\d{{1,2}})?",
        re.ASCII,
    )
    for mark, other in ((".", ","), (",", "."))
}
_DATE = re.compile(r"(?P<day>.*?\d)(?:(?:T|,? +)(?P<time>\d\d?:\d\d.*))?")
_CLOCK = re.compile(r"^(\d\d?)(:\d\d(?::\d\d)?)\s?([AP])M", re.IGNORECASE)
_NAMED_DATES = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_NUMERIC_DATES = {"dmy": ("%Y %m %d", "%d %m %Y"), "mdy": ("%Y %m %d", "%m %d %Y")}
_LONGEST = 100
"""No longer text is tried as a number or a date."""


@dataclass(frozen=True, slots=True)
class Readings:
    """A date or a number, whose meaning may depend on the region in which it was written."""

    option: str
    """The command-line option that names the convention."""
    values: dict[str, Any]
    """Its value under each convention that can read it."""


class CellType:
    """What a contract allows in one column, and how a cell's text is read as that."""

    def __init__(self, schemas: list[Any], root: Schema) -> None:
        self._nodes, self._root = branches({"anyOf": schemas}, root), root
        self.types = {name for node in self._nodes for name in _types_of(node)}
        self._dates = {node.get("format") for node in self._nodes} & {"date", "date-time"}
        self._numeric = bool(self.types & {"number", "integer"})

    def read(self, text: str) -> Any:
        """Its value or its Readings. Raises ValueError with the cause, or leaves text for the contract to refuse."""
        if _FORMULA_ERROR.fullmatch(text):
            raise ValueError("a formula's error; correct it in the spreadsheet")
        if _ROUNDED.fullmatch(text) and "number" not in self.types:
            raise ValueError("which a spreadsheet has rounded; format the column as text, and enter it again")
        if self._numeric and len(text) <= _LONGEST and (numbers := dict(self._as_number(text))):
            return Readings("--decimal-mark", numbers)
        if self._dates and len(text) <= _LONGEST and (dates := dict(self._as_date(text))):
            return Readings("--date-order", dates)
        if self._dates and not self._numeric and re.fullmatch(r"\d{5}(?:[.,]\d+)?", text):
            raise ValueError("a spreadsheet's count of days; format the column as a date")
        if "boolean" in self.types and text.lower() in _BOOLEANS:
            return _BOOLEANS[text.lower()]
        if self.types & {"array", "object"} and text.startswith(("[", "{")):
            try:
                return loads(text)
            except ValueError as error:
                raise ValueError(f"which cannot be read: {format_json_error(error)}") from None
        if "array" in self.types and "string" not in self.types:
            return self._as_list(text)
        if self._numeric and "string" not in self.types:
            raise ValueError("which is not a plain number; write digits, with no unit, currency or percent sign")
        return text

    def _as_number(self, text: str) -> Iterator[tuple[str, Any]]:
        text = text.replace("\N{MINUS SIGN}", "-")
        if "string" in self.types and re.match(r"0\d|\+\d+$", text):
            return  # A postcode or a phone number.
        for mark, pattern in _NUMBERS.items():
            if match := pattern.fullmatch(text):
                exact = Decimal((text.replace(match["group"], "") if match["group"] else text).replace(mark, "."))
                number = int(exact) if exact == int(exact) else float(exact)
                # A Decimal field takes text too, which keeps every digit.
                yield mark, str(exact) if "string" in self.types and Decimal(str(number)) != exact else number

    def _as_date(self, text: str) -> Iterator[tuple[str, str]]:
        if not (match := _DATE.fullmatch(text)):
            return
        time = _CLOCK.sub(lambda at: f"{int(at[1]) % 12 + 12 * (at[3] in 'Pp')}{at[2]}", match["time"] or "")
        # A spreadsheet shows a date as midnight when its column has a format for times.
        if not time.strip("0:") and "date" in self._dates:
            time = ""
        for order in _NUMERIC_DATES:
            if day := _parse_date(match["day"], order):
                yield order, f"{day}T{time}" if time else str(day)

    def _as_list(self, text: str) -> list[Any]:
        """Items are set apart by line breaks or semicolons, or else by commas."""
        item = CellType([node.get("items") for node in self._nodes], self._root)
        if item.types & {"array", "object"}:
            raise ValueError("and the contract wants a nested list; write it as JSON")
        unclear = ValueError('which can be read in two ways; write it as JSON, such as [1, 2.5] or ["2026-01-31"]')
        separator = "[;\n]" if re.search("[;\n]", text) else ","
        if item._numeric and separator == "," and re.search(r"\d,\d", text):
            raise unclear
        values: list[Any] = []
        for value in map(item.read, filter(None, map(str.strip, re.split(separator, text)))):
            meanings = set(value.values.values()) if isinstance(value, Readings) else {value}
            if len(meanings) > 1:
                raise unclear
            values += meanings
        return values


def _types_of(node: Schema) -> list[str]:
    if declared := node.get("type"):
        return [declared] if isinstance(declared, str) else declared
    listed = [node["const"]] if "const" in node else node.get("enum", ())
    return [_TYPES[type(value)] for value in listed if type(value) in _TYPES]


@lru_cache(maxsize=1024)
def _parse_date(text: str, order: str) -> date | None:
    for format in _NAMED_DATES if re.search("[A-Za-z]", text) else _NUMERIC_DATES[order]:
        with suppress(ValueError):
            return datetime.strptime(re.sub(r"[-/., ]+", " ", text), format).date()  # noqa: DTZ007
    return None
