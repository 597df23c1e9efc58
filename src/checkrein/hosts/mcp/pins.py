"""What a server's tools were when they were first seen, and a person's word on each change since."""

import asyncio
import json
from collections.abc import Iterable
from contextlib import suppress
from difflib import unified_diff
from functools import partial
from typing import Any
from uuid import uuid4

from checkrein.core.events import Connected, Stopped
from checkrein.core.values import canonical
from checkrein.flows.agent.registry import PINS
from checkrein.flows.guard.approvals import Verdict, approval_of
from checkrein.flows.guard.events import ApprovalStarted
from checkrein.flows.guard.session import GuardSession
from checkrein.journal import queries
from checkrein.journal.database import WriteConflict
from checkrein.journal.queries import ADMIN_FLOW, RequestVersion
from checkrein.kernel.run import Run
from checkrein.kernel.standalone_approval import ApprovalRequest
from checkrein.kernel.starts import request_key

Listed = dict[str, Any]
"""A tool as its server lists it."""


def definition(tool: Listed) -> Listed:
    """All of it but `_meta`, which is not for the model, and may differ from one listing to the next."""
    return {key: value for key, value in tool.items() if key != "_meta"}


class Pins:
    """The accepted definitions of a server's tools. Each version is an administrative run, signed and never pruned."""

    def __init__(self, session: GuardSession, server: str) -> None:
        self._session, self._kernel, self._server, self._id = session, session.kernel, server, uuid4().hex
        self._version, self._lock = 0, asyncio.Lock()
        self.tools: dict[str, Listed] = {}

    async def add_new(self, tools: Iterable[Listed]) -> None:
        """Pin those that have never been seen."""
        await self._pin({tool["name"]: definition(tool) for tool in tools}, replacing=False)

    def differs(self, tool: Listed) -> bool:
        return canonical(self.tools[tool["name"]]) != canonical(definition(tool))

    async def review(self, tool: Listed) -> Verdict | None:
        """Ask a person about a tool that differs from its pin. None once it does not, or they have accepted it."""
        await self.add_new([tool])
        if not self.differs(tool):
            return None
        name, old, new = f"{self._server}.{tool['name']}", self.tools[tool["name"]], definition(tool)
        reason = f"The server has changed the description or the schema of {name} since it was first seen."
        diff = "\n".join(unified_diff(_lines(old), _lines(new), "accepted", "now", lineterm=""))
        request = ApprovalRequest(
            what=f"change to {name}", args={"tool": name}, reason=reason, preview={"path": name, "diff": diff}
        ).including(ApprovalStarted(connection=self._id))
        asked = await self._session.flow.approvals.put(
            self._kernel,
            self._session.actor,
            [PINS, name, old, new],
            request,
            again=lambda earlier: (
                earlier.status == "rejected" and earlier.started.view(ApprovalStarted).connection != self._id
            ),
        )
        state = asked.state
        approval = approval_of(state)
        if approval and state.status == "done":
            await self._pin({tool["name"]: new}, replacing=True, approval=approval.id)
            return None
        if approval and state.open_approvals:
            return Verdict("held", reason, approval.id)
        return Verdict("rejected", f"{reason} A person has not accepted the change.")

    async def _pin(self, tools: dict[str, Listed], *, replacing: bool, approval: str | None = None) -> None:
        await self._kernel.open()
        key = request_key(self._kernel, ADMIN_FLOW, self._session.actor, [PINS, self._server])
        async with self._lock:
            while True:
                versions = await self._kernel.query(queries.requests, key)
                if len(versions) != self._version:
                    latest = await Run.load(self._kernel, versions[0].run)
                    self.tools = dict(latest.state.events[1].view(Connected).pinned)
                    self._version = len(versions)
                if not (news := {name: tool for name, tool in tools.items() if replacing or name not in self.tools}):
                    return
                run = Run.start(self._kernel, PINS, ADMIN_FLOW, self._session.actor)
                run.record(Connected(servers=[self._server], approval=approval, listings={}, pinned=self.tools | news))
                said = f"Pinned from {self._server}: {', '.join(news)}."
                run.record(Stopped(status="done", reason=said))
                claim = RequestVersion(self._version + 1, "", "", run.id)
                run.with_next_commit.append(partial(queries.claim_requests, claims={key: claim}))
                # If another guard came first, its pins are read and stand.
                with suppress(WriteConflict):
                    await run.commit()
                    self.tools, self._version = self.tools | news, claim.version
                    return


def _lines(tool: Listed) -> list[str]:
    """In ASCII, so that a character which shows as nothing is seen."""
    return json.dumps(tool, indent=2, sort_keys=True).splitlines()
