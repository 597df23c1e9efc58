"""The hooks of Gemini CLI."""

from checkrein.hosts.adapters.base import HookAnswer, HookSettings, HostAdapter, cut, say


class Gemini(HostAdapter):
    """Gemini CLI. Its reference has no answer that asks, and a version that does not know one runs the tool."""

    settings = HookSettings(
        ".gemini/settings.json", before="BeforeTool", stop="AfterAgent", ticks=1000, expands_variables=True
    )
    unruled = f"{HostAdapter.unruled}|BeforeAgent|BeforeModel|BeforeToolSelection"

    def send_back(self, reason: str) -> HookAnswer:
        return self.refuse(reason)

    def _decide(self, decision: str, reason: str) -> HookAnswer:
        return say(decision=decision, reason=cut(reason))
