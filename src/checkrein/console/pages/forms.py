"""A form made from a contract, and the value that its fields add up to.

The page carries the value that the form was made from. A field whose text comes back as it was sent keeps that
value, so what a browser does to line ends, or a parser to numbers, never counts as an edit.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from checkrein.console.pages import formatting
from checkrein.core.contracts import unreadable
from checkrein.core.schemas import Schema, resolve
from checkrein.core.values import dumps, format_path, loads

ABSENT: Any = object()
MAX_DEPTH, MAX_ITEMS = 8, 200
"""Past these, a part is edited as JSON."""
Kind = Literal["text", "number", "choice", "object", "list", "json"]
_KINDS: dict[str, tuple[Kind, type | tuple[type, ...]]] = {
    "string": ("text", str),
    "number": ("number", (int, float)),
    "integer": ("number", (int, float)),
    "object": ("object", dict),
    "array": ("list", list),
}
_BOUNDS = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most", "exclusiveMaximum": "below"}
_NUMBER = re.compile(r"[+-]?(\d{1,300}(\.\d{0,300})?|\.\d{1,300})([eE][+-]?\d{1,2})?", re.ASCII)
_LINE_END = re.compile(r"\r\n?")


@dataclass
class Field:
    """One input of a form, or a group of inputs for an object or a list."""

    name: str
    """By position, since a key may hold any character."""
    label: str
    kind: Kind
    schema: Schema
    value: Any
    required: bool
    nullable: bool
    fixed: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    parts: dict[Any, "Field"] = field(default_factory=dict)
    typed: str | None = None
    problems: list[str] = field(default_factory=list)
    carried: list[str] = field(default_factory=list)
    """What another person changed here while the form was open."""

    @property
    def unset(self) -> bool:
        return self.value is ABSENT or (self.value is None and self.kind != "json")

    @property
    def optional(self) -> bool:
        return self.nullable or not self.required

    @property
    def shown(self) -> str:
        if self.unset:
            return ""
        if self.kind == "choice":
            return _option(self.value)
        text = self.value if self.kind == "text" else formatting.pretty(self.value)
        return str(formatting.reveal(text)).replace("\r\n", "\n")

    @property
    def text(self) -> str:
        return self.shown if self.typed is None else self.typed

    @property
    def rows(self) -> int:
        """0 for a one-line input, which would drop any line end."""
        if (
            self.kind != "json"
            and "\n" not in self.text
            and len(self.text) <= 70
            and self.schema.get("maxLength", 0) <= 200
        ):
            return 0
        return min(max(sum(len(line) // 90 + 1 for line in self.text.split("\n")) + 1, 3), 20)

    @property
    def keypad(self) -> str | None:
        """A phone's keypad may have no minus, so it is not for a number that is expected to need one."""
        lowest = min(self.schema.get(bound, 0) for bound in ("minimum", "exclusiveMinimum"))
        if self.kind != "number" or lowest < 0 or self.text.startswith("-"):
            return None
        return "numeric" if self.schema.get("type") == "integer" else "decimal"

    @property
    def hint(self) -> str:
        if self.fixed:
            return "This cannot be edited."
        bounds = [f"{said} {self.schema[key]}" for key, said in _BOUNDS.items() if key in self.schema]
        notes = [
            self.schema.get("description", ""),
            formatting.label(" and ".join(bounds)),
            "JSON" * (self.kind == "json"),
        ]
        if self.schema.get("default") not in (None, "", [], {}):
            notes.append(f"If not set: {dumps(self.schema['default'])}")
        return " ".join(f"{str(note).removesuffix('.')}." for note in notes if note)

    def walk(self) -> Iterator["Field"]:
        yield self
        for part in self.parts.values():
            yield from part.walk()


class Form:
    """The fields for editing one value, made from its JSON Schema."""

    def __init__(self, schema: Schema, value: Any, fixed: Sequence[str] = ()) -> None:
        self._schema, self.value = schema, value
        self.root = self._field("f", "Value", schema, value, required=True)
        for name in fixed:
            if name in self.root.parts:
                self.root.parts[name].fixed = True

    @property
    def faulty(self) -> list[Field]:
        return [one for one in self.root.walk() if one.problems]

    def nearest(self, path: Sequence[str | int]) -> Field:
        """The field at this path, or else the nearest one around it."""
        found = self.root
        for step in path:
            if step not in found.parts:
                break
            found = found.parts[step]
        return found

    def blame(self, path: Sequence[str | int], message: str, beside: Sequence[str | int] = ()) -> None:
        """Put a problem beside its field, or `beside` a part of that, and call the field by its label."""
        found = self.nearest(path)
        if found.name.count("-") == len(path):
            if (found.unset or found.value == "") and not found.optional:
                message = f"{found.label} needs a value"
            elif path and message.startswith((f"{format_path(path)} ", f"{format_path(path)}:")):
                message = found.label + message.removeprefix(format_path(path))
        if message not in (problems := self.nearest(beside or path).problems):
            problems.append(message)

    def place_after(self, posted: Mapping[str, str]) -> str:
        """Where the keyboard goes once a part has been added or removed."""
        by_name = {one.name: one for one in self.root.walk()}
        if added := by_name.get(posted.get("add", "")):
            return next(reversed(added.parts.values()), added).name if added.kind == "list" else added.name
        return posted.get("remove", "").rpartition("-")[0]

    def read(self, posted: Mapping[str, str]) -> Any:
        """`add` and `remove` name a list or an optional part. The value counts only if no field is `faulty`."""
        return self._read(self.root, posted)

    def _read(self, one: Field, posted: Mapping[str, str]) -> Any:
        if one.fixed:
            return one.value
        if one.kind not in ("object", "list"):
            one.typed = _LINE_END.sub("\n", posted.get(one.name, one.shown))
            try:
                return one.value if one.typed == one.shown else _parse(one)
            except ValueError as error:
                one.problems.append(f"{one.label} {error}")
                return one.value
        adding = posted.get("add") == one.name
        if one.unset and not adding:
            return one.value
        if one.kind == "list":
            items = [self._read(item, posted) for item in one.parts.values() if item.name != posted.get("remove")]
            return [*items, self._blank(one.schema.get("items", {}))] if adding else items
        if one.unset:
            return self._blank(one.schema)
        read = {
            key: (None if part.nullable else ABSENT) if part.name == posted.get("remove") else self._read(part, posted)
            for key, part in one.parts.items()
        }
        return {key: value for key, value in (one.value | read).items() if value is not ABSENT}

    def _field(self, name: str, label: str, given: object, value: Any, *, required: bool) -> Field:
        schema, nullable = self._flat(given)
        one = Field(name, label, "json", schema, value, required, nullable, options=_options(schema))
        unset = value is ABSENT or (value is None and nullable)
        kind, fits = _KINDS.get(str(schema.get("type")), ("json", object))
        if one.options:
            one.kind = "choice" if unset or value is None or _option(value) in one.options else "json"
        elif (unset or value is None or isinstance(value, fits)) and _has_a_form(name, kind, schema, value):
            one.kind = kind
        if one.kind == "list" and not one.unset:
            for place, item in enumerate(value):
                inner = schema["items"]
                one.parts[place] = self._field(f"{name}-{place}", f"{label} {place + 1}", inner, item, required=True)
        elif one.kind == "object" and not one.unset:
            declared, needed = schema["properties"], schema.get("required", ())
            for place, key in enumerate(declared | value):
                inner = declared.get(key, schema.get("additionalProperties"))
                title = inner.get("title") if isinstance(inner, dict) and key in declared else None
                # Pydantic makes a title of every name, with a capital on each word.
                said = title if title and title != key.replace("_", " ").title() else formatting.label(key) or '""'
                part = self._field(f"{name}-{place}", said, inner, value.get(key, ABSENT), required=key in needed)
                one.parts[key] = part
        return one

    def _flat(self, given: object, hops: int = 0) -> tuple[Schema, bool]:
        """The schema through its references and its "or null", and whether null fits. Other unions have no type."""
        if not isinstance(given, dict) or hops > MAX_DEPTH:
            return {}, False
        schema, nullable = dict(given), False
        inner = [resolve(schema.pop("$ref"), self._schema)] if "$ref" in schema else []
        for keyword in ("allOf", "anyOf", "oneOf"):
            branches = [
                one for one in schema.get(keyword, ()) if not (isinstance(one, dict) and one.get("type") == "null")
            ]
            nullable |= len(branches) < len(schema.pop(keyword, ()))
            inner += branches
        if len(inner) == 1:
            flat, also = self._flat(inner[0], hops + 1)
            schema, nullable = flat | schema, nullable or also
        if isinstance(schema.get("type"), list):
            types = [name for name in schema["type"] if name != "null"]
            nullable |= len(types) < len(schema["type"])
            schema["type"] = types[0] if len(types) == 1 else None
        return schema, nullable or None in schema.get("enum", ())

    def _blank(self, given: object, depth: int = 0) -> Any:
        """What a new part starts as. A number or a choice starts as null, so that the person has to give one."""
        schema, _ = self._flat(given)
        if schema.get("default") is not None or "const" in schema:
            return schema.get("const", schema.get("default"))
        if schema.get("type") == "object" and depth < MAX_DEPTH:
            inner = schema.get("properties", {})
            return {
                key: None if self._flat(inner.get(key))[1] else self._blank(inner.get(key), depth + 1)
                for key in schema.get("required", ())
            }
        if schema.get("type") == "array":
            return [self._blank(schema.get("items"), depth + 1)] if schema.get("minItems") and depth < MAX_DEPTH else []
        return "" if schema.get("type") == "string" and "enum" not in schema else None


def _has_a_form(name: str, kind: Kind, schema: Schema, value: Any) -> bool:
    if kind == "list":
        plain = isinstance(schema.get("items"), dict) and "prefixItems" not in schema
        return plain and len(value if isinstance(value, list) else ()) <= MAX_ITEMS and name.count("-") < MAX_DEPTH
    return kind != "object" or (bool(schema.get("properties")) and name.count("-") < MAX_DEPTH)


def _options(schema: Schema) -> dict[str, Any]:
    flags = (True, False) if schema.get("type") == "boolean" else ()
    listed = [schema["const"]] if "const" in schema else schema.get("enum", flags)
    return {_option(value): value for value in listed if value is not None}


def _option(value: Any) -> str:
    bare = isinstance(value, str) and not formatting.ambiguous(value) and value.isprintable()
    return str(formatting.reveal(value if bare else dumps(value)))


def _parse(one: Field) -> Any:
    text = one.text
    if not (text if one.kind == "text" else text.strip()):
        if one.kind == "text" and not one.nullable and (one.required or one.schema.get("default")):
            return ""
        if not one.optional:
            raise ValueError("needs a value")
        return None if one.nullable else ABSENT
    if one.kind == "choice":
        if text not in one.options:
            raise ValueError("must be one of those listed")
        return one.options[text]
    if one.kind == "number":
        if not _NUMBER.fullmatch(text := text.strip()):
            raise ValueError("must be a number, such as 12 or 12.5")
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    # A hidden character was shown by its name. Where the person left the name, the character stays.
    before = "" if one.unset else one.value if one.kind == "text" else formatting.pretty(one.value)
    for hidden in set(formatting.UNSEEN.findall(before)):
        text = text.replace(f"⟨U+{ord(hidden):04X}⟩", hidden)
    if one.kind == "text":
        return text.replace("\n", "\r\n") if before.count("\r\n") == before.count("\n") > 0 else text
    try:
        value = loads(text)
    except ValueError as error:
        raise ValueError(unreadable(text, error)) from None
    if value is None and one.name == "f":
        raise ValueError("cannot be null")
    return value
