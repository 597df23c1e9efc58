"""The routes that start, resume, cancel and undo runs, and that answer approvals."""

from base64 import b64decode
from typing import Annotated, Any

from fastapi import Body as Payload
from fastapi import Header, Response
from pydantic import Field

from checkrein.console.access import Approver, Requester, require_own, require_sender
from checkrein.console.api.routing import AnyResult, AppHarness, Body, Deps, reply, routes
from checkrein.core.attachments import Attachment
from checkrein.core.errors import InputError
from checkrein.core.findings import CheckReport
from checkrein.core.results import AgentResult, Decision, Suggestion, TeamResult
from checkrein.kernel.starts import LONGEST_KEY

router = routes("acting")
Key = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=LONGEST_KEY,
        description="The same key from the same caller gives the same run, or counts as the same event.",
    ),
]
Again = Annotated[bool, Field(description="Start afresh for an id that has been seen.")]
Wait = Annotated[bool, Field(description="False returns at once, and the run goes on in the background.")]
Data = Annotated[dict[str, Any] | None, Payload(description="Any JSON object.")]
Edit = Annotated[Any, Field(description="The whole new answer or arguments.")]


class AttachedFile(Body):
    """A picture or a PDF."""

    data: str = Field(description="In base64.")
    name: str = ""


Attached = Annotated[list[AttachedFile], Field(description="For a model with `vision`.")]


def _arguments(body: Body) -> dict[str, Any]:
    """A body's fields, as the harness takes them. A file comes as its bytes, and never as a path on this machine."""
    if "attachments" not in (fields := body.given()):
        return fields
    try:
        files = [
            Attachment(b64decode("".join(one.data.split()), validate=True), one.name) for one in fields["attachments"]
        ]
    except ValueError:
        raise InputError("the data of an attachment must be base64") from None
    return fields | {"attachments": files}


class DecideRequest(Body):
    """A request to rule on."""

    request: Any
    attachments: Attached = Field([])
    again: Again = False
    wait: Wait = True


class SuggestRequest(Body):
    """The input for a suggestion."""

    input: Any
    attachments: Attached = Field([])


class AcceptRequest(Body):
    """A grant to use, with any edit."""

    grant: str
    edit: Edit = None
    subject: str | int | None = Field(None, description="A grant for any other subject is refused.")


class RunRequest(Body):
    """A goal for an agent, or a demand for a team."""

    goal: str
    input: Any = Field(None, description="Facts that rules can trust.")
    attachments: Attached = Field([])
    again: Again = False
    wait: Wait = True


class CheckRequest(Body):
    """The gates to run, and how."""

    gates: list[str] = Field([], description="By default, all.")
    again: bool = Field(False, description="Use no earlier result.")
    keep_going: bool = False
    sandbox: bool = Field(False, description="Run them as a team or a workspace would.")


class ResumeRequest(Body):
    """How to resume a run."""

    message: str | None = Field(None, description="For an agent's run that has finished.")
    attachments: Attached = Field([])


class ReasonRequest(Body):
    """A reason to put on record."""

    reason: str = ""


class AnswerRequest(ReasonRequest):
    """A person's answer to an approval."""

    resume: bool = Field(False, description="Go on with the run before answering. Otherwise the worker does.")


class RejectRequest(AnswerRequest):
    """A person's rejection."""

    revise: bool = Field(False, description="Send a team's plan back to the planner with the reason.")


class ApproveRequest(AnswerRequest):
    """A person's approval, with any edit."""

    edit: Edit = None
    happened: bool = Field(False, description="An effect of unknown outcome did take place.")
    version: int | None = Field(None, description="As it was seen. If it has been edited since, this is refused.")
    always: bool = Field(False, description="Let the same guarded call pass from now on.")
    lasts: str | None = Field(None, description="With always: for how long, such as 7d. By default 30d.")


_CHECK, _RESUME, _REASON, _REJECT, _APPROVE = (
    CheckRequest(),
    ResumeRequest(),
    ReasonRequest(),
    RejectRequest(),
    ApproveRequest(),
)


@router.post("/decide/{name}", response_model=Decision)
async def decide(
    name: str, body: DecideRequest, who: Requester, harness: AppHarness, deps: Deps, key: Key = None
) -> Response:
    """Rule on a request."""
    return reply(await harness.decide(name, **_arguments(body), actor=who.actor, deps=deps, key=key))


@router.post("/suggest/{name}", response_model=Suggestion)
async def suggest(
    name: str, body: SuggestRequest, who: Requester, harness: AppHarness, deps: Deps, key: Key = None
) -> Response:
    """Ask a capability for a suggestion. It comes with the grant that `accept` needs."""
    return reply(await harness.suggest(name, **_arguments(body), actor=who.actor, deps=deps, key=key))


@router.post("/accept/{name}", response_model=Suggestion)
async def accept(name: str, body: AcceptRequest, who: Requester, harness: AppHarness, deps: Deps) -> Response:
    """Use a grant. A refusal is a result whose `cause` says why."""
    return reply(await harness.accept(**dict(body), name=name, actor=who.actor, deps=deps))


@router.post("/run/{name}", response_model=TeamResult | AgentResult)
async def run(
    name: str, body: RunRequest, who: Requester, harness: AppHarness, deps: Deps, key: Key = None
) -> Response:
    """Give an agent a goal, or a team a demand."""
    return reply(await harness.run(name, **_arguments(body), actor=who.actor, deps=deps, key=key))


@router.post("/check", response_model=CheckReport)
async def check(
    who: Requester, harness: AppHarness, deps: Deps, body: CheckRequest = _CHECK, key: Key = None
) -> Response:
    """Run gates, and those that they need."""
    options = body.model_dump(exclude={"gates"}, exclude_unset=True)
    return reply(await harness.check(*body.gates, **options, actor=who.actor, deps=deps, key=key))


@router.post("/runs/{run}/resume", response_model=AnyResult)
async def resume(run: str, who: Requester, harness: AppHarness, deps: Deps, body: ResumeRequest = _RESUME) -> Response:
    """Go on with a run that was interrupted, or stopped by the switch or a limit."""
    await require_own(harness, who, run)
    return reply(await harness.resume(run, **_arguments(body), actor=who.actor, deps=deps))


@router.post("/runs/{run}/signal/{event}", response_model=AnyResult)
async def signal(
    run: str, event: str, who: Requester, harness: AppHarness, data: Data = None, key: Key = None
) -> Response:
    """Send an outside event to a run. The body is its data, and the worker goes on with the run."""
    await require_sender(harness, who, run)
    return reply(await harness.signal(run, event, data=data, key=key, actor=who.actor))


@router.post("/runs/{run}/cancel", response_model=AnyResult)
async def cancel(run: str, who: Requester, harness: AppHarness, deps: Deps, body: ReasonRequest = _REASON) -> Response:
    """End an unfinished run and close its approvals, or drop a suggestion."""
    await require_own(harness, who, run)
    return reply(await harness.cancel(run, reason=body.reason, actor=who.actor, deps=deps))


@router.post("/runs/{run}/undo", response_model=AnyResult)
async def undo(run: str, who: Requester, harness: AppHarness, deps: Deps) -> Response:
    """Reverse a run's effects."""
    await require_own(harness, who, run)
    return reply(await harness.undo(run, actor=who.actor, deps=deps))


@router.post("/approvals/{approval}/approve", response_model=AnyResult)
async def approve(
    approval: str, who: Approver, harness: AppHarness, deps: Deps, body: ApproveRequest = _APPROVE
) -> Response:
    """Approve a pending approval, in the caller's name."""
    return reply(await harness.approve(approval, **body.given(), actor=who.actor, deps=deps))


@router.post("/approvals/{approval}/reject", response_model=AnyResult)
async def reject(
    approval: str, who: Approver, harness: AppHarness, deps: Deps, body: RejectRequest = _REJECT
) -> Response:
    """Reject a pending approval, in the caller's name."""
    return reply(await harness.reject(approval, **body.given(), actor=who.actor, deps=deps))
