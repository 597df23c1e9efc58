"""JSON values whose parts are the solver's terms, and statements about all the items of a list."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from fractions import Fraction
from typing import Any

import z3

Term = Any
LARGEST = 2**53
MOST_INSTANCES = 1500
_ROUNDS = 3
_JSON = z3.DeclareSort("Json")
_KIND, _SIZE = (z3.Function(name, _JSON, z3.IntSort()) for name in ("kind", "size"))
_TRUTH = z3.Function("truth", _JSON, z3.BoolSort())
_NUMBER = z3.Function("number", _JSON, z3.RealSort())
_TEXT = z3.Function("text", _JSON, z3.StringSort())
_FIELD = z3.Function("field", _JSON, z3.StringSort(), _JSON)
_ITEM = z3.Function("item", _JSON, z3.IntSort(), _JSON)
TRUE, FALSE = z3.BoolVal(True), z3.BoolVal(False)
_ZERO, _NO_TEXT = z3.RealVal(0), z3.StringVal("")


class Kind(IntEnum):
    """What a value is. A field that is absent is an error, as reading it is."""

    ERROR = 0
    NULL = 1
    BOOLEAN = 2
    NUMBER = 3
    STRING = 4
    ARRAY = 5
    OBJECT = 6
    TIMESTAMP = 7
    DURATION = 8
    OTHER = 9
    """Bytes, a type, or a number such as NaN that has no place among the others."""


@dataclass(eq=False)
class Value:
    """A value of any kind. Only the part that belongs to its kind means anything."""

    kind: Term
    truth: Term = field(default_factory=lambda: FALSE)
    number: Term = field(default_factory=lambda: _ZERO)
    """Of a timestamp or a duration, its seconds."""
    text: Term = field(default_factory=lambda: _NO_TEXT)
    node: "Stored | None" = None
    """Where a list or an object that was given has its parts."""
    items: "Items | None" = None
    """Of a list that a condition builds."""
    exact: Term = None
    """Of a calculated number, what it was before rounding."""

    def is_(self, *kinds: Kind) -> Term:
        if isinstance(self.kind, int):
            return TRUE if self.kind in kinds else FALSE
        return either(self.kind == int(kind) for kind in kinds)

    @property
    def failed(self) -> Term:
        return self.is_(Kind.ERROR)

    def gives(self, truth: bool) -> Term:
        return both(self.is_(Kind.BOOLEAN), self.truth if truth else z3.Not(self.truth))

    def only_if(self, condition: Term) -> "Value":
        """Otherwise it is an error."""
        return self if z3.is_true(condition) else replace(self, kind=z3.If(condition, _term(self.kind), 0))


class Stored:
    """One place in the values that a ruling is given, with those of its parts that were asked for."""

    def __init__(self, term: Term, last: Kind) -> None:
        self.term, self.size, self.last = term, _SIZE(term), last
        self.value = Value(_KIND(term), _TRUTH(term), _NUMBER(term), _TEXT(term), self)
        self.fields: dict[object, tuple[Term, Stored]] = {}
        self.items: dict[object, tuple[Term, Stored]] = {}
        self.format: str | None = None


@dataclass(eq=False)
class Items:
    """A list, as a function from a place to the item there and whether there is one."""

    at: Callable[[Any], tuple[Term, Value]]
    places: range | None
    """None where it can be of any length."""
    source: Stored | None = None
    size: Term = None
    """None until it has been counted."""


def both(*terms: Term) -> Term:
    kept = [term for term in terms if not term.eq(TRUE)]
    return (
        FALSE if any(term.eq(FALSE) for term in kept) else kept[0] if len(kept) == 1 else z3.And(kept) if kept else TRUE
    )


def either(terms: Iterable[Term]) -> Term:
    kept = [term for term in terms if not term.eq(FALSE)]
    return (
        TRUE if any(term.eq(TRUE) for term in kept) else kept[0] if len(kept) == 1 else z3.Or(kept) if kept else FALSE
    )


def boolean(truth: Term) -> Value:
    return Value(Kind.BOOLEAN, truth)


def real(number: object) -> Term:
    """A float stands for the decimal that it is written as, as it does in a rule's arithmetic."""
    return z3.RealVal(str(Fraction(str(number))))


def string(text: str) -> Term:
    """The solver reads escapes in a literal, so nothing is left for it to misread."""
    return z3.StringVal("".join(c if c.isascii() and c.isalnum() else f"\\u{{{ord(c):x}}}" for c in text))


def literal(value: object) -> Value | None:
    """None for what is no scalar, or is beyond the solver's numbers and characters."""
    if value is None or isinstance(value, bool):
        return Value(Kind.NULL) if value is None else boolean(z3.BoolVal(value))
    if isinstance(value, int | float) and abs(value) <= LARGEST:
        return Value(Kind.NUMBER, number=real(value))
    if isinstance(value, str) and all("\0" < c < "\U0002f000" for c in value):
        return Value(Kind.STRING, text=string(value))
    return None


def _term(kind: Term) -> Term:
    return z3.IntVal(int(kind)) if isinstance(kind, int) else kind


class Universe:
    """The values of one question to the solver, and the facts that hold of them.

    With no `longest`, every fact is true of all real values, so what the solver cannot satisfy is impossible. With
    one, only that many items of a list differ. That serves to find examples, and never to prove.
    """

    def __init__(self, longest: int | None) -> None:
        self.longest = longest
        self.facts: list[Term] = []
        self.stored: list[Stored] = []
        self._laws: list[tuple[Stored, Callable[[Term], Term]]] = []

    def given(self, term: Term = None, last: Kind = Kind.OBJECT) -> Stored:
        self.stored.append(node := Stored(z3.FreshConst(_JSON) if term is None else term, last))
        kind, number = node.value.kind, node.value.number
        self.facts += kind >= 0, kind <= int(last), node.size >= 0, number <= LARGEST, number >= -LARGEST
        return node

    def anything(self) -> Value:
        """Stands for a result about which nothing is known. It may be an error."""
        return self.given(last=Kind.OTHER).value

    def node(self, value: Value) -> Stored:
        value.node = value.node or self.given(last=Kind.OTHER)
        return value.node

    def field(self, owner: Value, key: str | Term) -> Value:
        node, known = self.node(owner), key if isinstance(key, str) else key.get_id()
        if known not in node.fields:
            name = string(key) if isinstance(key, str) else key
            node.fields[known] = name, self.given(_FIELD(node.term, name), node.last)
        return node.fields[known][1].value

    def item(self, node: Stored, place: int | Term) -> Value:
        if (known := place if isinstance(place, int) else (place.get_id(),)) not in node.items:
            node.items[known] = place, (item := self.given(_ITEM(node.term, place), node.last))
            self.facts.append(z3.Not(item.value.failed))
        return node.items[known][1].value

    def items(self, value: Value) -> Items:
        """Those of an object are its keys."""
        if value.items:
            return value.items
        node, places = self.node(value), None if self.longest is None else range(self.longest)
        return Items(lambda at: (z3.And(at >= 0, at < node.size), self.item(node, at)), places, node, node.size)

    def choose(self, condition: Term, first: Value, second: Value) -> Value:
        if condition.eq(TRUE) or condition.eq(FALSE):
            return first if condition.eq(TRUE) else second
        pairs = ((getattr(first, part), getattr(second, part)) for part in ("truth", "number", "text"))
        truth, number, text = (one if one.eq(other) else z3.If(condition, one, other) for one, other in pairs)
        # What it holds as a list or an object is not followed, and so may be anything.
        return Value(z3.If(condition, _term(first.kind), _term(second.kind)), truth, number, text)

    def every(self, items: Items, test: Callable[[Value], Term]) -> Term:
        """If it is true, every item passes. Nothing follows from its being false."""

        def passes(place: Term) -> Term:
            there, item = items.at(place)
            return z3.Implies(there, test(item))

        if items.places is not None:
            return both(*map(passes, items.places))
        assert items.source is not None
        holds = z3.FreshBool()
        self._laws.append((items.source, lambda place: z3.Implies(holds, passes(place))))
        return holds

    def some(self, items: Items, test: Callable[[Value], Term]) -> Term:
        """Whether an item passes. In a list of any length, one place stands for the item that does."""
        found = z3.Not(self.every(items, lambda item: z3.Not(test(item))))
        if items.places is None:
            there, item = items.at(z3.FreshInt())
            self.facts.append(z3.Implies(found, z3.And(there, test(item))))
        return found

    def count(self, items: Items) -> Term:
        if items.size is None and items.places is not None:
            items.size = z3.Sum(0, *(z3.If(items.at(place)[0], 1, 0) for place in items.places)) + z3.IntVal(0)
        elif items.size is None:
            assert items.source is not None
            items.size = size = z3.FreshInt()
            self.facts += size >= 0, size <= items.source.size, (size > 0) == self.some(items, lambda _: TRUE)
        return items.size

    def complete(self) -> list[Term]:
        """The facts, with each law about a list applied to the places that were looked at. Fewer only prove less."""
        applied: set[tuple[int, object]] = set()
        for _ in range(_ROUNDS):
            due = [
                (number, known, law, place)
                for number, (source, law) in enumerate(self._laws)
                for known, (place, _) in source.items.items()
                if (number, known) not in applied
            ]
            for number, known, law, place in due[: max(MOST_INSTANCES - len(applied), 0)]:
                applied.add((number, known))
                self.facts.append(law(place))
        return self.facts
