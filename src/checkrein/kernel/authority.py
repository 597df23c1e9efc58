"""Whether a ruling lets a proposal go ahead, and the approvals that it may wait for."""

from collections.abc import Iterable, Sequence
from typing import Literal

from checkrein.config import ApprovalConfig
from checkrein.core.actors import REQUESTER, REVIEWER, groups_among
from checkrein.core.events import Approved, Expired, Held
from checkrein.core.state import ApprovalState, Proposal, State
from checkrein.core.status import Stop
from checkrein.kernel.ask import NOT_HERE
from checkrein.kernel.cases import Case, explain, named_by, refusal_of
from checkrein.kernel.observations import beyond
from checkrein.kernel.run import Run
from checkrein.kernel.waits import elapse
from checkrein.policy import Ruling


def authorise(run: Run, flow: ApprovalConfig, case: Case, ruling: Ruling) -> Stop | None:
    """None means that the proposal may take effect, or already has."""
    step = next_step(run.state, flow, case, ruling)
    if isinstance(step, str):
        step = _open(run, flow, case, ruling, unknown_outcome=step == "unknown_outcome")
    return _stop_for(step) if isinstance(step, ApprovalState) else step


def next_step(
    state: State, flow: ApprovalConfig, case: Case, ruling: Ruling
) -> Stop | ApprovalState | Literal["proposal", "unknown_outcome"] | None:
    """A refusal, the approval that settles the matter, what a new approval would be about, or None for no need."""
    proposal = state.proposal(case.key)
    approval = proposal.approval
    if proposal.result is not None or case.key in state.parked:
        return None
    if ruling.provisional and (approval is None or approval.status in ("approved", "withdrawn")):
        # Only a process that has the host's `deps` can make the ruling that decides.
        return refusal_of(case, ruling) if is_refused(case, ruling) and proposal.intent is None else NOT_HERE
    needs = needed(state, flow, case, ruling)
    missing = approval is not None and bool(still_needed(state, needs, proposal.approved) or _not_shown(proposal))
    if proposal.intent is not None and (missing or not _can_repeat(proposal, case, ruling)):
        if approval is None or approval.opened.seq < proposal.intent.seq:
            return "unknown_outcome"
        return approval
    if (approval is None or is_refused(case, ruling)) and (stop := refusal_of(case, ruling)):
        return stop
    if approval is None and ruling.rung == "auto_approve":
        return None
    if approval is None or approval.status == "withdrawn" or (approval.status == "approved" and missing):
        return "proposal"
    return approval


def is_refused(case: Case, ruling: Ruling) -> bool:
    """Whether no yes can make it go ahead. A request that lacks something can be approved, and a call cannot."""
    return ruling.rung == "reject" or ruling.sent_back or (case.target.is_call and ruling.rung == "request_more_info")


def approvers(flow: ApprovalConfig, case: Case, ruling: Ruling, *, unknown_outcome: bool = False) -> list[str]:
    """A confirmation alone is no matter for the flow's approvers, and an unknown outcome none for the requester."""
    only_confirmed = ruling.only_to_confirm and not unknown_outcome
    of_the_flow = () if ruling.rung == "auto_approve" or only_confirmed else (*flow.approvers, *case.approvers)
    named = sorted({*named_by(case, ruling), *of_the_flow})
    return groups_among(named) if unknown_outcome else named


def needed(
    state: State, flow: ApprovalConfig, case: Case, ruling: Ruling, *, unknown_outcome: bool = False
) -> list[str]:
    """As `approvers`, within a run. A conversation's actor is a customer, whose yes is never a review."""
    named = approvers(flow, case, ruling, unknown_outcome=unknown_outcome)
    reviewed = unknown_outcome or (ruling.rung != "auto_approve" and not ruling.only_to_confirm)
    return [*named, REVIEWER] if state.started.chat and reviewed and not groups_among(named) else named


def still_needed(state: State, groups: Iterable[str], given: Sequence[Approved]) -> list[str]:
    """The groups of which no member but the requester has approved, and the requester if they have yet to confirm."""
    met = {need for yes in given for need in state.speaks_for(yes.by)}
    return [group for group in groups if group not in met]


def approved_by(proposal: Proposal) -> list[str]:
    return list(dict.fromkeys(yes.by.id for yes in proposal.approved))


def expire(run: Run) -> None:
    """Record the expiry of each open approval whose time is up, and likewise of each wait."""
    elapse(run)
    for approval in run.state.open_approvals:
        if (expires := approval.opened.expires) is not None and expires <= run.kernel.clock.stamp():
            run.record(Expired(approval=approval.id))


def _not_shown(proposal: Proposal) -> list[str]:
    """The rules and quotas of the last ruling that go beyond what people were asked about."""
    return beyond(proposal.rulings[-1], proposal.approval.shown) if proposal.approval and proposal.rulings else []


def _asked_again(proposal: Proposal, ruling: Ruling, needs: list[str]) -> list[str]:
    """Those whom these rules name. Where one names nobody, it is a matter for all who approve."""
    unseen = _not_shown(proposal)
    anybody = [need for need in needs if need != REQUESTER] or needs
    return sorted({need for rule in ruling.fired if rule.id in unseen for need in rule.approvers or anybody})


def _can_repeat(proposal: Proposal, case: Case, ruling: Ruling) -> bool:
    """It must have been safe to repeat then and be so now, and today's rules must not forbid it."""
    assert proposal.intent is not None
    in_doubt = (
        proposal.approval is not None
        and proposal.approval.unknown_outcome
        and proposal.approval.opened.seq > proposal.intent.seq
    )
    allowed = ruling.rung == "auto_approve" or (not is_refused(case, ruling) and proposal.approval is not None)
    return proposal.intent.repeatable and case.repeatable and allowed and not in_doubt


def _open(run: Run, flow: ApprovalConfig, case: Case, ruling: Ruling, *, unknown_outcome: bool) -> ApprovalState:
    id = f"{run.id}-{len(run.state.approvals) + 1}"
    state, needs = run.state, needed(run.state, flow, case, ruling, unknown_outcome=unknown_outcome)
    proposal = state.proposal(case.key)
    again = [] if unknown_outcome else _asked_again(proposal, ruling, needs)
    given = [] if unknown_outcome else [yes for yes in proposal.approved if state.speaks_for(yes.by).isdisjoint(again)]
    lifetime = None if unknown_outcome else flow.approval_for
    reason = (
        f"{case.tool} was started and its outcome is unknown; a stalled process may still complete it. Check whether "
        "it took effect. Then approve with --happened if it did, approve to run it again, or reject to stop the run."
        if unknown_outcome
        else explain(case, ruling)
    )
    preview = dict(case.preview)
    held = Held(
        approval=id,
        proposal=case.key,
        tool=case.tool,
        about="unknown_outcome" if unknown_outcome else "proposal",
        needs=still_needed(state, needs, given),
        again=again,
        expires=None if lifetime is None else run.kernel.clock.stamp(lifetime),
        args=case.values[case.editable],
        reason=reason,
        described=case.described,
        image=preview.pop("image", None),
    )
    if case.preview:
        held.content["preview"] = preview
    run.record(held)
    return run.state.approvals[id]


def _stop_for(approval: ApprovalState) -> Stop | None:
    if approval.status == "approved":
        return None
    if approval.status == "open":
        others = [need for need in approval.needs if need != REQUESTER]
        needs = others and f" It needs the approval of: {', '.join(others)}."
        return Stop("waiting", approval.opened.reason + (needs or ""))
    if approval.status == "expired":
        return Stop("expired", f"The approval expired at {approval.opened.expires}.")
    answer = approval.answers[-1]
    return Stop("rejected", f"Rejected by {answer.by.id}{f': {answer.reason}' if answer.reason else '.'}")
