"""The pages as they are deployed: on PostgreSQL and Temporal, under a prefix, behind nginx with TLS."""

from playwright.async_api import expect

from support.chromium import chromium
from support.consoles import serving
from support.nginx import nginx
from support.projects import ANA


async def test_a_person_signs_in_approves_and_watches_the_run_end(cluster, tmp_path_factory):
    expect.set_options(timeout=30_000)
    with (
        serving(cluster.harness, prefix="/ops") as console,
        nginx(tmp_path_factory.mktemp("nginx"), console.url.removesuffix("/ops")) as front,
    ):
        async with chromium() as browser:
            page, home, replies = await browser.new_page(ignore_https_errors=True), f"{front}/ops", []
            page.on("response", lambda reply: replies.append(reply))
            await page.goto(console.link("admin").replace(console.url, home))
            [cookie] = await page.context.cookies()
            assert (cookie["secure"], cookie["path"]) == (True, "/ops/")
            await expect(page.locator("#live")).to_have_text("Live")

            await cluster.harness.run("support", "Refund order 7.", actor=ANA)
            await page.get_by_role("button", name="Approve").click()
            await page.get_by_role("link", name="Follow the run").click()
            await expect(page.locator("#state .badge")).to_have_text("Done")
            for name in ("Runs", "Spend", "Record", "Flows"):
                await page.get_by_role("navigation", name="Main").get_by_role("link", name=name).click()
                await expect(page.get_by_role("heading", level=1)).to_have_text(name)
    assert [reply.url for reply in replies if reply.status >= 400 or not reply.url.startswith(home)] == []
