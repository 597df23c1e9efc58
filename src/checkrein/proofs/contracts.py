"""Whether one JSON Schema admits only what another does, as far as their keywords show."""

from typing import Any

from checkrein.core.schemas import Schema, resolve

_NOTES = {"title", "description", "examples", "$comment", "$schema", "$defs", "definitions", "deprecated"}
_AT_LEAST = {"minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"}
_AT_MOST = {"maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"}
_PLAIN = {"format", "pattern", "const", "uniqueItems", "multipleOf", "default", "dependentRequired"}


class Narrowing:
    """Compares the parts of two schemas. Where it cannot tell, the answer is no."""

    def __init__(self, new: Schema, old: Schema) -> None:
        self._new, self._old = new, old
        self._open: set[tuple[int, int]] = set()

    def holds(self) -> bool:
        return self._new == self._old or self._within(self._new, self._old)

    def _within(self, new: Any, old: Any) -> bool:
        if new is False or old is True or (id(new), id(old)) in self._open:
            return True
        if not isinstance(old, dict) or not isinstance(new := {} if new is True else new, dict):
            return False
        self._open.add(pair := (id(new), id(old)))
        try:
            if "$ref" in new and new.keys() - _NOTES <= {"$ref", "default"}:
                return new.get("default") == old.get("default") and self._within(
                    resolve(new["$ref"], self._new), _plain(old)
                )
            return all(self._keeps(new, old, key) for key in old.keys() - _NOTES)
        finally:
            self._open.discard(pair)

    def _keeps(self, new: Schema, old: Schema, key: str) -> bool:
        was, now = old[key], new.get(key)
        match key:
            case "$ref":
                return self._within(new, resolve(was, self._old))
            case "anyOf":
                return all(any(self._within(one, other) for other in was) for one in now or [new])
            case "type":
                kinds = _listed(was) + ["integer"] * ("number" in _listed(was))
                return now is not None and set(_listed(now)) <= set(kinds)
            case "enum":
                return now is not None and all(any(type(a) is type(b) and a == b for b in was) for a in now)
            case "required":
                return set(was) <= set(now or ())
            case "properties" if "patternProperties" not in new:
                others = new.get("additionalProperties", True)
                return all(self._within((now or {}).get(name, others), rule) for name, rule in was.items())
            case "additionalProperties" if "patternProperties" not in new | old:
                added = [
                    rule for name, rule in new.get("properties", {}).items() if name not in old.get("properties", ())
                ]
                return all(self._within(rule, was) for rule in (*added, new.get(key, True)))
            case "items" if "prefixItems" not in new | old:
                return self._within(new.get(key, True), was)
        if key in _AT_LEAST | _AT_MOST and type(now) in (int, float):
            return bool(now >= was if key in _AT_LEAST else now <= was)
        return (
            key in new
            and now == was
            and (key in _PLAIN or (key in ("oneOf", "allOf", "not") and "$ref" not in str(was)))
        )


def _plain(schema: Schema) -> Schema:
    return {key: value for key, value in schema.items() if key != "default"} if "default" in schema else schema


def _listed(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names
