"""A page as a tree of text and controls, in which each control has a reference that the model can name."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Node = dict[str, Any]

FIELDS = {"textbox", "spinbutton", "slider", "combobox"}
TICKS = {"checkbox", "radio", "switch"}
_ROWS = {"row", "listitem", "article"}
_LETTERS = "abcdefghijkmnpqrstuvwxyz"
_SIGNS = _LETTERS + "23456789"
_AGO = re.compile(r"\b(\d+|an?) ?(s|m|h|(sec|second|min|minute|hour|day)s?) ago\b|\bjust now\b")
SHORT = 500
"""A row with more characters than this lays out a page, and is not one record."""


@dataclass(slots=True, eq=False)
class Control:
    """A link, button or field in a snapshot, which the model can name by its reference."""

    node: Node
    role: str
    name: str
    base: str
    """The address of its frame."""
    frame: Any = None
    """Playwright's."""
    row: str | None = None
    """The words of the table row, list item or article that it is in."""
    near: str | None = None
    """The words of the smallest part of the page that holds both it and some text."""
    identity: str = ""
    """The same after a reload, and in another browser."""
    ref: str = ""

    def __str__(self) -> str:
        return f"{self.role} {json.dumps(self.name[:80], ensure_ascii=False)}" if self.name else self.role

    @property
    def state(self) -> str:
        """What has been entered in it."""
        chosen = [option["name"] for option in self.node.get("options", ()) if option["selected"]]
        return json.dumps([self.node.get("checked"), chosen or self.node.get("text", "")])


def digest(*parts: object) -> str:
    return _hash(json.dumps(parts, sort_keys=True))


def _hash(text: str | None) -> str:
    return hashlib.sha256((text or "").encode(errors="replace")).hexdigest()[:32]


def walk(nodes: list[Any]) -> Iterator[Node]:
    stack = nodes[::-1]
    while stack:
        if not isinstance(node := stack.pop(), str):
            yield node
            stack += node.get("children", ())[::-1]


class Snapshot:
    """A reference is made from what a control is, so it outlives a reload and never passes to another control.

    `issued` holds the identity behind each reference that this browser has given out.
    """

    def __init__(self, url: str, title: str, tree: list[Node], issued: dict[str, str]) -> None:
        self.url, self.title = url, title
        self.root: Node = {"role": "generic", "children": tree}
        self._found: list[Control] = []
        self._survey(self.root, url, None, False)
        self._identify(issued)
        self.controls = {control.ref: control for control in self._found}
        self._by_identity = {control.identity: control for control in self._found}

    def find(self, identity: str) -> Control | None:
        return self._by_identity.get(identity)

    def _survey(self, node: Node | str, base: str, frame: Any, within: bool) -> tuple[str, bool]:
        """Collect the controls. Gives the node's words but for what was entered, and whether any are plain text."""
        if isinstance(node, str):
            return node, not within
        role, first, acts = node["role"], len(self._found), "ref" in node and "passive" not in node
        if "ref" in node:
            self._found.append(Control(node, node.get("kind") or role, node.get("name", ""), base, frame))
        base, frame = node.get("baseURI", base), node.get("in", frame)
        parts = [self._survey(child, base, frame, within or acts) for child in node.get("children", ())]
        if role in FIELDS or role == "listbox":
            return node.get("name", ""), False
        words = " ".join(text for text, _ in parts) or node.get("name") or node.get("text", "")
        plain = any(is_plain for _, is_plain in parts) if parts else bool(words) and not (within or acts)
        if plain or role in _ROWS:
            for control in self._found[first:]:
                if control.near is None:
                    control.near = words
                if control.row is None and role in _ROWS:
                    control.row = words if len(words) <= SHORT else ""
        return words, plain

    def _identify(self, issued: dict[str, str]) -> None:
        """Controls that look alike are told apart by the text around them, and last of all by their order."""
        steady: dict[str | None, str] = {None: ""}
        for control in self._found:
            for words in (control.row, control.near):
                if words not in steady:
                    steady[words] = _hash(
                        _AGO.sub("", words) if words and ("ago" in words or "now" in words) else words
                    )
            control.row, control.near = steady[control.row], steady[control.near]
        keys = [f"{c.base}\n{c.role}\n{c.name}\n{c.node.get('url')}\n{c.row}" for c in self._found]
        alike = Counter(keys)
        keys = [f"{key}{c.near}" if alike[key] > 1 else key for key, c in zip(keys, self._found, strict=True)]
        alike, seen = Counter(keys), Counter[str]()
        for key, control in zip(keys, self._found, strict=True):
            seen[key] += 1
            control.identity = _hash(f"{self.url}\n{key}\n{seen[key]} of {alike[key]}")
            number = int(control.identity, 16)
            while issued.setdefault(ref := _ref(number), control.identity) != control.identity:
                number += 1
            control.ref = ref


def _ref(number: int) -> str:
    number, first = divmod(number, len(_LETTERS))
    return _LETTERS[first] + _SIGNS[number & 31] + _SIGNS[number >> 5 & 31] + _SIGNS[number >> 10 & 31]
