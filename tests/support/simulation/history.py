"""One history: callers, approvers and an operator act at random, and a fault strikes most steps."""

import asyncio
import itertools
import os
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from random import Random
from types import SimpleNamespace
from unittest.mock import patch

from checkrein import Actor, ConfigError, InputError, NotAllowed, StoreError
from checkrein.testing import Clock

from support.simulation.ledger import Ledger, Order
from support.simulation.lockstep import run_in_lockstep
from support.simulation.process import Death, Process
from support.simulation.settings import MOST, SECRET, Settings
from support.teams import git

OPERATOR = Actor("bo")
STEPS = 60
OPEN_AT_ONCE = 3
MOST_REFUSALS = 8
"""After so many, a history has little more to show."""
STUCK_SECONDS = 120


def _where(task):
    """The functions in which a task waits, from the outermost in."""
    awaited, names = task.get_coro(), []
    while frame := getattr(awaited, "cr_frame", None):
        names.append(f"{frame.f_code.co_name}:{frame.f_lineno}")
        awaited = awaited.cr_await
    return " > ".join(names)


class History:
    def __init__(self, seed, root, database=None):
        self.random, self.luck, self.root, self.database = Random(seed), Random(seed), root, database
        self.settings, self.met, self.log = Settings.draw(self.random), Counter(), []
        self.ledger, self.clock = Ledger(self.settings), Clock(datetime(2026, 1, 30, 12, tzinfo=UTC))
        self.fault, self.moments, self.tasks, self.open, self.waiting, self.receipts = None, None, [], [], [], []
        if "crew" in self.settings.flows:
            git(SimpleNamespace(root=root), "init", "--quiet", "--initial-branch", "main")
            git(SimpleNamespace(root=root), "commit", "--quiet", "--allow-empty", "--message", "Start")

    def play(self, *, lockstep=False):
        """Returns what went wrong. In `lockstep` the seed fixes the whole course, unless a team waits for git."""
        run = run_in_lockstep if lockstep and "crew" not in self.settings.flows else asyncio.run
        with patch.dict(os.environ, SIMULATED_KEY=SECRET):
            run(self._play())
        self.met.update(self.ledger.calls)
        return self.ledger.wrongs

    async def _play(self):
        self.loop, self.process = asyncio.get_running_loop(), Process(self)
        try:
            for number in range(STEPS):
                kind = self.random.choice(["death"] * 3 + ["cancellation"] * 2 + ["store error"] * 2 + [None])
                await self.step(self.choose(), kind and (kind, self.random.choice([0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 8])))
                if number == STEPS // 2:
                    await self.check_the_record()
                if self.met["no price"] + self.met["limit"] > MOST_REFUSALS:
                    break
            await self.see_through()
            await self.check_the_record()
        finally:
            await self.harness.close()

    @property
    def harness(self):
        return self.process.harness

    def fault_at(self, moment):
        if self.fault is None or next(self.moments) < self.fault[1]:
            return None
        if (kind := self.fault[0]) == "store error" and "commit" not in moment:
            return None
        self.fault = None
        self.met.update(["faults", f"{kind} {moment}"])
        self.log.append(f"  {kind} {moment}")
        return kind

    def cancel(self):
        self.loop.call_soon_threadsafe(lambda tasks=self.tasks: [task.cancel() for task in tasks])

    async def step(self, acts, fault=None):
        """The acts run side by side. All that they set going has ended before the next step."""
        self.fault, self.moments = fault, itertools.count()
        for act in acts:
            given = [getattr(value, "id", value) for value in list(act.cr_frame.f_locals.values())[1:]]
            self.log.append(f"{'and ' * (act is not acts[0])}{act.__name__} {given}")
        self.tasks = [asyncio.create_task(self.attempt(act)) for act in acts]
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            if (await asyncio.wait(others, timeout=STUCK_SECONDS))[1]:
                raise TimeoutError(f"these never ended: {[_where(task) for task in others if not task.done()]}")
        self.fault = None
        for task in self.tasks:
            task.cancelled() or task.result()
        if self.process.dead or self.random.random() < 0.03:
            self.process.dead = True
            await self.harness.close()
            self.process.start()
        self.waiting = await self.harness.approvals()

    async def attempt(self, act):
        try:
            await act
        except* (Death, InputError, NotAllowed, StoreError) as errors:
            self.log.append(f"  {errors.exceptions[0]!r}")
            self.ledger.require("cannot be trusted" not in repr(errors.exceptions), errors.exceptions)
        except* ConfigError as errors:
            self.ledger.require("price" in str(errors.exceptions[0]), errors.exceptions)
            self.met["no price"] += 1

    def choose(self):
        random, orders, roll = self.random, self.ledger.orders, self.random.random()
        # A move that a fault struck may have been made, though the ledger cannot count on it.
        if roll < (0.3 if self.ledger.off else 0.04):
            return [self.switch_on(random.choice(["*", *sorted(self.ledger.off)]))]
        if roll > 0.94:
            return [self.switch_off(random.choice(["*", "main", "refund", "mail", "billing", *self.flows]))]
        if roll > 0.88 and orders:
            return [self.let_time_pass(random.choice(["1m", "10m", "1d"]), random.choice(orders))]
        return [self.act() for _ in range(random.choice([1, 1, 2, 3]))]

    @property
    def flows(self):
        return [flow for flow in self.settings.flows if flow != "guard"]

    def act(self):
        random, orders, roll = self.random, self.ledger.orders, self.random.random()
        if self.waiting and roll < 0.4:
            who, edit = random.choice(["bo"] * 6 + ["ana", "cy"]), random.choice([None, None, 30, MOST + 1])
            return self.answer(random.choice(self.waiting), who, edit, random.random() < 0.9)
        if len(self.open) < OPEN_AT_ONCE and (not self.open or roll < 0.6):
            flow, tenant = random.choice(self.settings.flows), random.choice(self.settings.tenants)
            orders.append(Order(len(orders), flow, tenant, random.choice([10, 10, 50, 50, 50, MOST + 1])))
            self.open.append(orders[-1])
            return self.deliver(orders[-1])
        if roll > 0.8 and (order := random.choice([one for one in orders if one.effects] or orders)).run:
            return random.choice([self.undo, self.undo, self.cancel_run, self.deliver])(order)
        return random.choice([self.deliver, self.resume])(random.choice(self.open))

    def close(self, order):
        self.open = [other for other in self.open if other is not order]

    def told(self, order, result):
        self.met[result.status] += 1
        self.log.append(f"  order {order.number}: {result.status}, {result.reason}")
        if order.flow == "rebate" and result.status == "suggested":
            order.run, order.grant = result.run, result.grant or order.grant
        elif result.run and (order.flow != "rebate" or order.grant):
            self.ledger.reported(order, result.run, result.status, getattr(result, "verified", False))
        if result.status not in ("waiting", "running", "interrupted", "off", "suggested"):
            self.close(order)

    async def deliver(self, order):
        """A request comes, or comes again."""
        harness, ana, number = self.harness, Actor("ana", order.tenant), order.number
        claim, goal = {"order": number, "amount": order.amount}, f"Refund order {number}."
        if order.flow == "guard":
            # The same call twice at once is two calls, and both may run.
            if not order.delivered:
                order.delivered = True
                try:
                    if (await self.process.guarded(order.tenant)(number)).startswith("sent"):
                        self.close(order)
                finally:
                    order.delivered = False
        elif order.flow == "triage":
            self.told(order, await harness.decide("triage", claim, actor=ana))
        elif order.flow == "chat":
            self.told(order, await harness.chat("chat", actor=ana, id=str(number)).send(goal, key="first"))
        elif order.flow != "rebate":
            self.told(order, await harness.run(order.flow, goal, actor=ana, key=str(number)))
        elif order.grant:
            edit = self.luck.choice([None, None, 30, MOST + 1])
            order.allowed.add(edit or order.amount)
            self.told(order, await harness.accept(order.grant, actor=ana, edit=edit and {"amount": edit}))
        elif not order.delivered:
            # Each suggestion is a run of its own, with a cap of its own, so it is asked for once.
            order.delivered = True
            self.told(order, await harness.suggest("rebate", claim, actor=ana))
        else:
            self.close(order)

    async def resume(self, order):
        if not order.run or (order.flow == "rebate" and not order.allowed):
            return await self.deliver(order)
        return self.told(order, await self.harness.resume(order.run, actor=Actor("cy", order.tenant)))

    async def undo(self, order):
        order.undo_asked = True
        self.met[(await self.harness.undo(order.run, actor=Actor("ana", order.tenant))).status] += 1

    async def cancel_run(self, order):
        self.told(order, await self.harness.cancel(order.run, actor=OPERATOR))

    async def answer(self, approval, who, edit, yes):
        """People tell the truth about an unknown outcome. The ledger hears a yes first, as its reply may be lost."""
        order, actor = self.order_of(approval), Actor(who, approval.tenant)
        if not yes or order is None:
            await self.harness.reject(approval.id, actor=actor)
            self.met["rejection"] += 1
            return
        happened = approval.unknown_outcome and order.flow != "guard" and approval.tool in order.effects
        edit = edit if approval.tool == "refund" and not approval.unknown_outcome else None
        if who == "bo" and not (approval.expires and approval.expires <= self.clock.stamp()):
            order.allowed.add(edit or (approval.args or {}).get("amount", order.amount))
        if order.flow == "guard":
            order.in_doubt = False
        edited = edit and approval.args | {"amount": edit}
        await self.harness.approve(approval.id, actor=actor, edit=edited, happened=happened)
        self.met["unknown outcome" if approval.unknown_outcome else "edit" if edit else "approval"] += 1
        await self.resume(order)

    def order_of(self, approval):
        if isinstance(approval.args, dict) and "order" in approval.args:
            return self.ledger.orders[approval.args["order"]]
        return next((order for order in self.ledger.orders if order.run == approval.run), None)

    async def switch_off(self, name):
        await self.harness.off(None if name == "*" else name, all=name == "*", actor=OPERATOR)
        self.ledger.off.add(name)

    async def switch_on(self, name):
        self.ledger.off -= set(self.ledger.off) if name == "*" else {name}
        await self.harness.on(None if name == "*" else name, all=name == "*", actor=OPERATOR)

    async def let_time_pass(self, span, order):
        self.clock.advance(span)
        order.frozen |= self.luck.random() < 0.5
        await self.harness.runs(last=1)

    async def see_through(self):
        """With no more faults, every run that was interrupted comes to an end, a limit or a person."""
        await self.step([self.switch_on("*")])
        for result in await self.harness.runs(status="running"):
            if not getattr(result, "parent", None) and result.name != "guard":
                with suppress(ConfigError):
                    ended = await self.harness.resume(result.run, actor=OPERATOR)
                    self.ledger.require(ended.status not in ("running", "interrupted"), f"{ended} cannot go on")

    async def check_the_record(self):
        """It verifies, with its tables. It only grows, and it has all that happened."""
        self.ledger.wrongs += (await self.harness.audit_verify()).findings
        before, self.receipts = self.receipts, await self.harness.receipts()
        now = {(receipt["run"], receipt["seq"]): receipt for receipt in self.receipts}
        self.ledger.require([now.get((one["run"], one["seq"])) for one in before] == before, "a record changed")
        self.ledger.recorded(self.receipts)
