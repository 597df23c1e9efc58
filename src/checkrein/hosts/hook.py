"""What a hook answers. Whatever goes wrong here is a denial, since a host lets through what its hook fails on."""

import asyncio
import codecs
import glob
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from checkrein.core.actors import Actor
from checkrein.core.errors import ConfigError, InputError, format_error
from checkrein.core.values import MAX_BYTES, loads, to_text
from checkrein.files.config import file_of, find_config
from checkrein.files.user_policy import is_user_policy
from checkrein.flows.guard.approvals import Verdict
from checkrein.flows.guard.changes import made_in, may_change_files, take
from checkrein.flows.guard.events import Snapshot
from checkrein.flows.guard.flow import FILE_TOOLS, GuardFlow
from checkrein.flows.guard.self_protection import SelfProtection
from checkrein.flows.guard.session import GuardSession
from checkrein.flows.guard.verify import verify_stop
from checkrein.harness import Harness, project_of
from checkrein.hosts.adapters import HookAnswer, HostAdapter, adapter_for, deny
from checkrein.hosts.adapters.base import Fields, HookMessage, text
from checkrein.hosts.adapters.tools import ToolUse, translate
from checkrein.hosts.repositories import Repositories
from checkrein.kernel.threads import call_blocking
from checkrein.sandbox import Sandbox

DEADLINE = 20.0
"""In seconds, for all but a stop, whose gates have their own."""
MOST_SESSIONS = 32
_UNQUOTED = ["human_review", "This line needs a person, and the reason would quote a secret."]


class Confinement(NamedTuple):
    """What changes at a stop when the agent is wrapped."""

    sandbox: Sandbox
    """Where the gates run their commands."""
    sweep: Callable[[], None]
    """Sets aside what a gate must not follow. It blocks."""


class Hooks:
    """One project's answers to every host. The configuration may be broken."""

    def __init__(self, path: str | Path, repository: Path | None = None) -> None:
        """With a `repository`, the user's policy is about that one, whatever folder a call names."""
        self.confinement: Confinement | None = None
        self.latest: GuardSession | None = None
        self._file = file_of(path := find_config(path).absolute())
        self._sessions: dict[tuple[str, ...], GuardSession] = {}
        self._harness: Harness | None = None
        self._protections: WeakKeyDictionary[GuardFlow, SelfProtection] = WeakKeyDictionary()
        self._repositories: Repositories | None = None
        self._problem = ""
        self.files = [self._file]
        """A change in any of these calls for a new `Hooks`."""
        try:
            harness = Harness.load(path)
            sources = project_of(harness).guard.sources
            self.files = sorted({self._file, *sources.files, *sources.links, *(m for _, m in sources.imported())})
            self._harness, self._repositories = (
                harness,
                Repositories(harness, repository) if is_user_policy(path) else None,
            )
        except (Exception, SystemExit) as error:
            self._problem = _spell(error)

    @property
    def loaded(self) -> bool:
        """Otherwise `files` is not whole, since any file or package might mend the fault."""
        return self._harness is not None

    async def answer(self, host: str, payload: bytes, *, cwd: str, actor: Actor, repeated: bool = False) -> HookAnswer:
        """`cwd` is the hook's own, for a host that does not say where it is. It never raises.

        An event that is `repeated` reaches another hook too, which rules on it.
        """
        try:
            if repeated:
                speaker = (adapter := adapter_for(host)).speaker(fields := _read(payload))
                return adapter.allow() if speaker.moment(fields) == "tool" else speaker.carry_on()
            return await self._answer(adapter_for(host), _read(payload), cwd, actor)
        except (Exception, SystemExit) as error:
            problem = _spell(error)
            if self._harness:
                problem = project_of(self._harness).kernel.secrets.scrub(problem)
            return deny(host, payload, f"Checkrein could not check this, so it is not allowed: {problem}")

    async def close(self) -> None:
        if self._repositories:
            self._repositories.retire_all()
            await self._close_retired(self._repositories)
        if self._harness:
            await self._harness.close()

    async def _close_retired(self, repositories: Repositories) -> None:
        while repositories.retired:
            kernel = project_of(harness := repositories.retired.pop()).kernel
            self._sessions = {key: session for key, session in self._sessions.items() if session.kernel is not kernel}
            await harness.close()

    async def harness_for(self, session: list[str], folder: str) -> tuple[Harness, str]:
        """The harness that guards a session in this folder, with its journal open, and a note for the person."""
        if self._harness is None:
            raise ConfigError(self._problem)
        harness, note = self._harness, ""
        await project_of(harness).kernel.open()
        if repositories := self._repositories:
            harness, note, _ = await call_blocking(lambda: repositories.guarded(repositories.root_of(session, folder)))
            await self._close_retired(repositories)
            await project_of(harness).kernel.open()
        return harness, note

    async def _answer(self, adapter: HostAdapter, fields: Fields, cwd: str, actor: Actor) -> HookAnswer:
        host = adapter.speaker(fields)
        if (moment := host.moment(fields)) is None:
            raise InputError(f"hook_event_name is not an event of {host.name} that the hook knows")
        if moment == "other":
            return host.carry_on()
        message = host.read(fields)
        if isinstance(message.args, dict) and (written := text(fields, "tool_input")):
            # An adapter parses arguments that come as text, but has only the standard library's lax reader.
            _read(written.encode())
        folder = os.path.join(cwd, message.folder)
        if self._harness is None:
            if self._may_mend(host, message, folder):
                return host.ask(f"Checkrein cannot load its configuration, which this call may fix: {self._problem}")
            raise ConfigError(f"{self._problem}\nAsk the user to fix {self._file}; checkrein doctor checks it.")
        if not message.session:
            raise InputError("the input names no session")
        harness, note = await self.harness_for([host.name, message.session, actor.id], folder)
        self.latest = session = self._session(harness, host.name, message.session, actor)
        by = f"{adapter.name} {text(fields, 'hook_event_name')}"
        heard = {"by": by, "turn": message.turn} if message.turn else {}
        async with asyncio.timeout(None if moment == "stop" else DEADLINE):
            if moment == "tool":
                verdict = await _judge(session, host, message, folder, heard)
                # Through Claude Code's hook, silence is the only way to leave the decision to the others.
                return adapter.allow() if verdict.outcome == "passed" else _object(session, host, verdict)
            if moment == "start":
                await session.begin()
                async with session.locked() as run:
                    why = run.state.started.view(Snapshot).no_snapshot
                return host.carry_on(
                    _signed((f"There is no snapshot to undo to, since {why}. " * bool(why) + note).strip())
                )
            if self.confinement:
                await call_blocking(self.confinement.sweep)
            said = text(fields, "last_assistant_message") or text(fields, "prompt_response")
            ending = await verify_stop(session, said, heard, self.confinement.sandbox if self.confinement else None)
        return host.send_back(ending.findings) if ending.findings else host.carry_on(_signed(ending.note))

    def _may_mend(self, host: HostAdapter, message: HookMessage, folder: str) -> bool:
        """Whether the call touches only the configuration, and the host can put that to a person."""
        with suppress(ValueError):
            uses = translate(message.tool, message.args, host.tools)
            paths = {os.path.realpath(os.path.join(folder, path)) for use in uses for path in use.paths}
            by_file_tools = all(use.tool in FILE_TOOLS for use in uses)
            return message.can_ask and by_file_tools and paths == {os.path.realpath(self._file)}
        return False

    def _session(self, harness: Harness, host: str, id: str, actor: Actor) -> GuardSession:
        kernel, flow = project_of(harness).kernel, project_of(harness).guard
        if (key := (host, id, repr(actor), str(flow.root))) not in self._sessions:
            protection = self._protections.setdefault(flow, flow.protection(kernel.private))
            if len(self._sessions) >= MOST_SESSIONS:
                del self._sessions[next(iter(self._sessions))]
            self._sessions[key] = GuardSession(kernel, flow, host, id, kernel.identify(actor), protection)
        return self._sessions[key]


def _read(payload: bytes) -> Fields:
    try:
        if len(payload) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES // 2**20} MB")
        wide = payload.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        fields = loads(payload.decode("utf-16" if wide else "utf-8-sig"))
    except ValueError as error:
        raise InputError(f"the hook's input cannot be read as JSON: {error}") from None
    if not isinstance(fields, dict):
        raise InputError("the hook's input is not a JSON object")
    return fields


async def _judge(
    session: GuardSession, host: HostAdapter, message: HookMessage, folder: str, heard: dict[str, str]
) -> Verdict:
    try:
        uses = translate(message.tool, message.args, host.tools)
        async with session.locked() as run:
            made = made_in(run.state)
        # A glob or a link can lead into a slow disk, and the deadline has to hold.
        calls = await call_blocking(partial(_calls, session, host, uses, folder, made))
    except ValueError as error:
        raise InputError(str(error)) from None
    calls[0] |= {"heard": heard} if heard else {}
    return await session.judge(*calls, can_ask=message.can_ask)


def _calls(
    session: GuardSession, host: HostAdapter, uses: list[ToolUse], folder: str, made: set[str]
) -> list[dict[str, Any]]:
    bounds, calls = session.protection, []
    assert bounds is not None
    for use in uses:
        start = os.path.join(folder, use.folder)
        paths = [meant for path in use.paths for meant in host.files_meant(use.tool, path, start)]
        if use.tool == "read_file":
            paths = [*paths, *(found for path in paths for found in glob.glob(path, root_dir=start, recursive=True))]
        call = bounds.call(use.tool, use.args, paths, start, made)
        if "concern" in call and use.tool == "shell" and (clean := session.kernel.secrets.scrub(use.args)) != use.args:
            # A reason quotes the line cut short, and the scrub would not know half a secret.
            call["concern"] = bounds.call("shell", clean, [], start).get("concern", _UNQUOTED)
        if "concern" in call and (after := _after(bounds, call)) is not None:
            call["wrote"] = dict.fromkeys(call["paths"], sha256(after).hexdigest())
        calls.append(call)
    snapshot = take(session.snapshots).content if any(map(may_change_files, calls)) else {}
    return [call | snapshot | ({"part": True} if place else {}) for place, call in enumerate(calls)]


def _after(bounds: SelfProtection, call: dict[str, Any]) -> bytes | None:
    """What a file will hold, where the call shows that. Whoever approves it is then not asked again at the stop."""
    match call["tool"], call["args"]:
        case "write_file", {"content": str(content)}:
            return content.encode()
        case "edit_file", {"old": str(old), "new": str(new), "path": str(path)} if not bounds.why_private(path):
            # Opening the journal here would drop the locks that SQLite holds on it.
            if (
                os.path.isfile(file := bounds.root / path)
                and os.access(file, os.R_OK)
                and file.stat().st_size < MAX_BYTES
            ):
                return file.read_bytes().replace(old.encode(), new.encode())
    return None


def _object(session: GuardSession, host: HostAdapter, verdict: Verdict) -> HookAnswer:
    if verdict.outcome == "prompted":
        return host.ask(_signed(verdict.reason))
    how = f" A person must approve this. Ask the user to run: {session.flow.how_to_approve(verdict.approval or '')}"
    again = "\nThen make the same call again, and it passes once."
    return host.refuse(_signed(verdict.reason[:4000] + (how + again) * (verdict.outcome == "held")))


def _signed(said: str) -> str:
    return said and f"Checkrein: {said}"


def _spell(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return f"it took more than {DEADLINE:g} seconds"
    return to_text(format_error(error))
