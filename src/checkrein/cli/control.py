"""The commands that act on runs: `approve`, `reject`, `resume`, `signal`, `cancel`, `login`, `off` and `on`."""

import asyncio
import os
from collections.abc import Awaitable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from checkrein.cli.cards import show_approval, show_result
from checkrein.cli.context import GO, NO, Attach, CommandContext, Reason, RunId, exit_of
from checkrein.cli.session_cards import show_standing
from checkrein.cli.team_cards import published
from checkrein.core.errors import ConfigError

if TYPE_CHECKING:
    from checkrein.core.results import Result
    from checkrein.harness import Harness

ApprovalId = Annotated[str, typer.Argument(metavar="ID", help="An approval's id.")]
Resume = Annotated[bool, typer.Option("--resume", help="Also continue the run now, and exit with its status.")]
Target = Annotated[str | None, typer.Argument(metavar="[NAME]", help="A flow, a tool or a model.")]
Everything = Annotated[bool, typer.Option("--all", help="Every flow, tool and model.")]


async def resume(
    session: CommandContext,
    run: RunId,
    message: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Send a follow-up message to a finished run.")
    ] = None,
    attach: Attach = None,
) -> int:
    """Continue a run that was approved, interrupted or stopped."""
    from checkrein.cli.interactive import attend

    return await attend(
        session, session.harness.resume(run, actor=session.actor, message=message, attachments=attach or ())
    )


async def signal(
    session: CommandContext,
    run: RunId,
    event: Annotated[str, typer.Argument(metavar="EVENT", help="The event's name.")],
    data: Annotated[Path | None, typer.Option(metavar="FILE", help="JSON or YAML; - for standard input.")] = None,
    key: Annotated[
        str | None, typer.Option(metavar="TEXT", help="An idempotency key: a repeat with it is ignored.")
    ] = None,
    resume: Resume = False,
) -> int:
    """Send a run an outside event, such as the end of a build."""
    from checkrein.files.documents import read_document

    given = None if data is None else read_document(data)
    sending = session.harness.signal(run, event, actor=session.actor, data=given, key=key, resume=resume)
    return await _answered(session, sending, resume)


async def cancel(session: CommandContext, run: RunId, reason: Reason = "") -> int:
    """Cancel an unfinished run, and close its approvals."""
    result = await session.harness.cancel(run, actor=session.actor, reason=reason)
    show_result(session.screen, published(session.screen, session.harness, result.to_json()))
    return exit_of(result.status)


async def approvals(
    session: CommandContext,
    standing: Annotated[
        bool, typer.Option("--standing", help="List those given with approve --always instead.")
    ] = False,
) -> int:
    """List the pending approvals, oldest first."""
    if standing:
        show_standing(session.screen, await session.harness.standing_approvals(actor=session.actor))
        return GO
    damaged: list[str] = []
    waiting = await session.harness.approvals(actor=session.actor, on_damaged=damaged.append)
    for approval in waiting:
        await asyncio.to_thread(show_approval, session.screen, session.harness, approval)
    if not waiting and not damaged and not session.screen.as_json:
        session.screen.line("Nothing waits for a person.")
    return session.report_damage(damaged)


async def approve(
    session: CommandContext,
    approval: ApprovalId,
    edit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Approve this edited request, arguments or plan instead.")
    ] = None,
    reason: Reason = "",
    happened: Annotated[
        bool, typer.Option("--happened", help="The interrupted call did take effect: do not repeat it.")
    ] = False,
    always: Annotated[bool, typer.Option("--always", help="For a guard: stop asking about this same call.")] = False,
    lasts: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="With --always: for how long; by default 30d.")
    ] = None,
    resume: Resume = False,
) -> int:
    """Approve a pending approval. The run continues only with --resume, or under a worker."""
    from checkrein.files.documents import read_edit

    edited = None if edit is None else read_edit(edit)
    answering = session.harness.approve(
        approval,
        actor=session.actor,
        edit=edited,
        reason=reason,
        happened=happened,
        always=always,
        lasts=lasts,
        resume=resume,
    )
    return await _answered(session, answering, resume)


async def reject(
    session: CommandContext,
    approval: ApprovalId,
    reason: Reason = "",
    resume: Resume = False,
    revise: Annotated[bool, typer.Option("--revise", help="Send a team's plan back with the reason.")] = False,
) -> int:
    """Reject a pending approval. It also withdraws one that was given with --always."""
    answering = session.harness.reject(approval, actor=session.actor, reason=reason, resume=resume, revise=revise)
    return await _answered(session, answering, resume)


async def _answered(session: CommandContext, answering: Awaitable["Result"], resumed: bool) -> int:
    from checkrein.cli.interactive import attend

    if resumed:
        return await attend(session, answering)
    result = await answering
    show_result(session.screen, published(session.screen, session.harness, result.to_json()))
    return NO if result.status == "expired" else GO


async def login(
    session: CommandContext,
    origin: Annotated[str, typer.Argument(metavar="ORIGIN", help="One of the browser's origins, or a page on it.")],
) -> int:
    """Sign in to a site yourself, in a browser window. Later runs reuse that sign-in."""
    from checkrein.kernel.progress import LISTENER

    LISTENER.set(session.screen.progress)
    result = await session.harness.login(origin, actor=session.actor)
    _recorded(session, result.to_json())
    return exit_of(result.status)


async def off(session: CommandContext, name: Target = None, all: Everything = False, reason: Reason = "") -> None:
    """Switch off a flow, a tool or a model. It holds in every process, from the next call."""
    try:
        harness = session.harness
    except ConfigError as error:
        # Processes that loaded the file before it broke are still running, and must be stoppable.
        from checkrein.core.values import to_text
        from checkrein.journal.tables import ALL
        from checkrein.kernel.switch import flip

        if name == "" or (name is None) != all:
            raise
        session.harness = harness = _without_settings(session, error)
        run = await flip(session.project.kernel, to_text(name or ALL), "off", session.actor, to_text(reason))
        return _recorded(session, (dict(await harness.show(run.id))))
    return _recorded(session, (await harness.off(name, actor=session.actor, all=all, reason=reason)).to_json())


def _without_settings(session: CommandContext, error: ConfigError) -> "Harness":
    """A harness on the journal of a configuration that does not load. Raises where that journal is not known."""
    from checkrein.config import Config
    from checkrein.files.config import STATE_FOLDER, file_of, find_config, names_object, state_roots
    from checkrein.harness import Harness

    if not file_of(path := find_config(session.config)).is_file():
        raise error
    root, said = path.absolute().parent, "The switch works all the same, but the name cannot be checked."
    if names_object(path):
        # Only the code knows its root and its database, so no new journal is made on a guess.
        root = state_roots(path)[0]
        advice = "If the application uses another database, set CHECKREIN_DB to its URL and run this again."
        if os.environ.get("CHECKREIN_DB", "").strip():
            said += " It is recorded in the journal that CHECKREIN_DB names."
        elif (journal := root / STATE_FOLDER / "journal.db").is_file():
            said += f" It is recorded in {journal}. {advice}"
        else:
            raise ConfigError(f"{error}\nNothing was switched off, since there is no {journal}. {advice}")
    session.screen.error(f"{error}\n{said}")
    return Harness(Config(root=root))


async def on(session: CommandContext, name: Target = None, all: Everything = False, reason: Reason = "") -> None:
    """Switch a flow, a tool or a model back on."""
    _recorded(session, (await session.harness.on(name, actor=session.actor, all=all, reason=reason)).to_json())


def _recorded(session: CommandContext, result: dict[str, object]) -> None:
    if session.screen.as_json:
        session.screen.json(result)
    else:
        session.screen.line(f"{result['reason']} Recorded as run {result['run']}.")
