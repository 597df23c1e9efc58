"""The page of every setting, from the published schema."""

import json
from collections.abc import Iterator

from checkrein.config import GateConfig
from reference.markdown import page_of, table

INTRODUCTION = """
Every key of `checkrein.toml`. [Configuration](configuration.md) says how the file is read, and how to have an editor
check it. Where a list of text is wanted, you can also give one value without brackets.
"""
HEADS = ("key", "type", "default", "meaning")
TYPES = {"string": "text", "integer": "whole number", "boolean": "true or false", "object": "table"}
TOPICS = {
    "allow": "rules",
    "audit": "journal",
    "budget": "budgets",
    "include": "packs",
    "leave_out": "packs",
    "check": "gates",
    "groups": "approvals",
    "guard": "guards",
    "invariants": "policy-proofs",
    "mcp": "tools",
    "sandbox": "workspace",
    "secrets": "configuration#secrets",
    "sign_in": "sign-in",
    "toolsets": "plugins",
    "webhooks": "monitoring#webhooks",
}
"""The page that explains a table, where it is not named after it."""


def page(schema: dict) -> str:
    reader = _Reader(schema["$defs"])
    sections = [part for name, node in schema["properties"].items() for part in reader.section(name, node)]
    index = " · ".join(f"[{name}](#{name})" for name in schema["properties"])
    return page_of("Settings", "the docstrings in src/checkrein/config/", INTRODUCTION, index, *sections)


class _Reader:
    def __init__(self, definitions: dict) -> None:
        self._definitions = definitions

    def section(self, name: str, node: dict) -> Iterator[str]:
        suffix, tables = self._tables(node)
        suffix = ".NAME" if name == "toolsets" else suffix
        header = f"[[{name}]]" if suffix == "[]" else f"[{name}{suffix}]"
        header = f"{name} = [...]" if name in ("include", "leave_out") else header
        yield f"## {name}"
        topic, mark, anchor = TOPICS.get(name, name).partition("#")
        yield f"`{header}`: {node['description']} See [the manual]({topic}.md{mark}{anchor})."
        if name in ("toolsets", "include", "leave_out"):
            return
        if name != "gates":
            yield table(HEADS, (row for one in tables for row in self._rows(one)))
            return
        shared = GateConfig.model_fields.keys() - {"kind"}
        kinds = {one["properties"]["kind"]["const"]: one for one in tables}
        first = ("`kind`", self._type({"enum": list(kinds)}), "required", "The kind of gate.")
        yield table(HEADS, [first, *self._rows(tables[0], without=tables[0]["properties"].keys() - shared)])
        for kind, one in kinds.items():
            yield f"### {kind} gate"
            yield table(HEADS, self._rows(one, without={"kind", *shared}))

    def _rows(self, described: dict, prefix: str = "", without=()) -> Iterator[tuple[str, ...]]:
        needed = described.get("required", ())
        for key, node in sorted(described["properties"].items(), key=lambda item: item[0] not in needed):
            if key in without:
                continue
            default = node.get("default")
            shown = "" if default in (None, "", [], {}) else f"`{_toml(default)}`"
            meaning = (self._resolved(node) | node)["description"]
            yield f"`{prefix}{key}`", self._type(node), "required" if key in needed else shown, meaning
            suffix, tables = self._tables(node)
            for one in tables:
                yield from self._rows(one, f"{prefix}{key}{suffix}.")

    def _resolved(self, node: dict) -> dict:
        return self._definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else node

    def _tables(self, node: dict) -> tuple[str, list[dict]]:
        """The tables with keys of their own that a setting holds, and how one of them is addressed."""
        node = self._resolved(node)
        if "properties" in node:
            return "", [node]
        if choices := node.get("anyOf") or node.get("oneOf"):
            return "", [one for choice in choices for one in self._tables(choice)[1]]
        if "items" in node:
            return "[]", self._tables(node["items"])[1]
        named = next(iter(node.get("patternProperties", {}).values()), node.get("additionalProperties"))
        tables = self._tables(named)[1] if isinstance(named, dict) else []
        return ".NAME" if tables else "", tables

    def _type(self, node: dict) -> str:
        node = self._resolved(node)
        if listed := node.get("enum") or ("const" in node and [node["const"]]):
            return ", ".join(f"`{value}`" for value in listed)
        if choices := node.get("anyOf"):
            # A list is also taken as one value, and money as text.
            first_only = choices[0].get("type") in ("array", "number")
            return " or ".join(map(self._type, choices[:1] if first_only else choices))
        if node["type"] == "array":
            return f"list of {self._type(node['items'])}".replace("of table", "of tables")
        return TYPES.get(node["type"], node["type"])


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value)
