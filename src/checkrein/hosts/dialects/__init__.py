"""How each coding agent calls a hook. Only the standard library is used, so a denial needs nothing else to load."""

from checkrein.hosts.dialects.base import Dialect, HookAnswer
from checkrein.hosts.dialects.cursor import Cursor
from checkrein.hosts.dialects.others import Claude, Codex, Gemini

__all__ = ["DIALECTS", "Dialect", "HookAnswer"]

DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (Claude(), Codex(), Cursor(), Gemini())}
