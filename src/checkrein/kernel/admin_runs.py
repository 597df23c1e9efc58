"""Administrative runs whose order matters, such as the moves of a switch. Each signs its place in that order."""

from collections.abc import Callable
from contextlib import suppress

from checkrein.core.actors import Actor
from checkrein.core.events import Started, Stopped
from checkrein.journal import queries
from checkrein.journal.database import WriteConflict
from checkrein.journal.transaction import Transaction
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run

Act = Callable[[Run, Transaction], str]
"""Records its events and its writes, and says what was done."""


async def record_in_turn(kernel: Kernel, name: str, actor: Actor, act: Act) -> Run:
    while True:
        with suppress(WriteConflict):
            return await record_at(kernel, name, await next_turn(kernel, name), actor, act)


async def next_turn(kernel: Kernel, name: str) -> int:
    return 1 + await kernel.query(queries.count_admin_runs, name)


async def record_at(kernel: Kernel, name: str, turn: int, actor: Actor, act: Act) -> Run:
    """Raises WriteConflict if another run has taken the turn."""
    run = Run.start(kernel, name, queries.ADMIN_FLOW, actor, Started(turn=turn))
    async with run.transaction() as tx:
        queries.require_turn(tx, name, turn)
        run.record(Stopped(status="done", reason=act(run, tx)))
    return run
