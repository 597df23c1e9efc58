"""A typed Python function that conditions can call, such as `sum`, or one that a package adds."""

import inspect
from collections.abc import Iterator
from functools import cache
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from checkrein.core.errors import format_error
from checkrein.core.plugins import RULE_FUNCTIONS, Plugin
from checkrein.policy.projection import for_cel
from checkrein.policy.static_types import Shape
from checkrein.policy.syntax import CEL_FUNCTIONS, Node


class _Type:
    """An annotation, as a shape for the check at load and as a test of values."""

    def __init__(self, annotation: Any) -> None:
        self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        self.shape = Shape.of(self._adapter.json_schema())

    def admits(self, value: object) -> bool:
        try:
            self._adapter.validate_python(value, strict=True)
        except ValidationError:
            return False
        return True

    def __str__(self) -> str:
        kinds = self.shape.items.kinds if self.shape.kinds == {"array"} else frozenset()
        return f"a list of only {min(kinds)}s" if len(kinds) == 1 else str(self.shape)


class RuleFunction:
    """A function with its parameter and result types, which are checked when a rule loads and at each call."""

    def __init__(self, plugin: Plugin) -> None:
        """Raises PluginError."""
        self.plugin, self.name, self._function = plugin, plugin.name, plugin.load()
        if not inspect.isroutine(self._function) or inspect.iscoroutinefunction(self._function):
            raise plugin.error("must be a plain function, and not async")
        try:
            hints, parameters = get_type_hints(self._function), inspect.signature(self._function).parameters
            types = {name: _Type(annotation) for name, annotation in hints.items()}
        except Exception as error:
            raise plugin.error(f"has types that cannot be read: {format_error(error).splitlines()[0]}") from error
        positional = all(given.kind <= given.POSITIONAL_OR_KEYWORD for given in parameters.values())
        if not positional or types.keys() != {*parameters, "return"}:
            raise plugin.error("must have positional parameters only, and a type for each and for its result")
        self.parameters, self.result = [types[name] for name in parameters], types["return"]

    def __call__(self, arguments: list[Any]) -> object:
        """An error here makes the rule count as fired. No message of ours quotes a value, which may be a secret."""
        for argument, wanted in zip(arguments, self.parameters, strict=True):
            if not wanted.admits(argument):
                raise ValueError(f"{self.name}() takes {wanted}, and was given something else")
        try:
            result = self._function(*arguments)
        except (Exception, SystemExit) as error:
            raise ValueError(f"{self.name}() raised {format_error(error)}") from None
        # CEL would call a result of the wrong type unequal to everything, and the rule would not fire.
        if not self.result.admits(result):
            raise ValueError(f"{self.name}() must return {self.result}, and returned something else")
        return for_cel(result, self.result.shape)


def functions_in(tree: Node) -> dict[str, RuleFunction]:
    """Those that a condition calls, by name. CEL's own functions cannot be replaced. Raises PluginError."""
    plugins = map(RULE_FUNCTIONS.find, sorted(set(_called(tree)) - CEL_FUNCTIONS))
    return {plugin.name: _load(plugin) for plugin in plugins if plugin}


_load = cache(RuleFunction)


def _called(node: Node) -> Iterator[str]:
    if node.form == "call" and node.name[0].isalpha():
        yield node.name
    for argument in node.args:
        yield from _called(argument)
