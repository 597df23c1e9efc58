"""Brings the tables back in line with the signed events."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, suppress
from functools import partial
from itertools import islice

from checkrein.audit.verification import Verification, examine
from checkrein.core.actors import Actor
from checkrein.core.errors import StoreError
from checkrein.core.events import Rebuilt
from checkrein.journal.database import WriteConflict
from checkrein.journal.replay import Difference
from checkrein.journal.transaction import Transaction
from checkrein.kernel.admin_runs import next_turn, record_at
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run

MOST_ROUNDS = 5
ROWS_AT_ONCE = 1000
_NAME = "rebuild"


async def rebuild(kernel: Kernel, actor: Actor) -> dict[str, int]:
    """Returns how many rows were mended in each table.

    Runs go on meanwhile, and may outdate a repair. So it compares again after each, until nothing differs.
    """
    mended = Counter[str]()
    for _ in range(MOST_ROUNDS):
        # Taken first, so that two rebuilds cannot both add what one total lacks.
        turn = await next_turn(kernel, _NAME)
        with suppress(WriteConflict):
            differed = False
            async with aclosing(_batches(kernel, actor)) as batches:
                async for batch in batches:
                    await record_at(kernel, _NAME, turn, actor, partial(_mend, batch))
                    mended.update(difference.table.name for difference in batch)
                    turn, differed = turn + 1, True
            if not differed:
                return dict(mended)
    raise StoreError("the tables keep changing in ways that no event explains; stop what writes to them, then rebuild")


async def _batches(kernel: Kernel, actor: Actor) -> AsyncGenerator[list[Difference]]:
    """The differences in one snapshot, a few at a time, so that memory does not grow with the damage."""
    report, loop = Verification(), asyncio.get_running_loop()
    # The snapshot's connections belong to the thread that opened them.
    differences, thread = examine(kernel, actor, None, None, report), ThreadPoolExecutor(1)
    try:
        while batch := await loop.run_in_executor(thread, list, islice(differences, ROWS_AT_ONCE)):
            yield batch
    finally:
        thread.submit(differences.close)
        thread.shutdown(wait=False)
    if not report.ok:
        raise StoreError(
            "nothing was rebuilt, since the records themselves do not verify; "
            "checkrein audit verify says where, and a backup has what was signed"
        )


def _mend(differences: list[Difference], run: Run, tx: Transaction) -> str:
    for difference in differences:
        for change in difference.changes(difference.stored, difference.expected):
            difference.table.write(tx, change)
    run.record(Rebuilt(by=run.state.actor, rows=dict(Counter(difference.table.name for difference in differences))))
    return f"Rows that were rebuilt from the events: {len(differences):,}."
