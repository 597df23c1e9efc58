"""Playwright's accessibility tree as visible text, with each control as `[ref role "name"]`."""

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
_CONTROLS = FIELDS | TICKS | {"link", "button", "listbox", "option", "tab", "treeitem"}
_CONTROLS |= {"menuitem", "menuitemcheckbox", "menuitemradio"}
_INLINE = {"text", "strong", "emphasis", "code", "mark", "time", "subscript", "superscript", "insertion", "img"}
_ROWS = {"row", "listitem", "article"}
_STATES = ("checked", "pressed", "selected", "expanded", "disabled", "required", "invalid")
_LETTERS = "abcdefghijkmnpqrstuvwxyz"
_SIGNS = _LETTERS + "23456789"
_AGO = re.compile(r"\b(\d+|an?) ?(s|m|h|(sec|second|min|minute|hour|day)s?) ago\b|\bjust now\b")
_LIKE_A_CONTROL = re.compile(r"\[(?=[a-z][a-z2-9]{3} [a-z]+(\]| \"| =))")
_LEAD = re.compile(r".{12,}?(?: -|:) ")
_JSON = json.JSONEncoder(ensure_ascii=False)
_CLOSING = tuple(".,;:!?)")
MOST_OPTIONS = 25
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
    row: str | None = None
    """The words of the table row, list item or article that it is in."""
    near: str | None = None
    """The words of the smallest part of the page that holds both it and some text."""
    identity: str = ""
    """The same after a reload, and in another browser."""
    ref: str = ""

    def __str__(self) -> str:
        return f"{self.role} {_quoted(self.name[:80])}" if self.name else self.role

    @property
    def state(self) -> str:
        """What has been entered in it."""
        chosen = [_label(option) for option in _options(self.node) if option.get("selected")]
        return json.dumps([self.node.get("checked"), chosen or _inner(self.node)])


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
        self._root: Node = {"role": "generic", "children": tree}
        self._found: list[Control] = []
        self._survey(self._root, url, False)
        self._identify(issued)
        self.controls = {control.ref: control for control in self._found}
        self._of_node = {id(control.node): control for control in self._found}
        self._full, self._above = False, ""

    def find(self, identity: str) -> Control | None:
        return next((control for control in self._found if control.identity == identity), None)

    def text(self, *, full: bool = False) -> str:
        self._full, self._above = full, ""
        return _tidy(self._write(self._root, ""))

    def _survey(self, node: Node | str, base: str, within: bool) -> tuple[str, bool]:
        """Collect the controls. Gives the node's words but for what was entered, and whether any are plain text."""
        if isinstance(node, str):
            return node, not within
        role = node["role"] = "textbox" if node["role"] == "searchbox" else node["role"]
        first, acts = len(self._found), "ref" in node and (role in _CONTROLS or node.get("cursor") == "pointer")
        if acts:
            kind = role if role in _CONTROLS or role in ("row", "cell", "img") else "clickable"
            name = node.get("name") or (node.get("placeholder", "") if role in FIELDS else _inner(node))
            self._found.append(Control(node, kind, "" if role == "listbox" and "name" not in node else name, base))
        if role in FIELDS or role == "listbox":
            for inner in walk(node.get("children", [])):
                if "ref" in inner and inner["role"] in _CONTROLS:
                    self._found.append(Control(inner, inner["role"], _label(inner), base))
            return node.get("name", ""), False
        parts = [self._survey(child, node.get("baseURI", base), within or acts) for child in _children(node)]
        words = " ".join(text for text, _ in parts) or node.get("name", "")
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

    def _write(self, node: Node | str, row: str) -> str:
        if isinstance(node, str):
            return _LIKE_A_CONTROL.sub("(", node) if "[" in node else node
        role, control = node["role"], self._of_node.get(id(node))
        if control and not (role in ("row", "cell") or len(control.name) > SHORT):
            return self._control(control, row)
        if role in FIELDS and not control:
            return f"({role} {_quoted(node.get('name', ''))}, out of reach)"
        row = (_inner(node) or " ") if role == "row" else row
        parts = [self._write(child, row) for child in _children(node)]
        name, mark = self._write(node.get("name", ""), ""), f"[{control.ref} {control.role}] " if control else ""
        if role == "row":
            cells = [_tidy(part) for part in parts]
            nested = any(inner["role"] == "row" for inner in walk(node.get("children", [])))
            if nested or any(len(cell) > 4 * SHORT for cell in cells):
                return "\n" + "\n".join([mark, *cells]) + "\n"
            return "\n" + mark + (" | ".join(cells).replace("\n", " ") if any(cells) else name) + "\n"
        text = mark + (_join(parts) or name)
        if role in _INLINE or (role in _CONTROLS and not control):
            return f"(image: {name})" if role == "img" and name and not row else text
        if role == "deletion":
            return f"(struck out: {text})"
        if role == "heading":
            text = f"{'#' * node.get('level', 2)} {' '.join(text.split())}"
        elif role == "listitem" and (lines := _tidy(text)):
            text = "- " + (lines if "\n- " in lines or len(lines) > SHORT else lines.replace("\n", " "))
        elif role in ("dialog", "alertdialog", "alert", "iframe") and parts:
            label = "frame" if role == "iframe" else role
            text = f"({label}{': ' + name if name else ''})\n{text}\n(end of {label})"
        elif role in ("group", "radiogroup", "columnheader", "rowheader") and name and not row and name not in text:
            text = f"{name}\n{text}"
        return f"\n{text}\n"

    def _control(self, control: Control, row: str) -> str:
        node, name = control.node, control.name
        if row and control.role in TICKS and not self._full:
            # Lists label each row's box with one long sentence, whose end repeats the row.
            lead = _LEAD.match(name)
            if lead and lead[0] == self._above:
                end = name[lead.end() :]
                name = "" if row.count(end) > 1 else f"…{end}"
            self._above = lead[0] if lead else ""
        words = [control.ref, control.role, *([_quoted(name)] if name else [])]
        words += [state if node[state] is True else f"{state}:{node[state]}" for state in _STATES if state in node]
        if "url" in node and (self._full or not control.name):
            words += ["to", _quoted(node["url"][:2000])]
        if "children" not in node and ("text" not in node or control.role in FIELDS):
            value = f" = {_quoted(node['text'])}" if "text" in node else ""
            return f"[{' '.join(words)}{value}]"
        inside = [self._of_node[id(inner)] for inner in walk(node.get("children", [])) if id(inner) in self._of_node]
        options = [option for option in _options(node) if id(option) not in self._of_node]
        after = [self._control(inner, "") for inner in inside] if control.role in FIELDS | {"listbox"} else []
        if options:
            words += ["=", _quoted(", ".join(_label(option) for option in options if option.get("selected")))]
            shown = options if self._full else options[:MOST_OPTIONS]
            more = f", and {len(options) - len(shown)} more" if len(shown) < len(options) else ""
            after.append(f"(options: {self._write(', '.join(map(_label, shown)), '')}{more})")
        elif control.role in FIELDS:
            words += ["=", _quoted(value)] if (value := _inner(node)) else []
        elif control.role != "listbox":
            if _inner(node) not in control.name:
                after = [self._write(child, row) for child in _children(node)]
            else:
                after = [self._control(inner, "") for inner in inside if not self._nested(inner, inside)]
        return " ".join([f"[{' '.join(words)}]", *after])

    def _nested(self, control: Control, among: list[Control]) -> bool:
        return any(node is control.node for other in among for node in walk(other.node.get("children", [])))


def lines_with(text: str, sought: str) -> tuple[str, int]:
    """Each line that holds it, in any case, between its neighbours. Also how many there are."""
    lines, sought = text.split("\n"), " ".join(sought.casefold().split())
    spellings = {sought, _quoted(sought)[1:-1]}
    hits = [index for index, line in enumerate(lines) if any(one in line.casefold() for one in spellings)]
    kept = {near for index in hits for near in (index - 1, index, index + 1) if 0 <= near < len(lines)}
    return "\n".join(("…\n" if n and n - 1 not in kept else "") + lines[n] for n in sorted(kept)), len(hits)


def _children(node: Node) -> list[Any]:
    return [node["text"]] if "text" in node else node.get("children", [])


def _inner(node: Node) -> str:
    """The words inside a node, but for those entered in fields there."""
    words = (c if isinstance(c, str) else c.get("name", "") if _is_field(c) else _label(c) for c in _children(node))
    return _join([word for word in words if word])


def _is_field(node: Node) -> bool:
    return node["role"] in FIELDS or node["role"] == "searchbox"


def _label(node: Node) -> str:
    return node.get("name") or _inner(node)


def _options(node: Node) -> list[Node]:
    return [inner for inner in walk(node.get("children", [])) if inner["role"] == "option"]


def _join(parts: list[str]) -> str:
    if len(parts) == 1:
        return parts[0]
    return "".join(part if part.startswith(_CLOSING) else f" {part}" for part in parts).removeprefix(" ")


def _tidy(text: str) -> str:
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))


def _quoted(text: str) -> str:
    return _JSON.encode(text)


def _ref(number: int) -> str:
    number, first = divmod(number, len(_LETTERS))
    return _LETTERS[first] + _SIGNS[number & 31] + _SIGNS[number >> 5 & 31] + _SIGNS[number >> 10 & 31]
