"""What a user's own functions import: the `@tool` decorator, `Context` and `ToolError`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar, overload

from pydantic import ValidationError

from checkrein.config.agents import ToolConfig
from checkrein.core.actors import Actor
from checkrein.core.errors import ConfigError, hint
from checkrein.core.ladder import Rung

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class Context:
    """The run that a function of yours is called for. A parameter of this type is filled in."""

    actor: Actor
    deps: Any
    """Your application's objects, as passed in `deps` to the `Harness` method that is running this."""
    secrets: Mapping[str, str]
    """The values of the secrets in `[secrets]`, by name."""
    idempotency_key: str
    """A key that stays the same when this call is retried. Pass it to services that deduplicate requests."""
    run: str
    """The run's id."""


class ToolError(Exception):
    """Raise this in a tool to report a failure. The model gets the message unchanged."""


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *,
    read_only: bool = False,
    floor: Rung | None = None,
    idempotent: bool = False,
    untrusted: bool = False,
    undo: str | Callable[..., Any] | None = None,
    timeout: str | float | timedelta | None = None,
    confirm: bool = False,
    preview: str | Callable[..., Any] | None = None,
) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, **options: Any) -> F | Callable[[F], F]:
    """Mark a function as a tool, with the options of `[tools.NAME]`. It can still be called as an ordinary function."""
    if type(options.get("timeout")) in (int, float):
        options["timeout"] = timedelta(seconds=options["timeout"])
    try:
        given = ToolConfig.model_validate(options)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        name = str(error["loc"][0])
        advice = error["msg"] if name in ToolConfig.model_fields else hint(name, ToolConfig.model_fields)
        raise ConfigError(f"@tool({name}=...): {advice.removeprefix('Value error, ')}") from None

    def mark(function: F) -> F:
        # A bound method takes no attributes, and reads those of its function.
        getattr(function, "__func__", function).__checkrein__ = given  # type: ignore[union-attr]
        return function

    return mark if function is None else mark(function)


def is_tool(function: object) -> bool:
    """Whether `@tool` was put on it."""
    return isinstance(getattr(function, "__checkrein__", None), ToolConfig)


def options_of(function: Callable[..., Any]) -> ToolConfig:
    return getattr(function, "__checkrein__", None) or ToolConfig()
