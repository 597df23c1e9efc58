"""What was looked up, a quota's totals, a preview and who must confirm: on an approval's card, and under Spend."""

import asyncio

import pytest
from playwright.async_api import expect

from checkrein import Actor
from checkrein.audit import quota_use

from support.consoles import serving
from support.worlds import LOOKUP, QUOTA, RISKY, World, pay, pending

pytestmark = pytest.mark.asyncio(loop_scope="module")
CONFIRMED = '[tools.pay]\nconfirm = true\npreview = "tools.py:describe"\n'
DESCRIBE = "def describe(amount: float) -> str:\n    return f'Pay <b>{amount:.2f}</b>'"


async def test_staff_see_the_grounds_and_the_requester_only_what_they_confirm(project, visit):
    world = World(project, LOOKUP + RISKY + 'approvers = ["risk"]\n' + QUOTA + CONFIRMED, code=DESCRIBE)
    (approval,) = (await asyncio.to_thread(world.play, pay(600), deps={7: pending(risk=93817)})).approvals
    with serving(world.load()) as console:
        for name, sees_grounds in (("bo", True), ("ana", False)):
            console.add(name, "approver")
            page = await visit(console, name, f"/approvals/{approval}")
            for said in ("Pay <b>600.00</b>", "Needs confirmation by ana"):
                await expect(page.locator(".item")).to_contain_text(said)
            await expect(page.get_by_role("button", name="Approve")).to_be_visible()
            assert [said in await page.content() for said in ("600 of 500", "93817")] == [sees_grounds] * 2
        assert "It allows 500 within 1 day" in console.client("viewer").get("/flows/support").text


@pytest.mark.databases("sqlite", "postgres")
async def test_spend_lists_a_quota_s_fullest_totals_within_the_window_and_the_tenant(
    project, database, visit, accessible, monkeypatch
):
    world = World(project, QUOTA)
    for customer, tenant, paid in [
        ("kim", "acme", pay(80)),
        ("lou", "acme", pay(450.5)),
        ("kim", "acme", pay(20)),
        ("max", "acme", pay(30, how="fail")),
        ("kim", "globex", pay(7)),
    ]:
        await asyncio.to_thread(world.play, paid, input={"customer": customer}, actor=Actor("ana", tenant))
    with serving(world.load()) as console:
        page = await visit(console, "viewer", "/spend")
        figures = page.locator(".quota td.num")
        await expect(figures).to_have_text(["450.5", "49.5", "100", "400", "7", "493"])
        await expect(page.locator(".quota tbody a")).to_contain_text(["lou", "kim", "kim"])
        await accessible(page)
        console.add("gil", "viewer", "globex")
        await expect((await visit(console, "gil", "/spend")).locator(".quota td.num")).to_have_text(["7", "493"])
        monkeypatch.setattr(quota_use, "LISTED", 1)
        await page.reload()
        await expect(page.locator(".quota")).to_contain_text("The fullest of the 3 totals in use.")
        world.clock.advance("25h")
        await page.reload()
        await expect(page.locator(".quota")).to_contain_text("Nothing counts against it now.")
