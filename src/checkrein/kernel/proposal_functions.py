"""Functions of the host's that read a proposal and change nothing: look-ups and previews."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from datetime import timedelta
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from checkrein.config.tools import Context
from checkrein.core.clock import format_duration
from checkrein.core.errors import ConfigError, hint
from checkrein.core.schemas import Schema, fields
from checkrein.core.values import dumps, to_text
from checkrein.kernel.functions import Function
from checkrein.kernel.threads import on_loop

TIMEOUT = timedelta(seconds=10)


class NoValue(Exception):
    """The function raised, or did not finish in time."""


class ProposalFunction:
    """A function whose parameters are filled by name: with a call's arguments, a variable of rules, or the Context."""

    def __init__(self, function: Callable[..., Any], timeout: timedelta = TIMEOUT) -> None:
        self.function, self._timeout = Function(function, own_thread=True), timeout
        bound = getattr(function, "keywords", ())
        named = [one for one in self.function.inputs if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
        self._parameters = [one for one in named if one.name not in bound]
        self._types = {
            one.name: self.adapter(one.annotation) for one in self._parameters if one.annotation is not one.empty
        }

    def adapter(self, annotation: Any) -> TypeAdapter[Any]:
        try:
            adapter = TypeAdapter[Any](self.function.resolve(annotation))
            adapter.json_schema(mode="serialization")
        except (AttributeError, NameError, SyntaxError, TypeError, PydanticUserError) as error:
            problem = str(error).splitlines()[0]
            raise ConfigError(f"{self.function.name}: no schema can be made from its type hints: {problem}") from None
        return adapter

    def check(self, variables: Mapping[str, Schema], where: str) -> None:
        """Fail the load if a proposal with these variables could not fill a parameter."""
        schema = variables.get(_fields_of(variables), {})
        if "properties" not in schema and not fields(schema, schema):
            return
        offered = {*fields(schema, schema), *variables}
        for one in self._parameters:
            if one.default is one.empty and one.name not in offered:
                name = self.function.name
                raise ConfigError(f'{name} takes "{one.name}", which {where} does not have; {hint(one.name, offered)}')

    async def call(self, context: Context, values: Mapping[str, Any], loop: asyncio.AbstractEventLoop | None) -> Any:
        """On the host's `loop`, if it has one of its own. Raises NoValue."""
        deadline = asyncio.timeout(self._timeout.total_seconds())
        try:
            async with deadline:
                job = self.function.call_named(context, self._arguments(values))
                work: Awaitable[Any] = on_loop(loop, job) if loop else job
                return await work
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            # A cancellation that nobody asked of this task came from inside the function.
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                raise
            if deadline.expired():
                raise NoValue(f"it did not finish within {format_duration(self._timeout)}") from None
            raise NoValue(f"{type(error).__name__}: {to_text(error)}") from error

    def _arguments(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Copies, each of its parameter's type. No argument can stand in for what only the host may say."""
        inner = values.get(_fields_of(values))
        offered = {**values, **(inner if isinstance(inner, dict) else {})}
        offered |= {name: values[name] for name in ("input", "actor", "run") if name in values}
        names = [one.name for one in self._parameters if one.name in offered]
        return {name: self._types.get(name, _ANY).validate_json(dumps(offered[name])) for name in names}


_ANY = TypeAdapter[Any](Any)


def _fields_of(variables: Collection[str]) -> str:
    """A request's fields are to a decision what its arguments are to a call."""
    return "args" if "args" in variables else "input"
