"""No race, crash or second process passes a quota. Only a person can, and only up to the total that they saw."""

import asyncio
import json
import subprocess
import sys
from collections import Counter
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checkrein import Actor, Config, Harness
from checkrein.core.events import Intended
from checkrein.harness import project_of
from checkrein.journal import quotas
from checkrein.testing import Clock

from support.agents import calls, effects, final
from support.projects import ANA, BO, ROOT
from support.rigs import statuses
from support.worlds import ANAS, QUOTA, REJECTING, World, pay


def paid(project):
    return sum(amount for what, _, amount in effects(project) if what == "pay")


def test_runs_that_race_fill_it_and_never_pass_it(project):
    world = World(project, REJECTING)
    world.model.__init__(calls(pay(30)), final())

    async def race():
        with world.opened() as one, world.opened() as other:
            runs = [harness.run("support", "Pay.", input=ANAS, actor=ANA) for harness in (one, other) * 15]
            return await asyncio.gather(*runs)

    assert sorted(statuses(result)[0] for result in asyncio.run(race())) == ["done"] * 16 + ["rejected"] * 14
    assert paid(project) == 480
    assert world.do("audit_verify").ok


def test_the_limit_itself_is_allowed_and_sums_are_decimal(project):
    world = World(project, REJECTING)
    assert statuses(world.play(pay(499.7), pay(0.1), pay(0.2), pay(0.01))) == ["done"] * 3 + ["rejected"]


def test_each_key_and_each_tenant_has_its_own_total(project):
    world = World(project, REJECTING)
    world.play(pay(500))
    assert statuses(world.play(pay(1), actor=BO)) == ["rejected"]
    assert statuses(world.play(pay(500), input={"customer": "bo"})) == ["done"]
    assert statuses(world.play(pay(500), actor=Actor("ana", "other"))) == ["done"]


def test_the_window_slides(project):
    world = World(project, REJECTING)
    for wait, amount, status in [
        ("0s", 300, "done"),
        ("20h", 200, "done"),
        ("14399999ms", 1, "rejected"),
        ("1ms", 301, "rejected"),
        ("0s", 300, "done"),
    ]:
        world.clock.advance(wait)
        assert statuses(world.play(pay(amount))) == [status]


def test_a_yes_holds_only_up_to_the_total_that_was_shown(project):
    world = World(project, QUOTA)
    world.play(pay(400))
    held = world.play(pay(200))
    assert [(one["amount"], one["total"]) for one in world.waiting().quotas] == [("200", "600")]
    world.do("approve", *held.approvals, actor=BO)
    world.play(pay(50))
    again = world.do("resume", held.run)
    assert (again.status, paid(project)) == ("waiting", 450)
    assert world.waiting().quotas[0]["total"] == "650"
    assert world.do("approve", *again.approvals, actor=BO, resume=True).status == "done"
    assert paid(project) == 650


def test_two_approvals_of_the_same_room_are_not_both_used(project):
    world = World(project, QUOTA)
    world.play(pay(400))
    held = [world.play(pay(200)) for _ in range(2)]
    for one in held:
        world.do("approve", *one.approvals, actor=BO)

    async def race():
        with world.opened() as harness:
            return await asyncio.gather(*(harness.resume(one.run, actor=ANA) for one in held))

    assert sorted(result.status for result in asyncio.run(race())) == ["done", "waiting"]
    assert paid(project) == 600


def test_a_yes_for_another_reason_does_not_pass_it(project):
    world = World(project, QUOTA + "[tools.pay]\nconfirm = true")
    first, second = world.play(pay(300)), world.play(pay(300))
    world.do("approve", *first.approvals, resume=True)
    assert (world.do("approve", *second.approvals, resume=True).status, paid(project)) == ("waiting", 300)


@pytest.mark.parametrize(("edited", "status"), [(550, "done"), (601, "waiting")])
def test_an_edit_is_covered_only_downwards(project, edited, status):
    world = World(project, QUOTA)
    edit = {"order": 7, "amount": edited}
    assert world.do("approve", *world.play(pay(600)).approvals, actor=BO, edit=edit, resume=True).status == status


@pytest.mark.parametrize("proposed", [pay(-400), pay(1e13)])
def test_an_amount_that_is_negative_or_too_large_fires_it(project, proposed):
    assert statuses(World(project, REJECTING).play(proposed, pay(501))) == ["rejected", "rejected"]


@pytest.mark.parametrize("given", [{}, {"customer": None}, {"customer": {"id": 1}}])
def test_a_key_that_cannot_be_read_fires_it(project, given):
    assert statuses(World(project, REJECTING).play(pay(1), input=given)) == ["rejected"]


def test_a_call_that_surely_failed_gives_its_amount_back_at_once(project):
    world = World(project, REJECTING)
    assert statuses(world.play(pay(500, how="fail"), pay(500), pay(1))) == ["failed", "done", "rejected"]
    assert world.do("audit_verify").ok


def test_a_call_that_timed_out_keeps_its_amount(project):
    world = World(project, REJECTING + '[tools.pay]\ntimeout = "50ms"')
    assert statuses(world.play(pay(500, how="hang"), pay(1))) == ["unknown", "rejected"]


def test_an_act_that_raises_a_timeout_keeps_its_amount(tmp_path):
    def act(request):
        raise TimeoutError("no reply from the bank")

    said = json.dumps({"risk": "low", "confidence": 1, "recommended_action": "auto_approve", "reason": "Fine."})
    ask = {"model": "main", "instructions": "Decide.", "input": {"type": "object"}, "floor": "auto_approve", "act": act}
    once = {"id": "once", "on": "ask", "limit": 1, "window": "1d", "then": "reject"}
    models = {"main": {"use": lambda _: said}}
    harness = Harness(Config(root=tmp_path, models=models, decisions={"ask": ask}, quotas=[once]))
    try:
        assert [harness.decide_sync("ask", {}, actor=ANA).status for _ in range(2)] == ["failed", "rejected"]
        assert harness.audit_verify_sync().ok
    finally:
        harness.close_sync()


def test_an_undo_gives_it_back(project):
    world = World(project, REJECTING)
    assert world.do("undo", world.play(pay(500)).run).status == "undone"
    assert statuses(world.play(pay(500), pay(1))) == ["done", "rejected"]


def crash(world, amount):
    with pytest.raises(asyncio.CancelledError):
        world.play(pay(amount, how="crash"))
    world.project.write("tools.py", (world.project.root / "tools.py").read_text().replace('"crash"', '"never"'))
    return world.do("runs")[0].run


@pytest.mark.parametrize("happened", [True, False])
def test_a_crash_keeps_the_amount_and_a_repeat_counts_once(project, happened):
    world = World(project, REJECTING)
    crashed = crash(world, 300)
    assert statuses(world.play(pay(201))) == ["rejected"]
    asked = world.do("resume", crashed)
    assert statuses(world.do("approve", *asked.approvals, happened=happened, resume=True)) == ["done"]
    assert statuses(world.play(pay(200), pay(1))) == ["done", "rejected"]


def test_an_idempotent_repeat_counts_once(project):
    world = World(project, REJECTING + "[tools.pay]\nidempotent = true")
    assert statuses(world.do("resume", crash(world, 300))) == ["done"]
    assert statuses(world.play(pay(200), pay(1))) == ["done", "rejected"]


def test_any_window_sums_exactly_what_lies_in_it(project):
    spans = st.sampled_from([1, 999, 1000, 59_999, 3_600_000, 86_400_000, 40 * 86_400_000]).flatmap(
        lambda span: st.integers(0, 2 * span)
    )
    start, accounts = Clock().now(), iter(range(10**6))

    def at(millis):
        (clock := Clock(start)).advance(f"{millis // 1000}s")
        clock.advance(f"{millis % 1000}ms")
        return clock.stamp()

    with World(project, QUOTA).opened() as harness:
        kernel = project_of(harness).kernel

        async def add(uses):
            async with kernel.transaction() as tx:
                for change in quotas.TOTALS.follows(None, Intended(reserved=uses)):
                    quotas.TOTALS.write(tx, change)

        @settings(max_examples=30)
        @given(st.lists(spans, min_size=1, max_size=12))
        def check(times):
            key = str(next(accounts))
            asyncio.run(add([{"key": key, "amount": str(2**n), "at": at(time)} for n, time in enumerate(times)]))
            for since in {max(time + step, 0) for time in times for step in (-1, 0)}:
                expected = sum(2**n for n, time in enumerate(times) if time > since)
                assert quotas.used(kernel.journal.database, key, at(since)) == Decimal(expected)

        check()


DYING = """
import os

@tool(floor="auto_approve")
def pay(order: int, amount: float) -> None:
    note("pay", order, amount)
    if amount == 7 and Path("effects.jsonl").read_text().count("\\n") % 20 == 0:
        os.kill(os.getpid(), 9)
"""


@pytest.mark.databases("postgres")
def test_twenty_processes_of_which_some_are_killed_never_pass_it(project):
    world = World(project, REJECTING, code=DYING)
    project.script(calls(pay(7)), final())
    world.do("runs")
    command = [sys.executable, "-P", ROOT / "tests/support/quota_race.py"]
    raced = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True)
    ends = Counter(raced.stdout.split())
    assert (ends.keys(), ends.total()) == ({"0", "-9"}, 20), raced.stderr
    # A process that died between its intent and its effect keeps its share.
    assert 497 - 7 * ends["-9"] <= paid(project) <= 497
    world.clock = Clock()
    assert statuses(world.play(pay(3.01), pay(3))) == ["rejected", "done"]
    assert world.do("audit_verify").ok
