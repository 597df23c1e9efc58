"""Loads and checks the configured sign-ins, without importing Playwright. Code signs in, never the model."""

import inspect
from typing import TYPE_CHECKING

from checkrein.config.browser import BrowserConfig
from checkrein.core.errors import ConfigError, needs_extra
from checkrein.files.code import Sources
from checkrein.kernel.functions import Function, load_function
from checkrein.kernel.run import Run

if TYPE_CHECKING:
    from checkrein.tools.browser.auto_login import AutoLogin
    from checkrein.tools.browser.chromium import Chromium


class LoginPlan:
    """The declared logins, with their handlers loaded and checked."""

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
