"""A conversation's page reads as a chat."""

import pytest
from playwright.async_api import expect

from checkrein.console.pages import conversation

from support.chats import shop
from support.consoles import serving
from support.projects import ANA, BO

pytestmark = pytest.mark.asyncio(loop_scope="module")
expect.set_options(timeout=30_000)


async def test_it_shows_who_said_what_with_the_calls_between_and_follows_the_next_message(
    project, visit, accessible, monkeypatch
):
    harness = shop(project).load()
    chat = harness.chat("support", actor=ANA, id="c-1", history=[{"role": "user", "text": "Earlier"}])
    run = (await chat.send("<b>Hello</b>")).run
    with serving(harness) as console:
        page = await visit(console, "viewer", f"/runs/{run}")
        lines = page.locator("#conversation > .chat > li")
        await expect(lines.locator(".text")).to_have_text(["<b>Hello</b>", "You said: <b>Hello</b>"])
        await expect(page.locator("#conversation details")).to_contain_text("Earlier")

        asked = await chat.send("pay 20")
        await expect(lines.last).to_contain_text("pay_back (order 7, amount 20.0) Waits for ana")
        await accessible(page)
        await chat.confirm(asked.approvals[0])
        await chat.send("refund 5")
        await expect(lines.last).to_contain_text("Waits for an approver")
        await harness.cancel(run, actor=BO)
        said = ["pay 20", "You get 20 back.", "Went to ana", "Done", "That is done.", "refund 5", "Cancelled"]
        await expect(lines).to_contain_text(said)
        await expect(page.locator("#live")).to_have_count(0)

        monkeypatch.setattr(conversation, "LATEST", 1)
        await page.reload()
        await expect(page.locator("#conversation")).to_contain_text("also has the 4 earlier exchanges")
        await harness.audit_prune(actor=BO, older_than="0s")
        await page.reload()
        await expect(page.get_by_text("was pruned. Its facts remain")).to_be_visible()
        await expect(page.locator("#conversation")).to_have_count(0)
