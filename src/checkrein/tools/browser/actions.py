"""Calls on one control: whether they can be made, what they would touch, and making them."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from playwright.async_api import Locator
from playwright.async_api import TimeoutError as TimedOut

from checkrein.config.tools import ToolError
from checkrein.core.errors import hint
from checkrein.tools.browser import folder, scripts
from checkrein.tools.browser.snapshot import FIELDS, Control, digest

_VOLATILE_NAME = re.compile(r"csrf|xsrf|token|nonce|viewstate|eventvalidation|timestamp|signature|form_key", re.I)
_COVERED_MS = 1500
_EXAMPLES = {
    "date": "2031-12-24",
    "datetime-local": "2031-12-24T18:30",
    "month": "2031-12",
    "time": "18:30",
    "week": "2031-W52",
}


class ElementTarget(NamedTuple):
    """The control that a call names, with its locator and what the page says about it."""

    control: Control
    locator: Locator
    facts: dict[str, Any]
    """From `scripts.INSPECT`."""


def check(tool: str, args: dict[str, Any], target: ElementTarget, shared: Path | None) -> None:
    """Raises ToolError for a call that cannot work, which Playwright would wait on until its timeout."""
    control, _, facts = target
    if facts["disabled"] and tool != "scroll":
        raise ToolError(f"The {control} is disabled.")
    if tool == "type" and not facts["editable"]:
        raise ToolError(f"The {control} takes no text.")
    if tool == "press" and _activates(args["key"]) and control.role not in FIELDS:
        # Otherwise a rule on `click` could be walked around with the keyboard.
        raise ToolError(f"Use click for the {control}.")
    if tool == "select":
        _choices(args, target)
    if tool == "upload":
        assert shared is not None
        for name in args["files"]:
            folder.to_upload(shared, name)


def element(tool: str, args: dict[str, Any], target: ElementTarget) -> dict[str, Any]:
    """As rules see it."""
    control, _, facts = target
    key = args.get("key", "") if tool == "press" else "Enter" if args.get("submit") else ""
    if tool == "click" or (_activates(key) and facts["click_submits"] and not facts["editable"]):
        submits = facts["click_submits"] or facts["change_submits"]
    else:
        # In a text area Enter is a new line, unless a script takes it for more.
        enters = key.endswith("Enter") and (facts["in_form"] or tool == "type")
        plain = tool == "press" and key == "Enter" and facts["tag"] == "textarea"
        submits = tool != "scroll" and (facts["change_submits"] or (enters and not plain))
    href = facts["action"] if submits and facts["in_form"] else facts["link"]
    return {"role": control.role, "name": control.name, "href": href, "submits": bool(submits)}


def mark(tool: str, args: dict[str, Any], target: ElementTarget) -> str:
    """The same for two calls that would do the same, in whichever browser. A new sign-in brings new tokens."""
    values = [one for one in target.facts["values"] if one[0] != "hidden" or not _VOLATILE_NAME.search(one[1])]
    rest = {name: value for name, value in args.items() if name != "ref" and value is not False}
    return digest(target.control.identity, target.control.near, element(tool, args, target), rest, values)


async def perform(tool: str, args: dict[str, Any], target: ElementTarget, shared: Path | None) -> str:
    """Says what was done. It never quotes what was typed, which would pass for the page's own words."""
    control, locator, facts = target
    check(tool, args, target, shared)
    match tool:
        case "click":
            if facts["covered"] and not facts["under_label"]:
                try:
                    await locator.click(trial=True, timeout=_COVERED_MS)
                except TimedOut:
                    raise ToolError(f"Something covers the {control}, so it was not clicked.") from None
            await locator.click(force=facts["under_label"])
            return f"Clicked the {control}."
        case "type":
            if (example := _EXAMPLES.get(facts["type"])) and not await locator.evaluate(scripts.TAKES, args["text"]):
                raise ToolError(f"The {control} takes a value in the form {example}.")
            await locator.fill(args["text"])
            if args.get("submit"):
                await locator.press("Enter")
            return f"Typed into the {control}{', and pressed Enter' if args.get('submit') else ''}."
        case "select":
            await locator.select_option(label=_choices(args, target))
            return f"Chose in the {control}."
        case "press":
            await locator.press(args["key"])
            return f"Pressed {args['key']} in the {control}."
        case _:
            assert shared is not None
            if (field := (await locator.evaluate_handle(scripts.FILE_FIELD)).as_element()) is None:
                raise ToolError(f"The {control} is not a file field.")
            await field.set_input_files([folder.to_upload(shared, name) for name in args["files"]])
            return f"Put {len(args['files'])} of the folder's files in the {control}."


def _activates(key: str) -> bool:
    return key.endswith(("Enter", "Space"))


def _choices(args: dict[str, Any], target: ElementTarget) -> list[str]:
    labels, wanted = target.facts["options"], [args["option"], *args.get("also", ())]
    if labels is None:
        raise ToolError(f"The {target.control} is not a list to select in; click it, then click an option.")
    if len(wanted) > 1 and not target.facts["multiple"]:
        raise ToolError(f"The {target.control} takes one option.")
    loosely = {_loose(label): label for label in reversed(labels)}
    for name in wanted:
        if _loose(name) not in loosely:
            raise ToolError(f"The {target.control} has no such option; {hint(name[:80], labels)}.")
    return [name if name in labels else loosely[_loose(name)] for name in wanted]


def _loose(text: str) -> str:
    return " ".join(text.split()).casefold()
