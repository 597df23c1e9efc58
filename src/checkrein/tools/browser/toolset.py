"""The browser toolset: it starts when first needed, comes back after a death, and turns faults into results."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from checkrein.config.browser import BrowserConfig
from checkrein.config.tools import Context, ToolError
from checkrein.core.errors import CheckreinError, ConfigError, needs_extra
from checkrein.core.events import EffectResult
from checkrein.core.findings import Page
from checkrein.tools.browser import addresses
from checkrein.tools.browser.catalog import LOOKS, MOVES, check_rules, request_tool, tools
from checkrein.tools.browser.login import LoginPlan
from checkrein.tools.browser.login_required import LoginRequired
from checkrein.tools.toolset import InvalidToolCall, StatefulToolset, ToolsetDefinition, ToolsetRun, ToolsetSetup

if TYPE_CHECKING:
    from checkrein.tools.browser.session import BrowserSession

RESTARTED = (
    "The browser was restarted. It comes back signed in at its last address, and fills in again the fields that "
    "it finds there. Other tabs, the history and whatever else the page had not saved may be lost."
)


class BrowserToolset(StatefulToolset):
    """The browser's tools for one run."""

    def __init__(self, config: BrowserConfig, logins: LoginPlan, given: ToolsetRun, *, vision: bool) -> None:
        self._config, self._logins, self._given, self._run, self._vision = config, logins, given, given.run, vision
        self._place = given.place or {"url": "", "entered": {}}
        self._restarted = bool(self._place["url"])
        self._session: BrowserSession | None = None
        self._seen: dict[str, Any] = {}

    @classmethod
    def define(cls, setup: ToolsetSetup) -> ToolsetDefinition:
        project = setup.project
        if (config := project.browser) is None:
            raise ConfigError(
                'the browser needs a list of allowed origins; add [browser] with origins = ["https://..."]'
            )
        vision = all(project.models[name].vision for name in project.model_chain(setup.agent.model))
        logins = LoginPlan(config, setup.sources)

        async def open_for(given: ToolsetRun) -> StatefulToolset:
            return cls(config, logins, given, vision=vision)

        return ToolsetDefinition(tools(config, vision=vision), open_for, request_tool(project))

    async def look(self, tool: str, args: dict[str, Any], before: dict[str, Any] | None) -> dict[str, Any]:
        suspended = self._place.get("suspended")
        suspended = suspended if suspended and suspended["seen"] == before else None
        for last_try in (False, True):
            try:
                if tool == "go_to":
                    url = before["url"] if before else args["url"]
                    args = {"url": addresses.resolve(url, self._place["url"], self._config.origins)}
                self._seen = await (await self._open(come_back=tool != "go_to")).look(tool, args, before, suspended)
                break
            except ToolError as error:
                if self._session is None or tool == "go_to":
                    raise InvalidToolCall(str(error)) from None
                if self._alive:
                    raise InvalidToolCall(
                        await self._session.view.report(str(error)), page=True, place=self._here()
                    ) from None
            except LoginRequired as required:
                await self._drop()
                raise InvalidToolCall(required.obstacle["reason"], obstacle=required.obstacle) from None
            except CheckreinError:
                raise
            except Exception as error:
                if self._session:
                    await self._session.view.browser.probe()
                if self._alive or last_try:
                    await self._drop()
                    raise InvalidToolCall(f"The page could not be read: {_first_line(error)}") from None
        else:
            raise InvalidToolCall("The browser keeps dying on this page.")
        return self._seen

    async def preview(self, tool: str, args: dict[str, Any]) -> dict[str, Any]:
        shown: dict[str, Any] = {key: self._seen[key] for key in ("url", "element") if key in self._seen}
        # The person is asked even where no picture can be had.
        with suppress(Exception):
            if self._session and self._session.view.url:
                async with asyncio.timeout(self._config.timeout.total_seconds()):
                    shown |= await self._session.picture.take()
        return shown

    async def call(self, tool: str, args: dict[str, Any], context: Context) -> EffectResult:
        assert self._session is not None
        approved = self._run.state.proposal(context.idempotency_key.partition(":")[2]).approval is not None
        with self._session.calling():
            return await self._call(self._session, tool, args, approved)

    async def _call(self, session: "BrowserSession", tool: str, args: dict[str, Any], approved: bool) -> EffectResult:
        from checkrein.tools.browser.driver import never_began

        outcome, acts = "ok", tool not in LOOKS + MOVES
        try:
            done = await session.act(tool, args)
        except ToolError as error:
            outcome, done = "failed", str(error)
        except LoginRequired as required:
            return await self._stop_for_login("failed", "", required)
        except Exception as error:
            outcome, done = "failed", f"It did not work: {_first_line(error)}"
            if acts and not never_began(error):
                outcome, done = "timeout", f"It is unknown whether this took effect; check first. {_first_line(error)}"
        try:
            body = await session.after(tool, args, approved=approved) if outcome == "ok" else None
            if body is None:
                await session.read_after()
            if outcome == "ok" and session.requests.refused and not session.requests.sent:
                outcome = "failed"
            text = await session.view.report(done, body)
            image = await session.view.picture() if tool == "screenshot" and outcome == "ok" else None
        except LoginRequired as required:
            return await self._stop_for_login(outcome if acts else "failed", done * acts, required)
        except Exception as error:
            # A click returns once it is sent, so with the browser gone nobody knows whether the site heard it.
            why = _first_line(error) if self._alive else "the browser died"
            await self._drop()
            if acts and outcome != "failed":
                return EffectResult(outcome="timeout", problem=f"It is unknown whether this took effect: {why}.")
            return EffectResult(outcome="failed", problem=f"The page could not be read: {why}.")
        finally:
            session.view.tabs.answer = {}
        return _result(outcome, text).including(
            EffectResult(outcome=outcome, page=True, place=self._here(), image=image)
        )

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def return_to(self, place: Any) -> None:
        await self._drop()
        self._place = place

    def news(self) -> str | None:
        restarted, self._restarted = self._restarted, False
        return RESTARTED if restarted else None

    async def page(self) -> Page | None:
        """A gate that needs the page and gets none is broken, and so has not passed."""
        with suppress(Exception):
            if self._place["url"]:
                return await (await self._open(come_back=True)).view.page()
        return None

    @property
    def _alive(self) -> bool:
        return self._session is not None and self._session.view.browser.alive and not self._session.view.tabs.crashed

    async def _open(self, *, come_back: bool) -> "BrowserSession":
        if self._session and not self._alive:
            await self._drop()
        if self._session is None:
            with needs_extra("browser"):
                from checkrein.tools.browser.chromium import Chromium
                from checkrein.tools.browser.session import BrowserSession
                from checkrein.tools.browser.view import BrowserView

            check_rules(self._run.kernel.config, self._run.kernel.secrets)
            gate, kernel = self._given.requests, self._run.kernel
            # No rule can see a WebSocket's messages, so it connects only if none could fire on one.
            sockets = gate is None or await gate.passes({"method": "WEBSOCKET"}, None)
            browser = await Chromium.open(self._config, kernel, self._run.state.actor.tenant, sockets=sockets)
            view = BrowserView(
                browser, self._config, self._logins, self._run, vision=self._vision, in_the_goal=self._given.in_the_goal
            )
            self._session = BrowserSession(view, kernel, gate)
            try:
                await self._session.start()
            except BaseException:
                await self.close()
                raise
        if come_back and not self._session.view.url:
            await self._session.come_back(self._place)
        return self._session

    async def _drop(self) -> None:
        self._restarted = self._restarted or (self._session is not None and bool(self._place["url"]))
        await self.close()

    async def _stop_for_login(self, outcome: str, done: str, required: LoginRequired) -> EffectResult:
        """The browser is closed, so that the next one starts with the sign-in that a person saves."""
        assert self._session is not None
        self._place = self._session.place(self._session.driver.wanted)
        await self._drop()
        text = f"{done} The page was not shown. {required.obstacle['reason']}".strip()
        return _result(outcome, text).including(
            EffectResult(outcome=outcome, obstacle=required.obstacle, place=self._place)
        )

    def _here(self) -> dict[str, Any]:
        if self._session and self._session.view.url:
            self._place = self._session.place()
        return self._place


def _result(outcome: str, text: str) -> EffectResult:
    return EffectResult(outcome=outcome, value=text) if outcome == "ok" else EffectResult(outcome=outcome, problem=text)


def _first_line(error: Exception) -> str:
    """Playwright's first line says what happened, and the rest is its log."""
    return str(error).partition("\n")[0].split(": ", 1)[-1] or "it did not answer in time"
