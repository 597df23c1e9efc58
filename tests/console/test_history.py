"""The pages that say what has happened: each thing once, by its name, and with its age."""

import pytest
from playwright.async_api import expect

from checkrein import Actor
from checkrein.audit import search
from checkrein.testing import Clock

from support import teams
from support.agents import agent, call, calls, final
from support.consoles import serving
from support.projects import ANA, BO, request
from support.providers import Answer, Provider, Raw, body_of
from support.shops import shop

pytestmark = pytest.mark.asyncio(loop_scope="module")
expect.set_options(timeout=30_000)
REFUNDS = [calls(call("refund", order=order, amount=80)) for order in (7, 8)]


def rule(id, then="human_review", on="refund"):
    return f'[[rules]]\nid = "{id}"\non = "{on}"\nwhen = "true"\nthen = "{then}"\nreason = "Look first."\n'


async def refund(harness):
    return await harness.run("support", "Refund.", actor=ANA)


@pytest.mark.databases("sqlite", "postgres")
async def test_people_rules_and_reasons_are_found_at_any_age_and_counted_once(project, database, visit, monkeypatch):
    monkeypatch.setattr(search, "NEWEST", 1)
    harness = agent(project, REFUNDS[0], final(), more=rule("large") + rule("odd-one")).load()
    approved, cancelled, other = [await refund(harness) for _ in range(3)]
    await harness.approve(approved.approvals[0], actor=Actor("zoë"), reason="Checked with the Dépôt.", resume=True)
    await harness.cancel(cancelled.run, actor=Actor("cy"))
    with serving(harness) as console:
        page = await visit(console, "viewer", "/runs")
        cases = {
            "zoë": [approved],
            "cy": [cancelled],
            "DÉPÔT checked": [approved],
            "odd-one": [other, cancelled, approved],
        }
        for words, runs in cases.items():
            await page.goto(f"{console.url}/runs?q={words}")
            await expect(page.locator("tbody .mono")).to_have_text([run.run for run in runs])
        assert await harness.runs(search="odd-one", actor=Actor("zed", "zenith")) == []
        await page.goto(f"{console.url}/record")
        await expect(page.locator(".stats")).to_contain_text("3 held for a person")


async def test_a_pruned_run_is_found_by_its_request_s_id(project, visit):
    harness = project.decision(flow='id_field = "id"').load()
    run = (await harness.decide("infra", request("ticket-9"), actor=ANA)).run
    await harness.audit_prune(actor=BO, older_than="0s")
    with serving(harness) as console:
        page = await visit(console, "viewer", "/runs")
        await page.get_by_label("Search").fill("ticket-9")
        async with page.expect_navigation():
            await page.keyboard.press("Enter")
        await expect(page.locator("tbody .mono")).to_have_text([run])


async def test_a_child_that_waited_is_shown_once(project, visit):
    lines = teams.writes("engineer", "src/a.py", "A = 1\n")
    teams.simple(project, *lines)
    project.config.write_text(project.config.read_text() + "\n" + rule("held", on="write_file"))
    waiting = await teams.approved(harness := project.load())
    await harness.approve(waiting.approvals[0], actor=BO, resume=True)
    with serving(harness) as console:
        page = await visit(console, "viewer", f"/runs/{waiting.run}")
        children = await page.locator(".child > .row > a").all_inner_texts()
        assert sorted(children) == sorted(run.run for run in await harness.runs(parent=waiting.run))
        await page.goto(f"{console.url}/runs")
        await expect(page.get_by_label("Flow", exact=True)).to_contain_text("engineer")


async def test_a_run_s_page_follows_it_and_names_what_a_cancel_leaves_and_an_undo_reverses(project, visit):
    held = await refund(harness := agent(project, *REFUNDS, final()).load())
    with serving(harness) as console:
        page, asked = await visit(console, "approver", f"/runs/{held.run}"), []
        await harness.approve(held.approvals[0], actor=BO)
        await expect(page.locator(".timeline")).to_contain_text("refund, as approved")
        await expect(page.locator("#state .badge")).to_have_text("Waiting")
        await expect(page.locator(".timeline time").first).not_to_contain_text("UTC")
        await page.reload()
        page.once("dialog", lambda dialog: asked.append(dialog.message) or dialog.accept())
        await page.get_by_role("button", name="Cancel run").click()
        await expect(page.get_by_text("Cancelling reversed nothing")).to_contain_text("refund (order 7, amount 80)")
        assert "still stand: refund (order 7" in asked[0]
        page.once("dialog", lambda dialog: dialog.accept())
        await page.get_by_role("button", name="Undo").click()
        await expect(page.locator(".timeline")).to_contain_text("It reverses refund (order 7, amount 80).")
        await page.goto(f"{console.url}/runs/{held.run}/cancel")
        await expect(page).to_have_url(f"{console.url}/runs/{held.run}")


async def test_switches_have_a_history_and_none_is_lifted_unseen(project, visit, accessible):
    with serving(harness := agent(project).load()) as console:
        await harness.off("main", actor=BO, reason="It is down.")
        page = await visit(console, "admin", "/flows")
        await expect(page.get_by_role("region", name="support").locator(".badge")).to_have_text("Cannot run")
        await harness.on("main", actor=BO)
        await harness.off(all=True, actor=BO)
        await page.reload()
        await expect(page.locator("#history li").last).to_contain_text("It is down.")
        await harness.off("refund", actor=BO)
        for said in ("would also lift refund", "admin switched everything on"):
            await page.get_by_role("button", name="Switch everything on").click()
            await page.get_by_role("button", name="Switch it on").click()
            await expect(page.locator("main")).to_contain_text(said)
        await accessible(page)


async def test_an_old_check_is_not_shown_as_verified(project, visit):
    with serving(agent(project).load(clock=(clock := Clock()))) as console:
        page = await visit(console, "viewer", "/record")
        clock.advance("3h")
        await page.reload()
        await expect(page.locator(".chain .badge")).to_have_text("Old check")
        await expect(page.locator(".chain")).to_contain_text("does not cover what was recorded or changed after")


async def test_no_page_scrolls_sideways_with_large_text(project, visit):
    held = await refund(harness := agent(project, *REFUNDS, more=rule("large")).load())
    with serving(harness) as console:
        page, wide = await visit(console, "admin"), []
        await page.set_viewport_size({"width": 360, "height": 740})
        for path in ("", f"approvals/{held.approvals[0]}/edit", "runs", f"runs/{held.run}", "spend", "record", "flows"):
            await page.goto(f"{console.url}/{path}")
            await page.evaluate("document.documentElement.style.fontSize = '200%'")
            wide += [path] * await page.evaluate("document.documentElement.scrollWidth > innerWidth")
    assert wide == []


async def test_spend_counts_cached_and_reasoning_tokens(project, visit):
    usage = {"prompt_tokens": 3000, "completion_tokens": 100, "total_tokens": 4000}
    usage |= {"prompt_tokens_details": {"cached_tokens": 2000}, "completion_tokens_details": {"reasoning_tokens": 900}}
    with Provider("openai-chat", Raw(body_of("openai-chat", Answer("Done.")) | {"usage": usage})) as server:
        price = "price = { input = 10, output = 100, cache_read = 1 }"
        agent(project, model=f'{price}\ncontext_tokens = 99000\nbase_url = "{server.url}"')
        project.config.write_text(project.config.read_text().replace("scripted:script.jsonl", server.use))
        async with project.open() as harness:
            assert (await refund(harness)).status == "done"
    with serving(project.load()) as console:
        page = await visit(console, "viewer", "/spend")
        await expect(page.locator(".stat dd:not(.note)")).to_have_text(["$0.112", "$0.112", "$0.112", "4,000"])


async def test_a_timeline_of_over_300_steps_loses_none(project, visit):
    turns = [calls(*(call("lookup", order=turn * 20 + n) for n in range(20))) for turn in range(8)]
    done = await refund(harness := agent(project, *turns, final()).load())
    with serving(harness) as console:
        page = await visit(console, "viewer", f"/runs/{done.run}")
        await expect(page.locator(".timeline > li")).to_have_count(300)
        first = await (effects := page.locator(".step .eyebrow", has_text="Effect")).count()
        await page.get_by_role("link", name="Later steps").click()
        await expect(page.locator(".timeline > li").last).to_contain_text("The run ended")
        assert first + await effects.count() == 160


async def test_a_capability_s_held_suggestion_is_approved(project, visit):
    shop(project).config.write_text(project.config.read_text() + "\n" + rule("renames", on="title"))
    offer = await (harness := project.load()).suggest("title", request(), actor=ANA)
    await harness.accept(offer.grant, actor=ANA, deps=(applied := []))
    with serving(harness, deps=applied) as console:
        page = await visit(console, "approver")
        await page.get_by_role("button", name="Approve").click()
        await page.get_by_role("link", name="Follow the run").click()
        await expect(page.locator("#state .badge")).to_have_text("Done")
    assert applied == [("rename", "Cache")]


async def test_a_ruling_that_stops_a_call_does_not_say_that_it_was_allowed(project, visit):
    held = await refund(harness := agent(project, *REFUNDS, more=rule("small", "auto_approve") + rule("large")).load())
    with serving(harness) as console:
        page = await visit(console, "viewer", f"/runs/{held.run}")
        await expect(page.locator(".timeline")).to_contain_text("large")
        await expect(page.locator(".timeline")).not_to_contain_text("Allowed by")
