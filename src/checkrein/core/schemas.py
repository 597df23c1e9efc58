"""JSON Schema helpers: making closed objects, resolving references, and listing fields and values."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from checkrein.core.errors import hint

Schema = dict[str, Any]


def closed(required: Schema, optional: Schema | None = None) -> Schema:
    """An object with these fields and no others."""
    properties = required | (optional or {})
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def branches(schema: object, root: Schema) -> list[Schema]:
    """The schema and every other that may describe the same value, through `$ref` and combinators."""
    found: dict[int, Schema] = {}
    waiting = [schema]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict) and id(node) not in found:
            found[id(node)] = node
            waiting.extend(_beside(node, root))
    return list(found.values())


def _beside(node: Schema, root: Schema) -> Iterator[object]:
    for keyword in ("allOf", "anyOf", "oneOf"):
        yield from node.get(keyword, ())
    yield from (node.get("then"), node.get("else"), *node.get("dependentSchemas", {}).values())
    if isinstance(reference := node.get("$ref"), str):
        yield resolve(reference, root)


def resolve(reference: str, root: Schema) -> object:
    """What a `#/...` reference points at, or None for any other kind of reference."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    target: Any = root
    for step in unquote(reference).split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        target = target[int(key)] if isinstance(target, list) else target.get(key, {})
    return target


def fields(schema: object, root: Schema) -> list[str]:
    """The names of the properties that an object may have."""
    names = (name for branch in branches(schema, root) for name in branch.get("properties", ()))
    return list(dict.fromkeys(names))


def listed_values(schema: Schema, field: str) -> list[Any]:
    """The values that an object's required field is held to, or none if it may be anything else."""
    top: Any = resolve(schema["$ref"], schema) if "$ref" in schema else schema
    if not isinstance(top, dict) or top.get("type") != "object" or field not in top.get("required", ()):
        return []
    node: Any = top.get("properties", {}).get(field)
    node = resolve(node["$ref"], schema) if isinstance(node, dict) and "$ref" in node else node
    if not isinstance(node, dict):
        return []
    return [node["const"]] if "const" in node else list(node.get("enum", ()))


def check_path(root: Schema, path: str) -> str | None:
    """What is wrong with a dotted path into values of this schema, if anything. Lists are looked through."""
    nodes: list[Any] = [root]
    for step in path.split("."):
        nodes = objects_in(nodes, root)
        known = fields({"anyOf": nodes}, root)
        if not known:
            return None
        if step not in known:
            return f'the contract has no "{path}"; {hint(step, known)}'
        nodes = [node["properties"][step] for node in nodes if step in node.get("properties", ())]
    return None


def objects_in(schemas: list[Any], root: Schema) -> list[Schema]:
    found: dict[int, Schema] = {}
    while schemas:
        new = [node for node in branches({"anyOf": schemas}, root)[1:] if id(node) not in found]
        found |= {id(node): node for node in new}
        schemas = [node["items"] for node in new if "items" in node]
    return list(found.values())
