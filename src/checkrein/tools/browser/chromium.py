"""One Chromium that is kept to the allowed origins, from its start to its end.

Playwright's driver holds the browser by a pipe, and we hold the driver by another. Each ends when its pipe closes,
so neither outlives a harness that is killed.
"""

import asyncio
import os
import re
import signal
from contextlib import suppress
from typing import Self

from checkrein.config.browser import BrowserConfig
from checkrein.core.errors import ConfigError, needs_extra
from checkrein.files.chromium import NEEDLESS_FEATURES, find_chromium
from checkrein.files.environment import inheritable
from checkrein.kernel.kernel import Kernel
from checkrein.tools.browser import scripts
from checkrein.tools.browser.saved_logins import SavedLogins

with needs_extra("browser"):
    from playwright.async_api import (
        Browser,
        BrowserContext,
        CDPSession,
        Error,
        Playwright,
        ViewportSize,
        async_playwright,
    )

    from checkrein.tools.browser.keyboard import KeyboardLock
    from checkrein.tools.browser.origin_filter import OriginFilter

PATIENCE = 5
"""Seconds for a browser to hand over its cookies, and again to leave, before it is killed."""
_QUIET = (
    "--disable-domain-reliability",
    "--no-pings",
    f"--disable-features={NEEDLESS_FEATURES}",
    # An error page would ask for its address again and again, though no call did.
    "--disable-auto-reload",
)
_WHY = re.compile(r"\[err\] (?:\[[^]]*\] )?(.*(?:sandbox|X server|error while loading).*)")


class Chromium:
    """One Chromium process and its context, which can reach only the allowed origins."""

    context: BrowserContext
    _session: CDPSession

    def __init__(self, origin_filter: OriginFilter, saved: SavedLogins) -> None:
        self.saved, self.keyboard = saved, KeyboardLock()
        self._filter = origin_filter
        self._driver: asyncio.Future[Playwright] | None = None
        self._browser: Browser | None = None
        self._group: int | None = None
        self._lost = False
        self._closing: asyncio.Future[None] | None = None

    @classmethod
    async def open(
        cls, config: BrowserConfig, kernel: Kernel, tenant: str | None, visible: bool = False, *, sockets: bool = True
    ) -> Self:
        """With this tenant's saved sign-ins. A `visible` one is for a person. `sockets` lets WebSockets connect."""
        program, origins = find_chromium(), [*config.origins, *(config.login_origins if visible else ())]
        self = cls(OriginFilter(origins, sockets), SavedLogins(kernel, tenant))
        try:
            await self._start(program, config, kernel, visible)
        except BaseException as error:
            await self.close()
            if isinstance(error, Error):
                why = found[1] if (found := _WHY.search(error.message)) else error.message.splitlines()[0]
                advice = "run it by hand to see why, or set CHECKREIN_CHROMIUM to another"
                raise ConfigError(f"{program} did not start ({why.strip()[:200]}); {advice}") from None
            raise
        return self

    async def _start(self, program: str, config: BrowserConfig, kernel: Kernel, visible: bool) -> None:
        # Shielded, since a driver that is cancelled while it starts can no longer be stopped.
        self._driver = asyncio.ensure_future(async_playwright().start())
        playwright = await asyncio.shield(self._driver)
        await playwright.selectors.register("ref", scripts.BY_REF)
        self._browser = browser = await playwright.chromium.launch(
            executable_path=program,
            headless=not visible,
            args=[*await self._filter.put_up(), *_QUIET],
            env={name: value for name, value in inheritable().items() if not _is_secret(kernel, value)},
            chromium_sandbox=config.sandbox,
            handle_sigint=False,
        )
        self._session = await browser.new_browser_cdp_session()
        processes = await self._session.send("SystemInfo.getProcessInfo")
        with suppress(OSError):
            self._group = os.getpgid(next(each["id"] for each in processes["processInfo"] if each["type"] == "browser"))

        async def new_context() -> BrowserContext:
            return await browser.new_context(
                storage_state=self.saved.state,
                viewport=None if visible else ViewportSize(width=1280, height=800),
                no_viewport=visible or None,
                accept_downloads=config.folder is not None and not visible,
            )

        try:
            self.context = await new_context()
        except Error:
            self.saved.forget()  # It holds something that Chromium will not take.
            self.context = await new_context()
        self.context.set_default_timeout(config.timeout.total_seconds() * 1000)
        await self._filter.guard(browser, self.context)
        await self.keyboard.fit(self.context)
        await self.context.add_init_script(scripts.HOOKS)

    @property
    def alive(self) -> bool:
        return not (self._closing or self._lost) and self._browser is not None and self._browser.is_connected()

    async def probe(self) -> bool:
        """`alive`, after asking. Playwright tells of a browser's death, but not of its own driver's."""
        try:
            await asyncio.wait_for(self._session.send("Browser.getVersion"), PATIENCE)
        except Exception:  # A dead driver's error may be a bare Exception.
            self._lost = True
        return self.alive

    async def devtools(self) -> CDPSession:
        """A new session with the whole browser."""
        assert self._browser is not None
        return await self._browser.new_browser_cdp_session()

    def blocked(self) -> list[str]:
        """The origins that pages were refused since this was last asked."""
        return self._filter.refused()

    async def save(self, *, fresh: bool = True) -> None:
        await asyncio.to_thread(self.saved.write, await self.context.storage_state(indexed_db=True), fresh=fresh)

    async def close(self) -> None:
        """It goes on to the end even if the caller is cancelled."""
        self._closing = self._closing or asyncio.ensure_future(self._end())
        try:
            await asyncio.shield(self._closing)
        except asyncio.CancelledError:
            await self._closing
            raise

    async def _end(self) -> None:
        try:
            if (
                self._browser
                and self._browser.is_connected()
                and not self._lost
                and hasattr(self, "context")
                and self.saved.state
            ):
                # Sites renew their cookies as they go. Failing to keep those costs at most a sign-in.
                saving = asyncio.ensure_future(self._renew())
                await asyncio.wait([saving], timeout=PATIENCE)
                saving.cancel()
        finally:
            try:
                await self._stop_driver()
            finally:
                self._filter.take_down()

    async def _renew(self) -> None:
        with suppress(Exception):  # A dead driver's error is a bare Exception.
            await self.save(fresh=False)

    async def _stop_driver(self) -> None:
        if self._driver is None:
            return
        # The driver ends its browser, even one that is still starting, but waits long for one that hangs.
        stopping = asyncio.ensure_future((await self._driver).stop())
        await asyncio.wait([stopping], timeout=PATIENCE)
        if not stopping.done() and self._group and self._group != os.getpgrp():
            with suppress(OSError):
                os.killpg(self._group, signal.SIGKILL)
        await stopping


def _is_secret(kernel: Kernel, value: str) -> bool:
    return any((start, end) == (0, len(value)) for start, end, _ in kernel.secrets.found_in(value))
