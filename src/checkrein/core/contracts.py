"""A contract says what a request, an answer or a tool's arguments must look like."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from json import JSONDecodeError
from typing import Any

import jsonschema_rs
from pydantic import BaseModel, PydanticUserError, ValidationError

from checkrein.core.errors import ConfigError, InputError, nearest
from checkrein.core.forks import cached_property
from checkrein.core.schemas import Schema, branches, fields
from checkrein.core.syntax import json_cause
from checkrein.core.timestamps import lacks_zone, with_standard_times
from checkrein.core.values import dumps, format_path, loads, quote

MAX_PROBLEMS = 20
_LOSSY = "the contract changes it on the way to JSON and back; do without SecretStr and exclude=True"
_FENCE = re.compile(r'^[ \t]*(`{3,}(?=[^`\n]*$)|~{3,})(?!.*\{\s*").*$', re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Problem:
    """One way in which a value breaks a contract: where in the value, and what is wrong."""

    path: tuple[str | int, ...]
    complaint: str
    clause: str = ""
    """The place in the schema that was broken. Unlike the rest, it holds nothing of the value."""

    def __str__(self) -> str:
        return f"{format_path(self.path) or 'it'} {self.complaint}"


def format_problems(problems: Sequence[Problem]) -> str:
    return ". ".join(str(problem).removesuffix(".") for problem in problems)


class Contract:
    """A JSON Schema or a pydantic model that values are checked against."""

    def __init__(self, source: Schema | type[BaseModel], *, exact: bool = False) -> None:
        """With `exact`, a listed value must be spelt as listed."""
        self.model, self._exact = None if isinstance(source, dict) else source, exact
        try:
            self.schema = source if isinstance(source, dict) else source.model_json_schema()
            self._validator = jsonschema_rs.validator_for(self.schema, validate_formats=True, offline=True)
        except (ValueError, PydanticUserError, jsonschema_rs.ReferencingError) as error:
            where = format_path(getattr(error, "instance_path", ()))
            message = str(error).splitlines()[0]
            raise ConfigError(f"not a usable JSON Schema: {where + ': ' if where else ''}{message}") from None
        self._shapes: dict[tuple[int, ...], _Shape] = {}
        self._shape = self._shape_of([self.schema])

    @property
    def fields(self) -> list[str]:
        return fields(self.schema, self.schema)

    @cached_property
    def text(self) -> str:
        return dumps(self.schema)

    def check(self, value: Any, *, assume_utc: bool = False) -> tuple[Any, list[Problem]]:
        """The value as rules and effects must see it, and what is wrong with it.

        A time with no zone is refused, unless `assume_utc` is set.
        """
        value = value if self._exact else self._respell(value, self._shape)
        while not self._validator.is_valid(value):
            errors = list(self._validator.iter_errors(value))
            if (respelled := with_standard_times(value, errors, assume_utc)) == value:
                return value, list(islice((p for error in errors for p in self._explain(error)), MAX_PROBLEMS))
            value = respelled
        if self.model is None:
            return value, []
        try:
            built = self.build(value)
            kept = built.model_dump(mode="json", by_alias=True, round_trip=True)
            if kept != value and vars(self.build(kept)) != vars(built):
                return value, [Problem((), f"cannot be kept, as {_LOSSY}")]
            return kept, []
        except ValidationError as invalid:
            return value, [
                Problem(error["loc"], f"is refused: {error['msg'].removeprefix('Value error, ')}")
                for error in invalid.errors()[:MAX_PROBLEMS]
            ]
        except Exception as error:
            return value, [Problem((), f"could not be checked: a validator raised {type(error).__name__}")]

    def read(self, text: str) -> tuple[Any, list[Problem]]:
        """Check what a model wrote: JSON as it stands, or else the one JSON value in a Markdown fence."""
        try:
            try:
                value = loads(text)
            except ValueError:
                parts = _FENCE.split(text)
                if len(parts) != 5 or not parts[3].startswith(parts[1]) or "{" in parts[0] or "{" in parts[4]:
                    raise
                value = loads(parts[2])
        except ValueError as error:
            return None, [Problem((), unreadable(text, error))]
        return self.check(value)

    def build(self, value: Any) -> Any:
        """A checked value as a function of the user's receives it, and may change it."""
        return loads(dumps(value)) if self.model is None else self.model.model_validate_json(dumps(value))

    def _respell(self, value: Any, shape: "_Shape") -> Any:
        """Read a listed value as listed, whatever its letter case and the spaces around it."""
        if isinstance(value, str):
            meant = shape.listed.get(value.strip().casefold(), ()) if shape.listed else ()
            return next(iter(meant)) if len(meant) == 1 else value
        if isinstance(value, dict) and shape.schemas:
            return {key: self._respell(item, self._inside(shape, key)) for key, item in value.items()}
        if isinstance(value, list) and shape.schemas:
            return [self._respell(item, self._inside(shape, index)) for index, item in enumerate(value)]
        return value

    def _inside(self, shape: "_Shape", step: str | int) -> "_Shape":
        if (known := shape.properties.get(step)) is None:
            known = self._shape_of([child for node in shape.schemas for child in _children(node, step)])
            if step in shape.declared:
                shape.properties[step] = known
        return known

    def _shape_of(self, schemas: list[Any]) -> "_Shape":
        key = tuple(map(id, schemas))
        if key not in self._shapes:
            self._shapes[key] = _Shape([node for schema in schemas for node in branches(schema, self.schema)])
        return self._shapes[key]

    def _explain(self, error: jsonschema_rs.ValidationError) -> Iterator[Problem]:
        path, kind, value = tuple(error.instance_path), error.kind.name, error.instance
        detail: dict[str, Any] = error.kind.as_dict()
        clause = "/".join(map(str, error.schema_path))
        if kind == "required":
            yield Problem((*path, detail["property"]), "is missing", clause)
        elif kind in ("additionalProperties", "unevaluatedProperties"):
            shape = self._shape
            for step in path:
                shape = self._inside(shape, step)
            for key in detail["unexpected"][:MAX_PROBLEMS]:
                match = nearest(key[:100], shape.declared)
                advice = f'did you mean "{match}"?' if match else "remove it"
                yield Problem((*path, key[:100]), f"is not in the contract; {advice}", clause)
        elif len(fitting := [errors for errors in detail.get("context", ()) if _fits(errors, path)]) == 1:
            for inner in fitting[0]:
                yield from self._explain(inner)
        else:
            yield Problem(path, _complaint(kind, detail, value) or f"is refused: {error.message[-200:]}", clause)


def require(contract: Contract, value: Any, what: str) -> Any:
    checked, problems = contract.check(value)
    if problems:
        said = f"{what} does not fit its contract: {format_problems(problems)}"
        raise InputError(said, [(problem.path, str(problem)) for problem in problems])
    return checked


class _Shape:
    """Everything that a schema says about one place in a value."""

    def __init__(self, schemas: list[Schema]) -> None:
        self.schemas = schemas
        self.declared = {name for node in schemas for name in node.get("properties", ())}
        self.properties: dict[str | int, _Shape] = {}
        self.listed: dict[str, set[str]] = {}
        for node in schemas:
            for option in (*node.get("enum", ()), node.get("const")):
                if isinstance(option, str):
                    self.listed.setdefault(option.strip().casefold(), set()).add(option)


def unreadable(text: str, error: ValueError) -> str:
    if not text.strip():
        return "is empty"
    # Some providers label an answer that ran out of tokens as a normal stop.
    if isinstance(error, JSONDecodeError) and (error.pos == len(error.doc) or error.msg.startswith("Unterminated")):
        return "was cut off before its end"
    if isinstance(error, JSONDecodeError) and error.msg != "Extra data":
        return f"is not exactly one JSON value: line {error.lineno}, column {error.colno}: {json_cause(error)}"
    return f"is not exactly one JSON value: {error}"


def _children(node: Schema, step: str | int) -> list[Any]:
    if isinstance(step, int):
        items = node.get("items")
        first = items if isinstance(items, list) else node.get("prefixItems", ())
        return [first[step] if step < len(first) else items]
    if step in node.get("properties", ()):
        return [node["properties"][step]]
    return [node.get("additionalProperties"), *node.get("patternProperties", {}).values()]


def _fits(errors: list[jsonschema_rs.ValidationError], path: tuple[str | int, ...]) -> bool:
    """Whether a branch of a union is for this type of value, as the `string` of "string or null" is."""
    return not any(error.kind.name == "type" and tuple(error.instance_path) == path for error in errors)


_SIZES = {"Length": "characters", "Items": "items", "Properties": "fields"}
_BOUNDS = {
    "minimum": "at least",
    "maximum": "at most",
    "exclusiveMinimum": "it must be above",
    "exclusiveMaximum": "it must be below",
}
_FORMATS = {"date": "a date such as 2026-01-31", "date-time": "a time such as 2026-01-31T09:00:00Z"}


def _formats(detail: dict[str, Any]) -> list[str]:
    """The format that refused a text, or the formats of a union whose branches for text ask nothing else."""
    if "format" in detail:
        return [detail["format"]]
    errors = [error for branch in detail.get("context", ()) for error in branch if error.kind.name != "type"]
    inner = [_formats(error.kind.as_dict()) for error in errors]
    return list(dict.fromkeys(name for names in inner for name in names)) if all(inner) else []


def _complaint(kind: str, detail: dict[str, Any], value: Any) -> str | None:
    if kind[:3] in ("min", "max") and kind[3:] in _SIZES:
        bound = "at least" if kind[:3] == "min" else "at most"
        return f"has {len(value)} {_SIZES[kind[3:]]}; {bound} {detail['limit']}"
    if kind in _BOUNDS:
        return f"is {quote(value)}; {_BOUNDS[kind]} {detail['limit']}"
    formats = _formats(detail) if isinstance(value, str) else []
    if "date-time" in formats and lacks_zone(value):
        return f"is {quote(value)}, which has no time zone; add Z for UTC, or an offset such as +01:00"
    match kind:
        case _ if formats:
            wanted = " or ".join(_FORMATS.get(name, f"in the format {name}") for name in formats)
        case "enum":
            wanted = "one of " + ", ".join(map(quote, detail["options"][:50]))
        case "type":
            wanted = "of type " + " or ".join(detail["types"])
        case "pattern":
            wanted = f"a match for {detail['pattern']}"
        case "anyOf" | "oneOf" if all(detail["context"]):
            wanted = "one of the forms that the contract lists"
        case _:
            return None
    return f"is {quote(value)}; it must be {wanted}"
