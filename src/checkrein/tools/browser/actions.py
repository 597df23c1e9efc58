"""Calls on one control: whether they can be made, what they would touch, and making them."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from checkrein.config.tools import ToolError
from checkrein.core.errors import hint
from checkrein.tools.browser import folder, mouse, scripts, text_entry
from checkrein.tools.browser.snapshot import FIELDS, digest
from checkrein.tools.browser.targets import ElementTarget

_VOLATILE_NAME = re.compile(r"csrf|xsrf|token|nonce|viewstate|eventvalidation|timestamp|signature|form_key", re.I)
_GESTURES = ({"how"}, {"drag_to", "path"}, {"select_text"})


class Action(NamedTuple):
    """A call, with the controls that it is about."""

    tool: str
    args: dict[str, Any]
    target: ElementTarget
    onto: ElementTarget | None = None
    """Where a drag ends."""

    @property
    def key(self) -> str:
        return str(self.args["key"]) if self.tool == "press" else "Enter" if self.args.get("submit") else ""

    @property
    def activates(self) -> bool:
        """Whether its key may do what a click would."""
        return self.key.endswith(("Enter", "Space"))

    def check(self, shared: Path | None) -> None:
        """Raises ToolError for a call that cannot work, which Playwright would wait on until its timeout."""
        (tool, args, target, _), control = self, self.target.control
        if target.facts["disabled"] and tool != "scroll" and args.get("how") != "hover":
            raise ToolError(f"The {control} is disabled.")
        if target.facts["inert"] and tool != "scroll":
            raise ToolError(f"The {control} is behind a dialog. Close that first.")
        if tool == "click" and sum(not names.isdisjoint(args) for names in _GESTURES) > 1:
            raise ToolError("Give only one of how, a drag and select_text.")
        if target.facts["into_frame"] or (self.onto and self.onto.facts["into_frame"]):
            raise ToolError("That point is in a frame. Give the reference of a control in there.")
        if tool == "type":
            text_entry.check(args, target)
        if tool == "press" and self.activates and control.role not in FIELDS and "kind" not in control.node:
            raise ToolError(f"Use click for the {control}.")
        if tool == "select":
            _choices(args, target)
        if tool == "upload":
            assert shared is not None
            for name in args["files"]:
                folder.to_upload(shared, name)

    def element(self) -> dict[str, Any]:
        """As rules see it."""
        tool, key, control, facts = self.tool, self.key, self.target.control, self.target.facts
        if tool == "click" or (self.activates and facts["click_submits"] and not facts["editable"]):
            submits = facts["click_submits"] or facts["change_submits"]
        else:
            # In a text area Enter is a new line, unless a script takes it for more.
            enters = key.endswith("Enter") and (facts["in_form"] or tool == "type")
            plain = tool == "press" and key == "Enter" and facts["tag"] == "textarea"
            submits = tool != "scroll" and (facts["change_submits"] or (enters and not plain))
        href = facts["action"] if submits and facts["in_form"] else facts["link"]
        return {"role": control.role, "name": control.name, "href": href, "submits": bool(submits)}

    def mark(self) -> str:
        """The same for two calls that would do the same, in whichever browser. A new sign-in brings new tokens."""
        control, held = self.target.control, self.target.facts["values"]
        values = [one for one in held if one[0] != "hidden" or not _VOLATILE_NAME.search(one[1])]
        rest = {name: value for name, value in self.args.items() if name != "ref" and value is not False}
        return digest(control.identity, control.near, self.element(), rest, values)

    async def perform(self, shared: Path | None) -> str:
        """Says what was done."""
        (tool, args, target, onto), control = self, self.target.control
        self.check(shared)
        match tool:
            case "click":
                return await mouse.use(args, target, onto)
            case "type":
                return await text_entry.enter(args, target)
            case "select":
                await target.locator.select_option(label=_choices(args, target))
                return f"Chose in the {control}."
            case "press":
                for _ in range(int(args.get("times", 1))):
                    await text_entry.press(target, args["key"])
                return f"Pressed {args['key']} in the {control}."
            case "scroll":
                return f"Scrolled to {await target.locator.evaluate(scripts.SCROLL, args['to'])}%."
            case _:
                assert shared is not None
                if (field := (await target.locator.evaluate_handle(scripts.FILE_FIELD)).as_element()) is None:
                    raise ToolError(f"The {control} is not a file field.")
                await field.set_input_files([folder.to_upload(shared, name) for name in args["files"]])
                return f"Put {len(args['files'])} of the folder's files in the {control}."


def _choices(args: dict[str, Any], target: ElementTarget) -> list[str]:
    labels, wanted = target.facts["options"], [args["option"], *args.get("also", ())]
    if labels is None:
        raise ToolError(f"The {target.control} is not a list to select in; click it, then click an option.")
    if len(wanted) > 1 and not target.facts["multiple"]:
        raise ToolError(f"The {target.control} takes one option.")
    loosely = {_loose(label): label for label in reversed(labels)}
    for name in wanted:
        if _loose(name) not in loosely:
            nearest = hint(name[:80], labels)
            raise ToolError(f"The {target.control} has no such option; {nearest}{'.' * (nearest[-1] != '?')}")
    return [name if name in labels else loosely[_loose(name)] for name in wanted]


def _loose(text: str) -> str:
    return " ".join(text.split()).casefold()
