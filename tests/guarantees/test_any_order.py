"""The guarantees hold in any order of runs, answers, switches and crashes. `HISTORIES=300` tries more orders."""

import asyncio
import os
import shutil
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from checkrein import Config, Context, Harness, NotAllowed, tool
from checkrein.testing import Clock

from support.agents import call, calls, final
from support.crashes import watch_commits
from support.projects import ANA, BO, CY

HISTORIES = int(os.environ.get("HISTORIES", "20"))
MOST = 100
"""The rules reject a larger refund."""
DEATHS = st.none() | st.sampled_from(
    [
        *[("before commit", nth) for nth in range(5)],
        *[("after commit", nth) for nth in range(5)],
        *[(moment, 0) for moment in ("model", "before mail", "after mail", "before refund", "after refund", "label")],
    ]
)
PICKS = st.integers(0, 3)


class Death(BaseException):
    """Once it is raised, nothing more is committed until the harness is opened anew."""


class World:
    """What really happened and what people really allowed, kept apart from the journal."""

    def __init__(self, root):
        self.root, self.clock = root, Clock(datetime(2026, 1, 1, tzinfo=UTC))
        self.off, self.wrongs, self.done = set(), [], Counter()
        self.leave, self.keys = {}, {}
        """By run and tool, the amount that may take effect once more; by run, the key of its label."""
        self.death, self.passed, self.dead = None, Counter(), False

    def moment(self, name):
        self.dead = self.dead or self.death == (name, self.passed[name])
        self.passed[name] += 1
        if self.dead:
            raise Death

    def happen(self, name):
        self.done[name] += 1
        if self.off & {None, "support", name}:
            self.wrongs.append(f"{name} was called while {self.off} was off")

    def effect(self, name, run, amount, *, at_first):
        self.moment(f"before {name}")
        self.happen(name)
        if self.leave.get((run, name), at_first) != amount:
            self.wrongs.append(f"{name} of {amount} in {run} took effect twice, or without authority")
        self.leave[run, name] = None
        self.moment(f"after {name}")

    def open(self, cents):
        @tool(floor="auto_approve")
        async def mail(amount: int, context: Context) -> None:
            self.effect("mail", context.run, amount, at_first=1)

        async def refund(amount: int, context: Context) -> None:
            self.effect("refund", context.run, amount, at_first=None)

        @tool(floor="auto_approve", idempotent=True)
        async def label(context: Context) -> None:
            self.happen("label")
            if self.keys.setdefault(context.run, context.idempotency_key) != context.idempotency_key:
                self.wrongs.append(f"label in {context.run} was repeated with another key")
            self.moment("label")

        async def model(prompt):
            self.happen("main")
            self.moment("model")
            first = calls(call("mail", amount=1), call("refund", amount=50), call("label"))
            return (final() if len(prompt.messages) > 1 else first) | {"tokens": {"output": 10}}

        agent = {"model": "main", "instructions": "Help.", "approvers": ["desk"], "approval_for": "10m"}
        config = Config(
            root=self.root,
            models={"main": {"use": model, "max_output_tokens": 10, "price": {"input": 0, "output": 1000}}},
            budget={"usd_per_day": Decimal(cents) / 100},
            groups={"desk": ["ana", "bo"]},
            agents={"support": agent | {"tools": [mail, refund, label]}},
            rules=[{"id": "most", "on": "refund", "when": f"args.amount > {MOST}", "then": "reject"}],
        )
        return Harness(config, clock=self.clock)


class Office(RuleBasedStateMachine):
    """Each model call costs a cent. Only bo may approve: ana makes the requests, and cy is in no group."""

    def __init__(self, world, met):
        super().__init__()
        self.world, self.met, self.loop, self.harness = world, met, asyncio.Runner(), None
        self.runs, self.waiting, self.closed, self.receipts = [], [], set(), []

    @initialize(cents=st.sampled_from([30, 6, 3]), death=DEATHS)
    def open(self, cents, death):
        self.cents, self.harness = cents, self.world.open(cents)
        self.run(death)

    def teardown(self):
        with self.loop:
            if self.harness:
                try:
                    self.check_the_record()
                finally:
                    self.loop.run(self.harness.close())
        self.met.update(self.world.done)

    def advance(self, verb, death):
        world = self.world
        world.death, world.passed = death, Counter()
        with suppress(Death):
            self.met[self.loop.run(verb).status] += 1
        died, world.death, world.dead = world.dead, None, False
        if died:
            self.met["death"] += 1
            self.loop.run(self.harness.close())
            self.harness = world.open(self.cents)
            self.check_the_record()
        self.runs = [run.run for run in self.loop.run(self.harness.runs(name="support"))]
        self.waiting = self.loop.run(self.harness.approvals())

    @precondition(lambda self: len(self.waiting) < 2 and len(self.runs) < 6)
    @rule(death=DEATHS)
    def run(self, death):
        self.advance(self.harness.run("support", "Refund it.", actor=ANA), death)

    @precondition(lambda self: self.runs)
    @rule(pick=PICKS, death=DEATHS)
    def resume(self, pick, death):
        self.advance(self.harness.resume(self.runs[pick % len(self.runs)], actor=ANA), death)

    # Little happens until someone approves, so a plain yes has a rule of its own.
    @precondition(lambda self: self.waiting)
    @rule(pick=PICKS, happened=st.booleans(), death=DEATHS)
    def agree(self, pick, happened, death):
        self.approve(pick, BO, None, happened, True, death)

    @precondition(lambda self: self.waiting)
    @rule(
        pick=PICKS,
        actor=st.sampled_from([BO, BO, BO, ANA, CY]),
        edit=st.sampled_from([None, None, 20, MOST + 1]),
        happened=st.booleans(),
        then=st.sampled_from([True, True, False]),
        death=DEATHS,
    )
    def approve(self, pick, actor, edit, happened, then, death):
        approval = self.waiting[pick % len(self.waiting)]
        edit, happened = (None, happened) if approval.unknown_outcome else (edit, False)
        verb = self.harness.approve(approval.id, actor=actor, edit=edit and {"amount": edit}, happened=happened)
        if self.counts(approval, verb):
            assert actor == BO or approval.tool == "mail"
            amount = edit or approval.args["amount"]
            assert amount <= MOST
            self.world.leave[approval.run, approval.tool] = None if happened else amount
            self.met["unknown outcome" if approval.unknown_outcome else "edit" if edit else "approval"] += 1
        if then:
            self.advance(self.harness.resume(approval.run, actor=ANA), death)

    @precondition(lambda self: self.waiting)
    @rule(pick=PICKS)
    def reject(self, pick):
        approval = self.waiting[pick % len(self.waiting)]
        if self.counts(approval, self.harness.reject(approval.id, actor=BO)):
            self.world.leave[approval.run, approval.tool] = None
            self.met["rejection"] += 1

    def counts(self, approval, answering):
        """Whether an answer was taken in time. None is taken twice."""
        try:
            self.loop.run(answering)
        except NotAllowed:
            return False
        if approval.expires is not None and approval.expires <= self.world.clock.stamp():
            self.met["late answer"] += 1
            return False
        assert approval.id not in self.closed
        self.closed.add(approval.id)
        return True

    @precondition(lambda self: self.waiting)
    @rule(span=st.sampled_from(["1m", "9m", "10m"]))
    def wait(self, span):
        self.world.clock.advance(span)

    @precondition(lambda self: not self.world.off)
    @rule(name=st.sampled_from(["refund", "mail", "label", "main", "support", None]))
    def off(self, name):
        self.loop.run(self.harness.off(name, all=name is None, actor=BO))
        self.world.off.add(name)

    @precondition(lambda self: self.world.off)
    @rule()
    def on(self):
        name = self.world.off.pop()
        self.loop.run(self.harness.on(name, all=name is None, actor=BO))

    @invariant()
    def nothing_happens_twice_without_authority_or_while_off(self):
        assert self.world.wrongs == []

    @invariant()
    def the_cap_holds(self):
        assert self.world.done["main"] <= self.cents

    def check_the_record(self):
        """After each death and at the end: it verifies, only grows, and has all that happened."""
        assert self.loop.run(self.harness.audit_verify()).ok
        before, self.receipts = self.receipts, self.loop.run(self.harness.receipts())
        now = {(receipt["run"], receipt["seq"]): receipt for receipt in self.receipts}
        assert [now.get((receipt["run"], receipt["seq"])) for receipt in before] == before
        begun = Counter(r.get("tool", "main") for r in self.receipts if r["kind"] in ("asked", "intended"))
        assert self.world.done <= begun


@pytest.mark.databases("sqlite")
def test_the_guarantees_hold_in_every_history(tmp_path, request):
    (blank := tmp_path / "blank").mkdir()
    worlds, met = [World(blank)], Counter()
    harness = worlds[0].open(1)
    harness.runs_sync()
    harness.close_sync()

    def office():
        worlds.append(World(shutil.copytree(blank, tmp_path / str(len(worlds)))))
        return Office(worlds[-1], met)

    request.addfinalizer(watch_commits(lambda name: worlds[-1].moment(name)))
    run_state_machine_as_test(office, settings=settings(max_examples=HISTORIES, stateful_step_count=20))
    print(dict(met))
    assert met.keys() >= {"death", "refund", "approval", "expired", "off", "done"}
