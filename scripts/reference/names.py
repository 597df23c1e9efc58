"""The page of the public Python names, from their signatures and docstrings."""

import ast
import dataclasses
import inspect
import re
import typing
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

from typing_extensions import is_typeddict

import checkrein
import checkrein.testing
from reference.markdown import page_of, table

INTRODUCTION = """
What `checkrein` and `checkrein.testing` export is public, and nothing else is. The package is typed.

Each async method of [`Harness`](#harness) has a blocking twin, such as `decide_sync`, unless its entry says otherwise.
An expected outcome, such as a rejection or a limit, is a [result](#result), whose `to_json()` is the object that
`--json` prints. A mistake or a fault raises a [`CheckreinError`](#checkreinerror).
[Your own code](configuration.md#your-own-code) says how your functions are called.
"""


def page() -> str:
    parts = []
    for module in (checkrein, checkrein.testing):
        names = sorted(module.__all__, key=lambda name: (name != "Harness", name.lower()))
        parts += [f"## {module.__name__}", " · ".join(f"[{name}](#{name.lower()})" for name in names)]
        parts += [part for name in names for part in _entry(name, getattr(module, name))]
    parts += ["## Other values", "You get these from the names above. They are not exported, but their fields stay."]
    for kind in _others():
        parts += [f"### {kind.__name__}", _docs(kind)[0], table(("field", "type", "meaning"), _fields(kind))]
    return page_of("Python names", "the docstrings, or scripts/reference/names.py", INTRODUCTION, *parts)


def _has_fields(kind) -> bool:
    return inspect.isclass(kind) and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields") or is_typeddict(kind))


def _others() -> list[type]:
    """The types that a verb returns or a field holds, and that have no public name."""
    public = [getattr(module, name) for module in (checkrein, checkrein.testing) for name in module.__all__]
    verbs = inspect.getmembers(checkrein.Harness, inspect.iscoroutinefunction)
    ahead, seen = public + [verb.__annotations__["return"] for name, verb in verbs if name[0] != "_"], set()
    while ahead:
        ahead += typing.get_args(kind := ahead.pop())
        if _has_fields(kind) and kind not in seen:
            seen.add(kind)
            ahead += typing.get_type_hints(kind).values()
    return sorted(seen - set(public), key=lambda kind: kind.__name__)


def _entry(name: str, thing) -> Iterator[str]:
    yield f"### {name}"
    if thing is checkrein.Config:
        yield "The [settings](settings.md) as keyword arguments, with `root` for the folder that paths start from."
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
    yield f"`{cls.__name__}{_signature(cls)}`", ""
    for name, method in inspect.getmembers(cls, inspect.isroutine):
        if name.startswith("_") or name.endswith("_sync"):
            continue
        waits, does = inspect.iscoroutinefunction(method), inspect.getdoc(method) or ""
        if waits and cls is checkrein.Harness and not hasattr(cls, f"{name}_sync"):
            does += " It has no blocking twin."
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
