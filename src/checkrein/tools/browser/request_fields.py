"""Reads a request that Chromium has paused: its fields, and what makes it the same request as another."""

import json
import re
from base64 import b64decode
from collections.abc import Callable, Mapping
from email.message import Message
from email.parser import HeaderParser
from hashlib import sha256
from secrets import token_hex
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from checkrein.core.values import to_value

MOST_BYTES = 2**20
"""Of a body, but for its files. Rules cannot read the fields of a larger one, and so they fire."""
MOST_FIELDS = 2000
HIDDEN = "(hidden)"
_CSRF = re.compile(
    r"_*(x[_-])?(csrf|xsrf)([_-]?(middleware)?[_-]?token)?|authenticity_token|_token|__RequestVerificationToken"
    r"|form_key|_wpnonce|_ajax_nonce|sesskey|atl_token",
    re.IGNORECASE,
)
_SECRET_NAME = re.compile(r"pass(w(or)?d|phrase)|secret|(^|[^a-z])(pwd|otp|pin|cvv|cvc)($|[^a-z])", re.IGNORECASE)
_OVERRIDES = ("x-http-method-override", "x-http-method", "x-method-override")
"""Headers that some servers take for the method."""
_FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")


class ParsedRequest:
    """A request's method, address and fields, from the query and the body. CSRF tokens are set apart."""

    def __init__(self, request: Mapping[str, Any], uploads: Mapping[str, str]) -> None:
        """`request` is as DevTools gives it. `uploads` has the digest of each file that was chosen, by its name."""
        self.method: str = request["method"].upper()
        self.url: str = request["url"]
        self.readable = True
        headers = {name.lower(): value for name, value in request["headers"].items()}
        (described := Message())["content-type"] = headers.get("content-type", "")
        self._type, self._boundary, self._uploads = described.get_content_type(), described.get_boundary(), uploads
        self._query = _pairs(urlsplit(self.url).query) + [
            (name, headers[name]) for name in _OVERRIDES if name in headers
        ]
        self._files: list[str] = []
        self._bound: Any = None
        """What the fields leave out of the body."""
        self._body: list[tuple[str, Any]] = []
        if request.get("hasPostData"):
            self._read_body(request.get("postDataEntries") or [{}])

    def identity(self) -> str:
        """Not for the record, since it holds the values as they are."""
        address, fields = urlsplit(self.url)[:3], [_without_tokens(part) for part in (self._query, self._body)]
        return json.dumps([self.method, address, self._type, fields, self._files, self._bound])

    def fields(self, mask: Callable[[str], str]) -> tuple[dict[str, Any], list[str]]:
        """Each by its name, masked. Also the names of those that are sent several times, whose values are listed."""
        values: dict[str, list[Any]] = {}
        for name, value in _without_tokens(self._query + self._body):
            values.setdefault(mask(name), []).append(_masked(name, value, mask))
        repeated = [name for name, sent in values.items() if len(sent) > 1]
        return {name: sent if len(sent) > 1 else sent[0] for name, sent in values.items()}, repeated

    def only_in_query(self, mask: Callable[[str], str]) -> list[str]:
        """The names of the fields that the body does not have."""
        return sorted({mask(name) for name, _ in self._query} - {mask(name) for name, _ in self._body})

    def form(self, mask: Callable[[str], str]) -> list[Any] | None:
        """The address, type and fields for `scripts.SEND_FORM`. None if it holds a file or a secret."""
        fields = _without_tokens(self._body)
        whole = self.readable and not self._files and all(_masked(*field, mask) == field[1] for field in fields)
        if self.method != "POST" or self._type not in _FORMS or not whole or mask(self.url) != self.url:
            return None
        return [self.url, self._type, [[name, None if _CSRF.fullmatch(name) else value] for name, value in self._body]]

    def _read_body(self, entries: list[dict[str, str]]) -> None:
        # DevTools leaves out the bytes of a file on disk.
        gap = token_hex(16).encode()
        body = b"".join(b64decode(entry["bytes"]) if "bytes" in entry else gap for entry in entries)
        try:
            if self._type == _FORMS[1] and self._boundary:
                self._body = self._parts(body, gap)
            elif gap in body or len(body) > MOST_BYTES:
                raise ValueError
            elif body:
                self._body = self._whole(body)
            if len(self._body) > MOST_FIELDS or sum(len(str(value)) for _, value in self._body) > MOST_BYTES:
                raise ValueError
        except (ValueError, RecursionError):
            self.readable, self._body, self._bound = False, [], sha256(body).hexdigest()

    def _whole(self, body: bytes) -> list[tuple[str, Any]]:
        """Servers often read JSON whatever its type is said to be, so it is tried first."""
        text = body.decode()
        try:
            value = to_value(json.loads(text))
        except ValueError:
            return _pairs(text) if self._type == _FORMS[0] else [("body", text)]
        fields = list(value.items()) if isinstance(value, dict) else [("body", value)]
        if fields == _without_tokens(fields):
            self._bound = text
        return fields

    def _parts(self, body: bytes, gap: bytes) -> list[tuple[str, Any]]:
        fields = []
        for part in (b"\r\n" + body).split(f"\r\n--{self._boundary}".encode())[1:-1]:
            head, _, content = part.removeprefix(b"\r\n").partition(b"\r\n\r\n")
            headers = HeaderParser().parsestr(head.decode())
            name, file = str(headers.get_param("name", "", "content-disposition")), headers.get_filename()
            if file or (file is not None and content):
                known = self._uploads.get(file) if content == gap else None
                self._files.append(known or sha256(content).hexdigest())
            fields.append((name, content.decode(errors="backslashreplace") if file is None else file))
        return fields


def _pairs(text: str) -> list[tuple[str, Any]]:
    return list(parse_qsl(text, keep_blank_values=True, errors="backslashreplace"))


def _without_tokens(fields: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    return [field for field in fields if not _CSRF.fullmatch(field[0])]


def _masked(name: str, value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {mask(key): _masked(key, inner, mask) for key, inner in value.items()}
    if isinstance(value, list):
        return [_masked(name, inner, mask) for inner in value]
    if value and not isinstance(value, bool) and _SECRET_NAME.search(name):
        return HIDDEN
    return mask(value) if isinstance(value, str) else value
