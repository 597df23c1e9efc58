"""Tokens and prices. Money is whole nano-dollars inside, and a decimal string outside."""

from dataclasses import dataclass
from decimal import Decimal
from math import ceil
from typing import NamedTuple, Protocol

from typing_extensions import TypedDict

NANOS = 10**9


def to_nanos(usd: Decimal | str) -> int:
    return int(Decimal(usd) * NANOS)


def to_usd(nanos: int) -> str:
    dollars, rest = divmod(nanos, NANOS)
    return f"{dollars}.{rest:09d}".rstrip("0").rstrip(".")


class TokenCounts(TypedDict):
    """`Tokens`, as it is stored."""

    input: int
    output: int
    cache_read: int
    cache_write: int


class Tokens(NamedTuple):
    """Four token counts that do not overlap: `input` excludes what was read from or written to a cache."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    def plus(self, other: "Tokens") -> "Tokens":
        return Tokens(*map(int.__add__, self, other))


def counts_of(tokens: Tokens) -> TokenCounts:
    return TokenCounts(
        input=tokens.input, output=tokens.output, cache_read=tokens.cache_read, cache_write=tokens.cache_write
    )


class Room(NamedTuple):
    """Where a cap stands before a call, in nano-dollars or in tokens."""

    left: int
    """What is not spent."""
    lost: int
    """What calls of unknown outcome were charged for output above their least limit."""
    reserved: int = 0
    """What the calls under way may still spend."""


class Price(Protocol):
    """What a model's calls cost, in nano-dollars, rounded up."""

    def cost(self, tokens: Tokens) -> int: ...

    def worst(self, input_tokens: int, output_tokens: int) -> int:
        """The most that a call can cost, in whichever buckets its input lands."""


@dataclass(frozen=True, slots=True)
class FlatPrice:
    """USD for a million tokens of each bucket."""

    input: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write: Decimal

    def cost(self, tokens: Tokens) -> int:
        rates = (self.input, self.output, self.cache_read, self.cache_write)
        return ceil(sum(rate * count for rate, count in zip(rates, tokens, strict=True)) * 1000)

    def worst(self, input_tokens: int, output_tokens: int) -> int:
        dearest = max(self.input, self.cache_read, self.cache_write)
        return ceil((dearest * input_tokens + self.output * output_tokens) * 1000)


FREE = FlatPrice(Decimal(0), Decimal(0), Decimal(0), Decimal(0))
