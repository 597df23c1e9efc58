"""Writes a snapshot as the text that the model reads, with each control as `[ref role "name"]`."""

import json
import re

from checkrein.tools.browser.snapshot import FIELDS, SHORT, TICKS, Control, Node, Snapshot, walk

MOST_OPTIONS = 25
_STATES = ("checked", "pressed", "selected", "expanded", "disabled", "readonly", "required", "invalid")
_LIKE_A_CONTROL = re.compile(r"\[(?=[a-z][a-z2-9]{3} [a-z]+(\]| \"| =| \())")
_LEAD = re.compile(r".{12,}?(?: -|:) ")
_JSON = json.JSONEncoder(ensure_ascii=False)
_CLOSING = tuple(".,;:!?)")
_SPACE, _TAB, _LINE = "\x01", "\x02", "\x03"
"""Stand for white space that must stay as it is, until the rest has been tidied. No page's text holds them."""
_KEEP = str.maketrans({" ": _SPACE, "\xa0": _SPACE, "\t": _TAB, "\n": f"{_LINE}\n"})


def as_text(snapshot: Snapshot, *, full: bool = False) -> str:
    """`full` adds the address of each link, and every option."""
    text = _tidy(_Writer(snapshot, full).write(snapshot.root, ""))
    return text.replace(_SPACE, " ").replace(_TAB, "\t").replace(_LINE, "")


def lines_with(text: str, sought: str) -> tuple[str, int]:
    """Each line that holds it, in any case, between its neighbours. Also how many there are."""
    lines, sought = text.split("\n"), _loose(sought)
    spellings = {sought, _JSON.encode(sought)[1:-1]}
    hits = [index for index, line in enumerate(map(_loose, lines)) if any(one in line for one in spellings)]
    kept = {near for index in hits for near in (index - 1, index, index + 1) if 0 <= near < len(lines)}
    return "\n".join(("…\n" if n and n - 1 not in kept else "") + lines[n] for n in sorted(kept)), len(hits)


class _Writer:
    """One pass over a snapshot's tree, which writes each node once."""

    def __init__(self, snapshot: Snapshot, full: bool) -> None:
        self._controls = {id(control.node): control for control in snapshot.controls.values()}
        self._full, self._above = full, ""

    def write(self, node: Node | str, row: str) -> str:
        """`row` is the text of the table row that it is in."""
        if isinstance(node, str):
            return _plain(node)
        if "exact" in node:
            exact: str = node["text"]
            return _plain(exact.removesuffix("\n")).translate(_KEEP) + "\n" * exact.endswith("\n")
        role, control = node["role"], self._controls.get(id(node))
        row = (_words(node) or " ") if role == "row" else row
        unseen = "passive" in node and not node["hint"]
        mark = [self._control(control, row)] if control and not unseen else []
        parts = [self.write(child, row) for child in node.get("children", ())]
        name = "" if mark else _plain(node.get("name", ""))
        if role == "row":
            cells = [_tidy(part) for part in parts]
            nested = any(inner["role"] == "row" for inner in walk(node.get("children", [])))
            if nested or any(len(cell) > 4 * SHORT for cell in cells):
                return "\n" + "\n".join([*mark, *cells]) + "\n"
            return "\n" + " ".join([*mark, " | ".join(cells).replace("\n", " ") if any(cells) else ""]) + "\n"
        text = _join([*mark, *parts]) or name
        if role == "img" and not mark:
            return f"(image: {name})" if name and not row and not parts else text
        if role == "deletion":
            return f"(struck out: {text})"
        if role == "heading":
            text = f"{'#' * min(node.get('level', 2), 6)} {' '.join(text.split())}"
        elif role == "listitem":
            text = _list_item(_tidy(text))
        elif role in ("dialog", "alertdialog", "alert", "iframe") and parts:
            label = "frame" if role == "iframe" else role
            text = f"({label}{': ' + name if name else ''})\n{text}\n(end of {label})"
        elif role in ("group", "radiogroup") and name and not row and name not in text:
            text = f"{name}\n{text}"
        elif mark and role != "cell" and not any("\n" in part for part in parts):
            return text
        return f"\n{text}\n"

    def _control(self, control: Control, row: str) -> str:
        node, name = control.node, "" if "open" in control.node else control.name
        if row and control.role in TICKS and not self._full:
            # Lists label each row's box with one long sentence, whose end repeats the row.
            lead = _LEAD.match(name)
            if lead and lead[0] == self._above:
                end = name[lead.end() :]
                name = "" if row.count(end) > 1 else f"…{end}"
            self._above = lead[0] if lead else ""
        words = [control.ref, control.role, *([_quoted(name)] if name else [])]
        words += [f"({_plain(node['hint']).replace(']', ')')})"] if node.get("hint") else []
        words += [state if node[state] is True else f"{state}:{node[state][:10]}" for state in _STATES if state in node]
        if "url" in node and (self._full or not control.name):
            words += ["to", _quoted(node["url"][:2000])]
        if options := node.get("options"):
            chosen = ", ".join(option["name"] for option in options if option["selected"])
            shown = [option["name"] for option in (options if self._full else options[:MOST_OPTIONS])]
            more = f", and {len(options) - len(shown)} more" if len(shown) < len(options) else ""
            return f"[{' '.join(words)} = {_quoted(chosen)}] (options: {_plain(', '.join(shown))}{more})"
        return f"[{' '.join(words)}{' = ' + _quoted(node['text']) if 'text' in node else ''}]"


def _list_item(lines: str) -> str:
    """On one line if it is short, with the lists inside it indented below."""
    own, nested, below = f"\n{lines}".partition("\n- ")
    own = own.strip("\n")
    if len(own) <= SHORT and _LINE not in own:
        own = own.replace("\n", " ")
    return f"- {own}{(nested + below).replace(chr(10), chr(10) + 2 * _SPACE)}" if lines else ""


def _words(node: Node) -> str:
    """Those inside a node, but for what was entered in fields there."""
    inner = (
        child if isinstance(child, str) else child.get("name") or _words(child) for child in node.get("children", ())
    )
    return "" if node["role"] in FIELDS else " ".join(filter(None, inner)) or node.get("text", "")


def _plain(text: str) -> str:
    """A page cannot write a control of its own."""
    return _LIKE_A_CONTROL.sub("(", text) if "[" in text else text


def _join(parts: list[str]) -> str:
    if len(parts) == 1:
        return parts[0]
    return "".join(part if part.startswith((*_CLOSING, _SPACE)) else f" {part}" for part in parts).removeprefix(" ")


def _tidy(text: str) -> str:
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))


def _loose(text: str) -> str:
    return " ".join(text.casefold().split())


def _quoted(text: str) -> str:
    quoted = _JSON.encode(text)
    return quoted.translate(_KEEP) if "  " in quoted or "\xa0" in quoted else quoted
