"""Login is never the model's job. This is the part that is read at load, without Playwright."""

import inspect
import shlex
from typing import TYPE_CHECKING, Any, Self

from checkrein.config.browser import BrowserConfig
from checkrein.core.errors import ConfigError, needs_extra
from checkrein.files.code import Sources
from checkrein.kernel.functions import Function, load_function
from checkrein.kernel.run import Run

if TYPE_CHECKING:
    from checkrein.tools.browser.auto_login import AutoLogin
    from checkrein.tools.browser.chromium import Chromium


class LoginRequired(Exception):
    """The page may not be shown to the model. `obstacle` is as `Station` describes it."""

    def __init__(self, reason: str, origin: str, **more: Any) -> None:
        super().__init__(reason)
        self.obstacle = {"what": "sign_in", "args": {"origin": origin}, "reason": reason, **more}

    @classmethod
    def until_a_person_signs_in(cls, why: str, origin: str, tenant: str | None) -> Self:
        command = shlex.join(["checkrein", "login", origin, *(() if tenant is None else ("--tenant", tenant))])
        return cls(f"Signing in to {origin} needs a person: {why}. Run `{command}`, then approve this.", origin)

    @classmethod
    def undeclared(cls, origin: str) -> Self:
        return cls(
            f"{origin} asks for a password, and no declared login matches that page. In checkrein.toml, add "
            f'[[browser.logins]] with origin = "{origin}", when (a CSS selector for the wall), fill (for each '
            "field's selector, the name of a secret) and success (a selector that shows once signed in).",
            origin,
            fatal=True,
        )


class LoginPlan:
    def __init__(self, config: BrowserConfig, sources: Sources) -> None:
        self._config = config
        self._handlers: list[Function | None] = []
        for login in config.logins:
            setting = f"the login for {login.origin}"
            handler = load_function(sources, setting, login.handler, "page")
            if handler and not inspect.iscoroutinefunction(handler.plain):
                raise ConfigError(f"{setting}: {handler.name} is given Playwright's async page; write async def")
            self._handlers.append(handler)

    def at(self, browser: "Chromium", run: Run) -> "AutoLogin":
        with needs_extra("browser"):
            from checkrein.tools.browser.auto_login import AutoLogin

        return AutoLogin(self._config, self._handlers, browser, run)
