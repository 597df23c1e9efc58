"""JSON-RPC messages. Each is parsed and written afresh, so that both ends read what the guard read."""

import json
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

from checkrein.core.values import dumps, loads, quote

Message = dict[str, Any]
Id = str | int
CALL, LIST, CANCELLED = "tools/call", "tools/list", "notifications/cancelled"
LIST_CHANGED = "notifications/tools/list_changed"
OF_THE_PROTOCOL = "io.modelcontextprotocol/"
PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS, INTERNAL_ERROR, CLOSED = -32700, -32600, -32602, -32603, -32000
_ENVELOPE = frozenset(("jsonrpc", "id", "method", "params", "result", "error"))


class Doubtful(Exception):
    """A message that is not passed on."""

    def __init__(self, why: str, line: bytes, code: int = INVALID_REQUEST) -> None:
        super().__init__(why)
        self.code, self.id, self.answers = code, None, False
        # Whoever waits for it can still be told, if a lenient reading finds its id.
        with suppress(ValueError, RecursionError):
            if isinstance(loose := json.loads(line.decode(errors="replace")), dict) and is_id(loose.get("id")):
                self.id, self.answers = loose["id"], "method" not in loose


def is_id(value: object) -> bool:
    return type(value) is int or (type(value) is str and value == value.encode(errors="replace").decode())


def read(line: bytes) -> Message:
    try:
        message = loads(line.decode().removeprefix("\ufeff"))
    except ValueError as error:
        raise Doubtful(f"it is not plain JSON: {error}", line, PARSE_ERROR) from None
    if why := _fault(message):
        raise Doubtful(why, line)
    return message  # type: ignore[no-any-return]


def _fault(message: Any) -> str | None:
    if not isinstance(message, dict):
        return "it is not one object; send each message on a line of its own"
    if why := lookalike(message, _ENVELOPE):
        return why
    if "method" not in message:
        return None if ("result" in message) != ("error" in message) else "it needs a method, a result or an error"
    if not isinstance(method := message["method"], str) or "result" in message or "error" in message:
        return "it is neither a request nor an answer"
    if method not in (CALL, LIST) and (not method.isprintable() or method.strip().casefold() in (CALL, LIST)):
        return f"the method {quote(method)} could be mistaken for another"
    if not is_id(message["id"]) if "id" in message else method == CALL:
        return "it needs an id, which is text or a whole number"
    return None


def lookalike(keys: Iterable[str], known: Collection[str]) -> str | None:
    """Some parsers ignore the case of keys, and would read a value that was not ruled on."""
    for key in keys:
        if key not in known and (meant := next((it for it in known if it.casefold() == key.casefold()), None)):
            return f"the key {quote(key)} could be mistaken for {quote(meant)}"
    return None


def part(value: Any, key: str) -> dict[str, Any]:
    """The object under this key, or else an empty one."""
    return found if isinstance(value, dict) and isinstance(found := value.get(key), dict) else {}


def revision_of(message: Message) -> Any:
    """From 2026-07-28 on there is no handshake, and each request names its revision."""
    return part(message.get("params"), "_meta").get(f"{OF_THE_PROTOCOL}protocolVersion")


def line_of(message: Message) -> bytes:
    return dumps(message).encode(errors="replace") + b"\n"


def failure(id: Id | None, code: int, why: str) -> Message:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": why}}


def cancellation(id: Id) -> Message:
    return {"jsonrpc": "2.0", "method": CANCELLED, "params": {"requestId": id}}


def refusal(request: Message, text: str) -> Message:
    """A tool's error rather than the protocol's, since hosts show only those to the model."""
    result = {"content": [{"type": "text", "text": text}], "isError": True}
    result |= {"resultType": "complete"} if revision_of(request) else {}
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}
