"""Calls that the harness makes for an outside agent, of tools whose contracts it knows."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from checkrein.config.tools import Context, ToolError
from checkrein.core.errors import StoreError
from checkrein.core.events import Acted
from checkrein.core.values import canonical, dumps
from checkrein.flows.guard.flow import GuardFlow, call_of
from checkrein.flows.guard.session import GuardSession, Verdict
from checkrein.journal import queries
from checkrein.journal.database import WriteConflict
from checkrein.policy import Target
from checkrein.tools.tool import TIMEOUT, Tool

POLL_SECONDS = 0.1
SETTLE_SECONDS = 0.05
"""A result that is deferred shares the next call's write to disk, or else has its own after this long."""
_AGAIN = "The same call was cut short earlier, and may have taken effect."


def target_of(flow: GuardFlow, tool: Tool) -> Target:
    """With the tool's schema, for the rules to be checked against."""
    target = flow.target(tool.name, tool.start)
    return replace(target, variables={**target.variables, "args": tool.contract.schema})


def told(name: str, outcome: Acted | Verdict) -> str:
    """What the model reads about a call that gave no value."""
    if not isinstance(outcome, Verdict):
        return f"{name} gave no result: {outcome.problem}"
    if outcome.outcome != "held":
        return f"{name} was not run: {outcome.reason}"
    return (
        f"{name} was not run: it waits for a person, as approval {outcome.approval}. {outcome.reason} "
        "Tell the user, and make the same call again once they have approved it."
    )


class Caller:
    """Its calls may overlap, on one event loop."""

    def __init__(self, session: GuardSession, *, defers: bool = False) -> None:
        """With `defers`, a read-only call's result is returned just before it is written. Call `settle` at the end."""
        self.session, self._defers = session, defers
        self._results: list[Acted] = []
        self._cut_short: set[str] = set()

    def deadline(self) -> float:
        """Until when a call that comes in now may wait for a person."""
        return asyncio.get_running_loop().time() + self.session.flow.config.approval_wait.total_seconds()

    async def answered(self, approval: str, deadline: float) -> bool:
        while (left := deadline - asyncio.get_running_loop().time()) > 0:
            await asyncio.sleep(min(left, POLL_SECONDS))
            if not queries.is_open(self.session.kernel.journal.database, approval):
                return True
        return False

    async def refuse(self, name: str, args: Any, why: str) -> Verdict:
        """Record a call that no ruling could let through."""
        name, args, why = self.session.kernel.secrets.scrub([name, args, why])

        async def in_watch_only(_context: Context) -> None:
            raise ToolError(why)

        await self.session.perform({"tool": name, "args": args, "concern": ["reject", why]}, in_watch_only)
        return Verdict("rejected", why)

    async def call(
        self,
        tool: Tool,
        written: dict[str, Any],
        effect: Callable[[Context, dict[str, Any]], Awaitable[Any]],
        deadline: float,
        approval: str | None = None,
    ) -> Acted | Verdict:
        """`effect` gets the arguments that were ruled on. `approval` is that of a call which this one carries on."""
        if isinstance(args := tool.read(dumps(written), self.session.kernel.secrets), str):
            return await self.refuse(tool.name, written, args)
        call, same = call_of(tool, args), "" if tool.repeatable else canonical([tool.name, args])
        if same in self._cut_short:
            call["concern"] = ["human_review", _AGAIN]

        async def attempt(context: Context) -> Any:
            try:
                return await effect(context, args)
            except (TimeoutError, asyncio.CancelledError):
                self._cut_short.update([same] if same else [])
                raise

        perform = partial(self.session.perform, call, attempt, timeout=tool.options.timeout or TIMEOUT)
        later = self._defers and tool.options.read_only
        while isinstance(end := await perform(approval=approval, commit=not later), Verdict):
            if not (end.outcome == "held" and end.approval and await self.answered(end.approval, deadline)):
                return end
        if end.outcome == "ok":
            self._cut_short.discard(same)
        if not self._results:
            asyncio.get_running_loop().call_later(SETTLE_SECONDS, self._settle_quietly)
        self._results.append(end)
        return end.copy()

    def settle(self) -> None:
        """Write the results that are still in memory, and let go of them: a session can last for days."""
        results, self._results = self._results, []
        if results and self._defers:
            self.session.run.commit()
        for result in results:
            result.content.pop("value", None)

    def _settle_quietly(self) -> None:
        # They stay pending, and the next call meets the same fault before it runs.
        with suppress(StoreError, WriteConflict):
            self.settle()
