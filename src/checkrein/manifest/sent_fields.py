"""Which fields of a contract reach a model. Paths mean what they mean to `values.pick`."""

from collections.abc import Iterator, Sequence
from typing import Any

from checkrein.core.contracts import Contract
from checkrein.core.schemas import Schema, objects_in
from checkrein.manifest.schema import DataManifest


def outgoing(contract: Contract, sends: Sequence[str] | None) -> DataManifest:
    """With no `sends`, the whole value goes."""
    root = contract.schema
    sent = [[root]] if sends is None else [schemas_at(root, path) for path in sends]
    return DataManifest(
        everything_sent=sends is None,
        sent=sorted(_children([root], root) if sends is None else set(sends)),
        withheld=[] if sends is None else sorted(_withheld([root], root, sends)),
        unnamed_fields_sent=any(_is_open(schemas, contract) for schemas in sent),
    )


def schemas_at(root: Schema, path: str) -> list[Any]:
    """What the contract says of the field at a dotted path. Nothing, if it does not name that field."""
    schemas: list[Any] = [root]
    for step in path.split("."):
        schemas = _children(schemas, root).get(step, [])
    return schemas


def overlap(one: str, other: str) -> bool:
    """Whether two paths are the same, or one lies inside the other."""
    return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")


def _children(schemas: list[Any], root: Schema) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for node in objects_in(schemas, root):
        for name, child in node.get("properties", {}).items():
            found.setdefault(name, []).append(child)
    return found


def _withheld(schemas: list[Any], root: Schema, sends: Sequence[str]) -> Iterator[str]:
    for name, child in _children(schemas, root).items():
        inner = [rest for first, _, rest in (path.partition(".") for path in sends) if first == name]
        if not inner:
            yield name
        elif "" not in inner:
            yield from (f"{name}.{path}" for path in _withheld(child, root, inner))


def _is_open(schemas: list[Any], contract: Contract) -> bool:
    """Whether a field that has no name in the contract may occur at any depth. Doubt counts as yes."""
    waiting, seen = [schemas], set()
    while waiting:
        if not (nodes := objects_in(waiting.pop(), contract.schema)):
            return True
        for node in nodes:
            if id(node) not in seen:
                seen.add(id(node))
                if _admits_more(node, drops_extras=contract.model is not None):
                    return True
                waiting.extend([child] for child in node.get("properties", {}).values() if child is not False)
    return False


def _admits_more(node: Schema, *, drops_extras: bool) -> bool:
    if node.keys() & {"enum", "const"}:
        return False
    if "type" not in node and "properties" not in node:
        choices = [*node.get("anyOf", ()), *node.get("oneOf", ())]
        return True in choices or not (choices or node.get("allOf") or node.get("$ref", "").startswith("#/"))
    kinds = node.get("type", "object")
    if "array" in kinds and ("prefixItems" in node or not isinstance(node.get("items"), dict)):
        return True
    extras = node.get("additionalProperties", not (drops_extras and "properties" in node))
    return "object" in kinds and (extras is not False or "patternProperties" in node)
