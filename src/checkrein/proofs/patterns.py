"""Regular expressions as the solver's languages, where RE2, JSON Schema and Python all read them alike."""

import re
import warnings
from functools import lru_cache
from re import _parser  # type: ignore[attr-defined]
from typing import Any

import z3

from checkrein.proofs.values import Term, string

_SORT = z3.ReSort(z3.StringSort())
_CLASSES = {"DIGIT": ["09"], "WORD": ["09", "AZ", "az", "__"], "SPACE": ["\t\n", "\f\r", "  "]}
_ALSO_FOLDS = {"k": "\u212a", "s": "\u017f"}
_READ_OTHERWISE = re.compile(r"\[:|\{,|\{0\d|,0\d|\\[0-9ZuUN]|\(\?(?!:)")


class _Unsupported(Exception):
    """The pattern has something that is not translated."""


@lru_cache(maxsize=512)
def language(pattern: str) -> Term | None:
    """The texts in which RE2 finds the pattern. None where that is not certain."""
    body = pattern.removeprefix("(?i)")
    if not pattern.isascii() or _READ_OTHERWISE.search(body):
        return None
    try:
        with warnings.catch_warnings(action="error"):
            return _search(list(_parser.parse(body)), body != pattern)
    except (_Unsupported, re.error, Warning, OverflowError):
        return None


def _search(parts: list[Any], fold: bool) -> Term:
    if len(parts) == 1 and str(parts[0][0]) == "BRANCH":
        return z3.Union([_search(list(branch), fold) for branch in parts[0][1][1]])
    starts, ends = (bool(parts) and str(parts[at][1]) == mark for at, mark in ((0, "AT_BEGINNING"), (-1, "AT_END")))
    anything = z3.Full(_SORT)
    middle = _sequence(parts[starts : len(parts) - ends], fold)
    return _joined([*[anything] * (not starts), middle, *[anything] * (not ends)])


def _joined(parts: list[Term]) -> Term:
    return z3.Concat(parts) if len(parts) > 1 else parts[0] if parts else z3.Re("")


def _sequence(parts: Any, fold: bool) -> Term:
    return _joined([_part(str(name), given, fold) for name, given in parts])


def _part(name: str, given: Any, fold: bool) -> Term:
    match name:
        case "LITERAL":
            return _part("RANGE", (given, given), fold)
        case "RANGE":
            low, high = map(chr, given)
            letters = [chr(code) for code in range(given[0], given[1] + 1) if fold and chr(code).isalpha()]
            if not "\0" < low <= high < "\x80":
                raise _Unsupported
            others = "".join(letter.swapcase() + _ALSO_FOLDS.get(letter.lower(), "") for letter in letters)
            return z3.Union([z3.Range(string(low), string(high)), *(z3.Re(string(other)) for other in others)])
        case "NOT_LITERAL" | "ANY":
            return _all_but(_part("LITERAL", 10 if name == "ANY" else given, fold))
        case "CATEGORY":
            ranges = _CLASSES[str(given).rpartition("_")[2]]
            listed = z3.Union([_part("RANGE", tuple(map(ord, ends)), fold) for ends in ranges])
            return _all_but(listed) if "NOT" in str(given) else listed
        case "IN":
            listed = z3.Union([_part(str(kind), one, fold) for kind, one in given if str(kind) != "NEGATE"])
            return _all_but(listed) if str(given[0][0]) == "NEGATE" else listed
        case "BRANCH":
            return z3.Union([_sequence(branch, fold) for branch in given[1]])
        case "SUBPATTERN":
            return _sequence(given[3], fold)
        case "MAX_REPEAT" | "MIN_REPEAT" if given[1] > 0:
            least, most, body = given[0], given[1], _sequence(given[2], fold)
            if most != _parser.MAXREPEAT:
                return z3.Loop(body, least, most)
            return z3.Concat(z3.Loop(body, least, least), z3.Star(body)) if least else z3.Star(body)
    raise _Unsupported


def _all_but(listed: Term) -> Term:
    return z3.Intersect(z3.AllChar(_SORT), z3.Complement(listed))
