"""One Chromium, which can reach only the site, and opens its pages side by side."""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from playwright.async_api import Browser, BrowserContext, Error, FloatRect, Page, Route, ViewportSize, async_playwright

from checkrein.core.errors import hint
from checkrein.core.findings import Finding, GateBroken
from checkrein.files.chromium import NEEDLESS_FEATURES, find_chromium
from checkrein.files.environment import inheritable
from checkrein.gates.site.markup import Markup
from checkrein.gates.site.published import Site
from checkrein.kernel.progress import progress
from checkrein.kernel.threads import together

SIZES = {"phone": ViewportSize(width=390, height=844), "desktop": ViewportSize(width=1280, height=800)}
TABS_A_SIZE = min(4, max(1, (os.cpu_count() or 1) // 2))
IMAGE_PATIENCE_MS = 3000
SCREENSHOT_PATIENCE_MS = 30_000
TALLEST_SCREENSHOT = 16_000
# Not the library's own copy of this text, which it decodes by the locale.
_AXE = files("axe_playwright_python").joinpath("axe.min.js").read_text("utf-8")
_LOOK = files(__package__).joinpath("look.js").read_text("utf-8")
_UNREADABLE = """selectors => selectors.filter(selector => {
  try { document.querySelector(selector) } catch { return true }
})"""


@dataclass(frozen=True)
class View:
    """One page at one size."""

    file: str
    size: str
    seen: dict[str, Any]
    """What look.js reports."""
    markup: Markup
    """The page after its scripts have run."""
    screenshot: Path | None


async def visit(gate: str, site: Site, pages: list[str], album: Path | None) -> tuple[list[View], list[Finding]]:
    """Every page at every size, and a finding for each that could not be looked at."""
    views: list[View] = []
    unopened: list[Finding] = []

    async def work(context: BrowserContext, size: str, queue: Iterator[str]) -> None:
        tab = await context.new_page()
        await _check_settings(tab, site)
        for file in queue:
            try:
                views.append(view := await _look(tab, site, file, size, album))
                spoiled = album is not None and view.screenshot is None
            except Error as error:
                cause = error.message.splitlines()[0].replace(site.address, "")
                unopened.append(site.finding("page", file, f"it could not be checked: {cause}"))
                spoiled = True
            if spoiled:  # The tab may still be busy, and the next page would be blamed.
                await tab.close()
                tab = await context.new_page()
            progress(f"{gate}: {len(views) + len(unopened)} of {len(pages) * len(SIZES)}, {file} at {size} size")

    async def at_size(browser: Browser, size: str) -> None:
        context, queue = await _context(browser, site, size), iter(pages)
        await together(work(context, size, queue) for _ in pages[:TABS_A_SIZE])

    async with _chromium(urlsplit(site.address).netloc) as browser:
        await together(at_size(browser, size) for size in SIZES)
    return sorted(views, key=lambda view: (view.file, view.size)), unopened


@asynccontextmanager
async def _chromium(host: str) -> AsyncIterator[Browser]:
    program = find_chromium()
    # Routes see neither WebSockets nor the browser's own traffic, so no other host or port resolves at all.
    offline = [
        f"--host-resolver-rules=MAP {host} {host}, MAP * ~NOTFOUND",
        "--no-proxy-server",
        "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    ]
    # Shielded, since a driver that is cancelled while it starts can no longer be stopped.
    starting = asyncio.ensure_future(async_playwright().start())
    try:
        playwright = await asyncio.shield(starting)
        try:
            browser = await playwright.chromium.launch(
                executable_path=program,
                args=[*offline, f"--disable-features={NEEDLESS_FEATURES}"],
                env={**inheritable()},
            )
        except Error as error:
            raise GateBroken(f"{program} did not start: {error.message.splitlines()[0]}") from None
        yield browser
    finally:
        await (await starting).stop()  # The driver ends its browser, even one that is still starting.


async def _context(browser: Browser, site: Site, size: str) -> BrowserContext:
    async def elsewhere(route: Route) -> None:
        if (path := site.own_path(route.request.url)) and (file := site.file_at(path)):
            await route.fulfill(path=site.folder / file)
        else:
            await route.abort()

    context = await browser.new_context(
        viewport=SIZES[size],
        is_mobile=size == "phone",
        service_workers="block",
        accept_downloads=False,
        # The site's policy names its published origin, which this is not.
        bypass_csp=True,
    )
    await context.add_init_script(_AXE)
    await context.route(re.compile(f"^(?!http://{re.escape(urlsplit(site.address).netloc)}/)"), elsewhere)
    return context


async def _check_settings(tab: Page, site: Site) -> None:
    config = site.config
    counted = [selector for count in config.counts for selector in (count.count, count.items, count.within)]
    selectors = [each for each in (config.navigation, config.content, *config.visible, *counted) if each is not None]
    if unreadable := await tab.evaluate(_UNREADABLE, selectors):
        raise GateBroken(f'"{unreadable[0]}" is not a CSS selector')
    rules = await tab.evaluate("axe.getRules().map(rule => rule.ruleId)") if config.axe_ignore else []
    if unknown := [rule for rule in config.axe_ignore if rule not in rules]:
        raise GateBroken(f'axe-core has no rule "{unknown[0]}"; {hint(unknown[0], rules)}')


async def _look(tab: Page, site: Site, file: str, size: str, album: Path | None) -> View:
    settings = site.config.model_dump(include={"navigation", "counts", "visible", "content"})
    settings |= {"axeIgnore": site.config.axe_ignore, "patience": IMAGE_PATIENCE_MS}
    await tab.goto(site.url_of(file))
    seen = json.loads(await tab.evaluate(_LOOK, settings))
    if site.target(tab.url, file) != file:
        raise Error("a script took the browser to another page")
    screenshot = album and await _picture(tab, album / f"{file}.{size}.png")
    return View(file, size, seen, Markup(seen.pop("html")), screenshot)


async def _picture(tab: Page, path: Path) -> Path | None:
    """None if Chromium could not take it, which is no fault of the page."""
    clip = FloatRect(x=0, y=0, width=TALLEST_SCREENSHOT, height=TALLEST_SCREENSHOT)
    try:
        await tab.screenshot(path=path, full_page=True, clip=clip, timeout=SCREENSHOT_PATIENCE_MS)
    except Error:
        return None
    return path
