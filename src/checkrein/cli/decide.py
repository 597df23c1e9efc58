"""`decide`: a batch of requests, ruled on concurrently and reported in order."""

from typing import Annotated, Literal

import typer

from checkrein.cli.context import Attach, CommandContext, NoWait


async def decide(
    session: CommandContext,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A decision in the configuration.")],
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="JSON, JSON Lines, YAML or CSV; - is standard input.")
    ],
    again: Annotated[
        bool, typer.Option("--again", help="Decide a request again, even if its id was used before.")
    ] = False,
    jobs: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="How many requests to decide at once.")] = 8,
    no_wait: NoWait = False,
    attach: Attach = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, typer.Option(help="Whether a CSV's 01/02/2026 has the day or the month first.")
    ] = None,
    decimal_mark: Annotated[
        Literal[".", ","] | None, typer.Option(help="Which of the two stands before the decimals in a CSV's numbers.")
    ] = None,
) -> int:
    """Decide requests. The model recommends, and the rules can overrule it."""
    from checkrein.cli.batch import decide_all

    return await decide_all(
        session,
        name,
        files,
        again=again,
        jobs=jobs,
        wait=not no_wait,
        attach=attach or (),
        date_order=date_order,
        decimal_mark=decimal_mark,
    )
