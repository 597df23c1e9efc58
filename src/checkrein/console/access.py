"""Who is asking, and whether their role is enough."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer

from checkrein.core.actors import Actor
from checkrein.core.errors import ConfigError, NotAllowed
from checkrein.harness import Harness, project_of
from checkrein.kernel import tokens
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.starts import top_of
from checkrein.kernel.tokens import ROLES, Role

Identity = tuple[Actor, str] | None
Identify = Callable[[Request], Identity | Awaitable[Identity]]
_VISITOR = "checkrein.visitor"
_DOCUMENTED = HTTPBearer(auto_error=False, scheme_name="token", description="From `checkrein token add`.")


@dataclass(frozen=True, slots=True)
class Visitor:
    actor: Actor
    """Authenticated, and with the groups that the configuration gives."""
    role: Role

    def may(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


@cache
def needs(role: Role) -> Callable[..., Awaitable[Visitor]]:
    """A dependency that gives the Visitor, and leaves it in `request.state.visitor` for error pages."""

    async def admit(request: Request, _: Annotated[object, Depends(_DOCUMENTED)]) -> Visitor:
        request.state.visitor = visitor = await known(request)
        if not visitor.may(role):
            raise HTTPException(403, f"This needs the role {role}, and {visitor.actor.id} has {visitor.role}.")
        return visitor

    return admit


async def known(request: Request) -> Visitor:
    """Found once for each request. `request.state` is shared with the host, so nothing in it is believed."""
    visitor: Visitor | None = request.scope.get(_VISITOR) or await visitor_of(request)
    if visitor is None:
        said = "Sign in, or send a token that has not been revoked as Authorization: Bearer TOKEN."
        raise HTTPException(401, said, {"WWW-Authenticate": "Bearer"})
    request.scope[_VISITOR] = visitor
    return visitor


async def visitor_of(request: Request) -> Visitor | None:
    """A token that is sent decides alone: a revoked one never falls back on a cookie."""
    kernel = kernel_of(request)
    if secret := bearer(request.headers.get("authorization", "")):
        token = tokens.holder(kernel, secret)
    elif (identify := request.app.state.identify) is not None:
        return await _from_host(request, identify)
    else:
        session = request.cookies.get(cookie_name(request))
        token = tokens.signed_in(kernel, session) if session else None
    if token is None:
        return None
    return Visitor(kernel.identify(Actor(token.name, token.tenant, authenticated=True)), token.role)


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
    top = top_of(project_of(harness).kernel, run, visitor.actor).state
    flow = harness.config.flows.get(top.name)
    if not set(getattr(flow, "senders", ())) & set(visitor.actor.groups):
        await require_own(harness, visitor, run)


def bearer(authorization: str) -> str | None:
    """One of our tokens. Any other credential is the host's affair."""
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" and secret.strip().startswith(tokens.PREFIX) else None


def kernel_of(request: Request) -> Kernel:
    return project_of(request.app.state.harness).kernel


def cookie_name(request: Request) -> str:
    """Cookies ignore ports, so two projects on one machine need different names."""
    return f"checkrein_{kernel_of(request).journal.blind('cookie')[:8]}"


def root_of(request: Request) -> str:
    """The prefix under which the console is mounted."""
    return str(request.scope.get("root_path", "")).rstrip("/")
