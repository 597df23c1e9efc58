"""What a condition has established about an item of `run.calls`: which tool it is a call of."""

from collections.abc import Callable, Iterator, Mapping

from checkrein.policy.static_types import ANYTHING, Shape
from checkrein.policy.syntax import Node

CallShapes = Callable[[str], Mapping[str, Shape]]
"""Gives the `args` and the `result` of a tool's calls."""


def narrowed(variables: Mapping[str, Shape], calls: CallShapes, condition: Node, holds: bool) -> Mapping[str, Shape]:
    """The variables, where the condition is known to be true, or known to be false."""
    for name, tools in _tools(variables, condition, holds):
        if (call := variables.get(name)) and call.is_a_call:
            own = {field: call.field(field) or ANYTHING for field in call.names}
            variables = {**variables, name: Shape.either(Shape.object_of({**own, **calls(tool)}) for tool in tools)}
    return variables


def _tools(variables: Mapping[str, Shape], node: Node, holds: bool) -> Iterator[tuple[str, list[str]]]:
    if node.name == "!_":
        yield from _tools(variables, node.args[0], not holds)
    elif node.name == ("_&&_" if holds else "_||_"):
        for side in node.args:
            yield from _tools(variables, side, holds)
    elif node.name in (("_==_", "@in") if holds else ("_!=_",)):
        for one, other in (node.args, node.args[::-1]):
            if one.step == "tool" and one.args[0].form == "name" and (tools := _names(variables, other)):
                yield one.args[0].name, tools


def _names(variables: Mapping[str, Shape], node: Node) -> list[str]:
    """All that the expression can be or list, if that is known."""
    if node == Node("name", "tool"):
        return sorted(variables.get("tool", ANYTHING).strings or ())
    texts = [item.text for item in (node.args if node.form == "list" else [node])]
    return [] if None in texts else list(map(str, texts))
