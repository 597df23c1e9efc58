"""What `click` does with the mouse: clicks of each kind, hovering, dragging, drawing and selecting text."""

from math import copysign
from typing import Any

from playwright.async_api import Position
from playwright.async_api import TimeoutError as TimedOut

from checkrein.config.tools import ToolError
from checkrein.tools.browser import scripts
from checkrein.tools.browser.targets import ElementTarget, Point

_COVERED_MS = 1500
_STEPS = 8
"""Moves between two points of a drag. Widgets take a single jump for no drag at all."""
_PAST_THE_MIDDLE = 3
"""A sortable list makes way only once the pointer has crossed the middle of an item."""
_DONE = {None: "Clicked", "double": "Double-clicked", "right": "Right-clicked", "hover": "Hovering over"}


async def use(args: dict[str, Any], target: ElementTarget, onto: ElementTarget | None) -> str:
    control, locator, facts, _ = target
    if "select_text" in args:
        within = locator if "ref" in args else control.frame.locator(":root")
        if not await within.evaluate(scripts.TEXT_RANGE, [args["select_text"], True]):
            raise ToolError(f"That text is not in the {control}.")
        return "Selected the text."
    # What lies at a point that was given has been ruled on, whatever it is.
    force = facts["under_label"] or bool(target.points)
    position = Position(x=facts["point"][0], y=facts["point"][1]) if facts["point"] else None
    if facts["covered"] and not force:
        try:
            await locator.hover(trial=True, position=position, timeout=_COVERED_MS)
        except TimedOut:
            raise ToolError(f"Something covers the {control}, so it was not clicked.") from None
    how = args.get("how")
    if onto or "path" in args:
        await locator.hover(position=position, force=force)
        await _drag(target, onto)
        return f"Dragged the {control}{f' to the {onto.control}' if onto else ''}."
    if how == "hover":
        await locator.hover(position=position, force=force)
    else:
        count = 2 if how == "double" else 1
        await locator.click(
            position=position, force=force, click_count=count, button="right" if how == "right" else "left"
        )
    return f"{_DONE[how]} the {control}."


async def _drag(target: ElementTarget, onto: ElementTarget | None) -> None:
    """From where the mouse is. Places are measured first, since a widget moves its parts about during a drag."""
    mouse, (start, *rest) = target.locator.page.mouse, await _in_window(target)
    await mouse.down()
    try:
        if onto:
            await onto.locator.evaluate("el => el.scrollIntoViewIfNeeded(false)")
            rest = await _in_window(onto)
            if not onto.points:
                rest = [
                    [
                        to + copysign(_PAST_THE_MIDDLE, to - at) * (abs(to - at) > 1)
                        for at, to in zip(start, rest[0], strict=True)
                    ]
                ]
        for x, y in rest:
            await mouse.move(x, y, steps=_STEPS if len(rest) < _STEPS else 1)
    finally:
        await mouse.up()


async def _in_window(target: ElementTarget) -> list[Point]:
    if (box := await target.locator.bounding_box()) is None:
        raise ToolError(f"The {target.control} cannot be seen.")
    offsets = target.points or [(box["width"] / 2, box["height"] / 2)]
    return [(box["x"] + x, box["y"] + y) for x, y in offsets]
