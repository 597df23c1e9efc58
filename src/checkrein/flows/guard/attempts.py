"""Finds the earlier attempts at a guarded call whose outcome is unknown, in whichever run they were made.

A session's own history is not enough: an MCP client reconnects, and a function with no `session` gets a new run each
time that it is guarded. So a call that cannot be repeated leaves a row in `requests` with its intent, which its result
removes. The row only points to the attempt. How that ended is read from the signed events.
"""

from collections.abc import Container
from functools import partial
from typing import Any, Self

from checkrein.core.values import canonical
from checkrein.flows.guard.flow import GUARD, history_of
from checkrein.journal import queries
from checkrein.journal.queries import RequestVersion
from checkrein.journal.transaction import Transaction
from checkrein.kernel.run import Run
from checkrein.kernel.starts import request_key


class Attempts:
    """The earlier attempts at one call, and the row for a new one. A row's `given` is the call's key in its run."""

    def __init__(self, key: str, version: int, earlier: list[RequestVersion], unknown_outcome: bool) -> None:
        self._key, self._version, self._earlier = key, version, earlier
        self.unknown_outcome = unknown_outcome
        """Whether one of them may have taken effect."""

    @classmethod
    async def find(
        cls,
        run: Run,
        scope: object,
        call: dict[str, Any],
        under_way: Container[tuple[str, str]],
        *,
        presume_none: bool = False,
    ) -> Self:
        """`scope` names the sessions that count. `under_way` has the run and key of each call that is running here.

        `presume_none` saves a read. If there is a row after all, the commit of the intent has a write conflict.
        """
        kernel, history, tool, args = run.kernel, history_of(run.state), call["tool"], call["args"]
        key = request_key(kernel, GUARD, run.state.actor, canonical(["attempt", scope, tool, args]))
        rows = [] if presume_none else await kernel.query(queries.requests, key)
        earlier = [row for row in rows if (row.run, row.given) not in under_way]
        own = (one for one in history.unknown_like(tool, args) if one not in history.repeated)
        unknown = any((run.id, one) not in under_way for one in own)
        for row in earlier:
            if not unknown and row.run != run.id:
                attempt = (await Run.load(kernel, row.run)).state.proposal(row.given)
                unknown = attempt.result.outcome == "timeout" if attempt.result else attempt.intent is not None
        return cls(key, rows[0].version + 1 if rows else 1, earlier, unknown)

    @property
    def latest(self) -> list[str]:
        """The run and the key of the last of them, if any."""
        return [part for row in self._earlier[:1] for part in (row.run, row.given)]

    def begin(self, run: Run, proposal: str) -> None:
        """Of two processes that begin the same call at once, the second has a write conflict."""
        self._row = RequestVersion(self._version, proposal, "", run.id)
        run.with_next_commit.append(partial(queries.claim_requests, claims={self._key: self._row}))
        if self._version == 1:
            run.with_next_commit.append(partial(queries.require_no_request, key=self._key))

    def end(self, outcome: str, tx: Transaction) -> None:
        """A success also settles the earlier attempts, since a person who knew of them allowed it."""
        if outcome != "timeout":
            queries.release_requests(tx, self._key, [self._row, *(self._earlier if outcome == "ok" else ())])
