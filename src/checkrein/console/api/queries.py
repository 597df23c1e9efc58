"""The routes that read the journal, as far as the caller's tenant may."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from itertools import islice
from typing import Annotated, Any

from fastapi import Query, Request, Response

from checkrein.audit.caps import Cap
from checkrein.audit.prompts import SentPrompt
from checkrein.audit.record_types import AuditRecord, ScriptLine
from checkrein.audit.records import Cost, skip_if_damaged
from checkrein.audit.report import Report
from checkrein.console.access import Admin, Viewer, Visitor, read_database
from checkrein.console.api.routing import PAGE, After, AnyResult, AppHarness, Limit, ResultPage, page, reply, routes
from checkrein.core.results import Approval, ApprovalDetail, Availability
from checkrein.core.status import Status
from checkrein.flows.guard.standing import StandingApproval
from checkrein.journal import queries

router = routes("reading")
MAX_WAIT = 60
Json = dict[str, Any]
Read = Callable[[str], Awaitable[Sequence[object]]]


class ApprovalPage(ResultPage[Approval]):
    """A page of approvals."""


class RunPage(ResultPage[AnyResult]):
    """A page of runs."""


class ReceiptPage(ResultPage[Json]):
    """The receipts of a page of runs."""


class RecordPage(ResultPage[AuditRecord]):
    """A page of audit records."""


@router.get("/approvals", response_model=ApprovalPage)
async def approvals(who: Viewer, harness: AppHarness, limit: Limit = PAGE, after: After = None) -> Response:
    """What waits for a person, oldest first."""
    damaged: list[str] = []
    found = await harness.approvals(actor=who.actor, first=limit + 1, after=after, on_damaged=damaged.append)
    return page(found, limit, lambda last: last.id, damaged)


@router.get("/standing-approvals", response_model=list[StandingApproval])
async def standing_approvals(who: Viewer, harness: AppHarness) -> Response:
    """Those that are in force, oldest first. Rejecting one withdraws it."""
    return reply(await harness.standing_approvals(actor=who.actor))


@router.get("/approvals/{approval}", response_model=ApprovalDetail)
async def approval(approval: str, who: Viewer, harness: AppHarness) -> Response:
    """One that waits, with the schema of an edit. For one that is closed, a 403 says who answered it."""
    return reply(await harness.approval(approval, actor=who.actor))


@router.get("/runs", response_model=RunPage)
async def runs(
    who: Viewer,
    harness: AppHarness,
    name: str | None = None,
    status: Status | None = None,
    requester: str | None = None,
    tenant: str | None = None,
    parent: str | None = None,
    top_level: bool = False,
    search: str | None = None,
    limit: Limit = PAGE,
    after: After = None,
) -> Response:
    """Runs, newest first."""
    damaged: list[str] = []
    found = await harness.runs(
        actor=who.actor,
        name=name,
        status=status,
        requester=requester,
        tenant=tenant,
        parent=parent,
        top_level=top_level,
        search=search,
        last=limit + 1,
        before=after,
        on_damaged=damaged.append,
    )
    return page(found[::-1], limit, lambda last: last.run, damaged)


@router.get("/runs/{run}", response_model=AnyResult)
async def result(
    run: str,
    who: Viewer,
    harness: AppHarness,
    wait: Annotated[int, Query(ge=0, le=MAX_WAIT, description="Seconds to wait while it is `running`.")] = 0,
) -> Response:
    """A run as it stands."""
    with suppress(TimeoutError):
        async with asyncio.timeout(wait or None):
            return reply(await harness.result(run, actor=who.actor, wait=wait > 0))
    return reply(await harness.result(run, actor=who.actor))


@router.get("/runs/{run}/record", response_model=AuditRecord)
async def show(run: str, who: Viewer, harness: AppHarness) -> Response:
    """A run's audit record: its result, and every event with its content."""
    return reply(await harness.show(run, actor=who.actor))


@router.get("/runs/{run}/script", response_model=list[ScriptLine])
async def script(run: str, who: Viewer, harness: AppHarness) -> Response:
    """What the models said in a run, as lines for the scripted model."""
    return reply(await harness.script(run, actor=who.actor))


@router.get("/runs/{run}/prompts", response_model=list[SentPrompt])
async def prompts(run: str, who: Viewer, harness: AppHarness) -> Response:
    """What each model call of a run was sent."""
    return reply(await harness.prompts(run, actor=who.actor))


@router.get("/runs/{run}/receipts", response_model=list[Json])
async def run_receipts(run: str, who: Viewer, harness: AppHarness) -> Response:
    """The signed facts of one run, with no content."""
    return reply(await harness.receipts(run, actor=who.actor))


@router.get("/receipts", response_model=ReceiptPage)
async def receipts(
    request: Request, who: Viewer, harness: AppHarness, limit: Limit = PAGE, after: After = None
) -> Response:
    """The signed facts of `limit` runs, newest run first, with no content. Switches and tokens are among them."""
    return await _by_run(request, who, partial(harness.receipts, actor=who.actor), limit, after, admin=True)


@router.get("/audit/export", response_model=RecordPage)
async def audit_export(
    request: Request, who: Admin, harness: AppHarness, limit: Limit = PAGE, after: After = None
) -> Response:
    """Each run's audit record, newest first: what the command writes as files."""

    async def read(run: str) -> list[AuditRecord]:
        return [await harness.show(run, actor=who.actor)]

    return await _by_run(request, who, read, limit, after, admin=False)


async def _by_run(
    request: Request, who: Visitor, read: Read, limit: int, after: str | None, *, admin: bool
) -> Response:
    listed = partial(queries.run_ids, tenant=who.actor.tenant, admin=admin, before=after, newest_first=True)
    ids = await read_database(request, lambda database: list(islice(listed(database), limit + 1)))
    items: list[object] = []
    damaged: list[str] = []
    for run in ids[:limit]:
        with skip_if_damaged(run, damaged.append):
            items += await read(run)
    return reply({"items": items, "next": ids[limit - 1] if len(ids) > limit else None, "damaged": damaged})


@router.get("/available/{name}", response_model=Availability)
async def available(name: str, who: Viewer, harness: AppHarness) -> Response:
    """Whether a flow is on, has its key, and is within its budget and the caller's rate."""
    return reply(await harness.available(name, actor=who.actor))


@router.get("/costs", response_model=list[Cost])
async def costs(
    who: Viewer, harness: AppHarness, by: Annotated[list[str] | None, Query()] = None, since: date | None = None
) -> Response:
    """Spend, by flow and model, or `by` any of project, day, flow, tenant, model, cycle, task and role."""
    return reply(await harness.costs(actor=who.actor, by=by or ("flow", "model"), since=since))


@router.get("/caps", response_model=list[Cap])
async def caps(who: Viewer, harness: AppHarness) -> Response:
    """What is spent and reserved against each cap."""
    return reply(await harness.caps(actor=who.actor))


@router.get("/report", response_model=Report)
async def report(who: Viewer, harness: AppHarness) -> Response:
    """What each rule and gate has blocked, and what never fires."""
    return reply(await harness.report(actor=who.actor))


@router.get("/audit/key", response_model=dict[str, str])
async def audit_key(_: Viewer, harness: AppHarness) -> Response:
    """`public_key` has the keys, in PEM form, with which anyone can check receipts."""
    return reply({"public_key": await harness.audit_key()})
