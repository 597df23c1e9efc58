"""What is known at load about a value: from its JSON Schema, or from the expression that makes it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from checkrein.core.forks import cached_property
from checkrein.core.schemas import Schema, fields, resolve

JSON_KINDS: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    tuple: "array",
    dict: "object",
}
KINDS = frozenset({*JSON_KINDS.values(), "bytes", "timestamp", "duration", "type"})
_MOST_OPTIONS = 256
IS_A_CALL = "x-call"
"""Marks the schema of an item of `run.calls`, whose `args` and `result` depend on its `tool`."""
_UNDECLARED = "\0"


@dataclass(frozen=True, eq=False)
class _Option:
    """One thing that a value may be. It then meets all of `schemas`."""

    schemas: tuple[Schema, ...]
    root: Schema
    made_of: "Shape | None" = None
    """The items of a list that an expression builds."""
    parts: "Mapping[str, Shape] | None" = None
    """The fields of an object that is put together from several schemas."""

    @cached_property
    def listed(self) -> list[list[object]]:
        enums = [schema["enum"] for schema in self.schemas if "enum" in schema]
        return enums + [[schema["const"]] for schema in self.schemas if "const" in schema]

    @cached_property
    def kinds(self) -> frozenset[str]:
        types = [schema["type"] for schema in self.schemas if "type" in schema]
        named = ([each] if isinstance(each, str) else each for each in types)
        return KINDS.intersection(
            *({name.replace("integer", "number") for name in names} for names in named),
            *({JSON_KINDS.get(type(value)) for value in values} for values in self.listed),
        )

    def items(self) -> "Shape":
        if self.made_of is not None:
            return self.made_of
        uniform = [each.get("items") for each in self.schemas if "prefixItems" not in each]
        return Shape.of({"allOf": uniform}, self.root)

    def field(self, name: str) -> "Shape | None":
        if self.parts is not None:
            return self.parts.get(name)
        found = [part for schema in self.schemas for part in _describing(schema, name)]
        if found:
            return Shape.of({"allOf": found}, self.root)
        closed = any("properties" in each or each.get("additionalProperties") is False for each in self.schemas)
        return None if closed else ANYTHING


def _describing(schema: Schema, name: str) -> list[object]:
    found = [part for pattern, part in schema.get("patternProperties", {}).items() if _fits(pattern, name)]
    if name in schema.get("properties", ()):
        found.append(schema["properties"][name])
    if not found and isinstance(others := schema.get("additionalProperties"), dict):
        found.append(others)
    return found


def _fits(pattern: str, name: str) -> bool:
    try:
        return re.search(pattern, name) is not None
    except re.error:
        # JSON Schema has patterns that Python lacks, such as \p{L}, and they must not fail the load.
        return True


def _options(schema: object, root: Schema, above: tuple[int, ...] = ()) -> list[tuple[Schema, ...]]:
    """The schema as alternatives, each of which is a set of schemas that all hold."""
    if not isinstance(schema, dict) or id(schema) in above:
        return [] if schema is False else [()]
    choices = [[part] for part in schema.get("allOf", ())]
    choices += [schema[keyword] for keyword in ("anyOf", "oneOf") if keyword in schema]
    if isinstance(reference := schema.get("$ref"), str):
        choices.insert(0, [resolve(reference, root)])
    found: list[tuple[Schema, ...]] = [(schema,)]
    for choice in choices:
        ways = [way for part in choice for way in _options(part, root, (*above, id(schema)))]
        # Choices multiply. Leaving one out only widens what the value may be.
        if len(found) * len(ways) <= max(_MOST_OPTIONS, len(found), len(ways)):
            found = [option + way for option in found for way in ways]
    return found


class Shape:
    """Everything that a value may be. With no options, it is the item of an empty list."""

    def __init__(self, options: Iterable[_Option]) -> None:
        self._options = tuple(dict.fromkeys(options))
        self._fields: dict[str, Shape | None] = {}
        self.kinds: frozenset[str] = frozenset().union(*(option.kinds for option in self._options))

    @staticmethod
    def of(schema: Schema, root: Schema | None = None) -> "Shape":
        root = schema if root is None else root
        return Shape(_Option(schemas, root) for schemas in _options(schema, root))

    @staticmethod
    def list_of(items: "Shape") -> "Shape":
        return Shape([_Option(({"type": "array"},), {}, items)])

    @staticmethod
    def object_of(parts: Mapping[str, "Shape"]) -> "Shape":
        return Shape([_Option(({"type": "object", "properties": dict.fromkeys(parts, True)},), {}, parts=parts)])

    @staticmethod
    def either(shapes: Iterable["Shape"]) -> "Shape":
        distinct = list(dict.fromkeys(shapes))
        if len(distinct) == 1:
            return distinct[0]
        return Shape(option for shape in distinct for option in shape._options)

    def _as(self, kind: str) -> list[_Option]:
        return [option for option in self._options if kind in option.kinds]

    @cached_property
    def strings(self) -> frozenset[str] | None:
        """The only strings that it may be, or None where it may be any."""
        options = self._as("string")
        if not all(option.listed for option in options):
            return None
        return frozenset(
            value
            for option in options
            for value in option.listed[0]
            if isinstance(value, str) and all(value in others for others in option.listed[1:])
        )

    @cached_property
    def items(self) -> "Shape":
        return Shape.either(option.items() for option in self._as("array"))

    @cached_property
    def names(self) -> frozenset[str]:
        """The fields that are declared, also under a condition."""
        objects = self._as("object")
        return frozenset(name for each in objects for name in fields({"allOf": each.schemas}, each.root))

    @cached_property
    def declared(self) -> dict[str, "Shape"]:
        return {name: self.field(name) or ANYTHING for name in self.names}

    @cached_property
    def values(self) -> "Shape":
        """A field whose name is not known at load."""
        schemas = [schema for option in self._as("object") for schema in option.schemas]
        if any("patternProperties" in schema for schema in schemas):
            return ANYTHING
        shapes = [*self.declared.values(), *filter(None, [self.field(_UNDECLARED)])]
        return Shape.either(shapes) if shapes else ANYTHING

    @cached_property
    def is_a_call(self) -> bool:
        return any(IS_A_CALL in schema for option in self._options for schema in option.schemas)

    def field(self, name: str) -> "Shape | None":
        """None where it has no such field."""
        if name not in self._fields:
            found = [shape for option in self._as("object") if (shape := option.field(name))]
            self._fields[name] = Shape.either(found) if found else ANYTHING if name in self.names else None
        return self._fields[name]

    def __str__(self) -> str:
        if self.kinds == KINDS:
            return "anything"
        return " or ".join(format_kind(kind) for kind in sorted(self.kinds, key=lambda kind: (kind == "null", kind)))


def format_kind(kind: str) -> str:
    return {"null": "null", "bytes": "bytes", "array": "a list", "object": "an object"}.get(kind, f"a {kind}")


ANYTHING = Shape.of({})
OF_KIND = {kind: Shape.of({"type": kind}) for kind in KINDS}
