"""The base class of all settings, whose errors name the key and say what to do."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from checkrein.core.documented import Documented
from checkrein.core.errors import ConfigError, hint, nearest
from checkrein.core.plugins import GATES
from checkrein.core.schemas import branches, fields
from checkrein.core.values import format_path, quote

S = TypeVar("S", bound="Section")


class InvalidSettings(ConfigError, ValidationError):
    """A section was given wrong settings. It is also pydantic's own error, which callers may catch."""

    message = ""

    @classmethod
    def explaining(cls, invalid: ValidationError, message: str) -> "InvalidSettings":
        errors = [
            InitErrorDetails(type=PydanticCustomError(one["type"], one["msg"]), loc=one["loc"], input=one["input"])
            for one in invalid.errors()
        ]
        explained = cls.from_exception_data(invalid.title, errors)
        explained.message = message
        return explained

    def __str__(self) -> str:
        return self.message or super().__str__()


class Section(Documented):
    """One table of the configuration. It cannot be changed, and refuses unknown keys."""

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as invalid:
            # The keys of the whole configuration say by themselves where they are.
            where = "" if "root" in type(self).model_fields else f"{type(self).__name__}: "
            problems = _explain(type(self), invalid.errors(), settings)
            raise InvalidSettings.explaining(invalid, "\n".join(where + problem for problem in problems)) from None

    # With this mark pydantic builds nested tables itself, so that the outermost section reports whole paths.
    vars(__init__)["__pydantic_base_init__"] = True


def read_table(section: type[S], table: object) -> S:
    """For settings whose class a plugin brings. The ValueError has a line for each problem."""
    if isinstance(table, section):
        return table
    if not isinstance(table, dict):
        raise ValueError(f"it must be a table, or a {section.__name__}")
    try:
        return section.model_validate(table)
    except ValidationError as invalid:
        raise ValueError("\n".join(_explain(section, invalid.errors(), table))) from None


def _explain(section: type[Section], errors: list[ErrorDetails], data: dict[str, Any]) -> Iterator[str]:
    unknown = [error["loc"] for error in errors if error["type"] == "extra_forbidden"]
    meant = {(*loc[:-1], nearest(str(loc[-1]), _keys_at(section, loc[:-1]))) for loc in unknown}
    for error in errors:
        loc, message = error["loc"], error["msg"].removeprefix("Value error, ")
        if error["type"] == "extra_forbidden":
            yield f"unknown key {_place(loc, data)}; {hint(str(loc[-1]), _keys_at(section, loc[:-1]))}"
        elif error["type"] == "union_tag_not_found":
            yield f"{_place(loc, data)}.kind is missing"
        elif error["type"] == "union_tag_invalid":
            given = error["ctx"]["tag"]
            yield f"{_place(loc, data)}.kind is {quote(given)}; {hint(given, GATES.names())}"
        elif error["type"] == "missing":
            if loc not in meant:
                yield f"{_place(loc, data)} is missing"
        elif loc[-1:] == ("[key]",):
            yield f"{_place(loc[:-1], data)}: a name is up to 64 letters, digits, _ and -"
        elif error["type"] == "value_error":
            yield from (f"{_place(loc, data)}: {line}" if loc else line for line in message.split("\n"))
        elif error["type"] == "list_type" and len(loc) == 1 and str(data.get("file")).endswith(".toml"):
            yield f"{loc[0]} is a list of tables; write each as [[{loc[0]}]]"
        else:
            wanted = "it must be a table" if error["type"] in ("model_type", "dict_type") else message
            shown = "empty" if error["input"] is None else quote(str(error["input"]))
            yield f"{_place(loc, data)} is {shown}; {wanted.replace('Input should', 'it must')}"


def _place(loc: tuple[str | int, ...], data: dict[str, Any]) -> str:
    match loc:
        case ("rules" | "allow" as section, int(index), *rest) if rest:
            entry = "rule" if section == "rules" else "allow entry"
            given = data[section][index] if isinstance(data[section], Sequence) else None
            name = given.get("id") if isinstance(given, dict) else None
            return f"{format_path(rest)} of {entry} {quote(name) if isinstance(name, str) else index + 1}"
        case ("gates", name, _kind, *rest):
            return format_path(("gates", name, *rest))
    return format_path(loc)


def _keys_at(section: type[Section], loc: tuple[str | int, ...]) -> list[str]:
    root = section.model_json_schema()
    schema: object = root
    for step in loc:
        # After a gate's name, pydantic puts its kind.
        kinds = [node["discriminator"]["mapping"] for node in branches(schema, root) if "discriminator" in node]
        if kinds:
            schema = {"$ref": kinds[0][step]}
            continue
        inner = (
            node.get("properties", {}).get(step)
            or next(iter(node.get("patternProperties", {}).values()), None)
            or node.get("additionalProperties")
            or node.get("items")
            for node in branches(schema, root)
        )
        schema = {"anyOf": list(inner)}
    return [key for key in fields(schema, root) if loc or key != "root"]
