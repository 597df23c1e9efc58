"""The base class of host adapters, which read a coding agent's hook input and write its answers."""

import json
import re
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

Moment = Literal["start", "tool", "stop", "other"]
Fields = dict[str, Any]
LONGEST_REASON = 9000
"""Claude Code cuts a hook's text at 10,000 characters."""
_TELLING = re.compile(
    rb'"(hook_event_name|stop_hook_active|loop_count|cursor_version)"\s*:\s*("[\w.-]{0,40}"|true|false|0|[1-9]\d{0,8})'
)


class HookSettings(NamedTuple):
    """Where a host keeps a project's hooks, and what it calls their events."""

    file: str
    """A JSON file with a `hooks` object, relative to the project."""
    start: str = "SessionStart"
    """The event at the start of a session."""
    before: str = "PreToolUse"
    """The event before each tool call."""
    stop: str = "Stop"
    """The event when the agent wants to stop."""
    fail_closed: Mapping[str, Any] = {}
    """The keys that make the host deny when the hook fails. Without any, the command ends in `|| exit 2`."""
    ticks: int = 1
    """Units of the host's `timeout` in a second."""
    grouped: bool = True
    """Whether each entry wraps its commands in a `hooks` list of its own."""
    expands_variables: bool = False
    """Whether the host expands `$NAME` in a command, even in quotes."""
    advice: str = ""
    """Printed after `hook install`."""
    gaps: str = ""
    """What the host does without calling the hook. `hook install` and `doctor` print it."""


class HookAnswer(NamedTuple):
    """What the hook prints, and its exit code."""

    stdout: str = ""
    stderr: str = ""
    code: int = 0


class HookMessage(NamedTuple):
    """A coding agent's hook input, in a form that is the same for every host."""

    session: str
    """The host's id for the conversation."""
    folder: str
    """Empty if the host did not say."""
    tool: Any = None
    """The tool's name, as the host has it."""
    args: Any = None
    """The tool's arguments."""
    can_ask: bool = False
    """Whether the host can put a held call to its user."""
    turn: str = ""
    """Set where one call or stop can reach the hook more than once, and the same each time."""


class HostAdapter:
    """Translates between one coding agent's hooks and the guard. By default it speaks as Claude Code does."""

    settings: ClassVar[HookSettings]
    """Where `hook install` writes, and the names of the three events."""
    tools: ClassVar[Mapping[str, str]] = {}
    """For each of the host's own tools, which of `shell`, `read_file`, `write_file` and `edit_file` it is."""
    unruled: ClassVar[str] = "Post.*|After.*|Subagent.*|SessionEnd|UserPromptSubmit|Notification|PreComp.*"
    """A pattern for the events that come before no action, so that there is nothing to deny."""

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def moments(self) -> dict[str, Moment]:
        """What each event stands for."""
        return {self.settings.start: "start", self.settings.before: "tool", self.settings.stop: "stop"}

    def speaker(self, _fields: Fields) -> "HostAdapter":
        """The adapter to use for this input, since one host can run another's hooks."""
        return self

    def moment(self, fields: Fields) -> Moment | None:
        """Which event this input is. An unknown one is None, and is denied."""
        event = str(fields.get("hook_event_name"))
        return self.moments.get(event) or ("other" if re.fullmatch(self.unruled, event) else None)

    def read(self, fields: Fields) -> HookMessage:
        """The session and the call in the host's JSON input."""
        return HookMessage(
            text(fields, "session_id"), text(fields, "cwd"), fields.get("tool_name"), fields.get("tool_input")
        )

    def files_meant(self, _tool: str, path: str, _folder: str) -> list[str]:
        """The files that a file tool may touch for this path, likeliest first. Override it if the host corrects
        paths."""
        return [path]

    def allow(self) -> HookAnswer:
        """Let a call through. By default that is silence, since a yes would skip the host's own prompt."""
        return HookAnswer()

    def refuse(self, reason: str) -> HookAnswer:
        """Stop a call."""
        return self._decide("deny", reason)

    def ask(self, reason: str) -> HookAnswer:
        """Have the host ask its user. It is used only where `read` says `can_ask`."""
        return self._decide("ask", reason)

    def send_back(self, reason: str) -> HookAnswer:
        """Refuse a stop, so that the agent keeps working."""
        return say(decision="block", reason=cut(reason))

    def carry_on(self, note: str = "") -> HookAnswer:
        """Let a start or a stop through, with a note for the person."""
        return say(systemMessage=cut(note)) if note else HookAnswer()

    def is_first_stop(self, fields: Fields) -> bool:
        """Whether the agent has not been sent back yet. After a fault, only such a stop is sent back."""
        return fields.get("stop_hook_active") is False

    def is_stop(self, payload: bytes) -> bool:
        fields = skim(payload)
        return self.speaker(fields).moment(fields) == "stop"

    def deny(self, payload: bytes, reason: str) -> HookAnswer:
        """The answer when the hook itself fails. A stop is refused only the first time, since attempts cannot be
        counted."""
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
                return deny_by_exit(reason)

    def _decide(self, decision: str, reason: str) -> HookAnswer:
        said = {
            "hookEventName": self.settings.before,
            "permissionDecision": decision,
            "permissionDecisionReason": cut(reason),
        }
        return say(hookSpecificOutput=said)


def deny_by_exit(reason: str) -> HookAnswer:
    """Every host takes this exit for a denial, whatever the event."""
    return HookAnswer("", cut(reason).encode(errors="replace").decode() + "\n", 2)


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
