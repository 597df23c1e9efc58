"""Brings a page that was just loaded back to where the model had left it."""

from contextlib import suppress
from typing import Any

from playwright.async_api import Error

from checkrein.config.tools import ToolError
from checkrein.tools.browser.driver import Driver
from checkrein.tools.browser.snapshot import digest
from checkrein.tools.browser.trail import Trail
from checkrein.tools.browser.view import BrowserView


async def replay(trail: Trail, view: BrowserView, driver: Driver, *, silenced: bool) -> None:
    """Fields are set to what they held, so nothing is toggled back. What can no longer be done is passed over.

    Other steps are made again only in a browser that is `silenced`, from which no change can leave.
    """

    async def again(tool: str, args: dict[str, Any], seen: dict[str, Any]) -> None:
        with suppress(Error, ToolError):
            action = await view.inspector.action(await view.tabs.current(), tool, args, seen)
            if silenced or (action and not action.element()["submits"]):
                await (driver.use(action) if action else driver.command(tool, args))
                await view.read()

    async def fill_in(but: set[str]) -> None:
        for identity, made in trail.entered.items():
            control = None if identity in but else view.snapshot.find(identity)
            if control and digest(control.state) != made["state"]:
                await again(made["tool"], made["args"], {"identity": identity})

    # A dialog that a step opens can hide some fields, and bring others.
    await fill_in(but={step["seen"].get("identity") for step in trail.steps})
    for step in trail.steps if silenced else ():
        await again(step["tool"], step["args"], step["seen"])
    await fill_in(but=set())
