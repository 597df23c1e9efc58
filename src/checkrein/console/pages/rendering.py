"""Renders a page's template, and builds links and redirects between pages."""

from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context

from checkrein.console.access import Visitor
from checkrein.console.pages import formatting
from checkrein.console.pages.offers import offers
from checkrein.core.clock import format_duration
from checkrein.core.values import plural
from checkrein.harness import project_of


def link(request: Request, path: str = "", **query: object) -> str:
    """The address of a page, wherever the console is mounted. Empty parameters are left out."""
    asked = urlencode({key: value for key, value in query.items() if value not in (None, "")}, doseq=True)
    return quote(f"{request.scope.get('root_path', '')}/{path}") + (f"?{asked}" if asked else "")


def redirect(request: Request, path: str = "", **query: object) -> RedirectResponse:
    return RedirectResponse(link(request, path, **query), 303)


def render(
    request: Request, visitor: Visitor | None, template: str, /, status: int = 200, **values: Any
) -> HTMLResponse:
    harness = request.app.state.harness
    shared = {
        "request": request,
        "visitor": visitor,
        "project": harness.config.root.name,
        "now": project_of(harness).kernel.clock.now(),
    }
    return HTMLResponse(_TEMPLATES.get_template(template).render(shared | values), status)


_TEMPLATES = Environment(
    loader=PackageLoader("checkrein.console"),
    autoescape=True,
    finalize=formatting.reveal,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals["url"] = pass_context(lambda page, path="", **query: link(page["request"], path, **query))
_TEMPLATES.tests["ambiguous"] = formatting.ambiguous
_TEMPLATES.filters.update(
    ago=pass_context(lambda page, stamp: formatting.ago(stamp, page["now"])),
    amount=formatting.amount,
    call=formatting.call,
    duration=format_duration,
    offers=pass_context(lambda page, item: offers(item, page["visitor"])),
    sentence=pass_context(lambda page, *given: formatting.sentence(*given, root=link(page["request"]))),
    json=formatting.pretty,
    label=formatting.label,
    markdown=formatting.markdown,
    marked=formatting.marked,
    money=formatting.money,
    number=formatting.number,
    other_grounds=formatting.other_grounds,
    plural=plural,
    time=formatting.time,
    tone=formatting.tone,
)
