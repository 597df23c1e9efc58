"""What each known coding agent needs inside the sandbox."""

import os
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit


class Preset(NamedTuple):
    """A host's API, its variables, and its files in the user's home."""

    host: str = ""
    """The name of its hook adapter."""
    api: tuple[str, ...] = ()
    base_url: str = ""
    """A variable that points it at another endpoint, which then takes the place of `api`."""
    prefixes: tuple[str, ...] = ()
    """Of the variables that it is given."""
    settings: tuple[str, ...] = ()
    """Files that say which hooks run. They are read-only, even where the user has none."""
    shown: tuple[str, ...] = ()
    """More to read, where the user has it."""
    sign_in: tuple[str, ...] = ()
    """Shared with the host outside, since a token that is renewed replaces the old one."""
    copied: tuple[str, ...] = ()
    """State that it starts from. This can name programs to run, so its changes stay inside."""

    def hosts(self, variables: Mapping[str, str]) -> list[str]:
        own = urlsplit(variables.get(self.base_url, "")).netloc.rpartition("@")[2]
        return [own] if own else list(self.api)


def _under(folder: str, names: str) -> tuple[str, ...]:
    return tuple(f"{folder}/{name}" for name in names.split())


_BY_PROGRAM = {
    "claude": Preset(
        "claude",
        ("api.anthropic.com", "platform.claude.com", "console.anthropic.com"),
        "ANTHROPIC_BASE_URL",
        ("ANTHROPIC_", "CLAUDE_CODE_", "DISABLE_"),
        _under(".claude", "settings.json settings.local.json"),
        _under(".claude", "CLAUDE.md agents commands hooks plugins rules skills"),
        (".claude/.credentials.json",),
        (".claude.json",),
    ),
    "codex": Preset(
        "codex",
        ("api.openai.com", "auth.openai.com", "chatgpt.com"),
        "OPENAI_BASE_URL",
        ("OPENAI_", "CODEX_API_"),
        _under(".codex", "config.toml hooks.json"),
        _under(".codex", "AGENTS.md prompts rules skills"),
        (".codex/auth.json",),
    ),
    "gemini": Preset(
        "gemini",
        ("generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com"),
        "GOOGLE_GEMINI_BASE_URL",
        ("GEMINI_API_", "GEMINI_MODEL", "GOOGLE_API_KEY", "GOOGLE_GEMINI_", "GOOGLE_CLOUD_PROJECT"),
        (".gemini/settings.json",),
        _under(".gemini", "GEMINI.md commands extensions trustedFolders.json"),
        (".gemini/oauth_creds.json",),
        (".gemini/google_accounts.json",),
    ),
    "cursor-agent": Preset(
        "cursor",
        ("*.cursor.sh",),
        "CURSOR_API_ENDPOINT",
        ("CURSOR_API_",),
        (".cursor/hooks.json",),
        (".cursor/rules",),
        (".config/cursor/auth.json",),
        (".cursor/cli-config.json",),
    ),
}


def preset_for(program: str) -> Preset:
    """Any other program gets nothing beyond what `[sandbox]` lists."""
    return _BY_PROGRAM.get(os.path.basename(program), Preset())
