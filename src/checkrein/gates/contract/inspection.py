"""One pass over a gate's files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from checkrein.core.contracts import Contract, Problem
from checkrein.core.findings import Finding
from checkrein.core.values import quote
from checkrein.files.documents import read_text
from checkrein.files.front_matter import Unreadable, read_data, syntax_of
from checkrein.gates.contract.lines import Lines
from checkrein.gates.contract.places import get, values_at
from checkrein.gates.contract.vocabulary import Vocabulary, folded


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
            # YAML defines a time with no zone as UTC, and in front matter the generator supplies the site's zone.
            assume_utc = data.syntax == "yaml" or syntax_of(name) is None
            for document, value in enumerate(data.values):
                if problems := [*self._against_schema(value, assume_utc), *self._against_lists(name, value)]:
                    lines = Lines(data, document)
                    found = [Finding(str(problem), name, lines.of(problem.path), check) for check, problem in problems]
                    self.findings += sorted(found, key=lambda finding: finding.line or 0)

    def _against_schema(self, value: Any, assume_utc: bool) -> Iterator[tuple[str, Problem]]:
        for problem in self.contract.check(value, assume_utc=assume_utc)[1] if self.contract else ():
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
