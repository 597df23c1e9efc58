"""What the inbox shows of a file, a click, a plan and a gate for a person."""

import asyncio
import shutil

import pytest
from playwright.async_api import expect

from support import teams
from support.agents import agent, call, calls
from support.browsing import Site, Surfer, browse, click, go_to, rule
from support.consoles import serving
from support.projects import ANA, request
from support.workspaces import coder, write

pytestmark = pytest.mark.asyncio(loop_scope="module")
expect.set_options(timeout=30_000)


def held(tool):
    return f'[[rules]]\nid = "held"\non = "{tool}"\nwhen = "true"\nthen = "human_review"\nreason = "Look first."\n'


async def test_a_write_is_shown_as_a_diff(project, visit, accessible):
    project.write("page.html", "<p>\nold\n")
    harness = coder(project, write("page.html", "<p>\n<b>new</b>\n"), more=held("write_file")).load()
    await harness.run("coder", "Work.", actor=ANA)
    with serving(harness) as console:
        page = await visit(console, "approver")
        await expect(page.locator(".diff .bad")).to_have_text("-old")
        await expect(page.locator(".diff .good")).to_have_text("+<b>new</b>")
        await accessible(page)


async def test_a_click_is_shown_with_its_element_and_a_screenshot(project, visit, accessible):
    with Site({"/": "<button>Pay &lt;b&gt;now</button>"}) as site:
        harness = browse(project, site, Surfer(go_to(site.url()), click("Pay <b>now")), more=held("click"))
        await harness.run("web", "Pay.", actor=ANA)
    with serving(harness) as console:
        page = await visit(console, "approver")
        await expect(page.locator(".what")).to_contain_text('button "Pay <b>now"')
        assert await page.locator(".screenshot img").evaluate("image => image.naturalWidth") > 0
        await accessible(page)


async def test_a_request_is_shown_with_its_address_its_values_and_a_screenshot(project, visit, accessible):
    form = "<form method=post action=/pay><input type=hidden name='<i>sum' value='<b>9'><button>Pay</button></form>"
    with Site({"/": form}) as site:
        harness = browse(project, site, Surfer(go_to("/"), click("Pay")), browser='approval_wait = "0s"', more=rule())
        await harness.run("web", "Pay.", actor=ANA)
    with serving(harness) as console:
        page = await visit(console, "approver")
        for words in (f"POST {site.url('/pay')}", "<i>sum", "<b>9", 'button "Pay"'):
            await expect(page.locator(".what")).to_contain_text(words)
        await expect(page.get_by_role("link", name="Edit")).to_have_count(0)
        assert await page.locator(".screenshot img").evaluate("image => image.naturalWidth") > 0
        await accessible(page)
        await page.get_by_role("button", name="Approve").click()
        await expect(page.locator("#told")).to_contain_text("Approved. browser.request")


async def test_a_plan_comes_with_its_minutes_and_its_form_takes_and_drops_tasks(project, visit, accessible):
    said = "See <b>this</b> and [that](/flows)."
    council = [*teams.opinion("security", summary=said), *teams.opinion("cost")]
    lines = [*council, *teams.planned(teams.task("a"), teams.task("b"))]
    teams.team(project, [*teams.rated("complex"), *lines], lines, team='council = ["security", "cost"]')
    await teams.proposed(harness := project.load())
    with serving(harness) as console:
        page = await visit(console, "approver")
        await expect(page.locator(".tasks > li")).to_contain_text(["Do a", "Do b"])
        await expect(page.locator(".minutes")).to_contain_text(said)

        await page.get_by_role("link", name="Edit", exact=True).click()
        await page.get_by_label("Title").last.fill("Kept")
        await page.get_by_role("button", name="Remove Tasks 1").click()
        await expect(page.get_by_label("Title")).to_have_count(1)
        await page.get_by_role("button", name="Add to tasks").click()
        await expect(added := page.get_by_role("group", name="Tasks 2")).to_be_focused()
        await expect(page.get_by_label("Title").first).to_have_value("Kept")
        await page.get_by_role("button", name="Approve this version").click()
        await expect(added.get_by_label("Role")).to_have_accessible_description("Role needs a value")
        await expect(added.get_by_label("Title")).to_have_accessible_description("Title needs a value")
        await accessible(page)
        assert "architect" in console.client("viewer").get("/flows/product").text
        assert "engineer" in console.client("viewer").get("/flows").text


async def test_a_gate_for_a_person_shows_its_question(project):
    gate = '[gates.look]\nkind = "human"\nfiles = "tools.py"\nquestion = "Is the reply polite?"'
    harness = agent(project, flow='verify = ["look"]', more=gate).load()
    await harness.run("support", "Reply.", actor=ANA)
    with serving(harness) as console:
        assert "Is the reply polite?" in console.client("approver").get("/").text


async def test_a_sign_off_shows_what_the_site_gate_saw(project, visit, accessible):
    project.write("out/index.html", '<!doctype html><html lang="en"><title>Home</title><main><h1>Home</h1></main>')
    gates = '[gates.site]\nkind = "site"\nfolder = "out"\nblocking = false\n'
    project.write("checkrein.toml", gates + '[gates.look]\nkind = "human"\nfiles = "out"')
    await (harness := project.load()).check(actor=ANA)
    with serving(harness) as console:
        page = await visit(console, "approver")
        await expect(page.get_by_role("heading", name="Sign-off for look")).to_be_visible()
        widths = "all => Promise.all(all.map(image => image.decode().then(() => image.naturalWidth)))"
        assert len(set(await page.locator(".album img").evaluate_all(widths))) == 2
        await accessible(page)

        assert "<bdi>out/index.html</bdi>" in console.client("viewer").get("/runs").text
        picture = await page.locator(".album a").first.get_attribute("href")
        console.add("zed", "admin", "zenith")
        assert console.client("zed").get(picture).status_code == 404
        shutil.rmtree(project.root / ".checkrein/screenshots")
        assert console.client("viewer").get(picture).status_code == 404
        assert "Its screenshots are gone" in console.client("viewer").get("/").text
        await page.get_by_role("button", name="Approve").click()
        await expect(page.locator("#told")).to_contain_text("Approved.")


async def test_a_request_that_names_screenshots_is_not_shown_them(project):
    project.write(name := ".checkrein/screenshots/site/a/index.png", "private")
    project.decision().write("request.schema.json", {"type": "object"})
    harness = project.load()
    held = await harness.decide("infra", request(environment="production") | {"screenshots": [name]}, actor=ANA)
    with serving(harness) as console:
        assert console.client("viewer").get(f"/approvals/{held.approvals[0]}/screenshots/1.png").status_code == 404


async def test_a_plan_is_sent_back_a_question_answered_and_the_whole_diff_read(project, visit, accessible):
    asks = teams.by("engineer", calls(call("ask_person", question="Which <b>name</b>?")))
    teams.simple(project, *asks, *teams.writes("engineer", "src/é.py", "A = '<b>'\n"))
    harness = teams.amend(project, '["workspace"]', '["workspace", "ask_person"]').load()
    run = (await teams.proposed(harness)).run
    with serving(harness) as console:
        page = await visit(console, "approver")
        await page.get_by_text("Send back or reject").click()
        await page.get_by_role("button", name="Send back to the planner").click()
        await expect(page.locator(".said")).to_contain_text("Give a reason")
        await expect(page.locator(".item[aria-busy]")).to_have_count(0)
        await page.get_by_label("Reason").fill("Do less.")
        await page.keyboard.press("Enter")
        await expect(page.locator("#told")).to_contain_text("Sent back to the planner.")
        await harness.resume(run, actor=ANA)
        await expect(page.locator(".item")).to_have_id(f"item-{run}-2")
        await page.get_by_role("button", name="Approve").click()
        await expect(page.locator("#told")).to_contain_text("Approved.")
        await harness.resume(run, actor=ANA)
        await expect(page.locator(".item")).to_contain_text("Which <b>name</b>?")
        await page.get_by_label("Your answer").fill("Call it A.")
        await accessible(page)
        await page.get_by_role("button", name="Answer").click()
        await expect(page.locator(".item")).to_have_count(0)
        while (await harness.resume(run, actor=ANA)).status == "running":
            await asyncio.sleep(0.1)
        await page.get_by_role("link", name="Follow the run").click()
        await page.get_by_role("link", name="Parent run").click()
        await expect(page.locator("#diff summary")).to_have_text("src/é.py")
        await expect(page.locator("#diff .good")).to_have_text("+A = '<b>'")
        await expect(page.locator(".description")).to_contain_text("sent an earlier plan back: Do less.")
        await accessible(page)
