"""Builds the FastAPI application: its routes, its middleware and its worker."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from contextvars import Context
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from checkrein.config import Rate
from checkrein.console import api, chat, oidc, pages, sign_in
from checkrein.console.access import Identify
from checkrein.console.errors import LOG, error_response
from checkrein.console.middleware import SecurityMiddleware, host_names
from checkrein.console.pages import background
from checkrein.console.rate_limit import RateLimit
from checkrein.core.actors import Actor
from checkrein.harness import Harness, project_of
from checkrein.harness.chat import Chat

GRACE_SECONDS = 25.0
"""How long runs under way get to finish when the server stops."""


class _Console(FastAPI):
    """The FastAPI application, with a corrected OpenAPI document."""

    def openapi(self) -> dict[str, Any]:
        return api.describe(self)


class Worker:
    """The task that advances runs. A mounted application is sent no lifespan, so any request also starts it."""

    def __init__(self, harness: Harness, deps: Any) -> None:
        self._harness, self._deps = harness, deps
        self._task: asyncio.Task[None] | None = None
        self._stop, self._ends = asyncio.Event(), 0.0
        self.grace = GRACE_SECONDS

    async def start(self) -> None:
        if not self._stop.is_set() and (self._task is None or self._task.done()):
            self._stop = asyncio.Event()
            self._task = asyncio.create_task(self._work(), context=Context())

    async def _work(self) -> None:
        try:
            await self._harness.worker(deps=self._deps, stop=self._stop)
        except Exception as error:
            said = project_of(self._harness).kernel.secrets.scrub(str(error))
            LOG.error("the worker starts again with the next request: %s", said)

    def stop(self) -> None:
        """Take no more runs. Those under way have `grace` seconds from now."""
        if not self._stop.is_set():
            self._stop.set()
            self._ends = asyncio.get_running_loop().time() + self.grace

    @asynccontextmanager
    async def lifespan(self, _app: object) -> AsyncIterator[None]:
        await self.start()
        assert self._task is not None
        try:
            yield
            self.stop()
            async with asyncio.timeout_at(self._ends):
                await asyncio.wait([self._task, *background.under_way()])
                # Once more, for the runs that the last requests started.
                await self._work()
        except TimeoutError:
            LOG.warning("What was still under way is interrupted, and the next worker resumes it.")
        finally:
            for task in (tasks := [self._task, *background.under_way()]):
                task.cancel()
            await asyncio.wait(tasks)
            self._stop = asyncio.Event()


async def _agent(name: str) -> None:
    """Declares the part of a chat route's path that names the agent."""


async def _open_chat(request: Request, actor: Actor, id: str, input: Any) -> Chat:
    """A caller with a role is trusted with `input`, as when they start a run."""
    harness: Harness = request.app.state.harness
    return harness.chat(request.path_params["name"], actor=actor, id=id, input=input, deps=request.app.state.deps)


def build(harness: Harness, identify: Identify | None, deps: Any, hosts: Sequence[str], rate: Rate) -> FastAPI:
    worker = Worker(harness, deps)
    app = _Console(
        title="Checkrein",
        summary="The model proposes; code, policy and people decide.",
        version=version("checkrein"),
        docs_url=None,
        redoc_url=None,
        # FastAPI's own spans and logs would hold searches, bodies and the codes of sign-in links.
        telemetry={"tracing": False, "logs": False, "auto_configure": False},
        lifespan=worker.lifespan,
        dependencies=[Depends(worker.start)],
        exception_handlers={HTTPException: error_response, RequestValidationError: error_response},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.harness, app.state.deps, app.state.identify = harness, deps, identify
    app.state.failed_sign_ins, app.state.own_server, app.state.closing = [], False, False
    app.state.worker, app.state.rate_limit = worker, RateLimit(rate)
    app.add_middleware(SecurityMiddleware, hosts=host_names(hosts))
    app.state.open_chat, app.state.for_customers = _open_chat, False
    app.include_router(api.router)
    app.include_router(
        chat.router, prefix="/v1/chat/{name}", dependencies=[Depends(_agent)], responses=api.router.responses
    )
    app.state.provider = None
    if identify is None:
        app.include_router(sign_in.router)
        if settings := harness.config.sign_in:
            app.state.provider = oidc.Provider(settings, project_of(harness).kernel.secrets)
            app.include_router(sign_in.provider_router)
    app.include_router(pages.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static"), check_dir=False), "static")
    return app
