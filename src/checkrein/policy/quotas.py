"""What a proposal asks of a quota, and whether the total then fires it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import ROUND_UP, Decimal
from typing import Any, NamedTuple

from checkrein.config import Quota
from checkrein.core.clock import format_duration
from checkrein.core.events import Observed
from checkrein.core.values import canonical
from checkrein.policy.cel import Batch, Condition, Unevaluated
from checkrein.policy.static_types import Shape

LARGEST = 10**12
_MILLIONTH = Decimal("0.000001")
_KEYS = ("string", "number", "boolean", "array")


class Demand(NamedTuple):
    """An amount that a proposal would add to one of a quota's totals."""

    quota: Quota
    per: str
    amount: Decimal


class Variants(list[Mapping[str, Any]]):
    """One thing that has several values in some places, with the first of each, then the second, and so on."""

    def __init__(self, variants: Iterable[Mapping[str, Any]], counts: Iterable[tuple[tuple[str, ...], int]]) -> None:
        """`counts` says how many values there are at each such path."""
        super().__init__(variants)
        self._counts = dict(counts)

    def seen_through(self, paths: Iterable[tuple[str, ...]]) -> list[Mapping[str, Any]]:
        """One for each value at these paths, so that what is repeated elsewhere does not multiply an amount."""
        counts = (n for path in paths for at, n in self._counts.items() if at[: len(path)] == path[: len(at)])
        return self[: max(counts, default=1)]


def expressions_of(quota: Quota) -> tuple[Condition, Condition]:
    return Condition(quota.amount, gives=("number",)), Condition(quota.per or '""', gives=_KEYS)


def format_amount(amount: Decimal) -> str:
    return f"{amount.normalize():f}"


def reason_of(quota: Quota) -> str:
    """The total is left out, since other people's runs are part of it."""
    allows = f"{format_amount(quota.limit)} in {format_duration(quota.window)}"
    return quota.reason or f'This would exceed the quota "{quota.id}", which allows {allows}.'


class Meter:
    """One quota, prepared for one target."""

    def __init__(
        self, quota: Quota, expressions: tuple[Condition, Condition], variables: Mapping[str, Shape], each: str | None
    ) -> None:
        self.quota, self._batch = quota, Batch(expressions, variables)
        self.paths = {path for expression in expressions for path in expression.paths}
        self._each = each if any(path[0] == each for path in self.paths) else None

    def is_large(self, values: Mapping[str, Any], limit: int) -> bool:
        return self._batch.calls_a_plugin or self._batch.size(values, limit) >= limit

    def demands(self, values: Mapping[str, Any]) -> list[Demand]:
        """If it reads a list that is ruled on item by item, each item counts. Raises Unevaluated."""
        amounts = defaultdict[str, Decimal](Decimal)
        items = values[self._each] if self._each else ()
        items = items.seen_through(self.paths) if isinstance(items, Variants) else items
        for one in [{**values, self._each: item} for item in items] if self._each else [values]:
            amount, per = self._batch.compute(one)
            amounts[_key(per)] += _amount(amount)
        return [Demand(self.quota, per, amount) for per, amount in amounts.items()]

    def outcome(self, observed: Observed) -> bool | str | None:
        """Whether it fires, or why its amount could not be read. None if it was not measured."""
        if failure := observed.failed_quotas.get(self.quota.id):
            return failure
        totals = [one for one in observed.quotas if one["quota"] == self.quota.id]
        over = any(Decimal(one["total"]) > self.quota.limit and one["amount"] != "0" for one in totals)
        return over if totals else None


def _amount(value: object) -> Decimal:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise Unevaluated("its amount is not a number")
    if not 0 <= value <= LARGEST:
        raise Unevaluated("its amount is negative" if value < 0 else f"its amount is not within {LARGEST:,}")
    return Decimal(repr(value)).quantize(_MILLIONTH, ROUND_UP)


def _key(value: object) -> str:
    """7 and "7" are one key, or a total could be split in two."""
    if isinstance(value, list):
        return canonical([_key(part) for part in value])
    if not isinstance(value, str | int | float):
        raise Unevaluated("its `per` is not text, a number or a list of those")
    return str(value)
