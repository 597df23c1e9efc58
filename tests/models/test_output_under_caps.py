"""An ample output limit must not use up the room that calls had when every limit was 1,024, as in release 0.1."""

import asyncio
from decimal import Decimal
from math import ceil

import pytest

from checkrein.core.money import to_nanos, to_usd
from checkrein.testing import Clock

from support.projects import ANA
from support.providers import Answer, Failure
from support.served import PRICE, output_limit, run, served

LOST, DONE = Failure(504, "The gateway timed out."), Answer("Done.")
AS_IN_0_1 = "max_output_tokens = 1024"


async def attempt(project, replies, *, usd=None, limit=""):
    """The result, the receipts and the limits of a run whose fallback costs three times as much."""
    cap = f'limits = {{ usd = "{to_usd(usd)}" }}' if usd else ""
    with served(project, "anthropic", *replies, model=f'{PRICE}\n{limit}\nfallback = "spare"', flow=cap) as server:
        spare = f'use = "{server.use}"\nbase_url = "{server.url}"\nprice = {{ input = 9, output = 45 }}\n{limit}'
        project.config.write_text(f"{project.config.read_text()}\n[models.spare]\n{spare}\n")
        async with project.open(clock=Clock()) as harness:
            result = await harness.run("support", "Help Ana.", actor=ANA)
            return result, await harness.receipts(result.run), list(map(output_limit, server.requests))


async def least_cap_in_0_1(project, replies):
    """0.1 sent a call if its worst case, with 1,024 tokens of output, fitted beside what was spent."""
    _, receipts, limits = await attempt(project, replies, limit=AS_IN_0_1)
    assert set(limits) == {1024}
    spent = needed = 0
    for receipt in receipts:
        if receipt["kind"] == "asked":
            needed = max(needed, spent + to_nanos(receipt["reserved_usd"]))
        spent += to_nanos(receipt["cost_usd"]) if receipt["kind"] == "answered" else 0
    return needed


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize("losses", [1, 5])
async def test_every_retry_and_fallback_fits_the_least_cap_that_it_did(project, losses):
    replies = [*[LOST] * losses, DONE]
    needed = await least_cap_in_0_1(project, replies)
    assert (await attempt(project, replies, usd=needed))[0].status == "done"
    assert (await attempt(project, replies, usd=needed - 1))[0].cause == "usd"


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize("losses", [[2] * 8, [5, 0, 3]], ids=str)
async def test_a_run_that_needed_three_quarters_of_a_cap_still_ends_however_many_calls_are_lost(project, losses):
    steps = [*(Answer(calls=[("lookup", {"order": n})]) for n in range(len(losses) - 1)), DONE]
    replies = [reply for count, step in zip(losses, steps, strict=True) for reply in (*[LOST] * count, step)]
    cap = ceil(await least_cap_in_0_1(project, replies) * Decimal(4) / 3)
    result, _, limits = await attempt(project, replies, usd=cap)
    assert (result.status, len(limits), limits[0] > 4000) == ("done", len(replies), True)
    assert to_nanos(result.cost_usd) <= cap


@pytest.mark.parametrize("at_once", [False, True])
async def test_an_outage_over_many_runs_takes_at_most_a_quarter_more_of_a_shared_cap(project, at_once):
    slow = Failure(504, "The gateway timed out.", delay=0.2 * at_once)
    with served(project, "anthropic", model=PRICE, more="[budget]\nusd_per_day = 1", default=slow) as server:
        async with project.open(clock=Clock()) as harness:
            runs = (harness.run("support", "Help Ana.", actor=ANA) for _ in range(10))
            results = await asyncio.gather(*runs) if at_once else [await one for one in runs]
    limits = list(map(output_limit, server.requests))
    assert ({result.cause for result in results}, len(limits), max(limits)) == ({"unavailable"}, 30, 16_000)
    assert sum(limit - 1024 for limit in limits) * 15 <= 250_000
    assert (await asyncio.to_thread(project.cli, "audit", "verify")).code == 0


async def test_an_answer_that_was_cut_off_lets_the_next_take_all_that_is_left(project):
    cut = Answer("So", stop="cut_off")
    with served(project, "anthropic", cut, DONE, model=PRICE, flow="limits = { usd = 0.07 }") as server:
        assert (await run(project)).status == "done"
    first, second = map(output_limit, server.requests)
    assert (first, second > 4000) == (1024, True)


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize(("cap", "folds"), [("", False), ("limits = { usd = 100 }", True)])
async def test_under_a_cap_the_history_is_folded_at_the_usual_window_though_a_larger_is_listed(project, cap, folds):
    code = "@tool(read_only=True)\ndef story(part: int) -> str:\n    return str(part) * 100_000\n"
    replies = [*(Answer(calls=[("story", {"part": part})]) for part in range(5)), DONE]
    flow = f"result_chars = 100000\n{cap}"
    with served(project, "anthropic", *replies, model=PRICE, tools=["story"], code=code, flow=flow) as server:
        assert (await run(project)).status == "done"
    assert ("Folded away" in str(server.requests[-1].body)) == folds
