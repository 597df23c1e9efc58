"""Real Chromium as an agent's tools. Playwright is imported only when a browser starts."""

from checkrein.tools.browser.toolset import BrowserToolset

__all__ = ["BrowserToolset"]
