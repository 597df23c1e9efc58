"""Between a page and the model: signs in where a login page shows, and masks what the model must not see."""

from collections import Counter
from contextlib import suppress

from playwright.async_api import Error, Locator, Page

from checkrein.config.browser import BrowserConfig, LoginConfig, origin_of
from checkrein.core.errors import StoreError
from checkrein.core.events import SignedIn
from checkrein.kernel.functions import Function
from checkrein.kernel.run import Run
from checkrein.tools.browser.chromium import Chromium
from checkrein.tools.browser.forms import CAPTCHA, Failed, Forms
from checkrein.tools.browser.login_detection import LoginSigns, login_page_of, signed_in, survey
from checkrein.tools.browser.login_required import LoginRequired
from checkrein.tools.browser.masks import Masks

_HAS_A_CAPTCHA = "This page has a CAPTCHA, which you cannot solve. A form that needs it will be refused."
_HAS_A_PASSWORD = "This page has a password field, which you cannot fill in. The rest of it can be used."
_IS_SECRET = """element => {
  let field = element.closest("label")?.control ?? element;
  while (field.shadowRoot?.activeElement) field = field.shadowRoot.activeElement;
  if (!field.matches("input, textarea") || /^(button|checkbox|radio|reset|submit)$/.test(field.type)) return false;
  // A field whose password has been revealed is an ordinary one but for its name.
  return field.type === "password" || /password|one-time-code/i.test(field.getAttribute("autocomplete") ?? "")
    || /passw(or)?d\\d?$/i.test(field.name || field.id) || getComputedStyle(field).webkitTextSecurity !== "none";
}"""


class AutoLogin:
    """Gets a browser past the declared login pages, and masks secrets in what it reads."""

    def __init__(self, config: BrowserConfig, handlers: list[Function | None], browser: Chromium, run: Run) -> None:
        self._config, self._handlers, self._browser, self._run = config, handlers, browser, run
        self._masks = Masks(run.kernel.secrets)
        self._masks.learn(browser.saved.state)
        self._forms = Forms(config, run, self._masks, browser.keyboard)
        self._signing_in: tuple[Page, LoginConfig] | None = None
        self.obstacles: list[str] = []
        """What the last page holds that the model cannot fill in, though it keeps nobody out."""

    async def admit(self, page: Page, wanted_url: str | None) -> bool:
        """Get past any login page and back to the wanted page, or raise LoginRequired. True if that took a sign-in."""
        tries: Counter[int] = Counter()
        failure: Failed | None = None
        entered = False
        while n := self._showing(frames := await survey(page, self._config)):
            login = self._config.logins[n - 1]
            if any(signs.captcha for signs in frames):
                raise self._to_a_person(login.origin, CAPTCHA)
            if not login.by_code:
                raise self._to_a_person(login.origin, "its login has no form and no handler")
            if tries[n] == login.attempts:
                raise self._to_a_person(login.origin, failure.why if failure else "it asks again after each sign-in")
            tries[n] += 1
            entrance = page.url
            if failure := await self._attempt(page, n - 1, tries[n]):
                if failure.final or tries[n] == login.attempts:
                    raise self._to_a_person(login.origin, failure.why)
                await self._go(page, entrance)
                if not self._showing(await survey(page, self._config)):
                    raise self._to_a_person(login.origin, failure.why)
                continue
            entered, landing = True, page.url
            if wanted_url and wanted_url != landing:
                await self._go(page, wanted_url)
                # Some sites show their login page even to those who are signed in.
                if page.url == wanted_url and self._showing(await survey(page, self._config)) == n:
                    await self._go(page, landing)
        self._refuse_undeclared(frames)
        self.obstacles = [_HAS_A_CAPTCHA] * any(signs.captcha for signs in frames)
        if any(signs.password for signs in frames) and not self._config.passwords_from_goal:
            self.obstacles.append(_HAS_A_PASSWORD)
        return entered

    async def mask(self, text: str, *, again: bool = False) -> str:
        """Give it whole text: half a secret cannot be found. `again` is for a page that was just masked."""
        if not again:
            await self._learn_cookies()
        return self._masks.text(text)

    def mask_known(self, text: str) -> str:
        """As `mask`, by the cookies as they were when a page was last read."""
        return self._masks.text(text)

    async def is_signing_in(self, *, navigation: bool) -> bool:
        """Whether a request is part of a sign-in by code. What the signed-in page sends is not."""
        if self._signing_in is None or navigation:
            return self._signing_in is not None
        page, login = self._signing_in
        with suppress(Error, LoginRequired):
            await page.wait_for_load_state("domcontentloaded")
            return not signed_in(login, await survey(page, self._config))
        return False

    async def screenshot(self, page: Page) -> bytes:
        return await self._masks.screenshot(page, self._learn_cookies)

    async def is_secret_field(self, locator: Locator) -> bool:
        return bool(await locator.evaluate(_IS_SECRET))

    def _showing(self, frames: list[LoginSigns]) -> int:
        """The number of the login whose page is showing, counted from 1."""
        return next((n for n, login in enumerate(self._config.logins, 1) if login_page_of(login, frames)), 0)

    def _refuse_undeclared(self, frames: list[LoginSigns]) -> None:
        if any(signed_in(login, frames) for login in self._config.logins):
            return
        for signs in frames:
            if signs.asks:
                raise LoginRequired.undeclared(signs.origin)
            if signs.challenges and signs.frame.parent_frame is None:
                raise self._to_a_person(signs.origin, CAPTCHA)

    async def _attempt(self, page: Page, index: int, attempt: int) -> Failed | None:
        login, handler, failure = self._config.logins[index], self._handlers[index], None
        self._signing_in = page, login
        try:
            await self._forms.sign_in(page, login, handler, retry=attempt > 1)
        except Failed as failed:
            failure = failed
        except Error:
            if not await self._browser.probe():
                raise
            failure = Failed("the page broke off the sign-in", final=page.is_closed())
        finally:
            self._signing_in = None
        self._run.record(
            SignedIn(
                origin=login.origin,
                method="handler" if handler else "form",
                attempt=attempt,
                outcome="failed" if failure else "ok",
            )
        )
        if not failure:
            with suppress(Error, StoreError):  # This browser is signed in all the same.
                await self._browser.save()
            self._masks.learn(self._browser.saved.state)
        return failure

    async def _go(self, page: Page, url: str) -> None:
        if origin_of(url) in self._config.origins:
            # It may be a download, or slow. Whatever the page shows then is looked at like any other.
            with suppress(Error):
                await (page.reload() if url == page.url and "#" in url else page.goto(url))

    def _to_a_person(self, origin: str, why: str) -> LoginRequired:
        return LoginRequired.until_a_person_signs_in(why, origin, self._run.state.actor.tenant)

    async def _learn_cookies(self) -> None:
        with suppress(Error):  # A browser that has died sets no more of them.
            self._masks.learn({"cookies": await self._browser.context.cookies()})
