"""What a browser does of its own accord: pop-ups, dialogs, downloads and requests."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

from playwright.async_api import BrowserContext, Dialog, Download, Error, Page, Request, Response

from checkrein.core.values import dumps
from checkrein.tools.browser import folder

MOST_TABS = 20
MOST_NOTES = 10
PATIENCE = 2.0
"""Seconds that a step waits for what it set off in the background. A long poll never ends."""


class Tabs:
    """A browser's open tabs, with the pop-ups, dialogs, downloads and requests that they start."""

    def __init__(self, context: BrowserContext, downloads: Path | None) -> None:
        self._context, self._downloads = context, downloads
        self.pages: list[Page] = []
        self._current: Page | None = None
        self.notes: list[str] = []
        self.answer: dict[str, Any] = {}
        """The arguments of the call that is being made, which say how to answer a dialog."""
        self.stirred = 0
        """Counts what may have changed the page."""
        self._aborted = 0
        """Navigations that the rules stopped, and of which Playwright has not told yet."""
        self._got: dict[Page, str] = {}
        """The last address that each tab opened with GET."""
        self._posted: set[Page] = set()
        self._requests: set[Request] = set()
        self._awaited: list[str] = []
        self._jobs: set[asyncio.Task[None]] = set()
        self._moved = asyncio.Event()
        self._crashed: set[Page] = set()
        self._heard: set[Page] = set()
        context.on("page", self._opened)
        context.on("dialog", self._dialog)
        context.on("request", self._requested)
        context.on("response", self._responded)
        context.on("requestfinished", self._finished)
        context.on("requestfailed", self._failed)

    @property
    def crashed(self) -> bool:
        return self._current in self._crashed

    @property
    def posted_from(self) -> str:
        """If the current page is the answer to a form, and so cannot be opened again, the last one that can."""
        return self._got.get(self._current, "") if self._current and self._current in self._posted else ""

    async def current(self) -> Page:
        if self._current is None or self._current.is_closed():
            self._current = self.pages[-1] if self.pages else await self._context.new_page()
        if (page := self._current) not in self._heard:
            self._heard.add(page)
            # Playwright tells of a pop-up only once it has loaded, which is after the click has returned.
            session = await self._context.new_cdp_session(page)
            session.on("Page.windowOpen", lambda _: self.expect("tab"))
            await session.send("Page.enable")
        return page

    def switch(self, page: Page) -> None:
        self._current = page

    def note(self, text: str) -> None:
        if text not in self.notes and len(self.notes) < MOST_NOTES:
            self.notes.append(text)

    def refused(self, note: str, *, navigation: bool) -> None:
        """A request was kept from leaving. An empty note tells the model nothing."""
        self._aborted += navigation
        if note:
            self.note(note)

    def begin(self, args: dict[str, Any]) -> None:
        self.answer, self._aborted = args, 0
        self._requests.clear()
        self._awaited.clear()

    def expect(self, what: str) -> None:
        self._awaited.append(what)
        self.stirred += 1

    async def settle(self, deadline: float, timeout: float) -> None:
        """Wait for background work until the deadline, and for a page or a download as long as `timeout`."""
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                while self._requests or self._awaited:
                    self._moved.clear()
                    await self._moved.wait()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while any(request.is_navigation_request() for request in self._requests):
                    self._moved.clear()
                    await self._moved.wait()
        self._requests.clear()
        self._awaited.clear()
        if self._jobs and (await asyncio.wait(self._jobs, timeout=timeout))[1]:
            self.note("A download is still going on.")

    async def close(self) -> None:
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)

    def _arrived(self, what: str) -> None:
        if what in self._awaited:
            self._awaited.remove(what)
        self.stirred += 1
        self._moved.set()

    async def _opened(self, page: Page) -> None:
        self._arrived("tab")
        if len(self.pages) >= MOST_TABS:
            self.note(f"A new tab was closed, since {MOST_TABS} are open.")
            with suppress(Error):
                await page.close()
            return
        page.on("close", self._closed)
        page.on("crash", self._crashed.add)
        page.on("download", self._download)
        if self.pages:
            self.note("A new tab opened, and you are in it.")
        self.pages.append(page)
        self._current = page

    def _closed(self, page: Page) -> None:
        self.pages.remove(page)
        self._heard.discard(page)
        self._posted.discard(page)
        self._got.pop(page, None)
        self._requests.clear()
        self._arrived("")

    async def _dialog(self, dialog: Dialog) -> None:
        said, reply = dumps(dialog.message), self.answer.get("reply")
        agreed = reply is not None if dialog.type == "prompt" else bool(self.answer.get("confirm"))
        if dialog.type == "alert":
            self.note(f"The page said {said}.")
        elif dialog.type == "beforeunload":
            agreed = True
        elif agreed:
            # One yes answers one question.
            self.answer = {}
            self.note(f"The page asked {said}, and was told OK.")
        else:
            how = "give reply" if dialog.type == "prompt" else "set confirm"
            self.note(f"To say OK, call again and {how}: the page was told Cancel when it asked {said}.")
        with suppress(Error):
            await (dialog.accept(reply) if agreed else dialog.dismiss())

    def _requested(self, request: Request) -> None:
        if request.resource_type in ("document", "fetch", "xhr", "ping"):
            if "navigation" in self._awaited and request.is_navigation_request():
                self._awaited.remove("navigation")
            self._requests.add(request)
            self.stirred += 1

    def _responded(self, response: Response) -> None:
        if not (request := response.request).is_navigation_request():
            return
        if response.status >= 400:
            self.note(f"The server answered with status {response.status}.")
        shown = response.status != 204 and "content-disposition" not in response.headers
        with suppress(Error):  # A pop-up's first request has no frame yet.
            if shown and request.frame.parent_frame is None:
                if request.method == "GET":
                    self._got[request.frame.page] = request.url
                    self._posted.discard(request.frame.page)
                else:
                    self._posted.add(request.frame.page)

    def _finished(self, request: Request) -> None:
        if request in self._requests:
            self._requests.remove(request)
            self._moved.set()

    def _failed(self, request: Request) -> None:
        # A navigation that turns into a download is reported as aborted first.
        aborted = request.is_navigation_request() and request.failure == "net::ERR_ABORTED"
        if aborted and self._aborted:
            self._aborted -= 1
        elif aborted and request in self._requests and not self._jobs:
            self.expect("download")
        self._finished(request)

    def _download(self, download: Download) -> None:
        job = asyncio.create_task(self._save(download))
        self._jobs.add(job)
        job.add_done_callback(self._jobs.discard)
        self._awaited.clear()
        self._requests = {request for request in self._requests if request.url != download.url}
        self._arrived("download")

    async def _save(self, download: Download) -> None:
        try:
            if self._downloads is None:
                self.note("A download was refused, since [browser] has no folder.")
                await download.cancel()
                return
            source = await download.path()
            name = await asyncio.to_thread(folder.keep, self._downloads, download.suggested_filename, source)
            self.note(f"Downloaded {name} to the shared folder.")
            await download.delete()
        except (Error, OSError) as error:
            if self._downloads:
                self.note(f"A download failed: {str(error).splitlines()[0]}")
