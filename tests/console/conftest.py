"""The console in real Chromium. A module that uses these sets

pytestmark = pytest.mark.asyncio(loop_scope="module")
"""

from importlib.resources import files
from urllib.parse import urlsplit

import pytest
import pytest_asyncio

from support.chromium import chromium

DESK, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
FAULTS = """async () => {
  if (!window.axe) loadAxe.call(window);
  const { violations } = await axe.run({ resultTypes: ["violations"] });
  const found = violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}`));
  return document.documentElement.scrollWidth > innerWidth ? [...found, "it scrolls sideways"] : found;
}"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def tab():
    """`await tab(n)` is the nth page, with cookies of its own. Tests share them, since a new one is slow to start."""
    source, pages = files("axe_playwright_python").joinpath("axe.min.js").read_text("utf-8"), []

    async def nth(number):
        if number == len(pages):
            pages.append(page := await browser.new_page(viewport=DESK))
            page.set_default_timeout(60_000)
            await page.add_init_script(f"window.loadAxe = function () {{{source}\n}}")
        return pages[number]

    async with chromium() as browser:
        yield nth


@pytest_asyncio.fixture(loop_scope="module")
async def visit(tab):
    """`await visit(console, "approver", "/runs")` is a page signed in with that token, or with None signed out.

    A script error, a breach of the content security policy or a request to another origin fails the test.
    """
    used, faults = [], []

    async def open_page(console, name, path="/"):
        page, home = await tab(len(used)), urlsplit(console.url).netloc
        watches = {
            "pageerror": lambda error: faults.append(error),
            "console": lambda said: "Content Security Policy" in said.text and faults.append(said.text),
            "request": lambda asked: urlsplit(asked.url).netloc != home and faults.append(asked.url),
        }
        used.append((page, watches))
        for event, watch in watches.items():
            page.on(event, watch)
        if name:
            await page.request.get(console.link(name), max_redirects=0)
        await page.goto(console.url + path)
        return page

    yield open_page
    for page, watches in used:
        await page.goto("about:blank")
        await page.unroute_all()
        await page.set_viewport_size(DESK)
        await page.context.clear_cookies()
        for event, watch in watches.items():
            page.remove_listener(event, watch)
    assert faults == []


@pytest.fixture(scope="session")
def accessible():
    """`await accessible(page)` runs all of axe-core on the page as it stands: dark on a phone, and light on a desk."""

    async def check(page):
        found = {}
        for scheme, size in (("dark", PHONE), ("light", DESK)):
            await page.emulate_media(color_scheme=scheme)
            await page.set_viewport_size(size)
            found[scheme] = await page.evaluate(FAULTS)
        assert found == {"dark": [], "light": []}, (page.url, found)

    return check
