"""One live browser: looking at a call before it is ruled on, and making it."""

import asyncio
import base64
import json
from contextlib import suppress
from typing import Any

from playwright.async_api import Error
from playwright.async_api import TimeoutError as TimedOut

from checkrein.config.browser import BrowserConfig, origin_of
from checkrein.config.tools import ToolError
from checkrein.core.findings import Page
from checkrein.core.secrets import holds_a_mask
from checkrein.kernel.run import Run
from checkrein.tools.browser import actions, addresses, scripts
from checkrein.tools.browser.actions import ElementTarget
from checkrein.tools.browser.catalog import NO_ELEMENT
from checkrein.tools.browser.chromium import Chromium
from checkrein.tools.browser.login import LoginPlan
from checkrein.tools.browser.page_reader import PageReader
from checkrein.tools.browser.snapshot import TICKS, Control, Snapshot, digest, lines_with
from checkrein.tools.browser.tabs import Tabs

STALE = "That reference is not on the page as it is now. Take one from below."
CHANGED = "The page has changed since this call was ruled on, so it was not made."
EMPTY = "(The page is empty.)"
_POLL = 0.2


class BrowserSession:
    """A live browser with its tabs, in which calls are inspected and then made."""

    def __init__(self, browser: Chromium, config: BrowserConfig, doorman: LoginPlan, run: Run) -> None:
        self.browser, self._config, self._door = browser, config, doorman.at(browser, run)
        self._folder = run.kernel.config.root / config.folder if config.folder else None
        self._secrets = run.kernel.secrets
        self._timeout = config.timeout.total_seconds()
        self.tabs = Tabs(browser.context, self._folder)
        self._reader = PageReader(self.tabs, self._door.admit, self._door.mask, self._timeout)
        self.snapshot = Snapshot("about:blank", "", [], {})
        self.url = ""
        """The last address that was read."""
        self.entered: dict[str, dict[str, Any]] = {}
        """By a control's identity, the call that filled it in and the `state` that it left."""
        self.wanted = ""
        """Where the last call meant to go, if that is known."""
        self._target: ElementTarget | None = None
        self._restless: set[str] = set()

    async def come_back(self, place: dict[str, Any]) -> None:
        """Fields are set to what they held, so nothing is toggled back, and nothing is submitted."""
        if not (url := addresses.unmasked(place["url"], self._secrets)):
            return
        self.url = url
        with suppress(Error):
            await (await self.tabs.current()).goto(self.url, wait_until="commit")
        await self.read(self.url)
        for identity, made in place["entered"].items():
            with suppress(Error, ToolError):
                if (control := self.snapshot.find(identity)) and digest(control.state) != made["state"]:
                    target = await self._inspect(control)
                    if target and not actions.element(made["tool"], made["args"], target)["submits"]:
                        await self._check(made["tool"], made["args"], target)
                        await actions.perform(made["tool"], made["args"], target, self._folder)
                        await self.read()
        self.entered = dict(place["entered"])
        self._forget()

    async def place(self, url: str = "") -> dict[str, Any]:
        """An address that only looks masked is not kept, or a page could have a secret put into it."""
        url = url or self.url
        masked = self.snapshot.url if url == self._reader.url else await self._door.mask(url)
        return {"url": "" if holds_a_mask(url) else masked, "entered": dict(self.entered)}

    async def read(self, wanted: str = "") -> Snapshot:
        self.snapshot = await self._reader.take(wanted or self.url)
        if origin_of(self._reader.url) in self._config.origins:
            self.url = self._reader.url
        self._forget()
        return self.snapshot

    async def look(self, tool: str, args: dict[str, Any], before: dict[str, Any] | None) -> dict[str, Any]:
        """Raises ToolError."""
        self._target = None
        self.tabs.begin({})
        if tool == "go_to":
            self.wanted = args["url"]
            return {"url": self.wanted}
        if "ref" not in args and tool != "press":
            return {"url": addresses.plain(self.snapshot.url)}
        target = self._target = await self._find(args.get("ref"), before)
        seen: dict[str, Any] = {"url": addresses.plain(self.snapshot.url)}
        if target is None:
            seen |= {"mark": digest(self.snapshot.url, args), "element": NO_ELEMENT}
        else:
            await self._check(tool, args, target)
            element = actions.element(tool, args, target)
            element["href"] = element["href"] and await self._door.mask(addresses.plain(element["href"]))
            seen |= {"element": element, "identity": target.control.identity, "mark": actions.mark(tool, args, target)}
            # An approver may edit the arguments, and the page must be the same all the same.
            seen["scene"] = actions.mark("scroll", {}, target)
        if before and any(before.get(key) != seen.get(key) for key in ("url", "element", "identity", "scene")):
            raise ToolError(CHANGED)
        return seen

    async def preview(self) -> dict[str, Any]:
        page = await self.tabs.current()
        if self._target is None:
            return {"image": await self.picture()}
        with suppress(Error):
            await self._target.locator.evaluate(scripts.POINT_AT, True, timeout=1000)
        try:
            return {"image": await self.picture()}
        finally:
            if not page.is_closed():
                with suppress(Error):
                    await self._target.locator.evaluate(scripts.POINT_AT, False, timeout=1000)

    async def picture(self) -> str:
        return base64.b64encode(await self._door.screenshot(await self.tabs.current())).decode()

    async def act(self, tool: str, args: dict[str, Any]) -> str:
        """Says what was done, and leaves the page unread. Raises ToolError if nothing was done."""
        page, target = await self.tabs.current(), self._target
        self.tabs.begin(args)
        self._reader.signed_in = False
        if tool != "go_to":
            self.wanted = target.facts["link"] if target and tool == "click" else ""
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
                return await self._tabs(args)
            case "wait":
                return await self._wait(args)
            case "scroll":
                share = await (target.locator if target else page.locator(":root")).evaluate(scripts.SCROLL, args["to"])
                return f"Scrolled to {share}%."
            case "press" if target is None:
                # Whatever has the focus is no control that a rule could have seen.
                await page.evaluate("document.activeElement?.blur()")
                await page.keyboard.press(args["key"])
                return f"Pressed {args['key']}."
            case _ if target is None:
                return "Read the page."
        if tool == "click" and target.facts["download"]:
            self.tabs.expect("download")
        return await actions.perform(tool, args, target, self._folder)

    async def after(self, tool: str, args: dict[str, Any]) -> str:
        """Read what the call led to, and give as much of it as was asked for."""
        snapshot, target = await self.read(self.wanted), self._target
        if target and self._reader.signed_in and not self.wanted:
            self.tabs.note("The sign-in had lapsed and was renewed. Check whether this call took effect.")
        elif target and (tool in ("type", "select") or (tool == "click" and target.control.role in TICKS)):
            control = snapshot.find(target.control.identity)
            self.entered.pop(target.control.identity, None)
            if control and not args.get("confirm") and not actions.element(tool, args, target)["submits"]:
                self.entered[control.identity] = {"tool": tool, "args": args, "state": digest(control.state)}
        if tool != "find_text":
            return snapshot.text(full=bool(args.get("full")))
        found, total = lines_with(snapshot.text(), args["text"])
        if not total:
            found, total = lines_with(snapshot.text(full=True), args["text"])
        self.tabs.note(f"Lines that hold the text: {total}. Only they and their neighbours are shown.")
        return found

    async def report(self, done: str, body: str | None = None) -> str:
        """The first line is what stays when the page is folded away. An empty line parts our words from the page's."""
        snapshot, notes, self.tabs.notes = self.snapshot, self.tabs.notes, []
        if blocked := sorted(self.browser.blocked()):
            notes.append(f"The fence blocked {', '.join(blocked[:10])}.")
        shown = origin_of(snapshot.url) or snapshot.url.startswith("blob:")
        where = f"Now at {snapshot.url[:2000]}" if shown else "No page is open."
        lines = [f"Title: {snapshot.title}" * bool(snapshot.title), snapshot.text() if body is None else body]
        head = filter(None, (" ".join(line.split()) for line in "\n".join([f"{done} {where}", *notes]).split("\n")))
        # Masked once more, for a secret that ran across several elements.
        return await self._door.mask("\n".join(head) + "\n\n" + ("\n".join(filter(None, lines)) or EMPTY), again=True)

    async def page(self) -> Page:
        snapshot = await self.read()
        async with asyncio.timeout(self._timeout):
            html = await (await self.tabs.current()).evaluate(scripts.MARKUP)
        return Page(snapshot.url, snapshot.title, await self._door.mask(snapshot.text()), await self._door.mask(html))

    def _forget(self) -> None:
        """What the page has since cleared, or left behind, is not to be entered again."""
        self.entered = {
            identity: made
            for identity, made in self.entered.items()
            if (control := self.snapshot.find(identity)) and digest(control.state) == made["state"]
        }

    async def _find(self, ref: str | None, before: dict[str, Any] | None) -> ElementTarget | None:
        """The last snapshot serves while the page has not changed under it. With no `ref`, what has the focus."""
        ref = None if ref is None else ref.strip("[] ").lower()
        shown = self.snapshot.controls.get(ref or "")
        if shown and not before and (target := await self._inspect(shown)) and not target.facts["changed"]:
            return target
        controls = (await self.read()).controls
        if before and "identity" in before:
            control = self.snapshot.find(before["identity"])
        elif ref is None:
            if (control := next((one for one in controls.values() if one.node.get("active")), None)) is None:
                return None
        elif (control := controls.get(ref)) is None and shown:
            # A row that never stands still, as with a progress figure, is taken as it is at the second try.
            if (element := shown.node["ref"]) in self._restless:
                control = next((one for one in controls.values() if one.node["ref"] == element), None)
            self._restless = {element}
        if control is None or (target := await self._inspect(control)) is None:
            raise ToolError(CHANGED if before else STALE)
        self._restless = set()
        return target

    async def _inspect(self, control: Control) -> ElementTarget | None:
        page, selector = await self.tabs.current(), f"aria-ref={control.node['ref']}"
        with suppress(Error):
            async with asyncio.timeout(self._timeout):
                # Unlike a locator, this does not wait for an element that has gone.
                facts = json.loads(await page.eval_on_selector(selector, scripts.INSPECT))
            return ElementTarget(control, page.locator(selector), facts)
        return None

    async def _check(self, tool: str, args: dict[str, Any], target: ElementTarget) -> None:
        if tool in ("type", "press") and (
            target.facts["type"] == "password" or await self._door.is_secret_field(target.locator)
        ):
            raise ToolError("That field is for a password or a code, which only the harness may enter.")
        actions.check(tool, args, target, self._folder)

    async def _tabs(self, args: dict[str, Any]) -> str:
        pages = dict(enumerate(self.tabs.pages, 1))
        if any(number not in pages for number in args.values()):
            raise ToolError(f"There is no such tab; the last is {len(pages)}.")
        if "switch" in args:
            self.tabs.switch(pages[args["switch"]])
            await pages[args["switch"]].bring_to_front()
        if "close" in args:
            await pages[args["close"]].close()
        current = await self.tabs.current()
        self.wanted = current.url
        listed = (f"{n}. {page.url}{' (this one)' * (page is current)}" for n, page in enumerate(self.tabs.pages, 1))
        self.tabs.note("\n".join(listed))
        return f"Tabs open: {len(self.tabs.pages)}."

    async def _wait(self, args: dict[str, Any]) -> str:
        if "text" not in args:
            await asyncio.sleep(args.get("seconds", 1))
            return "Waited."
        clock = asyncio.get_running_loop()
        deadline = clock.time() + args.get("seconds", self._timeout)
        while not lines_with((await self.read()).text(), args["text"])[1]:
            if clock.time() >= deadline:
                return "Waited, and the text did not show."
            await asyncio.sleep(_POLL)
        return "Waited until the text showed."


def never_began(error: BaseException) -> bool:
    """Playwright's log of a call tells an element that never became ready from an action with no answer."""
    said = str(error)
    if isinstance(error, TimedOut):
        return "Locator.click" in said and "performing click action" not in said
    return any(words in said for words in ("Malformed value", "Cannot type text", "Non-multiple", "Invalid frame"))
