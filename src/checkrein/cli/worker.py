"""`worker`: advance runs in the background, with no console."""

import signal
from contextlib import suppress
from typing import Annotated

import typer

from checkrein.cli.context import CommandContext, Deps, without
from checkrein.core.clock import parse_duration
from checkrein.core.errors import InputError

Grace = Annotated[
    str, typer.Option(metavar="DURATION", help="How long runs under way get to finish after SIGTERM or Ctrl-C.")
]


def grace_seconds(grace: str) -> float:
    try:
        return parse_duration(grace).total_seconds()
    except ValueError as error:
        raise InputError(f"--grace: {error}") from None


@without("who", "tenant")
async def worker(
    session: CommandContext,
    grace: Grace = "25s",
    deps: Deps = None,
) -> None:
    """Keep continuing runs that are ready. Also expire approvals, prune old content and send webhooks."""
    import asyncio

    seconds = grace_seconds(grace)
    harness, screen = session.harness, session.screen
    # A journal that cannot be opened is better found now than retried for ever.
    await harness.runs(last=1)
    given = await session.deps(deps)
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    deadline = asyncio.timeout(None)

    def drain() -> None:
        if not deadline.expired():
            deadline.reschedule(loop.time() + (0 if stop.is_set() else seconds))
        if not stop.is_set():
            stop.set()
            screen.error(f"Stopping. Runs under way have {grace} to finish; a second signal stops them now.")

    with suppress(TimeoutError):
        async with deadline:
            try:
                for number in (signal.SIGTERM, signal.SIGINT):
                    loop.add_signal_handler(number, drain)
                screen.error("The worker is running. SIGTERM or Ctrl-C stops it.")
                await harness.worker(deps=given, stop=stop)
            finally:
                for number in (signal.SIGTERM, signal.SIGINT):
                    loop.remove_signal_handler(number)
    if deadline.expired():
        screen.error("What was still under way is interrupted, and the next worker resumes it.")
