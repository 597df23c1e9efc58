"""One live browser: looking at a call before it is ruled on, and making it."""

import asyncio
import base64
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from playwright.async_api import Error
from playwright.async_api import TimeoutError as TimedOut

from checkrein.config.browser import BrowserConfig, origin_of
from checkrein.config.tools import ToolError
from checkrein.core.findings import Page
from checkrein.core.secrets import holds_a_mask
from checkrein.kernel.run import Run
from checkrein.tools.browser import addresses, folder, pictures, scripts
from checkrein.tools.browser.actions import Action
from checkrein.tools.browser.catalog import LOOKS, MOVES, NO_ELEMENT
from checkrein.tools.browser.chromium import Chromium
from checkrein.tools.browser.inspector import Inspector
from checkrein.tools.browser.interceptor import CallRequests, Interceptor
from checkrein.tools.browser.login import LoginPlan
from checkrein.tools.browser.page_reader import HIDDEN, PageReader
from checkrein.tools.browser.snapshot import Snapshot, digest
from checkrein.tools.browser.snapshot_text import as_text, lines_with
from checkrein.tools.browser.tabs import Tabs
from checkrein.tools.browser.targets import CHANGED, Targets
from checkrein.tools.browser.trail import Trail
from checkrein.tools.toolset import RequestGate

EMPTY = "(The page is empty.)"
_POLL = 0.2


class BrowserSession:
    """A live browser with its tabs, in which calls are inspected and then made."""

    def __init__(
        self,
        browser: Chromium,
        config: BrowserConfig,
        logins: LoginPlan,
        run: Run,
        *,
        vision: bool,
        in_the_goal: Callable[[str], bool],
    ) -> None:
        self.browser, self._config, self._logins, self._kernel = browser, config, logins.at(browser, run), run.kernel
        self._folder = run.kernel.config.root / config.folder if config.folder else None
        self._timeout = config.timeout.total_seconds()
        self.tabs = Tabs(browser.context, self._folder)
        self._reader = PageReader(self.tabs, self._logins.admit, self._logins.mask, self._timeout)
        self._targets = Targets(lambda: self.snapshot, self.read, self._logins.mask, self._timeout)
        may_type = in_the_goal if config.passwords_from_goal else None
        self._inspector = Inspector(self._targets, self._logins, self._folder, vision=vision, may_type=may_type)
        self._gate: RequestGate | None = None
        self._interceptor: Interceptor | None = None
        self.snapshot = Snapshot("about:blank", "", [], {})
        self.url = ""
        """The last address that was read."""
        self.wanted = ""
        """Where the last call meant to go, if that is known."""
        self.requests = CallRequests({})
        """Of the call that was last looked at."""
        self._trail = Trail({})
        self._action: Action | None = None
        self._form: list[Any] | None = None
        """What to post in place of the call, whose own page cannot be had again."""
        self._picture_before: str | None = None

    async def intercept(self, gate: RequestGate) -> None:
        self._gate = gate
        self._interceptor = Interceptor(await self.browser.devtools(), gate, self._config, self)
        await self._interceptor.start()

    async def close(self) -> None:
        try:
            if self._interceptor:
                await self._interceptor.close()
            await self.tabs.close()
        finally:
            await self.browser.close()

    async def come_back(self, place: dict[str, Any]) -> None:
        """Steps are made again with nothing sent. Fields are set to what they held, so nothing is toggled back."""
        if not (url := addresses.unmasked(place.get("posted_from") or place["url"], self._kernel.secrets)):
            return
        self.url, trail = url, Trail(place)
        page = await self.tabs.current()
        with suppress(Error):
            await page.goto(self.url, wait_until="commit")
        await self.read(self.url)
        with self._interceptor.sending_nothing() if self._interceptor else nullcontext():
            # A dialog that a step opens can hide some fields, and bring others.
            await self._fill_in_again(trail, but={step["seen"].get("identity") for step in trail.steps})
            for step in trail.steps if self._interceptor else ():
                await self._again(step["tool"], step["args"], step["seen"])
            await self._fill_in_again(trail, but=set())
        self._trail = trail
        trail.forget_what_is_gone(self.snapshot)

    async def _fill_in_again(self, trail: Trail, but: set[str]) -> None:
        for identity, made in trail.entered.items():
            control = None if identity in but else self.snapshot.find(identity)
            if control and digest(control.state) != made["state"]:
                await self._again(made["tool"], made["args"], {"identity": identity})

    async def _again(self, tool: str, args: dict[str, Any], seen: dict[str, Any]) -> None:
        with suppress(Error, ToolError):
            self._action = action = await self._inspector.action(await self.tabs.current(), tool, args, seen)
            if self._interceptor or (action and not action.element()["submits"]):
                await self._act(tool, args)
                await self.read()

    def place(self, url: str = "") -> dict[str, Any]:
        """An address that only looks masked is not kept, or a page could have a secret put into it."""
        where = {"url": url or self.url} | (
            {} if url or not self.tabs.posted_from else {"posted_from": self.tabs.posted_from}
        )
        return {key: "" if holds_a_mask(one) else self.mask(one) for key, one in where.items()} | self._trail.to_place()

    async def read(self, wanted: str = "") -> Snapshot:
        self.snapshot = await self._reader.take(wanted or self.url)
        if origin_of(self._reader.url) in self._config.origins:
            self.url = self._reader.url
        self._trail.forget_what_is_gone(self.snapshot)
        return self.snapshot

    async def look(
        self, tool: str, args: dict[str, Any], before: dict[str, Any] | None, suspended: dict[str, Any] | None
    ) -> dict[str, Any]:
        """`suspended` is what was kept when this call's request was held in another browser. Raises ToolError."""
        self._action = self._form = None
        self.tabs.begin({})
        seen: dict[str, Any]
        if suspended and suspended["form"] and await self._send_form(suspended["form"], really=False):
            self._form, seen = suspended["form"], suspended["seen"]
        else:
            seen = await self._see(tool, args, before)
        acts = tool == "scroll" or tool not in LOOKS + MOVES
        self.requests = CallRequests(seen, acts, bool(suspended), list(suspended["sent"]) if suspended else [])
        return seen

    async def _see(self, tool: str, args: dict[str, Any], before: dict[str, Any] | None) -> dict[str, Any]:
        if tool == "go_to":
            self.wanted = args["url"]
            return {"url": self.wanted}
        if "ref" not in args and tool not in ("press", "click"):
            return {"url": self.address()}
        if before or (tool == "click" and "ref" not in args):
            await self.read()
        action = self._action = await self._inspector.action(await self.tabs.current(), tool, args, before)
        seen: dict[str, Any] = {"url": self.address()}
        if action is None:
            seen |= {"mark": digest(self.snapshot.url, args), "element": NO_ELEMENT}
        else:
            seen |= await self._inspector.describe(action)
            if clicks := await self._inspector.clicks(action):
                seen["also"] = [
                    {"tool": "click", "args": one["args"], "seen": {"url": seen["url"], "element": one["element"]}}
                    for one in clicks
                ]
        if before and any(before.get(key) != seen.get(key) for key in ("url", "element", "identity", "scene")):
            raise ToolError(CHANGED)
        return seen

    async def preview(self) -> dict[str, Any]:
        outlined = self._action.target.locator if self._action else None
        return {"image": await pictures.outlining(outlined, self._screenshot)}

    async def picture(self) -> str:
        """For the model."""
        return await pictures.with_references(self.snapshot, self._screenshot)

    async def _screenshot(self) -> str:
        return base64.b64encode(await self._logins.screenshot(await self.tabs.current())).decode()

    def calling(self) -> Any:
        """Around `act` and `after`, so that the requests in between count as the call's."""
        return self._interceptor.during(self.requests) if self._interceptor else nullcontext()

    async def act(self, tool: str, args: dict[str, Any]) -> str:
        """Says what was done, and leaves the page unread. Raises ToolError if nothing was done."""
        self._picture_before = None
        if self._reader.shows_a_secret and await self._is_likely_held():
            with suppress(Error):
                self._picture_before = (await self.preview())["image"]
        try:
            return await self._act(tool, args)
        except TimedOut:
            if not self.requests.held:
                raise
            return "The call waited for a person."

    async def _is_likely_held(self) -> bool:
        """By the form as it stands. This only decides whether a picture is worth taking beforehand."""
        seen, action = self.requests.seen, self._action
        if not (self._gate and action and seen["element"]["submits"]):
            return False
        facts = action.target.facts
        fields = {name: self.mask(value) for _, name, value in facts["values"]}
        request = {"method": facts["method"].upper(), "url": seen["element"]["href"], "fields": fields}
        return not await self._gate.passes(request, {"url": seen["url"], "element": seen["element"]})

    async def _act(self, tool: str, args: dict[str, Any]) -> str:
        page, action = await self.tabs.current(), self._action
        self.tabs.begin(args)
        self._reader.signed_in = False
        if tool != "go_to":
            self.wanted = (
                action.target.facts["link"] if action and tool == "click" and args.get("how") != "hover" else ""
            )
        if self._form:
            self.tabs.expect("navigation")
            await self._send_form(self._form, really=True)
            return "Sent the form."
        if action:
            if tool == "click" and action.target.facts["download"]:
                self.tabs.expect("download")
            if tool == "upload" and self._interceptor and self._folder:
                self._interceptor.uploads |= await asyncio.to_thread(folder.digests, self._folder, args["files"])
            return await action.perform(self._folder)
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
                return f"Scrolled to {await page.locator(':root').evaluate(scripts.SCROLL, args['to'])}%."
            case "press":
                for _ in range(int(args.get("times", 1))):
                    # Whatever has the focus is no control that a rule could have seen.
                    await page.evaluate("document.activeElement?.blur()")
                    await page.keyboard.press(args["key"])
                return f"Pressed {args['key']}."
        return "Read the page."

    async def _send_form(self, form: list[Any], *, really: bool) -> bool:
        return bool(await (await self.tabs.current()).evaluate(scripts.SEND_FORM, [*form, really]))

    async def read_after(self, wanted: str = "") -> Snapshot:
        """Once the requests that the call set off have been ruled on."""
        read = partial(self.read, wanted)
        return await (self._interceptor.between_holds(read) if self._interceptor else read())

    async def after(self, tool: str, args: dict[str, Any], *, approved: bool) -> str:
        """Read what the call led to, and give as much of it as was asked for."""
        snapshot, action, requests = await self.read_after(self.wanted), self._action, self.requests
        if action and self._reader.signed_in and not self.wanted:
            self.tabs.note("The sign-in had lapsed and was renewed. Check whether this call took effect.")
        elif action:
            self._trail.note_entry(action, snapshot)
        # What a person had to approve is never done a second time, and what reached the site shows on a new load.
        if approved or requests.changed_the_page or tool in MOVES or requests.seen["url"] != self.address():
            self._trail.steps = []
        elif self._interceptor and requests.acts and not requests.refused:
            self._trail.note_step(tool, args, requests.seen)
        if tool != "find_text":
            return as_text(snapshot, full=bool(args.get("full")))
        found, total = lines_with(as_text(snapshot), args["text"])
        if not total:
            found, total = lines_with(as_text(snapshot, full=True), args["text"])
        self.tabs.note(f"Lines that hold the text: {total}. Only they and their neighbours are shown.")
        return found

    async def report(self, done: str, body: str | None = None) -> str:
        """The first line is what stays when the page is folded away. An empty line parts our words from the page's."""
        snapshot, notes, self.tabs.notes = self.snapshot, self.tabs.notes, []
        if blocked := sorted(self.browser.blocked()):
            notes.append(f"The fence blocked {', '.join(blocked[:10])}.")
        notes += self._logins.obstacles
        shown = origin_of(snapshot.url) or snapshot.url.startswith("blob:")
        where = f"Now at {snapshot.url[:2000]}" if shown else "No page is open."
        lines = [f"Title: {snapshot.title}" * bool(snapshot.title), as_text(snapshot) if body is None else body]
        head = filter(None, (" ".join(line.split()) for line in "\n".join([f"{done} {where}", *notes]).split("\n")))
        # Masked once more, for a secret that ran across several elements.
        return await self._logins.mask("\n".join(head) + "\n\n" + ("\n".join(filter(None, lines)) or EMPTY), again=True)

    async def page(self) -> Page:
        snapshot = await self.read()
        async with asyncio.timeout(self._timeout):
            html = await (await self.tabs.current()).evaluate(scripts.MARKUP)
        return Page(
            snapshot.url, snapshot.title, await self._logins.mask(as_text(snapshot)), await self._logins.mask(html)
        )

    # What the interceptor asks of the session

    def mask(self, text: str) -> str:
        return HIDDEN if text in self._inspector.passwords else self._logins.mask_known(text)

    def blind(self, text: str) -> str:
        return self._kernel.journal.blind(text)

    def address(self) -> str:
        return addresses.plain(self.snapshot.url)

    def refused(self, note: str, *, navigation: bool) -> None:
        self.tabs.aborted += navigation
        if note:
            self.tabs.note(note)

    async def is_signing_in(self, *, navigation: bool) -> bool:
        return await self._logins.is_signing_in(navigation=navigation)

    async def held_picture(self, *, navigation: bool) -> dict[str, Any]:
        """No script runs in a page whose navigation is held, so nothing in it can be masked or outlined then."""
        with suppress(Exception):  # The person is asked even where no picture can be had.
            async with asyncio.timeout(min(self._timeout, pictures.PATIENCE)):
                if self._picture_before:
                    return {"image": self._picture_before}
                if not navigation:
                    return await self.preview()
                if not self._reader.shows_a_secret:
                    return {"image": await pictures.as_it_is(self.browser.context, await self.tabs.current())}
        return {}

    def held_place(self, suspended: dict[str, Any]) -> dict[str, Any]:
        return self.place() | {"suspended": suspended | ({} if self.tabs.posted_from else {"form": None})}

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
        while not lines_with(as_text(await self.read()), args["text"])[1]:
            if clock.time() >= deadline:
                return "Waited, and the text did not show."
            await asyncio.sleep(_POLL)
        return "Waited until the text showed."


def never_began(error: BaseException) -> bool:
    """Playwright's log of a call tells an element that never became ready from an action with no answer."""
    said = str(error)
    if isinstance(error, TimedOut):
        return ("Locator.click" in said and "performing click action" not in said) or "Locator.hover" in said
    return any(words in said for words in ("Malformed value", "Cannot type text", "Non-multiple", "Invalid frame"))
