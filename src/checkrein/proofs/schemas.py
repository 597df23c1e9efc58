"""What a JSON Schema says of a value. A keyword that is left out only admits more, so proofs stay true."""

import operator
import re
from collections.abc import Iterator
from typing import Any

import z3

from checkrein.core.schemas import Schema, resolve
from checkrein.proofs.patterns import language
from checkrein.proofs.values import FALSE, LARGEST, TRUE, Kind, Term, Universe, Value, both, either, literal, real

_DEEPEST = 12
_BOUNDS = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}
_DIFFERS_FROM_RE2 = re.compile(r"\\[A-Za-z]|\(\?|(?<!\\)\.|\[\^?\]")


def fits(universe: Universe, value: Value, schema: object, root: Schema, depth: int = 0) -> Term:
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return FALSE if schema is False else z3.Not(value.failed)
    return both(z3.Not(value.failed), value.kind <= int(Kind.OBJECT), *_clauses(universe, value, schema, root, depth))


def _clauses(universe: Universe, value: Value, schema: Schema, root: Schema, depth: int) -> Iterator[Term]:
    def inner(part: Value, rule: object, deeper: int = 1) -> Term:
        return fits(universe, part, rule, root, depth + deeper)

    node = universe.node(value)
    node.format = schema.get("format", node.format)
    if isinstance(reference := schema.get("$ref"), str):
        yield inner(value, resolve(reference, root), 2)
        # Older drafts ignore whatever stands beside a reference.
        if "draft-0" in str(root.get("$schema")):
            return
    yield from (inner(value, part) for part in schema.get("allOf", ()))
    yield from (either(inner(value, part) for part in schema[key]) for key in ("anyOf", "oneOf") if key in schema)
    if names := schema.get("type"):
        yield either(_is(value, name) for name in ([names] if isinstance(names, str) else names))
    if "enum" in schema or "const" in schema:
        yield either(_equals(value, one) for one in schema.get("enum", [schema.get("const")]))
    for key, holds in _BOUNDS.items():
        if isinstance(bound := schema.get(key), int | float) and not isinstance(bound, bool) and abs(bound) <= LARGEST:
            yield z3.Implies(value.is_(Kind.NUMBER), holds(value.number, real(bound)))
    for kind, unit, size in ((Kind.STRING, "Length", z3.Length(value.text)), (Kind.ARRAY, "Items", node.size)):
        for key, holds in ((f"min{unit}", operator.ge), (f"max{unit}", operator.le)):
            if key in schema:
                yield z3.Implies(value.is_(kind), holds(size, int(schema[key])))
    pattern = schema.get("pattern")
    if (
        pattern
        and (universe.longest or not _DIFFERS_FROM_RE2.search(pattern))
        and (known := language(pattern)) is not None
    ):
        yield z3.Implies(value.is_(Kind.STRING), z3.InRe(value.text, known))
    if isinstance(item := schema.get("items"), dict) and "prefixItems" not in schema:
        yield z3.Implies(value.is_(Kind.ARRAY), universe.every(universe.items(value), lambda one: inner(one, item, 2)))
    declared = schema.get("properties", {})
    parts = [z3.Not(universe.field(value, name).failed) for name in schema.get("required", ())]
    for name, rule in declared.items():
        parts.append(z3.Or((field := universe.field(value, name)).failed, inner(field, rule)))
    if "additionalProperties" in schema and "patternProperties" not in schema:
        others = [one.value for name, (_, one) in node.fields.items() if isinstance(name, str) and name not in declared]
        parts += (z3.Or(other.failed, inner(other, schema["additionalProperties"])) for other in others)
    yield z3.Implies(value.is_(Kind.OBJECT), both(*parts))


def _is(value: Value, name: str) -> Term:
    return both(value.is_(Kind.NUMBER), z3.IsInt(value.number)) if name == "integer" else value.is_(Kind[name.upper()])


def _equals(value: Value, listed: Any) -> Term:
    if (other := literal(listed)) is None:
        return TRUE
    part = {Kind.BOOLEAN: "truth", Kind.NUMBER: "number", Kind.STRING: "text"}.get(other.kind)
    return both(value.is_(other.kind), getattr(value, part) == getattr(other, part) if part else TRUE)
