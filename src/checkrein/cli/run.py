"""`run`: give an agent a goal, or a team a demand."""

from typing import Annotated

import typer

from checkrein.cli.context import Attach, CommandContext, NoWait


async def run(
    session: CommandContext,
    name: Annotated[str, typer.Argument(metavar="NAME", help="An agent or a team in the configuration.")],
    goal: Annotated[str, typer.Argument(metavar="GOAL", help="What it should do.")],
    input: Annotated[
        str | None, typer.Option(metavar="FILE", help="Trusted facts for the run, as JSON or YAML.")
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Start a new run, even if the input's id was used before.")
    ] = False,
    no_wait: NoWait = False,
    attach: Attach = None,
) -> int:
    """Run an agent or a team on a goal."""
    from checkrein.cli.interactive import attend
    from checkrein.files.documents import read_document

    given = None if input is None else read_document(input)
    if no_wait:
        session.leave_to_workers()
    work = session.harness.run(
        name, goal, actor=session.actor, input=given, again=again, wait=not no_wait, attachments=attach or ()
    )
    return await attend(session, work)
