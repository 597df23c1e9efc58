"""The hooks of Claude Code."""

from checkrein.hosts.adapters.base import Fields, HookMessage, HookSettings, HostAdapter
from checkrein.hosts.adapters.cursor import Cursor

_NOBODY_TO_ASK = ("dontAsk", "bypassPermissions")


class Claude(HostAdapter):
    """Claude Code, which can put a held call to its user."""

    settings = HookSettings(".claude/settings.json", fail_closed={"onFailure": "block"})

    def speaker(self, fields: Fields) -> HostAdapter:
        """Cursor loads Claude Code's hooks too, and sends them its own shape."""
        return Cursor("cursor") if "cursor_version" in fields or "conversation_id" in fields else self

    def read(self, fields: Fields) -> HookMessage:
        return super().read(fields)._replace(can_ask=fields.get("permission_mode") not in _NOBODY_TO_ASK)
