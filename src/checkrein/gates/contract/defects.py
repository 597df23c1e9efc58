"""The defects that follow from a contract gate's own settings, each put into a real file."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from checkrein.config import Defect
from checkrein.core.schemas import Schema, resolve
from checkrein.core.values import format_path, quote
from checkrein.files.documents import read_text
from checkrein.files.front_matter import FileData, read_data
from checkrein.files.globs import Globs
from checkrein.gates.contract.places import ABSENT, Place, get, put, values_at
from checkrein.gates.contract.vocabulary import Vocabulary, folded

MOST_FILES = 500
"""How many are looked through for one that has a field."""
MOST_SIZE = 100_000
MOST_DEPTH = 8

_SIZES = {"Length": "characters", "Items": "items", "Properties": "fields"}
_PAST = {"minimum": -1, "maximum": 1, "exclusiveMinimum": 0, "exclusiveMaximum": 0}


@dataclass(frozen=True, slots=True)
class _Sample:
    """A file that passes, into which a defect can be put."""

    name: str
    data: FileData

    @property
    def value(self) -> Any:
        return self.data.values[0]

    def spoiled(self, place: Place, new: Any, what: str, complaint: str) -> Defect:
        text = self.data.rewritten([put(self.value, place, new), *self.data.values[1:]])
        field = format_path(place) or "it"
        return Defect(name=f"{field} {what}", file=self.name, write=text, expect=f"{field} {complaint}")


class Deriver:
    """Makes defects from a contract gate's schema, vocabulary and unique fields."""

    def __init__(self, root: Path, names: list[str]) -> None:
        self._samples: list[_Sample] = []
        for name in names[:MOST_FILES]:
            # The gate itself reports a file that cannot be read.
            with suppress(ValueError):
                self._samples.append(_Sample(name, read_data(name, read_text(root / name))))

    def from_schema(self, schema: Schema) -> Iterator[Defect]:
        for place, node in _clauses(schema, schema, (), ()) if self._samples else ():
            sample = self._having(place)
            for new, what, complaint in _breaches(node, get(sample.value, place)):
                yield sample.spoiled(place, new, what, complaint)
            for field in node.get("required", ()):
                yield sample.spoiled((*place, field), ABSENT, "is missing", "is missing")
            if node.get("additionalProperties") is False and "patternProperties" not in node:
                extra = (*place, _unlisted(node.get("properties", ())))
                yield sample.spoiled(extra, "x", "is an unknown field", "is not in the contract")

    def from_vocabulary(self, field: str, vocabulary: Vocabulary) -> Iterator[Defect]:
        if self._samples:
            sample, place, _ = next(self._holders(field), (self._samples[0], tuple(field.split(".")), None))
            word = _unlisted(vocabulary.words)
            yield sample.spoiled(place, word, f"is not in {vocabulary.name}", f"is {quote(word)}; it must be listed")

    def from_unique(self, field: str, globs: Globs) -> Iterator[Defect]:
        holders = list(islice(self._holders(field), 2))
        if len(holders) == 2:
            (_, _, taken), (sample, place, _) = holders
            yield sample.spoiled(place, taken, "is used twice", f"is {quote(taken)}; it must be unique")
        elif holders:
            [(sample, place, taken)] = holders
            (stem, suffix), (folder, file) = posixpath.splitext(sample.name), posixpath.split(sample.name)
            twice = sample.spoiled(place, taken, "is used twice", f"is {quote(taken)}; it must be unique")
            for name in islice(filter(globs.matches, (f"{stem}-copy{suffix}", f"{folder}-copy/{file}")), 1):
                yield twice.model_copy(update={"file": name})

    def _holders(self, field: str) -> Iterator[tuple[_Sample, Place, Any]]:
        return ((sample, *found) for sample in self._samples for found in values_at(sample.value, field.split(".")))

    def _having(self, place: Place) -> _Sample:
        """A file with something in this field, or else with as much as possible of the way to it."""
        ways = (place[:length] for length in range(len(place), 0, -1))
        found = (sample for way in ways for sample in self._samples if get(sample.value, way) not in (ABSENT, None, []))
        return next(found, self._samples[0])


def _clauses(node: Any, root: Schema, place: Place, above: tuple[int, ...]) -> Iterator[tuple[Place, Schema]]:
    """The parts of a schema that always bind. Breaking one side of a real choice would prove nothing."""
    if not isinstance(node, dict) or id(node) in above or len(place) > MOST_DEPTH:
        return
    yield place, node
    inner: list[tuple[Any, Place]] = [(part, place) for part in node.get("allOf", ())]
    if isinstance(node.get("$ref"), str):
        inner.append((resolve(node["$ref"], root), place))
    for keyword in ("anyOf", "oneOf"):
        if len(options := [option for option in node.get(keyword, ()) if option != {"type": "null"}]) == 1:
            inner.append((options[0], place))
    inner += [(part, (*place, field)) for field, part in node.get("properties", {}).items()]
    if "prefixItems" not in node:
        inner.append((node.get("items"), (*place, 0)))
    for part, at in inner:
        yield from _clauses(part, root, at, (*above, id(node)))


def _breaches(node: Schema, old: Any) -> Iterator[tuple[Any, str, str]]:
    """A value that just breaks each bound, with a name for that, and what the finding must say."""
    for kind, unit in _SIZES.items():
        for side, past, bound in (("min", -1, "at least"), ("max", 1, "at most")):
            if side + kind in node and 0 <= (size := int(node[side + kind]) + past) <= MOST_SIZE:
                yield _sized(kind, old, size), f"has {size} {unit}", f"has {size} {unit}; {bound} {size - past}"
    for keyword, past in _PAST.items():
        if type(limit := node.get(keyword)) in (int, float) and abs(number := node[keyword] + past) < 2**53:
            wanted = {-1: "at least", 0: "it must be", 1: "at most"}[past]
            yield number, f"is {number}, past its {keyword} of {limit}", f"is {quote(number)}; {wanted}"
    if "enum" in node:
        word = _unlisted(node["enum"])
        yield word, "is not a listed value", f"is {quote(word)}; it must be"
    if node.get("format") == "date":
        yield "2026-02-30", "is not a real date", 'is "2026-02-30"; it must be a date'


def _sized(kind: str, old: Any, size: int) -> Any:
    if kind == "Length":
        return "x" * size
    if kind == "Items":
        return list(islice(cycle(old if isinstance(old, list) and old else ["x"]), size))
    fields = (old if isinstance(old, dict) else {}).items()
    return dict([*fields, *((f"unlisted-{index}", "x") for index in range(size))][:size])


def _unlisted(listed: Any) -> str:
    word, taken = "unlisted", set(map(folded, listed))
    while word in taken:
        word += "x"
    return word
