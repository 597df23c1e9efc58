"""The verbs that read the journal."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import Any

from checkrein.audit import audit_records, caps, records, report, scripts
from checkrein.audit.approvals import detail
from checkrein.audit.caps import Cap
from checkrein.audit.prompts import SentPrompt, read_prompts
from checkrein.audit.record_types import AuditRecord, ScriptLine
from checkrein.audit.report import Report
from checkrein.core.actors import Actor
from checkrein.core.results import Approval, ApprovalDetail, Result
from checkrein.flows.guard import standing
from checkrein.flows.guard.standing import StandingApproval
from checkrein.harness.base import HarnessBase
from checkrein.journal.queries import RunFilter
from checkrein.kernel.threads import blocking


class ReadMethods(HarnessBase):
    """The part of `Harness` that reads the journal."""

    async def result(self, run: str, *, actor: Actor | None = None, wait: bool = False) -> Result:
        """A run's current result. With `wait`, it first waits until the run is no longer `running`."""
        kernel = self._kernel
        state = await kernel.read(lambda: kernel.journal.fold(next(records.rows_of(kernel, actor, run))))
        return await records.load_result(self._kernel, await self._dispatch.follow(state) if wait else state)

    async def runs(
        self,
        *,
        actor: Actor | None = None,
        name: str | None = None,
        status: str | None = None,
        requester: str | None = None,
        tenant: str | None = None,
        parent: str | None = None,
        top_level: bool = False,
        search: str | None = None,
        last: int | None = None,
        before: str | None = None,
        since: date | None = None,
        on_damaged: records.OnDamaged = None,
    ) -> list[Result]:
        """List runs, oldest first. To page back, pass a count as `last` and the oldest id so far as `before`.

        `search` is an id, a flow, a person, a rule, a request's id or words of a person's reason, or else words in a
        recent run's goal, input or reason.
        `since` keeps the runs in which something has happened from that day or time on, in UTC unless it has a zone.
        A run that cannot be read raises StoreError, unless you pass `on_damaged`, which is called with its id.
        """
        await self._sweep()
        among = RunFilter(tenant, name, status, requester, parent, top_level, since=_stamp(since) if since else None)
        return await asyncio.to_thread(records.runs, self._kernel, actor, among, search, last, before, on_damaged)

    async def approvals(
        self,
        *,
        actor: Actor | None = None,
        first: int | None = None,
        after: str | None = None,
        on_damaged: records.OnDamaged = None,
    ) -> list[Approval]:
        """List pending approvals, oldest first. To page, pass a count as `first` and the last id so far as `after`.

        A run that cannot be read raises StoreError, unless you pass `on_damaged`, which is called with its id.
        """
        await self._sweep()
        return await asyncio.to_thread(records.approvals, self._kernel, actor, first, after, on_damaged)

    async def standing_approvals(self, *, actor: Actor | None = None) -> list[StandingApproval]:
        """The approvals given with `always` that are still in force, oldest first. `reject` withdraws one."""
        return await asyncio.to_thread(lambda: list(standing.listed(self._kernel, records.tenant_of(actor))))

    async def approval(self, approval: str, *, actor: Actor | None = None) -> ApprovalDetail:
        """A pending approval, with the schema that an edit must match. If it is closed, NotAllowed says who
        answered."""
        return await detail(self._kernel, self._project.flow_of, approval, actor)

    async def show(self, run: str, *, actor: Actor | None = None) -> AuditRecord:
        """A run's audit record: its result, and every event with its content."""
        await self._sweep()
        return await asyncio.to_thread(
            lambda: audit_records.record(self._kernel, *records.rows_of(self._kernel, actor, run))
        )

    async def script(self, run: str, *, actor: Actor | None = None) -> list[ScriptLine]:
        """What the models said in a run, as lines for the scripted model."""
        return await asyncio.to_thread(scripts.script, self._kernel, actor, run)

    async def prompts(self, run: str, *, actor: Actor | None = None) -> list[SentPrompt]:
        """What each model call of a run, and of the runs below it, was sent."""
        return await asyncio.to_thread(read_prompts, self._kernel, actor, run)

    async def receipts(self, run: str | None = None, *, actor: Actor | None = None) -> list[dict[str, Any]]:
        """The signed receipts of one run or of all: who did what and when, without requests, answers or results."""
        return await asyncio.to_thread(lambda: list(records.receipts(self._kernel, actor, run)))

    async def costs(
        self, *, actor: Actor | None = None, by: Sequence[str] = ("flow", "model"), since: date | None = None
    ) -> list[records.Cost]:
        """Spend, grouped by any of `project`, `day`, `flow`, `tenant`, `model`, `cycle`, `task` and `role`."""
        await self._sweep()
        groups, day = [by] if isinstance(by, str) else by, str(since)[:10] if since else None
        return await asyncio.to_thread(records.costs, self._kernel, actor, groups, day)

    async def caps(self, *, actor: Actor | None = None) -> list[Cap]:
        """What is spent and reserved against each daily and monthly cap. A tenant sees only its own."""
        await self._sweep()
        return await asyncio.to_thread(caps.caps, self._kernel, actor)

    async def report(self, *, actor: Actor | None = None) -> Report:
        """What each rule and gate has blocked, how often the model was overridden, and what never fires."""
        return await asyncio.to_thread(report.report, self._kernel, actor)

    result_sync = blocking(result)
    runs_sync = blocking(runs)
    approvals_sync = blocking(approvals)
    standing_approvals_sync = blocking(standing_approvals)
    approval_sync = blocking(approval)
    show_sync = blocking(show)
    script_sync = blocking(script)
    prompts_sync = blocking(prompts)
    receipts_sync = blocking(receipts)
    costs_sync = blocking(costs)
    caps_sync = blocking(caps)
    report_sync = blocking(report)


def _stamp(since: date) -> str:
    if isinstance(since, datetime) and since.tzinfo:
        since = since.astimezone(UTC)
    return since.isoformat()[:23].partition("+")[0]
