"""CEL's syntax tree.

The library gives and takes a tree only as a serialized `cel.expr.ParsedExpr`, and ships no classes
for it. The field numbers here are those of `cel/expr/syntax.proto`.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Literal, NamedTuple

_TYPE_URL = b"type.googleapis.com/cel.expr.ParsedExpr"
_CONSTANTS = {1: "null", 2: "boolean", 3: "number", 4: "number", 5: "number", 6: "string", 7: "bytes"}
_LOOP_PARTS = (2, 4, 5, 6, 7)
_ids = count(1)

ACCUMULATOR = "@result"
TYPE_NAMES = frozenset({"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"})
_NAMED = """all bool bytes charAt contains double duration dyn endsWith exists exists_one filter format has indexOf
    int join lastIndexOf lowerAscii map matches replace reverse size split startsWith string substring
    timestamp trim type uint upperAscii"""
CEL_FUNCTIONS = frozenset(_NAMED.split())


class Mistake(Exception):
    """What is wrong with a condition, worded to follow the name of its rule."""


class Node(NamedTuple):
    """One expression of a condition, with the expressions inside it."""

    form: Literal["constant", "name", "select", "has", "call", "method", "list", "map", "loop"]
    name: str = ""
    """The variable, field or function; of a constant, its kind."""
    args: tuple["Node", ...] = ()
    """A method's receiver comes first. A loop has its range, first value, condition, step and result."""
    raw: bytes = b""
    """A constant, serialized."""

    @property
    def text(self) -> str | None:
        """The value of a string literal."""
        return _Message(self.raw).text(6) if (self.form, self.name) == ("constant", "string") else None

    @property
    def step(self) -> str | None:
        """The field that `x.field` or `x["field"]` reads from `args[0]`."""
        if self.form == "select":
            return self.name
        return self.args[1].text if self.name == "_[_]" else None

    @property
    def is_time(self) -> bool:
        """Whether it is timestamp(), duration(), or a sum or difference with one."""
        if self.name in ("_+_", "_-_"):
            return any(arg.is_time for arg in self.args)
        return self.form == "call" and self.name in ("timestamp", "duration")


def whole(value: int) -> Node:
    return Node("constant", "number", raw=_number(3, value))


def format_field(owner: str, field: str) -> str:
    return f"{owner}.{field}" if field.isidentifier() else f"{owner}[{json.dumps(field)}]"


def spell(node: Node) -> str:
    """Enough of an expression for its author to find it."""
    if node.text is not None:
        return json.dumps(node.text, ensure_ascii=False)
    if node.step is not None:
        return format_field(spell(node.args[0]), node.step)
    if node.name == "_[_]":
        return f"{spell(node.args[0])}[...]"
    if node.form == "method":
        return f"{spell(node.args[0])}.{node.name}({'...' if node.args[1:] else ''})"
    if node.form == "call" and node.name[0].isalpha():
        return f"{node.name}({', '.join(map(spell, node.args))})"
    return node.name if node.form == "name" else "..."


def read_tree(serialized: bytes) -> Node:
    return _node(_Message(_Message(serialized).one(2)).one(2))


def _node(data: bytes) -> Node:
    expression = _Message(data)
    number = max(expression)
    body = _Message(expression.one(number))
    match number:
        case 3:
            return Node("constant", _CONSTANTS[max(body)], raw=expression.one(number))
        case 4:
            return Node("name", body.text(1))
        case 5:
            return Node("has" if 3 in body else "select", body.text(2), body.nodes(1))
        case 6:
            return Node("method" if 1 in body else "call", body.text(2), body.nodes(1, 3))
        case 7:
            return Node("list", args=body.nodes(1))
        case 8 if 1 not in body:
            return Node("map", args=tuple(part for entry in body[2] for part in _Message(entry).nodes(3, 4)))
        case 9:
            return Node("loop", body.text(1), body.nodes(*_LOOP_PARTS))
    raise Mistake('builds a message, which a rule cannot; write a map as {"key": value}')


def write_node(node: Node) -> bytes:
    """One expression, for `write_tree` or `write_list`."""
    name, args = node.name.encode(), [write_node(arg) for arg in node.args]
    match node.form:
        case "constant":
            return _expression(3, node.raw)
        case "name":
            return _expression(4, _field(1, name))
        case "select":
            return _expression(5, _field(1, *args), _field(2, name))
        case "has":
            return _expression(5, _field(1, *args), _field(2, name), _number(3, 1))
        case "call":
            return _expression(6, _field(2, name), _field(3, *args))
        case "method":
            return _expression(6, _field(1, args[0]), _field(2, name), _field(3, *args[1:]))
        case "list":
            return write_list(args)
        case "map":
            pairs = zip(args[::2], args[1::2], strict=True)
            return _expression(8, _field(2, *(_field(3, key) + _field(4, value) for key, value in pairs)))
        case "loop":
            parts = map(_field, _LOOP_PARTS, args)
            return _expression(9, _field(1, name), _field(3, ACCUMULATOR.encode()), *parts)


def write_list(expressions: list[bytes]) -> bytes:
    return _expression(7, _field(1, *expressions))


def write_tree(expression: bytes) -> bytes:
    return _field(1, _TYPE_URL) + _field(2, _field(2, expression))


def _expression(number: int, *parts: bytes) -> bytes:
    return _number(2, next(_ids)) + _field(number, b"".join(parts))


def _field(number: int, *values: bytes) -> bytes:
    return b"".join([_varint(number << 3 | 2) + _varint(len(value)) + value for value in values])


def _number(number: int, value: int) -> bytes:
    return _varint(number << 3) + _varint(value)


def _varint(value: int) -> bytes:
    return bytes((value,)) if value < 128 else bytes((value & 127 | 128,)) + _varint(value >> 7)


class _Message(defaultdict[int, list[bytes]]):
    """The fields of a protobuf message by number. Of a numeric field, only its presence is kept."""

    def __init__(self, data: bytes) -> None:
        super().__init__(list)
        for number, value in _split(data):
            self[number].append(value)

    def one(self, number: int) -> bytes:
        return b"".join(self[number])

    def text(self, number: int) -> str:
        return self.one(number).decode()

    def nodes(self, *numbers: int) -> tuple[Node, ...]:
        return tuple(_node(data) for number in numbers for data in self[number])


def _split(data: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(data):
        number, wire = divmod(data[at], 8)
        size, at = (8, at + 1) if wire == 1 else _read_varint(data, at + 1)
        end = at + size if wire else at
        yield number, data[at:end]
        at = end


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    if data[at] < 128:
        return data[at], at + 1
    rest, end = _read_varint(data, at + 1)
    return rest << 7 | data[at] & 127, end
