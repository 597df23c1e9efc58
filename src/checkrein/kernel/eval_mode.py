"""How the one path differs while an eval runs on it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from checkrein.config.tools import Context
from checkrein.core.events import EffectResult
from checkrein.journal.queries import Switch


@dataclass(frozen=True)
class EvalMode:
    """What a kernel on an eval's journal keeps of the project, and which effects it performs."""

    switches: Callable[[], dict[str, Switch]]
    """Reads what is off in the project's own journal. It blocks."""
    private: Callable[[], list[Path]]
    """The project's own state, which no agent may see."""
    trial: str = ""
    """Keeps one trial's quotas and request ids apart from those of the others."""
    perform: Sequence[str] = ()
    """Globs of the effects that really run, though they write."""
    results: Mapping[str, Any] = field(default_factory=dict)
    """What each of the others seems to return."""

    def stand_in(self, tool: str) -> Callable[[Context], Any] | None:
        """What runs in place of an effect that writes, or None if the file opted in to it."""
        if any(fnmatchcase(tool, glob) for glob in self.perform):
            return None

        async def record_only(_context: Context) -> EffectResult:
            return EffectResult(outcome="ok", value=self.results.get(tool, "Done."), not_performed=True)

        return record_only
