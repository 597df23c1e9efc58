"""List prices and context windows, from the data that ships inside genai-prices."""

from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from math import ceil
from typing import TYPE_CHECKING

from checkrein.core.errors import needs_extra
from checkrein.core.money import FREE, NANOS, FlatPrice, Price, Tokens
from checkrein.models.hosted.endpoints import Endpoint

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, TieredPrices


def listed_price(endpoint: Endpoint) -> Price | None:
    """The price of whoever is really at the address: a model's name alone does not say who bills."""
    if endpoint.family == "ollama":
        # Ollama passes a cloud model on to its paid service.
        return FREE if endpoint.on_loopback and not endpoint.model.endswith(("-cloud", ":cloud")) else None
    with needs_extra(endpoint.extra):
        model = _listing(endpoint.model, None if endpoint.url else endpoint.family, endpoint.url)
    if model is None:
        return None
    by_token = all(None not in (sheet.input_mtok, sheet.output_mtok) for sheet in _sheets(model))
    return ListPrice(model) if by_token else None


def listed_window(endpoint: Endpoint) -> int | None:
    """Unlike its price, a model's window is the same behind a gateway."""
    with needs_extra(endpoint.extra):
        model = _listing(endpoint.model, None, endpoint.url) if endpoint.url else None
        model = model or _listing(endpoint.model, endpoint.family, None)
    return model.context_window if model else None


def _listing(model: str, provider: str | None, url: str | None) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model, None, provider, url)[1]
    except LookupError:
        return None


@dataclass(frozen=True, slots=True)
class ListPrice:
    """A model's price according to genai-prices."""

    model: "ModelInfo"

    def cost(self, tokens: Tokens) -> int:
        sheet = self.model.get_prices(datetime.now(UTC))
        size = tokens.input + tokens.cache_read + tokens.cache_write
        return FlatPrice(*(rates[-1] for rates in _buckets(sheet, size))).cost(tokens) + _fee(sheet)

    def worst(self, input_tokens: int, output_tokens: int) -> int:
        return max(
            FlatPrice(*map(max, _buckets(sheet, input_tokens))).worst(input_tokens, output_tokens) + _fee(sheet)
            for sheet in _sheets(self.model)
        )


def _sheets(model: "ModelInfo") -> "list[ModelPrice]":
    """Every set of prices that may hold when a call is settled: some change by date, or by hour."""
    from genai_prices.types import StartDateConstraint

    if not isinstance(model.prices, list):
        return [model.prices]
    sheets: list[ModelPrice] = []
    for entry in model.prices:
        if isinstance(entry.constraint, StartDateConstraint) and entry.constraint.active(datetime.now(UTC)):
            sheets.clear()
        sheets.append(entry.prices)
    return sheets


def _buckets(sheet: "ModelPrice", size: int) -> list[list[Decimal]]:
    """For each bucket, the rates of the tiers that an input of this size reaches, in order."""
    fresh = _rates(sheet.input_mtok, size)
    # Reasoning has no bucket of its own, so where it has its own rate all output pays the higher one.
    output = max(_rates(sheet.output_mtok, size), _rates(sheet.output_reasoning_mtok, size))
    read, written = _rates(sheet.cache_read_mtok, size), _rates(sheet.cache_write_mtok, size)
    return [fresh, output, read or fresh, written or fresh]


def _rates(price: "Decimal | TieredPrices | None", size: int) -> list[Decimal]:
    if price is None:
        return []
    if isinstance(price, Decimal):
        return [price]
    return [price.base, *(tier.price for tier in price.tiers if size > tier.start)]


def _fee(sheet: "ModelPrice") -> int:
    return ceil(max(_rates(sheet.requests_kcount, 0), default=Decimal(0)) * NANOS / 1000)
