"""Real Chromium as an agent's tools. Playwright is imported only when a browser starts."""

from collections.abc import Callable
from functools import partial
from typing import Any

from checkrein.config.browser import BrowserConfig
from checkrein.files.code import Sources
from checkrein.kernel.run import Run
from checkrein.tools.browser.catalog import tools
from checkrein.tools.browser.login import LoginPlan
from checkrein.tools.browser.toolset import BrowserToolset
from checkrein.tools.toolset import StatefulToolset

__all__ = ["opener", "tools"]


def opener(config: BrowserConfig, sources: Sources) -> Callable[[Run, Any], StatefulToolset]:
    return partial(BrowserToolset, config, LoginPlan(config, sources))
