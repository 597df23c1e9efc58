"""Claude Code, Codex and Gemini CLI."""

from typing import ClassVar

from checkrein.hosts.dialects.base import Dialect, Fields, HookAnswer, HookMessage, Moment, cut, say
from checkrein.hosts.dialects.cursor import Cursor

_NOBODY_TO_ASK = ("dontAsk", "bypassPermissions")


class Claude(Dialect):
    name = "claude"

    def speaker(self, fields: Fields) -> Dialect:
        """Cursor loads Claude Code's hooks too, and sends them its own shape."""
        return Cursor() if "cursor_version" in fields or "conversation_id" in fields else self

    def read(self, fields: Fields) -> HookMessage:
        return super().read(fields)._replace(can_ask=fields.get("permission_mode") not in _NOBODY_TO_ASK)


class Codex(Dialect):
    """It cannot ask: that answer fails the hook, and the tool runs."""

    name = "codex"


class Gemini(Dialect):
    """Its reference has no answer that asks, and a version that does not know one runs the tool."""

    name = "gemini"
    moments: ClassVar[dict[str, Moment]] = {"SessionStart": "start", "BeforeTool": "tool", "AfterAgent": "stop"}
    unruled = f"{Dialect.unruled}|BeforeAgent|BeforeModel|BeforeToolSelection"

    def send_back(self, reason: str) -> HookAnswer:
        return self.refuse(reason)

    def _decide(self, decision: str, reason: str) -> HookAnswer:
        return say(decision=decision, reason=cut(reason))
