"""The pages of runs, spend and the record, as a person uses them."""

import pytest
from playwright.async_api import expect

from checkrein import Actor

from support import teams
from support.agents import agent, call, calls, effects, final
from support.consoles import serving
from support.projects import ANA, BO, PRODUCTION_RULE, answer, request, says

pytestmark = pytest.mark.asyncio(loop_scope="module")
HOSTILE = '"><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}' + "w" * 90
PRICE = "price = { input = 3, output = 15 }"
REFUND = calls(call("refund", order=7, amount=80))


async def press(page, name, confirm=None):
    if confirm is not None:
        page.once("dialog", lambda dialog: dialog.accept() if confirm else dialog.dismiss())
    await page.get_by_role("button", name=name).click()


def status(page):
    return expect(page.locator("#state .badge"))


async def test_a_run_is_found_and_undone_but_not_before_the_person_confirms(project, visit):
    harness = agent(project, REFUND, final(), model=PRICE).load()
    held = await harness.run("support", "The vase arrived broken.", actor=ANA)
    await harness.approve(held.approvals[0], actor=BO, resume=True)
    await harness.run("support", "Something else.", actor=ANA)
    with serving(harness) as console:
        page = await visit(console, "approver", "/runs")
        await page.get_by_role("searchbox").fill("vase")
        await page.keyboard.press("Enter")
        await expect(page.locator("tbody tr")).to_have_count(1)
        await page.get_by_role("link", name="The vase arrived").click()
        stages = ["Request", "Proposal", "Ruling", "Approval", "Approval", "Request", "Effect", "Proposal", "Outcome"]
        await expect(page.locator(".step .eyebrow")).to_have_text(stages)
        await expect(page.locator(".measures").nth(1)).to_contain_text("$0.00")
        await press(page, "Undo", confirm=False)
        assert effects(project) == [["refund", 7, 80]]
        await press(page, "Undo", confirm=True)
        await status(page).to_have_text("Undone")
        assert effects(project) == [["refund", 7, 80], ["take_back", 7, 80]]
        await expect(page.get_by_role("button", name="Undo")).to_have_count(0)


async def test_a_run_that_was_switched_off_is_resumed_once_it_is_on_and_then_cancelled(project, visit):
    harness = agent(project, REFUND, calls(call("refund", order=8, amount=5))).load()
    held = await harness.run("support", "Refund both.", actor=ANA)
    await harness.off("support", actor=BO)
    assert (await harness.approve(held.approvals[0], actor=BO, resume=True)).status == "off"
    with serving(harness, prefix="/ops") as console:
        page = await visit(console, "approver", f"/runs/{held.run}")
        await press(page, "Resume")
        await expect(page.get_by_role("alert")).to_contain_text("It cannot go on yet")
        assert effects(project) == []
        await harness.on("support", actor=BO)
        async with page.expect_navigation():
            await press(page, "Resume")
        await harness.result(held.run, wait=True)
        await page.reload()
        await status(page).to_have_text("Waiting")
        await press(page, "Cancel run", confirm=True)
        await status(page).to_have_text("Cancelled")
        assert (effects(project), await harness.approvals()) == ([["refund", 7, 80]], [])


async def test_a_team_shows_its_children_inside_it_and_its_spend_by_role(project, visit, accessible):
    harness = teams.simple(project, *teams.writes("engineer", "src/a.py", "A = 1\n"), model=PRICE).load()
    run = (await teams.approved(harness)).run
    with serving(harness) as console:
        page = await visit(console, "viewer", "/runs")
        await expect(page.locator("tbody tr")).to_have_count(1)
        await page.goto(f"{console.url}/runs/{run}")
        await expect(page.locator("#state")).to_contain_text(f"on the branch checkrein/product/{run}.")
        await page.locator(".child summary").filter(has_text="steps").last.click()
        await expect(page.locator(".child").last.get_by_text("proposed write_file")).to_be_visible()
        await accessible(page)
        await page.goto(f"{console.url}/spend")
        roles = page.get_by_role("table", name="Spend by role").get_by_role("rowheader")
        await expect(roles).to_have_text(["engineer", "architect", "triage"])


async def test_hostile_text_stays_text_and_each_page_is_accessible(project, visit, accessible):
    more = f'{PRODUCTION_RULE}\n[budget]\nusd_per_tenant_day = 1\n[gates.g]\nkind = "python"\ncheck = "g.py:check"'
    project.write("g.py", f"def check(evidence):\n    return [{HOSTILE!r}]")
    harness = project.decision(says(answer(reason=HOSTILE)), model=PRICE, more=more).load()
    mallory = Actor(HOSTILE, HOSTILE)
    run = (await harness.decide("infra", request(HOSTILE, "production", HOSTILE), actor=mallory)).run
    for _ in range(2):
        await harness.check(actor=ANA)
    with serving(harness) as console:
        page = await visit(console, "admin", "/runs")
        await page.get_by_role("searchbox").fill(HOSTILE)
        await press(page, "Find")
        await page.wait_for_url("**/runs?q=*")
        await expect(page.get_by_role("searchbox")).to_have_value(HOSTILE)
        for address in (page.url, *(f"{console.url}/{path}" for path in (f"runs/{run}", "spend", "record"))):
            await page.goto(address)
            await expect(page.locator("main")).to_contain_text(HOSTILE)
            await expect(page.locator("main img, main script")).to_have_count(0)
            await accessible(page)
        # The check can refuse.
        await page.evaluate("document.querySelector('main').append(document.createElement('button'))")
        with pytest.raises(AssertionError, match="button-name"):
            await accessible(page)


async def test_an_empty_page_says_what_will_appear(project, visit, accessible):
    with serving(project.decision(more="").load()) as console:
        page = await visit(console, "viewer", "/runs")
        for path, words in (("runs", "No runs yet"), ("spend", "No model was called"), ("record", "are no rules")):
            await page.goto(f"{console.url}/{path}")
            await expect(page.locator("main")).to_contain_text(words)
            await accessible(page)
