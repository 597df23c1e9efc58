"""The inbox in real Chromium, with runs that really go on."""

import asyncio

import pytest
from playwright.async_api import expect

from checkrein import Actor
from checkrein.testing import Clock

from support.agents import agent, call, calls, effects, final
from support.consoles import serving, until
from support.projects import ANA, BO, answer, request, says
from support.shops import shop

pytestmark = pytest.mark.asyncio(loop_scope="module")
expect.set_options(timeout=30_000)

HUGE = """
[[rules]]
id = "huge"
on = "refund"
when = "args.amount > 1000"
then = "reject"
reason = "That is too much."
"""
MARKUP = '</textarea>"><img src=x onerror="document.title=1"><script>document.title=1</script>{{ 7*7 }}'


@pytest.fixture
def desk(project):
    agent(project, calls(call("refund", order=7, amount=80)), final(), more=HUGE)
    with serving(project.load()) as console:
        yield console


async def refund(console, goal="Refund order 7."):
    return await console.harness.run("support", goal, actor=ANA)


async def infra(console, actor=ANA, **changes):
    held = await console.harness.decide("infra", request(environment="production", **changes), actor=actor)
    return held.approvals[0]


async def ends(console, run, status="done"):
    await asyncio.to_thread(until, lambda: console.harness.result_sync(run.run).status == status)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def test_a_held_call_appears_by_itself_and_once_approved_the_agent_goes_on(project, desk, visit, accessible):
    page = await visit(desk, "approver")
    await expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    await accessible(page)
    held = await refund(desk)
    for said in ("refund by support", "From ana", "Expires in 7 d", "80", "Refund order 7."):
        await expect(page.locator(".item")).to_contain_text(said)
    await expect(page).to_have_title("(1) Inbox · Checkrein")
    assert effects(project) == []

    await button(page, "Approve").click()
    await expect(page.locator("#told")).to_contain_text("Approved.")
    await expect(page.locator(".item")).to_have_count(0)
    await ends(desk, held)
    assert effects(project) == [["refund", 7, 80]]


async def test_an_edit_passes_the_contract_and_the_rules_and_is_what_runs(project, desk, visit, accessible):
    held = await refund(desk)
    page = await visit(desk, "approver")
    await page.get_by_role("link", name="Edit", exact=True).click()
    order, amount = page.get_by_label("Order"), page.get_by_label("Amount")

    async def submit(*texts):
        await order.fill(texts[0])
        await amount.fill(texts[1])
        await button(page, "Approve this version").click()

    await submit("7", "lots")
    await expect(amount).to_have_accessible_description("Amount must be a number, such as 12 or 12.5")
    await expect(amount).to_have_value("lots")
    await accessible(page)
    await submit("7.5", "30")
    await expect(order).to_have_attribute("aria-invalid", "true")
    await expect(amount).not_to_have_attribute("aria-invalid", "true")
    await submit("7", "5000")
    await expect(page.get_by_role("alert")).to_contain_text("That is too much.")
    await submit("7", "30.5")
    await expect(page.locator("#told")).to_contain_text("Approved with your edit.")
    await ends(desk, held)
    assert effects(project) == [["refund", 7, 30.5]]


async def test_the_keyboard_alone_rejects_with_a_reason(project, desk, visit):
    first, second = await refund(desk), await refund(desk)
    page = await visit(desk, "approver")
    await expect(page.locator("#live")).to_have_text("Live")
    await page.keyboard.press("Tab")
    await expect(page.get_by_role("link", name="Skip to the content")).to_be_focused()
    for key in ("Enter", "j", "j", *["Tab"] * 5, "Enter"):
        await page.keyboard.press(key)
    await expect(page.get_by_label("Reason").last).to_be_focused()
    await page.keyboard.type("Just keep it.\n")
    await expect(page.locator("#told")).to_contain_text("Rejected.")
    await expect(page.locator(f"#item-{first.approvals[0]}")).to_be_focused()
    await ends(desk, second)
    assert effects(project) == []
    assert "Just keep it." in desk.client("viewer").get(f"/runs/{second.run}").text


async def test_of_two_answers_one_wins_and_the_other_person_is_told(project, desk, visit):
    held = await refund(desk)
    page = await visit(desk, "approver")
    # With no news, this page still offers the item after the other person has answered.
    await page.route(desk.url + "/v1/events", lambda route: route.abort())
    await page.reload()
    await expect(page.locator("#live")).to_have_text("Reconnecting")
    await desk.harness.reject(held.approvals[0], actor=BO)
    await button(page, "Approve").click()
    await expect(page.locator(".said")).to_contain_text("already rejected by bo")
    await expect(page.locator(".said")).to_contain_text("Your answer was not recorded.")
    await expect(button(page, "Approve")).to_be_disabled()
    await ends(desk, held)
    assert effects(project) == []


async def test_an_item_that_someone_is_typing_in_stays_and_says_who_answered(desk, visit):
    typed_in, other = await refund(desk), await refund(desk)
    page = await visit(desk, "approver")
    await page.get_by_text("Reject…").first.click()
    await page.get_by_label("Reason").first.fill("Not yet")
    for held in (other, typed_in):
        await desk.harness.approve(held.approvals[0], actor=BO)
    await expect(page.locator(".item")).to_have_count(1)
    await expect(page.locator(".said")).to_contain_text("already approved by bo")
    await expect(page.get_by_label("Reason")).to_have_value("Not yet")


@pytest.mark.parametrize("said", ["approve", "reject"])
async def test_a_late_answer_is_told_that_it_did_not_count(project, said):
    with serving(shop(project).load(clock=(clock := Clock()))) as console:
        approval = await infra(console)
        clock.advance("8d")
        late = console.client("approver").post(f"/approvals/{approval}", data={"answer": said, "version": 1})
    assert late.status_code == 409
    assert "expired at" in late.text
    assert "Your answer was not recorded." in late.text


async def test_groups_tenants_and_roles_decide_what_is_offered(project, visit, accessible):
    with serving(shop(project).load(), prefix="/ops") as console:
        console.add("nia", "approver")
        console.add("zed", "approver", "zenith")
        firewall, plain = await infra(console, what="firewall"), await infra(console, Actor("cy", "acme"))
        page = await visit(console, "approver")
        assert await page.locator(".item").evaluate_all("all => all.map(one => one.id)") == [
            f"item-{firewall}",
            f"item-{plain}",
        ]
        oldest = page.locator(".item").first
        for said in ("Auto approve", "overridden by the rules", "The firewall is for netsec.", "member of netsec"):
            await expect(oldest).to_contain_text(said)
        await expect(oldest.get_by_role("button")).to_have_count(0)
        await page.get_by_text("Reject…").click()
        await accessible(page)

        yes = {"answer": "approve", "version": 1}
        assert "approver is not one" in console.client("approver").post(f"/approvals/{firewall}", data=yes).text
        viewer, zed = console.client("viewer"), console.client("zed")
        assert plain in (read := viewer.get("/").text)
        assert 'name="answer"' not in read
        assert viewer.post(f"/approvals/{plain}", data=yes).status_code == 403
        assert "Nothing is waiting" in zed.get("/").text
        for path in ("", "/edit", "/screenshot.png"):
            assert zed.get(f"/approvals/{plain}{path}").status_code == 404
        assert zed.post(f"/approvals/{plain}", data=yes).status_code == 404
        assert len(await console.harness.approvals()) == 2

        await button((await visit(console, "nia")).locator(".item").first, "Approve").click()
        await expect(page.locator(".item")).to_have_count(1)


async def test_nobody_approves_an_edit_that_they_have_not_seen(project):
    with serving(shop(project).load()) as console:
        console.add("nia", "approver")
        approval, nia = await infra(console), console.client("nia")
        await console.harness.approve(approval, actor=BO, edit=request(environment="production", what="firewall"))
        stale = nia.post(f"/approvals/{approval}", data={"answer": "approve", "version": 1})
        assert stale.status_code == 409
        assert "was edited after you saw it" in stale.text
        assert "Edited by bo" in stale.text
        assert nia.post(f"/approvals/{approval}", data={"answer": "approve", "version": 2}).status_code == 303


async def test_an_unknown_outcome_that_is_said_to_have_happened_is_not_run_again(project):
    stalls = """
    import asyncio

    @tool(floor="auto_approve")
    async def pay() -> None:
        note("pay")
        await asyncio.Event().wait()
    """
    harness = agent(project, calls(call("pay")), final(), tools=["pay"], code=stalls).load()
    paying = asyncio.create_task(harness.run("support", "Pay.", actor=ANA))
    await asyncio.to_thread(until, lambda: effects(project))
    paying.cancel()
    await asyncio.wait([paying])
    with serving(harness) as console:
        [doubt] = await asyncio.to_thread(until, harness.approvals_sync)
        approver = console.client("approver", follow_redirects=True)
        assert "A stalled process may still land it" in approver.get("/").text
        told = approver.post(f"/approvals/{doubt.id}", data={"answer": "happened", "version": 1})
        assert "Recorded as having happened." in told.text
        await ends(console, doubt)
    assert effects(project) == [["pay"]]


async def test_a_long_inbox_is_paged_oldest_first(project):
    with serving(shop(project).load()) as console:
        held = [await infra(console) for _ in range(21)]
        first, rest = (console.client("viewer").get("/", params=asked).text for asked in ({}, {"after": held[19]}))
    assert sorted(held[:20], key=first.index) == held[:20]
    assert held[20] not in first
    assert [one for one in held if f"item-{one}" in rest] == held[20:]


async def test_markup_stays_text_and_hidden_characters_are_named(project, visit):
    project.decision(says(answer(reason=MARKUP)))
    with serving(project.load()) as console:
        page = await visit(console, "approver")
        what = f"\n{MARKUP}\r\npay \u202e01"
        approval = await infra(console, Actor("<b>cy</b>"), id=MARKUP, what=what)
        for part in (".what", ".why"):
            await expect(page.locator(part)).to_contain_text(MARKUP)
        await expect(page.locator("mark")).to_have_text("⟨U+202E⟩")
        assert await page.locator("main :is(img, script, b)").count() == 0

        await page.goto(f"{console.url}/approvals/{approval}/edit")
        await expect(page.get_by_label("Id", exact=True)).to_have_value(MARKUP)
        assert await page.locator("main :is(img, script, b)").count() == 0
        await button(page, "Approve this version").click()
        # An untouched form gives back the very same value, so this is no edit.
        await expect(page.locator("#told")).to_contain_text("Approved. ")
