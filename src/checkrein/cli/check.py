"""`check`: run the gates."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from checkrein.cli.context import CommandContext, GitHub, exit_of
from checkrein.cli.screen import OutputError
from checkrein.core.errors import InputError

if TYPE_CHECKING:
    from checkrein.core.findings import CheckReport


async def check(
    session: CommandContext,
    gates: Annotated[
        list[str] | None, typer.Argument(metavar="[GATE]...", help="The gates to run; by default all of them.")
    ] = None,
    prove: Annotated[
        bool, typer.Option("--prove", help="Test the gates: plant their defects in a copy, and expect failure.")
    ] = False,
    again: Annotated[bool, typer.Option("--again", help="Ignore cached results, and run every gate.")] = False,
    keep_going: Annotated[
        bool, typer.Option("--keep-going", help="Run the slow gates even after another has failed.")
    ] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report as JUnit XML too.")] = None,
    sarif: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report as SARIF too.")] = None,
    github: GitHub = None,
    sandbox: Annotated[bool, typer.Option("--sandbox", help="Run the gates in the sandbox, as a team would.")] = False,
) -> int:
    """Run the gates, which are the project's checks."""
    from checkrein.kernel.progress import LISTENER

    screen = session.screen
    LISTENER.set(screen.progress)
    if prove and (junit or sarif):
        raise InputError("--prove writes no JUnit XML or SARIF; use --json")
    if prove and sandbox:
        raise InputError("--prove cannot run in the sandbox; pass either --prove or --sandbox")
    if prove:
        from checkrein.cli.prove import show_proofs

        return await show_proofs(session, gates or [])
    for path in filter(None, (junit, sarif)):
        _require_writable(path)
    report = await session.harness.check(
        *gates or (), actor=session.actor, again=again, keep_going=keep_going, sandbox=sandbox
    )
    if github is None:
        from checkrein.cli.check_text import in_github_actions

        github = in_github_actions()
    try:
        _show(session, report, github)
    finally:
        if junit or sarif:
            _save(session, report, junit, sarif)
    return exit_of(report.status)


def _show(session: CommandContext, report: "CheckReport", github: bool) -> None:
    from checkrein.cli.check_text import annotations, in_repository, terminal_lines

    screen = session.screen
    for command in annotations(report, partial(in_repository, session.harness.config.root)) if github else ():
        if screen.as_json:
            screen.error(command)
        else:
            screen.raw(f"{command}\n")
    if not screen.as_json:
        for text, style in terminal_lines(report):
            # GitHub obeys its older form of command anywhere in a line.
            screen.line(text.replace("##[", "##\\[") if github else text, style)
        return
    for result in report.gates:
        screen.json(result.to_json() | {"run": report.run, "not_covered": report.not_covered})
    if report.status != "done" and not any(result.blocks for result in report.gates):
        screen.error(report.reason)


def _save(session: CommandContext, report: "CheckReport", junit: Path | None, sarif: Path | None) -> None:
    from checkrein.cli import check_files
    from checkrein.cli.check_text import in_repository

    root, file = session.harness.config.root, session.harness.config.file
    config, path_of = os.path.relpath(file or root, root), partial(in_repository, root)
    for path, write in (
        (junit, check_files.junit),
        (sarif, partial(check_files.sarif, path_of=path_of, config=config)),
    ):
        try:
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(write(report), encoding="utf-8")
        except OSError as error:
            raise OutputError(f"{path} cannot be written: {error.strerror}") from None


def _require_writable(path: Path) -> None:
    """Asked before the gates run, which may take long."""
    nearest = next(place for place in (path, *path.absolute().parents) if os.path.exists(place))
    if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
        raise InputError(f"{path} cannot be written; name a file in a folder that you may write to")
