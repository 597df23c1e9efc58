"""The console's pages. Each has a module here and a template of the same name."""

from http import HTTPStatus

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from checkrein.console.pages import flows, inbox, record, runs, spend
from checkrein.console.pages.rendering import render

router = APIRouter(include_in_schema=False)
for _page in (inbox, runs, spend, record, flows):
    router.include_router(_page.router)


def error_page(request: Request, status: int, message: str) -> HTMLResponse:
    visitor = getattr(request.state, "visitor", None)
    return render(request, visitor, "error.html", status, code=status, title=HTTPStatus(status).phrase, message=message)


def sign_in_page(request: Request, problem: str | None = None, status: int = 200) -> HTMLResponse:
    if problem is None and "unsent" in request.query_params:
        problem = "You were signed out, so nothing was recorded. Sign in to go on where you were."
    return render(request, None, "sign_in.html", status, problem=problem)
