"""JSON values, read strictly, and the limits on their size."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

MAX_BYTES = 8 * 2**20
MAX_DEPTH = 64
_SURROGATE = re.compile("[\ud800-\udfff]")


def _plain(value: object) -> Any:
    try:
        return to_jsonable_python(value, by_alias=True)
    except (PydanticSerializationError, UnicodeDecodeError):
        raise ValueError(f"a value of type {type(value).__name__} cannot be written as JSON") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {quote(key)} occurs twice; keep one")
            seen.add(key)
    return found


def _number(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:30]} is not a number that JSON can hold")
    return number


def _integer(text: str) -> int:
    if len(text) > 300:
        raise ValueError("a number has more than 300 digits")
    return int(text)


_STRICT = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_number, parse_float=_number, parse_int=_integer)
dumps = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain).encode
canonical = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), sort_keys=True).encode
"""RFC 8785 for what facts hold: ASCII keys, text, whole numbers, booleans and null."""


def loads(text: str) -> Any:
    """Parse JSON. Duplicate keys, NaN and whatever passes the limits raise ValueError."""
    try:
        if len(text) > MAX_BYTES or len(text.encode()) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES // 2**20} MB")
        value = _STRICT.decode(text)
        if "\\ud" in text or "\\uD" in text:
            dumps(value).encode()
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep") from None
    except UnicodeEncodeError:
        raise ValueError("it holds half of a surrogate pair, which is not text") from None
    if text.count("[") + text.count("{") > MAX_DEPTH:
        _check_depth(value)
    return value


def to_value(given: object) -> Any:
    """A private copy, as plain JSON, of an object from the host, such as a pydantic model."""
    try:
        return loads(dumps(given))
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep") from None
    except TypeError as error:
        raise ValueError(str(error)) from None


def to_nearest_value(given: object, depth: int = 0) -> Any:
    """As `to_value`, with text in the place of each part that JSON cannot hold, such as NaN or a date as a key."""
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    if isinstance(given, dict):
        keys = (to_nearest_value(key, depth + 1) for key in given)
        items = (to_nearest_value(item, depth + 1) for item in given.values())
        return {key if isinstance(key, str) else dumps(key): item for key, item in zip(keys, items, strict=True)}
    if isinstance(given, list | tuple | set | frozenset):
        return [to_nearest_value(item, depth + 1) for item in given]
    if isinstance(given, float) and not math.isfinite(given):
        return json.dumps(given)
    if given is None or isinstance(given, str | int | float):
        return to_text(given) if type(given) is str else given
    try:
        plain = given.item() if type(given).__module__ == "numpy" and hasattr(given, "item") else _plain(given)
    except ValueError:
        if not depth:
            raise
        return f"[{type(given).__name__}, which is not JSON]"
    return to_nearest_value(plain, depth + 1)


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = [node for node in level if isinstance(node, dict | list)]
        if not level:
            return
        level = [child for node in level for child in (node.values() if isinstance(node, dict) else node)]
    raise ValueError(f"it is nested more than {MAX_DEPTH} deep")


def to_text(given: object) -> str:
    """Text that can be stored, whatever bytes an argument or an error message came from."""
    return text if (text := str(given)).isascii() else _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text)


def quote(value: object, most: int = 60) -> str:
    """A value, short enough for a message."""
    text = dumps(value)
    return text if len(text) <= most else text[: most - 1] + "…"


def plural(count: int, noun: str, ending: str = "s") -> str:
    return f"{count:,} {noun}{ending * (count != 1)}"


def format_path(path: Iterable[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def pick(value: Any, paths: Sequence[str]) -> Any:
    """Only the fields at these dotted paths. A path goes through a list to each of its items."""
    if isinstance(value, list):
        return [pick(item, paths) for item in value]
    if not isinstance(value, dict):
        return None
    inner: dict[str, list[str]] = {}
    for path in paths:
        first, _, rest = path.partition(".")
        inner.setdefault(first, []).append(rest)
    return {key: value[key] if "" in rest else pick(value[key], rest) for key, rest in inner.items() if key in value}
