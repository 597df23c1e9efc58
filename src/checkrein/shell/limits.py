"""How much of a line is read before it is left to a person."""

LONGEST = 100_000
DEEPEST = 20
LONGEST_PATH = 1024
_MOST = {
    "commands": 2000,
    "words": 20_000,
    "pieces of syntax": 40_000,
    "characters once it is unwrapped and expanded": 10 * LONGEST,
}
COMMANDS, WORDS, NODES, CHARACTERS = _MOST


class TooMuch(Exception):
    """Ends the reading. Its text is the doubt."""


class Allowance:
    """One for the whole line, so that nesting cannot multiply the work."""

    def __init__(self) -> None:
        self._left = dict(_MOST)

    def spend(self, what: str, amount: int) -> None:
        self._left[what] -= amount
        if self._left[what] < 0:
            raise TooMuch(f"it has more than {_MOST[what]:,} {what}")
