"""The likely cause of a syntax error in JSON, TOML or YAML, where the parser says only what it expected."""

import re
import unicodedata
from json import JSONDecodeError
from tomllib import TOMLDecodeError

_TOML_PLACE = re.compile(r" \(at (?:line (\d+), column (\d+)|end of document)\)")
_COMMA = "a trailing comma before the closing bracket; remove it"
_FENCE = ("", "```", "a Markdown code fence; remove its lines")
_CURLY = 'a curly quote; type a straight one (")'
_CAPITAL = "true or false with a capital letter; write it in lower case"

# Each cause has a pattern for the text that ends where the parser stopped, and one for the text that starts there.
_JSON_CAUSES = (
    _FENCE,
    (r"\A", r"\Z", "it is empty"),
    ("", r"//|/\*|#", "a comment, which JSON does not allow; remove it"),
    (",", r"[]}]", _COMMA),
    ("", r",\s*[]}]", _COMMA),
    ("", "[“”„‘’]", _CURLY),  # noqa: RUF001
    ("", "'", "single quotes; JSON needs double ones"),
    ("", r"(?i:true|false)\b", _CAPITAL),
    ("", r"(?:None|NULL|Null|undefined)\b", "a word that JSON does not have; write null"),
    ("[{,]", r"[^\W\d][\w-]*\s*:", "a key without quotes; put it in double quotes"),
)
_TOML_CAUSES = (
    _FENCE,
    ("", r"//|/\*|;", "a comment that does not start with #"),
    (",", "}", _COMMA),
    ("", r",[ \t]*(?:#|\n|\Z)", "a trailing comma at the end of the line; remove it"),
    ("", "[“”„‘’]", _CURLY),  # noqa: RUF001
    ("[=,[]", r"(?:True|TRUE|False|FALSE)\b", _CAPITAL),
    ("=", r"[^\W\d]", "text without quotes; put it in double quotes"),
    (r"(?:\A|\n)[ \t]*[\w.-]+", ":", "a colon after a key; write key = value"),
    ("[{,]", r"\n", "a line break inside { }; keep it on one line, or make it a [table]"),
)
_YAML_CAUSES = (
    _FENCE,
    ("", r"\t", "a tab; indent with spaces"),
    ("", "[@`%]", "text that starts with @, ` or %; put it in quotes"),
)
_YAML_SPACE = re.compile(r"^ *(?:- +)*(?:-|[\w.-]+:)?(?P<space>[\xa0\u2000-\u200b\u202f\u3000])", re.MULTILINE)
"""What looks like a space, where YAML needs a real one: in the indentation, and after a dash or a key."""


def json_cause(error: JSONDecodeError) -> str:
    """What is wrong at the error's line and column."""
    if cause := _cause(error.doc, error.pos, _JSON_CAUSES):
        return cause
    if error.msg == "Extra data":
        return "more follows the JSON value; put several in a list, or one on each line"
    if "escape" in error.msg:
        return "a single backslash; write each as \\\\"
    if error.msg.startswith("Invalid control"):
        return "a tab or a line break inside quotes; close the quotes, or write \\t or \\n"
    return error.msg.removesuffix(" at")


def format_json_error(error: Exception) -> str:
    """An error of `loads`, with its place if it has one."""
    if not isinstance(error, JSONDecodeError):
        return str(error)
    return f"not valid JSON at line {error.lineno}, column {error.colno}: {json_cause(error)}"


def toml_cause(error: TOMLDecodeError, text: str) -> tuple[int, str]:
    """The error's line, and what is wrong there."""
    said, place = _TOML_PLACE.sub("", str(error)), _TOML_PLACE.search(str(error))
    if place and place[1]:
        line, position = int(place[1]), _position(text, int(place[1]), int(place[2]))
    else:
        line, position = text.rstrip().count("\n") + 1, len(text)
    if said.startswith(("Invalid hex", "Unescaped")):
        return line, f"{said}; put text that holds a backslash in single quotes"
    if said.startswith("Cannot overwrite"):
        return line, "a key that occurs twice; keep one"
    return line, _cause(text, position, _TOML_CAUSES) or said


def yaml_cause(problem: str, text: str, line: int, column: int) -> tuple[int, str]:
    """The line of what is wrong, and what it is. The parser notices a false space only on a later line."""
    position = _position(text, line, column)
    if cause := _cause(text, position, _YAML_CAUSES):
        return line, cause
    if spaces := list(_YAML_SPACE.finditer(text, _position(text, max(line - 1, 1), 1), position + 1)):
        return text.count("\n", 0, spaces[0].start()) + 1, str(invisible(spaces[0]["space"]))
    return line, f"{problem}; put text that holds a colon in quotes" if "mapping values are" in problem else problem


def false_space(line: str) -> str | None:
    """A message if a line of YAML has an invisible character where it needs a space."""
    return invisible(found["space"]) if (found := _YAML_SPACE.match(line)) else None


def invisible(character: str) -> str | None:
    """A message about a character that looks like a space or like nothing, if it is one."""
    if character.isascii() or unicodedata.category(character) not in ("Zs", "Zl", "Zp", "Cf"):
        return None
    name = "byte order mark" if character == "\ufeff" else unicodedata.name(character, "character").lower()
    return f"an invisible {name} (U+{ord(character):04X}); delete it, or type a plain space"


def _position(text: str, line: int, column: int) -> int:
    return sum(len(above) + 1 for above in text.split("\n")[: line - 1]) + column - 1


def _cause(text: str, position: int, causes: tuple[tuple[str, str, str], ...]) -> str | None:
    before, after = text[:position].rstrip()[-200:], text[position : position + 200]
    found = (cause for end, start, cause in causes if re.match(start, after) and re.search(rf"(?:{end})\Z", before))
    return invisible(after[:1]) or next(found, None)
