"""Ends the conversations that were left waiting for their own actor, so that retention can reach them."""

from contextlib import suppress

from checkrein.core.errors import StoreError
from checkrein.core.status import Stop
from checkrein.flows.chat.log import is_idle
from checkrein.journal import queries
from checkrein.journal.database import WriteConflict
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run


async def end_idle(kernel: Kernel, tenant: str | None) -> dict[str, str]:
    """Returns the time at which each had last moved. Between messages a run has already ended, and needs nothing."""
    ended = {}
    for name, agent in kernel.config.agents.items():
        since = kernel.clock.stamp(-agent.idle_for)
        for waiting in await kernel.query(queries.waiting_chats, name, since, tenant):
            with suppress(WriteConflict, StoreError):
                run = await Run.load(kernel, waiting)
                if run.state.is_chat and run.state.status == "waiting" and is_idle(run.state, since):
                    last = run.state.events[-1].at
                    await run.stop(
                        Stop("expired", "The conversation ended, since no message came within idle_for.", cause="idle")
                    )
                    ended[waiting] = last
    return ended
