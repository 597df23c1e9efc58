"""`suggest`, `accept` and `undo`: use a capability from the command line."""

from pathlib import Path
from typing import Annotated

import typer

from checkrein.cli.cards import show_result
from checkrein.cli.context import Attach, CommandContext, RunId, exit_of


async def suggest(
    session: CommandContext,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A capability in the configuration.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="The input, as JSON or YAML; - is standard input.")],
    attach: Attach = None,
) -> int:
    """Ask for a suggestion, and get the grant to accept it."""
    from checkrein.files.documents import read_document

    harness, given = session.harness, read_document(file)
    with session.blaming("standard input" if file == "-" else file, name in harness.config.capabilities):
        result = await harness.suggest(name, given, actor=session.actor, attachments=attach or ())
    show_result(session.screen, result.to_json())
    return exit_of(result.status)


async def accept(
    session: CommandContext,
    grant: Annotated[str, typer.Argument(metavar="GRANT", help="The grant that suggest gave.")],
    edit: Annotated[Path | None, typer.Option(metavar="FILE", help="The whole new answer.")] = None,
    subject: Annotated[str | None, typer.Option(metavar="ID", help="Refuse unless the grant is for this.")] = None,
) -> int:
    """Accept a suggestion, as it is or edited."""
    from checkrein.files.documents import read_edit

    edited = None if edit is None else read_edit(edit)
    with session.blaming(edit, edit is not None):
        result = await session.harness.accept(grant, actor=session.actor, edit=edited, subject=subject)
    show_result(session.screen, result.to_json())
    return exit_of(result.status)


async def undo(session: CommandContext, run: RunId) -> int:
    """Reverse what a run did."""
    result = await session.harness.undo(run, actor=session.actor)
    show_result(session.screen, result.to_json())
    return exit_of(result.status)
