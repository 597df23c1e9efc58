"""A project with no TOML file, which uses every section class. The tests copy it, run it and type-check it."""

from datetime import timedelta
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

import checkrein as cr
from checkrein.testing import ScriptedModel

HERE = Path(__file__).parent


class Ticket(BaseModel):
    customer: str


@cr.tool(floor="auto_approve")
def refund(amount: int, context: cr.Context) -> str:
    """Pay money back."""
    return f"{context.actor.id} refunded {amount}"


def tidy(evidence: cr.Evidence) -> list[str]:
    return []


model = ScriptedModel({"calls": [{"tool": "refund", "args": {"amount": 80}}]}, "Refunded.")
config = cr.Config(
    root=HERE,
    models={"main": cr.ModelConfig(use=model, price=cr.PriceConfig(input=Decimal(1), output=Decimal(5)))},
    budget=cr.Budget(usd_per_day=Decimal(20)),
    audit=cr.AuditConfig(retention=timedelta(days=90)),
    agents={
        "support": cr.AgentConfig(
            model="main",
            instructions="Help.",
            tools=[refund],
            limits=cr.AgentLimits(steps=5, rate=cr.Rate(10, timedelta(minutes=1))),
        )
    },
    decisions={"triage": cr.DecisionConfig(model="main", instructions="Triage.", input=Ticket, limits=cr.Limits())},
    tools={"refund": cr.ToolConfig(timeout=timedelta(seconds=30))},
    gates={"tidy": cr.PythonGateConfig(check=tidy)},
    check=cr.CheckConfig(limits=cr.Caps(usd=Decimal("0.50"))),
    guard=cr.GuardConfig(limits=cr.GuardLimits(verify_attempts=2)),
    rules=[cr.Rule(id="large", on=["refund"], when="args.amount > 50", then="human_review")],
    allow=[cr.Allow(id="small", on=["refund"], when="args.amount < 5")],
)
harness = cr.Harness(config, database=f"sqlite:///{HERE / 'shop.db'}")


def other_sections() -> cr.Config:
    """These need programs and servers, so they are built and not loaded."""
    login = cr.LoginConfig(
        origin="https://shop.example", when="form", success="nav", steps=[cr.LoginStep(when="#ok", submit="#ok")]
    )
    return cr.Config(
        models={"main": cr.ModelConfig(use="anthropic:claude-sonnet-5-5")},
        secrets={"hook": cr.SecretConfig(env="HOOK_SECRET")},
        webhooks={"desk": cr.WebhookConfig(url="https://desk.example", secret="hook", events=["run.ended"])},
        temporal=cr.TemporalConfig(tls=cr.TlsConfig(ca="ca.pem")),
        mcp={"git": cr.McpConfig(command=["mcp-server-git"])},
        browser=cr.BrowserConfig(origins=["https://shop.example"], logins=[login]),
        sandbox=cr.SandboxConfig(memory_mb=512),
        lookups={"order": cr.LookupConfig(on=["refund"], get="shop.py:order")},
        quotas=[cr.Quota(id="daily", on=["refund"], limit=Decimal(500), window=timedelta(days=1))],
        invariants=[cr.Invariant(id="large", on=["refund"], when="args.amount > 50")],
        sign_in=cr.SignInConfig(issuer="https://id.example", client_id="console", roles={"admin": ["it"]}),
        capabilities={
            "split": cr.CapabilityConfig(
                model="main",
                instructions="Split.",
                input=Ticket,
                subject="customer",
                sends=["customer"],
                answer={"type": "object"},
                promises=cr.Promises(decides="nothing"),
            )
        },
        teams={
            "product": cr.TeamConfig(
                models=cr.TeamModels(light="main", heavy="main"),
                planner="lead",
                roles={
                    "lead": cr.RoleConfig(instructions="Plan."),
                    "coder": cr.RoleConfig(instructions="Code.", tools=["workspace"], writes=["src/**"]),
                },
                verify=["tests"],
                limits=cr.TeamLimits(tasks=3),
            )
        },
        gates={
            "tests": cr.CommandGateConfig(run="pytest", defects=[cr.Defect(name="gone", file="a.py", delete=True)]),
            "posts": cr.ContractGateConfig(files=["posts/*.md"], schema=Ticket),
            "quotes": cr.QuotesGateConfig(),
            "fair": cr.JudgeGateConfig(model="main"),
            "legal": cr.HumanGateConfig(files=["terms.md"]),
            "site": cr.SiteGateConfig(folder="site", counts=[cr.DisplayedCount(count=".count", items="li")]),
            "speed": cr.LighthouseGateConfig(folder="site", floors=cr.LighthouseFloors(best_practices=0.8)),
        },
    )


def ask(who: str) -> cr.AgentResult:
    return harness.run_sync("support", "Refund order 7.", actor=cr.Actor(who))
