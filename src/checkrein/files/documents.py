"""JSON, JSON Lines, YAML and CSV files, as a stream of documents. A bad line or row spoils no other."""

import io
import json
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from checkrein.core.errors import InputError
from checkrein.core.syntax import json_cause
from checkrein.core.values import MAX_BYTES, loads
from checkrein.files.csv_columns import CsvFormat
from checkrein.files.csv_requests import CsvError, is_header, read_csv
from checkrein.files.yaml import YamlError, read_yaml

_NOT_UTF8 = "it is not UTF-8 text; save it as UTF-8"
_TOO_LARGE = f"it is larger than the limit of {MAX_BYTES // 2**20} MB"
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_SAVE_AS_CSV = 'save it as "CSV UTF-8"'
_JSON_OR_YAML = re.compile(r"[{\[#-]|[^,;|\t]*: ")
"""How their first line starts: with a bracket, a comment, a dash or a key."""
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')
_UNDECODED = re.compile("[\0\udc80-\udcff]")


@dataclass(frozen=True, slots=True)
class Document:
    """One value that was read from a file, or the error that was found in its place."""

    where: str
    value: Any = None
    error: str | None = None

    def require(self) -> Any:
        if self.error is not None:
            raise InputError(f"{self.where}: {self.error}")
        return self.value


def read_text(path: Path) -> str:
    """A small text file. Raises ValueError with the cause."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ValueError(f"it cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(_NOT_UTF8) from None
    if len(text) > MAX_BYTES:
        raise ValueError(_TOO_LARGE)
    return text


def read_document(source: str | Path) -> Any:
    """The one value in a file."""
    documents = read_documents(source, split=False)
    value = next(documents).require()
    if second := next(documents, None):
        second.require()
        raise InputError(f"{second.where}: a second value starts here; the file must hold one")
    return value


def read_edit(source: str | Path) -> Any:
    """As `read_document`, but null is refused, since it would pass for no edit at all."""
    if (value := read_document(source)) is None:
        raise InputError(f"{source}: an edit cannot be null")
    return value


def read_documents(source: str | Path, *, split: bool = True, csv: CsvFormat | None = None) -> Iterator[Document]:
    """Every value in a file, or on standard input for `-`. With `split`, a list gives its items.

    A CSV file is read only with `csv`, since its cells have no types of their own.
    """
    name = "standard input" if str(source) == "-" else str(source)
    empty = True
    try:
        with ExitStack() as stack:
            raw = _standard_input() if str(source) == "-" else stack.enter_context(Path(source).open("rb"))
            # Undecodable bytes are kept, so that they spoil only the line that holds them.
            file = io.TextIOWrapper(raw, encoding="utf-8-sig", errors="surrogateescape")
            stack.callback(lambda: file.closed or file.detach())
            for document in _parse(file, name, Path(source).suffix.lower(), csv):
                empty = False
                if split and document.value == []:
                    yield Document(document.where, error="the list is empty")
                elif split and isinstance(document.value, list):
                    for number, item in enumerate(document.value, 1):
                        yield Document(f"{document.where}, item {number}", item)
                else:
                    yield document
    except OSError as error:
        yield Document(name, error=f"it cannot be read: {error.strerror}")
        return
    if empty:
        yield Document(name, error="it is empty")


def _standard_input() -> Any:
    # Python aborts at exit if a thread is still waiting inside the buffered stream, as after Ctrl-C.
    return getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)


def _parse(file: TextIO, name: str, suffix: str, csv: CsvFormat | None) -> Iterator[Document]:
    lines = _lines(file)
    head = []
    for line in lines:
        head.append(line)
        if line.strip():
            break
    else:
        return
    first = head[-1].strip()
    is_json = suffix == ".json" or (suffix not in (".yaml", ".yml") and first[0] in "{[")
    may_be_csv = not _JSON_OR_YAML.match(first) and suffix not in (".yaml", ".yml", ".json", ".jsonl", ".ndjson")
    if suffix in (".csv", ".tsv", *_WORKBOOKS) or (may_be_csv and csv and is_header(first, csv)):
        yield from _csv("".join(head) + file.read(MAX_BYTES + 1), name, suffix, csv)
    elif "\0" in first:
        yield Document(name, error=_NOT_UTF8)
    elif (suffix in (".jsonl", ".ndjson") and first != "[") or (is_json and _is_whole_object(first)):
        yield from _json_lines(chain(head, lines), name)
    elif len(text := "".join(head) + file.read(MAX_BYTES + 1)) > MAX_BYTES:
        yield Document(name, error=f"{_TOO_LARGE}; put a large batch in JSON Lines")
    elif _UNDECODED.search(text):
        yield Document(name, error=_NOT_UTF8)
    else:
        documents = list(_json_file(text, name) if is_json else _yaml(text, name))
        later = [line for line in text.split("\n") if line.strip()][1:]
        # JSON Lines whose first line is the bad one.
        if later and all(map(_is_whole_object, later)) and first[0] != "[" and any(d.error for d in documents):
            yield from _json_lines(iter(text.split("\n")), name)
        else:
            yield from documents


def _is_whole_object(line: str) -> bool:
    return line[0] + line.rstrip()[-1] == "{}" and (bare := _STRING.sub("", line)).count("{") <= bare.count("}")


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_BYTES + 1):
        rest = line
        while len(rest) > MAX_BYTES and not rest.endswith("\n"):
            rest = file.readline(MAX_BYTES + 1)
        yield line


def _json_lines(lines: Iterator[str], name: str) -> Iterator[Document]:
    for number, line in enumerate(lines, 1):
        # Files that were joined with `cat` keep their byte order marks.
        if line := line.removeprefix("\ufeff").strip():
            where = f"{name}, line {number}"
            try:
                yield (Document(where, error=_NOT_UTF8) if _UNDECODED.search(line) else Document(where, loads(line)))
            except json.JSONDecodeError as error:
                yield Document(where, error=_syntax(error))
            except ValueError as error:
                yield Document(where, error=str(error))


def _json_file(text: str, name: str) -> Iterator[Document]:
    try:
        yield Document(name, loads(text))
    except json.JSONDecodeError as error:
        yield Document(f"{name}, line {error.lineno}", error=_syntax(error))
    except ValueError as error:
        yield Document(name, error=str(error))


def _syntax(error: json.JSONDecodeError) -> str:
    return f"not valid JSON at column {error.colno}: {json_cause(error)}"


def _csv(text: str, name: str, suffix: str, format: CsvFormat | None) -> Iterator[Document]:
    if format is None:
        yield Document(name, error="only decide reads a table; write this as JSON or YAML")
    elif suffix in _WORKBOOKS:
        yield Document(name, error=f"it is a workbook; {_SAVE_AS_CSV}")
    elif len(text) > MAX_BYTES:
        yield Document(name, error=f"{_TOO_LARGE}; split it, or put a large batch in JSON Lines")
    elif _UNDECODED.search(text):
        yield Document(name, error=f"it is not UTF-8 text; {_SAVE_AS_CSV}")
    else:
        try:
            rows = read_csv(text, format)
        except CsvError as error:
            yield Document(f"{name}, line {error.line}", error=f"{error}. No row of this file was used")
            return
        for line, row in rows:
            where = f"{name}, line {line}"
            yield Document(where, error=str(row)) if isinstance(row, ValueError) else Document(where, row)


def _yaml(text: str, name: str) -> Iterator[Document]:
    try:
        documents = read_yaml(text)
    except YamlError as error:
        yield Document(f"{name}, line {error.line}", error=str(error))
        return
    for line, value in documents:
        yield Document(f"{name}, line {line}" if len(documents) > 1 else name, value)
