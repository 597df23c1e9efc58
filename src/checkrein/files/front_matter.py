"""The data in a file: all of a JSON, YAML or TOML file, or the front matter of any other."""

import json
import math
import re
import tomllib
from dataclasses import dataclass
from datetime import date, time
from typing import Any, Literal

from checkrein.core.values import MAX_DEPTH, dumps, loads
from checkrein.files.yaml import YamlError, read_yaml

Syntax = Literal["json", "yaml", "toml"]

_WHOLE: dict[str, Syntax] = {"json": "json", "yaml": "yaml", "yml": "yaml", "toml": "toml"}
_OPENING = re.compile(r"(\s*)(---|\+\+\+)[ \t]*(?:\n|\Z)")
_CLOSING = {"---": re.compile(r"\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)"), "+++": re.compile(r"\n\+\+\+[ \t]*(?:\n|\Z)")}
_TOO_LONG = 10**300
_TOML_PLACE = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)")


class Unreadable(ValueError):
    """A file's data is missing or cannot be parsed."""

    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


@dataclass(slots=True)
class FileData:
    """The data in a file, with the text around it."""

    syntax: Syntax
    before: str
    """The opening fence of front matter."""
    text: str
    after: str
    """The closing fence and the body."""
    values: list[Any]
    """One, but for a YAML file with several documents."""

    def rewritten(self, values: list[Any]) -> str:
        """The whole file with other values in it. The body is kept; comments and layout of the data are not."""
        if self.syntax == "toml":
            text = "".join(f"{dumps(key)} = {_as_toml(item)}\n" for key, item in values[0].items())
        else:
            text = "---\n".join(f"{dumps(value)}\n" for value in values)
        return self.before + text + self.after


def syntax_of(name: str) -> Syntax | None:
    """Of a file that is data from end to end."""
    return _WHOLE.get(name.rpartition(".")[2].lower())


def read_data(name: str, text: str) -> FileData:
    """`text` is as `read_text` gives it. Raises Unreadable."""
    if syntax := syntax_of(name):
        if not text.strip() or not (values := _parse(syntax, text, 0)):
            raise Unreadable("it is empty")
        return FileData(syntax, "", text, "", values)
    if not (opening := _OPENING.match(text)):
        raise Unreadable("it has no front matter; start it with --- for YAML or +++ for TOML")
    # Some generators read such front matter, and others publish it as the text of the page.
    if opening[1]:
        raise Unreadable("the front matter is not at the very start; remove the empty lines or spaces before it")
    fence, start = opening[2], opening.end()
    if not (closing := _CLOSING[fence].search(text, start - 1)):
        raise Unreadable(f"the front matter never ends; close it with a line of {fence}")
    syntax, end = "yaml" if fence == "---" else "toml", closing.start() + 1
    values = _parse(syntax, text[start:end], 1) or [{}]
    if len(values) > 1 or not isinstance(values[0], dict):
        raise Unreadable("the front matter is not a set of fields; write each as name: value", 2)
    return FileData(syntax, text[:start], text[start:end], text[end:], values)


def _parse(syntax: Syntax, text: str, above: int) -> list[Any]:
    try:
        if syntax == "yaml":
            return [value for _, value in read_yaml(text)]
        return [loads(text) if syntax == "json" else _from_toml(tomllib.loads(text), 0)]
    except YamlError as error:
        advice = "; put text that holds a colon in quotes" if "mapping values are not" in str(error) else ""
        raise Unreadable(f"{error}{advice}", error.line + above) from None
    except json.JSONDecodeError as error:
        raise Unreadable(f"not valid JSON: {error.msg.removesuffix(' at')}", error.lineno) from None
    except tomllib.TOMLDecodeError as error:
        place = _TOML_PLACE.search(str(error))
        line = int(place[1]) if place and place[1] else text.rstrip().count("\n") + 1
        raise Unreadable(f"not valid TOML: {_TOML_PLACE.sub('', str(error))}", line + above) from None
    except RecursionError:
        raise Unreadable(f"it is nested more than {MAX_DEPTH} deep") from None
    except ValueError as error:
        raise Unreadable(str(error)) from None


def _from_toml(value: Any, depth: int) -> Any:
    """Dates become the text that they would be in quotes, and are never moved to another time zone."""
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict):
        return {key: _from_toml(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_from_toml(item, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a number that a schema can judge")
    if isinstance(value, int) and abs(value) >= _TOO_LONG:
        raise ValueError("a number has more than 300 digits")
    return value.isoformat().replace("+00:00", "Z") if isinstance(value, date | time) else value


def _as_toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{dumps(key)} = {_as_toml(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(_as_toml, value))}]" if isinstance(value, list) else dumps(value)
