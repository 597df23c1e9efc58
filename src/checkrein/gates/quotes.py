"""A gate that holds an answer against the pages that its run read. It asks no model."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote_plus

from checkrein.config.gates import QuotesGateConfig
from checkrein.core.findings import Call, Evidence, Finding, GateBroken, Outcome
from checkrein.gates.gate import Gate, GateContext, GateCost
from checkrein.kernel.threads import call_blocking

MOST_ITEMS = 2000
MOST_SHOWN = 200
LEAST_IN_PIECES = 8
"""From this many letters on, an item counts as typed however it was split. A shorter one can lie in another word."""
_ONLY_LOOK = ("find_text", "wait")
"""Their words never reach the site, so only their own result can echo them."""

# Scripts that are written without spaces are compared sign by sign.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"(?:(?<!\w)-(?=\d))?\d+(?:[.,]\d+)*(?![^\W{_UNSPACED}])|[^\W{_UNSPACED}]+|[^\s|\"'*`\\]")
_PLAIN = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb", '"')
    | dict.fromkeys("\u2010\u2012\u2013\u2014\u2212", "-")
    | dict.fromkeys("\u00ad\u200b\u200e\u200f\u2060\ufeff", "")
)
_STRING = r'("(?:[^"\\\n]|\\["\\bfnrt]|\\u[0-9a-f]{4})*")'
_CONTROL = re.compile(rf"\[[a-z][a-z2-9]{{3}} [a-z]+(?: {_STRING})?(?: [a-z:]+)*?(?: = {_STRING})?(?: to {_STRING})?\]")
_ITEM = re.compile(r"^[ \t]*((?:[-*+\u2022]|[#* ]{0,9}\d{1,4}[.)]\**)[ \t]|>+|(?=\|))(.*)", re.MULTILINE)
_TABLE_HEAD = re.compile(r"^[ \t]*\|.*\n[ \t]*\|[-:| \t]+\r?$", re.MULTILINE)
_QUOTATION = re.compile(
    r'"([^"]+)"|[\u201c\u201e]([^\u201c\u201d\u201e]+)[\u201c\u201d]|\u00ab([^\u00ab\u00bb]+)\u00bb'
)
_LINK = re.compile(r"\[([^\[\]]+)\]\([^()\s]*\)")
_BETWEEN_PARTS = re.compile(r'\s[-\u2013]\s|:\s|[()|"\u2014\u201c\u201d\u201e\u00ab\u00bb]')


class QuotesGate(Gate[QuotesGateConfig]):
    """Checks that what an agent's answer quotes is in what its tools returned."""

    cost = GateCost.READING
    safe_on_agent_work = True

    async def check(self, context: GateContext) -> Outcome:
        if context.evidence.goal is None:
            raise GateBroken("a quotes gate checks an agent's answer; name it in that agent's verify")
        return await call_blocking(lambda: self.examine(context.evidence))

    def examine(self, evidence: Evidence) -> Outcome:
        answer, fields = evidence.answer, self.config.fields
        try:
            if fields:
                found = [[text] for path in fields for text in _leaves(_at(answer, path.split(".")), numbers=True)]
            else:
                found = list(_in_text(answer)) if isinstance(answer, str) else [[text] for text in _leaves(answer)]
        except KeyError as missing:
            return _failed(f"the answer has no field {missing}, and these are checked: {', '.join(fields)}", "no field")
        items = [worded for parts in found if (worded := [part.strip() for part in parts if _worded(part)])]
        if not items:
            how = "as a list, or in double quotes" if isinstance(answer, str) and not fields else "in the answer"
            return _failed(f"there is nothing to check; give what you found {how}, in the page's own words", "nothing")
        if sum(map(len, items)) > MOST_ITEMS:
            return _failed(f"the answer has more than the {MOST_ITEMS:,} items that can be checked", "too many")
        reading = _Reading(evidence.calls, evidence.goal or "")
        faults = (reading.fault(part) for part in dict.fromkeys(part for parts in items for part in parts))
        return Outcome(list(filter(None, faults)), f"items: {len(items)}, pages: {len(reading.pages)}")


def _failed(message: str, check: str) -> Outcome:
    return Outcome([Finding(message, check=check)])


class _Page(NamedTuple):
    """The words of one tool result, with those that the agent itself supplied for it."""

    words: str
    asked: str
    """The words of the call that brought it."""
    put: int
    typed: int
    """How long those two texts of the reading were by then."""


class _Reading:
    """Each page beside what the model had put in by then: a page that could echo an item does not vouch for it."""

    def __init__(self, calls: Sequence[Call], goal: str) -> None:
        self.pages: list[_Page] = []
        self._put = self._typed = ""
        seen = set[str]()
        for call in calls:
            args = {name: value for name, value in call.args.items() if name != "ref"}
            if isinstance(url := args.get("url"), str):
                args["url"] = "" if url in goal else unquote_plus(url)
            asked = _words(" ".join(_leaves(args)))
            if call.tool not in _ONLY_LOOK and call.status != "rejected":
                self._put += asked
                key = args.get("key")
                self._typed += _squeezed(f"{args.get('text', '')}{key if len(str(key)) == 1 else ''}")
            if call.page and isinstance(call.result, str) and call.result not in seen:
                seen.add(call.result)
                self.pages.append(_Page(_words(_text_of(call.result)), asked, len(self._put), len(self._typed)))

    def fault(self, item: str) -> Finding | None:
        # The end of a sentence is often the writer's own.
        words, squeezed = _words(item.strip(" \t\n.,;:\u2026*_`")), _squeezed(item)
        pages = [page for page in self.pages if words in page.words]
        if any(not self._echoes(page, words, squeezed) for page in pages):
            return None
        shown = f'"{item[:MOST_SHOWN]}{"..." * (len(item) > MOST_SHOWN)}"'
        if pages:
            return Finding(f"{shown} appeared only after you put it in yourself, so no page backs it", check="echo")
        return Finding(f"{shown} is on no page that this run read; give only a page's own words", check="not read")

    def _echoes(self, page: _Page, words: str, squeezed: str) -> bool:
        in_pieces = len(squeezed) >= LEAST_IN_PIECES and self._typed.find(squeezed, 0, page.typed) >= 0
        return in_pieces or words in page.asked or self._put.find(words, 0, page.put) >= 0


def _text_of(snapshot: str) -> str:
    """A control stands in its sentence as its name. Its value and its address come after the page."""
    more: list[str] = []

    def name(control: re.Match[str]) -> str:
        more.extend(json.loads(text, strict=False) for text in control.groups()[1:] if text)
        return f" {json.loads(control[1], strict=False)} " if control[1] else " "

    return "\0".join([_CONTROL.sub(name, snapshot), *more])


def _words(text: str) -> str:
    """Each word and sign between two spaces, so that `in` finds only whole ones."""
    return f" {' '.join(_TOKEN.findall(unicodedata.normalize('NFKC', text).casefold().translate(_PLAIN)))} "


def _squeezed(text: str) -> str:
    return "".join(filter(str.isalnum, _words(text)))


def _worded(text: str) -> bool:
    return any(map(str.isalnum, text))


def _in_text(answer: str) -> Iterator[list[str]]:
    """Each list item or table row as its parts, which a page need not have side by side, and each quotation."""
    answer = _LINK.sub(r"\1", _TABLE_HEAD.sub("", answer))
    for mark, item in _ITEM.findall(answer):
        yield [item] if mark.startswith(">") else _BETWEEN_PARTS.split(item)
    yield from (["".join(quoted)] for quoted in _QUOTATION.findall(_ITEM.sub("", answer)))


def _at(value: Any, path: list[str]) -> Any:
    """A path goes through lists. Raises KeyError."""
    if isinstance(value, list):
        return [_at(inner, path) for inner in value]
    if not path or value is None:
        return value
    if not isinstance(value, dict):
        raise KeyError(path[0])
    return _at(value[path[0]], path[1:])


def _leaves(value: Any, *, numbers: bool = False) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _leaves(inner, numbers=numbers)
    elif isinstance(value, str):
        yield value
    elif numbers and type(value) in (int, float):
        yield str(int(value) if value == int(value) else value)
