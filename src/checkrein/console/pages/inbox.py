"""The inbox: pages that show open approvals, and the forms that answer them."""

import asyncio
import json
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from fastapi import APIRouter, HTTPException, Request, Response

from checkrein.audit.approvals import Screenshot, screenshots
from checkrein.audit.records import skip_if_damaged
from checkrein.console.access import Approver, Viewer, Visitor, kernel_of, read_database
from checkrein.console.pages import edits
from checkrein.console.pages.flows import flow_names
from checkrein.console.pages.forms import Form
from checkrein.console.pages.offers import offers
from checkrein.console.pages.rendering import redirect, render
from checkrein.core.errors import InputError, NotAllowed
from checkrein.core.events import Approved, Rejected
from checkrein.core.results import ApprovalDetail
from checkrein.core.state import ApprovalState
from checkrein.core.values import loads
from checkrein.harness import Harness
from checkrein.journal import queries
from checkrein.kernel import approvals
from checkrein.kernel.approvals import RefusedByRules

PAGE, MAX_FIELDS = 20, 50_000
MAX_FILTERED = 500
"""How many approvals one filtered page looks through."""

router = APIRouter()


class Place(NamedTuple):
    """Where in the inbox a person is. It goes along in the address, so that they come back to it."""

    after: str
    name: str
    mine: str

    @classmethod
    def of(cls, request: Request) -> "Place":
        return cls(*(request.query_params.get(key, "") for key in cls._fields))


class Told(NamedTuple):
    """A person's own answer, with what it was about."""

    answer: Approved | Rejected
    tool: str
    args: Any
    requester: str


@router.get("/")
async def inbox(request: Request, visitor: Viewer) -> Response:
    harness: Harness = request.app.state.harness
    place, damaged = Place.of(request), list[str]()
    items, more = await _waiting(harness, visitor, place, damaged)
    return render(
        request,
        visitor,
        "inbox.html",
        items=items,
        damaged=damaged,
        screenshots={item.id: await _screenshots(request, item) for item in items},
        place=place._asdict(),
        more=more,
        names=flow_names(harness, place.name),
        off=list(await read_database(request, queries.switches)),
        teams=harness.config.teams,
        standing=await harness.standing_approvals(actor=visitor.actor),
    )


async def _waiting(
    harness: Harness, visitor: Visitor, place: Place, damaged: list[str]
) -> tuple[list[ApprovalDetail], str | None]:
    """One page of what passes the filters, and the approval after which the next page begins."""
    most = MAX_FILTERED if place.name or place.mine else PAGE
    listed = await harness.approvals(
        actor=visitor.actor, first=most + 1, after=place.after or None, on_damaged=damaged.append
    )
    items: list[ApprovalDetail] = []
    for looked_at, approval in enumerate(listed):
        if len(items) == PAGE or looked_at == most:
            return items, listed[looked_at - 1].id
        if place.name in ("", approval.name):
            # It may have been answered since it was listed.
            with suppress(NotAllowed), skip_if_damaged(approval.run, damaged.append):
                item = await harness.approval(approval.id, actor=visitor.actor)
                items += [item] if not place.mine or offers(item, visitor).approve else []
    return items, None


async def _screenshots(request: Request, item: ApprovalDetail) -> list[Screenshot] | None:
    return await asyncio.to_thread(screenshots, kernel_of(request), item)


async def _find(request: Request, visitor: Visitor, approval: str) -> ApprovalState:
    return (await approvals.find(kernel_of(request), approval, visitor.actor))[1]


async def _own_answer(request: Request, visitor: Visitor, id: str) -> Told | None:
    """From the record, so that no link can make the page say what did not happen."""
    run, held = await approvals.find(kernel_of(request), id, visitor.actor)
    if not held.answers or not held.answers[-1].by.is_same(visitor.actor):
        return None
    return Told(held.answers[-1], held.opened.tool, edits.at_version(held, held.version), run.state.actor.id)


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
    # Passed only when chosen: a subclass of `Harness` may override these verbs without them.
    manner: dict[str, Any] = {said: True} if said in ("revise", "happened", "always") else {}
    try:
        if said == "revise" and not reason:
            return await _show(
                request, visitor, id, 422, refusal="Give a reason, so that the planner knows what to change."
            )
        if said in ("reject", "revise"):
            if (await harness.reject(id, actor=actor, reason=reason, **manner)).cause == "withdrawn":
                return redirect(request)
        elif said in ("approve", "happened", "always"):
            await harness.approve(id, actor=actor, reason=reason, version=_version_seen(posted), **manner)
        else:
            raise HTTPException(422, "The answer must be approve, reject, revise or happened.")
    except NotAllowed as refusal:
        if not await _is_repeat(request, visitor, id, posted):
            return await _show(request, visitor, id, 409, refusal=str(refusal), reason=reason)
    return await _after_answer(request, visitor, id)


async def _is_repeat(request: Request, visitor: Visitor, id: str, posted: Mapping[str, str]) -> bool:
    """Whether the same person's same answer is on record, as after a double click."""
    if (told := await _own_answer(request, visitor, id)) is None:
        return False
    if isinstance(told.answer, Rejected):
        return posted["answer"] == ("revise" if told.answer.revise else "reject")
    same_version = posted.get("version") == str((await _find(request, visitor, id)).version)
    return same_version and posted["answer"] in (["happened"] if told.answer.happened else ["approve", "always"])


@router.get("/approvals/{id}/edit")
async def edit_page(request: Request, visitor: Approver, id: str) -> Response:
    try:
        item = await request.app.state.harness.approval(id, actor=visitor.actor)
    except NotAllowed:
        return await _show(request, visitor, id)
    return await _show(request, visitor, id, form=None if "edit" in item.refusals else _form(item, item.args))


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
        if seen != item.version:
            base = edits.at_version(await _find(request, visitor, id), seen)
            edits.mark_carried(
                form := _form(item, edits.merged(base, value, item.args)), base, item.args, item.edited_by
            )
            said = (
                f"{item.edited_by} edited this after you saw it, so nothing is approved. Their changes are marked below"
            )
            return await _show(request, visitor, id, 409, form=form, reason=reason, refusal=said)
        if posted.get("answer") != "approve":
            changed = _form(item, value)
            focus = changed.place_after(posted)
            return await _show(request, visitor, id, form=changed, reason=reason, seen=seen, focus=focus)
        await harness.approve(id, actor=visitor.actor, edit=value, reason=reason, version=seen)
    except RefusedByRules as refusal:
        assert form is not None
        conditions = [rule.when or "" for rule in harness.config.rules if rule.id in refusal.rules]
        edits.blame_changes(form, item.args, value, refusal.grounds, conditions)
        return await _show(request, visitor, id, 409, form=form, reason=reason, seen=seen)
    except NotAllowed as refusal:
        return await _show(request, visitor, id, 409, form=form, reason=reason, seen=seen, refusal=str(refusal))
    except InputError as error:
        if form is None:
            raise
        for problem in error.problems or [{"path": [], "message": str(error)}]:
            edits.blame_problem(form, item.args, value, problem["path"], problem["message"])
        return await _show(request, visitor, id, 422, form=form, reason=reason, seen=seen)
    return await _after_answer(request, visitor, id)


async def _after_answer(request: Request, visitor: Visitor, id: str) -> Response:
    """It leads to the approval's own page, where a second click cannot reach another approval."""
    if (await _find(request, visitor, id)).status == "expired":
        # A late answer raises nothing, and must not look as if it had counted.
        return await _show(request, visitor, id, 409)
    return redirect(request, f"approvals/{id}", **Place.of(request)._asdict())


async def _show(request: Request, visitor: Visitor, id: str, status: int = 200, **more: Any) -> Response:
    harness: Harness = request.app.state.harness
    id = id.strip().lower()
    values: dict[str, Any] = {"told": await _own_answer(request, visitor, id), "place": Place.of(request)._asdict()}
    try:
        item = await harness.approval(id, actor=visitor.actor)
    except NotAllowed as closed:
        return render(request, visitor, "closed.html", status, why=str(closed), id=id, **values)
    focus = next((field.name for field in more["form"].faulty), None) if more.get("form") else None
    values |= {"form": None, "refusal": None, "reason": "", "seen": item.version, "focus": focus} | more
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
