"""The values that a field may take, kept in a file of their own."""

from pathlib import Path
from typing import Any
from unicodedata import normalize

from checkrein.core.errors import ConfigError, nearest
from checkrein.core.values import canonical, quote
from checkrein.files.documents import read_text
from checkrein.files.front_matter import read_data, syntax_of

_MOST_GUESSES = 200
"""Each compares a word with the whole list, which would hold up a run with thousands of findings."""


def as_word(value: Any) -> str:
    """The tag 2024 is the same word quoted or not, and so is é as one code point or two."""
    return normalize("NFC", value if isinstance(value, str) else canonical(value))


def folded(value: Any) -> str:
    return as_word(value).strip().casefold()


class Vocabulary:
    """The allowed values of one field, read from their file."""

    def __init__(self, root: Path, name: str) -> None:
        try:
            text = read_text(root / name)
            listed = read_data(name, text).values if syntax_of(name) else [[*map(str.strip, text.split("\n"))]]
        except ValueError as error:
            raise ConfigError(f"{name}: {error}") from None
        if len(listed) > 1 or not isinstance(listed[0], list) or any(isinstance(v, dict | list) for v in listed[0]):
            raise ConfigError(f"{name}: a vocabulary must be one list of plain values")
        self.name, self.words = name, {as_word(value) for value in listed[0] if value not in ("", None)}
        if not self.words:
            raise ConfigError(f"{name}: it lists no value")
        self._by_folded = {folded(word): word for word in sorted(self.words)}
        self._guesses: dict[str, str | None] = {}

    def complaint(self, value: Any) -> str | None:
        if (word := as_word(value)) in self.words:
            return None
        if meant := self._by_folded.get(folded(word)):
            return f"is {quote(value)}; {self.name} spells it {quote(meant)}"
        if word not in self._guesses and len(self._guesses) < _MOST_GUESSES:
            self._guesses[word] = nearest(word[:100], self._by_folded.values())
        guess = self._guesses.get(word)
        return f"is {quote(value)}; it must be listed in {self.name}" + (
            f"; did you mean {quote(guess)}?" if guess else ""
        )
