"""The operator's routes: switches, verification, retention, policy tests and tokens."""

from typing import Annotated, Any

from fastapi import Depends, Request, Response
from pydantic import BaseModel, Field

from checkrein.audit.doctor import Checkup
from checkrein.audit.policy_replay import Replay
from checkrein.audit.policy_testing import PolicyTest
from checkrein.audit.record_types import Checkpoint
from checkrein.audit.verification import Verification
from checkrein.console.access import Admin, Approver, Visitor, root_of
from checkrein.console.api.routing import AppHarness, Body, Deps, reply, routes
from checkrein.core.errors import InputError, NotAllowed
from checkrein.core.findings import ProofReport
from checkrein.core.results import Result
from checkrein.kernel.tokens import Role, Token

router = routes("admin")


async def _operator(who: Admin) -> Visitor:
    if who.actor.tenant is not None:
        raise NotAllowed("this is about the whole project, so an actor with a tenant cannot do it")
    return who


Operator = Annotated[Visitor, Depends(_operator)]


class SwitchRequest(Body):
    """What to switch off or on, and why."""

    name: str | None = Field(None, description="A flow, a tool or a model.")
    all: bool = False
    reason: str = ""


class ProveRequest(Body):
    """The gates to prove."""

    gates: list[str] = Field([], description="By default, all.")


class VerifyRequest(Body):
    """What to verify the journal against."""

    checkpoint: dict[str, Any] | None = Field(None, description="The checkpoint itself, as it was returned.")


class PruneRequest(Body):
    """Which runs to prune."""

    older_than: str | None = Field(None, description="Such as `90d`. By default, the retention period.")
    person: str | None = Field(None, description="Instead, erase every run of the actor with this id.")


class Pruned(BaseModel):
    """How many runs were pruned."""

    pruned: int


class NewToken(Body):
    """The token to make."""

    name: str
    role: Role
    tenant: str | None = None


class SignInLink(BaseModel):
    """A one-use address that signs a browser in."""

    sign_in: str


_PROVE, _VERIFY, _PRUNE = ProveRequest(), VerifyRequest(), PruneRequest()


@router.post("/off", response_model=Result)
async def off(body: SwitchRequest, who: Operator, harness: AppHarness) -> Response:
    """Stop a flow, a tool or a model before its next call, in every process."""
    return reply(await harness.off(**dict(body), actor=who.actor))


@router.post("/on", response_model=Result)
async def on(body: SwitchRequest, who: Operator, harness: AppHarness) -> Response:
    """Lift one switch, or with `all` every one."""
    return reply(await harness.on(**dict(body), actor=who.actor))


@router.post("/prove", response_model=ProofReport)
async def prove(who: Operator, harness: AppHarness, deps: Deps, body: ProveRequest = _PROVE) -> Response:
    """See gates refuse each of their defects, in a copy of the project."""
    return reply(await harness.prove(*body.gates, actor=who.actor, deps=deps))


@router.post("/audit/verify", response_model=Verification)
async def audit_verify(who: Approver, harness: AppHarness, body: VerifyRequest = _VERIFY) -> Response:
    """Check every record against its signature, and the whole against a checkpoint."""
    return reply(await harness.audit_verify(checkpoint=body.checkpoint, actor=who.actor))


@router.get("/audit/checkpoint", response_model=Checkpoint)
async def audit_checkpoint(who: Operator, harness: AppHarness) -> Response:
    """A signed statement of what the journal holds now, to be kept somewhere else."""
    return reply(await harness.audit_checkpoint(actor=who.actor))


@router.post("/audit/rebuild")
async def audit_rebuild(who: Operator, harness: AppHarness) -> dict[str, int]:
    """Restore the tables that follow from the signed events. Answers how many rows were mended in each."""
    return await harness.audit_rebuild(actor=who.actor)


@router.post("/audit/key/rotate", response_model=Result)
async def audit_key_rotate(who: Operator, harness: AppHarness) -> Response:
    """Sign with a new key from now on."""
    return reply(await harness.audit_key_rotate(actor=who.actor))


@router.post("/audit/prune")
async def audit_prune(who: Admin, harness: AppHarness, body: PruneRequest = _PRUNE) -> Pruned:
    """Drop the content of old, finished runs, or of one person's. Their facts stay."""
    return Pruned(pruned=len(await harness.audit_prune(actor=who.actor, **body.given())))


@router.get("/policy/test", response_model=PolicyTest)
async def policy_test(_: Operator, harness: AppHarness) -> Response:
    """Run the project's `policy-cases.yaml`."""
    return reply(await harness.policy_test())


@router.get("/policy/replay", response_model=Replay)
async def policy_replay(who: Admin, harness: AppHarness) -> Response:
    """What today's rules would change over recorded history."""
    return reply(await harness.policy_replay(actor=who.actor))


@router.get("/doctor", response_model=list[Checkup])
async def doctor(_: Operator, harness: AppHarness) -> Response:
    """Check the journal, the keys and the outside programs."""
    return reply(await harness.doctor())


@router.get("/tokens", response_model=list[Token])
async def token_list(who: Admin, harness: AppHarness) -> Response:
    """The tokens that work, without their secrets."""
    return reply(await harness.token_list(actor=who.actor))


@router.post("/tokens", response_model=Token)
async def token_add(body: NewToken, who: Operator, harness: AppHarness) -> Response:
    """Make a token. Its `secret` is in this answer and nowhere else."""
    return reply(await harness.token_add(**dict(body), actor=who.actor))


@router.post("/tokens/{name:path}/link")
async def token_link(request: Request, name: str, who: Operator, harness: AppHarness) -> SignInLink:
    """An address that signs a browser in under that name, once and within an hour."""
    if request.app.state.identify is not None:
        raise InputError("the host application signs people in, so this console takes no link")
    url = f"{request.url.scheme}://{request.url.netloc}{root_of(request)}"
    return SignInLink(sign_in=await harness.token_link(name, url, actor=who.actor))


@router.delete("/tokens/{name:path}", response_model=Result)
async def token_revoke(name: str, who: Operator, harness: AppHarness) -> Response:
    """End a token and its sessions, at once and in every process."""
    return reply(await harness.token_revoke(name, actor=who.actor))
