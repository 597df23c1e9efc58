"""The values that a line itself gives to variables."""

import re
from itertools import product
from math import prod

from checkrein.shell.limits import CHARACTERS, Allowance, TooMuch
from checkrein.shell.line import Word

MOST_WAYS = 256
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_IN_A_FOLDER = re.compile(r"/[\w.+-]+\Z")
_AT_HOME = re.compile(r"\$\{?(HOME|PWD)\}?/[\w./+-]+")


class Variables:
    """Which branch runs is not known, so a variable may hold any value that it was given."""

    def __init__(self, allowance: Allowance) -> None:
        self._values: dict[str, dict[str, None]] = {}
        self._allowance = allowance

    def assign(self, name: str, value: Word) -> None:
        texts = [" ".join(way) for way in self.ways([value])] or [value.text]
        self._values.setdefault(name, {}).update(dict.fromkeys(texts))

    def ways(self, words: list[Word]) -> list[list[str]]:
        """The words under each choice of values. There is none if they use no variable of the line."""
        used = (one[1] or one[2] for word in words if not word.fixed for one in _VARIABLE.finditer(word.text))
        names = [name for name in dict.fromkeys(used) if name in self._values]
        if prod(len(self._values[name]) for name in names) > MOST_WAYS:
            raise TooMuch(f"its variables give one command more than {MOST_WAYS} forms")
        choices = [dict(zip(names, values, strict=True)) for values in product(*map(self._values.__getitem__, names))]
        return [[part for word in words for part in self._filled(word, choice)] for choice in choices if choice]

    def _filled(self, word: Word, choice: dict[str, str]) -> list[str]:
        def value(variable: re.Match[str]) -> str:
            self._allowance.spend(CHARACTERS, len(text := choice.get(variable[1] or variable[2], variable[0])))
            return text

        self._allowance.spend(CHARACTERS, len(word.text))
        text = word.text if word.fixed else _VARIABLE.sub(value, word.text)
        return [text] if word.quoted or text == word.text else text.split()

    def names_a_program(self, word: Word) -> bool:
        """`"$VENV/bin/python"` is python wherever it lies. Without quotes, a value could split into other words."""
        if word.fixed or (word.quoted and _IN_A_FOLDER.search(word.text)):
            return True
        at_home = _AT_HOME.fullmatch(word.text)
        return at_home is not None and self._values.keys().isdisjoint((at_home[1], "IFS"))
