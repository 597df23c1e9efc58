"""Looks at a call before it is ruled on: finds its controls, checks that it can be made, and says what it touches."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from playwright.async_api import Page

from checkrein.config.tools import ToolError
from checkrein.tools.browser import addresses
from checkrein.tools.browser.actions import Action
from checkrein.tools.browser.auto_login import AutoLogin
from checkrein.tools.browser.snapshot import FIELDS
from checkrein.tools.browser.targets import ElementTarget, Point, Targets

_ONLY_THE_HARNESS = "That field is for a password or a code, which only the harness may enter."


class Inspector:
    """Turns a call's arguments into an Action on the live page, and that into what rules read."""

    def __init__(
        self,
        targets: Targets,
        logins: AutoLogin,
        folder: Path | None,
        *,
        vision: bool,
        may_type: Callable[[str], bool] | None,
    ) -> None:
        """`may_type` says which passwords the model may type, if it may type any."""
        self._targets, self._logins, self._folder, self._vision, self._may_type = (
            targets,
            logins,
            folder,
            vision,
            may_type,
        )
        self.passwords: set[str] = set()
        """Those that the model was allowed to type."""

    async def action(self, page: Page, tool: str, args: dict[str, Any], before: dict[str, Any] | None) -> Action | None:
        """None for a call that is about no control. With `before`, the snapshot must be new. Raises ToolError."""
        targets, known = self._targets, before or {}
        start, path = [args["at"]] if "at" in args else [], args.get("path", [])
        own = start + ([] if "drag_to" in args else path)
        if "select_text" in args and "ref" not in args:
            target: ElementTarget | None = await targets.holding(
                [one for one in page.frames if one.url], args["select_text"]
            )
        elif "identity" in known and (tool != "click" or "ref" in args or targets.knows(known["identity"])):
            target = await targets.by_identity(known["identity"], known.get("points", ()))
        elif "ref" in args:
            target = await targets.by_reference(args["ref"], own if start or not own else await self._from_middle(args))
        elif tool == "click":
            if not (start and self._vision):
                raise ToolError(f"Give ref{', or at for a point of the screenshot' * self._vision}.")
            target = await targets.at(page.main_frame, own)
        else:
            target = await targets.in_focus() if tool == "press" else None
        if target is None:
            return None
        onto = None
        if "drag_to" in args:
            onto = await (
                targets.by_identity(known["onto"], path)
                if "onto" in known
                else targets.by_reference(args["drag_to"], path)
            )
        await self.check(action := Action(tool, args, target, onto))
        return action

    async def _from_middle(self, args: dict[str, Any]) -> list[Point]:
        return [(await self._targets.by_reference(args["ref"])).facts["middle"], *args["path"]]

    async def check(self, action: Action) -> None:
        tool, args, target, _ = action
        if tool in ("type", "press") and await self._logins.is_secret_field(target.locator):
            if self._may_type is None or tool == "press":
                raise ToolError(_ONLY_THE_HARNESS)
            if not self._may_type(args["text"]):
                raise ToolError("That field takes only a password that the goal gives, exactly as it is given there.")
            self.passwords.add(args["text"])
        action.check(self._folder)

    async def describe(self, action: Action) -> dict[str, Any]:
        target = action.target
        seen = {"element": await self._element(action), "identity": target.control.identity, "mark": action.mark()}
        # An approver may edit the arguments, and the page must be the same all the same.
        seen["scene"] = Action("scroll", {}, target).mark()
        optional = {
            "points": [list(point) for point in target.points],
            "onto": action.onto and action.onto.control.identity,
        }
        return seen | {key: value for key, value in optional.items() if value}

    async def clicks(self, action: Action) -> list[dict[str, Any]]:
        """The clicks on other controls that the call amounts to, so that no rule on `click` can be walked around."""
        tool, args, target, onto = action
        found = [(one.control.frame, other) for one in (target, onto) if one for other in one.facts["touched"]]
        found = found if tool == "click" else []
        if action.key.endswith("Enter") and target.facts["default_button"]:
            found.append((target.control.frame, target.facts["default_button"]))
        others = [onto, *[await self._targets.named(frame, other) for frame, other in found]]
        if action.activates and target.control.role not in FIELDS:
            others.append(target)
        answers = {name: args[name] for name in ("confirm", "reply") if name in args}
        clicks = [Action("click", {"ref": other.control.ref} | answers, other) for other in others if other]
        return [{"tool": "click", "args": one.args, "element": await self._element(one)} for one in clicks]

    async def _element(self, action: Action) -> dict[str, Any]:
        element = action.element()
        return element | {"href": element["href"] and await self._logins.mask(addresses.plain(element["href"]))}
