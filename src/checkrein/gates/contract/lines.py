"""On which line each field stands. Worked out only for files with problems, which are known to parse."""

import json
import re
import tomllib

from checkrein.files.front_matter import FileData
from checkrein.files.yaml import yaml_lines
from checkrein.gates.contract.places import Place

_TOKEN = re.compile(
    r'''"""(?:[^"\\]|\\.|"(?!""))*+"{3,5}|"(?:[^"\\]|\\.)*+"'''
    r"""|'''.*?'{3,5}|'[^']*'|#[^\n]*|[][{},=:.\n]|[^][{},=:.\s"'#]+""",
    re.DOTALL,
)


class Lines:
    """The line number of each field in one file."""

    def __init__(self, data: FileData, document: int) -> None:
        self._above = data.before.count("\n")
        self._lines: dict[Place, int] = {}
        if data.text.strip():
            self._lines = yaml_lines(data.text, document) if data.syntax == "yaml" else _Scanner(data).lines

    def of(self, place: Place) -> int:
        """For a field that is missing, or came by an alias, the line of what holds it."""
        while place and place not in self._lines:
            place = place[:-1]
        return 1 if not place and self._above else self._lines.get(place, 1) + self._above


class _Scanner:
    """JSON and TOML, whose parsers keep no positions. A JSON value is laid out as an inline one of TOML's."""

    def __init__(self, data: FileData) -> None:
        self.lines: dict[Place, int] = {}
        self._json = data.syntax == "json"
        self._tokens: list[tuple[str, int]] = []
        line = 1
        for token in _TOKEN.findall(data.text):
            if token[0] != "#":
                self._tokens.append((token, line))
            line += token.count("\n")
        self._tokens.append(("", line))
        self._tokens.reverse()
        if self._json:
            self._skip("\n")
            self._value(())
        else:
            self._tables()

    @property
    def _next(self) -> str:
        return self._tokens[-1][0]

    def _skip(self, *tokens: str) -> int:
        before = len(self._tokens)
        while self._next in tokens:
            self._tokens.pop()
        return before - len(self._tokens)

    def _tables(self) -> None:
        table: Place = ()
        latest: dict[Place, int] = {}
        while self._skip("\n", "]") or self._next:
            line = self._tokens[-1][1]
            if brackets := self._skip("["):
                table, keys = (), self._keys()
                for count, key in enumerate(keys, 1):
                    self.lines.setdefault(table := (*table, key), line)
                    if brackets == 2 and count == len(keys):
                        latest[table] = latest.get(table, -1) + 1
                    if table in latest:
                        self.lines.setdefault(table := (*table, latest[table]), line)
            elif self._next:
                self._field(table)

    def _keys(self) -> list[str]:
        keys = []
        while self._next not in ("=", ":", "]"):
            key = self._tokens.pop()[0]
            if key[0] in "\"'":
                key = json.loads(key) if self._json else tomllib.loads(f"key = {key}")["key"]
            keys.append(key)
            self._skip(".", "\n")
        return keys

    def _field(self, place: Place) -> None:
        line = self._tokens[-1][1]
        for key in self._keys():
            self.lines.setdefault(place := (*place, key), line)
        self._skip("=", ":", "\n")
        self._value(place)

    def _value(self, place: Place) -> None:
        opening, line = self._tokens.pop()
        self.lines.setdefault(place, line)
        if opening not in ("[", "{"):
            while self._next not in (",", "]", "}", "\n", ""):
                self._tokens.pop()
            return
        index = 0
        self._skip("\n")
        while self._next not in ("]", "}"):
            if opening == "[":
                self._value((*place, index))
            else:
                self._field(place)
            index += 1
            self._skip(",", "\n")
        self._tokens.pop()
