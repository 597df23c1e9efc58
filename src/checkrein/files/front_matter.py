"""The data in a file: all of a JSON, YAML or TOML file, or the front matter of any other."""

import json
import math
import re
import tomllib
from dataclasses import dataclass
from datetime import date, time
from typing import Any, Literal

from checkrein.core.syntax import json_cause, toml_cause
from checkrein.core.values import MAX_DEPTH, dumps, loads
from checkrein.files.yaml import YamlError, read_yaml

Syntax = Literal["json", "yaml", "toml"]

_WHOLE: dict[str, Syntax] = {"json": "json", "yaml": "yaml", "yml": "yaml", "toml": "toml"}
# A brace that no key follows opens a template's tag, such as {% raw %} or {{< note >}}, and not JSON.
_OPENING = re.compile(r"""(\s*)(?:(---|\+\+\+)[ \t]*([A-Za-z]*)[ \t]*(?:\n|\Z)|(?=\{\s*(?:"|\})))""")
_LANGUAGES: dict[str, Syntax] = {"---": "yaml", "+++": "toml", **_WHOLE}
_CLOSING = {"---": re.compile(r"\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)"), "+++": re.compile(r"\n\+\+\+[ \t]*(?:\n|\Z)")}
_ESCAPES = {code: f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029, 0xFFFE, 0xFFFF)}
"""What JSON leaves unescaped, but YAML or TOML refuses or takes for a line break."""
_TOO_LONG = 10**300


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
    """The closing fence, if there is one, and the body."""
    values: list[Any]
    """One, but for a YAML file with several documents."""

    @property
    def body(self) -> str:
        return self.after.partition("\n")[2] if self.before else self.after

    def rewritten(self, values: list[Any]) -> str:
        """The whole file with other values in it. The body is kept; comments and layout of the data are not."""
        if self.syntax == "toml":
            text = "".join(f"{dumps(key)} = {_as_toml(item)}\n" for key, item in values[0].items())
        else:
            text = "---\n".join(f"{dumps(value)}\n" for value in values)
        return self.before + text.translate(_ESCAPES) + self.after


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
        raise Unreadable("it has no front matter; start it with --- for YAML, +++ for TOML or { for JSON")
    # Some generators read such front matter, and others publish it as the text of the page.
    if opening[1]:
        raise Unreadable("the front matter is not at the very start; remove the empty lines or spaces before it")
    if not (fence := opening[2]):
        end = _end_of_json(text)
        return FileData("json", "", text[:end], text[end:], _parse("json", text[:end], 0))
    if not (syntax := _LANGUAGES.get(opening[3].lower() or fence)):
        raise Unreadable(f"front matter opened by {fence}{opening[3][:20]} is not supported; use YAML, TOML or JSON")
    if not (closing := _CLOSING[fence].search(text, (start := opening.end()) - 1)):
        raise Unreadable(f"the front matter never ends; close it with a line of {fence}")
    end = closing.start() + 1
    values = (_parse(syntax, text[start:end], 1) if text[start:end].strip() else None) or [{}]
    if len(values) > 1 or not isinstance(values[0], dict):
        raise Unreadable("the front matter is not a set of fields; write each as name: value", 2)
    return FileData(syntax, text[:start], text[start:end], text[end:], values)


def has_front_matter(text: str) -> bool:
    return _OPENING.match(text) is not None


def _end_of_json(text: str) -> int:
    """Where the object that starts a text ends. If it is malformed, parsing the whole text will say why."""
    try:
        return json.JSONDecoder().raw_decode(text)[1]
    except (ValueError, RecursionError):
        return len(text)


def _parse(syntax: Syntax, text: str, above: int) -> list[Any]:
    try:
        if syntax == "yaml":
            return [value for _, value in read_yaml(text)]
        return [loads(text) if syntax == "json" else _from_toml(tomllib.loads(text), 0)]
    except YamlError as error:
        raise Unreadable(str(error), error.line + above) from None
    except json.JSONDecodeError as error:
        raise Unreadable(f"not valid JSON: {json_cause(error)}", error.lineno + above) from None
    except tomllib.TOMLDecodeError as error:
        line, cause = toml_cause(error, text)
        raise Unreadable(f"not valid TOML: {cause}", line + above) from None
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
