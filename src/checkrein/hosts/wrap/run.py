"""Runs one command inside the walls, and serves its hooks and its network until it ends."""

import asyncio
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from hashlib import sha256
from pathlib import Path

from checkrein.config import Config, SandboxConfig
from checkrein.core.actors import Actor
from checkrein.core.errors import ConfigError, InputError
from checkrein.core.events import Contacted
from checkrein.core.plugins import HOSTS
from checkrein.files.git import top_of
from checkrein.files.user_policy import is_user_policy
from checkrein.flows.guard.session import GuardSession
from checkrein.flows.project import Project
from checkrein.gates.frozen import fit_for_a_workspace
from checkrein.harness import project_of
from checkrein.hosts.hook import Confinement, Hooks
from checkrein.hosts.install import is_installed
from checkrein.hosts.resident import protocol
from checkrein.hosts.wrap import outside
from checkrein.hosts.wrap.hook_socket import HookSocket
from checkrein.hosts.wrap.outside import Mount
from checkrein.hosts.wrap.presets import preset_for
from checkrein.hosts.wrap.terminal import relayed
from checkrein.hosts.wrap.walls import ProjectWalls
from checkrein.kernel.threads import call_blocking
from checkrein.sandbox import Area, Sandbox, readiness
from checkrein.sandbox.process import bubblewrap
from checkrein.sandbox.proxy import Proxy

LOOKS_EVERY = 0.1
_EMPTY = "--unshare-all --die-with-parent --cap-drop ALL --proc /proc --remount-ro /proc --dev /dev --tmpfs /tmp"
_VARIABLES = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "COLORTERM", "NO_COLOR", "LANG", "TZ", "VIRTUAL_ENV")
Say = Callable[[str], None]


async def wrap(config: Path, command: list[str], actor: Actor, streams: list[int], say: Say) -> int:
    """Returns the command's exit code. `streams` are its input, output and errors, and `say` tells the person."""
    await _require_a_sandbox()
    if shutil.which(command[0]) is None:
        raise InputError(f"there is no program {command[0]}")
    here = Path.cwd().resolve()
    hooks = Hooks(config, repository=(top_of(here) or here) if is_user_policy(config) else None)
    try:
        harness, note = await hooks.harness_for([], str(here))
        wrapped = Wrapped(project_of(harness), command, here)
        installed = [host for host in HOSTS.names() if is_installed(host, config)]
        if (host := wrapped.preset.host) and host not in installed:
            how = f"checkrein hook install {host}" + " --user" * is_user_policy(config)
            say(f"The sandbox is on, but no rule is applied until you run: {how}")
        if note:
            say(note)
        return await wrapped.run(hooks, HookSocket(hooks, str(config), actor, installed), actor, streams, say)
    finally:
        await hooks.close()


async def _require_a_sandbox() -> None:
    try:
        await readiness(SandboxConfig())
    except ConfigError as error:
        cause = str(error).partition(", or set run_without")[0]
        raise ConfigError(f"wrap runs nothing, since {cause}. Hooks, rules and undo work without it") from None


class Wrapped:
    """One command, with the walls and the variables that it gets."""

    def __init__(self, project: Project, command: list[str], here: Path) -> None:
        """Raises ConfigError where the walls could not hold."""
        self._project, self._command, self.preset = project, command, preset_for(command[0])
        flow, kernel, settings = project.guard, project.kernel, project.kernel.config.sandbox
        self._root = root = flow.root.resolve()
        self._here = here if here.is_relative_to(root) else root
        if Path.home().resolve().is_relative_to(root):
            raise ConfigError(f"{root} holds your whole home; run wrap in a project's own folder")
        fit_for_a_workspace(flow.gates, flow.config.verify)
        self._state = kernel.folder / "wrapped" / sha256(os.fsencode(root)).hexdigest()[:16]
        self._state.mkdir(mode=0o700, parents=True, exist_ok=True)
        lent = [Path(os.path.abspath(root / os.path.expanduser(path))) for path in settings.read]
        self._shown = [path for path in (*outside.tools(command[0], root), *lent) if path.exists()]
        self._hidden = [*(path.resolve() for path in kernel.private), *outside.credentials()]
        fixed = [*(root / name for name in flow.protection().named), *self._shown]
        self._walls = ProjectWalls(root, fixed, self._hidden, [Path("/usr"), *self._shown], kernel.folder / "set-aside")
        passed = (*self.preset.prefixes, "LC_")
        self._variables = {
            n: v for n, v in os.environ.items() if n in _VARIABLES or n.startswith(passed)
        } | settings.env
        self._hosts = [*settings.hosts, *self.preset.hosts(self._variables)]

    async def run(self, hooks: Hooks, hook_socket: HookSocket, actor: Actor, streams: list[int], say: Say) -> int:
        set_aside: list[str] = []
        self._stop_trusting_the_project()
        async with AsyncExitStack() as stack:
            mounts = stack.enter_context(self._walls.raised(self._state / "lock"))
            hooks.confinement = Confinement(self._for_gates(), lambda: set_aside.extend(self._walls.sweep()))
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="checkrein-")))
            server = await asyncio.start_unix_server(hook_socket.serve, folder / os.path.basename(protocol.WRAPPED))
            stack.callback(server.close)
            try:
                proxy = await stack.enter_async_context(Proxy(self._hosts))
            except ValueError as error:
                raise ConfigError(f"{self.preset.base_url}: {error}") from None
            argv = self._arguments(proxy, [*mounts, Mount.of(Path(protocol.WRAPPED).parent, folder)])
            try:
                with relayed(streams) as given:
                    code, fallen = await self._watch(argv, proxy, given)
            finally:
                await call_blocking(hooks.confinement.sweep)
        if fallen:
            say(f"The agent was stopped, since {fallen} was replaced from outside and so is no longer read-only to it.")
        if set_aside:
            aside = self._project.kernel.folder / "set-aside"
            say(f"These could act outside the sandbox, so they were moved to {aside}: {', '.join(set_aside[:20])}")
        await self._record(hooks, proxy, actor, say)
        return code

    def _stop_trusting_the_project(self) -> None:
        """From here on the agent can write there, so this process takes no program or module from it."""
        kept = [path for path in self._shown if self._root in path.parents]

        def is_safe(entry: str) -> bool:
            path = Path(entry).resolve()
            return not path.is_relative_to(self._root) or any(map(path.is_relative_to, kept))

        sys.path[:] = filter(is_safe, sys.path)
        os.environ["PATH"] = os.pathsep.join(filter(is_safe, os.get_exec_path()))

    def _for_gates(self) -> Sandbox:
        kernel = self._project.kernel
        read = [*kernel.config.sandbox.read, *(str(path) for path in self._shown if path.is_dir())]
        env = {"PATH": self._variables.get("PATH", os.defpath)} | kernel.config.sandbox.env
        settings = kernel.config.sandbox.model_copy(update={"read": read, "env": env, "run_without_a_sandbox": False})
        hidden = [*kernel.private, *self._hidden]
        return Sandbox(
            Config(root=self._root, sandbox=settings), hidden, Area(self._root, self._root), self._walls.fixed
        )

    def _arguments(self, proxy: Proxy, inside: list[Mount]) -> list[str]:
        own = self._state / (self.preset.host or "other")
        around = [Mount.of(path) for path in self._shown if self._root not in path.parents]
        real = [*outside.system(), *around, *inside]
        hidden = [path for path in self._hidden if path.exists() and set(self._hidden).isdisjoint(path.parents)]
        hiding = [Mount.hiding(path) for path in hidden if any(path.is_relative_to(mount.place) for mount in real)]
        seen = [mount for mount in real if not any(map(mount.place.is_relative_to, hidden))]
        # Of two mounts on one place the later counts, and a folder must come before what is in it.
        mounts = sorted([*seen, *outside.own_home(own, self.preset), *hiding], key=lambda mount: len(mount.place.parts))
        for mount in mounts:
            if mount.place.is_relative_to(Path.home()):
                outside.require_no_link(own / "home", mount.place.relative_to(Path.home()))
        words = [word for mount in mounts for word in mount.words]
        return [bubblewrap(), *_EMPTY.split(), *proxy.mounts, *words, "--remount-ro", "/", "--chdir", str(self._here)]

    async def _watch(self, argv: list[str], proxy: Proxy, streams: list[int]) -> tuple[int, Path | None]:
        own_terminal = ["setsid", "--ctty", "--wait"] * os.isatty(streams[0])
        process = await asyncio.create_subprocess_exec(
            *(*argv, "--", *proxy.launcher, *own_terminal, *self._command),
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[2],
            env=self._variables | proxy.variables,
            pass_fds=proxy.descriptors,
            start_new_session=True,
        )

        def end() -> None:
            with suppress(ProcessLookupError):
                process.kill()

        loop, ended, fallen = asyncio.get_running_loop(), asyncio.ensure_future(process.wait()), None
        for number in (signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, end)
        try:
            while not fallen and not (await asyncio.wait([ended], timeout=LOOKS_EVERY))[0]:
                fallen = self._walls.fallen()
        finally:
            end()
            code = await process.wait()
        return code if code >= 0 else 128 - code, fallen

    async def _record(self, hooks: Hooks, proxy: Proxy, actor: Actor, say: Say) -> None:
        """The hosts that were asked for go into the agent's last session, or with no hooks into one of their own."""
        if not (contacts := proxy.take()):
            return
        kernel, flow = self._project.kernel, self._project.guard
        session = hooks.latest or GuardSession(kernel, flow, "wrap", None, kernel.identify(actor))
        await session.begin()
        async with session.locked(reload=True) as run:
            run.record(Contacted.of(contacts))
            await run.commit()
        if refused := [contact["host"] for contact in contacts if not contact["allowed"]]:
            say(f"These hosts were refused, since sandbox.hosts does not list them: {', '.join(refused[:20])}")
