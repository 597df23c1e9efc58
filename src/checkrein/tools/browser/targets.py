"""Finds the element that a call is about, by its reference, the focus, a point or some text, and inspects it."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from playwright.async_api import Error, Frame, Locator

from checkrein.config.tools import ToolError
from checkrein.tools.browser import scripts
from checkrein.tools.browser.page_reader import frame_at
from checkrein.tools.browser.snapshot import SHORT, Control, Snapshot, digest

STALE = "That reference is not on the page as it is now. Take one from below."
CHANGED = "The page has changed since this call was ruled on, so it was not made."
Point = Sequence[float]


class ElementTarget(NamedTuple):
    """The control that a call names, with its locator and what the page says about it."""

    control: Control
    locator: Locator
    facts: dict[str, Any]
    """From inspect.js."""
    points: Sequence[Point] = ()
    """Where it is pressed and dragged through, from its top left."""


class Targets:
    """Looks elements up in the last snapshot, and takes a new one when the page has changed."""

    def __init__(
        self,
        snapshot: Callable[[], Snapshot],
        read: Callable[[], Awaitable[Snapshot]],
        mask: Callable[[str], Awaitable[str]],
        timeout: float,
    ) -> None:
        self._snapshot, self._read, self._mask, self._timeout = snapshot, read, mask, timeout
        self._restless: int | None = None

    async def by_reference(self, ref: str, points: Sequence[Point] = ()) -> ElementTarget:
        """The last snapshot serves while the page has not changed under it."""
        shown = self._snapshot().controls.get(ref := ref.strip("[] ").lower())
        if shown and (target := await self.inspect(shown, points)) and not target.facts["changed"]:
            return target
        controls = (await self._read()).controls
        if (control := controls.get(ref)) is None and shown:
            # A row that never stands still, as with a progress figure, is taken as it is at the second try.
            if (element := shown.node["ref"]) == self._restless:
                control = next((one for one in controls.values() if one.node["ref"] == element), None)
            self._restless = element
        if control is None or (target := await self.inspect(control, points)) is None:
            raise ToolError(STALE)
        self._restless = None
        return target

    def knows(self, identity: str) -> bool:
        return self._snapshot().find(identity) is not None

    async def by_identity(self, identity: str, points: Sequence[Point] = ()) -> ElementTarget:
        control = self._snapshot().find(identity)
        if control is None or (target := await self.inspect(control, points)) is None:
            raise ToolError(CHANGED)
        return target

    async def in_focus(self) -> ElementTarget | None:
        focused = [control for control in (await self._read()).controls.values() if "active" in control.node]
        return await self.inspect(focused[-1]) if focused else None

    async def at(self, frame: Frame, points: Sequence[Point]) -> ElementTarget:
        """What is under the first of these points of the window."""
        if found := await frame.evaluate(scripts.UNDER, points[0]):
            left, top = found["corner"]
            inside = [(x - left, y - top) for x, y in points]
            if not found["frame"] and (target := await self.named(frame, found, inside)):
                return target
            if found["frame"] and (child := await frame_at(frame, found["ref"])) and child.url:
                return await self.at(child, inside)
        raise ToolError("There is nothing at that point of the window.")

    async def holding(self, frames: Sequence[Frame], text: str) -> ElementTarget:
        """The element in which this text begins."""
        for frame in frames:
            found = await frame.locator(":root").evaluate(scripts.TEXT_RANGE, [text, False])
            if found and (target := await self.named(frame, found)):
                return target
        raise ToolError("That text is not on the page. For the text of a field, give its reference too.")

    async def named(self, frame: Frame, found: dict[str, Any], points: Sequence[Point] = ()) -> ElementTarget | None:
        """An element that a script picked. One that is not in the snapshot goes by its own text."""
        snapshot = self._snapshot()
        known = (one for one in snapshot.controls.values() if one.node["ref"] == found["ref"] and one.frame is frame)
        if (control := next(known, None)) is None or "passive" in control.node:
            name = " ".join((await self._mask(found["name"])).split())[:SHORT]
            control = Control(
                {"ref": found["ref"]}, "element", name, frame.url, frame, identity=digest(snapshot.url, name)
            )
        if (
            (target := await self.inspect(control, points))
            and control.role == "element"
            and target.facts["click_submits"]
        ):
            control.role = "button"
        return target

    async def inspect(self, control: Control, points: Sequence[Point] = ()) -> ElementTarget | None:
        """None if its element has gone."""
        frame, ref = control.frame, control.node["ref"]
        with suppress(Error):
            async with asyncio.timeout(self._timeout):
                if facts := await frame.evaluate(scripts.INSPECT, [ref, [list(point) for point in points]]):
                    return ElementTarget(control, frame.locator(f"ref={ref}"), json.loads(facts), points)
        return None
