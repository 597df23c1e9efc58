"""The pages that list runs and show one, and the forms that cancel, resume and undo it."""

import asyncio
from contextlib import suppress
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Query, Request, Response

from checkrein.audit.record_types import AuditRecord
from checkrein.audit.search import MAX_SEARCH_LENGTH, NEWEST, summary
from checkrein.console.access import Requester, Viewer, Visitor, kernel_of, require_own
from checkrein.console.pages import background, formatting, timeline
from checkrein.console.pages.conversation import conversation
from checkrein.console.pages.delivery import delivered_diff
from checkrein.console.pages.flows import flow_names
from checkrein.console.pages.rendering import redirect, render
from checkrein.core.attachments import PDF
from checkrein.core.errors import CheckreinError, InputError, NotAllowed
from checkrein.core.state import State
from checkrein.core.status import RESUMABLE, STATUSES
from checkrein.harness import Harness, project_of
from checkrein.kernel.run import Run
from checkrein.kernel.starts import ended_by_outage
from checkrein.kernel.undo import outstanding
from checkrein.kernel.user_actions import cannot_undo

PAGE = 50
_CAN_RESUME = ("interrupted", "off", "limit")
"""The worker takes up a run that waited, as soon as it is answered."""
_CAN_CANCEL = (*RESUMABLE, "interrupted", "needs_info", "suggested")
router = APIRouter()


@router.get("/runs")
async def runs_page(
    request: Request, visitor: Viewer, q: str = "", name: str = "", status: str = "", before: str = ""
) -> Response:
    harness: Harness = request.app.state.harness
    asked, problem, found = {"q": q.strip(), "name": name, "status": status}, None, []
    damaged: list[str] = []
    try:
        found = await harness.runs(
            actor=visitor.actor,
            name=name or None,
            status=status or None,
            search=q,
            # A child is shown inside its parent, unless it is what was asked for.
            top_level=not (asked["q"] or name),
            last=PAGE + 1,
            before=before or None,
            on_damaged=damaged.append,
        )
    except InputError as error:
        problem = str(error)
    runs = found[::-1][:PAGE]
    return render(
        request,
        visitor,
        "runs.html",
        422 if problem else 200,
        runs=runs,
        damaged=damaged,
        summaries=await asyncio.to_thread(lambda: {run.run: summary(kernel_of(request), run.run) for run in runs}),
        older=runs[-1].run if len(found) > PAGE else None,
        asked=asked,
        paged=bool(before),
        problem=problem,
        names=flow_names(harness, name),
        statuses=sorted(STATUSES),
        longest=MAX_SEARCH_LENGTH,
        newest=NEWEST,
    )


@router.get("/runs/{run}")
async def run_page(request: Request, visitor: Viewer, run: str, start: Annotated[int, Query(ge=1)] = 1) -> Response:
    return await _show(request, visitor, run, start=start)


@router.get("/runs/{run}/attachments/{id}")
async def attachment(request: Request, visitor: Viewer, run: str, id: str) -> Response:
    """A PDF can hold scripts, so it is only ever downloaded."""
    state = (await Run.load(kernel_of(request), run, visitor.actor)).state
    named = [one for event in state.events for one in event.attachments if one["id"] == id]
    if not named:
        raise HTTPException(404, "This run has no such file, or its content was pruned.")
    [file] = state.attachments(named[:1])
    name = quote(file.name if file.name.lower().endswith(".pdf") else f"{file.name}.pdf", safe="")
    saved = {"Content-Disposition": f"attachment; filename*=UTF-8''{name}"} if file.media_type == PDF else {}
    return Response(file.data, media_type=file.media_type, headers=saved)


@router.post("/runs/{run}/cancel")
async def cancel_run(request: Request, visitor: Requester, run: str) -> Response:
    harness = await _allowed(request, visitor, run)
    try:
        await harness.cancel(run, actor=visitor.actor, deps=request.app.state.deps)
    except NotAllowed as error:
        return await _show(request, visitor, run, problem=f"It was not cancelled: {error}.")
    return redirect(request, f"runs/{run}")


@router.post("/runs/{run}/resume")
async def resume_run(request: Request, visitor: Requester, run: str) -> Response:
    harness = await _allowed(request, visitor, run)
    await background.begin(request, harness.resume(run, actor=visitor.actor, deps=request.app.state.deps))
    if (result := await harness.result(run, actor=visitor.actor)).status in ("off", "limit"):
        return await _show(request, visitor, run, problem=f"It cannot go on yet. {result.reason}")
    return redirect(request, f"runs/{run}")


@router.post("/runs/{run}/undo")
async def undo_run(request: Request, visitor: Requester, run: str) -> Response:
    harness = await _allowed(request, visitor, run)
    try:
        result = await harness.undo(run, actor=visitor.actor, deps=request.app.state.deps)
    except InputError as error:
        return await _show(request, visitor, run, problem=f"It was not undone: {error}.")
    if result.status not in ("undone", "waiting"):
        return await _show(request, visitor, run, problem=result.reason)
    return redirect(request, f"runs/{run}")


async def _allowed(request: Request, visitor: Visitor, run: str) -> Harness:
    harness: Harness = request.app.state.harness
    await require_own(harness, visitor, run)
    return harness


async def _show(request: Request, visitor: Visitor, run: str, start: int = 1, problem: str | None = None) -> Response:
    record = await request.app.state.harness.show(run, actor=visitor.actor)
    may_act = False
    with suppress(NotAllowed):
        await _allowed(request, visitor, run)
        may_act = visitor.may("requester")

    actions = await _actions(request, visitor, record) if may_act else set()
    calls, standing = await _effects(request, record)

    def page() -> Response:
        kernel = kernel_of(request)
        is_chat = State(record["run"], [kernel.journal.event(record["run"], 1)]).is_chat
        chat = conversation(kernel, record) if is_chat else None
        return render(
            request,
            visitor,
            "run.html",
            409 if problem else 200,
            run=record,
            timeline=timeline.timeline(kernel, record, start),
            actions=actions,
            calls=calls,
            is_chat=is_chat,
            chat=chat,
            is_live=record["status"] in ("running", "waiting") or bool(chat and chat.can_go_on),
            standing=standing,
            diff=delivered_diff(record),
            start=start,
            problem=problem,
            shown=timeline.shown,
            span=timeline.span,
            between=timeline.between,
        )

    return await asyncio.to_thread(page)


async def _effects(request: Request, record: AuditRecord) -> tuple[dict[str, str], list[str]]:
    """The run's calls that took effect, by key, and those that still stand. Only a cancel or an undo needs them."""
    undone = any(event["kind"] == "undoing" for event in record["events"])
    if record["verified"] and not record["pruned"] and (undone or record["status"] in (*_CAN_CANCEL, "cancelled")):
        # Its flow may no longer be configured.
        with suppress(CheckreinError):
            run = await Run.load(kernel_of(request), record["run"])
            flow = project_of(request.app.state.harness).flow_of(run.state)
            await flow.load_related(run, for_undo=True)
            calls = {one.key: formatting.call(one.tool, one.args) for one in flow.reversals(run.state)}
            return calls, [calls[one.key] for one in outstanding(flow, run.state)]
    return {}, []


async def _actions(request: Request, visitor: Visitor, record: AuditRecord) -> set[str]:
    """Only what would work. A child is acted on through the run at the top."""
    if not record["verified"] or record["pruned"] or record.get("parent"):
        return set()
    status = record["status"]
    actions = {action for action, statuses in (("cancel", _CAN_CANCEL), ("resume", _CAN_RESUME)) if status in statuses}
    if "account" in record:
        return actions | ({"undo"} if record["account"]["files"] and status != "undone" else set())
    # It has not ended, or its flow is no longer configured.
    with suppress(CheckreinError):
        run = await Run.load(kernel_of(request), record["run"])
        if await cannot_undo(run, project_of(request.app.state.harness).flow_of(run.state), visitor.actor) is None:
            actions.add("undo")
        if record["flow"] == "agent" and ended_by_outage(run.state):
            actions.add("resume")
    return actions
