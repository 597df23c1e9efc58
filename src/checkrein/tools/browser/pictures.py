"""Screenshots with something drawn on them: the control that an approver is asked about, or every reference."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from playwright.async_api import BrowserContext, Error, Frame, Locator, Page

from checkrein.tools.browser import scripts
from checkrein.tools.browser.snapshot import Snapshot

PATIENCE = 5
"""Seconds for the picture of a page that has a request held. One that waits for it synchronously gives none."""
Screenshot = Callable[[], Awaitable[str]]


async def outlining(control: Locator | None, take: Screenshot) -> str:
    async def outline(on: bool) -> None:
        with suppress(Error):
            if control and await control.count():
                await control.evaluate(scripts.POINT_AT, on, timeout=1000)

    await outline(True)
    picture = await take()
    await outline(False)
    return picture


async def with_references(snapshot: Snapshot, take: Screenshot) -> str:
    labels: dict[Frame, list[Any]] = {}
    for control in snapshot.controls.values():
        if "passive" not in control.node:
            labels.setdefault(control.frame, []).append([control.node["ref"], control.ref])
    try:
        for frame, its in labels.items():
            with suppress(Error):
                await frame.evaluate(scripts.LABEL, its)
        return await take()
    finally:
        for frame in labels:
            with suppress(Error):
                await frame.evaluate(scripts.LABEL, [])


async def as_it_is(context: BrowserContext, page: Page) -> str:
    """Taken by the browser, with no help from the page."""
    session = await context.new_cdp_session(page)
    return str((await session.send("Page.captureScreenshot"))["data"])
