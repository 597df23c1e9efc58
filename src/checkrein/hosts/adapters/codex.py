"""The hooks of Codex."""

from checkrein.hosts.adapters.base import HookSettings, HostAdapter


class Codex(HostAdapter):
    """Codex, which cannot ask its user: that answer fails the hook, and the tool runs."""

    settings = HookSettings(
        ".codex/hooks.json",
        advice="Codex skips them until you trust them with /hooks.",
        gaps="Codex calls no hook for write_stdin, so what it types into a running program is not ruled on.",
    )
