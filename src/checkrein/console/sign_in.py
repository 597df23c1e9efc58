"""Signs a browser in with a token, a one-use link or the identity provider, and signs it out."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import APIRouter, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from checkrein.console import oidc, pages
from checkrein.console.access import cookie_name, kernel_of, root_of
from checkrein.console.errors import LOG, NEXT
from checkrein.core.errors import NotAllowed
from checkrein.kernel import provider_sessions, tokens

ATTEMPTS, WITHIN = 10, timedelta(minutes=1)
"""How many failures one address may have."""
AT_PROVIDER = timedelta(minutes=15)
"""How long a person may take on the provider's pages."""
_CALLBACK = "/sign-in/callback"

router = APIRouter(include_in_schema=False)
provider_router = APIRouter(include_in_schema=False)
"""The routes that `[sign_in]` adds."""


@router.get("/sign-in")
async def form(request: Request, code: str | None = None) -> Response:
    if code is None:
        return pages.sign_in_page(request, None)
    problem = "That link has been used or has expired. checkrein token link NAME prints another."
    # A token in an address would stay in the browser's history and in a proxy's log.
    return await _with_secret(request, "" if code.strip().startswith(tokens.PREFIX) else code, problem)


@router.post("/sign-in")
async def sign_in(request: Request, token: Annotated[str, Form()] = "") -> Response:
    return await _with_secret(request, token, "That token is not known, or has been revoked.")


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    if session := request.cookies.get(await cookie_name(request)):
        end = provider_sessions.end if session.startswith(provider_sessions.PREFIX) else tokens.sign_out
        await end(kernel_of(request), session)
    response = RedirectResponse(f"{root_of(request)}/sign-in", 303)
    response.delete_cookie(await cookie_name(request), f"{root_of(request)}/")
    return response


@provider_router.get("/sign-in/provider")
async def to_provider(request: Request) -> Response:
    try:
        address, attempt = await request.app.state.provider.begin(_callback(request))
    except oidc.ProviderError as error:
        return pages.sign_in_page(request, _report(request, error), 503)
    response = RedirectResponse(address, 303)
    name = await _attempt_cookie(request, attempt.state)
    _set_cookie(request, response, name, f"{attempt.nonce}.{attempt.code_verifier}", AT_PROVIDER, _CALLBACK)
    return response


@provider_router.get(_CALLBACK)
async def from_provider(request: Request, state: str = "", code: str = "", error: str = "") -> Response:
    provider: oidc.Provider = request.app.state.provider
    cookie = await _attempt_cookie(request, state)
    nonce, _, verifier = request.cookies.get(cookie, "").partition(".")
    if not (state.isalnum() and nonce and verifier):
        return pages.sign_in_page(request, "That sign-in has expired, or began in another browser. Start again.", 401)

    async def open_session() -> str:
        if error or not code:
            LOG.warning("the identity provider refused a sign-in: %.200r", error)
            raise HTTPException(401, "Your provider did not sign you in.")
        try:
            claims = await provider.claims(_callback(request), code, oidc.Attempt(state, nonce, verifier))
            actor, role = oidc.identify(provider.settings, claims)
        except oidc.ProviderError as failure:
            raise HTTPException(503, _report(request, failure)) from None
        except NotAllowed as refusal:
            raise HTTPException(403, str(refusal)) from None
        return await provider_sessions.start(kernel_of(request), provider.settings, actor, role)

    response = await _attempt(request, open_session, provider.settings.session)
    response.delete_cookie(cookie, root_of(request) + _CALLBACK)
    return response


async def _with_secret(request: Request, secret: str, problem: str) -> Response:
    async def open_session() -> str:
        if (session := await tokens.sign_in(kernel_of(request), secret.strip())) is None:
            raise HTTPException(401, problem)
        return session

    return await _attempt(request, open_session, tokens.LIFETIMES["session"])


async def _attempt(request: Request, open_session: Callable[[], Awaitable[str]], lifetime: timedelta) -> Response:
    """Leads to the page that was asked for, or shows the form again with the refusal that `open_session` raised."""
    kernel, address = kernel_of(request), request.client.host if request.client else ""
    failures: list[tuple[str, str]] = request.app.state.failed_sign_ins
    since = kernel.clock.stamp(-WITHIN)
    failures[:] = [(who, at) for who, at in failures if at > since]
    if sum(who == address for who, _ in failures) >= ATTEMPTS:
        page = pages.sign_in_page(request, "Too many attempts. Wait a minute, then try again.", 429)
        page.headers["Retry-After"] = str(WITHIN.seconds)
        return page
    # It counts as a failure from the start, so that attempts made side by side cannot pass the limit.
    failures.append(attempt := (address, kernel.clock.stamp()))
    try:
        session = await open_session()
    except HTTPException as refusal:
        return pages.sign_in_page(request, refusal.detail, refusal.status_code)
    if attempt in failures:
        failures.remove(attempt)
    root = f"{root_of(request)}/"
    # With no slash of either kind at its start, it cannot name another site.
    response = RedirectResponse(root + unquote(request.cookies.get(NEXT, "")).lstrip("/\\"), 303)
    response.delete_cookie(NEXT, root)
    _set_cookie(request, response, await cookie_name(request), session, lifetime)
    return response


def _set_cookie(
    request: Request, response: Response, name: str, value: str, lifetime: timedelta, path: str = "/"
) -> None:
    response.set_cookie(
        name,
        value,
        int(lifetime.total_seconds()),
        path=root_of(request) + path,
        secure=request.url.scheme == "https",
        httponly=True,
        # Strict would sign out whoever follows a link from a chat message, or comes back from the provider.
        samesite="lax",
    )


async def _attempt_cookie(request: Request, state: str) -> str:
    """Each attempt has its own, so that two tabs can sign in at once."""
    return f"{await cookie_name(request)}_{state}"


def _callback(request: Request) -> str:
    return f"{request.url.scheme}://{request.url.netloc}{quote(root_of(request))}{_CALLBACK}"


def _report(request: Request, error: oidc.ProviderError) -> str:
    """Logs the cause, and returns what a stranger may be told."""
    LOG.error("sign-in through the identity provider failed: %.500r", kernel_of(request).secrets.scrub(str(error)))
    return "Signing in through your provider failed. Try again; the server's log has the details."
