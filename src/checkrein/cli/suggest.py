"""`suggest`, `accept` and `undo`: use a capability from the command line."""

from pathlib import Path
from typing import Annotated

import typer

from checkrein.cli.cards import show_result
from checkrein.cli.context import GO, NO, Attach, CommandContext, RunId, exit_of
from checkrein.cli.session_cards import agrees, show_undo
from checkrein.core.errors import InputError


async def suggest(
    session: CommandContext,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A capability in the configuration.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="The input, as JSON or YAML; - is standard input.")],
    attach: Attach = None,
) -> int:
    """Ask a capability for a suggestion. Prints it with a grant, the token that accept needs."""
    from checkrein.files.documents import read_document

    harness, given = session.harness, read_document(file)
    with session.blaming("standard input" if file == "-" else file, name in harness.config.capabilities):
        result = await harness.suggest(name, given, actor=session.actor, attachments=attach or ())
    show_result(session.screen, result.to_json())
    return exit_of(result.status)


async def accept(
    session: CommandContext,
    grant: Annotated[str, typer.Argument(metavar="GRANT", help="The token that suggest printed.")],
    edit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your edited version of the whole suggestion.")
    ] = None,
    subject: Annotated[
        str | None, typer.Option(metavar="ID", help="Refuse unless the suggestion is about this subject.")
    ] = None,
) -> int:
    """Accept a suggestion, as it is or edited."""
    from checkrein.files.documents import read_edit

    edited = None if edit is None else read_edit(edit)
    with session.blaming(edit, edit is not None):
        result = await session.harness.accept(grant, actor=session.actor, edit=edited, subject=subject)
    show_result(session.screen, result.to_json())
    return exit_of(result.status)


async def undo(
    session: CommandContext,
    run: RunId,
    to: Annotated[
        int | None, typer.Option(metavar="CALL", help="For a coding agent's session: go back to just before this call.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Also restore files that you edited after the agent did.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the files that would change.")] = False,
) -> int:
    """Reverse what a run did. For a coding agent's session, restore the files that it changed."""
    from checkrein.flows.guard.undo import Preview, is_hooked, preview
    from checkrein.kernel.run import Run
    from checkrein.kernel.threads import call_blocking

    screen, kernel = session.screen, session.project.kernel
    if hooked := is_hooked(state := (await Run.load(kernel, run, session.actor)).state):
        if not isinstance(seen := await call_blocking(lambda: preview(kernel, state, to)), Preview):
            if dry_run:
                screen.error(seen.reason)
                return NO
        else:
            if not screen.as_json:
                show_undo(screen, seen.steps, seen.plan.edited)
            elif dry_run:
                screen.json({"run": state.run, "files": seen.steps, "edited": seen.plan.edited})
            if dry_run:
                return GO
            if not screen.as_json and (force or not seen.plan.edited) and not agrees("Go ahead?"):
                screen.line("Nothing was changed.")
                return NO
    elif dry_run:
        raise InputError(f"run {state.run} is not a coding agent's session, so --dry-run has no files to list")
    result = await session.harness.undo(run, actor=session.actor, to=to, force=force)
    if hooked and not screen.as_json:
        screen.line(result.reason)
    else:
        show_result(screen, result.to_json())
    return exit_of(result.status)
