"""One pass over a gate's files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from checkrein.core.contracts import Contract, Problem
from checkrein.core.findings import Finding
from checkrein.core.values import quote
from checkrein.files.documents import read_text
from checkrein.files.front_matter import Unreadable, read_data
from checkrein.gates.contract.lines import Lines
from checkrein.gates.contract.places import get, put, values_at
from checkrein.gates.contract.vocabulary import Vocabulary, folded

_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)(?:[Tt]| +)(\d\d:\d\d:\d\d(?:\.\d+)?) *(?:Z|([-+]\d\d):?(\d\d)?)")


class Inspection:
    """The findings of one pass over a contract gate's files, which it takes in batches."""

    def __init__(
        self, root: Path, contract: Contract | None, vocabularies: dict[str, Vocabulary], unique: list[str]
    ) -> None:
        self.root, self.contract, self.vocabularies = root, contract, vocabularies
        self.findings: list[Finding] = []
        self.unseen = {*vocabularies, *unique}
        """Fields that no file has had so far."""
        self._owners: dict[str, dict[str, str]] = {field: {} for field in unique}

    def take(self, names: list[str]) -> None:
        for name in names:
            try:
                data = read_data(name, read_text(self.root / name))
            except ValueError as error:
                line = error.line if isinstance(error, Unreadable) else None
                self.findings.append(Finding(str(error), name, line, "unreadable"))
                continue
            for document, value in enumerate(data.values):
                if problems := [*self._against_schema(value), *self._against_lists(name, value)]:
                    lines = Lines(data, document)
                    found = [Finding(str(problem), name, lines.of(problem.path), check) for check, problem in problems]
                    self.findings += sorted(found, key=lambda finding: finding.line or 0)

    def _against_schema(self, value: Any) -> Iterator[tuple[str, Problem]]:
        if self.contract is None or not (problems := self.contract.check(value)[1]):
            return
        while (respelled := _with_standard_times(value, problems)) is not value:
            value, problems = respelled, self.contract.check(respelled)[1]
        for problem in problems:
            keyword, text = problem.clause.rpartition("/")[2], get(value, problem.path)
            if keyword == "maxLength" and isinstance(text, str) and text.endswith("\n"):
                advice = "the line break at its end counts, which >- or |- leaves out in YAML"
                problem = Problem(problem.path, f"{problem.complaint}; {advice}")
            yield f"schema.{keyword}" if keyword else "schema", problem

    def _against_lists(self, name: str, value: Any) -> Iterator[tuple[str, Problem]]:
        for field, vocabulary in self.vocabularies.items():
            for place, item in values_at(value, field.split(".")):
                self.unseen.discard(field)
                if complaint := vocabulary.complaint(item):
                    yield "vocabulary", Problem(place, complaint)
        for field, owners in self._owners.items():
            for place, item in values_at(value, field.split(".")):
                self.unseen.discard(field)
                # Slugs that differ only in letter case are one file on most laptops.
                if (word := folded(item)) in owners:
                    yield "unique", Problem(place, f"is {quote(item)}; it must be unique, and {owners[word]} has it")
                else:
                    owners[word] = name


def _with_standard_times(value: Any, problems: list[Problem]) -> Any:
    """YAML and Jekyll write `2026-01-31 09:00:00 +0100` for the time that a schema wants with a T."""
    for problem in problems:
        text = get(value, problem.path)
        if "it must be a time" in problem.complaint and isinstance(text, str) and (at := _TIMESTAMP.fullmatch(text)):
            standard = f"{at[1]}T{at[2]}" + (f"{at[3]}:{at[4] or '00'}" if at[3] else "Z")
            value = value if standard == text else put(value, problem.path, standard)
    return value
