from datetime import UTC, datetime
from decimal import Decimal

from checkrein import Actor, Harness
from checkrein.testing import Clock

from support.projects import ANA, answer, request, says

ACME, GLOBEX = Actor("ana", "acme"), Actor("bo", "globex")
LINE = says(answer(), tokens={"input": 1000, "output": 0})


def capped(project, budget="usd_per_day = 5\nusd_per_tenant_month = 2"):
    price, limits = "price = { input = 10, output = 10 }", "limits = { usd_per_day = 3 }"
    return project.decision(LINE, model=price, flow=limits, more=f"[budget]\n{budget}")


def left(harness, actor=None):
    return [(cap.scope, cap.name, float(cap.left_usd)) for cap in harness.caps_sync(actor=actor)]


def test_each_cap_counts_its_own_scope_and_period(project):
    harness = capped(project).load(clock=(clock := Clock(datetime(2025, 3, 1, tzinfo=UTC))))
    for actor in (GLOBEX, ACME, ACME):
        harness.decide_sync("infra", request(), actor=actor)
    tenants = [("tenant", "acme", 1.98), ("tenant", "globex", 1.99)]
    assert left(harness) == [("project", None, 4.97), ("flow", "infra", 2.97), *tenants]
    assert left(harness, GLOBEX) == tenants[1:]
    clock.advance("1d")
    assert left(harness) == [("project", None, 5), ("flow", "infra", 3), *tenants]


async def test_a_call_under_way_is_reserved_and_not_yet_spent(project):
    seen, config = [], capped(project).load().config

    async def model(_prompt):
        seen.extend(await harness.caps())
        return LINE["text"]

    harness = Harness(
        config.model_copy(update={"models": {"main": config.models["main"].model_copy(update={"use": model})}})
    )
    await harness.decide("infra", request(), actor=ANA)
    during, after = seen[0], (await harness.caps())[0]
    assert Decimal(during.spent_usd) == 0 < Decimal(during.reserved_usd) == 5 - Decimal(during.left_usd)
    assert Decimal(after.reserved_usd) == 0 < Decimal(after.spent_usd)


def test_a_cap_that_was_lowered_under_the_spend_has_nothing_left(project):
    capped(project).load().decide_sync("infra", request(), actor=ANA)
    assert left(capped(project, "usd_per_day = 0").load())[0] == ("project", None, 0)
