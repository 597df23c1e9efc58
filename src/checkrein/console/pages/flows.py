"""The pages that show each flow's manifest, and the form that switches things off and on."""

import asyncio
from itertools import islice
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from checkrein.console.access import Admin, Viewer, Visitor, kernel_of, read_database
from checkrein.console.pages.rendering import link, render
from checkrein.core.status import Stop
from checkrein.flows.guard.flow import CODING_TOOLS, GUARD
from checkrein.harness import Harness, project_of
from checkrein.journal import queries
from checkrein.journal.tables import ALL
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.switch import moves, reason_for, why_off
from checkrein.manifest.text import manifest_sections

HISTORY = 50
router = APIRouter()


@router.get("/flows")
async def flows_page(request: Request, visitor: Viewer) -> Response:
    return await _list(request, visitor)


async def _list(request: Request, visitor: Visitor, problem: str | None = None) -> Response:
    harness: Harness = request.app.state.harness
    kernel, manifests = kernel_of(request), await harness.manifests()
    switches = await read_database(request, queries.switches)
    members = project_of(harness).members
    guarded = _guarded(harness, switches)
    listed = {ALL, *harness.config.flows, *kernel.models, *members, *guarded}
    return render(
        request,
        visitor,
        "flows.html",
        409 if problem else 200,
        problem=problem,
        history=[] if visitor.actor.tenant else await kernel.read(lambda: list(islice(moves(kernel), HISTORY))),
        flows=[(one, _obstacle(kernel, switches, one["name"])) for one in manifests],
        switches=switches,
        reasons=await asyncio.to_thread(_reasons, request, visitor, switches),
        everything=ALL,
        groups={
            "Models": list(kernel.models),
            "Guard": [name for name in guarded if all(name != one["name"] for one in manifests)],
            "Tools": sorted({*project_of(harness).agents.tool_names(), *switches} - listed),
            "Team members": list(members),
        },
        servers=list(harness.config.mcp),
    )


@router.get("/flows/{name}")
async def flow_page(request: Request, visitor: Viewer, name: str) -> Response:
    if name == GUARD and not request.app.state.harness.config.include:
        # It has a card and a page only where rules are included.
        return RedirectResponse(f"{link(request, 'flows')}#switch-{GUARD}", 303)
    kernel, manifest = kernel_of(request), await request.app.state.harness.manifest(name)
    switches = await read_database(request, queries.switches)
    return render(
        request,
        visitor,
        "flow.html",
        flow=manifest,
        sections=manifest_sections(manifest),
        switches=switches,
        reasons=await asyncio.to_thread(_reasons, request, visitor, switches),
        stop=_obstacle(kernel, switches, name),
    )


def _obstacle(kernel: Kernel, switches: dict[str, queries.Switch], name: str) -> Stop | None:
    """Why a flow cannot run: it is off, or every model that it could call is."""
    if (stop := why_off(kernel, switches, name)) or (flow := kernel.config.flows.get(name)) is None:
        return stop
    if (models := kernel.config.model_chain(flow.model)) and all(model in switches for model in models):
        return Stop("off", f"It cannot run while the model {' and '.join(models)} is off.", cause="model")
    return None


def flow_names(harness: Harness, chosen: str) -> list[str]:
    """What a list can be filtered by."""
    project, config = project_of(harness), harness.config
    guard = [GUARD] if project.guard.targets or config.mcp else []
    return sorted({*config.flows, *project.members, *guard, *["check"] * bool(config.gates), chosen} - {""})


def _guarded(harness: Harness, switches: dict[str, queries.Switch]) -> list[str]:
    """The guard's switches, in a project that can use them."""
    guard = project_of(harness).guard
    if guard.targets:
        return [GUARD, *CODING_TOOLS, *guard.config.tools]
    return [GUARD] if harness.config.mcp or GUARD in switches else []


def _reasons(request: Request, visitor: Visitor, switches: dict[str, queries.Switch]) -> dict[str, str]:
    """A reason may be about one tenant, so it is not shown to any."""
    return {} if visitor.actor.tenant else {name: reason_for(kernel_of(request), one) for name, one in switches.items()}


@router.post("/switch")
async def switch(
    request: Request,
    visitor: Admin,
    name: Annotated[str, Form()],
    to: Annotated[Literal["on", "off"], Form()],
    reason: Annotated[str, Form()] = "",
    back: Annotated[bool, Form()] = False,
    seen: Annotated[tuple[str, ...], Form()] = (),
) -> Response:
    """With `back`, it leads to the flow's own page. `seen` are the switches that the form said it would lift."""
    harness: Harness = request.app.state.harness
    lifts_all = (name.strip(), to) == (ALL, "on") and visitor.actor.tenant is None
    if lifts_all and (unseen := sorted(set(await read_database(request, queries.switches)) - {ALL, *seen})):
        said = f"Nothing was switched on, since that would also lift {', '.join(unseen)}. Look again first."
        return await _list(request, visitor, said)
    flip, name = harness.on if to == "on" else harness.off, name.strip()
    await flip(None if name == ALL else name, all=name == ALL, actor=visitor.actor, reason=reason.strip())
    # The fragment keeps the reader's place, and the keyboard's.
    return RedirectResponse(f"{link(request, f'flows/{name}' if back else 'flows')}#switch-{quote(name)}", 303)
