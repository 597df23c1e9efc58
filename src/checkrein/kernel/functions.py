"""Calling a function of the user's, sync or async, with the Context if it asks for one."""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, get_type_hints

from checkrein.config.tools import Context, options_of
from checkrein.core.errors import ConfigError
from checkrein.core.ladder import Rung
from checkrein.core.threads import run_through
from checkrein.files.code import Sources
from checkrein.files.config import blame
from checkrein.kernel.threads import blocked_caller
from checkrein.kernel.user_threads import threads_of


class Function:
    """A function of the user's, with what its signature and its decorator say."""

    def __init__(self, function: Callable[..., Any], *, own_thread: bool = False) -> None:
        """`own_thread` is for a function that can time out, and so must never hold up the caller's thread."""
        self.function, self._own_thread = function, own_thread
        self.plain = inspect.unwrap(getattr(function, "func", function))
        """Without its wrappers, for its docstring and its names."""
        self.options = options_of(function)
        self.name: str = getattr(function, "__name__", None) or getattr(self.plain, "__name__", type(function).__name__)
        try:
            self.parameters = signature_of(function).parameters
        except ValueError:
            raise ConfigError(f"{self.name} has no signature to read; wrap it in a function") from None
        self.contexts = [name for name, given in self.parameters.items() if self._is_context(given.annotation)]
        self.inputs = [given for name, given in self.parameters.items() if name not in self.contexts]
        self._positional = [given for given in self.parameters.values() if given.kind is given.POSITIONAL_ONLY]
        self._is_async = inspect.iscoroutinefunction(function)
        self.slots = [given.name for given in self.inputs if _is_slot(given)]
        """The parameters that take values in order."""

    def _is_context(self, annotation: Any) -> bool:
        if isinstance(annotation, str):
            scope = getattr(self.plain, "__globals__", {})
            name = annotation.strip("'\"").removesuffix(" | None").rpartition("Optional[")[2].removesuffix("]")
            # A name that is imported only for type checking is not in the scope.
            return scope.get(name, Context if name.rpartition(".")[2] == "Context" else None) is Context
        return annotation is Context or annotation == Context | None

    def resolve(self, annotation: Any) -> Any:
        """One of its types. Each is read alone, since another may be imported only for type checking."""
        scope = getattr(self.plain, "__globals__", None) or getattr(type(self.plain).__call__, "__globals__", {})
        return get_type_hints(SimpleNamespace(__annotations__={"it": annotation}), scope, include_extras=True)["it"]

    def takes(self, *names: str, at_least: int | None = None) -> None:
        """Fail the load, rather than the run, if the function cannot be given these values in order."""
        required = [p for p in self.inputs if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        if len(required) > len(names) or len(self.slots) < (len(names) if at_least is None else at_least):
            raise ConfigError(f"{self.name} must take ({', '.join(names)}), and may take a Context besides")

    async def call(self, context: Context, *values: Any) -> Any:
        """Values go to the parameters in order. One that has no parameter is left out."""
        return await self.call_named(context, dict(zip(self.slots, values, strict=False)))

    async def call_named(self, context: Context, named: dict[str, Any]) -> Any:
        named = named | dict.fromkeys(self.contexts, context)
        first = [named.pop(given.name, given.default) for given in self._positional]
        job = partial(self.function, *first, **named)
        if self._is_async:
            result = job()
        elif not self._own_thread and (caller := blocked_caller()):
            result = await run_through(caller.put, job)
        else:
            result = await threads_of(str(getattr(self.plain, "__module__", "")), self.name).run(job)
        return await result if inspect.isawaitable(result) else result


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """From Python 3.14 a name that is imported only for type checking needs no quotes. Then types are read as text."""
    try:
        return inspect.signature(function)
    except NameError:
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            return inspect.signature(function, annotation_format=Format.STRING)
        raise


def _is_slot(given: inspect.Parameter) -> bool:
    if given.kind is given.KEYWORD_ONLY:
        # With a default it is the function's own option, or was bound by `partial`.
        return given.default is given.empty
    return given.kind not in (given.VAR_POSITIONAL, given.VAR_KEYWORD)


def floor_of(function: Function | None) -> Rung:
    return (function.options.floor if function else None) or "auto_approve"


def load_function(
    sources: Sources, setting: str, source: str | Callable[..., Any] | None, *takes: str, at_least: int | None = None
) -> Function | None:
    """The function that a setting names, if it is set."""
    if source is None:
        return None
    with blame(setting):
        function = Function(sources.function(source))
        function.takes(*takes, at_least=at_least)
        if function.options.timeout is not None:
            raise ConfigError(f"{function.name} has a timeout, which only an agent's tool can have; remove it")
    return function
