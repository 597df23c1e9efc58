"""Cursor, which has events of its own for shell lines, MCP calls and reads, beside the one for every tool."""

import json
from contextlib import suppress

from checkrein.hosts.adapters.base import (
    Fields,
    HookAnswer,
    HookMessage,
    HookSettings,
    HostAdapter,
    Moment,
    cut,
    say,
    text,
)

_ASKING = ("beforeShellExecution", "beforeMCPExecution")


class Cursor(HostAdapter):
    """Cursor, which also runs the hooks that are installed for Claude Code."""

    settings = HookSettings(
        ".cursor/hooks.json", "sessionStart", "preToolUse", "stop", fail_closed={"failClosed": True}, grouped=False
    )
    unruled = "post.*|after.*|subagent.*|sessionEnd|beforeSubmitPrompt|preCompact"

    @property
    def moments(self) -> dict[str, Moment]:
        calls: dict[str, Moment] = dict.fromkeys(("PreToolUse", "beforeReadFile", *_ASKING), "tool")
        return {**super().moments, **calls, "SessionStart": "start", "Stop": "stop"}

    def moment(self, fields: Fields) -> Moment | None:
        """A tool with no event is taken for a call to come, which errs towards a ruling."""
        return "tool" if "tool_name" in fields and "hook_event_name" not in fields else super().moment(fields)

    def read(self, fields: Fields) -> HookMessage:
        event, tool, args = fields.get("hook_event_name"), fields.get("tool_name"), fields.get("tool_input")
        if event == "beforeShellExecution":
            tool, args = "Shell", {"command": fields.get("command")}
        elif event == "beforeReadFile":
            tool, args = "Read", {"file_path": fields.get("file_path")}
        elif event == "beforeMCPExecution" and isinstance(tool, str):
            tool = f"MCP:{tool.removeprefix('MCP:')}"
        if isinstance(args, str):
            with suppress(ValueError):
                args = json.loads(args or "{}")
        roots = fields.get("workspace_roots")
        folder = text(fields, "cwd") or (str(roots[0]) if isinstance(roots, list) and roots else "")
        turn = f"{text(fields, 'generation_id')} {fields.get('loop_count', '')}"
        session = text(fields, "conversation_id") or text(fields, "session_id")
        return HookMessage(session, folder, tool, args, event in _ASKING, turn)

    def allow(self) -> HookAnswer:
        """With `failClosed`, Cursor takes silence for a failure."""
        return say(permission="allow")

    def send_back(self, reason: str) -> HookAnswer:
        return say(followup_message=cut(reason))

    def carry_on(self, note: str = "") -> HookAnswer:
        """Cursor has no field for a note, but it logs standard error."""
        return HookAnswer("{}\n", cut(note).encode(errors="replace").decode() + "\n" if note else "")

    def is_first_stop(self, fields: Fields) -> bool:
        return fields.get("loop_count") == 0

    def _decide(self, decision: str, reason: str) -> HookAnswer:
        return say(permission=decision, user_message=cut(reason), agent_message=cut(reason))
