"""A call's way through one live browser: it is looked at, ruled on elsewhere, made, and what it led to is read."""

from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any

from playwright.async_api import Error
from playwright.async_api import TimeoutError as TimedOut

from checkrein.config.tools import ToolError
from checkrein.core.secrets import holds_a_mask
from checkrein.kernel.kernel import Kernel
from checkrein.tools.browser import addresses
from checkrein.tools.browser.actions import Action
from checkrein.tools.browser.approval_picture import ApprovalPicture
from checkrein.tools.browser.catalog import LOOKS, MOVES, NO_ELEMENT
from checkrein.tools.browser.driver import Driver
from checkrein.tools.browser.interceptor import CallRequests, Interceptor
from checkrein.tools.browser.replay import Replay
from checkrein.tools.browser.snapshot import Snapshot, digest
from checkrein.tools.browser.snapshot_text import as_text
from checkrein.tools.browser.targets import CHANGED
from checkrein.tools.browser.trail import Trail
from checkrein.tools.browser.view import BrowserView
from checkrein.tools.toolset import RequestGate


class BrowserSession:
    """The calls that are made in one browser, one at a time, and the place that they have brought it to."""

    def __init__(self, view: BrowserView, kernel: Kernel, gate: RequestGate | None) -> None:
        self.view, self.driver, self._kernel, self._gate = view, Driver(view), kernel, gate
        self._interceptor: Interceptor | None = None
        self._trail = Trail({})
        # The rest is about the call that was last looked at.
        self.requests, self.picture = CallRequests({}), ApprovalPicture(view, None)
        self._action: Action | None = None
        self._form: list[Any] | None = None
        """What to post in place of the call, whose own page cannot be had again."""

    async def start(self) -> None:
        if self._gate:
            devtools = await self.view.browser.devtools()
            self._interceptor = Interceptor(devtools, self._gate, self.view, self, self._kernel.journal.blind)
            self.driver.uploads = self._interceptor.uploads
            await self._interceptor.start()

    async def close(self) -> None:
        try:
            if self._interceptor:
                await self._interceptor.close()
            await self.view.tabs.close()
        finally:
            await self.view.browser.close()

    def place(self, url: str = "") -> dict[str, Any]:
        """An address that only looks masked is not kept, or a page could have a secret put into it."""
        view = self.view
        where = {"url": url or view.url}
        if view.tabs.posted_from and not url:
            where["posted_from"] = view.tabs.posted_from
        self._trail.forget_what_is_gone(view.snapshot)
        return {key: "" if holds_a_mask(one) else view.mask(one) for key, one in where.items()} | self._trail.to_place()

    async def come_back(self, place: dict[str, Any]) -> None:
        view, trail = self.view, Trail(place)
        if not (url := addresses.unmasked(place.get("posted_from") or place["url"], self._kernel.secrets)):
            return
        view.url, page = url, await view.tabs.current()
        with suppress(Error):
            await page.goto(url, wait_until="commit")
        await view.read()
        with self._interceptor.sending_nothing() if self._interceptor else nullcontext():
            await Replay(trail, view, self.driver, silenced=self._interceptor is not None).run()
        self._trail = trail

    async def look(
        self, tool: str, args: dict[str, Any], before: dict[str, Any] | None, suspended: dict[str, Any] | None
    ) -> dict[str, Any]:
        """`suspended` is what was kept when this call's request was held in another browser. Raises ToolError."""
        self._action = self._form = None
        self.view.tabs.begin({})
        seen: dict[str, Any]
        if suspended and suspended["form"] and await self.driver.can_post(suspended["form"]):
            self._form, seen = suspended["form"], suspended["seen"]
        else:
            seen = await self._see(tool, args, before)
        acts = tool == "scroll" or tool not in LOOKS + MOVES
        self.requests = CallRequests(seen, acts, bool(suspended), list(suspended["sent"]) if suspended else [])
        self.picture = ApprovalPicture(self.view, self._action)
        return seen

    async def _see(self, tool: str, args: dict[str, Any], before: dict[str, Any] | None) -> dict[str, Any]:
        view, inspector = self.view, self.view.inspector
        if tool == "go_to":
            self.driver.wanted = args["url"]
            return {"url": args["url"]}
        if "ref" not in args and tool not in ("press", "click"):
            return {"url": view.address()}
        if before or (tool == "click" and "ref" not in args):
            await view.read()
        action = self._action = await inspector.action(await view.tabs.current(), tool, args, before)
        seen: dict[str, Any] = {"url": view.address()}
        if action is None:
            seen |= {"mark": digest(view.snapshot.url, args), "element": NO_ELEMENT}
        else:
            seen |= await inspector.describe(action)
            if clicks := await inspector.clicks(action):
                seen["also"] = [
                    {"tool": "click", "args": one["args"], "seen": {"url": seen["url"], "element": one["element"]}}
                    for one in clicks
                ]
        if before and any(before.get(key) != seen.get(key) for key in ("url", "element", "identity", "scene")):
            raise ToolError(CHANGED)
        return seen

    def calling(self) -> AbstractContextManager[None]:
        """Around `act` and `after`, so that the requests in between count as the call's."""
        return self._interceptor.during(self.requests) if self._interceptor else nullcontext()

    async def act(self, tool: str, args: dict[str, Any]) -> str:
        """Says what was done, and leaves the page unread. Raises ToolError if nothing was done."""
        if self._gate:
            await self.picture.prepare(self._gate, self.requests.seen)
        try:
            if self._form:
                return await self.driver.post(self._form, args)
            return await (self.driver.use(self._action) if self._action else self.driver.command(tool, args))
        except TimedOut:
            if not self.requests.held:
                raise
            return "The call waited for a person."

    async def read_after(self, wanted: str = "") -> Snapshot:
        """Once the requests that the call set off have been ruled on."""
        read = partial(self.view.read, wanted)
        return await (self._interceptor.between_holds(read) if self._interceptor else read())

    async def after(self, tool: str, args: dict[str, Any], *, approved: bool) -> str:
        """Read what the call led to, and give as much of it as was asked for."""
        view, action, requests = self.view, self._action, self.requests
        snapshot = await self.read_after(self.driver.wanted)
        if action and view.reader.signed_in and not self.driver.wanted:
            view.tabs.note("The sign-in had lapsed and was renewed. Check whether this call took effect.")
        elif action:
            self._trail.note_entry(action, snapshot)
        # What a person had to approve is never done a second time, and what reached the site shows on a new load.
        if approved or requests.changed_the_page or tool in MOVES or requests.seen["url"] != view.address():
            self._trail.steps = []
        elif self._interceptor and requests.acts and not requests.refused:
            self._trail.note_step(tool, args, requests.seen)
        return view.find(args["text"]) if tool == "find_text" else as_text(snapshot, full=bool(args.get("full")))

    async def held_picture(self, *, navigation: bool) -> dict[str, Any]:
        return await self.picture.while_held(navigation=navigation)

    def held_place(self, suspended: dict[str, Any]) -> dict[str, Any]:
        return self.place() | {"suspended": suspended | ({} if self.view.tabs.posted_from else {"form": None})}
