"""Signs a browser in with a token or a one-use link, and signs it out."""

from datetime import timedelta
from typing import Annotated
from urllib.parse import unquote

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from checkrein.console import pages
from checkrein.console.access import cookie_name, kernel_of, root_of
from checkrein.console.errors import NEXT
from checkrein.kernel import tokens

ATTEMPTS, WITHIN = 10, timedelta(minutes=1)
"""How many failures one address may have."""

router = APIRouter(include_in_schema=False)


@router.get("/sign-in")
async def form(request: Request, code: str | None = None) -> Response:
    if code is None:
        return pages.sign_in_page(request, None)
    problem = "That link has been used or has expired. checkrein token link NAME prints another."
    # A token in an address would stay in the browser's history and in a proxy's log.
    return await _attempt(request, "" if code.strip().startswith(tokens.PREFIX) else code, problem)


@router.post("/sign-in")
async def sign_in(request: Request, token: Annotated[str, Form()] = "") -> Response:
    return await _attempt(request, token, "That token is not known, or has been revoked.")


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    if session := request.cookies.get(await cookie_name(request)):
        await tokens.sign_out(kernel_of(request), session)
    response = RedirectResponse(f"{root_of(request)}/sign-in", 303)
    response.delete_cookie(await cookie_name(request), f"{root_of(request)}/")
    return response


async def _attempt(request: Request, secret: str, problem: str) -> Response:
    kernel, address = kernel_of(request), request.client.host if request.client else ""
    failures: list[tuple[str, str]] = request.app.state.failed_sign_ins
    since = kernel.clock.stamp(-WITHIN)
    failures[:] = [(who, at) for who, at in failures if at > since]
    if sum(who == address for who, _ in failures) >= ATTEMPTS:
        refusal = _refuse(request, 429, "Too many attempts. Wait a minute, then try again.")
        refusal.headers["Retry-After"] = str(WITHIN.seconds)
        return refusal
    # It counts as a failure from the start, so that attempts made side by side cannot pass the limit.
    failures.append(attempt := (address, kernel.clock.stamp()))
    if (session := await tokens.sign_in(kernel, secret.strip())) is None:
        return _refuse(request, 401, problem)
    if attempt in failures:
        failures.remove(attempt)
    root = f"{root_of(request)}/"
    # With no slash of either kind at its start, it cannot name another site.
    response = RedirectResponse(root + unquote(request.cookies.get(NEXT, "")).lstrip("/\\"), 303)
    response.delete_cookie(NEXT, root)
    response.set_cookie(
        await cookie_name(request),
        session,
        int(tokens.LIFETIMES["session"].total_seconds()),
        path=root,
        secure=request.url.scheme == "https",
        httponly=True,
        # Strict would sign out whoever follows a link from a chat message.
        samesite="lax",
    )
    return response


def _refuse(request: Request, status: int, problem: str) -> Response:
    response: Response = pages.sign_in_page(request, problem)
    response.status_code = status
    return response
