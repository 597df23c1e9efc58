"""What `type` and `press` do with the keyboard, in fields, code editors and sliders."""

import re
from typing import Any

from checkrein.config.tools import ToolError
from checkrein.tools.browser import scripts
from checkrein.tools.browser.targets import ElementTarget

MOST_KEYSTROKES = 1000
_EXAMPLES = {
    "date": "2031-12-24",
    "datetime-local": "2031-12-24T18:30",
    "month": "2031-12",
    "time": "18:30",
    "week": "2031-W52",
}
_VALUE = "el => parseFloat(el.getAttribute('aria-valuenow') ?? el.value)"


def check(args: dict[str, Any], target: ElementTarget) -> None:
    control, facts, text = target.control, target.facts, args["text"]
    if control.role == "slider":
        if not re.fullmatch(r"-?\d{1,15}(\.\d+)?", text.strip()):
            raise ToolError(f"The {control} takes a number.")
    elif not (facts["editable"] or "editor" in control.node or (args.get("keys") and control.role == "combobox")):
        instead = "Use select" if facts["options"] is not None else "Click it, drag it, or press keys in it"
        raise ToolError(f"The {control} takes no text. {instead}.")
    if args.get("keys") and (len(text) > MOST_KEYSTROKES or not text.isprintable()):
        raise ToolError(
            f"Key by key, up to {MOST_KEYSTROKES} characters can be typed, on one line. Use press for Enter."
        )


async def enter(args: dict[str, Any], target: ElementTarget) -> str:
    """It never quotes what was typed, which would pass for the page's own words."""
    control, locator, facts, _ = target
    text = args["text"]
    if control.role == "slider":
        await _slide(target, float(text))
    elif "editor" in control.node or args.get("keys"):
        if facts["editable"] or "editor" in control.node:
            await press(target, "ControlOrMeta+a")
            await press(target, "Delete")
        if args.get("keys"):
            await _key_by_key(target, text)
        elif text:
            await locator.evaluate(scripts.PASTE, text)
    else:
        if (example := _EXAMPLES.get(facts["type"])) and not await locator.evaluate(scripts.TAKES, text):
            raise ToolError(f"The {control} takes a value in the form {example}.")
        await locator.fill(text)
    if args.get("submit"):
        await press(target, "Enter")
    return f"Typed into the {control}{', and pressed Enter' if args.get('submit') else ''}."


async def press(target: ElementTarget, key: str) -> None:
    """Each key is aimed anew, so that none reaches another control to which a page has moved the focus."""
    if "editor" in target.control.node:
        await target.locator.evaluate(scripts.FOCUS_EDITOR)
        await target.locator.page.keyboard.press(key)
    else:
        await target.locator.press(key)


async def _key_by_key(target: ElementTarget, text: str) -> None:
    """A page may pass the focus on, as boxes for one digit each do. Only a space could press a button there."""
    if "editor" not in target.control.node:
        await target.locator.focus()
    for piece in filter(None, re.split("( )", text)):
        await (press(target, "Space") if piece == " " else target.locator.page.keyboard.type(piece))


async def _slide(target: ElementTarget, wanted: float) -> None:
    """By its keys, as far as it goes or as near as its steps allow. Scripts that draw a slider listen to those."""
    value = await target.locator.evaluate(_VALUE)
    for up, down in (("PageUp", "PageDown"), ("ArrowRight", "ArrowLeft")):
        rising = wanted > value
        for _ in range(MOST_KEYSTROKES):
            if value == wanted or (wanted > value) != rising:
                break
            await press(target, up if rising else down)
            before, value = value, await target.locator.evaluate(_VALUE)
            if not abs(value - before) > 0:
                break
