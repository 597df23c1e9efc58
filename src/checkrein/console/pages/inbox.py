"""The inbox: pages that show open approvals, and the forms that answer them."""

import asyncio
import json
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, HTTPException, Request, Response

from checkrein.audit.approvals import Screenshot, screenshots
from checkrein.audit.records import skip_if_damaged
from checkrein.console.access import Approver, Viewer, Visitor, kernel_of, read_database
from checkrein.console.pages.forms import Form
from checkrein.console.pages.rendering import redirect, render
from checkrein.core.errors import InputError, NotAllowed
from checkrein.core.events import Event
from checkrein.core.results import ApprovalDetail
from checkrein.core.state import ApprovalState
from checkrein.core.values import loads
from checkrein.harness import Harness
from checkrein.journal import queries
from checkrein.kernel import approvals

PAGE, MAX_FIELDS = 20, 50_000

router = APIRouter()


@router.get("/")
async def inbox(request: Request, visitor: Viewer, after: str = "", answered: str = "") -> Response:
    harness: Harness = request.app.state.harness
    damaged: list[str] = []
    listed = await harness.approvals(
        actor=visitor.actor, first=PAGE + 1, after=after or None, on_damaged=damaged.append
    )
    items = []
    for approval in listed[:PAGE]:
        # It may have been answered since it was listed.
        with suppress(NotAllowed), skip_if_damaged(approval.run, damaged.append):
            items.append(await harness.approval(approval.id, actor=visitor.actor))
    return render(
        request,
        visitor,
        "inbox.html",
        items=items,
        damaged=damaged,
        screenshots={item.id: await _screenshots(request, item) for item in items},
        after=after,
        more=listed[PAGE - 1].id if listed[PAGE:] else None,
        answered=await _own_answer(request, visitor, answered),
        off=list(await read_database(request, queries.switches)),
        teams=harness.config.teams,
        standing=await harness.standing_approvals(actor=visitor.actor),
    )


async def _screenshots(request: Request, item: ApprovalDetail) -> list[Screenshot] | None:
    return await asyncio.to_thread(screenshots, kernel_of(request), item)


async def _find(request: Request, visitor: Visitor, approval: str) -> ApprovalState:
    return (await approvals.find(kernel_of(request), approval, visitor.actor))[1]


async def _own_answer(request: Request, visitor: Visitor, approval: str) -> Event | None:
    """From the record, so that no link can make the page say what did not happen."""
    with suppress(InputError):
        given = (await _find(request, visitor, approval)).answers
        return next((one for one in reversed(given) if one.by.id == visitor.actor.id), None)
    return None


@router.get("/approvals/{id}")
async def approval_page(request: Request, visitor: Viewer, id: str) -> Response:
    return await _show(request, visitor, id)


@router.get("/approvals/{id}/screenshot.png")
async def screenshot(request: Request, visitor: Viewer, id: str) -> Response:
    if not (image := (await request.app.state.harness.approval(id, actor=visitor.actor)).screenshot):
        raise HTTPException(404, "This approval has no screenshot.")
    return Response(b64decode(image), media_type="image/png")


@router.get("/approvals/{id}/screenshots/{number}.png")
async def gate_screenshot(request: Request, visitor: Viewer, id: str, number: int) -> Response:
    item = await request.app.state.harness.approval(id, actor=visitor.actor)
    if picture := dict(enumerate(await _screenshots(request, item) or (), 1)).get(number):
        with suppress(OSError):
            return Response(await asyncio.to_thread(picture.path.read_bytes), media_type="image/png")
    raise HTTPException(404, "There is no such screenshot, or a later check has replaced it.")


@router.post("/approvals/{id}")
async def answer(request: Request, visitor: Approver, id: str) -> Response:
    harness: Harness = request.app.state.harness
    posted, actor = await _posted(request), visitor.actor
    said, reason = posted.get("answer"), posted.get("reason", "").strip()
    try:
        if said == "revise" and not reason:
            return await _show(
                request, visitor, id, 422, refusal="Give a reason, so that the planner knows what to change."
            )
        if said in ("reject", "revise"):
            if (await harness.reject(id, actor=actor, reason=reason, revise=said == "revise")).cause == "withdrawn":
                return redirect(request)
        elif said in ("approve", "happened", "always"):
            await harness.approve(
                id,
                actor=actor,
                reason=reason,
                happened=said == "happened",
                always=said == "always",
                version=_version_seen(posted),
            )
        else:
            raise HTTPException(422, "The answer must be approve, reject, revise or happened.")
    except NotAllowed as refusal:
        return await _show(request, visitor, id, 409, refusal=str(refusal), reason=reason)
    return await _after_answer(request, visitor, id, posted.get("after"))


@router.get("/approvals/{id}/edit")
async def edit_page(request: Request, visitor: Approver, id: str) -> Response:
    try:
        item = await request.app.state.harness.approval(id, actor=visitor.actor)
    except NotAllowed:
        return await _show(request, visitor, id)
    return await _show(request, visitor, id, form=_form(item, item.args))


@router.post("/approvals/{id}/edit")
async def edit(request: Request, visitor: Approver, id: str) -> Response:
    """Every post carries the whole draft, so adding a row or being refused loses nothing."""
    harness: Harness = request.app.state.harness
    posted = await _posted(request)
    reason, seen, form = posted.get("reason", "").strip(), _version_seen(posted), None
    try:
        item = await harness.approval(id, actor=visitor.actor)
        value = (form := _form(item, _draft(posted))).read(posted)
        if form.faulty:
            return await _show(request, visitor, id, 422, form=form, reason=reason, seen=seen)
        if posted.get("answer") != "approve":
            changed = _form(item, value)
            focus = changed.place_after(posted)
            return await _show(request, visitor, id, form=changed, reason=reason, seen=seen, focus=focus)
        await harness.approve(id, actor=visitor.actor, edit=value, reason=reason, version=seen)
    except NotAllowed as refusal:
        return await _show(request, visitor, id, 409, form=form, reason=reason, refusal=str(refusal))
    except InputError as error:
        if form is None:
            raise
        for problem in error.problems or [{"path": [], "message": str(error)}]:
            form.blame(problem["path"], problem["message"])
        return await _show(request, visitor, id, 422, form=form, reason=reason, seen=seen)
    return await _after_answer(request, visitor, id)


async def _after_answer(request: Request, visitor: Visitor, id: str, after: str | None = None) -> Response:
    """A late answer raises nothing, and must not look as if it had counted."""
    if (await _find(request, visitor, id)).status == "expired":
        return await _show(request, visitor, id, 409)
    return redirect(request, after=after, answered=id)


async def _show(request: Request, visitor: Visitor, id: str, status: int = 200, **more: Any) -> Response:
    harness: Harness = request.app.state.harness
    try:
        item = await harness.approval(id, actor=visitor.actor)
    except NotAllowed as closed:
        return render(request, visitor, "closed.html", status, why=str(closed), run=id.strip().partition("-")[0])
    values = {"form": None, "refusal": None, "reason": "", "seen": item.version, "focus": None} | more
    values["screenshots"] = {item.id: await _screenshots(request, item)}
    # In ASCII, a hidden field comes back byte for byte.
    draft = json.dumps(more["form"].value, separators=(",", ":")) if more.get("form") else None
    return render(
        request, visitor, "approval.html", status, item=item, draft=draft, teams=harness.config.teams, **values
    )


def _form(item: ApprovalDetail, value: Any) -> Form:
    if item.schema is None:
        raise InputError("This cannot be edited. Approve or reject it as it is.")
    return Form(item.schema, value, item.fixed)


async def _posted(request: Request) -> dict[str, str]:
    """Starlette's own reader stops at 1,000 fields, which a long plan can pass."""
    try:
        body = (await request.body()).decode()
        return dict(parse_qsl(body, keep_blank_values=True, errors="strict", max_num_fields=MAX_FIELDS))
    except ValueError:
        raise HTTPException(422, f"A form must be UTF-8, with at most {MAX_FIELDS:,} fields.") from None


def _version_seen(posted: Mapping[str, str]) -> int:
    if not (version := posted.get("version", "")).isdecimal() or len(version) > 9:
        raise HTTPException(422, "The form does not say which version you saw. Load the page again.")
    return int(version)


def _draft(posted: Mapping[str, str]) -> Any:
    with suppress(ValueError):
        if (draft := loads(posted.get("draft", ""))) is not None:
            return draft
    raise HTTPException(422, "The form came without its draft. Load the page again.")
