"""Recognises a login page, in one round trip to the browser."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from playwright.async_api import Error, Frame, Page
from playwright.async_api import TimeoutError as TimedOut

from checkrein.config.browser import BrowserConfig, LoginConfig, origin_of
from checkrein.tools.browser.login_required import LoginRequired

POLL = 0.05
_UNREADABLE = '"{}" in [[browser.logins]] is not a CSS selector'
_WALLS = files(__package__).joinpath("login_detection.js").read_text("utf-8")


@dataclass(frozen=True)
class LoginSigns:
    """What login_detection.js reports of one frame."""

    frame: Frame
    origin: str
    shown: Sequence[str]
    document: float
    """Differs from one load to the next."""
    loading: bool
    captcha: bool = False
    password: bool = False
    challenges: bool = False
    """It is little more than a CAPTCHA."""
    asks: bool = False
    """It looks like a login page, whatever is declared."""
    changes: bool = False
    """Its password fields are for choosing a new password."""


async def survey(page: Page, config: BrowserConfig) -> list[LoginSigns]:
    """Every frame that is on a declared origin."""
    selectors = _selectors(config)

    async def look(frame: Frame) -> LoginSigns | None:
        while not frame.is_detached() and (origin := origin_of(frame.url)) and origin in config.origins:
            try:
                seen = json.loads(await frame.evaluate(_WALLS, selectors))
            except Error as error:
                if frame.is_detached() and not page.is_closed():
                    break
                if "context was destroyed" not in error.message:
                    raise
                await asyncio.sleep(POLL)
                continue
            if (unreadable := seen.get("unreadable")) is not None:
                raise LoginRequired(_UNREADABLE.format(unreadable), origin, fatal=True)
            if origin_of(frame.url) == origin:
                return LoginSigns(frame, origin, **seen)
        return None

    try:
        async with asyncio.timeout(config.timeout.total_seconds()):
            frames = page.frames
            sights = [await look(frames[0])] if len(frames) == 1 else await asyncio.gather(*map(look, frames))
    except TimeoutError:
        raise TimedOut("the page does not respond") from None
    return [sight for sight in sights if sight]


async def unreadable_selector(page: Page, config: BrowserConfig) -> str | None:
    seen = json.loads(await page.evaluate(_WALLS, _selectors(config)))
    return _UNREADABLE.format(seen["unreadable"]) if "unreadable" in seen else None


def _selectors(config: BrowserConfig) -> list[str]:
    selectors = [login.success for login in config.logins]
    for step in (step for login in config.logins for step in (login, *login.steps)):
        selectors += [step.when, *step.text, *step.fill, *step.totp, *filter(None, [step.submit])]
    return selectors


def signed_in(login: LoginConfig, sights: list[LoginSigns]) -> bool:
    """On any origin, since single sign-on ends on another than it began on."""
    return any(login.success in sight.shown for sight in sights)


def login_page_of(login: LoginConfig, sights: list[LoginSigns]) -> LoginSigns | None:
    for sight in sights:
        up = sight.origin == login.origin and any(step.when in sight.shown for step in (login, *login.steps))
        if up and not sight.changes and not signed_in(login, sights):
            return sight
    return None
