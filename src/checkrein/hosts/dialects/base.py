"""What the hosts have in common, which is Claude Code's shape."""

import json
import re
from typing import Any, ClassVar, Literal, NamedTuple

Moment = Literal["start", "tool", "stop", "other"]
Fields = dict[str, Any]
LONGEST_REASON = 9000
"""Claude Code cuts a hook's text at 10,000 characters."""
_TELLING = re.compile(
    rb'"(hook_event_name|stop_hook_active|loop_count|cursor_version)"\s*:\s*("[\w.-]{0,40}"|true|false|0|[1-9]\d{0,8})'
)


class HookAnswer(NamedTuple):
    stdout: str = ""
    stderr: str = ""
    code: int = 0


class HookMessage(NamedTuple):
    """What a host sent, in the same words for all."""

    session: str
    folder: str
    """Empty if the host did not say."""
    tool: Any = None
    args: Any = None
    can_ask: bool = False
    turn: str = ""
    """Set where one call or stop can reach the hook more than once, and the same each time."""


class Dialect:
    name: ClassVar[str]
    moments: ClassVar[dict[str, Moment]] = {"SessionStart": "start", "PreToolUse": "tool", "Stop": "stop"}
    unruled: ClassVar[str] = "Post.*|After.*|Subagent.*|SessionEnd|UserPromptSubmit|Notification|PreComp.*"
    """Events that come before no action, so that there is nothing to deny."""

    def speaker(self, _fields: Fields) -> "Dialect":
        """The host that really sent this."""
        return self

    def moment(self, fields: Fields) -> Moment | None:
        event = str(fields.get("hook_event_name"))
        return self.moments.get(event) or ("other" if re.fullmatch(self.unruled, event) else None)

    def read(self, fields: Fields) -> HookMessage:
        return HookMessage(
            text(fields, "session_id"), text(fields, "cwd"), fields.get("tool_name"), fields.get("tool_input")
        )

    def allow(self) -> HookAnswer:
        """Silence, since a yes would skip the host's own prompt."""
        return HookAnswer()

    def refuse(self, reason: str) -> HookAnswer:
        return self._decide("deny", reason)

    def ask(self, reason: str) -> HookAnswer:
        return self._decide("ask", reason)

    def send_back(self, reason: str) -> HookAnswer:
        """Keep the agent working."""
        return say(decision="block", reason=cut(reason))

    def carry_on(self, note: str = "") -> HookAnswer:
        """Let a start or a stop through, with a note for the person."""
        return say(systemMessage=cut(note)) if note else HookAnswer()

    def is_first_stop(self, fields: Fields) -> bool:
        return fields.get("stop_hook_active") is False

    def is_stop(self, payload: bytes) -> bool:
        fields = skim(payload)
        return self.speaker(fields).moment(fields) == "stop"

    def deny(self, payload: bytes, reason: str) -> HookAnswer:
        """For a fault. With no journal to count attempts in, a stop is sent back only the first time."""
        fields = skim(payload)
        host = self.speaker(fields)
        match host.moment(fields):
            case "tool":
                return host.refuse(reason)
            case "stop" if host.is_first_stop(fields):
                return host.send_back(f"{reason}\nThe work is unverified. Tell the user so.")
            case "stop":
                return host.carry_on(f"{reason}\nThe work is unverified.")
            case "start" | "other":
                return host.carry_on(reason)
            case _:
                # Every host takes this exit for a denial, whatever the event.
                return HookAnswer("", cut(reason).encode(errors="replace").decode() + "\n", 2)

    def _decide(self, decision: str, reason: str) -> HookAnswer:
        said = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": cut(reason)}
        return say(hookSpecificOutput=said)


def say(**fields: Any) -> HookAnswer:
    return HookAnswer(json.dumps(fields) + "\n")


def cut(reason: str) -> str:
    return reason if len(reason) <= LONGEST_REASON else f"{reason[:LONGEST_REASON]} [cut]"


def text(fields: Fields, name: str) -> str:
    return value if isinstance(value := fields.get(name), str) else ""


def skim(payload: bytes) -> Fields:
    """The fields, or from input that is cut off or malformed, those that say how to answer."""
    try:
        fields = json.loads(payload)
    except (ValueError, RecursionError):
        found = [(name.decode(), json.loads(value)) for name, value in _TELLING.findall(payload)]
        # A tool's arguments can hold these names too, and then nobody knows which is the host's.
        return dict(found) if len(dict(found)) == len(found) else {}
    return fields if isinstance(fields, dict) else {}
