"""Rewrites of CEL's macros, so that a loop costs only as much as the items that it is about."""

from checkrein.policy.syntax import ACCUMULATOR, Node, whole

ITEMS_PER_LEVEL = 22
"""Its cube is above the 10,000 steps that the library allows, so no item is copied more than a few dozen times."""
UNKNOWN = Node("name", "@unknown")
"""Has no value. An expression that comes out true or false in spite of it does so whatever stood in its place."""
_RESULT, _EMPTY = Node("name", ACCUMULATOR), Node("list")


def _call(name: str, *args: Node) -> Node:
    return Node("call", name, args)


def in_linear_time(loop: Node) -> Node:
    """`map` and `filter` copy their whole result for each item that they add. Other loops are returned as they are.

    Here the result is kept as three lists. Items go into the first, and each is poured into the next when it is full.
    """
    items, start, condition, step, _ = loop.args
    if start != _EMPTY:
        return loop
    low, middle, high = (_call("_[_]", _RESULT, whole(level)) for level in range(3))
    low_has_room = _call("_<_", _call("size", low), whole(ITEMS_PER_LEVEL))
    middle_has_room = _call("_<_", _call("size", middle), whole(ITEMS_PER_LEVEL**2))

    def append(addition: Node) -> Node:
        levels = (
            _call("_+_", _call("_?_:_", low_has_room, low, _EMPTY), addition.args[1]),
            _call("_?_:_", low_has_room, middle, _call("_?_:_", middle_has_room, _call("_+_", middle, low), low)),
            _call("_?_:_", _call("_||_", low_has_room, middle_has_room), high, _call("_+_", high, middle)),
        )
        return Node("list", args=levels)

    step = _call(step.name, step.args[0], append(step.args[1]), _RESULT) if step.name == "_?_:_" else append(step)
    result = _call("_+_", high, _call("_+_", middle, low))
    return loop._replace(args=(items, Node("list", args=(_EMPTY,) * 3), condition, step, result))


def skips(loop: Node, field: str) -> Node | None:
    """A condition that is true where the loop passes over an item, judged by one of its fields alone.

    The loop's variable stands for that field in it. None if the loop does not choose by that field.
    """
    step = loop.args[3]
    if step.name == "_?_:_":
        passed_over = _call("!_", step.args[0])
    elif step.name in ("_&&_", "_||_"):
        passed_over = step.args[1] if step.name == "_&&_" else _call("!_", step.args[1])
    else:
        return None
    item, uses = Node("name", loop.name), list[Node]()

    def keep_field(node: Node) -> Node:
        if node.step == field and node.args[0] == item:
            uses.append(node)
            return item
        # A function of ours may be a plugin's, whose answer cannot be remembered.
        if node == item or node.form == "loop" or (node.name.startswith("@") and node.name != "@in"):
            return UNKNOWN
        return node._replace(args=tuple(map(keep_field, node.args)))

    condition = keep_field(passed_over)
    return condition if uses else None
