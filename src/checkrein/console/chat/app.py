"""One agent's conversations as an application of their own, to mount behind a host's sign-in."""

import inspect
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from checkrein.console import chat
from checkrein.console.access import Identity
from checkrein.console.errors import error_response
from checkrein.console.middleware import SecurityMiddleware
from checkrein.core.actors import Actor
from checkrein.core.errors import ConfigError
from checkrein.harness import Harness, project_of
from checkrein.harness.chat import Chat

IdentifyActor = Callable[[Request], Awaitable[Actor | None] | Actor | None]
StartFrom = Callable[[Request, Actor, str], Any]


def build(
    harness: Harness,
    name: str,
    identify: IdentifyActor,
    input: StartFrom | None,
    history: StartFrom | None,
    deps: Any,
    details: bool,
) -> FastAPI:
    project_of(harness).named(project_of(harness).own_agents, name, "agent")

    async def signed_in(request: Request) -> Identity:
        if not isinstance(actor := await _call(identify, request), Actor | None):
            raise ConfigError("identify must return an Actor, or None")
        return None if actor is None else (actor, "requester")

    async def open_chat(request: Request, actor: Actor, id: str, _posted: Any) -> Chat:
        """What a customer posts is never a fact."""
        facts = await _call(input, request, actor, id) if input and request.method == "POST" else None
        earlier = await _call(history, request, actor, id) if history and request.method == "POST" else None
        return harness.chat(name, actor=actor, id=id, input=facts, history=earlier or (), deps=deps, details=details)

    app = FastAPI(
        title="Checkrein chat",
        version=version("checkrein"),
        openapi_url=None,
        telemetry={"tracing": False, "logs": False, "auto_configure": False},
        exception_handlers={HTTPException: error_response, RequestValidationError: error_response},
    )
    app.state.harness, app.state.identify, app.state.open_chat = harness, signed_in, open_chat
    app.state.for_customers = True
    # Every write takes JSON, so the host's own CORS settings say which other sites may call.
    app.add_middleware(SecurityMiddleware, hosts=frozenset("*"), other_sites=True)
    app.include_router(chat.router)
    return app


async def _call(function: Callable[..., Any], *args: object) -> Any:
    """As in FastAPI itself, a plain function may block."""
    found = function(*args) if inspect.iscoroutinefunction(function) else await run_in_threadpool(function, *args)
    return await found if inspect.isawaitable(found) else found
