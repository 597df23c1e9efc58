"""What the model has done on a page that the site has not heard of, so that a new browser can do it again."""

from typing import Any

from checkrein.tools.browser.actions import Action
from checkrein.tools.browser.snapshot import TICKS, Snapshot, digest

MOST_STEPS = 30


class Trail:
    """The fields that were filled in and, where requests are intercepted, every step since the page last sent one."""

    def __init__(self, place: dict[str, Any]) -> None:
        self.entered: dict[str, dict[str, Any]] = dict(place.get("entered", {}))
        """By a control's identity, the call that filled it in and the `state` that it left."""
        self.steps: list[dict[str, Any]] = list(place.get("steps", ()))
        """Each call, with what was `seen` before it."""

    def to_place(self) -> dict[str, Any]:
        return {"entered": dict(self.entered)} | ({"steps": list(self.steps)} if self.steps else {})

    def note_entry(self, action: Action, snapshot: Snapshot) -> None:
        tool, args, identity = action.tool, action.args, action.target.control.identity
        if tool in ("type", "select") or (tool == "click" and action.target.control.role in TICKS and len(args) == 1):
            self.entered.pop(identity, None)
            if (control := snapshot.find(identity)) and not args.get("confirm") and not action.element()["submits"]:
                self.entered[identity] = {"tool": tool, "args": args, "state": digest(control.state)}

    def note_step(self, tool: str, args: dict[str, Any], seen: dict[str, Any]) -> None:
        step = {
            "tool": tool,
            "args": args,
            "seen": {key: seen[key] for key in ("identity", "points", "onto") if key in seen},
        }
        self.steps = [*self.steps[1 - MOST_STEPS :], step]

    def forget_what_is_gone(self, snapshot: Snapshot) -> None:
        """What the page has since cleared, or left behind, is not to be entered again."""
        self.entered = {
            identity: made
            for identity, made in self.entered.items()
            if (control := snapshot.find(identity)) and digest(control.state) == made["state"]
        }
