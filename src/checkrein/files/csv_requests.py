"""A CSV file as a spreadsheet saves it: a header that names a contract's fields, and a request on each row."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise, zip_longest
from typing import Any

from checkrein.core.errors import nearest
from checkrein.core.schemas import fields
from checkrein.core.values import quote
from checkrein.files.csv_cells import Readings
from checkrein.files.csv_columns import Column, CsvFormat

SEPARATORS = ",;\t|"
HEADER_WITHIN = 30
"""How many rows are searched for the header, which may have a title above it."""
MOST_COLUMNS = 1000
_Row = tuple[int, list[str]]
_Cells = list[tuple[Column, str, Any]]


class CsvError(ValueError):
    """A fault of the whole file, so that none of its rows is used."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def is_header(line: str, format: CsvFormat) -> bool:
    """Whether a line names two or more of the contract's fields, for input that has no suffix to go by."""
    return any(_named(cells, format) > 1 for separator in SEPARATORS for _, cells in _top(line, separator))


def read_csv(text: str, format: CsvFormat) -> list[tuple[int, dict[str, Any] | ValueError]]:
    """Each row's line, with its request or its fault. Raises CsvError."""
    separator, (start, headings) = _find_header(text, format)
    columns = _columns(start, headings, format)
    rows: list[tuple[int, _Cells | ValueError]] = []
    for line, cells in _rows(text, separator):
        # Files that were joined repeat their header.
        if line > start and cells != headings:
            try:
                rows.append((line, list(_read_row(cells, columns))))
            except ValueError as error:
                rows.append((line, error.with_traceback(None)))
    if not rows:
        raise CsvError(start, "it has a header and no rows")
    return [(line, row if isinstance(row, ValueError) else _request(line, row)) for line, row in rows]


def _rows(text: str, separator: str) -> Iterator[_Row]:
    """The rows that are not empty, each with the line on which it starts."""
    reader, line = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            if any(cells := [cell.strip().strip("\ufeff\u200b") for cell in cells]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"a cell has more than {csv.field_size_limit():,} characters, or lacks its closing quote"
        else:
            cause = 'a cell that starts with a quote does not end with one; write a quote inside it as ""'
        raise CsvError(line, cause) from None


def _top(text: str, separator: str) -> Iterator[_Row]:
    with suppress(CsvError):
        yield from islice(_rows(text, separator), HEADER_WITHIN)


def _named(cells: list[str], format: CsvFormat) -> int:
    return len({column.path for cell in cells[:MOST_COLUMNS] if (column := Column(cell[:200], format)).declared})


def _find_header(text: str, format: CsvFormat) -> tuple[str, _Row]:
    """The separator and the row that name the most fields. If the contract lists none, the first row."""
    candidates = [(separator, row) for separator in SEPARATORS for row in _top(text, separator)]
    best = max(candidates, key=lambda one: (_named(one[1][1], format), -one[1][0], len(one[1][1])), default=None)
    known = fields(format.schema, format.schema)
    if best is None or (known and not _named(best[1][1], format)):
        raise CsvError(1, f"it has no header; start it with a row of the fields' names: {', '.join(known)}")
    return best


def _columns(line: int, headings: list[str], format: CsvFormat) -> list[Column | None]:
    if any(headings[MOST_COLUMNS:]):
        raise CsvError(line, f"it has more than {MOST_COLUMNS:,} columns")
    columns = [Column(heading, format) if heading else None for heading in headings[:MOST_COLUMNS]]
    paths = sorted(column.path for column in columns if column)
    for path, following in pairwise(paths):
        if following[: len(path)] == path:
            raise CsvError(line, f"two columns give {quote('.'.join(path))}; keep one")
    for name in format.schema.get("required", ()):
        if all(path[0] != name for path in paths):
            near = nearest(name, [column.path[0] for column in columns if column and not column.declared])
            advice = f"; is {quote(near)} a misspelling of it?" if near else ""
            raise CsvError(line, f"the header has no column {quote(name)}, which the contract requires{advice}")
    return columns


def _read_row(cells: list[str], columns: list[Column | None]) -> Iterator[tuple[Column, str, Any]]:
    for index, (text, column) in enumerate(zip_longest(cells, columns)):
        if column and text:
            yield column, text, column.read(text)
        elif column:
            yield from ((column, "", blank) for blank in column.blanks()[:1])
        # Data frames are saved with their row numbers in a first column that has no heading.
        elif text and not (index == 0 and text.isdecimal()):
            advice = "name the column, or put a cell that holds the separator in quotes"
            raise ValueError(f"{quote(text)} is in column {index + 1}, which has no heading; {advice}")


def _request(line: int, cells: _Cells) -> dict[str, Any]:
    request: dict[str, Any] = {}
    for column, text, value in cells:
        holder = request
        for step in column.path[:-1]:
            holder = holder.setdefault(step, {})
        try:
            holder[column.path[-1]] = column.settled(value, text) if isinstance(value, Readings) else value
        except ValueError as error:
            raise CsvError(line, str(error)) from None
    return request
