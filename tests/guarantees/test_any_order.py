"""The guarantees hold under any configuration, in any order of runs, answers, switches and faults.

These are a few of the histories that `make faults` plays by the thousand.
"""

import logging
from collections import Counter
from random import Random

import pytest

from checkrein.kernel import budget

from support.databases import empty
from support.simulation.history import History
from support.simulation.settings import Settings


def play(seeds, tmp_path, database=None):
    """What went wrong by seed, and what the histories met."""
    wrongs, met = {}, Counter()
    for seed in seeds:
        (root := tmp_path / str(seed)).mkdir()
        history = History(seed, root, database and empty(database) and database)
        if found := history.play():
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
        return flow in settings.flows and all(settings.priced.values()) and min([999, *settings.caps.values()]) > 100

    flows = ["support"] if database else ["triage", "rebate", "support", "chat", "guard", "crew"]
    seeds = {seed for flow in flows for seed in seeds_where(lambda drawn, flow=flow: roomy(drawn, flow), 1)}
    wrongs, met = play(sorted({*seeds, *range(2 if database else 6)}), tmp_path, database)
    assert wrongs == {}
    # How the few histories on PostgreSQL end depends on how threads interleave.
    wanted = {"model"} if database else {"death", "cancellation", "store", "model", "mail", "done"}
    assert {name.split()[0] for name in met} >= wanted


@pytest.mark.databases("sqlite")
def test_the_ledger_notices_a_cap_that_a_model_of_unknown_price_passes(tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "is_capped", lambda *_: False)
    seeds = seeds_where(
        lambda drawn: drawn.flows == ["triage"] and not drawn.priced["main"] and (None, "usd_per_day") in drawn.caps, 1
    )
    [found] = play(seeds, tmp_path)[0].values()
    assert "has no price" in found[0]
