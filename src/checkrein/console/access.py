"""Authenticates a request, and checks the caller's role."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer

from checkrein.core.actors import Actor
from checkrein.core.errors import ConfigError, NotAllowed
from checkrein.harness import Harness, project_of
from checkrein.journal.database import Database
from checkrein.kernel import provider_sessions, tokens
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.starts import top_of
from checkrein.kernel.tokens import ROLES, Role

T = TypeVar("T")
Identity = tuple[Actor, str] | None
Identify = Callable[[Request], Identity | Awaitable[Identity]]
_VISITOR = "checkrein.visitor"
_DOCUMENTED = HTTPBearer(auto_error=False, scheme_name="token", description="From `checkrein token add`.")


@dataclass(frozen=True, slots=True)
class Visitor:
    """The authenticated caller of a request, with their role."""

    actor: Actor
    """Authenticated, and with the groups that the configuration gives."""
    role: Role

    def may(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


def _with_role(role: Role) -> Callable[..., Awaitable[Visitor]]:
    """A dependency that gives the Visitor, and leaves it in `request.state.visitor` for error pages."""

    async def admit(request: Request, _: Annotated[object, Depends(_DOCUMENTED)]) -> Visitor:
        request.state.visitor = visitor = await authenticate(request)
        if not visitor.may(role):
            raise HTTPException(403, f"This needs the role {role}, and {visitor.actor.id} has {visitor.role}.")
        return visitor

    return admit


Viewer = Annotated[Visitor, Depends(_with_role("viewer"))]
Requester = Annotated[Visitor, Depends(_with_role("requester"))]
Approver = Annotated[Visitor, Depends(_with_role("approver"))]
Admin = Annotated[Visitor, Depends(_with_role("admin"))]


async def authenticate(request: Request) -> Visitor:
    """Found once for each request. `request.state` is shared with the host, so nothing in it is believed."""
    visitor: Visitor | None = request.scope.get(_VISITOR) or await visitor_of(request)
    if visitor is None:
        said = "Sign in, or send a token that has not been revoked as Authorization: Bearer TOKEN."
        raise HTTPException(401, said, {"WWW-Authenticate": "Bearer"})
    request.scope[_VISITOR] = visitor
    return visitor


async def visitor_of(request: Request) -> Visitor | None:
    """A token that is sent decides alone: a revoked one never falls back on a cookie. Customers have no tokens."""
    kernel = kernel_of(request)
    if (secret := bearer(request.headers.get("authorization", ""))) and not request.app.state.for_customers:
        found = _of_token(await asyncio.to_thread(tokens.holder, kernel, secret))
    elif (identify := request.app.state.identify) is not None:
        return await _from_host(request, identify)
    else:
        session = request.cookies.get(await cookie_name(request))
        found = await asyncio.to_thread(_of_session, kernel, session) if session else None
    if found is None:
        return None
    actor, role = found
    if _VISITOR not in request.scope:
        request.app.state.rate_limit.admit(actor.id)
    return Visitor(kernel.identify(actor), role)


def _of_session(kernel: Kernel, session: str) -> tuple[Actor, Role] | None:
    if session.startswith(provider_sessions.PREFIX):
        return provider_sessions.holder(kernel, session)
    return _of_token(tokens.signed_in(kernel, session))


def _of_token(token: tokens.Token | None) -> tuple[Actor, Role] | None:
    return None if token is None else (Actor(token.name, token.tenant, authenticated=True), token.role)


async def _from_host(request: Request, identify: Identify) -> Visitor | None:
    # As in FastAPI itself, a plain function may block.
    found = identify(request) if inspect.iscoroutinefunction(identify) else await run_in_threadpool(identify, request)
    match await found if inspect.isawaitable(found) else found:
        case None:
            return None
        case (Actor() as actor, role) if role in ROLES:
            return Visitor(kernel_of(request).identify(replace(actor, authenticated=True)), role)
    raise ConfigError(f"identify must return None, or an Actor and one of the roles {', '.join(ROLES)}")


async def require_own(harness: Harness, visitor: Visitor, run: str) -> None:
    """A requester may resume, cancel and undo only what they started."""
    if not visitor.may("approver"):
        found = await harness.result(run, actor=visitor.actor)
        if (found.actor, found.tenant) != (visitor.actor.id, visitor.actor.tenant):
            raise NotAllowed(f"run {found.run} was started by {found.actor}, so it needs them or an approver")


async def require_sender(harness: Harness, visitor: Visitor, run: str) -> None:
    """Besides those, the flow's `senders` may send it events. A child goes by the flow at the top."""
    top = (await top_of(project_of(harness).kernel, run, visitor.actor)).state
    flow = harness.config.flows.get(top.name)
    if not set(getattr(flow, "senders", ())) & set(visitor.actor.groups):
        await require_own(harness, visitor, run)


def bearer(authorization: str) -> str | None:
    """One of our tokens. Any other credential is the host's affair."""
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" and secret.strip().startswith(tokens.PREFIX) else None


def kernel_of(request: Request) -> Kernel:
    return project_of(request.app.state.harness).kernel


async def read_database(request: Request, query: Callable[[Database], T]) -> T:
    """Runs a blocking query in a thread. The journal is opened there too, if this is its first use."""
    return await asyncio.to_thread(lambda: query(kernel_of(request).journal.database))


async def cookie_name(request: Request) -> str:
    """Cookies ignore ports, so two projects on one machine need different names."""
    digest = await asyncio.to_thread(lambda: kernel_of(request).journal.blind("cookie"))
    return f"checkrein_{digest[:8]}"


def root_of(request: Request) -> str:
    """The prefix under which the console is mounted."""
    return str(request.scope.get("root_path", "")).rstrip("/")
