"""A person signs in, in a visible window, and the sign-in is saved for the runs that follow."""

import asyncio
import os
import sys
from contextlib import suppress

from checkrein.config.browser import BrowserConfig, origin_of
from checkrein.core.actors import Actor
from checkrein.core.errors import ConfigError, InputError, hint, needs_extra
from checkrein.core.events import SignedIn
from checkrein.core.status import Stop
from checkrein.journal.queries import ADMIN_FLOW
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.progress import progress
from checkrein.kernel.run import Run
from checkrein.tools.browser.login_required import LoginRequired

with needs_extra("browser"):
    from playwright.async_api import Error

    from checkrein.tools.browser.chromium import Chromium
    from checkrein.tools.browser.login_detection import signed_in, survey

POLL = 0.2


async def sign_in(kernel: Kernel, address: str, actor: Actor) -> Run:
    """`address` is a declared origin, or a page on one."""
    if (config := kernel.config.browser) is None:
        raise ConfigError('there is no browser to sign in; add [browser] with origins = ["https://..."]')
    if (origin := origin_of(address)) is None or origin not in config.origins:
        raise InputError(f'"{(origin or address)[:200]}" is not in browser.origins; {hint(address, config.origins)}')
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise ConfigError("there is no screen to show a window on; run this on a desktop, or through ssh -X")
    browser = await Chromium.open(config, kernel, actor.tenant, visible=True)
    try:
        stop = await _wait_for_sign_in(browser, config, origin, address.strip())
    except LoginRequired as required:
        raise ConfigError(str(required)) from None
    finally:
        await browser.close()
    run = Run.start(kernel, "login", ADMIN_FLOW, actor)
    run.record(SignedIn(origin=origin, method="person", outcome="ok" if stop.status == "done" else "failed"))
    await run.stop(stop)
    return run


async def _wait_for_sign_in(browser: Chromium, config: BrowserConfig, origin: str, address: str) -> Stop:
    logins = [login for login in config.logins if login.origin == origin]
    refused: list[str] = []

    def failed(why: str) -> Stop:
        refused.extend(browser.blocked())
        kept_out = f" The window was refused {', '.join(sorted(set(refused)))}; see browser.login_origins."
        return Stop("failed", f"{why}, so no sign-in was saved.{kept_out if refused else ''}")

    async def confirmed() -> bool:
        for page in browser.context.pages:
            with suppress(Error):  # The person may close it at any moment.
                frames = await survey(page, config)
                if any(signed_in(login, frames) for login in logins):
                    return True
        return False

    try:
        page = await browser.context.new_page()
        await page.goto(address, wait_until="commit")
    except Error:
        return failed(f"{origin} could not be opened")
    while await browser.probe() and browser.context.pages:
        if await confirmed():
            break
        refused.extend(browser.blocked())
        progress(f"Refused {refused[-1]}: see browser.login_origins" if refused else "Waiting for you to sign in")
        await asyncio.sleep(POLL)
    else:
        if logins:
            return failed(f'The window was closed before "{logins[0].success}" showed')
    try:
        await browser.save()
    except Error:
        return failed("Chromium was ended")
    return Stop("done", f"The sign-in to {origin} is saved.")
