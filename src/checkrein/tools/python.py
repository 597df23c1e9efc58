"""A typed Python function as a tool: its signature is the contract, and its docstring the description."""

import inspect
import re
from functools import cache, partial
from typing import Annotated, Any

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, create_model

from checkrein.config import ToolConfig
from checkrein.config.tools import Context
from checkrein.core.contracts import Contract
from checkrein.core.errors import ConfigError
from checkrein.core.schemas import Schema
from checkrein.kernel.functions import Function, signature_of
from checkrein.tools.tool import Tool


def python_tool(function: Function, source: str, options: ToolConfig) -> Tool:
    if not re.fullmatch(r"[A-Za-z_]\w{0,63}", function.name, re.ASCII):
        raise ConfigError(f"{function.name} cannot name a tool; use a function whose name is a plain word")
    description, notes = _read_docstring(function)
    # What `partial` has bound is the host's choice, which the model may not see or override.
    inputs = [given for given in function.inputs if given.name not in getattr(function.function, "keywords", ())]
    contract, names = _contract(function, inputs, notes), [given.name for given in inputs]

    async def call(context: Context, args: dict[str, Any]) -> Any:
        return await function.call_named(context, dict(zip(names, vars(contract.build(args)).values(), strict=True)))

    return Tool(
        function.name, description, contract, options, source, call, returns=cache(partial(_result_schema, function))
    )


def _result_schema(function: Function) -> Schema:
    """Nothing is known where the return type is no plain value, or is one that the harness turns into another."""
    try:
        returned = function.resolve(signature_of(function.function).return_annotation)
        return {} if "checkrein." in repr(returned) else TypeAdapter(returned).json_schema(mode="serialization")
    except (AttributeError, NameError, SyntaxError, TypeError, PydanticUserError):
        return {}


def _read_docstring(function: Function) -> tuple[str, dict[str, str | None]]:
    from docstring_parser import parse

    parsed = parse(inspect.getdoc(function.plain) or "")
    return (parsed.description or "").strip(), {note.arg_name: note.description for note in parsed.params}


def _contract(function: Function, inputs: list[inspect.Parameter], notes: dict[str, str | None]) -> Contract:
    fields: dict[str, Any] = {}
    try:
        for index, given in enumerate(inputs):
            if given.kind in (given.VAR_POSITIONAL, given.VAR_KEYWORD) or given.annotation is given.empty:
                raise ConfigError(f"{function.name}: each parameter needs a name and a type, and {given} lacks one")
            note: dict[str, Any] = {"description": notes[given.name]} if notes.get(given.name) else {}
            typed = function.resolve(given.annotation)
            annotation: Any = Annotated[
                typed | None if given.default is None else typed, Field(alias=given.name, **note)
            ]
            # The field has a neutral name, since a parameter may be called `schema`, `copy` or `_id`.
            fields[f"argument_{index}"] = (annotation, ... if given.default is given.empty else given.default)
        return Contract(create_model(function.name, __config__=ConfigDict(extra="forbid"), **fields))
    except (AttributeError, NameError, SyntaxError, TypeError, PydanticUserError) as error:
        raise ConfigError(
            f"{function.name}: no schema can be made from its type hints: {str(error).splitlines()[0]}"
        ) from None
