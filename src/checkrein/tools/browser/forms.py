"""One attempt at signing in, by the declared form or by a handler."""

import asyncio
import re
import time
import warnings
from contextlib import suppress

import pyotp
from playwright.async_api import ElementHandle, Error, Page, Request

from checkrein.config.browser import BrowserConfig, LoginConfig, LoginStep, origin_of
from checkrein.core.errors import ConfigError
from checkrein.core.secrets import Secrets
from checkrein.kernel.functions import Function
from checkrein.kernel.run import Run
from checkrein.tools.browser.keyboard import KeyboardLock
from checkrein.tools.browser.login_detection import POLL, LoginSigns, signed_in, survey
from checkrein.tools.browser.masks import Masks

CAPTCHA = "it shows a CAPTCHA"
_SENT_SECRET = re.compile("pass|pwd|otp|code|pin$", re.IGNORECASE)
# Keystrokes go to whichever frame has the focus by then. This checks and types in one turn of the field's own page.
_TYPE = """(field, [origin, value]) => {
  if (location.origin !== origin || self.origin !== origin || !field.isConnected) return false;
  field.focus();
  Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set.call(field, value);
  field.dispatchEvent(new InputEvent("input", { bubbles: true, composed: true, inputType: "insertText" }));
  for (const kind of ["keyup", "change"]) field.dispatchEvent(new Event(kind, { bubbles: true }));
  return true;
}"""


class Failed(Exception):
    """Why an attempt failed, in words that quote nothing from the page."""

    def __init__(self, why: str, *, final: bool = False) -> None:
        self.why, self.final = why, final


class Forms:
    """Makes one attempt to sign in, by filling in the declared form or calling its handler."""

    def __init__(self, config: BrowserConfig, run: Run, masks: Masks, keyboard: KeyboardLock) -> None:
        self._config, self._run, self._masks, self._keyboard = config, run, masks, keyboard
        self._patience = config.timeout.total_seconds()
        self._codes: set[str] = set()

    async def sign_in(self, page: Page, login: LoginConfig, handler: Function | None, *, retry: bool) -> None:
        """Returns only once the sign of success shows, and otherwise raises Failed."""
        if handler:
            await self._hand_over(page, handler, login.origin)
        steps = [] if handler else [login, *login.steps]
        done: dict[int, float] = {}
        deadline = time.monotonic() + self._patience
        while not signed_in(login, sights := await survey(page, self._config)):
            if any(sight.captcha for sight in sights):
                raise Failed(CAPTCHA, final=True)
            ready = {n: sight for sight in sights for n, step in enumerate(steps) if _ready(login, step, sight)}
            if (n := min(ready.keys() - done.keys(), default=None)) is not None:
                await self._fill_in(login, steps[n], ready[n], retry)
                done[n], deadline = ready[n].document, time.monotonic() + self._patience
            elif ready and all(sight.document not in done.values() for sight in ready.values()):
                raise Failed("the form came back, so what was typed is probably wrong")
            elif time.monotonic() > deadline:
                missing = f'the sign of success, "{login.success}",' if done or handler else "a field of the form"
                raise Failed(f"{missing} did not appear")
            else:
                await asyncio.sleep(POLL)

    async def _fill_in(self, login: LoginConfig, step: LoginStep, sight: LoginSigns, retry: bool) -> None:
        try:
            values = step.text | {selector: self._run.kernel.secrets[name] for selector, name in step.fill.items()}
            values |= {selector: await self._code(name, retry) for selector, name in step.totp.items()}
        except ConfigError as error:
            raise Failed(str(error), final=True) from None
        last: ElementHandle | None = None
        for selector, value in values.items():
            fields = await sight.frame.locator(f"css={selector}").filter(visible=True).element_handles()
            if not fields:
                raise Failed(f'the field "{selector}" went away')
            # A code may have a box for each digit. A secret that was read from a file often ends in a line break.
            parts = list(value) if selector in step.totp and len(fields) == len(value) else [value.strip("\r\n")]
            for last, part in zip(fields, parts, strict=False):
                # The field is from before this check and dies with its document, so no other origin is sent the value.
                if origin_of(sight.frame.url) != login.origin or not await last.evaluate(_TYPE, [login.origin, part]):
                    raise Failed("the form left its origin")
        # A form may send itself once it is full. What the page shows next is the judge.
        with suppress(Error):
            if step.submit:
                if button := await sight.frame.query_selector(f"css={step.submit} >> visible=true"):
                    await button.click()
            elif last:
                await last.press("Enter")

    async def _code(self, name: str, retry: bool) -> str:
        code = (maker := code_maker(self._run.kernel.secrets, name)).now()
        if retry and code in self._codes:  # Sites take each code only once.
            await asyncio.sleep(maker.interval - time.time() % maker.interval + POLL)
            code = maker.now()
        self._codes.add(code)
        self._masks.hide("code", code)
        return code

    async def _hand_over(self, page: Page, handler: Function, origin: str) -> None:
        def overhear(request: Request) -> None:
            """A handler may work out a code, or fetch a password that is not declared."""
            with suppress(Error, ValueError):
                for name, value in sent.items() if isinstance(sent := request.post_data_json, dict) else ():
                    if _SENT_SECRET.search(name):
                        self._masks.hide("login", str(value))

        page.on("request", overhear)
        strayed, raised = asyncio.Event(), None
        try:
            async with asyncio.timeout(self._patience * 4), self._keyboard.only_on(page.context, origin, strayed.set):
                await handler.call(self._run.context("sign_in"), page)
        except Exception as error:
            # Its message may quote the page, or what it was about to type.
            raised = type(error).__name__
        finally:
            # What it submitted last may not have left yet.
            asyncio.get_running_loop().call_later(self._patience, page.remove_listener, "request", overhear)
        if strayed.is_set():
            raise Failed(f"the handler {handler.name} was kept from typing outside {origin}", final=True)
        if raised:
            raise Failed(f"the handler {handler.name} raised {raised}")


def code_maker(secrets: Secrets, name: str) -> pyotp.TOTP:
    seed = secrets[name].strip()
    # pyotp warns of short seeds, which the site chose and the user cannot change.
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        maker = pyotp.parse_uri(seed) if seed.startswith("otpauth:") else pyotp.TOTP(re.sub(r"[\s-]", "", seed))
        if isinstance(maker, pyotp.TOTP) and maker.interval > 0 and maker.now():
            return maker
    raise ConfigError(
        f'the secret "{name}" is neither a base32 seed of 16 or more characters nor an otpauth://totp address'
    )


def _ready(login: LoginConfig, step: LoginStep, sight: LoginSigns) -> bool:
    needed = (step.when, *step.text, *step.fill, *step.totp)
    return sight.origin == login.origin and not sight.loading and all(selector in sight.shown for selector in needed)
