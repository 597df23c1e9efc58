"""Makes calls for an outside agent, of tools whose contracts the harness knows: functions and MCP servers' tools."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from checkrein.config.tools import Context, ToolError
from checkrein.core.events import Acted
from checkrein.core.values import dumps
from checkrein.flows.guard.approvals import NO_HOST, Host, Verdict
from checkrein.flows.guard.flow import GuardFlow
from checkrein.flows.guard.session import GuardSession
from checkrein.journal import queries
from checkrein.policy import Target
from checkrein.tools.tool import TIMEOUT, Tool

POLL_SECONDS = 0.1


def target_of(flow: GuardFlow, tool: Tool) -> Target:
    """With the tool's schema, for the rules to be checked against."""
    target = flow.target(tool.name, tool.start)
    return replace(target, variables={**target.variables, "args": tool.contract.schema})


def format_no_result(name: str, outcome: Acted | Verdict) -> str:
    """What the model reads about a call that gave no value."""
    if not isinstance(outcome, Verdict):
        return f"{name} gave no result: {outcome.problem}"
    if outcome.outcome != "held":
        return f"{name} was not run: {outcome.reason}"
    return (
        f"{name} was not run: it waits for a person, as approval {outcome.approval}. {outcome.reason} "
        "Tell the user, and make the same call again once they have approved it."
    )


class ToolCaller:
    """Checks a call against its contract, has the session perform it, and waits a while if it is held for a person."""

    def __init__(self, session: GuardSession, *, defers_reads: bool = False) -> None:
        """With `defers_reads`, a read-only call's result is returned just before it is written."""
        self.session, self._defers_reads = session, defers_reads

    def deadline(self) -> float:
        """Until when a call that comes in now may wait for a person."""
        return asyncio.get_running_loop().time() + self.session.flow.config.approval_wait.total_seconds()

    async def answered(self, approval: str, deadline: float) -> bool:
        while (left := deadline - asyncio.get_running_loop().time()) > 0:
            await asyncio.sleep(min(left, POLL_SECONDS))
            if not await self.session.kernel.query(queries.is_open, approval):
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
        host: Host = NO_HOST,
    ) -> Acted | Verdict:
        """`effect` gets the arguments that were ruled on. `approval` is that of a call which this one carries on."""
        if isinstance(args := tool.read(dumps(written), self.session.kernel.secrets), str):
            return await self.refuse(tool.name, written, args)
        perform = partial(
            self.session.perform,
            {
                "tool": tool.name,
                "args": args,
                "start": tool.start,
                **({"confirm": True} if tool.options.confirm else {}),
            },
            lambda context: effect(context, args),
            repeatable=tool.repeatable,
            timeout=tool.options.timeout or TIMEOUT,
            used_approval=approval,
            defer=self._defers_reads and tool.options.read_only,
            host=host._replace(preview=tool.preview),
        )
        while isinstance(end := await perform(), Verdict):
            if not (end.outcome == "held" and end.approval and await self.answered(end.approval, deadline)):
                break
        return end
