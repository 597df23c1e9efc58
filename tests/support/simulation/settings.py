"""One drawn configuration, as plain data. Money is in tenths of a cent."""

from dataclasses import dataclass
from random import Random

FLOWS = ("triage", "rebate", "support", "billing", "chat", "guard", "crew")
"""A decision, a capability, an agent, its child, a conversation, guarded functions and a team."""
PROJECT_CAPS = ("usd_per_day", "usd_per_month", "usd_per_tenant_day", "usd_per_tenant_month")
FLOW_CAPS = ("usd", "usd_per_day", "usd_per_month")
FREE_UP_TO, MOST = 20, 100
"""A larger refund needs a member of the desk, and the rules reject one above the most."""
WORST_CALL = 10
SECRET = "a-made-up-key-7f3a9c"


@dataclass
class Settings:
    flows: list[str]
    """Those that this history starts."""
    tenants: list[str | None]
    priced: dict[str, bool]
    """The model `main`, and `spare` if it has a fallback."""
    flaky: float
    caps: dict[tuple[str | None, str], int]
    """By flow, or None for the project, and by setting."""
    quota: int | None

    @classmethod
    def draw(cls, random: Random) -> "Settings":
        flows = random.sample(["triage", "rebate", "support", "chat", "guard"], random.randint(1, 3))
        flows += ["crew"] * (random.random() < 0.03)
        capped = [flow for flow in (*flows, *["billing"] * ("support" in flows)) if flow != "guard"]
        places = [(None, cap) for cap in PROJECT_CAPS] + [(flow, cap) for flow in capped for cap in FLOW_CAPS]
        chosen = random.sample(places, random.choice([0, 1, 1, 1, 2, 4]))
        return cls(
            flows,
            random.choice([[None], ["acme"], [None, "acme", "globex"]]),
            {model: random.random() < 0.88 for model in ("main", "spare")[: random.randint(1, 2)]},
            random.choice([0, 0, 0.3]),
            {place: random.choice([0, 15, 30, 45, 60, 120, 120, 250]) for place in chosen},
            random.choice([None, None, 60, 150]),
        )
