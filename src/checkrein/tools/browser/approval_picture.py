"""The screenshot that an approver sees of a call, or of the request that it set off."""

import asyncio
from contextlib import suppress
from typing import Any

from playwright.async_api import Error

from checkrein.tools.browser import pictures
from checkrein.tools.browser.actions import Action
from checkrein.tools.browser.view import BrowserView
from checkrein.tools.toolset import RequestGate


class ApprovalPicture:
    """One call's picture. No script runs in a page whose navigation is held, so nothing can be masked in it then."""

    def __init__(self, view: BrowserView, action: Action | None) -> None:
        self._view, self._action = view, action
        self._taken_before: dict[str, Any] = {}

    async def take(self) -> dict[str, Any]:
        """With the call's control outlined."""
        outlined = self._action.target.locator if self._action else None
        return {"image": await pictures.outlining(outlined, self._view.screenshot)}

    async def prepare(self, gate: RequestGate, seen: dict[str, Any]) -> None:
        """Take it before the call is made, if the page shows a secret and the form as it stands would be held."""
        view, action = self._view, self._action
        if not (view.reader.shows_a_secret and action and seen["element"]["submits"]):
            return
        facts = action.target.facts
        fields = {name: view.mask(value) for _, name, value in facts["values"]}
        request = {"method": facts["method"].upper(), "url": seen["element"]["href"], "fields": fields}
        if not await gate.passes(request, {"url": seen["url"], "element": seen["element"]}):
            with suppress(Error):
                self._taken_before = await self.take()

    async def while_held(self, *, navigation: bool) -> dict[str, Any]:
        view = self._view
        if self._taken_before:
            return self._taken_before
        with suppress(Exception):  # The person is asked even where no picture can be had.
            async with asyncio.timeout(min(view.timeout, pictures.PATIENCE)):
                if not navigation:
                    return await self.take()
                if not view.reader.shows_a_secret:
                    return {"image": await pictures.as_it_is(view.browser.context, await view.tabs.current())}
        return {}
