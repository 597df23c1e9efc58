"""An agent whose rules look up the orders in `deps`, and whose refunds count against a quota."""

from contextlib import contextmanager

from support.agents import call, calls, final
from support.rigs import Rig

CODE = """
import asyncio
from typing import Literal
from pydantic import BaseModel
from checkrein import Conflict, Context

class Order(BaseModel):
    status: Literal["pending", "shipped"]
    risk: int = 0
    note: str = "CANARY"

def order_of(order: int, context: Context) -> Order:
    context.deps.setdefault("looked", []).append(order)
    return Order(**context.deps[order])

@tool(floor="auto_approve", undo=take_back)
async def pay(order: int, amount: float, how: str = "") -> str:
    if how == "fail":
        raise Conflict("the card is closed")
    note("pay", order, amount)
    if how == "crash":
        asyncio.current_task().cancel()
    if how in ("crash", "hang"):
        await asyncio.sleep(60)
    return "paid"
"""
LOOKUP = """
[groups]
risk = ["bo"]
leads = ["cy"]

[lookups.order]
on = ["refund", "pay"]
get = "tools.py:order_of"
"""
PENDING_ONLY = """
[[rules]]
id = "pending-only"
on = ["refund", "pay"]
when = 'lookups.order.status != "pending"'
then = "reject"
reason = "Order {args.order} is {lookups.order.status}."
"""
RISKY = """
[[rules]]
id = "risky"
on = ["refund", "pay"]
when = "lookups.order.risk > 5"
then = "human_review"
"""
QUOTA = """
[[quotas]]
id = "daily"
on = "pay"
amount = "args.amount"
per = "input.customer"
limit = 500
window = "1d"
"""
REJECTING = QUOTA + 'then = "reject"\n'
ANAS = {"customer": "ana"}


def pay(amount=80, order=7, **more):
    return call("pay", order=order, amount=amount, **more)


def refund(amount=80, order=7):
    return call("refund", order=order, amount=amount)


def pending(**more):
    return {"status": "pending", **more}


class World(Rig):
    def __init__(self, project, more, *, code="", **settings):
        super().__init__(project, tools=("lookup", "refund", "pay"), code=CODE + code, more=more, **settings)

    def play(self, *proposed, input=ANAS, **options):
        """A run in which the model proposes these calls in one turn."""
        self.model.__init__(calls(*proposed), final())
        return self.run(input=input, **options)

    @contextmanager
    def opened(self):
        harness = self.load()
        try:
            yield harness
        finally:
            harness.close_sync()

    def waiting(self, actor=None):
        (approval,) = self.do("approvals", actor=actor)
        return approval
