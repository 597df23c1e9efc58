"""An answer counts for exactly what the person saw, once, and the page says truly what became of it."""

import asyncio
import re
from itertools import pairwise

import pytest
from playwright.async_api import expect

from checkrein import Actor
from checkrein.testing import Clock

from support.agents import agent, call, calls, final
from support.consoles import serving
from support.projects import ANA, BO
from support.workspaces import coder, write

pytestmark = pytest.mark.asyncio(loop_scope="module")
expect.set_options(timeout=30_000)

GROUPS = '[groups]\nsales = ["sam"]\nrisk = ["rae"]\n'
NIA = Actor("nia")


def rule(id, when, then="human_review", approvers=(), on="refund"):
    head = f'[[rules]]\nid = "{id}"\non = "{on}"\nwhen = "{when}"\nthen = "{then}"\n'
    return head + f'reason = "Because of {id}."\n' + f"approvers = {list(approvers)}\n" * bool(approvers)


def desk(project, *rules):
    return agent(project, calls(call("refund", order=7, amount=80)), final(), more=GROUPS + "".join(rules)).load()


async def hold(harness, actor=ANA):
    return (await harness.run("support", "Refund order 7.", actor=actor)).approvals[0]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


@pytest.mark.parametrize(("own_page", "gap"), [(True, 0.35), (True, 0.02), (False, 0.35)])
async def test_a_double_click_approves_one_request_and_names_it(project, visit, own_page, gap):
    with serving(harness := desk(project)) as console:
        first, second = await hold(harness), await hold(harness, BO)
        page = await visit(console, "approver", f"/approvals/{first}" if own_page else "/")
        await (approve := button(page, "Approve").first).hover()
        box = await approve.bounding_box()
        for _ in range(2):
            await page.mouse.click(box["x"] + 20, box["y"] + 10)
            await asyncio.sleep(gap)
        await expect(page.locator("#told")).to_contain_text("Approved. refund (order 7, amount 80.0), from ana.")
        await expect(page.locator("main")).not_to_contain_text("not recorded")
        assert [one.id for one in await harness.approvals()] == [second]


async def test_only_the_same_answer_again_counts_as_a_repeat(project):
    with serving(harness := desk(project)) as console:
        path, client = f"/approvals/{await hold(harness)}", console.client("approver")
        said = [client.post(path, data={"answer": one, "version": 1}) for one in ("approve", "approve", "reject")]
    assert [one.status_code for one in said] == [303, 303, 409]
    assert "Your earlier answer stands" in said[2].text


async def test_a_diff_shows_exactly_what_will_change(project, visit):
    cases = [
        (b"", "# note\u2028y = 2\n", ["+# note⟨U+2028⟩y = 2"]),
        (b"", "# note\ry = 2\n", ["+# note⟨U+000D⟩y = 2"]),
        (b"caf\xe9\n", "tea\n", ["-[It is not UTF-8, so some bytes are escaped.]", "-caf\\xe9", "+tea"]),
        (b"a\n", "a\r\n", ["-a", "+a⟨U+000D⟩"]),
        (b"a\n", "a", ["-a", "+a", "\\ No newline at end of file"]),
        (b"a\r\n", "b\n", ["-a", "+b"]),
    ]
    for number, (before, _, _) in enumerate(cases):
        (project.root / f"{number}.txt").write_bytes(before)
    writes = [write(f"{number}.txt", after) for number, (_, after, _) in enumerate(cases)]
    harness = coder(project, *writes, more=rule("held", "true", on="write_file")).load()
    await harness.run("coder", "Work.", actor=ANA)
    with serving(harness) as console:
        page = await visit(console, "approver")
        for number, (_, _, lines) in enumerate(cases):
            item = page.locator(".item", has_text=f"{number}.txt")
            await expect(item.locator(".diff > span:not(.plain)")).to_have_text(lines)
            await button(item, "Approve").click()


async def test_the_card_follows_a_rule_whose_group_has_changed(project, visit):
    approval = await hold(desk(project, rule("large", "args.amount > 50", approvers=["sales"])))
    with serving(desk(project, rule("large", "args.amount > 50", approvers=["risk"]))) as console:
        console.add("sam", "approver"), console.add("rae", "approver")
        for name, why in (("sam", "This approval is for a member of risk"), ("viewer", "needs the role approver")):
            page = await visit(console, name, f"/approvals/{approval}")
            await expect(page.locator(".item footer")).to_contain_text(why)
            await expect(page.locator(".item footer :is(a, button, summary)")).to_have_count(0)
            assert "Your version" not in console.client(name).get(f"/approvals/{approval}/edit").text
        assert [approval in console.client(name).get("/?mine=1").text for name in ("sam", "rae")] == [False, True]
        await page.request.get(console.link("rae"))
        await page.goto(console.url)
        await page.get_by_label("Mine to answer").check()
        await page.get_by_label("Flow", exact=True).select_option("support")
        await button(page, "Filter").click()
        await expect(page.locator(".item")).to_contain_text("Needs risk")
        assert approval not in console.client("rae").get("/?name=other").text
        await button(page, "Approve").click()
        await expect(page.locator("#told")).to_contain_text("Approved.")


async def test_another_person_s_edit_is_carried_over_and_marked(project, visit):
    rules = rule("seven", "args.order == 7"), rule("eight", "args.order == 8", approvers=["risk"])
    with serving(harness := desk(project, *rules)) as console:
        console.add("rae", "approver")
        approval = await hold(harness)
        page = await visit(console, "rae", f"/approvals/{approval}/edit")
        await harness.approve(approval, actor=NIA, edit={"order": 8, "amount": 80})
        await page.get_by_label("Amount").fill("30")
        await button(page, "Approve this version").click()
        await expect(page.get_by_label("Order")).to_have_accessible_description("nia changed this to 8.")
        await expect(page.locator(".why")).not_to_contain_text("Because of seven")
        await button(page, "Approve this version").click()
        await expect(page.locator("#told")).to_contain_text("refund (order 8, amount 30.0)")


async def test_a_rule_s_refusal_stands_beside_its_field_and_the_way_back_is_kept(project, visit):
    with serving(harness := desk(project, rule("huge", "args.amount > 1000", "reject"))) as console:
        first, _ = await hold(harness), await hold(harness)
        page = await visit(console, "approver", f"/?after={first}")
        await page.get_by_role("link", name="Edit", exact=True).click()
        await page.get_by_label("Order").fill("8")
        await (amount := page.get_by_label("Amount")).fill("5000")
        await button(page, "Approve this version").click()
        await expect(amount).to_have_accessible_description("Because of huge.")
        await expect(amount).to_be_focused()
        await expect(amount).to_have_attribute("inputmode", "decimal")
        await expect(page.locator("[aria-invalid]")).to_have_count(1)
        await page.get_by_role("link", name="Back to the inbox").click()
        await expect(page).to_have_url(f"{console.url}/?after={first}")
        await page.go_back()
        await expect(page.get_by_role("heading", name="Edit and approve")).to_be_visible()
        for typed in ("6000", "60"):
            assert (await page.reload()).status == 200
            await amount.fill(typed)
            async with page.expect_navigation():
                await button(page, "Approve this version").click()
        await expect(page.locator("#told")).to_contain_text("amount 60")
        await page.get_by_role("link", name="Back to the inbox").click()
        await expect(page).to_have_url(f"{console.url}/?after={first}")


SHIP = """
from pydantic import BaseModel, field_validator, model_validator

class Parcel(BaseModel):
    postcode: str
    kilos: int
    boxes: int

    @field_validator("postcode")
    @classmethod
    def known(cls, postcode):
        if not postcode.isdigit():
            raise ValueError("A postcode has only digits.")
        return postcode

    @model_validator(mode="after")
    def light(self):
        if self.kilos > 20 * self.boxes:
            raise ValueError("A box holds up to 20 kilos.")
        return self

@tool
def ship(parcel: Parcel) -> str:
    return "sent"
"""


async def test_a_nested_check_s_refusal_stands_beside_its_field_in_its_own_words(project, visit):
    proposed = calls(call("ship", parcel={"postcode": "1011", "kilos": 5, "boxes": 1}))
    with serving(harness := agent(project, proposed, final(), tools=("ship",), code=SHIP).load()) as console:
        page = await visit(console, "approver", f"/approvals/{await hold(harness)}/edit")
        for label, wrong, right, said in [
            ("Postcode", "x", "1011", "Postcode is refused: A postcode has only digits."),
            ("Kilos", "50", "5", "Parcel is refused: A box holds up to 20 kilos."),
        ]:
            await (field := page.get_by_label(label)).fill(wrong)
            await button(page, "Approve this version").click()
            await expect(field).to_have_accessible_description(said)
            await expect(field).to_be_focused()
            await field.fill(right)


async def test_a_late_answer_is_told_when_it_expired_without_a_raw_time_or_an_id(project, visit):
    desk(project)
    with serving(harness := project.load(clock=(clock := Clock()))) as console:
        approval, answered = await hold(harness), await hold(harness)
        await harness.reject(answered, actor=BO)
        page = await visit(console, "approver", f"/approvals/{answered}")
        said = [await page.locator("#refusal").inner_text()]
        clock.advance("6d")
        await page.request.get(console.link("approver"))
        await page.goto(f"{console.url}/approvals/{approval}")
        clock.advance("2d")
        await button(page, "Approve").click()
        await expect(page.locator("#refusal")).to_contain_text("Your answer was not recorded.")
        await page.wait_for_load_state()
        said.append(await page.locator("#refusal").inner_text())
        await page.goto(f"{console.url}/runs/{approval.partition('-')[0]}")
        said.append(await page.locator(".timeline").inner_text())
        assert re.findall(r"\d{4}-\d\d-\d\d|\bUTC|[0-9a-v]{20}", " ".join(said)) == []


async def test_a_draft_survives_signing_in_again(project, visit):
    with serving(harness := desk(project)) as console:
        approval = await hold(harness)
        page = await visit(console, "approver")
        await page.get_by_text("Reject…").click()
        await page.get_by_label("Reason").fill("Not yet")
        await page.context.clear_cookies()
        await button(page, "Reject").click()
        await expect(page.locator(".said")).to_contain_text("You are signed out")
        await page.goto(console.link("approver"))
        await expect(page.get_by_label("Reason")).to_have_value("Not yet")

        await page.goto(f"{console.url}/approvals/{approval}/edit")
        await page.get_by_label("Amount").fill("30")
        await page.context.clear_cookies()
        await button(page, "Approve this version").click()
        await expect(page.get_by_role("alert")).to_contain_text("You were signed out")
        await page.get_by_label("Token").fill(console.tokens["approver"])
        await button(page, "Sign in").click()
        await expect(page.get_by_label("Amount")).to_have_value("30")
        assert len(await harness.approvals()) == 1


async def test_on_a_phone_a_message_is_in_view_covers_nothing_and_leaves(project, visit):
    with serving(harness := desk(project)) as console:
        *_, last = [await hold(harness) for _ in range(7)]
        page = await visit(console, "approver")
        await page.set_viewport_size({"width": 360, "height": 740})
        await page.get_by_role("link", name="Edit", exact=True).first.click()
        await page.get_by_label("Amount").fill("30")
        await button(page, "Approve this version").click()
        await expect(told := page.locator("#told")).to_contain_text("Approved with your edit.")
        await page.get_by_role("link", name="Back to the inbox").click()
        await expect(told).to_be_empty()
        await button(page, "Approve").first.click()
        await button(page, "Close").click()
        await expect(told).to_be_empty()
        await button(page, "Approve").nth(2).click()
        await expect(told.locator(".notice")).to_be_in_viewport(ratio=0.99)
        await expect(page.locator(".item")).to_have_count(4)
        boxes = await page.locator(".item, #told").evaluate_all("all => all.map(one => one.getBoundingClientRect())")
        assert all(upper["bottom"] <= lower["top"] for upper, lower in pairwise(boxes))
        await expect(told).to_be_empty()

        await page.goto(f"{console.url}/approvals/{last}")
        await page.get_by_text("Reject…").click()
        await expect(page.get_by_label("Reason")).to_be_focused()
        await page.keyboard.press("Escape")
        await expect(button(page, "Approve")).to_be_visible()
