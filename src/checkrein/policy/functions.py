"""What Checkrein adds to CEL: arithmetic on JSON's one kind of number, `sum` and `unique`.

CEL refuses `5 * 1.5`, and makes `90 / 60` one. Here both work, and in decimal, so that a sum of
prices that is exactly at a limit is not found to be over it.
"""

from collections.abc import Callable, Hashable
from decimal import Context, Decimal
from functools import reduce
from typing import Any

_DECIMAL = Context(prec=60)


def number(value: int | float | Decimal) -> int | float:
    """The one form of a number: an int wherever it is whole."""
    if not -(2**63) <= value < 2**63:
        raise ValueError("a number is outside the range of 64 bits")
    whole = int(value)
    return whole if whole == value else float(value)


def _exact(value: float) -> int | Decimal:
    return value if isinstance(value, int) else Decimal(repr(value))


def _in_decimal(operate: Callable[..., Decimal]) -> Callable[[float, float], float]:
    def calculate(left: float, right: float) -> float:
        try:
            return number(operate(_exact(left), _exact(right)))
        except ArithmeticError:
            raise ValueError("a calculation has no result, as when dividing by zero") from None

    return calculate


def total(items: list[float]) -> float:
    return number(reduce(_DECIMAL.add, map(_exact, items), Decimal(0)))


def unique(items: list[Any]) -> bool:
    return len(set(map(_identity, items))) == len(items)


def _identity(value: object) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _identity(item)) for key, item in value.items())
    if isinstance(value, list):
        return ("list", *map(_identity, value))
    # Python holds True equal to 1.
    return isinstance(value, bool), value


ARITHMETIC = {
    "_+_": _in_decimal(_DECIMAL.add),
    "_-_": _in_decimal(_DECIMAL.subtract),
    "_*_": _in_decimal(_DECIMAL.multiply),
    "_/_": _in_decimal(_DECIMAL.divide),
    "_%_": _in_decimal(_DECIMAL.remainder),
}
