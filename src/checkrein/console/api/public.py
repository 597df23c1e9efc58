"""The routes that need no token: the health check and the manifests."""

import asyncio
from typing import Any, Literal

from fastapi import Request, Response
from pydantic import BaseModel

from checkrein.console.access import kernel_of
from checkrein.console.api.routing import AppHarness, reply, routes
from checkrein.kernel.switch import switched_off

router = routes("public")


class Health(BaseModel):
    """The answer of a server that can read its journal."""

    status: Literal["ok"] = "ok"


@router.head("/health", include_in_schema=False)
@router.get("/health")
async def health(request: Request) -> Health:
    """200 while the journal can be read, and 503 when it cannot."""
    await asyncio.to_thread(switched_off, kernel_of(request))
    return Health()


@router.get("/v1/manifests", response_model=list[dict[str, Any]])
async def manifests(harness: AppHarness) -> Response:
    """What each flow sends and may do. Any site may read it."""
    return _published(await harness.manifests())


@router.get("/v1/manifests/{name}", response_model=dict[str, Any])
async def manifest(name: str, harness: AppHarness) -> Response:
    """What one flow sends and may do. Any site may read it."""
    return _published(await harness.manifest(name))


def _published(value: object) -> Response:
    response = reply(value)
    response.headers["Access-Control-Allow-Origin"] = "*"
    return response
