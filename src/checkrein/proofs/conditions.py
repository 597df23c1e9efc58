"""CEL conditions as the solver's terms. What is not encoded may give anything, so that no proof rests on it."""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from fractions import Fraction
from functools import lru_cache
from itertools import combinations

import z3

from checkrein.policy.cel import Condition, constant
from checkrein.policy.syntax import ACCUMULATOR, Node
from checkrein.proofs.patterns import language
from checkrein.proofs.values import (
    FALSE,
    TRUE,
    Items,
    Kind,
    Term,
    Universe,
    Value,
    boolean,
    both,
    either,
    literal,
    real,
)

Locals = Mapping[str, Value]
_ORDER = {"_<_": operator.lt, "_<=_": operator.le, "_>_": operator.gt, "_>=_": operator.ge}
_ARITHMETIC = {"_+_": operator.add, "_-_": operator.sub, "_*_": operator.mul, "_/_": operator.truediv}
_TEXT_TESTS: dict[str, Callable[[Term, Term], Term]] = {
    "contains": z3.Contains,
    "startsWith": lambda text, part: z3.PrefixOf(part, text),
    "endsWith": lambda text, part: z3.SuffixOf(part, text),
}
_MEASURES = (Kind.NUMBER, Kind.TIMESTAMP, Kind.DURATION)
_STRING = z3.StringSort()
SECONDS = z3.Function("seconds", _STRING, z3.RealSort())
_IS_A_TIME = z3.Function("is a time", _STRING, z3.BoolSort())
_RANK = z3.Function("rank", _STRING, z3.RealSort())
_ROUNDED = z3.Function("rounded", z3.RealSort(), z3.RealSort())
_ROUNDING = Fraction(1, 2**50)


class Encoder:
    """Gives the value of each condition over one set of variables. Equal expressions share their terms."""

    def __init__(self, universe: Universe, variables: Mapping[str, Value]) -> None:
        self.universe, self.variables = universe, variables
        self.times: list[Value] = []
        """The texts that are read as times."""
        self._known: dict[object, Value] = {}
        self._gaps: set[Node] = set()
        self._installed: set[str] = set()

    def value(self, condition: Condition) -> Value:
        self._installed |= {name for name, function in condition.functions.items() if function.plugin.package}
        return self._value(condition.tree, {})

    def unknown(self, key: object) -> Value:
        """Anything, and the same for the same key."""
        if key not in self._known:
            self._known[key] = self.universe.anything()
        return self._known[key]

    def gaps(self, node: Node) -> Iterator[str]:
        """The names of the functions in it that are not encoded."""
        if node in self._gaps:
            yield node.name.strip("_@") or node.form
        for arg in node.args:
            yield from self.gaps(arg)

    def _value(self, node: Node, local: Locals) -> Value:
        key = node, *((name, local[name]) for name in _names(node) if name in local)
        if key not in self._known:
            self._known[key] = self._encode(node, local)
        return self._known[key]

    def _gap(self, node: Node) -> Value:
        self._gaps.add(node)
        return self.universe.anything()

    def _encode(self, node: Node, local: Locals) -> Value:
        if node.form == "name":
            return local.get(node.name) or self.variables.get(node.name) or self._gap(node)
        if node.form == "constant":
            return literal(constant(node)) or self._gap(node)
        if node.form == "loop":
            return self._loop(node, local)
        args = [self._value(arg, local) for arg in node.args]
        if node.name in ("_&&_", "_||_"):
            settles = node.name == "_||_"
            settled, other = either(arg.gives(settles) for arg in args), both(*(arg.gives(not settles) for arg in args))
            return boolean(settled if settles else other).only_if(z3.Or(settled, other))
        if node.name == "_?_:_":
            return self.universe.choose(args[0].truth, *args[1:]).only_if(args[0].is_(Kind.BOOLEAN))
        if node.form in ("select", "has") or node.step is not None:
            field = self.universe.field(args[0], node.step if node.form != "has" else node.name)
            return (boolean(z3.Not(field.failed)) if node.form == "has" else field).only_if(args[0].is_(Kind.OBJECT))
        found = (
            self._list(args)
            if node.form == "list"
            else None
            if node.name in self._installed
            else self._call(node, args)
        )
        return (found or self._gap(node)).only_if(z3.simplify(z3.Not(either(arg.failed for arg in args))))

    def _list(self, items: list[Value]) -> Value:
        return Value(
            Kind.ARRAY, items=Items(lambda at: (TRUE, items[at]), range(len(items)), size=z3.IntVal(len(items)))
        )

    def _call(self, node: Node, args: list[Value]) -> Value | None:
        universe, name = self.universe, node.name
        texts = both(*(arg.is_(Kind.STRING) for arg in args))
        match name, args:
            case "!_", [value]:
                return boolean(z3.Not(value.truth)).only_if(value.is_(Kind.BOOLEAN))
            case "-_", [value]:
                negated = Value(Kind.NUMBER, number=-value.number)
                return universe.choose(value.is_(Kind.NUMBER), negated, universe.anything())
            case "_==_" | "_!=_", [left, right]:
                return boolean(self._equal(left, right) == (name == "_==_"))
            case _, [left, right] if name in _ORDER:
                return self._compare(_ORDER[name], left, right)
            case _, [left, right] if name in _ARITHMETIC:
                return self._time_sum(name, left, right) if node.is_time else self._calculate(name, left, right)
            case "@in", [value, among]:
                listed = boolean(universe.some(universe.items(among), lambda item: self._equal(value, item)))
                if among.items:
                    return listed
                keyed = boolean(z3.Not(universe.field(among, node.args[0].text or value.text).failed))
                keyed = universe.choose(value.is_(Kind.STRING), keyed, universe.anything())
                return universe.choose(among.is_(Kind.ARRAY), listed, keyed).only_if(among.is_(Kind.ARRAY, Kind.OBJECT))
            case "_[_]", [owner, key] if not owner.items:
                return self._index(owner, key)
            case "size", [value]:
                size = z3.If(value.is_(Kind.STRING), z3.Length(value.text), universe.count(universe.items(value)))
                counted = Value(Kind.NUMBER, number=z3.ToReal(size)).only_if(
                    value.is_(Kind.STRING, Kind.ARRAY, Kind.OBJECT)
                )
                return universe.choose(value.is_(Kind.OTHER), universe.anything(), counted)
            case _, [text, part] if name in _TEXT_TESTS:
                return boolean(_TEXT_TESTS[name](text.text, part.text)).only_if(texts)
            case "matches", [text, _] if (known := language(node.args[1].text or "(?")) is not None:
                return boolean(z3.InRe(text.text, known)).only_if(texts)
            case "lowerAscii" | "upperAscii" | "trim", [text]:
                self._gaps.add(node)
                changed = text.text if universe.longest else z3.Function(name, _STRING, _STRING)(text.text)
                return Value(Kind.STRING, text=changed).only_if(texts)
            case "timestamp" | "duration", [text]:
                return self._time(node, text)
            case "sum" | "unique", [value]:
                return self._of_a_list(node, universe.items(value)).only_if(value.is_(Kind.ARRAY))
        return None

    def _index(self, owner: Value, key: Value) -> Value:
        universe = self.universe
        if not (keyed := both(owner.is_(Kind.OBJECT), key.is_(Kind.STRING))).eq(FALSE):
            return universe.choose(keyed, universe.field(owner, key.text), universe.anything())
        place = z3.simplify(z3.ToInt(key.number))
        there, item = universe.items(owner).at(place.as_long() if z3.is_int_value(place) else place)
        return item.only_if(both(owner.is_(Kind.ARRAY), key.is_(Kind.NUMBER), z3.IsInt(key.number), there))

    def _equal(self, left: Value, right: Value) -> Term:
        def alike(*kinds: Kind) -> Term:
            return either(both(left.is_(kind), right.is_(kind)) for kind in kinds)

        self._keep_order(left, right)
        ways = [
            alike(Kind.NULL),
            both(alike(Kind.OTHER), z3.FreshBool()),
            both(alike(Kind.BOOLEAN), left.truth == right.truth),
            both(alike(*_MEASURES), left.number == right.number),
            both(alike(Kind.STRING), left.text == right.text),
        ]
        if not (whole := alike(Kind.ARRAY, Kind.OBJECT)).eq(FALSE):
            ways.append(both(whole, self._same_parts(*((right, left) if left.items else (left, right)))))
        return either(ways)

    def _same_parts(self, left: Value, right: Value) -> Term:
        if not right.items:
            return self.universe.node(left).term == self.universe.node(right).term
        if left.items or right.items.source or right.items.size is None or right.items.places is None:
            return z3.FreshBool()
        node, listed = self.universe.node(left), right.items
        pairs = (self._equal(self.universe.item(node, at), listed.at(at)[1]) for at in right.items.places)
        return both(node.size == listed.size, *pairs) if z3.is_int_value(listed.size) else z3.FreshBool()

    def _compare(self, holds: Callable[[Term, Term], Term], left: Value, right: Value) -> Value:
        self._keep_order(left, right)
        measures = either(both(left.is_(kind), right.is_(kind)) for kind in _MEASURES)
        texts = both(left.is_(Kind.STRING), right.is_(Kind.STRING))
        others = either(
            [both(left.is_(Kind.BOOLEAN), right.is_(Kind.BOOLEAN)), left.is_(Kind.OTHER), right.is_(Kind.OTHER)]
        )
        # Texts are in some order, and no proof depends on which.
        ordered = z3.If(measures, holds(left.number, right.number), holds(_RANK(left.text), _RANK(right.text)))
        known = boolean(z3.simplify(ordered)).only_if(either([measures, texts]))
        return known if others.eq(FALSE) else self.universe.choose(others, self.universe.anything(), known)

    def _keep_order(self, left: Value, right: Value) -> None:
        """Rounding never carries a number past another."""
        if left.exact is not None or right.exact is not None:
            first, second = (one.number if one.exact is None else one.exact for one in (left, right))
            kept = z3.Implies(first <= second, left.number <= right.number)
            also = z3.Implies(first >= second, left.number >= right.number)
            self.universe.facts.append(
                z3.Implies(both(left.is_(Kind.NUMBER), right.is_(Kind.NUMBER)), z3.And(kept, also))
            )

    def _rounded(self, exact: Term) -> Value:
        if self.universe.longest:
            return Value(Kind.NUMBER, number=exact)
        rounded, slack = _ROUNDED(exact), (z3.If(exact < 0, -exact, exact) + real(_ROUNDING**6)) * real(_ROUNDING)
        self.universe.facts += rounded <= exact + slack, rounded >= exact - slack
        self.universe.facts.append(z3.Implies(z3.IsInt(exact), rounded == exact))
        return Value(Kind.NUMBER, number=rounded, exact=exact)

    def _calculate(self, name: str, left: Value, right: Value) -> Value:
        numbers = both(left.is_(Kind.NUMBER), right.is_(Kind.NUMBER), right.number != 0 if name == "_/_" else TRUE)
        texts, lists = (both(left.is_(kind), right.is_(kind)) for kind in (Kind.STRING, Kind.ARRAY))
        calculated = self._rounded(_ARITHMETIC[name](left.number, right.number)).only_if(numbers)
        if name != "_+_" or (texts.eq(FALSE) and lists.eq(FALSE)):
            return calculated
        joined = self.universe.choose(texts, Value(Kind.STRING, text=z3.Concat(left.text, right.text)), calculated)
        return replace(self.universe.choose(lists, Value(Kind.ARRAY), joined), exact=calculated.exact)

    def _time_sum(self, name: str, left: Value, right: Value) -> Value:
        stamp, span = Kind.TIMESTAMP, Kind.DURATION
        third = (span, stamp, stamp) if name == "_+_" else (stamp, stamp, span)
        found, seconds = Value(Kind.ERROR), _ARITHMETIC[name](left.number, right.number)
        for first, second, kind in ((stamp, span, stamp), (span, span, span), third):
            found = self.universe.choose(both(left.is_(first), right.is_(second)), Value(kind, number=seconds), found)
        return found

    def _time(self, node: Node, text: Value) -> Value | None:
        # Python's times end at the microsecond.
        if (written := node.args[0].text) is not None and "." not in written and "ns" not in written:
            if isinstance(found := constant(node), timedelta):
                return Value(Kind.DURATION, number=real(Fraction(found // timedelta.resolution, 10**6)))
            if isinstance(found, datetime) and found.tzinfo:
                return Value(Kind.TIMESTAMP, number=real(int(found.timestamp())))
        if node.name == "duration":
            return None
        self.times.append(text)
        sure = self.universe.longest or text is self.variables["now"]
        read = Value(Kind.TIMESTAMP, number=SECONDS(text.text)).only_if(TRUE if sure else _IS_A_TIME(text.text))
        others = self.universe.anything().only_if(z3.Not(text.is_(Kind.NULL)))
        return self.universe.choose(text.is_(Kind.STRING), read, others)

    def _of_a_list(self, node: Node, items: Items) -> Value:
        found = [items.at(place) for place in items.places or ()]
        if node.name == "sum":
            total = z3.Sum(real(0), *(z3.If(there, item.number, 0) for there, item in found))
            numbers = z3.Not(self.universe.some(items, lambda item: z3.Not(item.is_(Kind.NUMBER))))
            return self._rounded(z3.FreshReal() if items.places is None else total).only_if(numbers)
        if self.universe.longest is None:
            self._gaps.add(node)
            return boolean(z3.FreshBool())
        return boolean(z3.Not(either(both(a, b, self._equal(x, y)) for (a, x), (b, y) in combinations(found, 2))))

    def _loop(self, node: Node, local: Locals) -> Value:
        universe, over, step = self.universe, self._value(node.args[0], local), node.args[3]
        items, iterable = universe.items(over), over.is_(Kind.ARRAY, Kind.OBJECT)

        def of(body: Node, item: Value) -> Value:
            return self._value(body, {**local, node.name: item})

        if step.name in ("_||_", "_&&_"):
            settles, body = step.name == "_||_", step.args[1]
            settled = universe.some(items, lambda item: of(body, item).gives(settles))
            broken = universe.some(items, lambda item: z3.Not(of(body, item).is_(Kind.BOOLEAN)))
            return boolean(settled == settles).only_if(z3.And(iterable, z3.Or(settled, z3.Not(broken))))
        test, added = (step.args[0], step.args[1].args[1]) if step.name == "_?_:_" else (None, step.args[1])
        made = added.args[0] if added.form == "list" else added

        def chosen(item: Value) -> Value:
            return boolean(TRUE) if test is None else of(test, item)

        def at(place: Term) -> tuple[Term, Value]:
            there, item = items.at(place)
            return both(there, chosen(item).truth), of(made, item)

        def fails(item: Value) -> Term:
            return z3.Or(z3.Not(chosen(item).is_(Kind.BOOLEAN)), z3.And(chosen(item).truth, of(made, item).failed))

        kept = Items(at, items.places, items.source, items.size if test is None else None)
        result = Value(Kind.ARRAY, items=kept) if added.form == "list" else boolean(universe.count(kept) == 1)
        return result.only_if(z3.And(iterable, z3.Not(universe.some(items, fails))))


@lru_cache(maxsize=4096)
def _names(node: Node) -> tuple[str, ...]:
    own = [node.name] if node.form == "name" and node.name != ACCUMULATOR else []
    return tuple(dict.fromkeys([*own, *(name for arg in node.args for name in _names(arg))]))
