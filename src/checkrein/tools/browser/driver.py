"""Makes a call in the browser: on one of its controls, or on the page as a whole."""

import asyncio
from typing import Any

from playwright.async_api import Error
from playwright.async_api import TimeoutError as TimedOut

from checkrein.config.tools import ToolError
from checkrein.tools.browser import folder, scripts
from checkrein.tools.browser.actions import Action
from checkrein.tools.browser.snapshot_text import as_text, lines_with
from checkrein.tools.browser.view import BrowserView

POLL = 0.2


class Driver:
    """Does what a call asks, says what was done, and leaves the page unread. It raises ToolError if nothing was."""

    def __init__(self, view: BrowserView) -> None:
        self._view, self._tabs = view, view.tabs
        self.wanted = ""
        """Where the last call meant to go, if that is known."""
        self.uploads: dict[str, str] | None = None
        """Where requests are intercepted, the digest of each file that was chosen, by its name."""

    async def use(self, action: Action) -> str:
        (tool, args, target, _), shared = action, self._view.folder
        self._begin(args, target.facts["link"] if tool == "click" and args.get("how") != "hover" else "")
        if tool == "click" and target.facts["download"]:
            self._tabs.expect("download")
        if tool == "upload" and self.uploads is not None and shared:
            self.uploads |= await asyncio.to_thread(folder.digests, shared, args["files"])
        return await action.perform(shared)

    async def can_post(self, form: list[Any]) -> bool:
        return bool(await (await self._tabs.current()).evaluate(scripts.SEND_FORM, [*form, False]))

    async def post(self, form: list[Any], args: dict[str, Any]) -> str:
        """Send a form from its recorded values, in place of the call that has these arguments."""
        self._begin(args, "")
        self._tabs.expect("navigation")
        await (await self._tabs.current()).evaluate(scripts.SEND_FORM, [*form, True])
        return "Sent the form."

    async def command(self, tool: str, args: dict[str, Any]) -> str:
        """A call that is about no control."""
        page = await self._tabs.current()
        self._begin(args, self.wanted if tool == "go_to" else "")
        match tool:
            case "go_to":
                try:
                    await page.goto(self.wanted, wait_until="commit")
                except Error as error:
                    if "Download is starting" not in error.message:
                        raise
                return "Opened the address."
            case "back":
                await page.go_back(wait_until="commit")
                return "Went back."
            case "tabs":
                return await self._change_tabs(args)
            case "wait":
                return await self._wait(args)
            case "scroll":
                return f"Scrolled to {await page.locator(':root').evaluate(scripts.SCROLL, args['to'])}%."
            case "press":
                for _ in range(int(args.get("times", 1))):
                    # Whatever has the focus is no control that a rule could have seen.
                    await page.evaluate("document.activeElement?.blur()")
                    await page.keyboard.press(args["key"])
                return f"Pressed {args['key']}."
        return "Read the page."

    def _begin(self, args: dict[str, Any], wanted: str) -> None:
        self._tabs.begin(args)
        self._view.reader.signed_in, self.wanted = False, wanted

    async def _change_tabs(self, args: dict[str, Any]) -> str:
        tabs = self._tabs
        pages = dict(enumerate(tabs.pages, 1))
        if any(number not in pages for number in args.values()):
            raise ToolError(f"There is no such tab; the last is {len(pages)}.")
        if "switch" in args:
            tabs.switch(pages[args["switch"]])
            await pages[args["switch"]].bring_to_front()
        if "close" in args:
            await pages[args["close"]].close()
        current = await tabs.current()
        self.wanted = current.url
        tabs.note("\n".join(f"{n}. {one.url}{' (this one)' * (one is current)}" for n, one in enumerate(tabs.pages, 1)))
        return f"Tabs open: {len(tabs.pages)}."

    async def _wait(self, args: dict[str, Any]) -> str:
        if "text" not in args:
            await asyncio.sleep(args.get("seconds", 1))
            return "Waited."
        clock = asyncio.get_running_loop()
        deadline = clock.time() + args.get("seconds", self._view.timeout)
        while not lines_with(as_text(await self._view.read()), args["text"])[1]:
            if clock.time() >= deadline:
                return "Waited, and the text did not show."
            await asyncio.sleep(POLL)
        return "Waited until the text showed."


def never_began(error: BaseException) -> bool:
    """Playwright's log of a call tells an element that never became ready from an action with no answer."""
    said = str(error)
    if isinstance(error, TimedOut):
        return ("Locator.click" in said and "performing click action" not in said) or "Locator.hover" in said
    return any(words in said for words in ("Malformed value", "Cannot type text", "Non-multiple", "Invalid frame"))
