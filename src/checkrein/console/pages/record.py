"""The page that shows what the rules and the gates have done, and whether the audit chain holds."""

from dataclasses import dataclass
from datetime import timedelta

from fastapi import APIRouter, HTTPException, Request, Response

from checkrein.audit.report import ENOUGH_APPROVALS
from checkrein.audit.verification import Verification
from checkrein.console.access import Approver, Viewer, Visitor, kernel_of
from checkrein.console.pages import background
from checkrein.console.pages.rendering import redirect, render
from checkrein.core.errors import CheckreinError, StoreError

FRESH_FOR = timedelta(hours=1)
"""How long a check that found nothing is shown as Verified."""
router = APIRouter()


@dataclass
class ChainCheck:
    """The latest verification. It is kept in memory: a verdict in the journal could be forged with the journal."""

    began: str
    under_way: bool = True
    found: Verification | None = None
    problem: str = "It stopped before the end."


@router.get("/record")
async def record_page(request: Request, visitor: Viewer) -> Response:
    state, report, problem, check = request.app.state, None, None, None
    # A check's counts and findings are about every tenant's runs.
    if visitor.actor.tenant is None:
        check = getattr(state, "chain_check", None) or await _begin(request, visitor)
    try:
        report = await state.harness.report(actor=visitor.actor)
    except StoreError as error:
        # The chain's state matters most when the journal is damaged.
        problem = kernel_of(request).secrets.scrub(str(error))
    is_old = check is not None and check.began < kernel_of(request).clock.stamp(-FRESH_FOR)
    return render(
        request,
        visitor,
        "record.html",
        report=report,
        problem=problem,
        check=check,
        is_old=is_old,
        enough=ENOUGH_APPROVALS,
    )


@router.post("/record/verify")
async def verify_chain(request: Request, visitor: Approver) -> Response:
    if visitor.actor.tenant is not None:
        raise HTTPException(403, "The journal is verified as a whole, so an actor with a tenant cannot do it.")
    if not ((latest := getattr(request.app.state, "chain_check", None)) and latest.under_way):
        await _begin(request, visitor)
    return redirect(request, "record")


async def _begin(request: Request, visitor: Visitor) -> ChainCheck:
    request.app.state.chain_check = check = ChainCheck(kernel_of(request).clock.stamp())
    await background.begin(request, _verify(request, visitor, check))
    return check


async def _verify(request: Request, visitor: Visitor, check: ChainCheck) -> None:
    try:
        check.found = await request.app.state.harness.audit_verify(actor=visitor.actor)
    except CheckreinError as error:
        check.problem = kernel_of(request).secrets.scrub(str(error))
    finally:
        check.under_way = False
