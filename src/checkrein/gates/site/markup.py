"""What a piece of HTML holds, read without running it."""

import re
from html import unescape
from html.parser import HTMLParser
from urllib.parse import unquote

_ADDRESSES = frozenset({"href", "xlink:href", "src", "action", "formaction", "data", "to", "values"})
_WORDING = frozenset({"alt", "title", "content", "aria-label", "placeholder"})
_INLINE = frozenset({"a", "abbr", "b", "code", "em", "i", "mark", "s", "small", "span", "strong", "u", "wbr"})
_RUNS = re.compile(r"|module|importmap|.*script.*", re.IGNORECASE)
_REFRESH = re.compile(r"[\d.\s]*[;,]\s*(?:url\s*=\s*)?['\"]?([^'\"]+)", re.IGNORECASE)


class Markup(HTMLParser):
    """The text, addresses and scripts of a piece of HTML, parsed without running it."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.anchors: set[str] = set()
        self.redirect: str | None = None
        self.code: dict[tuple[str, str], str] = {}
        """All that could run, by a key that outlasts quoting and spacing, with the words to show for it."""
        self._text: list[str] = []
        self._asides: list[str] = []
        self._script: list[str] | None = None
        self._inside = ""
        self._noscript = False
        self.feed(html)
        self.close()
        self.handle_endtag("script")

    @property
    def wording(self) -> str:
        """The text, then the comments and descriptions, which are published too."""
        return "".join(self._text) + "\0" + "\0".join(self._asides)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        # A browser keeps the first of two attributes with one name.
        values = {name: value or "" for name, value in reversed(attrs)}
        self._inside, self._noscript = tag, self._noscript or tag == "noscript"
        self._text.append("" if tag in _INLINE else " ")
        for name, value in values.items():
            if name == "id" or (name, tag) == ("name", "a"):
                self.anchors.add(value)
            elif name in _WORDING:
                self._asides.append(value)
            elif name.startswith("on") and value:
                self._runs(f"the event handler {name}", value)
            elif name in _ADDRESSES and re.sub(r"[\0- ]", "", value).lower().startswith("javascript:"):
                self._runs("the link", value)
            elif name == "srcdoc":
                self.code |= Markup(value).code
        if tag == "script" and _RUNS.fullmatch(values.get("type", "").strip()):
            if address := values.get("src") or values.get("href"):
                self._runs("the script", address)
            self._script = []
        refreshes = tag == "meta" and values.get("http-equiv", "").lower() == "refresh" and not self._noscript
        if refreshes and (refresh := _REFRESH.match(values.get("content", ""))):
            self.redirect = refresh[1].strip()

    def handle_endtag(self, tag: str) -> None:
        self._inside, self._noscript = "", self._noscript and tag != "noscript"
        self._text.append("" if tag in _INLINE else " ")
        if tag == "script":
            if code := "".join(self._script or ()).strip():
                self._runs("the script", code)
            self._script = None

    def handle_data(self, data: str) -> None:
        if self._script is not None:
            self._script.append(data)
        elif self._inside != "style":
            self._text.append(data)

    def handle_comment(self, data: str) -> None:
        self._asides.append(data)

    def _runs(self, kind: str, code: str) -> None:
        key = re.sub(r"</?(?:em|strong)>|[\W_]", "", unquote(unescape(code))).casefold()
        self.code[kind, key] = f'{kind} "{" ".join(code.split())}"'
