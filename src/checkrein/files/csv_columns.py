"""A CSV file's columns: the field that each heading names, and the convention that its cells follow."""

import re
from dataclasses import dataclass
from typing import Any

from checkrein.core.schemas import Schema, branches
from checkrein.core.values import MAX_DEPTH, quote
from checkrein.files.csv_cells import CellType, Readings


@dataclass(frozen=True, slots=True)
class CsvFormat:
    """The contract that gives a file's columns their types, and what the user has said of its dates and numbers."""

    schema: Schema
    date_order: str | None = None
    decimal_mark: str | None = None


class Column:
    """One column of a CSV file. Every cell is `read` before any is `settled`."""

    def __init__(self, heading: str, format: CsvFormat) -> None:
        root = format.schema
        self.path: tuple[str, ...] = ()
        self.declared, self._required = False, True
        schemas: list[Any] = [root]
        top = branches(root, root)
        nested = _field(heading, top) is None and _field(heading.partition(".")[0], top) is not None
        for step in heading.split(".", MAX_DEPTH) if nested else [heading]:
            name = _field(step, nodes := branches({"anyOf": schemas}, root))
            self.path, self.declared = (*self.path, name or step), self.declared or name is not None
            self._required &= any(name in node.get("required", ()) for node in nodes)
            schemas = [node.get("properties", {}).get(name, node.get("additionalProperties")) for node in nodes]
        self.name, self._type = ".".join(self.path), CellType(schemas, root)
        self._stated = {"--date-order": format.date_order, "--decimal-mark": format.decimal_mark}
        self._fitting: dict[str, set[str]] = {}
        """By option, the conventions that can read every cell so far."""

    def read(self, text: str) -> Any:
        """The cell's value, or its Readings if there are several. Raises ValueError with the cause."""
        try:
            found = self._type.read(text)
        except ValueError as error:
            raise ValueError(f"{self.name} is {quote(text)}, {error}") from None
        if not isinstance(found, Readings):
            return found
        if stated := self._stated[found.option]:
            if stated not in found.values:
                raise ValueError(f"{self.name} is {quote(text)}, which does not fit {found.option} {stated}")
            return found.values[stated]
        self._fitting.setdefault(found.option, set(found.values)).intersection_update(found.values)
        first, *others = found.values.values()
        return found if any(other != first for other in others) else first

    def settled(self, found: Readings, text: str) -> Any:
        """The one reading that the column's other cells allow. Raises ValueError if they leave it open."""
        if len(fitting := self._fitting[found.option]) == 1:
            return found.values[next(iter(fitting))]
        choices = " or ".join(f"{value} ({found.option} {name})" for name, value in found.values.items())
        raise ValueError(f"{self.name} is {quote(text)}, which may be {choices}; pass the option that is right")

    def blanks(self) -> list[Any]:
        """What an empty cell can stand for. With nothing, the field is left out."""
        blanks: dict[str, Any] = {"null": None, "array": []}
        return [value for name, value in blanks.items() if self._required and name in self._type.types]


def _field(heading: str, nodes: list[Schema]) -> str | None:
    """The property with this name, or else the only one whose name or title differs in no letter or digit."""
    declared: list[tuple[str, Any]] = [item for node in nodes for item in node.get("properties", {}).items()]
    if any(name == heading for name, _ in declared):
        return heading
    titles = [(name, schema.get("title", "")) for name, schema in declared if isinstance(schema, dict)]
    for spellings in ([(name, name) for name, _ in declared], titles):
        if len(names := {name for name, spelling in spellings if _folded(spelling) == _folded(heading) != ""}) == 1:
            return names.pop()
    return None


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()
