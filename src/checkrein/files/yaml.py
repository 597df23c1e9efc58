"""YAML read as the JSON that it stands for: `no` and dates stay text, and a key may occur once."""

import math
import re
from typing import Any, ClassVar

import yaml

from checkrein.core.syntax import false_space, yaml_cause
from checkrein.core.values import MAX_DEPTH, quote

MAX_NODES = 1_000_000
"""Counted with aliases written out, so that a few lines cannot stand for gigabytes."""

_WORDS = {"": None, "~": None} | {
    spell(word): value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spell in (str.lower, str.title, str.upper)
}
# A number with a leading zero is an id or a postcode more often than it is octal, so it stays text.
_NUMBER = re.compile(
    r"[-+]?(?:(0|[1-9][0-9]{0,299})|(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)"
    r"(?:[eE](?:[0-9]{1,2}|[-+][0-9]{1,3}))?)"
)


class YamlError(ValueError):
    """The text is not YAML, or stands for something that JSON cannot hold."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class _Reader:
    """Builds values from libyaml's events, which unlike its loader never recurses without a bound."""

    _KNOWN_TAGS: ClassVar = (
        None,
        "!",
        "tag:yaml.org,2002:str",
        "tag:yaml.org,2002:map",
        "tag:yaml.org,2002:seq",
    )

    def __init__(self, text: str) -> None:
        self._get_event = yaml.CBaseLoader(text).get_event
        self._lines = [] if text.isascii() else text.splitlines()
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        """Each one's value, its number of nodes and its own depth."""
        self.nodes = self.deepest = 0

    def next(self) -> Any:
        """A no-break space in the place of a space would turn a nested field or a list into text, with no error."""
        event = self._get_event()
        if self._lines and isinstance(event, yaml.ScalarEvent) and event.value and not event.style:
            mark: Any = event.start_mark
            line = self._lines[mark.line]
            if mark.column < 200 and not line[: mark.column].strip(" -") and (cause := false_space(line[:400])):
                raise _error(event, cause)
        return event

    def value(self, event: Any, depth: int) -> Any:
        before, outside, self.deepest = self.nodes, self.deepest, depth
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise _error(event, f"*{event.anchor} has no anchor before it; put the text in quotes")
            value, size, inner = self.anchors[event.anchor]
            self.nodes += size
            self._reach(event, depth + inner)
        elif event.tag not in self._KNOWN_TAGS:
            raise _error(event, f"the tag {event.tag} is not supported; write a plain value")
        elif isinstance(event, yaml.ScalarEvent):
            value = _plain(event.value) if event.implicit[0] else event.value
            self.nodes += 1 + len(event.value) // 16
        else:
            self._reach(event, depth + 1)
            self.nodes += 1
            value = self.mapping(depth + 1) if isinstance(event, yaml.MappingStartEvent) else self.items(depth + 1)
        if self.nodes > MAX_NODES:
            raise _error(event, f"it holds more than {MAX_NODES:,} values")
        if event.anchor is not None and not isinstance(event, yaml.AliasEvent):
            self.anchors[event.anchor] = value, self.nodes - before, self.deepest - depth
        self.deepest = max(self.deepest, outside)
        return value

    def _reach(self, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise _error(event, f"it is nested more than {MAX_DEPTH} deep")
        self.deepest = depth

    def items(self, depth: int) -> list[Any]:
        items = []
        while not isinstance(event := self.next(), yaml.SequenceEndEvent):
            items.append(self.value(event, depth))
        return items

    def mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(key := self.next(), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise _error(key, "a key must be plain text; put the text in quotes")
            if key.value in own:
                raise _error(key, f"the key {quote(key.value)} occurs twice; keep one")
            value = self.value(self.next(), depth)
            if key.value != "<<" or not key.implicit[0]:
                own[key.value] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise _error(key, "<< merges mappings only")
                merged = source | merged
        return merged | own if merged else own


def _plain(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if len(text) <= 200 and (match := _NUMBER.fullmatch(text)) and math.isfinite(float(text)):
        return float(text) if match[1] is None else int(text)
    return text


def _error(event: Any, message: str) -> YamlError:
    return YamlError(event.start_mark.line + 1, message)


def read_yaml(text: str) -> list[tuple[int, Any]]:
    """Each document that is not empty, with the line on which it starts."""
    documents = []
    try:
        reader = _Reader(text)
        while (event := reader.next()) is not None:
            if isinstance(event, yaml.NodeEvent) and (value := reader.value(event, 0)) is not None:
                documents.append((event.start_mark.line + 1 if event.start_mark else 1, value))
    except yaml.MarkedYAMLError as error:
        line, column = (mark.line + 1, mark.column + 1) if (mark := error.problem_mark) else (1, 1)
        line, cause = yaml_cause(str(error.problem), text, line, column)
        raise YamlError(line, f"not valid YAML: {cause}") from None
    except yaml.YAMLError as error:
        raise YamlError(1, f"not valid YAML: {str(error).splitlines()[0]}") from None
    return documents


def yaml_lines(text: str, document: int) -> dict[tuple[str | int, ...], int]:
    """The line of each key and list item, in the nth document that `read_yaml` found in this text."""
    lines: dict[tuple[str | int, ...], int] = {}
    loader: Any = yaml.CBaseLoader(text)

    def walk(event: Any, path: tuple[str | int, ...], line: int) -> None:
        lines[path] = line + 1
        if isinstance(event, yaml.CollectionStartEvent):
            index = 0
            while not isinstance(inner := loader.get_event(), yaml.CollectionEndEvent):
                if isinstance(event, yaml.MappingStartEvent):
                    walk(loader.get_event(), (*path, inner.value), inner.start_mark.line)
                else:
                    walk(inner, (*path, index), inner.start_mark.line)
                index += 1

    while document >= 0 and (top := loader.get_event()) is not None:
        empty = isinstance(top, yaml.ScalarEvent) and top.implicit[0] and _plain(top.value) is None
        if isinstance(top, yaml.NodeEvent) and not empty:
            lines.clear()
            walk(top, (), top.start_mark.line)  # type: ignore[union-attr]
            document -= 1
    return lines
