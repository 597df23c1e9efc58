"""The page of the public Python names, from their signatures and docstrings."""

import ast
import dataclasses
import inspect
import re
import typing
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from types import UnionType

from typing_extensions import is_typeddict

import checkrein
import checkrein.testing
from checkrein.config import GateConfig
from checkrein.config.plugins import BuiltInGate
from checkrein.config.section import Section
from reference.markdown import page_of, table

INTRODUCTION = """
What `checkrein`, `checkrein.testing`, [`checkrein.plugins`](plugins.md) and
[`checkrein.integrations`](integrations.md) export is public, and nothing else is. The
package is typed.

Each async method of [`Harness`](#harness) has a sync version, such as `decide_sync`, unless its entry says otherwise.
An expected outcome, such as a rejection or a limit, is a [result](#result), whose `to_json()` is the object that
`--json` prints. A mistake or a fault raises a [`CheckreinError`](#checkreinerror).
[Your own code](configuration.md#your-own-code) says how your functions are called.
"""
SETTINGS = """
`checkrein` also exports a class for each table of the configuration, which takes that table's keys as keyword
arguments. [In Python alone](configuration.md#in-python-alone) has an example.
"""


def page() -> str:
    parts = []
    for module in (checkrein, checkrein.testing):
        things = {_title(module, name): getattr(module, name) for name in module.__all__}
        names = sorted(things, key=lambda name: (name != "Harness", name.lower()))
        names = [name for name in names if not _is_section(things[name])]
        parts += [f"## {module.__name__}", " · ".join(f"[{one}](#{one.lower().replace('.', '')})" for one in names)]
        parts += [part for name in names for part in _entry(name, things[name])]
    parts += ["## Settings", SETTINGS, table(("class", "under", "is"), _sections())]
    return page_of("Python names", "the docstrings, or scripts/reference/names.py", INTRODUCTION, *parts)


def _has_fields(kind) -> bool:
    return inspect.isclass(kind) and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields") or is_typeddict(kind))


def _title(module, name: str) -> str:
    return f"testing.{name}" if module is checkrein.testing and name in checkrein.__all__ else name


def _is_section(thing) -> bool:
    return inspect.isclass(thing) and issubclass(thing, Section) and thing is not checkrein.Config


def _sections() -> Iterator[tuple[str, str, str]]:
    """Each class, with the first key that takes it."""
    places: dict[type, str] = {}

    def visit(kind, key: str) -> None:
        for part in typing.get_args(BuiltInGate if kind is GateConfig else kind):
            visit(part, key)
        if (kind is checkrein.Config or _is_section(kind)) and kind not in places:
            places[kind] = key
            for name, field in kind.model_fields.items():
                visit(field.annotation, f"{key}.{name}".lstrip("."))

    visit(checkrein.Config, "")
    for kind, key in places.items():
        if key and kind.__name__ in checkrein.__all__:
            yield f"`{kind.__name__}`", f"[`{key}`](settings.md#{key.partition('.')[0]})", inspect.getdoc(kind)


def _entry(name: str, thing) -> Iterator[str]:
    yield f"### {name}"
    if thing is checkrein.Config:
        yield "The [settings](settings.md) as keyword arguments, with `root` for the folder that paths start from."
    elif typing.get_origin(thing) is typing.Literal:
        yield f"One of: {', '.join(f'`{value}`' for value in typing.get_args(thing))}."
    elif isinstance(thing, UnionType):
        yield f"One of: {', '.join(f'[`{one.__name__}`](#{one.__name__.lower()})' for one in typing.get_args(thing))}."
    elif not inspect.isclass(thing):
        yield f"`{name}{_signature([thing, *typing.get_overloads(thing)][-1])}`"
        yield inspect.getdoc(thing)
    else:
        bases = [base.__name__ for base in thing.__bases__ if base.__name__ in checkrein.__all__]
        yield "".join(f"A kind of [`{base}`](#{base.lower()}). " for base in bases) + _docs(thing)[0]
        if _has_fields(thing):
            yield table(("field", "type", "meaning"), _fields(thing))
        elif not issubclass(thing, Exception):
            yield table(("call", "does"), _methods(thing))


def _methods(cls: type) -> Iterator[tuple[str, str]]:
    if cls is not checkrein.Chat:
        yield f"`{cls.__name__}{_signature(cls)}`", ""
    for name, method in inspect.getmembers(cls, inspect.isroutine):
        if name.startswith("_") or name.endswith("_sync"):
            continue
        waits, does = inspect.iscoroutinefunction(method), inspect.getdoc(method) or ""
        if waits and cls is checkrein.Harness and not hasattr(cls, f"{name}_sync"):
            does += " It has no sync version."
        owner = f"{cls.__name__}." if inspect.ismethod(method) else ""
        yield f"`{'await ' * waits}{owner}{name}{_signature(method)}`", does


def _fields(cls: type) -> Iterator[tuple[str, str, str]]:
    """Its own and those of private bases, since those of a public base are listed there."""
    for base in cls.__bases__:
        if _has_fields(base) and base.__name__ not in checkrein.__all__:
            yield from _fields(base)
    for name, (kind, meaning) in _docs(cls)[1].items():
        if not name.startswith("_"):
            yield f"`{name}`", f"`{kind}`", meaning


@cache
def _docs(cls: type) -> tuple[str, dict[str, tuple[str, str]]]:
    """A class's docstring, and each field's type and docstring, which only the source has."""
    [node] = ast.parse(inspect.getsource(cls)).body
    fields = {
        one.target.id: (ast.unparse(one.annotation), after.value.value if isinstance(after, ast.Expr) else "")
        for one, after in pairwise([*node.body, None])
        if isinstance(one, ast.AnnAssign)
    }
    return ast.get_docstring(node) or "", fields


def _signature(function) -> str:
    """With names and defaults, and of the types only the result's."""
    whole = inspect.signature(function)
    plain = [one.replace(annotation=one.empty) for one in whole.parameters.values() if one.name != "self"]
    result = whole.return_annotation
    shown = result if isinstance(result, str) else inspect.formatannotation(result)
    hidden = result in (whole.empty, None) or "~" in shown or "Iterator" in shown
    return str(inspect.Signature(plain)) + ("" if hidden else " -> " + re.sub(r"(\w+\.)+(?=\w)", "", shown))
