"""The hooks of Gemini CLI."""

import os
from collections.abc import Iterator

from checkrein.hosts.adapters.base import HookAnswer, HookSettings, HostAdapter, cut, say

_MOST_FOLDERS = 5000
"""Gemini CLI itself gives up after 50, not counting those that git ignores."""


class Gemini(HostAdapter):
    """Gemini CLI. Its reference has no answer that asks, and a version that does not know one runs the tool."""

    settings = HookSettings(
        ".gemini/settings.json",
        before="BeforeTool",
        stop="AfterAgent",
        ticks=1000,
        expands_variables=True,
        gaps="Gemini CLI runs none of a project's hooks in a folder that it does not trust; check with /permissions.",
    )
    unruled = f"{HostAdapter.unruled}|BeforeAgent|BeforeModel|BeforeToolSelection"

    def files_meant(self, tool: str, path: str, folder: str) -> list[str]:
        """It drops a leading `@`, and looks for a file to edit that is not where the path says."""
        if os.path.lexists(os.path.join(folder, path)):
            return [path]
        plain = path[1:].lstrip("\\/") if path.startswith("@") else path
        sought = tool == "edit_file" and not os.path.isabs(plain) and not os.path.lexists(os.path.join(folder, plain))
        return list(filter(None, dict.fromkeys([*(_ending_in(plain, folder) if sought else ()), plain, path])))

    def send_back(self, reason: str) -> HookAnswer:
        return self.refuse(reason)

    def _decide(self, decision: str, reason: str) -> HookAnswer:
        return say(decision=decision, reason=cut(reason))


def _ending_in(path: str, top: str) -> Iterator[str]:
    """Nearest first."""
    folders, path = [top], path.replace("\\", "/")
    for folder in folders:
        _, below, files = next(os.walk(folder), ("", [], []))
        if os.path.basename(path) in files and (found := os.path.join(folder, os.path.basename(path))).endswith(path):
            yield found
        if len(folders) < _MOST_FOLDERS:
            folders += [os.path.join(folder, name) for name in below if name not in (".git", "node_modules", ".venv")]
