"""Whether a ruling lets a proposal go ahead, and the approvals that it may wait for."""

from collections.abc import Iterable

from checkrein.config import ApprovalConfig
from checkrein.core.events import Event
from checkrein.core.state import ApprovalState, Proposal, State
from checkrein.core.status import Stop
from checkrein.kernel.cases import Case, explain, refusal_of
from checkrein.kernel.run import Run
from checkrein.kernel.waits import elapse
from checkrein.policy import Ruling


def authorise(run: Run, flow: ApprovalConfig, case: Case, ruling: Ruling) -> Stop | None:
    """None means that the proposal may take effect, or already has."""
    proposal = run.state.proposal(case.key)
    hold, groups = proposal.approval, approvers(flow, case, ruling)
    if proposal.result is not None or case.key in run.state.parked:
        return None
    missing = still_needed(run.state, groups, proposal.approved) if hold else []
    if proposal.intent is not None and (missing or not _can_repeat(proposal, case, ruling)):
        if hold is None or hold.opened.seq < proposal.intent.seq:
            hold = _open(run, flow, case, ruling, doubt=True)
        return None if hold.status == "approved" else _held(hold)
    if (hold is None or ruling.rung == "reject") and (stop := refusal_of(case, ruling)):
        return stop
    if hold is None and ruling.rung == "auto_approve":
        return None
    if hold is None or hold.status == "withdrawn" or (hold.status == "approved" and missing):
        hold = _open(run, flow, case, ruling, doubt=False)
    return None if hold.status == "approved" else _held(hold)


def approvers(flow: ApprovalConfig, case: Case, ruling: Ruling) -> list[str]:
    named = {*ruling.approvers, *((*flow.approvers, *case.approvers) if ruling.rung != "auto_approve" else ())}
    return sorted(named)


def still_needed(state: State, groups: Iterable[str], vouched: Iterable[Event]) -> list[str]:
    """The groups of which no member but the requester has approved."""
    requester = state.started.facts["actor"]
    met = {group for event in vouched if event.facts["actor"] != requester for group in event.facts["groups"]}
    return [group for group in groups if group not in met]


def approved_by(proposal: Proposal) -> list[str]:
    return list(dict.fromkeys(event.facts["actor"] for event in proposal.approved))


def expire(run: Run) -> None:
    """Record the expiry of each open approval whose time is up, and likewise of each wait."""
    elapse(run)
    for hold in run.state.open_approvals:
        if (expires := hold.opened.facts["expires"]) is not None and expires <= run.kernel.clock.stamp():
            run.record_raw("expired", {"approval": hold.id})


def _can_repeat(proposal: Proposal, case: Case, ruling: Ruling) -> bool:
    """It must have been safe to repeat then and be so now, and today's rules must not forbid it."""
    assert proposal.intent is not None
    in_doubt = (
        proposal.approval is not None
        and proposal.approval.unknown_outcome
        and proposal.approval.opened.seq > proposal.intent.seq
    )
    allowed = ruling.rung == "auto_approve" or (ruling.rung != "reject" and proposal.approval is not None)
    return bool(proposal.intent.facts["repeatable"]) and case.repeatable and allowed and not in_doubt


def _open(run: Run, flow: ApprovalConfig, case: Case, ruling: Ruling, *, doubt: bool) -> ApprovalState:
    approval = f"{run.id}-{len(run.state.approvals) + 1}"
    vouched = [] if doubt else run.state.proposal(case.key).approved
    lifetime = None if doubt else flow.approval_for
    reason = (
        f"{case.tool} was started and its outcome is unknown; a stalled process may still land it. Find out, then "
        "approve with --happened if it did, approve to run it again, or reject to stop the run."
        if doubt
        else explain(case, ruling)
    )
    facts = {
        "approval": approval,
        "proposal": case.key,
        "tool": case.tool,
        "about": "unknown_outcome" if doubt else "proposal",
        "needs": still_needed(run.state, approvers(flow, case, ruling), vouched),
        "expires": None if lifetime is None else run.kernel.clock.stamp(lifetime),
    }
    content = {"args": case.values[case.editable], "reason": reason}
    if preview := dict(case.preview):
        content |= ({"image": preview.pop("image")} if "image" in preview else {}) | {"preview": preview}
    run.record_raw("held", facts, content)
    return run.state.approvals[approval]


def _held(hold: ApprovalState) -> Stop:
    if hold.status == "open":
        needs = hold.needs and f" It needs the approval of: {', '.join(hold.needs)}."
        return Stop("waiting", hold.opened.content["reason"] + (needs or ""))
    if hold.status == "expired":
        return Stop("expired", f"The approval expired at {hold.opened.facts['expires']}.")
    answer = hold.answers[-1]
    reason = answer.content.get("reason")
    return Stop("rejected", f"Rejected by {answer.facts['actor']}{f': {reason}' if reason else '.'}")
