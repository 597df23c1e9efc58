"""Finding and reading `checkrein.toml`, with errors that say where and what to do."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from checkrein.config import Config
from checkrein.core.errors import ConfigError, hint, nearest
from checkrein.core.schemas import branches, fields
from checkrein.core.values import format_path, quote
from checkrein.files.documents import read_text

FILE_NAME = "checkrein.toml"


def find_config(path: str | Path | None = None) -> Path:
    """The given file, the one in the given folder, or the nearest upward from the working directory."""
    if path is not None:
        return Path(path) / FILE_NAME if os.path.isdir(path) else Path(path)
    for folder in (Path.cwd(), *Path.cwd().parents):
        if os.path.lexists(folder / FILE_NAME):
            return Path(FILE_NAME) if folder == Path.cwd() else folder / FILE_NAME
    raise ConfigError(f"there is no {FILE_NAME} here or above; run checkrein init, or pass --config PATH")


@contextmanager
def blame(where: object) -> Iterator[None]:
    """Say in which file or setting a ConfigError arose."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError("\n".join(f"{where}: {line}" for line in str(error).splitlines())) from error.__cause__


def read_config(path: Path) -> Config:
    with blame(path):
        try:
            data = tomllib.loads(read_text(path))
        except tomllib.TOMLDecodeError as error:
            escape = "Invalid hex" in str(error) or "Unescaped" in str(error)
            advice = "; put text that holds a backslash in single quotes" if escape else ""
            raise ConfigError(f"not valid TOML: {error}{advice}") from None
        except RecursionError:
            raise ConfigError("it is nested too deeply") from None
        except ValueError as error:
            raise ConfigError(str(error)) from None
        for key in data.keys() & {"root", "file"}:
            raise ConfigError(f'unknown key "{key}"; paths are relative to this file')
        try:
            return Config(root=path.absolute().parent, file=path.absolute(), **data)
        except ValidationError as invalid:
            raise ConfigError("\n".join(_explain(invalid.errors(), data))) from None


def _explain(errors: list[ErrorDetails], data: dict[str, Any]) -> Iterator[str]:
    unknown = [error["loc"] for error in errors if error["type"] == "extra_forbidden"]
    meant = {(*loc[:-1], nearest(str(loc[-1]), _keys_at(loc[:-1]))) for loc in unknown}
    for error in errors:
        loc, message = error["loc"], error["msg"].removeprefix("Value error, ")
        if error["type"] == "extra_forbidden":
            yield f"unknown key {_place(loc, data)}; {hint(str(loc[-1]), _keys_at(loc[:-1]))}"
        elif error["type"] == "union_tag_not_found":
            yield f"{_place(loc, data)}.kind is missing"
        elif error["type"] == "union_tag_invalid":
            given, kinds = error["ctx"]["tag"], error["ctx"]["expected_tags"].replace("'", "").split(", ")
            yield f"{_place(loc, data)}.kind is {quote(given)}; {hint(given, kinds)}"
        elif error["type"] == "missing":
            if loc not in meant:
                yield f"{_place(loc, data)} is missing"
        elif loc[-1:] == ("[key]",):
            yield f"{_place(loc[:-1], data)}: a name is up to 64 letters, digits, _ and -"
        elif error["type"] == "value_error":
            yield f"{_place(loc, data)}: {message}" if loc else message
        elif error["type"] == "list_type" and len(loc) == 1:
            yield f"{loc[0]} is a list of tables; write each as [[{loc[0]}]]"
        else:
            wanted = "it must be a table" if error["type"] in ("model_type", "dict_type") else message
            yield f"{_place(loc, data)} is {quote(str(error['input']))}; {wanted.replace('Input should', 'it must')}"


def _place(loc: tuple[str | int, ...], data: dict[str, Any]) -> str:
    match loc:
        case ("rules" | "allow" as section, int(index), *rest) if rest:
            entry = "rule" if section == "rules" else "allow entry"
            name = data[section][index].get("id")
            return f"{format_path(rest)} of {entry} {quote(name) if isinstance(name, str) else index + 1}"
        case ("gates", name, _kind, *rest):
            return format_path(("gates", name, *rest))
    return format_path(loc)


def _keys_at(loc: tuple[str | int, ...]) -> list[str]:
    root = Config.model_json_schema()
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
