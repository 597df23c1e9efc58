"""What `doctor` asks of the browser. No site is visited."""

from checkrein.config.browser import BrowserConfig
from checkrein.core.errors import ConfigError, needs_extra
from checkrein.files.chromium import find_chromium
from checkrein.kernel.kernel import Kernel
from checkrein.tools.browser.catalog import check_rules

with needs_extra("browser"):
    from checkrein.tools.browser.chromium import Chromium
    from checkrein.tools.browser.forms import code_maker
    from checkrein.tools.browser.login_detection import unreadable_selector


async def readiness(config: BrowserConfig, kernel: Kernel) -> str:
    check_rules(kernel.config, kernel.secrets)
    for step in (step for login in config.logins for step in (login, *login.steps)):
        for name in step.totp.values():
            if name in kernel.secrets:
                code_maker(kernel.secrets, name)
    browser = await Chromium.open(config, kernel, None)
    try:
        if problem := await unreadable_selector(await browser.context.new_page(), config):
            raise ConfigError(problem)
    finally:
        await browser.close()
    return f"{find_chromium()} starts, and can reach only {', '.join(config.origins)}"
