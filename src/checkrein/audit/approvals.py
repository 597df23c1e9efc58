"""Reads one open approval, with all that a person needs in order to answer it."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from checkrein.core.actors import REQUESTER, Actor, groups_among
from checkrein.core.errors import ConfigError, NotAllowed
from checkrein.core.events import Started
from checkrein.core.results import ApprovalDetail
from checkrein.flows.agent.transcript import Transcript
from checkrein.flows.guard.standing import can_stand
from checkrein.flows.results import DECISION, approval_of, is_an_approver
from checkrein.gates.human import SignOff
from checkrein.journal.store import reading
from checkrein.kernel import approvals
from checkrein.kernel.authority import approved_by
from checkrein.kernel.flow import FlowOf
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.undo import is_undo


class Screenshot(NamedTuple):
    """A picture that a gate took."""

    name: str
    """The page and the size."""
    path: Path


async def detail(kernel: Kernel, flow_of: FlowOf, approval: str, actor: Actor | None) -> ApprovalDetail:
    run, held = await approvals.find(kernel, approval, actor)
    if held.status in ("open", "expired") and (end := held.opened.expires or "never") <= kernel.clock.stamp():
        raise NotAllowed(f"{held.id} expired at {end}")
    approvals.require_open(run, held)
    state, proposal, editable = run.state, run.state.proposal(held.proposal), None
    editors = [answer.by.id for answer in held.edits]
    with reading(run.id):
        today = approvals.Outlook(held.needs, held.opened.reason, {})
        try:
            flow = flow_of(state)
            await flow.load_related(run, for_undo=is_undo(held.proposal))
            editable = None if held.unknown_outcome else flow.editable(state, held.proposal)
            today = approvals.outlook(run, flow, held, actor and kernel.identify(actor))
        except ConfigError as gone:
            # What a flow left waiting is still shown after the flow is taken out of the configuration.
            today.refusals.update(dict.fromkeys(("approve", "edit", "reject"), str(gone)))
        reviews, ruled = is_an_approver(state, held, actor), proposal.rulings[-1]
        listed = approval_of(state, held, for_approvers=reviews)
        listed = replace(listed, needs=groups_among(today.needs), confirm=REQUESTER in today.needs)
        if ruled is not held.shown and not held.unknown_outcome:
            listed = replace(listed, reason=(reviews and ruled.full_reason) or today.reason)
        return ApprovalDetail(
            **vars(listed),
            refusals=today.refusals,
            version=held.version,
            schema=editable.contract.schema if editable else None,
            fixed=list(editable.fixed) if editable else [],
            fired=list(ruled.fired) if reviews or not ruled.full_reason else [],
            answer=state.answer(DECISION) if held.proposal == DECISION else None,
            goal=(Transcript(state).follow(held.opened.seq).request if state.is_chat else state.started.goal) or None,
            approved_by=approved_by(proposal),
            can_stand=can_stand(state),
            edited_by=editors[-1] if editors else None,
        )


def screenshots(kernel: Kernel, item: ApprovalDetail) -> list[Screenshot] | None:
    """The other gates' screenshots, or None unless this is a sign-off: any other `args` are a model's or a caller's."""
    if kernel.journal.event(item.run, 1).view(Started).flow != SignOff.kind:
        return None
    root, kept = Path(item.args.get("folder", kernel.config.root)), (kernel.folder / "screenshots").resolve()
    paths = [path for name in item.args["screenshots"] if (path := (root / name).resolve()).is_relative_to(kept)]
    # Below the gate's folder is one for the site's digest, and below that the site's own paths.
    return [Screenshot("/".join(path.relative_to(kept).parts[2:]).removesuffix(".png"), path) for path in paths]
