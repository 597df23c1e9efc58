"""The copies of schemas that providers take. Each is looser than its contract, which still checks what comes back."""

from collections.abc import Callable
from typing import Any

from checkrein.core.schemas import Schema, branches, resolve

_INEXPRESSIBLE = {"allOf", "not", "if", "patternProperties", "prefixItems", "dependentSchemas", "$dynamicRef"}
_NOT_AT_THE_TOP = {"anyOf", "oneOf", "allOf", "not", "enum", "const", "if", "then", "else", "$ref"}
_BOUNDS = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("maxItems", "uniqueItems", "contains", "minContains", "maxContains", "minProperties", "maxProperties"),
    *("propertyNames", "dependentRequired"),
}
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_VALUES = ("const", "enum", "default", "examples")


def for_a_tool(schema: Schema) -> Schema:
    """A plain object at the top, and `items` on every array."""
    top = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_TOP}
    if len(top) < len(schema):
        forms: dict[str, list[Any]] = {}
        for branch in reversed(branches(schema, schema)):
            for name, field in branch.get("properties", {}).items():
                if field not in forms.setdefault(name, []):
                    forms[name].append(field)
        top["properties"] = {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in forms.items()}
        top["required"] = _always_required(schema, schema, frozenset())
    return dict(_each(top | {"type": "object", "properties": top.get("properties", {})}, _with_items))


def without_bounds(schema: Schema) -> Schema:
    """For Bedrock, which refuses them in the schema of an answer. The instructions still quote them."""

    def loosen(node: Schema) -> Schema:
        return {key: value for key, value in node.items() if key not in _BOUNDS and (key != "minItems" or value < 2)}

    return dict(_each(schema, loosen))


def _always_required(node: Any, root: Schema, within: frozenset[int]) -> list[str]:
    if not isinstance(node, dict) or id(node) in within:
        return []
    within |= {id(node)}
    parts = [*node.get("allOf", ()), resolve(node.get("$ref", ""), root)]
    names = [*node.get("required", ()), *(name for part in parts for name in _always_required(part, root, within))]
    if choices := [_always_required(one, root, within) for one in node.get("anyOf") or node.get("oneOf") or ()]:
        names += [name for name in choices[0] if all(name in choice for choice in choices)]
    return list(dict.fromkeys(names))


def _with_items(node: Schema) -> Schema:
    if "array" not in node.get("type", ()) or isinstance(items := node.get("items"), dict):
        return node
    return node | {"items": {"anyOf": items} if isinstance(items, list) and items else {}}


def _each(node: Any, change: Callable[[Schema], Schema]) -> Any:
    """A copy with `change` made to every schema in it. A field that is named like a keyword is left alone."""
    if isinstance(node, list):
        return [_each(item, change) for item in node]
    if not isinstance(node, dict):
        return node
    copied = {}
    for key, value in node.items():
        if key in _BY_NAME and isinstance(value, dict):
            copied[key] = {name: _each(inner, change) for name, inner in value.items()}
        else:
            copied[key] = value if key in _VALUES or key.startswith("x-") else _each(value, change)
    return change(copied)


def expressible(node: object, root: Schema, within: tuple[str, ...]) -> bool:
    """Whether providers can hold to this schema: they close every object, and refuse recursion."""
    if not isinstance(node, dict) or node.keys() & _INEXPRESSIBLE:
        return False
    if reference := node.get("$ref"):
        followable = reference.startswith("#/$defs/") and reference not in within
        return followable and expressible(resolve(reference, root), root, (*within, reference))
    if choices := node.get("anyOf") or node.get("oneOf"):
        return "type" not in node and all(expressible(choice, root, within) for choice in choices)
    kinds = node.get("type", ())
    inside = list(node.get("properties", {}).values())
    if "object" in kinds and (
        not inside
        or node.get("additionalProperties", False) is not False
        or not set(node.get("required", ())) <= node["properties"].keys()
    ):
        return False
    if "array" in kinds:
        inside.append(node.get("items"))
    typed = bool(node.keys() & {"type", "enum", "const"})
    return typed and all(expressible(child, root, within) for child in inside)
