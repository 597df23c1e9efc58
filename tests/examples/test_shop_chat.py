"""The shop's web chat in real Chromium, on a phone, against the server that `make shop` starts."""

import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from importlib.resources import files

import pytest
from playwright.async_api import expect

from support.chromium import chromium, open_page
from support.projects import ROOT

AXE = files("axe_playwright_python").joinpath("axe.min.js").read_text("utf-8")
FAULTS = """async () => {
  const found = (await axe.run()).violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}`));
  const wide = [...document.querySelectorAll("html, #scroller")].some((one) => one.scrollWidth > one.clientWidth);
  return wide ? [...found, "it scrolls sideways"] : found;
}"""
SLOWLY = {"timeout": 30_000}


class Server:
    """The socket outlives each process, as it does behind a proxy."""

    def __init__(self, root):
        self.root, self.listener = root, socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}/"

    @contextmanager
    def running(self):
        fd = self.listener.fileno()
        command = [sys.executable, "-m", "uvicorn", "--app-dir", self.root, "--factory", "app:start", "--fd", str(fd)]
        with subprocess.Popen([*command, "--log-level", "warning"], pass_fds=[fd]) as process:
            try:
                yield
            finally:
                process.kill()


@pytest.fixture
def server(project):
    ignore = shutil.ignore_patterns(".checkrein", "shop.db*", "__pycache__")
    shutil.copytree(ROOT / "examples" / "support", project.root, ignore=ignore, dirs_exist_ok=True)
    with (server := Server(project.root)).listener:
        yield server


async def faults(page):
    await page.evaluate(AXE)
    found = []
    for scheme in ("dark", "light"):
        await page.emulate_media(color_scheme=scheme)
        found += await page.evaluate(FAULTS)
    return found


async def sees(page, text):
    await expect(page.get_by_role("log")).to_contain_text(text, **SLOWLY)
    await expect(page.get_by_role("button", name="Send")).to_be_visible(**SLOWLY)


async def take_hint(page, answer):
    await page.get_by_role("button", name="Try:").click()
    await sees(page, answer)


async def write(page, text):
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")


async def test_the_tour_through_a_restart_a_reload_and_a_supervisor(server):
    async with chromium() as browser:
        with server.running():
            page = await (context := await browser.new_context(viewport={"width": 360, "height": 740})).new_page()
            await page.goto(server.url)
            confirm = page.get_by_role("button", name="Confirm")
            await take_hint(page, "Your orders are 7, 8, 9, 10, 11.")
            await take_hint(page, "Return the blue teapot, and refund 16.63 to the card ending 4242")
            await expect(confirm).to_be_enabled()
            assert await faults(page) == []
        with server.running():
            await confirm.dblclick()
            await sees(page, "You will get 16.63 back.")
            await take_hint(page, "only a pending order can be cancelled")
            await take_hint(page, "Return the grey armchair")
            await write(page, "yes")
            await sees(page, "Withdrawn, and nothing was changed.")
            await write(page, "Return order 9.")
            await confirm.click()
            await sees(page, "You will get 420.00 back.")
            await take_hint(page, "Cancel the wool rug")
            await confirm.click()
            await sees(page, "A supervisor is looking at this.")
            await take_hint(page, "Order 8, the lamp, is pending.")
            before = await page.get_by_role("log").inner_text()
            await page.reload()
            await sees(page, "Order 8, the lamp, is pending.")
            assert await page.get_by_role("log").inner_text() == before
            assert await faults(page) == []

            async with context.expect_page() as opened:
                await page.get_by_role("link", name="Supervisor").click()
            await (await opened.value).get_by_role("button", name="Approve").click()
            await sees(page, "You will get 180.00 back.")
            assert await page.locator(".card .state").all_inner_texts() == [
                "Done.",
                "Withdrawn, and nothing was changed.",
                "Done.",
                "Done.",
            ]


async def test_what_a_model_writes_stays_text_and_a_reply_can_be_stopped(server):
    echo = (
        'TOUR = []\ndef reply(prompt):\n    return {"text": prompt.messages[-1].text, "pace": 60 * (prompt.turn == 1)}'
    )
    (server.root / "clerk.py").write_text(echo)
    markup = "<img src=x onerror=alert(1)><b>bold</b>[link](javascript:alert(1))" + "w" * 200
    with server.running():
        async with chromium() as browser, open_page(browser, server.url) as page:
            await page.set_viewport_size({"width": 320, "height": 480})
            await write(page, markup)
            await expect(page.locator("#log .assistant")).to_have_text(markup, **SLOWLY)
            assert await page.locator("#log :is(img, b, a)").count() == 0
            await sees(page, "bold")
            await write(page, "Never mind")
            await expect(page.locator("#log .assistant").last).to_have_text("Never", **SLOWLY)
            await page.get_by_role("button", name="Stop").click()
            await sees(page, "An unfinished answer was withdrawn.")
            assert await faults(page) == []
