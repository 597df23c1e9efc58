"""The guarantees hold under any configuration, in any order of runs, answers, switches and faults.

These are a few of the histories that `make faults` plays by the thousand. Here they run in lockstep, so each takes the
same course every time.
"""

import asyncio
import logging
from collections import Counter
from random import Random
from types import SimpleNamespace

import pytest

from checkrein.kernel import budget

from support.databases import empty
from support.simulation.history import History
from support.simulation.ledger import Order
from support.simulation.process import Process
from support.simulation.settings import Settings


def play(seeds, tmp_path, database=None):
    """What went wrong by seed, and what the histories met."""
    wrongs, met = {}, Counter()
    for seed in seeds:
        (root := tmp_path / str(seed)).mkdir()
        history = History(seed, root, database and empty(database) and database)
        if found := history.play(lockstep=True):
            wrongs[seed] = found
        met += history.met
    return wrongs, met


def seeds_where(wanted, count):
    return [seed for seed in range(5000) if wanted(Settings.draw(Random(seed)))][:count]


@pytest.fixture(autouse=True)
def _quiet(caplog):
    """Tasks that a death ends are never awaited."""
    caplog.set_level(logging.CRITICAL, "asyncio")


def test_the_guarantees_hold_in_every_history(tmp_path, database):
    def roomy(settings, flow):
        # On PostgreSQL one history must meet most of it, so no other flow takes steps from the agent.
        drawn = settings.flows == [flow] if database else flow in settings.flows
        return drawn and all(settings.priced.values()) and min([999, *settings.caps.values()]) > 100

    flows = ["support"] if database else ["triage", "rebate", "support", "chat", "guard", "crew"]
    seeds = {seed for flow in flows for seed in seeds_where(lambda drawn, flow=flow: roomy(drawn, flow), 1)}
    wrongs, met = play(sorted({*seeds, *range(2 if database else 6)}), tmp_path, database)
    assert wrongs == {}
    assert {name.split()[0] for name in met} >= {"death", "cancellation", "store", "model", "mail", "done"}


@pytest.mark.databases("sqlite")
def test_in_lockstep_a_seed_fixes_the_whole_history(tmp_path):
    [seed] = seeds_where(lambda drawn: drawn.flows == ["triage"] and drawn.flaky and not drawn.caps, 1)
    (tmp_path / "again").mkdir()
    first, again = (play([seed], folder)[1] for folder in (tmp_path, tmp_path / "again"))
    assert (first, first["faults"] > 10) == (again, True)


@pytest.mark.databases("sqlite")
async def test_a_person_settles_an_undo_that_died_and_shows_no_arguments(tmp_path):
    [seed] = seeds_where(lambda drawn: drawn == Settings(["rebate"], [None], {"main": True}, 0, {}, None), 1)
    history, order = History(seed, tmp_path), Order(0, "rebate", None, 10)
    history.loop, history.process = asyncio.get_running_loop(), Process(history)
    history.luck = SimpleNamespace(random=lambda: 0, choice=lambda among: among[0])
    history.ledger.orders.append(order)
    for _ in ("suggest", "accept"):
        await history.step([history.deliver(order)])
    await history.step([history.undo(order)], ("death", 3))
    await history.step([history.resume(order)])
    [approval] = history.waiting
    assert (approval.args, approval.unknown_outcome, "undo of rebate" in order.effects) == (None, True, True)
    await history.step([history.answer(approval, "bo", None, True)])
    assert (history.met["undone"], history.ledger.wrongs) == (1, [])
    await history.harness.close()


@pytest.mark.databases("sqlite")
def test_the_ledger_notices_a_cap_that_a_model_of_unknown_price_passes(tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "is_capped", lambda *_: False)
    seeds = seeds_where(
        lambda drawn: drawn.flows == ["triage"] and not drawn.priced["main"] and (None, "usd_per_day") in drawn.caps, 1
    )
    [found] = play(seeds, tmp_path)[0].values()
    assert "has no price" in found[0]
