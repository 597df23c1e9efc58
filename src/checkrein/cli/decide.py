"""`decide`: a batch of requests, ruled on concurrently and reported in order."""

from typing import Annotated

import typer

from checkrein.cli.context import Attach, CommandContext, NoWait


async def decide(
    session: CommandContext,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A decision in the configuration.")],
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="JSON, JSON Lines or YAML; - is standard input.")
    ],
    again: Annotated[bool, typer.Option("--again", help="Rule afresh on a request whose id has been seen.")] = False,
    jobs: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="How many requests at once.")] = 8,
    no_wait: NoWait = False,
    attach: Attach = None,
) -> int:
    """Rule on requests."""
    from checkrein.cli.batch import decide_all

    return await decide_all(session, name, files, again=again, jobs=jobs, wait=not no_wait, attach=attach or ())
