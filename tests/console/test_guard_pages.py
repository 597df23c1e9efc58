"""Standing approvals and a session's account, in real Chromium. The lines are ruled on, and never run."""

import re

import pytest
from playwright.async_api import expect

from support.consoles import serving
from support.hosts import Host, sample_project

pytestmark = pytest.mark.asyncio(loop_scope="module")
PUSH = "git push --force origin '<b>main'"


async def test_a_person_makes_an_approval_stand_withdraws_it_and_undoes_the_session(project, visit, accessible):
    sample_project(project)
    codex, harness = Host(project, "codex"), project.load()
    await codex.shell("make")
    project.write("src/app.py", "the agent's")
    await codex.shell(PUSH)
    await codex.stop()

    with serving(harness) as console:
        page = await visit(console, "approver")
        action = await page.locator("form.actions").get_attribute("action")
        await page.get_by_role("button", name="Always, for 30 days").click()
        await expect(page.locator("#standing")).to_contain_text(PUSH)
        assert console.client("approver").post(action, data={"answer": "always", "version": 1}).status_code == 303
        assert (await codex.shell(PUSH)).decision == "pass"
        await accessible(page)

        await page.get_by_role("button", name="Withdraw").click()
        await expect(page.locator("#standing")).to_have_count(0)
        await expect(page.locator("#told")).to_be_empty()
        assert (await codex.shell(PUSH)).decision == "deny"

        await page.goto(f"{console.url}/runs/{(await harness.runs())[0].run}")
        account = page.locator("section", has_text="What the agent did")
        for shown in ("src/app.py", "git.force-push", PUSH):
            await expect(account).to_contain_text(shown)
        held = page.locator(".step", has_text="until a person approves it (see the approval)").first
        await expect(held.get_by_role("link")).to_have_attribute("href", re.compile("^/approvals/[0-9a-v]{20}-1$"))
        await accessible(page)
        page.once("dialog", lambda dialog: dialog.accept())
        await page.get_by_role("button", name="Undo").click()
        await expect(page.locator(".page-head")).to_contain_text("Undone by approver")
        reader = console.client("viewer")
        assert "git.force-push" in reader.get("/flows/guard").text
        assert {reader.get(path).status_code for path in ("/flows", "/spend", "/record", "/runs")} == {200}

    assert (project.root / "src/app.py").read_text() == "first\n"
    await codex.hooks.close()
