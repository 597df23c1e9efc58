"""What one live browser shows: its current page, read and masked, as text or as a picture."""

import asyncio
import base64
from collections.abc import Callable

from checkrein.config.browser import BrowserConfig, origin_of
from checkrein.core.findings import Page
from checkrein.kernel.run import Run
from checkrein.tools.browser import addresses, pictures, scripts
from checkrein.tools.browser.chromium import Chromium
from checkrein.tools.browser.inspector import Inspector
from checkrein.tools.browser.login import LoginPlan
from checkrein.tools.browser.page_reader import HIDDEN, PageReader
from checkrein.tools.browser.snapshot import Snapshot
from checkrein.tools.browser.snapshot_text import as_text, lines_with
from checkrein.tools.browser.tabs import Tabs
from checkrein.tools.browser.targets import Targets

EMPTY = "(The page is empty.)"


class BrowserView:
    """The last snapshot of a browser's current tab, and all that the model, the rules and the gates get from it."""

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
        self.browser, self.config, self.logins = browser, config, logins.at(browser, run)
        self.folder = run.kernel.config.root / config.folder if config.folder else None
        self.timeout = config.timeout.total_seconds()
        self.tabs = Tabs(browser.context, self.folder)
        self.reader = PageReader(self.tabs, self.logins.admit, self.logins.mask, self.timeout)
        targets = Targets(lambda: self.snapshot, self.read, self.logins.mask, self.timeout)
        may_type = in_the_goal if config.passwords_from_goal else None
        self.inspector = Inspector(targets, self.logins, self.folder, vision=vision, may_type=may_type)
        self.snapshot = Snapshot("about:blank", "", [], {})
        self.url = ""
        """The last address that was read within the allowed origins. It is not masked."""

    async def read(self, wanted: str = "") -> Snapshot:
        """`wanted` is where to return to after a sign-in."""
        self.snapshot = await self.reader.take(wanted or self.url)
        if origin_of(self.reader.url) in self.config.origins:
            self.url = self.reader.url
        return self.snapshot

    def address(self) -> str:
        """As rules see it."""
        return addresses.plain(self.snapshot.url)

    def mask(self, text: str) -> str:
        return HIDDEN if text in self.inspector.passwords else self.logins.mask_known(text)

    def find(self, text: str) -> str:
        """The lines that hold the text, with their neighbours."""
        found, total = lines_with(as_text(self.snapshot), text)
        if not total:
            found, total = lines_with(as_text(self.snapshot, full=True), text)
        self.tabs.note(f"Lines that hold the text: {total}. Only they and their neighbours are shown.")
        return found

    async def report(self, done: str, body: str | None = None) -> str:
        """The first line is what stays when the page is folded away. An empty line parts our words from the page's."""
        snapshot, notes, self.tabs.notes = self.snapshot, self.tabs.notes, []
        if blocked := sorted(self.browser.blocked()):
            notes.append(f"The browser blocked {', '.join(blocked[:10])}.")
        notes += self.logins.obstacles
        shown = origin_of(snapshot.url) or snapshot.url.startswith("blob:")
        where = f"Now at {snapshot.url[:2000]}" if shown else "No page is open."
        lines = [f"Title: {snapshot.title}" * bool(snapshot.title), as_text(snapshot) if body is None else body]
        head = filter(None, (" ".join(line.split()) for line in "\n".join([f"{done} {where}", *notes]).split("\n")))
        # Masked once more, for a secret that ran across several elements.
        return await self.logins.mask("\n".join(head) + "\n\n" + ("\n".join(filter(None, lines)) or EMPTY), again=True)

    async def page(self) -> Page:
        """For gates."""
        snapshot, mask = await self.read(), self.logins.mask
        async with asyncio.timeout(self.timeout):
            html = await (await self.tabs.current()).evaluate(scripts.MARKUP)
        return Page(snapshot.url, snapshot.title, await mask(as_text(snapshot)), await mask(html))

    async def screenshot(self) -> str:
        return base64.b64encode(await self.logins.screenshot(await self.tabs.current())).decode()

    async def picture(self) -> str:
        """For the model, with the references drawn on it."""
        return await pictures.with_references(self.snapshot, self.screenshot)
