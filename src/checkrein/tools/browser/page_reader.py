"""Takes a snapshot once the page has settled. It is never of a login page, and has no secret in it."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from playwright.async_api import Error, Frame, Page
from playwright.async_api import TimeoutError as TimedOut

from checkrein.tools.browser import scripts
from checkrein.tools.browser.snapshot import Node, Snapshot, walk
from checkrein.tools.browser.tabs import PATIENCE, Tabs

HIDDEN = "(hidden)"
SHORTEST_ECHO = 4
"""A shorter password is hidden only where it stands alone, since it would match innocent text."""
_TRIES = 4
_Mask = Callable[[str], Awaitable[str]]


class PageReader:
    """Takes snapshots of pages once they have settled, with their secrets masked."""

    def __init__(self, tabs: Tabs, admit: Callable[[Page, str], Awaitable[bool]], mask: _Mask, timeout: float) -> None:
        self._tabs, self._admit, self._mask, self._timeout = tabs, admit, mask, timeout
        self._issued: dict[str, str] = {}
        self.url = ""
        """Of the last snapshot, and not masked."""
        self.signed_in = False
        """Whether a login page came up since this was last cleared."""
        self.shows_a_secret = False
        """Whether any text of the last snapshot was masked."""

    async def take(self, wanted: str) -> Snapshot:
        """`wanted` is where to return to after a sign-in."""
        tabs, deadline = self._tabs, asyncio.get_running_loop().time() + PATIENCE
        for tries_left in reversed(range(_TRIES)):
            await tabs.settle(deadline, self._timeout)
            page, stirred = await tabs.current(), tabs.stirred
            try:
                await self._loaded(page, deadline)
                # The page is read while a login form is looked for, and counts only if there was none.
                reading = asyncio.ensure_future(self._read(page))
                try:
                    if await self._admit(page, wanted or page.url):
                        self.signed_in = True
                        reading.cancel()
                        await self._loaded(page, asyncio.get_running_loop().time() + PATIENCE)
                        title, passwords, tree = await self._read(page)
                    else:
                        title, passwords, tree = await reading
                finally:
                    reading.cancel()
                    await asyncio.gather(reading, return_exceptions=True)
            except TimedOut:
                raise
            except Error:
                # The page went elsewhere, or closed itself, while it was being read.
                if not tries_left or tabs.crashed:
                    raise
                continue
            if stirred == tabs.stirred or not tries_left:
                break
        head = {"role": "text", "name": title, "url": self.url}
        self.shows_a_secret = await _hide([head, *tree], passwords, self._mask)
        return Snapshot(head["url"], " ".join(head["name"].split()), tree, self._issued)

    async def _read(self, page: Page) -> tuple[str, list[str], list[Node]]:
        async with asyncio.timeout(self._timeout):
            read = await _read_frame(page.main_frame)
            self.url = page.url
        passwords = [" ".join(password.split()) for password in read["passwords"] if password.strip()]
        return read["title"], passwords, [{"role": "generic", "in": page.main_frame, "children": read["tree"]}]

    async def _loaded(self, page: Page, deadline: float) -> None:
        with suppress(TimedOut):
            try:
                await page.wait_for_load_state(timeout=max(1000 * (deadline - asyncio.get_running_loop().time()), 1))
            except TimedOut:
                # One slow picture must not hold up a page that can be read.
                await page.wait_for_load_state("domcontentloaded")


async def _read_frame(frame: Frame) -> dict[str, Any]:
    """As page_tree.js gives it, with the frames inside it put in their places."""
    read: dict[str, Any] = json.loads(await frame.evaluate(scripts.TREE))
    for node in [node for node in walk(read["tree"]) if "frame" in node] if frame.child_frames else ():
        # A frame that has not begun to load has no address, and would never answer.
        if (child := await frame_at(frame, node["frame"])) is None or not child.url:
            continue
        try:
            inner = await _read_frame(child)
        except Error:
            if child.is_detached():
                continue
            raise
        node |= {"in": child, "baseURI": inner["base"], "children": inner["tree"]}
        read["passwords"] += inner["passwords"]
    return read


async def frame_at(parent: Frame, ref: int) -> Frame | None:
    element = await parent.query_selector(f"ref={ref}")
    return await element.content_frame() if element else None


async def _hide(tree: list[Node], passwords: list[str], mask: _Mask) -> bool:
    """Before any text is cut or quoted, which could leave a part of a secret. True if the page showed one."""
    slots: list[tuple[Node | list[str], str | int]] = []
    for node in walk(tree):
        slots += [(node, key) for key in ("name", "text", "url", "hint") if key in node]
        slots += [(option, "name") for option in node.get("options", ())]
        children = node.get("children", ())
        slots += [(children, index) for index, child in enumerate(children) if isinstance(child, str)]
    texts = [holder[key].replace("\0", "") for holder, key in slots]  # type: ignore[index]
    whole = await mask("\0".join(HIDDEN if text in passwords else text for text in texts))
    for password in sorted(passwords, key=len, reverse=True):
        if len(password) >= SHORTEST_ECHO:
            whole = whole.replace(password, HIDDEN)
    for (holder, key), text in zip(slots, whole.encode(errors="replace").decode().split("\0"), strict=True):
        holder[key] = text  # type: ignore[index]
    shown = (text for (_, key), text in zip(slots, texts, strict=True) if key != "url")
    return "\0".join(shown) != "\0".join(holder[key] for holder, key in slots if key != "url")  # type: ignore[index]
