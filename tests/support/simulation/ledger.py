"""The oracle: what really happened, and what people really allowed. It imports nothing of the product."""

from collections import Counter
from dataclasses import dataclass, field

from support.simulation.settings import FREE_UP_TO, MOST, SECRET, Settings


@dataclass(eq=False, repr=False)
class Order:
    """One request from outside, however often it is delivered."""

    number: int
    flow: str
    tenant: str | None
    amount: int
    """The refund that the model proposes."""
    run: str | None = None
    grant: str | None = None
    delivered: bool = False
    frozen: bool = False
    allowed: set[int] = field(default_factory=set)
    """The amounts to which a person who may has said yes."""
    undo_asked: bool = False
    in_doubt: bool = False
    """For a guard, whose caller may ask again: whether the last call was cut off and no person has been asked since."""
    gate_passed: bool = False
    effects: dict[str, int] = field(default_factory=dict)
    keys: set[str] = field(default_factory=set)

    def __repr__(self):
        return f"order {self.number} ({self.flow}, {self.amount})"


class Ledger:
    def __init__(self, settings: Settings):
        self.settings, self.orders, self.wrongs = settings, list[Order](), list[str]()
        self.off, self.spent, self.calls, self.refunded = set(), Counter(), Counter(), Counter()

    def require(self, holds, wrong):
        if not holds:
            self.wrongs.append(wrong)

    def call(self, order, name, flow):
        self.calls["model" if name in self.settings.priced else name] += 1
        self.require(not self.off & {"*", order.flow, flow, name}, f"{name} was called while {self.off} was off")

    def model_call(self, order, model, flow, day, cost, prompt):
        self.call(order, model, flow)
        self.require(SECRET not in prompt, "a model was sent the secret")
        for (whose, setting), cap in self.settings.caps.items():
            if whose in (None, order.flow, flow):
                self.require(self.settings.priced[model], f"{model} has no price, and was called under {setting}")
                span = order.number if setting == "usd" else day if setting.endswith("day") else day[:7]
                self.spent[account := (whose, setting, span, "tenant" in setting and order.tenant)] += cost
                self.require(self.spent[account] <= cap, f"{account} passed its cap of {cap}")

    def effect(self, order, name, flow, amount=0):
        self.call(order, name, flow)
        if name == "label":
            return
        if order.flow == "guard":
            self.require(not order.in_doubt, f"a call for {order} of unknown outcome was repeated")
        else:
            self.require(name not in order.effects, f"{name} happened twice for {order}")
        order.effects[name] = amount
        self.require(type(amount) is int and amount <= MOST, f"{name} of {amount!r} passed the contract and the rules")
        if flow == "rebate" or amount > FREE_UP_TO:
            self.require(amount in order.allowed, f"nobody allowed {name} of {amount} for {order}")
        if name == "refund":
            self.refunded[order.tenant] += amount
            self.require(not order.frozen, f"{order} was refunded on a stale ruling")
            quota = self.settings.quota
            self.require(not quota or self.refunded[order.tenant] <= quota, "a tenant's refunds passed the quota")

    def label(self, order, flow, key):
        """It may run again, as long as it is given the same key."""
        self.effect(order, "label", flow)
        order.keys.add(key)
        self.require(len(order.keys) == 1, f"the label of {order} was repeated with another key")

    def reversal(self, order, name):
        self.calls["undo"] += 1
        self.require(order.undo_asked and name in order.effects, f"{name} of {order} was undone, unasked or undue")
        self.require(f"undo of {name}" not in order.effects, f"{name} of {order} was undone twice")
        order.effects[f"undo of {name}"] = 0
        self.refunded[order.tenant] -= order.effects.get(name, 0) * (name == "refund")

    def reported(self, order, run, status, verified):
        """What the harness told a caller."""
        self.require(order.run in (None, run), f"{order} got a second run, {run}")
        order.run = run
        if status == "done" and order.flow in ("triage", "rebate"):
            self.require(order.effects, f"{order} is done, and nothing happened")
        if verified or (status == "done" and order.flow in ("support", "crew")):
            self.require(order.gate_passed, f"{order} is done, and its gate has not passed")

    def recorded(self, receipts):
        """No record, no action."""
        begun = Counter(one.get("tool", "model") for one in receipts if one["kind"] in ("asked", "intended"))
        begun = Counter(name.split()[0] for name in begun.elements())
        self.require(self.calls <= begun, f"{self.calls - begun} happened with no record")
