"""The page that shows what the models cost: by day, flow, model and role, and against each cap. Also the quotas."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from functools import partial
from typing import Annotated, Literal, NamedTuple

from fastapi import APIRouter, Query, Request, Response

from checkrein.audit.quota_use import quota_use
from checkrein.audit.records import Cost
from checkrein.console.access import Viewer, kernel_of
from checkrein.console.pages.rendering import render
from checkrein.harness import Harness

PERIODS = (7, 30, 90, 365)
COLOURS, ROWS, DATES = 6, 10, 4
"""At most: series in the chart, rows in a table, and dates under the chart."""
OTHERS = "All others"
Measure = Literal["cost", "calls", "tokens"]
router = APIRouter()


@dataclass
class Sum:
    """The total of some model calls."""

    cost: Decimal = Decimal(0)
    calls: int = 0
    tokens: int = 0
    unpriced: int = 0

    @classmethod
    def of(cls, costs: Sequence[Cost]) -> "Sum":
        return cls(
            sum((Decimal(one.cost_usd or 0) for one in costs), Decimal(0)),
            sum(one.calls for one in costs),
            sum(sum(one.tokens) for one in costs),
            sum(one.unpriced_calls for one in costs),
        )


class BarSegment(NamedTuple):
    """One flow's part of a day's bar. `top` and `height` are percentages of the chart's height."""

    series: int
    flow: str
    amount: Decimal
    top: Decimal
    height: Decimal


@router.get("/spend")
async def spend_page(
    request: Request,
    visitor: Viewer,
    days: Annotated[int, Query(ge=1, le=366)] = 30,
    measure: Measure | None = None,
) -> Response:
    harness: Harness = request.app.state.harness
    kernel = kernel_of(request)
    today = kernel.clock.now().date()
    dates = [today - timedelta(days=back) for back in reversed(range(days))]
    costs = partial(harness.costs, actor=visitor.actor, since=dates[0])
    by = {"flow": await costs(by=["day", "flow"]), "model": await costs(by=["model", "role"])}
    # Only a team has roles, and the other flows' spend would dwarf them.
    by["role"] = [one for one in by["model"] if one.role]
    by["tenant"] = [] if visitor.actor.tenant else await costs(by=["tenant"])
    by_day, total = _split(by["flow"], "day"), Sum.of(by["flow"])
    # Where every model is free, a chart of money would be blank.
    shown = measure or ("cost" if total.cost else "calls")
    daily = [(day, Sum.of(by_day[str(day)])) for day in dates]
    flows = [name for name, _ in _ranked(by["flow"], "flow", shown, COLOURS)]
    scale = _scale(max(Decimal(getattr(one, shown)) for _, one in daily), whole=shown != "cost")
    return render(
        request,
        visitor,
        "spend.html",
        days=days,
        periods=PERIODS,
        measure=shown,
        chosen=measure,
        total=total,
        today=daily[-1][1],
        daily=daily,
        flows=flows,
        scale=scale,
        bars=[(day, _stack(by_day[str(day)], flows, shown, scale[-1])) for day in dates],
        labelled=_labelled(dates),
        tables={
            group: _ranked(rows, group, shown, ROWS)
            for group, rows in by.items()
            if any(getattr(one, group) for one in rows)
        },
        caps=await harness.caps(actor=visitor.actor),
        quotas=await kernel.read(quota_use, kernel, visitor.actor.tenant),
    )


def _split(costs: Sequence[Cost], group: str) -> dict[str, list[Cost]]:
    found = defaultdict(list)
    for one in costs:
        found[getattr(one, group) or f"No {group}"].append(one)
    return found


def _ranked(costs: Sequence[Cost], group: str, measure: Measure, most: int) -> list[tuple[str, Sum]]:
    """The largest first. Past `most`, the smallest share the last row."""
    parts = sorted(_split(costs, group).items(), key=lambda part: -getattr(Sum.of(part[1]), measure))
    if len(parts) > most:
        parts[most - 1 :] = [(OTHERS, [one for _, rest in parts[most - 1 :] for one in rest])]
    return [(name, Sum.of(part)) for name, part in parts]


def _scale(highest: Decimal, *, whole: bool) -> list[Decimal]:
    """Round marks from zero, of which the last is at least `highest`."""
    rough = max(highest / 4, Decimal(1)) if whole or not highest else highest / 4
    step = next(step for digit in (1, 2, 5, 10) if (step := Decimal(digit).scaleb(rough.adjusted())) >= rough)
    return [step * mark for mark in range(5) if mark < 2 or step * (mark - 1) < highest]


def _stack(costs: Sequence[Cost], flows: list[str], measure: Measure, full: Decimal) -> list[BarSegment]:
    pieces, reached = [], Decimal(0)
    for series, flow in enumerate(flows, 1):
        own = [one for one in costs if (one.flow if one.flow in flows else OTHERS) == flow]
        if amount := getattr(Sum.of(own), measure):
            reached += amount
            pieces.append(BarSegment(series, flow, amount, 100 - reached / full * 100, amount / full * 100))
    return pieces


def _labelled(dates: list[date]) -> list[date]:
    """Evenly spaced back from today, and few enough for a phone."""
    return dates[:: -max((len(dates) - 1) // (DATES - 1), 1)][:DATES]
