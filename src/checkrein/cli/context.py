"""What every command shares: the common options, the project, and the exit code."""

import inspect
import os
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from checkrein.cli.screen import OutputError, Screen
from checkrein.core.actors import Actor
from checkrein.core.errors import CheckreinError, InputError, StoreError
from checkrein.files.current_user import system_user
from checkrein.files.user_policy import user_policy

if TYPE_CHECKING:
    from checkrein.flows.project import Project
    from checkrein.harness import Harness

GO, NO, BAD, UNFINISHED = 0, 1, 2, 3
INTERRUPTED = 130
_EXITS = dict.fromkeys(("done", "suggested", "undone"), GO)
_EXITS |= dict.fromkeys(("waiting", "needs_info", "running", "interrupted"), UNFINISHED)
_CONFIG_HELP = "A TOML file, or FILE.py:NAME for a Config or a Harness; by default the nearest checkrein.toml."
_ON_A_JOURNAL = ("approvals", "approve", "reject", "runs", "show", "undo")

Command = Callable[..., Awaitable[int | None]]
C = TypeVar("C", bound=Command)
Reason = Annotated[str, typer.Option(metavar="TEXT", help="The reason, which is recorded.")]
Attach = Annotated[
    list[Path] | None,
    typer.Option("--attach", metavar="FILE", help="A picture or a PDF for the model; repeat it for more."),
]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Queue the run for a worker, and return at once.")]
Deps = Annotated[
    str | None, typer.Option(metavar="FILE.py:NAME", help="A function whose result your code gets as context.deps.")
]
GitHub = Annotated[
    bool | None, typer.Option("--github/--no-github", help="Print GitHub annotations; on by default in Actions.")
]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id.")]


def exit_of(status: str) -> int:
    return _EXITS.get(status, NO)


def worst(exits: Iterable[int]) -> int:
    return min(exits, key=(BAD, NO, UNFINISHED, GO).index, default=GO)


class CommandContext:
    """The options that every command takes, and the harness and the actor that they name."""

    def __init__(
        self,
        config: Annotated[
            Path | None,
            typer.Option(
                metavar="PATH",
                help=_CONFIG_HELP,
            ),
        ] = None,
        as_json: Annotated[bool, typer.Option("--json", help="Print JSON, one object on each line.")] = False,
        who: Annotated[
            str | None, typer.Option("--as", metavar="WHO", help="The person to act as; by default your login name.")
        ] = None,
        tenant: Annotated[
            str | None, typer.Option(metavar="NAME", help="Act within this tenant, and see only its runs.")
        ] = None,
        user: Annotated[bool, typer.Option("--user", help="Use your personal policy, in ~/.config/checkrein.")] = False,
    ) -> None:
        if user and config is not None:
            raise typer.BadParameter("pass --user or --config, and not both")
        self.config, self._who, self._tenant = user_policy() if user else config, who, tenant
        self.screen = Screen(as_json, config, user=user)
        self.resumable: str | None = None
        """The run that Ctrl-C would interrupt."""

    @cached_property
    def harness(self) -> "Harness":
        from checkrein.harness import Harness

        return Harness.load(self.config)

    def leave_to_workers(self) -> None:
        """This process ends with the command, so it must not take up a run that nobody waits for."""
        from checkrein.harness import harness_of

        self.harness = harness_of(self.project, short_lived=True)

    def open_eval(self, name: str) -> None:
        """From here on the command works on that eval's journal, and performs no effect that writes."""
        from checkrein.evals.folder import EvalFolder
        from checkrein.evals.variants import for_reading
        from checkrein.harness import harness_of

        project = self.project
        self.harness = harness_of(for_reading(project, EvalFolder.named(project, name)))

    @property
    def project(self) -> "Project":
        from checkrein.harness import project_of

        return project_of(self.harness)

    @cached_property
    def actor(self) -> Actor:
        return Actor(system_user() if self._who is None else self._who, self._tenant)

    @property
    def identity(self) -> list[str]:
        """The options that make another command act as this one does."""
        who = [] if self._who is None else ["--as", self.actor.id]
        return who + (["--tenant", self.actor.tenant] if self.actor.tenant else [])

    async def deps(self, name: str | None) -> Any:
        """The function is called once, and may be async."""
        if name is None:
            return None
        project = self.project
        try:
            made = project.sources.function(name)()
            return await made if inspect.isawaitable(made) else made
        except Exception as error:
            said = error if isinstance(error, CheckreinError) else f"{name} failed: {type(error).__name__}: {error}"
            raise InputError(project.kernel.secrets.scrub(f"--deps: {said}")) from None

    def report(self, error: CheckreinError) -> int:
        # A reader that has had enough, as `head` has, needs no message.
        if not isinstance(error.__cause__, BrokenPipeError):
            self.screen.error(str(error))
        return NO if isinstance(error, StoreError | OutputError) else BAD

    def report_damage(self, runs: Iterable[str]) -> int:
        """For the runs that a list has left out."""
        for run in (damaged := sorted(set(runs))):
            self.screen.error(f"run {run} is damaged, and is left out; run checkrein audit verify")
        return NO if damaged else GO

    @contextmanager
    def blaming(self, file: object, applies: bool) -> Iterator[None]:
        """Name the file that a bad input came from."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{file}: {error}") if applies else error from None

    async def perform(self, command: Command, arguments: dict[str, Any]) -> int:
        _wake_at_signals()
        try:
            if command.__name__ in _ON_A_JOURNAL and self.config is None and _only_the_user_has_a_journal():
                self.config = user_policy()
            return await command(self, **arguments) or GO
        except CheckreinError as error:
            return self.report(error)
        finally:
            if "harness" in vars(self):
                await self.harness.close()


def _wake_at_signals() -> None:
    """A loop with no handler of its own sleeps through a Ctrl-C that comes just as it begins to wait."""
    import asyncio
    import signal

    with suppress(RuntimeError):  # Only the main thread gets signals.
        asyncio.get_running_loop().add_signal_handler(signal.SIGURG, lambda: None)


def _only_the_user_has_a_journal() -> bool:
    """Then the nearest configuration, which may be a stranger's, is not loaded just to find that it has no runs."""
    from checkrein.files.config import FILE_NAME, STATE_FOLDER

    if os.environ.get("CHECKREIN_DB") or not (user_policy().parent / STATE_FOLDER).is_dir():
        return False
    nearest = next((folder for folder in (Path.cwd(), *Path.cwd().parents) if (folder / FILE_NAME).exists()), None)
    return nearest is None or not (nearest / STATE_FOLDER).is_dir()


def without(*options: str) -> Callable[[C], C]:
    """Leave out those of the common options that would mean nothing to a command."""

    def mark(command: C) -> C:
        vars(command)["without"] = options
        return command

    return mark


def register(app: typer.Typer, *commands: Command) -> None:
    """Add async commands that take a CommandContext first. The common options follow theirs."""
    for command in commands:
        app.command(command.__name__.rstrip("_"), help=command.__doc__)(_entry(command))


def _entry(command: Command) -> Callable[..., None]:
    own = list(inspect.signature(command).parameters.values())[1:]
    unwanted = vars(command).get("without", ())
    common = {name: one for name, one in inspect.signature(CommandContext).parameters.items() if name not in unwanted}

    def entry(**arguments: Any) -> None:
        import asyncio
        from contextlib import redirect_stdout

        session = CommandContext(**{name: arguments.pop(name) for name in common})
        try:
            # Whatever the user's own code prints must not get among the results.
            with redirect_stdout(sys.stderr):
                code = asyncio.run(session.perform(command, arguments))
        except KeyboardInterrupt:
            screen = session.screen
            if session.resumable:
                screen.error(f"\nInterrupted. To go on: {screen.command(f'resume {session.resumable}')}")
            else:
                screen.error("Interrupted. checkrein runs --status interrupted lists what can be resumed.")
            code = INTERRUPTED
        raise typer.Exit(code)

    parameters = [*own, *common.values()]
    entry.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    entry.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return entry
