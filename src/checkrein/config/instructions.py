"""The setting `instructions`: a text, a file that holds one, or a function that writes one for each run."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, ValidatorFunctionWrapHandler, WrapValidator

from checkrein.config.fields import Text, name_of

MOST_CHARACTERS = 1_000_000
_FILE = re.compile(r"file:(\S[^\n]*\.\w{1,10})")
_FUNCTION = re.compile(r"\S+\.py:[\w.]+")


class FileText(str):
    """A text that was read from a file, which no agent may then write."""

    path: Path


def _read(path: Path) -> FileText:
    try:
        with path.open(encoding="utf-8-sig") as file:
            whole = file.read(MOST_CHARACTERS + 1)
    except OSError as error:
        raise ValueError(f"{path.name} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path.name} is not UTF-8; save it as UTF-8") from None
    if not whole.strip() or len(whole) > MOST_CHARACTERS:
        raise ValueError(f"{path.name} must have 1 to {MOST_CHARACTERS:,} characters")
    text = FileText(whole.strip())
    text.path = path.absolute()
    return text


def _file_in(value: object) -> Path | None:
    found = _FILE.fullmatch(value.strip()) if type(value) is str else None
    return Path(found[1]) if found else value if isinstance(value, Path) else None


def function_in(instructions: object) -> str | Callable[..., Any] | None:
    """The function that is to write them, if they name one."""
    if callable(instructions):
        return instructions
    return instructions if type(instructions) is str and _FUNCTION.fullmatch(instructions) else None


def _text_or_file(value: object, as_text: ValidatorFunctionWrapHandler) -> Any:
    if function_in(value):
        raise ValueError("only a decision, a capability or an agent can have a function; write the text, or file:FILE")
    return _read(path) if (path := _file_in(value)) else value if isinstance(value, FileText) else as_text(value)


def _any_source(value: object) -> object:
    if path := _file_in(value):
        return _read(path)
    if isinstance(value, FileText) or callable(value):
        return value
    if not isinstance(value, str) or not value.strip():
        raise ValueError('write some text, "file:FILE" or "FILE.py:FUNCTION"')
    return value.strip()


OR_FILE = WrapValidator(_text_or_file)
"""For instructions that are the same for every run."""
InstructionsSource = Annotated[
    str | Path | Callable[..., Any],
    PlainValidator(_any_source, json_schema_input_type=Text),
    PlainSerializer(name_of, when_used="json"),
]


def with_file_paths(table: dict[str, Any], root: Path, depth: int = 0) -> dict[str, Any]:
    """A TOML file's settings, with each file of instructions as a Path under `root`."""
    found = dict(table)
    for key, value in table.items() if depth < 5 else ():
        if key == "instructions" and (path := _file_in(value)):
            found[key] = root / path
        elif isinstance(value, dict) and (depth or key in ("agents", "capabilities", "decisions", "gates", "teams")):
            found[key] = with_file_paths(value, root, depth + 1)
    return found
