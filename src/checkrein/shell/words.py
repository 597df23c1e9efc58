"""A word of a line, with its quotes taken off."""

import re

from tree_sitter import Node

from checkrein.shell.grammar import text_of
from checkrein.shell.limits import CHARACTERS, Allowance, TooMuch
from checkrein.shell.line import Word

_ESCAPE, _IN_QUOTES = re.compile(r"\\(.)", re.DOTALL), re.compile(r"\\([$`\"\\])|\\\n")
_ANSI = re.compile(r"\\(?:x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{1,4})|([0-7]{1,3})|(.))", re.DOTALL)
_LETTERS = dict(zip("abefnrtv\\'\"?", "\a\b\x1b\f\n\r\t\v\\'\"?", strict=True))
_BRACES = re.compile(r"\{([^{},]*+,[^{}]*+)\}")
MOST_EXPANDED = 256


def words(node: Node, allowance: Allowance) -> list[Word]:
    """One word of the line. Braces make several of it."""
    word = _word(node)
    if node.type != "concatenation" or not any(text_of(part) == "{" for part in node.children):
        return [word]
    found, left = list[Word](), [word.text]
    while left:
        allowance.spend(CHARACTERS, len(text := left.pop()) + 20)
        if braced := _BRACES.search(text):
            if len(found) + len(left) + braced[1].count(",") >= MOST_EXPANDED:
                raise TooMuch(f"its braces make more than {MOST_EXPANDED} words of one")
            left += [text[: braced.start()] + one + text[braced.end() :] for one in reversed(braced[1].split(","))]
        else:
            found.append(word if text == word.text else Word(text, False))
    return found


def _encloses(text: str, opening: str, closing: str) -> bool:
    return closing in text.partition(opening)[2]


def _word(node: Node) -> Word:
    text = text_of(node)
    match node.type:
        case "word" | "number" | "variable_name" | "test_operator":
            bare = _ESCAPE.sub("", text)
            return Word(_ESCAPE.sub(r"\1", text), not (re.search(r"[*?`]", bare) or _encloses(bare, "[", "]")))
        case "raw_string":
            return Word(text[1:-1])
        case "ansi_c_string":
            plain = _ANSI.sub(_unescape, text[2:-1])
            return Word(plain.partition("\0")[0], "\\" not in plain and "\0" not in plain)
        case "string":
            fixed = all(part.type == "string_content" for part in node.named_children)
            return Word(_IN_QUOTES.sub(lambda escaped: escaped[1] or "", text[1:-1]), fixed, "@" not in text)
        case "concatenation" | "command_name":
            parts = [_word(part) for part in node.children]
            bare = "".join(text_of(part) for part in node.children if part.type == "word" or not part.is_named)
            plain_outside = not ("$" in bare or _encloses(bare, "[", "]") or _encloses(bare, "{", ".."))
            fixed = plain_outside and all(part.fixed for part in parts)
            quoted = plain_outside and all(part.fixed or part.quoted for part in parts)
            return Word("".join(part.text for part in parts), fixed, quoted)
        case _:
            return Word(text, not node.is_named)


def _unescape(escape: re.Match[str]) -> str:
    hexadecimal, wide, octal, letter = escape.groups()
    if letter:
        return _LETTERS.get(letter, escape[0])
    code = int(octal, 8) % 256 if octal else int(hexadecimal or wide, 16)
    return "?" if 0xD800 <= code < 0xE000 else chr(code)
