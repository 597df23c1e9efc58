"""Taking from the values only what the conditions read, in a form that CEL sees truly."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, NamedTuple

from checkrein.policy.call_list import CallView, as_read, of_tools
from checkrein.policy.functions import number
from checkrein.policy.static_types import ANYTHING, JSON_KINDS, Shape, format_kind
from checkrein.policy.syntax import format_field

MAX_DEPTH = 100
CALLS = ("run", "calls")
_KINDS = {**JSON_KINDS, CallView: "array"}
_CHARACTERS_PER_VALUE = 200
"""Text of this length costs a condition about as much as one more value does."""


class Read(NamedTuple):
    """A part of a condition that is answered before CEL runs, which then sees it as one variable."""

    path: tuple[str, ...]
    asks: Literal["value", "size", "has", "in"] = "value"
    key: str = ""
    wants: Callable[[object, str], bool] | None = None
    """For `run.calls`: given the tool that is being ruled on, whether the calls of another matter."""
    with_results: bool = False
    """For `run.calls`: whether the condition reads what they returned."""

    @property
    def variable(self) -> str:
        """In hex, so that it has no dot for CEL to resolve and can be found again in an error."""
        return json.dumps([self.asks, self.key, self.with_results, *self.path]).encode().hex()

    def shape_in(self, variables: Mapping[str, Shape]) -> Shape:
        shape = variables.get(self.path[0], ANYTHING)
        for name in self.path[1:]:
            shape = shape.field(name) or ANYTHING
        return shape

    def take(self, values: Mapping[str, Any], shape: Shape) -> object:
        """Raises where the values hold no sound answer."""
        value: Any = values
        for name in self.path:
            value = value[name]
        if self.asks == "value":
            return for_cel(self._wanted(value, values), shape)
        kind = _kind(value, shape)
        if self.asks == "size" and kind in ("string", "array", "object"):
            return len(value)
        if kind == "object":
            return self.key in value
        if self.asks == "in" and kind == "array":
            return self.key in for_cel(value, shape)
        raise ValueError(f"it is {format_kind(kind)}")

    def size(self, values: Mapping[str, Any], limit: int) -> int:
        """About how many values `take` would copy. It stops counting at `limit`, and never raises."""
        value: Any = values
        for name in self.path:
            value = value.get(name) if isinstance(value, Mapping) else None
        if self.asks in ("size", "has"):
            return 1
        count, ahead = 1, [self._wanted(value, values)]
        while ahead and count < limit:
            if isinstance(value := ahead.pop(), str):
                count += len(value) // _CHARACTERS_PER_VALUE
            elif isinstance(value, list | tuple | dict | CallView) and (count := count + len(value)) < limit:
                ahead += value.values() if isinstance(value, dict) else value
        return count

    def _wanted(self, value: Any, values: Mapping[str, Any]) -> Any:
        if self.path != CALLS:
            return value
        tool = values.get("tool")
        calls = of_tools(value, partial(self.wants, tool if type(tool) is str else None)) if self.wants else value
        return as_read(calls, with_results=self.with_results)

    def explain(self, values: Mapping[str, Any], error: Exception) -> str:
        """Why `take` raised."""
        value: Any = values
        where = ""
        for name in self.path:
            if not isinstance(value, Mapping):
                return f"{where} is {'null' if value is None else 'not an object'}"
            where = format_field(where, name) if where else name
            if name not in value:
                return f"{where} is missing"
            value = value[name]
        return f"{where} cannot be read: {error}"


def _kind(value: object, shape: Shape) -> str:
    kind = _KINDS.get(type(value))
    if kind is None:
        raise ValueError(f"a value of type {type(value).__name__} is not JSON")
    # CEL would call a value of the wrong type unequal to everything, and the rule would not fire.
    if kind not in shape.kinds:
        raise ValueError(f"{format_kind(kind)} was given where the contract has {shape}")
    return kind


def for_cel(value: Any, shape: Shape, depth: int = MAX_DEPTH) -> Any:
    """A copy that CEL sees truly. Raises ValueError where there can be none."""
    kind = _kind(value, shape)
    if kind == "string":
        return _text(value)
    if kind == "number":
        return number(value)
    if not depth:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    if kind == "array":
        return [for_cel(item, shape.items, depth - 1) for item in value]
    if kind == "object":
        declared = shape.declared
        return {_text(key): for_cel(item, declared.get(key, ANYTHING), depth - 1) for key, item in value.items()}
    return value


def _text(value: str) -> str:
    # The library cuts a string short at a NUL, which would hide the rest from the rule.
    if "\0" in value:
        raise ValueError("a string holds a NUL character")
    if not value.isascii():
        value.encode()
    return value
