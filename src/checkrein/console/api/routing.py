"""What the routes share: how a body is read, and how a result is written."""

import json
from collections.abc import Callable, Coroutine, Sequence
from typing import Annotated, Any, Generic, TypeVar

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field

from checkrein.console.access import authenticate
from checkrein.core.errors import InputError
from checkrein.core.results import AgentResult, Decision, Result, Suggestion, TeamResult
from checkrein.core.values import loads
from checkrein.harness import Harness

T = TypeVar("T")
PAGE, MAX_PAGE = 50, 500


async def _harness(request: Request) -> Any:
    return request.app.state.harness


async def _deps(request: Request) -> Any:
    return request.app.state.deps


AppHarness = Annotated[Harness, Depends(_harness)]
Deps = Annotated[Any, Depends(_deps)]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
After = Annotated[str | None, Query(pattern="^[0-9a-v-]{1,40}$", description="The `next` of the page before.")]
AnyResult = Decision | Suggestion | TeamResult | AgentResult | Result


class Body(BaseModel):
    """The base of request bodies, which refuse unknown fields and values of the wrong type."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    def given(self) -> dict[str, Any]:
        """The fields that were sent. A subclass of `Harness` may override a verb and not know its newer arguments."""
        return {name: getattr(self, name) for name in self.model_fields_set}


class ResultPage(BaseModel, Generic[T]):
    """One page of a list. Subclasses give it a name in the OpenAPI document."""

    items: list[T]
    next: str | None = Field(description="Pass it as `after` for the next page. Null on the last.")
    damaged: list[str] = Field(description="Runs that are left out, since their records cannot be read.")


def reply(value: object) -> Response:
    """The same JSON that `--json` prints."""
    return Response(json.dumps(value, default=lambda found: found.to_json()), media_type="application/json")


def page(found: Sequence[T], limit: int, place: Callable[[T], str], damaged: list[str]) -> Response:
    """`found` holds one more than `limit` if there is another page."""
    following = place(found[limit - 1]) if len(found) > limit else None
    return reply({"items": found[:limit], "next": following, "damaged": sorted(set(damaged))})


class _StrictRequest(Request):
    """A request whose JSON is read as strictly as any other input."""

    problem: str | None = None

    async def json(self) -> Any:
        """By the rules for any other input: no duplicate key, no NaN, and limited nesting."""
        try:
            return loads((await self.body()).decode("utf-8-sig"))
        except ValueError as error:
            # Text fits no body, so it is refused, and only after the caller's role has been checked.
            self.problem = f"the body cannot be read as JSON: {error}"
            return self.problem


class _Route(APIRoute):
    """A route that authenticates the caller before it parses the body."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def strictly(request: Request) -> Response:
            # FastAPI parses a body before it asks who sent it.
            if self.body_field is not None:
                await authenticate(request)
            strict = _StrictRequest(request.scope, request.receive)
            try:
                return await handle(strict)
            except RequestValidationError as error:
                if isinstance(error.body, bytes):
                    raise InputError("send the body as JSON, with Content-Type: application/json") from None
                raise InputError(strict.problem) if strict.problem else error from None

        return strictly


def routes(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], route_class=_Route)
