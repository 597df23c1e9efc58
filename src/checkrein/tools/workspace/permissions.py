"""What one agent may do in its workspace: the sandbox's walls, its own paths and commands, and protected files."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator

from checkrein.core.ladder import RUNGS, Rung
from checkrein.files.globs import Globs
from checkrein.files.write_targets import reached
from checkrein.sandbox import Sandbox
from checkrein.shell import Line, Write

Concern = tuple[Rung, str]
_OF_THE_SHELL = frozenset({"", "cd", "pwd", "echo", "printf", "test", "[", "[[", "true", "false", ":", "exit", "set"})
"""These start no program, so every role has them."""


class Permissions:
    """Decides which files an agent may read and write, and which programs it may run."""

    def __init__(
        self,
        sandbox: Sandbox,
        protect: list[list[str]],
        writes: list[str] | None,
        commands: list[str] | None,
        may_add: Callable[[str], bool],
    ) -> None:
        """None for `writes` or `commands` allows any. `may_add` says whether a protected file is new and free."""
        self._may_add = may_add
        self.sandbox, self._writes, self._commands = sandbox, writes, commands
        self._own, self._protected = Globs(writes or []), [Globs(globs) for globs in protect if globs]

    def may_write(self, path: str) -> bool:
        """A link must be the agent's own, and so must what it leads to."""
        return not self._why_not(path) and not self._why_not(self.sandbox.resolve(path))

    def _why_not(self, resolved: str) -> str | None:
        if (why := self.sandbox.why_fixed(resolved)) or self._writes is None or self._own.matches(resolved):
            return why
        return f"is not yours to change; you may write {', '.join(self._writes) or 'nothing'}"

    def on_reading(self, resolved: str) -> Concern | None:
        return ("reject", f"{resolved} {why}.") if (why := self.sandbox.why_unseen(resolved)) else None

    def on_writing(self, resolved: str) -> Concern | None:
        if why := self._why_not(resolved):
            return "reject", f"{resolved} {why}."
        protected = any(globs.matches(resolved) for globs in self._protected) and not self._may_add(resolved)
        return ("human_review", f"{resolved} is protected, since a gate depends on it.") if protected else None

    def on_running(self, line: Line) -> Concern | None:
        """What the line does not show is caught by the walls, or when the work is handed in."""
        concerns = [self.on_writing(path) for path in self._written(line.writes)]
        if line.doubt:
            concerns.append(("human_review", f"Checkrein cannot tell what this line would run: {line.doubt}."))
        for command in line.commands if self._commands is not None else ():
            if not command.remote and command.written not in (*_OF_THE_SHELL, *(self._commands or ())):
                yours = ", ".join(self._commands or ()) or "none"
                concerns.append(("reject", f"{command.written} is not among your commands, which are: {yours}."))
        return max(filter(None, concerns), key=lambda concern: RUNGS.index(concern[0]), default=None)

    def _written(self, writes: Iterable[Write]) -> Iterator[str]:
        """Outside the workspace there is only scratch space."""
        root = self.sandbox.area.root
        inside = (write for write in writes if not os.path.isabs(self.sandbox.resolve(write.path)))
        for path, deep, _ in reached(inside, root, self.sandbox.resolve):
            if not os.path.isabs(path):
                yield from Globs([glob.escape(path)]).files(root) if deep else [path]
