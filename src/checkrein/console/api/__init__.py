"""The JSON routes. Each calls the Harness method of its name, as the command line does."""

from typing import Any

from fastapi import APIRouter, FastAPI

from checkrein.console.api import actions, admin, events, public, queries
from checkrein.console.errors import Failure
from checkrein.core.money import Tokens

router = APIRouter(
    responses={
        "4XX": {"model": Failure, "description": "Nothing was done."},
        "5XX": {"model": Failure, "description": "It may be done in part. Repeat a start with the same key."},
    }
)
router.include_router(public.router)
for _part in (actions, queries, events, admin):
    router.include_router(_part.router, prefix="/v1")


def describe(app: FastAPI) -> dict[str, Any]:
    """The OpenAPI document. pydantic takes a named tuple for an array, and ours is sent as an object."""
    document = FastAPI.openapi(app)
    document["components"]["schemas"]["Tokens"] = {
        "type": "object",
        "description": Tokens.__doc__,
        "properties": {bucket: {"type": "integer"} for bucket in Tokens._fields},
        "required": list(Tokens._fields),
    }
    return document
