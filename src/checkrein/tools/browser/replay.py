"""Brings a page that was just loaded back to where the model had left it."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from playwright.async_api import Error

from checkrein.config.tools import ToolError
from checkrein.tools.browser.driver import POLL, Driver
from checkrein.tools.browser.snapshot import digest
from checkrein.tools.browser.tabs import PATIENCE
from checkrein.tools.browser.trail import Trail
from checkrein.tools.browser.view import BrowserView


class Replay:
    """Does a trail again, and passes over what can no longer be done.

    Fields are set to what they held, so nothing is toggled back. Other steps are made again only in a browser that is
    `silenced`, from which no change can leave.
    """

    def __init__(self, trail: Trail, view: BrowserView, driver: Driver, *, silenced: bool) -> None:
        self._trail, self._view, self._driver, self._silenced = trail, view, driver, silenced
        self._deadline: float | None = None

    async def run(self) -> None:
        trail = self._trail
        stepped = {step["seen"].get("identity") for step in trail.steps}
        # A dialog that a step opens can hide some fields, and bring others.
        for identity in trail.entered:
            if identity not in stepped:
                await self._fill_in(identity)
        for step in trail.steps if self._silenced else ():
            if "ref" in step["args"]:
                await self._wait_for(step["seen"]["identity"])
            await self._again(step["tool"], step["args"], step["seen"])
        for identity in trail.entered:
            await self._wait_for(identity)
            await self._fill_in(identity)

    async def _wait_for(self, identity: str) -> None:
        """An editor often comes well after its page. A control that is gone for good costs this wait only once."""
        view = self._view
        if view.snapshot.find(identity):
            return
        if self._deadline is None:
            with suppress(Error):
                await (await view.tabs.current()).wait_for_load_state("networkidle")
            self._deadline = time.monotonic() + PATIENCE
        while not (await view.read()).find(identity) and time.monotonic() < self._deadline:
            await asyncio.sleep(POLL)

    async def _fill_in(self, identity: str) -> None:
        made, control = self._trail.entered[identity], self._view.snapshot.find(identity)
        if control and digest(control.state) != made["state"]:
            await self._again(made["tool"], made["args"], {"identity": identity})

    async def _again(self, tool: str, args: dict[str, Any], seen: dict[str, Any]) -> None:
        view, driver = self._view, self._driver
        with suppress(Error, ToolError):
            action = await view.inspector.action(await view.tabs.current(), tool, args, seen)
            if self._silenced or (action and not action.element()["submits"]):
                await (driver.use(action) if action else driver.command(tool, args))
                await view.read()
