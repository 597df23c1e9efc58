"""The application: a harness on the drawn configuration, whose models and tools write to the ledger."""

import asyncio
import re
from decimal import Decimal
from functools import cache

from pydantic import BaseModel

from checkrein import Actor, Config, Context, Harness, StoreError, tool
from checkrein.harness import harness_of, project_of

from support.agents import call, calls, final
from support.projects import answer
from support.simulation.settings import FREE_UP_TO, MOST, SECRET, WORST_CALL
from support.teams import plan, task

RULES = {
    "refund": "args.amount",
    "triage": "input.amount",
    "rebate": "answer.amount",
}


class Death(BaseException):
    """Once it is raised, this process commits nothing more and has no more effects."""


class Claim(BaseModel):
    order: int
    amount: int


class Offer(BaseModel):
    amount: int


class Process:
    def __init__(self, world):
        self.world = world
        self._project = project_of(Harness(self._config(), clock=world.clock, database=world.database))
        for name, priced in world.settings.priced.items():
            if not priced:
                self._project.kernel.models[name].price = None
        self.start()

    def start(self):
        """Only the loaded configuration outlives a death, since loading it takes longer than many steps."""
        (kernel := self._project.kernel).close_journal()
        kernel.prepared.clear()
        self.harness, self.dead = harness_of(self._project), False
        self.guarded = cache(lambda tenant: self.harness.guard(self._mail, actor=Actor("ana", tenant)))
        database = kernel.journal.database
        transact = database.transact

        def watched(locks, queries, plan):
            def planned(answers):
                writes = plan(answers)
                self.moment("before a commit")
                return writes

            transact(locks, queries, planned)
            self.moment("after a commit")

        database.transact = watched

    def moment(self, name):
        """A point at which the step's fault may strike. Commits reach it on the writer's thread."""
        kind = None if self.dead else self.world.fault_at(name)
        self.dead |= kind == "death"
        if self.dead:
            raise Death
        if kind == "cancellation":
            self.world.cancel()
        elif kind == "store error":
            raise StoreError("the connection was lost during a commit, which may or may not be on record")
        return kind

    async def pause(self, name):
        if self.moment(name) == "cancellation":
            await asyncio.sleep(0.002)
        await asyncio.sleep(0)
        if self.dead:
            raise Death

    async def effect(self, number, note):
        order = self.world.ledger.orders[number]
        await self.pause("before an effect")
        note(order)
        order.in_doubt = True
        await self.pause("after an effect")
        order.in_doubt = False

    async def model(self, prompt):
        world, said = self.world, " ".join(message.text for message in prompt.messages)
        order = world.ledger.orders[int(re.search(r'order"?[: ]+(\d+)', said)[1])]
        await self.pause("before a model call")
        down = prompt.model == "main" and world.luck.random() < world.settings.flaky
        cost = 0 if down else world.luck.choice([WORST_CALL, WORST_CALL, 4])
        flow = "crew" if order.flow == "crew" else prompt.speaker
        world.ledger.model_call(order, prompt.model, flow, world.clock.stamp()[:10], cost, said)
        await self.pause("after a model call")
        return {"fault": "unavailable"} if down else self._line(order, prompt) | {"tokens": {"output": cost}}

    def _line(self, order, prompt):
        turns, number = sum(bool(message.calls) for message in prompt.messages), order.number
        if order.flow == "crew":
            lines = {
                "triage": {"text": {"complexity": "simple", "reason": "It is small."}},
                "planner": {"text": plan(task("a", gates=["paid"]) | {"instructions": f"Note order {number}."})},
            }
            work = final() if turns else calls(call("write_file", path="note.txt", content=f"order {number}"))
            return lines.get(prompt.speaker, work)
        if prompt.speaker in ("triage", "rebate"):
            valid = answer() if prompt.speaker == "triage" else {"amount": order.amount}
            return {"text": valid if self.world.luck.random() < 0.9 else {"amount": "lots"}}
        refund, mail = call("refund", order=number, amount=order.amount), call("mail", order=number)
        script = {
            "support": [
                calls(mail, call("label", order=number), call("refund", order=number, amount="lots")),
                calls(call("ask_billing", goal=f"Settle order {number}.") if number % 2 else refund),
            ],
            "billing": [calls(refund)],
            "chat": [calls(mail, refund)],
        }[prompt.speaker]
        return script[turns] if turns < len(script) else final()

    def _config(self):
        world, ledger, settings = self.world, self.world.ledger, self.world.settings

        def flow_of(order):
            return "billing" if order.flow == "support" and order.number % 2 else order.flow

        @tool(floor="auto_approve")
        async def mail(order: int) -> str:
            await self.effect(order, lambda found: ledger.effect(found, "mail", found.flow))
            return f"sent with {SECRET}"

        @tool(floor="auto_approve", idempotent=True)
        async def label(order: int, context: Context) -> None:
            await self.effect(order, lambda found: ledger.label(found, "support", context.idempotency_key))

        async def take_back(order: int) -> None:
            await self.effect(order, lambda found: ledger.reversal(found, "refund"))

        @tool(floor="auto_approve", undo=take_back)
        async def refund(order: int, amount: int) -> None:
            await self.effect(order, lambda found: ledger.effect(found, "refund", flow_of(found), amount))

        async def settle(claim: Claim) -> None:
            await self.effect(claim.order, lambda found: ledger.effect(found, "triage", "triage", claim.amount))

        async def grant(claim: Claim, offer: Offer) -> None:
            await self.effect(claim.order, lambda found: ledger.effect(found, "rebate", "rebate", offer.amount))

        async def withdraw(claim: Claim, kept: None) -> None:
            await self.effect(claim.order, lambda found: ledger.reversal(found, "rebate"))

        async def is_frozen(order: int) -> bool:
            return ledger.orders[order].frozen

        async def paid(evidence) -> list[str]:
            order = ledger.orders[int(re.search(r"order (\d+)", evidence.goal)[1])]
            order.gate_passed |= (passed := world.luck.random() < 0.8)
            return [] if passed else ["It is not in the books yet."]

        def caps(whose):
            return {name: Decimal(cap) / 1000 for (of, name), cap in settings.caps.items() if of == whose}

        def flow(name, **more):
            return {"approvers": ["desk"], "approval_for": "10m", "limits": caps(name), **more}

        def asks(name, **more):
            return flow(name, model="main", instructions="Help.", **more)

        price = {"input": 0, "output": 1000}
        model = {"use": self.model, "max_output_tokens": WORST_CALL, "price": price, "timeout": "20s", "retries": 1}
        models = {name: dict(model) for name in settings.priced}
        models["main"] |= {"fallback": "spare"} if "spare" in models else {}
        rules = [
            {"id": f"{on}-{then}", "on": on, "when": f"{amount} > {above}", "then": then}
            for on, amount in RULES.items()
            for above, then in ((MOST, "reject"), (FREE_UP_TO, "human_review"))
            if (on, then) != ("rebate", "human_review")
        ]
        roles = {
            "planner": {"instructions": "Plan.", "tools": ["read_file"]},
            "engineer": {"instructions": "Work.", "tools": ["write_file"], "writes": ["*.txt"]},
        }
        crew = flow("crew", repo=".", planner="planner", verify=["paid"], models={"light": "main", "heavy": "main"})
        quota = {"id": "refunds", "on": "refund", "amount": "args.amount", "window": "3000d", "then": "reject"}
        self._mail = mail
        return Config(
            root=world.root,
            models=models,
            secrets={"key": {"env": "SIMULATED_KEY"}},
            budget=caps(None),
            groups={"desk": ["ana", "bo"]},
            decisions={"triage": asks("triage", input=Claim, id_field="order", floor="auto_approve", act=settle)},
            capabilities={
                "rebate": asks(
                    "rebate", input=Claim, subject="order", sends=["order"], answer=Offer, apply=grant, undo=withdraw
                )
            },
            agents={
                "support": asks("support", tools=[mail, label, refund, "agent:billing"], verify=["paid"]),
                "billing": asks("billing", tools=[refund]),
                "chat": asks("chat", tools=[mail, refund]),
            },
            teams={"crew": crew | {"roles": roles}} if "crew" in settings.flows else {},
            guard={"approval_wait": "0s"},
            gates={"paid": {"kind": "python", "check": paid}},
            lookups={"frozen": {"on": ["refund"], "get": is_frozen}},
            quotas=[quota | {"limit": settings.quota}] if settings.quota else [],
            rules=[*rules, {"id": "frozen", "on": "refund", "when": "lookups.frozen", "then": "reject"}],
        )
