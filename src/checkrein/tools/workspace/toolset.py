"""The workspace toolset: each call is checked against the permissions before it is ruled on."""

from hashlib import sha256
from typing import Any, Self

from checkrein.config.tools import Context, ToolError
from checkrein.core.events import Contacted, EffectResult
from checkrein.core.terminal_text import plain, start_and_end
from checkrein.files.path_facts import look_at
from checkrein.kernel.run import Run
from checkrein.kernel.threads import call_blocking
from checkrein.sandbox import readiness
from checkrein.shell import read_line
from checkrein.tools.toolset import InvalidToolCall, StatefulToolset, ToolsetDefinition, ToolsetRun, ToolsetSetup
from checkrein.tools.workspace import edits, text_files
from checkrein.tools.workspace.catalog import changes_of, tools_for
from checkrein.tools.workspace.permissions import Permissions

MOST_KEPT = 100_000
"""Characters from each end of a command's output."""
_WRITING = ("write_file", "edit_file")


class Workspace(StatefulToolset):
    """Reads and changes the project's files, and runs commands in the sandbox."""

    def __init__(self, permissions: Permissions, run: Run) -> None:
        self._permissions, self._sandbox, self._secrets = permissions, permissions.sandbox, run.kernel.secrets
        self._run, self._path = run, "."

    @classmethod
    def define(cls, setup: ToolsetSetup) -> ToolsetDefinition:
        return ToolsetDefinition(tools_for(setup.project.sandbox), cls._open)

    @classmethod
    async def _open(cls, given: ToolsetRun) -> Self:
        permissions = await call_blocking(given.permissions)
        await readiness(permissions.sandbox.config)
        return cls(permissions, given.run)

    async def look(self, tool: str, args: dict[str, Any], before: dict[str, Any] | None) -> dict[str, Any]:
        try:
            return await call_blocking(lambda: self._look(tool, args, before))
        except (ToolError, OSError) as error:
            raise InvalidToolCall(getattr(error, "strerror", None) or str(error)) from None

    def _look(self, tool: str, args: dict[str, Any], before: dict[str, Any] | None) -> dict[str, Any]:
        seen: dict[str, Any] = {}
        if tool == "shell":
            concern = self._permissions.on_running(read_line(args["command"]))
        else:
            seen["path"] = self._path = self._sandbox.resolve(args.get("path", "."))
            concern = (self._permissions.on_writing if tool in _WRITING else self._permissions.on_reading)(self._path)
        if tool in _WRITING and not (concern and concern[0] == "reject"):
            now, then = self._change(args)
            seen["was"] = _digest(now) if now != then or not before else before.get("was")
        if before and any(before.get(name, found) != found for name, found in seen.items()):
            raise ToolError(f"{args.get('path')} has changed since this call was ruled on; read it again")
        if looked := look_at(changes_of(tool, args, [self._path]), self._sandbox.area.root.resolve()):
            seen["looked"] = looked
        return seen | ({"concern": list(concern)} if concern else {})

    def _change(self, args: dict[str, Any]) -> tuple[str, str]:
        """The file's text now, and after this `write_file` or `edit_file`."""
        path = self._sandbox.area.root / self._path
        if "content" in args:
            return text_files.overwritten(path, self._path, args["content"])
        text = text_files.contents(path, self._path)
        return text, edits.edited(text, self._path, args)

    async def preview(self, tool: str, args: dict[str, Any]) -> dict[str, Any]:
        if tool not in _WRITING:
            return {}
        diff = await call_blocking(lambda: text_files.diff(self._path, *self._secrets.scrub(list(self._change(args)))))
        return {"path": self._path, "diff": diff}

    async def call(self, tool: str, args: dict[str, Any], context: Context) -> Any:
        if tool == "shell":
            return await self._shell(args["command"])
        try:
            return await call_blocking(lambda: self._on_files(tool, args))
        except OSError as error:
            raise ToolError(f"{self._path}: {error.strerror}") from None

    def _on_files(self, tool: str, args: dict[str, Any]) -> Any:
        if self._sandbox.resolve(self._path) != self._path:
            raise ToolError(f"{self._path} has become a link since this call was ruled on")
        if tool == "read_file":
            return text_files.read(self._sandbox, self._path, args)
        if tool == "search_files":
            from checkrein.tools.workspace.search import search

            return search(self._sandbox, self._path, args)
        text = self._change(args)[1]
        text_files.store(self._sandbox.area.root / self._path, text.encode())
        return EffectResult(outcome="ok", value=f"{self._path} is saved.", wrote={self._path: _digest(text)})

    async def _shell(self, line: str) -> EffectResult:
        ran = await self._sandbox.run(line, self._sandbox.config.time)
        if ran.contacts:
            self._run.record(Contacted.of(ran.contacts))
        printed = "\n".join(filter(None, (ran.out.rstrip(), ran.err.rstrip())))
        said = await call_blocking(lambda: self._readable(printed))
        said = "".join(f"[{note}]\n" for note in (ran.overstepped, ran.refused) if note) + said
        if ran.limit:
            problem = f"the command was ended, as {ran.limit}\n{said}".rstrip()
            return EffectResult(outcome="failed", problem=problem, keep_end=True)
        return EffectResult(outcome="ok", value=f"exit {ran.code}\n{said}".rstrip(), keep_end=True)

    def _readable(self, printed: str) -> str:
        """A colour code could split a secret, so the scrub comes again once they are gone."""
        return start_and_end(self._secrets.scrub(plain(self._secrets.scrub(printed))), 2 * MOST_KEPT)

    async def close(self) -> None:
        """No command outlives its call."""


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()
