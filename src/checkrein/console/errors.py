"""Turns an error into a response: JSON on the API's routes, and a page elsewhere."""

import logging
import re
import traceback
from collections.abc import Mapping, Sequence
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from checkrein.console import pages
from checkrein.console.access import kernel_of, root_of
from checkrein.core.errors import CheckreinError, InputError, NotAllowed, NotFound
from checkrein.core.values import MAX_BYTES, format_path, to_text

LOG = logging.getLogger("checkrein")
NEXT = "checkrein_next"
"""The cookie that holds the page which was asked for before signing in."""
_FOR_PROGRAMS = re.compile(r"/(v1(/.*)?|health|openapi\.json)", re.DOTALL)
_MAX_PROBLEMS = 50


class FieldProblem(BaseModel):
    """What is wrong with one field of a request."""

    field: str
    message: str


class Failure(BaseModel):
    """The body of an error response. A run that was rejected or waits is not a failure: see its `status`."""

    error: str
    problems: list[FieldProblem]


async def error_response(request: Request, error: Exception) -> Response:
    scrub = kernel_of(request).secrets.scrub
    status, message, problems = _classify(error)
    for_customers = request.app.state.for_customers
    message = "Sign in first." if for_customers and status == 401 else message
    if status >= 500:
        said = str(error) if isinstance(error, CheckreinError) else "".join(traceback.format_exception(error))
        LOG.error("a request failed: %s", scrub(said))
        if for_customers or not hasattr(request.state, "visitor"):
            message = "Checkrein cannot answer now. The server's log has the details."
    message = scrub(to_text(message))
    headers: Mapping[str, str] = (error.headers if isinstance(error, HTTPException) else None) or {}
    path = request.scope["path"].removeprefix(root_of(request))
    # A page would show a foreign host more than it needs to see.
    if _FOR_PROGRAMS.fullmatch(path) or status == 421 or for_customers:
        listed = [FieldProblem(field=scrub(to_text(at)), message=scrub(to_text(what))) for at, what in problems]
        return JSONResponse(Failure(error=message, problems=listed).model_dump(), status, headers)
    if status == 401 and _can_sign_in(request):
        return _to_sign_in(request, path)
    if status == 405 and request.method == "GET":
        # The address of a form's action, as after a reload. The page that has the form is one level up.
        return RedirectResponse(f"{root_of(request)}/{quote(path.rpartition('/')[0].lstrip('/'))}", 303)
    response: Response = pages.error_page(request, status, message)
    response.headers.update(headers)
    return response


def _classify(error: Exception) -> tuple[int, str, Sequence[tuple[str, str]]]:
    match error:
        case HTTPException(status_code=413):
            return 413, f"The request is larger than the limit of {MAX_BYTES // 2**20} MB.", ()
        case HTTPException():
            return error.status_code, str(error.detail), ()
        case RequestValidationError():
            problems = [(format_path(e["loc"][1:] or e["loc"]), e["msg"]) for e in error.errors()[:_MAX_PROBLEMS]]
            return 422, "; ".join(f"{at}: {what}" for at, what in problems), problems
        case InputError():
            problems = [(format_path(problem["path"]), problem["message"]) for problem in error.problems]
            return 404 if isinstance(error, NotFound) else 422, str(error), problems
        case NotAllowed():
            return 403, str(error), ()
        case CheckreinError():
            return 503, str(error), ()
        case ClientDisconnect():
            return 400, "The request was cut off.", ()
    return 500, "Checkrein failed unexpectedly. The server's log has the details.", ()


def _can_sign_in(request: Request) -> bool:
    """A script's fetch is told 401, since it would take the sign-in page for what it asked for."""
    navigates = request.headers.get("sec-fetch-mode", "navigate") == "navigate"
    return navigates and request.app.state.identify is None and "authorization" not in request.headers


def _to_sign_in(request: Request, path: str) -> Response:
    response = RedirectResponse(f"{root_of(request)}/sign-in{'' if request.method == 'GET' else '?unsent=1'}", 303)
    query = request.scope["query_string"].decode("latin-1")
    wanted, secure = quote(quote(path) + (f"?{query}" if query else ""), ""), request.url.scheme == "https"
    response.set_cookie(NEXT, wanted, 3600, path=f"{root_of(request)}/", secure=secure, httponly=True)
    return response
