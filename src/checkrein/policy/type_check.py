"""Finding at load what would make a condition fail, or silently never hold.

CEL's own checker cannot do this: it knows nothing of a schema's fields, and it refuses `0.5 < 1`.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import product
from typing import NamedTuple

from checkrein.core.errors import hint, nearest
from checkrein.core.plugins import RULE_FUNCTIONS
from checkrein.policy.cel import Condition, complaint, returns
from checkrein.policy.functions import ARITHMETIC
from checkrein.policy.narrowing import CallShapes, narrowed
from checkrein.policy.rule_functions import RuleFunction
from checkrein.policy.static_types import ANYTHING, KINDS, OF_KIND, Shape, format_kind
from checkrein.policy.syntax import ACCUMULATOR, CEL_FUNCTIONS, TYPE_NAMES, Mistake, Node, format_field, spell

_BOOLEAN, _NUMBER, _STRING = OF_KIND["boolean"], OF_KIND["number"], OF_KIND["string"]
_ORDERED = KINDS - {"null", "array", "object", "type"}
_TIMES = {"timestamp", "duration"}


def _unknown(_tool: str) -> Mapping[str, Shape]:
    return {}


def check(condition: Condition, variables: Mapping[str, Shape], calls: CallShapes = _unknown) -> None:
    """Raise a Mistake unless the condition makes sense for some value of the variables."""
    _Checker(variables, condition.functions, calls, alone=False).whole(condition)


def check_one_target(condition: Condition, variables: Mapping[str, Shape], name: str) -> None:
    """Raise a Mistake where a condition that is sound for several targets can never work for this one."""
    try:
        _Checker(variables, condition.functions, _unknown, alone=True).whole(condition)
    except Mistake as mistake:
        raise Mistake(f'cannot work on "{name}", where it {mistake}. Narrow `on`, or add a guard') from None


class _Term(NamedTuple):
    """An expression, and what it may evaluate to."""

    node: Node
    shape: Shape

    def may_be(self, *kinds: str) -> bool:
        return not self.shape.kinds or not self.shape.kinds.isdisjoint(kinds)

    def __str__(self) -> str:
        text = spell(self.node)
        return str(self.shape) if text == "..." else f"{text} ({self.shape})"


class _Checker:
    """Infers the type of each expression. With `alone`, it lets pass what a guard may keep from being evaluated."""

    def __init__(
        self, variables: Mapping[str, Shape], functions: Mapping[str, RuleFunction], calls: CallShapes, *, alone: bool
    ) -> None:
        self._variables, self._functions = variables, functions
        self._calls, self._alone = calls, alone

    def whole(self, condition: Condition) -> None:
        if condition.gives == ("boolean",):
            self.condition(condition.tree)
        elif not (term := self._term(condition.tree)).may_be(*condition.gives):
            raise Mistake(f"has {term} where it needs {' or '.join(map(format_kind, condition.gives))}")

    def condition(self, node: Node) -> Shape:
        term = self._term(node)
        if not term.may_be("boolean"):
            raise Mistake(f"has {term} where it needs true or false; compare it with something")
        return _BOOLEAN

    def _term(self, node: Node) -> _Term:
        return _Term(node, self._shape(node))

    def _shape(self, node: Node) -> Shape:
        match node.form:
            case "constant":
                return OF_KIND[node.name]
            case "name":
                return self._variable(node.name)
            case "select":
                return _field(self._term(node.args[0]), node.name)
            case "has":
                return self._presence(self._term(node.args[0]), node.name)
            case "list":
                return Shape.list_of(Shape.either([self._shape(item) for item in node.args]))
            case "map":
                for part in node.args:
                    self._shape(part)
                return OF_KIND["object"]
            case "loop":
                return self._loop(node)
        return self._logic(node) or self._operate(node, [self._term(arg) for arg in node.args])

    def _variable(self, name: str) -> Shape:
        if name in self._variables:
            return self._variables[name]
        if name in TYPE_NAMES:
            return OF_KIND["type"]
        advice = hint(name, self._variables.keys() - {ACCUMULATOR})
        raise Mistake(f'reads the unknown variable "{name}" (text needs quotes); {advice}')

    def _presence(self, owner: _Term, name: str) -> Shape:
        if not self._alone:
            _field(owner, name)
        return _BOOLEAN

    def _loop(self, node: Node) -> Shape:
        over, first, _, step, result = node.args
        source = self._term(over)
        if not source.may_be("array", "object"):
            raise Mistake(f"goes through {source}, which is not a list")
        if self._alone:
            return ANYTHING
        item = Shape.either([source.shape.items, *([_STRING] if source.may_be("object") else [])])
        variables = {**self._variables, node.name: item, ACCUMULATOR: self._shape(first)}
        inner = _Checker(variables, self._functions, self._calls, alone=False)
        variables[ACCUMULATOR] = inner._shape(step)
        return inner._shape(result)

    def _logic(self, node: Node) -> Shape | None:
        match node.name:
            case "!_":
                return self.condition(node.args[0])
            case "_&&_" | "_||_":
                # Each side matters only where the other has not settled the whole.
                check = self._given(node, holds=node.name == "_&&_").condition
                return self._sides((check, side) for side in node.args)
            case "_?_:_":
                self.condition(node.args[0])
                test, then, otherwise = node.args
                yes, no = self._given(test, holds=True), self._given(test, holds=False)
                return self._sides([(yes._shape, then), (no._shape, otherwise)])
        return None

    def _given(self, condition: Node, *, holds: bool) -> "_Checker":
        variables = narrowed(self._variables, self._calls, condition, holds)
        return _Checker(variables, self._functions, self._calls, alone=self._alone)

    def _sides(self, sides: Iterable[tuple[Callable[[Node], Shape], Node]]) -> Shape:
        shapes, mistakes = [], []
        for visit, side in sides:
            try:
                shapes.append(visit(side))
            except Mistake as mistake:
                mistakes.append(mistake)
        if mistakes and not (self._alone and shapes):
            raise mistakes[0]
        return Shape.either(shapes)

    def _operate(self, node: Node, terms: list[_Term]) -> Shape:
        match node.name:
            case "_==_" | "_!=_":
                self._equate(*terms)
            case "_<_" | "_<=_" | "_>_" | "_>=_":
                _order(*terms)
            case "@in":
                self._member(*terms)
            case "_[_]":
                return _index(*terms)
            case "-_":
                return _calculate(node, terms[0], terms[0])
            case name if name in ARITHMETIC:
                return _calculate(node, *terms)
            case name if name in self._functions and node.form == "call":
                return _call_rule_function(self._functions[name], terms)
            case _:
                return _call(node, terms)
        return _BOOLEAN

    def _equate(self, left: _Term, right: _Term) -> None:
        for term, other in ((left, right), (right, left)):
            if term.shape is OF_KIND["null"] and not other.may_be("null") and not self._alone:
                raise Mistake(f"compares {other} with null, which it never is; use has() instead")
        if OF_KIND["null"] not in (left.shape, right.shape):
            _alike(left, right, KINDS - {"null"})
        for term, other in ((left, right), (right, left)):
            text, listed = term.node.text, other.shape.strings
            if text is not None and listed and text not in listed and not self._alone:
                raise Mistake(
                    f"compares {spell(other.node)} with {spell(term.node)}, "
                    f"which the contract does not list; {hint(text, listed)}"
                )
            if term.node.form == "list":
                for item in term.node.args:
                    self._equate(_items(other), self._term(item))

    def _member(self, item: _Term, within: _Term) -> None:
        if within.node.form == "list":
            for choice in within.node.args:
                self._equate(item, self._term(choice))
        elif not within.may_be("array", "object"):
            raise Mistake(f"looks with `in` into {within}, which is not a list; for text use contains()")
        elif not within.may_be("object"):
            self._equate(item, _items(within))
        elif not within.may_be("array") and within.node.form != "map":
            _alike(item, _Term(Node("name", f"the keys of {spell(within.node)}"), _STRING), KINDS)
            if item.node.text is not None:
                self._presence(within, item.node.text)


def _items(term: _Term) -> _Term:
    return _Term(Node("name", f"an item of {spell(term.node)}"), term.shape.items)


def _alike(left: _Term, right: _Term, among: frozenset[str]) -> None:
    if left.shape.kinds and not right.may_be(*left.shape.kinds & among):
        raise Mistake(f"compares {left} with {right}; both sides must be of one type")


def _order(left: _Term, right: _Term) -> None:
    for term in (left, right):
        if not term.may_be(*_ORDERED):
            raise Mistake(f"compares {term} as less or greater, but it has no order; use size() for a length")
    _alike(left, right, _ORDERED)
    for term, other in ((left, right), (right, left)):
        # "high" sorts before "low", which is never what a rule on listed values means.
        listed = other.shape.strings or frozenset()
        if term.node.text in listed and all(value.isalpha() for value in listed):
            raise Mistake(f"orders {spell(other.node)} by the alphabet; list the values with `in [...]`")


def _field(owner: _Term, name: str) -> Shape:
    if not owner.shape.kinds:
        return ANYTHING
    if shape := owner.shape.field(name):
        return shape
    path, names = spell(owner.node), owner.shape.names
    if not owner.may_be("object"):
        advice = f"{path} is {owner.shape}, which has no fields"
    elif match := nearest(name, names):
        advice = f"the contract has {format_field(path, match)}"
    else:
        advice = f"the contract has {', '.join(sorted(names)) or 'no fields'} in {path}"
    raise Mistake(f"reads {format_field(path, name)}; {advice}")


def _index(owner: _Term, key: _Term) -> Shape:
    if key.node.text is not None:
        return _field(owner, key.node.text)
    found = [owner.shape.items] if owner.may_be("array") and key.may_be("number") else []
    if owner.may_be("object") and (key.may_be("string") or owner.node.form == "map"):
        found.append(owner.shape.values)
    if not found:
        raise Mistake(f"indexes {owner} with {key}; a list takes a number, and an object a string")
    return Shape.either(found)


def _calculate(node: Node, left: _Term, right: _Term) -> Shape:
    shared = {kind for kind in ("number", "string", "array") if left.may_be(kind) and right.may_be(kind)}
    found = [_NUMBER] if "number" in shared else []
    if node.is_time:
        pairs = product(left.shape.kinds & _TIMES, right.shape.kinds & _TIMES)
        kinds = (returns(f"a_{one} {node.name[1]} a_{other}") for one, other in pairs)
        found = [OF_KIND[kind] for kind in kinds if kind]
    elif node.name == "_+_":
        if "string" in shared:
            found.append(_STRING)
        if "array" in shared:
            found.append(Shape.list_of(Shape.either([left.shape.items, right.shape.items])))
    if not found:
        raise Mistake(f"calculates with {left} and {right}; convert with double(), string() or timestamp()")
    return Shape.either(found)


def _call(node: Node, terms: list[_Term]) -> Shape:
    def result(*kinds: str) -> str | None:
        names = [f"a_{kind}" for kind in kinds]
        receiver = f"{names.pop(0)}." if node.form == "method" else ""
        return returns(f"{receiver}{node.name}({', '.join(names)})")

    if not result(*["anything"] * len(terms)):
        if node.name in (known := CEL_FUNCTIONS.union(RULE_FUNCTIONS.names())):
            raise Mistake(f"calls {node.name}() in a form that it does not have; see docs/rules.md")
        raise Mistake(f"calls the unknown function {node.name}(); {hint(node.name, known)}")
    kinds = set(filter(None, (result(*way) for way in product(*map(_samples, terms)))))
    if not kinds:
        raise Mistake(f"calls {node.name}() on {' and '.join(map(str, terms))}, which it does not take")
    _try_literal(node)
    if node.name == "split":
        return Shape.list_of(_STRING)
    return Shape.either(OF_KIND.get(kind, ANYTHING) for kind in kinds)


def _call_rule_function(function: RuleFunction, terms: list[_Term]) -> Shape:
    name = function.name
    if len(terms) != len(function.parameters):
        raise Mistake(f"calls {name}() on {len(terms)} values, and it takes {len(function.parameters)}")
    for term, wanted in zip(terms, function.parameters, strict=True):
        if not term.may_be(*wanted.shape.kinds):
            raise Mistake(f"calls {name}() on {term}, which it does not take; it takes {wanted}")
        if wanted.shape.kinds == {"array"} and not _items(term).may_be(*wanted.shape.items.kinds):
            raise Mistake(f"gives {name}() {_items(term)}; use map() to pick {wanted.shape.items} from each")
    return function.result.shape


def _samples(term: _Term) -> frozenset[str]:
    kinds = term.shape.kinds
    if kinds in (KINDS, frozenset()):
        return frozenset({"anything"})
    return kinds | {"whole"} if "number" in kinds else kinds


def _try_literal(call: Node) -> None:
    """Run a function on the literal that it has to parse."""
    if call.name not in ("matches", *_TIMES) or (literal := call.args[-1]).text is None:
        return
    if error := complaint(call._replace(args=(literal,) * len(call.args))):
        raise Mistake(f"gives {call.name}() {spell(literal)}: {error}")
