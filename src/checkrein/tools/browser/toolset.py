"""The browser as a station: it starts when first needed, comes back after a death, and turns faults into results."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from checkrein.config.browser import BrowserConfig
from checkrein.config.tools import ToolError
from checkrein.core.errors import CheckreinError, needs_extra
from checkrein.core.findings import Page
from checkrein.kernel.effects import RawResult
from checkrein.kernel.run import Run
from checkrein.tools.browser import addresses
from checkrein.tools.browser.catalog import LOOKS, MOVES, check_rules
from checkrein.tools.browser.login import LoginPlan, LoginRequired
from checkrein.tools.toolset import InvalidToolCall, StatefulToolset

if TYPE_CHECKING:
    from checkrein.tools.browser.session import BrowserSession

RESTARTED = (
    "The browser was restarted. It comes back signed in at its last address, and fills in again the fields that "
    "it finds there. Other tabs, the history, chosen files and whatever else the page had not saved are lost."
)
_PAGE = {"page": True}


class BrowserToolset(StatefulToolset):
    def __init__(self, config: BrowserConfig, doorman: LoginPlan, run: Run, place: dict[str, Any] | None) -> None:
        self._config, self._doorman, self._run = config, doorman, run
        self._place = place or {"url": "", "entered": {}}
        self._restarted = bool(self._place["url"])
        self._pilot: BrowserSession | None = None
        self._seen: dict[str, Any] = {}

    async def look(self, tool: str, args: dict[str, Any], before: dict[str, Any] | None) -> dict[str, Any]:
        for last_try in (False, True):
            try:
                if tool == "go_to":
                    url = before["url"] if before else args["url"]
                    args = {"url": addresses.resolve(url, self._place["url"], self._config.origins)}
                self._seen = await (await self._open(come_back=tool != "go_to")).look(tool, args, before)
                break
            except ToolError as error:
                if self._pilot is None or tool == "go_to":
                    raise InvalidToolCall(str(error)) from None
                if self._alive:
                    raise InvalidToolCall(
                        await self._pilot.report(str(error)), _PAGE, place=await self._here()
                    ) from None
            except LoginRequired as barred:
                await self._drop()
                raise InvalidToolCall(barred.obstacle["reason"], obstacle=barred.obstacle) from None
            except CheckreinError:
                raise
            except Exception as error:
                if self._pilot:
                    await self._pilot.browser.probe()
                if self._alive or last_try:
                    await self._drop()
                    raise InvalidToolCall(f"The page could not be read: {_said(error)}") from None
        else:
            raise InvalidToolCall("The browser keeps dying on this page.")
        return self._seen

    async def preview(self, tool: str, args: dict[str, Any]) -> dict[str, Any]:
        shown: dict[str, Any] = {key: self._seen[key] for key in ("url", "element") if key in self._seen}
        # The person is asked even where no picture can be had.
        with suppress(Exception):
            if self._pilot and self._pilot.url:
                async with asyncio.timeout(self._config.timeout.total_seconds()):
                    shown |= await self._pilot.preview()
        return shown

    async def call(self, tool: str, args: dict[str, Any]) -> RawResult:
        from checkrein.tools.browser.session import never_began

        pilot, outcome, acts = self._pilot, "ok", tool not in LOOKS + MOVES
        assert pilot is not None
        try:
            done = await pilot.act(tool, args)
        except ToolError as error:
            outcome, done = "failed", str(error)
        except LoginRequired as barred:
            return await self._barred("failed", "", barred)
        except Exception as error:
            outcome, done = "failed", f"It did not work: {_said(error)}"
            if acts and not never_began(error):
                outcome, done = "timeout", f"It is unknown whether this took effect; check first. {_said(error)}"
        try:
            text = await pilot.report(done, await pilot.after(tool, args) if outcome == "ok" else await _all(pilot))
            extra = {"image": await pilot.picture()} if tool == "screenshot" and outcome == "ok" else {}
        except LoginRequired as barred:
            return await self._barred(outcome if acts else "failed", done * acts, barred)
        except Exception as error:
            # A click returns once it is sent, so with the browser gone nobody knows whether the site heard it.
            why = _said(error) if self._alive else "the browser died"
            await self._drop()
            if acts and outcome != "failed":
                return RawResult("timeout", {}, {"problem": f"It is unknown whether this took effect: {why}."})
            return RawResult("failed", {}, {"problem": f"The page could not be read: {why}."})
        finally:
            pilot.tabs.answer = {}
        return RawResult(
            outcome, _PAGE, {"value" if outcome == "ok" else "problem": text, "place": await self._here()} | extra
        )

    async def close(self) -> None:
        pilot, self._pilot = self._pilot, None
        if pilot:
            try:
                await pilot.tabs.close()
            finally:
                await pilot.browser.close()

    def news(self) -> str | None:
        restarted, self._restarted = self._restarted, False
        return RESTARTED if restarted else None

    async def page(self) -> Page | None:
        """A gate that needs the page and gets none is broken, and so has not passed."""
        with suppress(Exception):
            if self._place["url"]:
                return await (await self._open(come_back=True)).page()
        return None

    @property
    def _alive(self) -> bool:
        return self._pilot is not None and self._pilot.browser.alive and not self._pilot.tabs.crashed

    async def _open(self, *, come_back: bool) -> "BrowserSession":
        if self._pilot and not self._alive:
            await self._drop()
        if self._pilot is None:
            with needs_extra("browser"):
                from checkrein.tools.browser.chromium import Chromium
                from checkrein.tools.browser.session import BrowserSession

            check_rules(self._run.kernel.config, self._run.kernel.secrets)
            browser = await Chromium.open(self._config, self._run.kernel, self._run.state.actor.tenant)
            self._pilot = BrowserSession(browser, self._config, self._doorman, self._run)
        if come_back and not self._pilot.url:
            await self._pilot.come_back(self._place)
        return self._pilot

    async def _drop(self) -> None:
        self._restarted = self._restarted or (self._pilot is not None and bool(self._place["url"]))
        await self.close()

    async def _barred(self, outcome: str, done: str, barred: LoginRequired) -> RawResult:
        """The browser is closed, so that the next one starts with the sign-in that a person saves."""
        assert self._pilot is not None
        self._place = await self._pilot.place(self._pilot.wanted)
        await self._drop()
        text = f"{done} The page was not shown. {barred.obstacle['reason']}".strip()
        content = {"value" if outcome == "ok" else "problem": text, "obstacle": barred.obstacle, "place": self._place}
        return RawResult(outcome, {}, content)

    async def _here(self) -> dict[str, Any]:
        if self._pilot and self._pilot.url:
            self._place = await self._pilot.place()
        return self._place


async def _all(pilot: "BrowserSession") -> str:
    return (await pilot.read()).text()


def _said(error: Exception) -> str:
    """Playwright's first line says what happened, and the rest is its log."""
    return str(error).partition("\n")[0].split(": ", 1)[-1] or "it did not answer in time"
