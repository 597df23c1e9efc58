"""The public surface as an outline, one promise a line. Run this file to accept additions into surface.txt."""

import dataclasses
import inspect
import json
import re
import sys
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, ForwardRef, Literal, ParamSpec, TypeVar, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from typer.main import get_command
from typing_extensions import is_typeddict

import checkrein
import checkrein.plugins
import checkrein.testing
from checkrein import integrations
from checkrein.cli.app import build_app
from checkrein.cli.context import exit_of
from checkrein.core.status import STATUSES
from checkrein.integrations import langchain, openai_agents, pydantic_ai

SAVED = Path(__file__).with_name("surface.txt")
HEADER = "# What users may rely on. To accept an addition: .venv/bin/python tests/release/surface.py\n"
INTERNAL = {"Chat.__init__", "Actor.facts", "Actor.for_rules", "Actor.from_facts", "Actor.sees"}
INTERNAL_TO_PLUGINS = {
    "Finished": "limit undone overstepped contacts refused",
    "Gate": "__init__",
    "GateContext": "run limits again keep_going proving sandbox timeout results halts",
    "GateCost": "__init__",
    "HostAdapter": "__init__ deny is_stop moments speaker",
}
INTERNAL |= {f"{kind}.{name}" for kind, names in INTERNAL_TO_PLUGINS.items() for name in names.split()}
TYPED_LINE = re.compile(r"(?P<name>returns |(\d+\. |\*+)?\w+: )(?P<type>.+?)(?P<default> = .*)?")
FUNCTION_LINE = re.compile(r".*\(\)|__init__|checkrein(\.[a-z_]+)+")
Outline = dict[str, "Outline"]


def leaves(lines) -> Outline:
    return {line: {} for line in lines}


class Python:
    """Types are spelt here, since each version of Python prints them in its own way."""

    def __init__(self):
        self.met = {}

    def outline(self) -> Outline:
        found, exported = {}, set()
        frameworks = (integrations, langchain, openai_agents, pydantic_ai)
        for module in (checkrein, checkrein.plugins, checkrein.testing, *frameworks):
            for name in module.__all__:
                exported.add(thing := getattr(module, name))
                found |= self.describe(f"{module.__name__}.{name}", thing)
        while unnamed := {kind for kind in self.met.keys() - exported if not kind.__module__.startswith("pydantic_ai")}:
            exported |= unnamed
            for kind in unnamed:
                found[f"fields of {kind.__name__}, which is not exported"] = self.fields(kind)
        return dict(sorted(found.items()))

    def describe(self, name, thing) -> Outline:
        if get_origin(thing):
            return {name: leaves([f"stands for {self.spell(thing)}", *self.choices(thing)])}
        if inspect.isclass(thing) and issubclass(thing, BaseModel):
            return {name: {}}  # Its settings are listed under Configuration.
        if is_typeddict(thing):
            return {name: self.fields(thing)}
        if not inspect.isclass(thing):
            return {name: self.signature(thing)}
        # `testing.Clock` extends another class of its name, and lists what it inherits.
        named = {*checkrein.__all__, "Exception"} - {thing.__name__}
        bases = [base for base in thing.__bases__ if base.__name__ in named]
        if thing.__name__ == "Guard":  # The rest of it is its framework's hooks.
            return {name: {"__init__": self.signature(thing.__init__)}}
        members = leaves(f"extends {base.__name__}" for base in bases) | self.fields(thing)
        hidden = dataclasses.is_dataclass(thing) or f"{thing.__name__}.__init__" in INTERNAL
        if not hidden and inspect.isfunction(thing.__init__):
            members["__init__"] = self.signature(thing.__init__)
        if thing is checkrein.Actor:
            members["__init__"] = self.signature(thing)
        for member, value in inspect.getmembers(thing):
            if member[0] == "_" or any(hasattr(base, member) for base in bases) or member.endswith("_sync"):
                continue
            if f"{thing.__name__}.{member}" in INTERNAL:
                continue
            if isinstance(value, property):
                members[member] = {}
            elif inspect.isfunction(value) or inspect.ismethod(value):
                twin = leaves([f"{member}_sync"] * hasattr(thing, f"{member}_sync"))
                members["async " * inspect.iscoroutinefunction(value) + f"{member}()"] = self.signature(value) | twin
        return {name: members}

    def fields(self, kind) -> Outline:
        names = [one.name for one in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
        names = list(kind.__annotations__) if is_typeddict(kind) else names
        exported = (base for base in kind.__mro__[1:] if base.__name__ in checkrein.__all__)
        inherited = {name for base in exported for name in getattr(base, "__dataclass_fields__", ())}
        own = [name for name in getattr(kind, "_fields", names) if name[0] != "_" and name not in inherited]
        own = [name for name in own if f"{kind.__name__}.{name}" not in INTERNAL]
        hints = get_type_hints(kind) if own else {}
        return {f"{name}: {self.spell(hints[name])}": leaves(self.choices(hints[name])) for name in own}

    def signature(self, function) -> Outline:
        signature, found = inspect.signature(function), {}
        for place, one in enumerate((one for one in signature.parameters.values() if one.name != "self"), 1):
            mark = {one.KEYWORD_ONLY: "", one.VAR_POSITIONAL: "*", one.VAR_KEYWORD: "**"}.get(one.kind, f"{place}. ")
            default = "" if one.default is one.empty else f" = {one.default!r}"
            found[f"{mark}{one.name}: {self.spell(one.annotation)}{default}"] = leaves(self.choices(one.annotation))
        if signature.return_annotation not in (None, signature.empty):
            returned = signature.return_annotation
            found[f"returns {self.spell(returned)}"] = leaves(self.choices(returned))
        return found

    def spell(self, kind):
        origin, parts = get_origin(kind), get_args(kind)
        if isinstance(kind, str | ForwardRef):
            return getattr(kind, "__forward_arg__", kind)
        if isinstance(kind, list):
            return f"[{', '.join(map(self.spell, kind))}]"
        if isinstance(kind, ParamSpec):
            return "..."
        if isinstance(kind, TypeVar) and kind.__bound__ is None:
            return "Any"
        if is_typeddict(kind):
            self.met[kind] = True
            return "dict[str, Any]"
        if origin is Annotated or getattr(origin, "_name", "") in ("Required", "NotRequired"):
            return self.spell(parts[0])
        if origin is Literal:
            return "str"
        if origin in (Union, UnionType):
            return " | ".join(sorted(set(map(self.spell, parts)), key=lambda name: (name == "None", name)))
        if origin:
            return f"{origin.__name__}[{', '.join(map(self.spell, parts))}]"
        if dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
            self.met[kind] = True
        return {None: "None", NoneType: "None", ...: "...", Any: "Any"}.get(kind) or kind.__name__

    def choices(self, kind):
        if is_typeddict(kind):
            return [f"has the keys of {kind.__name__}"]
        if get_origin(kind) is Literal:
            return [f"may be {json.dumps(value)}" for value in sorted(get_args(kind))]
        return [choice for part in get_args(kind) for choice in self.choices(part)]


def commands(command, words="checkrein") -> Outline:
    under = {
        line: options
        for name, below in sorted(getattr(command, "commands", {}).items())
        for line, options in commands(below, f"{words} {name}").items()
    }
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    lines = []
    for one in command.params:
        if one in arguments:
            line = f"{arguments.index(one) + 1}. {one.name.upper()}"
        else:
            line = "/".join([*one.opts, *one.secondary_opts]) + " VALUE" * (not one.is_flag)
        line += "..." * (one.multiple or one.nargs == -1) + ", required" * one.required
        lines.append(line + (f" = {one.default}" if one.default and not one.required else ""))
    return ({words: leaves(lines)} if lines or not under else {}) | under


def forms(schema, document):
    """The schemas that a value may fit, with references and unions undone."""
    if "$ref" in schema:
        target = document
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
        return forms(target, document)
    options = schema.get("anyOf") or schema.get("oneOf")
    return [form for option in options for form in forms(option, document)] if options else [schema]


def key(name, schema, document, required=False) -> Outline:
    types = sorted({form.get("type", "any") for form in forms(schema, document)} - {"null"})
    default = f" = {json.dumps(schema['default'])}" if schema.get("default") not in (None, [], {}) else ""
    if "object" in types:
        default = ""
    return {f"{name}: {' or '.join(types)}{', required' * required}{default}": keys(schema, document)}


def keys(schema, document) -> Outline:
    found = {}
    for form in forms(schema, document):
        own, properties = {}, form.get("properties", {})
        kind = properties.get("kind", {}).get("const")
        for name in sorted(properties.keys() - {kind and "kind"}):
            own |= key(name, properties[name], document, name in form.get("required", ()))
        own |= leaves(f"may be {json.dumps(value)}" for value in form.get("enum", ()))
        values = next(iter(form.get("patternProperties", {}).values()), form.get("additionalProperties"))
        for name, part in (("each item", form.get("items")), ("each value", values)):
            if isinstance(part, dict) and part:
                own |= key(name, part, document)
        found |= {f'where kind = "{kind}"': own} if kind else own
    return found


def routes(document, known) -> Outline:
    """An answer that is one of the `known` Python types is only named."""
    found = {}
    for path, methods in sorted(document["paths"].items()):
        for method, route in sorted(methods.items()):
            found[f"{method.upper()} {path}"] = lines = leaves([f"operation {route['operationId']}"])
            for one in route.get("parameters", ()):
                if one["in"] != "path":
                    lines |= key(f"{one['in']} {one['name']}", one["schema"], document, one["required"])
            if body := route.get("requestBody"):
                lines |= key("body", body["content"]["application/json"]["schema"], document, "required" in body)
            for media, content in route["responses"]["200"]["content"].items():
                lines |= answers(content.get("schema", {"type": media}), document, known, "answers ")
    return found | answers({"$ref": "#/components/schemas/Failure"}, document, known, "an error has ")


def answers(schema, document, known, lead) -> Outline:
    if options := schema.get("anyOf"):
        return {line: {} for option in options for line in answers(option, document, known, lead)}
    if "items" in schema:
        return answers(schema["items"], document, known, f"{lead}a list of ")
    if (name := schema.get("$ref", "").rpartition("/")[2]) in known:
        return leaves([lead + name])
    [form] = forms(schema, document)
    return leaves([f"{lead}the field {name}" for name in form.get("properties", ())] or [lead + form["type"]])


def outline() -> Outline:
    python, schema = Python(), checkrein.Config.model_json_schema()
    source = "".join(path.read_text("utf-8") for path in Path(checkrein.__file__).parent.rglob("*.py"))
    document = checkrein.console_app(checkrein.Harness(checkrein.Config())).openapi()
    return {
        "Python": python.outline(),
        "Commands": commands(get_command(build_app())),
        "Exit codes": leaves(f"{status} exits {exit_of(status)}" for status in sorted(STATUSES)),
        "Configuration": keys(schema, schema),
        "Environment variables": leaves(sorted(set(re.findall(r"\bCHECKREIN_[A-Z_]+", source)))),
        "Routes": routes(document, {kind.__name__ for kind in python.met} | set(checkrein.__all__)),
    }


def text(outline, depth=0):
    return "".join(
        "\n" * (depth == 0) + "  " * depth + f"{line}\n" + text(below, depth + 1) for line, below in outline.items()
    )


def promises(text):
    """Each line, after the lines that it is indented under."""
    path, found = [], set()
    for line in filter(str.strip, text.removeprefix(HEADER).splitlines()):
        path[(len(line) - len(line.lstrip())) // 2 :] = [line.strip()]
        found.add(" > ".join(path))
    return found


def members(spelt):
    """The members of a union, as `Python.spell` writes it."""
    found = [""]
    for part in spelt.split(" | "):
        if found[-1].count("[") > found[-1].count("]"):
            found[-1] += f" | {part}"
        else:
            found.append(part)
    return set(found[1:])


def refines(old, new, parent):
    """Whether the line `new` promises all that `old` did."""
    if old == new:
        return True
    if unexported := re.fullmatch(r"fields of (\w+), which is not exported", old):
        return re.fullmatch(rf"checkrein\.(\w+\.)*{unexported[1]}", new) is not None
    if untyped := re.fullmatch(r"(answers (?:a list of )?)object", old):
        return re.fullmatch(rf"{untyped[1]}(the field \w+|[A-Z]\w+)", new) is not None
    before, after = TYPED_LINE.fullmatch(old), TYPED_LINE.fullmatch(new)
    if not before or not after or before.group("name", "default") != after.group("name", "default"):
        return False
    if FUNCTION_LINE.fullmatch(parent) and before["name"] != "returns ":
        return after["type"] in ("Any", "object") or members(before["type"]) <= members(after["type"])
    return before["type"] == "Any"


def broken(saved, now):
    """The promises of `saved` that `now` neither repeats nor refines."""
    paths = [promise.split(" > ") for promise in promises(now)]

    def kept(old):
        return any(len(new) == len(old) and all(map(refines, old, new, ["", *old])) for new in paths)

    return {promise for promise in promises(saved) - promises(now) if not kept(promise.split(" > "))}


def complaint(saved, now):
    """Empty where the two agree."""
    gone, new = broken(saved, now), promises(now) - promises(saved)
    said = []
    if gone:
        said += ["Removing or changing these breaks users. Keep them, beside anything new:", *sorted(gone), ""]
    if new:
        said += ["These are new, and once released they stay. One that is required breaks users too:", *sorted(new)]
        said += ["To accept them, run .venv/bin/python tests/release/surface.py and commit surface.txt."]
    return "\n".join(said)


if __name__ == "__main__":
    before, after = SAVED.read_text("utf-8") if SAVED.exists() else "", HEADER + text(outline())
    if broken(before, after) and sys.argv[1:] != ["--break"]:
        sys.exit(f"{complaint(before, after)}\nNothing was written. For a break that is meant, pass --break.")
    SAVED.write_text(after, "utf-8")
