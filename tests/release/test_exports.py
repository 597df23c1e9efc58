"""Users can import every type that the public names mention."""

import dataclasses
import inspect
import subprocess
import sys
from functools import cache
from typing import Literal, TypeVar, get_args, get_origin, get_overloads, get_type_hints

from fastapi import FastAPI
from pydantic import BaseModel
from release.surface import INTERNAL

import checkrein
import checkrein.plugins
import checkrein.testing
from checkrein.console.access import Identify
from checkrein.console.chat.app import IdentifyActor, StartFrom

MODULES = [checkrein, checkrein.plugins, checkrein.testing]
LAZY = {"Harness": checkrein.Harness, "Identify": Identify, "FastAPI": FastAPI}
LAZY |= {"Chat": checkrein.Chat, "IdentifyActor": IdentifyActor, "StartFrom": StartFrom}
"""Names that `console_app` and `chat_app` import only for the type checker."""
FROM_EVENTS = {"GateResult.of", "Proof.of"}
"""These build a result from a stored event, which no public function hands out."""


def is_public(kind, name):
    internal = f"{kind.__name__}.{name}" in INTERNAL | FROM_EVENTS
    return not internal and (name[0] != "_" or name in ("__call__", "__init__"))


def annotations_of(thing):
    """Of a function, or of a class's public fields, methods and properties."""
    if not inspect.isclass(thing):
        forms = [thing, *get_overloads(thing)] if inspect.isfunction(thing) or inspect.ismethod(thing) else []
        return [hint for form in forms for hint in get_type_hints(form, localns=LAZY).values()] if forms else [thing]
    if issubclass(thing, BaseModel):
        return [field.annotation for field in thing.model_fields.values()]
    found = [hint for name, hint in get_type_hints(thing).items() if is_public(thing, name)]
    for name, member in inspect.getmembers(thing):
        function = member.fget if isinstance(member, property) else member
        generated = name == "__init__" and dataclasses.is_dataclass(thing)
        ours = inspect.isroutine(function) and (getattr(function, "__module__", None) or "").startswith("checkrein.")
        if ours and is_public(thing, name) and not generated:
            found += annotations_of(function)
    return found


@cache
def choices():
    """The `Literal` types to which the source gives a name."""
    loaded = [module for name, module in sys.modules.copy().items() if name.startswith("checkrein.")]
    return {one: name for module in loaded for name, one in vars(module).items() if get_origin(one) is Literal}


def types_in(hint):
    """Checkrein's own, at any depth."""
    if isinstance(hint, TypeVar):
        return types_in(hint.__bound__)
    if get_origin(hint) is Literal:
        return [hint] if hint in choices() else []
    if isinstance(hint, list) or get_origin(hint):
        parts = hint if isinstance(hint, list) else [get_origin(hint), *get_args(hint)]
        return [found for part in parts for found in types_in(part)]
    return [hint] if inspect.isclass(hint) and hint.__module__.startswith("checkrein.") else []


def unexported(exported):
    ahead, missing = list(exported), set()
    while ahead:
        named = {found for hint in annotations_of(ahead.pop()) for found in types_in(hint)}
        ahead += (new := {found for found in named - missing if found not in exported})
        missing |= new
    return sorted(choices().get(found) or found.__name__ for found in missing)


def test_every_type_that_a_public_signature_or_field_names_is_exported():
    assert unexported([getattr(module, name) for module in MODULES for name in module.__all__]) == []


def test_a_type_is_found_behind_a_method_a_field_and_a_section():
    assert {"Verification", "Fault", "Config", "LoginStep", "Rung"} <= set(unexported([checkrein.Harness]))


def test_importing_the_package_loads_no_library():
    code = "import sys, checkrein; print([name for name in sys.modules if name.startswith(('pydantic', 'checkrein.'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
