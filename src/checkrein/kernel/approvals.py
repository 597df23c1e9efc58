"""What people do to a run: approve, reject, cancel. None of it calls a model or runs an effect."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from checkrein.core.actors import Actor
from checkrein.core.errors import InputError, NotAllowed, NotFound
from checkrein.core.events import Event
from checkrein.core.state import ApprovalState
from checkrein.core.status import RESUMABLE
from checkrein.journal.database import WriteConflict
from checkrein.kernel.advance import case_of, move
from checkrein.kernel.authority import approvers, expire, still_needed
from checkrein.kernel.cases import explain, rule
from checkrein.kernel.flow import Flow, FlowOf
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run, child_id

Give = Callable[[Run, Flow, ApprovalState], None]


def find(kernel: Kernel, approval: str, actor: Actor | None) -> tuple[Run, ApprovalState]:
    approval = approval.strip().lower()
    try:
        run = Run.load(kernel, approval.partition("-")[0], actor)
        return run, run.state.approvals[approval]
    except (InputError, KeyError):
        raise NotFound(f"there is no approval {approval[:80]!r}; checkrein approvals lists them") from None


async def answer(kernel: Kernel, flow_of: FlowOf, approval: str, actor: Actor, give: Give) -> Run:
    """Record one person's answer. Of two at once, the second finds the first's on record."""
    while True:
        run, hold = find(kernel, approval, actor)
        flow = flow_of(run.state)
        expire(run)
        if hold.status != "expired":
            require_open(run, hold)
            give(run, flow, hold)
        with suppress(WriteConflict):
            await _wind_up(run, flow)
            return run


async def _wind_up(run: Run, flow: Flow) -> None:
    """Commit, and end the run if nothing is left to do."""
    if run.state.status == "waiting" and run.pending:
        run.stop(await move(run, flow))
    run.commit()


def require_open(run: Run, hold: ApprovalState) -> None:
    if hold.status == "withdrawn":
        raise NotAllowed(f"{hold.id} is closed, because the run has gone on without it")
    if hold.status != "open":
        last = hold.answers[-1]
        raise NotAllowed(f"{hold.id} was already {hold.status} by {last.facts['actor']} at {last.at}")
    if hold not in run.state.open_approvals:
        raise NotAllowed(f"{hold.id} is closed, because its run is {run.state.status}")


def approve(
    run: Run,
    flow: Flow,
    hold: ApprovalState,
    actor: Actor,
    *,
    edit: Any,
    reason: str,
    happened: bool,
    version: int | None,
) -> None:
    if version not in (None, hold.version):
        raise NotAllowed(f"{hold.id} was edited after you saw it, so nothing is approved; look at it again")
    if happened and not hold.unknown_outcome:
        raise InputError(f"{hold.id} is about a call that has not been started, so it cannot have happened")
    if edit is not None and hold.unknown_outcome:
        raise InputError(f"{hold.id} is about a call that was already started, so it cannot be edited")
    case, vouched = case_of(flow, run.state, hold.proposal), run.state.proposal(hold.proposal).approved
    ruling = rule(run, case)
    groups = approvers(flow.config, case, ruling)
    _require_member(run, hold, actor, groups)
    content: dict[str, Any] = {"reason": reason} if reason else {}
    if edit is not None:
        checked = flow.check_edit(run.state, hold.proposal, edit)
        if checked != case.values[case.editable]:
            content["edit"] = {case.editable: checked}
            case, vouched = flow.edited(run.state, case, checked), []
            ruling = rule(run, case)
            groups = approvers(flow.config, case, ruling)
    if ruling.rung == "reject" and not happened:
        what = "this edit" if "edit" in content else "it"
        raise NotAllowed(
            f"{hold.id} stays open: the rules reject {what}, so nobody can approve it. {explain(case, ruling)}"
        )
    facts = {"approval": hold.id, **actor.facts(), "edited": "edit" in content, "happened": happened}
    if hold.unknown_outcome and vouched and vouched[-1].facts["happened"] != happened:
        raise NotAllowed(f"{vouched[-1].facts['actor']} gave the other answer to {hold.id}; agree, or reject it")
    needs = still_needed(run.state, groups, [*vouched, Event.stored("approved", "", facts, {}, 0)])
    if vouched and needs and needs == still_needed(run.state, groups, vouched):
        raise NotAllowed(f"{hold.id} now needs a member of {' and of '.join(needs)}")
    run.record_raw("approved", facts | {"needs": needs}, content)


def reject(run: Run, flow: Flow, hold: ApprovalState, actor: Actor, *, reason: str) -> None:
    # The requester may always withdraw.
    if actor.id != run.state.actor.id:
        ruling = rule(run, case := case_of(flow, run.state, hold.proposal))
        _require_member(run, hold, actor, approvers(flow.config, case, ruling))
    run.record_raw("rejected", {"approval": hold.id, **actor.facts()}, {"reason": reason} if reason else {})


def _require_member(run: Run, hold: ApprovalState, actor: Actor, groups: list[str]) -> None:
    if groups and actor.id == run.state.actor.id:
        raise NotAllowed(f"{actor.id} made this request, so another member of {' or '.join(groups)} must approve it")
    if groups and not set(groups) & set(actor.groups):
        raise NotAllowed(f"{hold.id} is for a member of {' or '.join(groups)} to answer, and {actor.id} is not one")


def cancel(kernel: Kernel, run_id: str, actor: Actor, reason: str) -> Run:
    """A process that is advancing the run learns of it at its next commit, before any further call."""
    while True:
        run = Run.load(kernel, run_id, actor)
        if run.state.status not in (*RESUMABLE, "needs_info", "suggested") or run.state.pruned:
            raise NotAllowed(f"run {run.id} has already ended as {run.state.status}")
        with suppress(WriteConflict):
            close(run, actor, reason)
            run.commit()
            break
    cancel_children(run, actor, reason)
    return run


def cancel_children(run: Run, actor: Actor, reason: str) -> None:
    for key, proposal in run.state.proposals.items():
        if proposal.intent and not proposal.result:
            # Most effects are not child runs, and a child may have ended already.
            with suppress(InputError, NotAllowed):
                cancel(run.kernel, child_id(run.kernel, run.id, key), actor, reason)


def close(run: Run, actor: Actor, reason: str) -> None:
    started = [p.intent.facts["tool"] for p in run.state.proposals.values() if p.intent and not p.result]
    said = f"Cancelled by {actor.id}{f': {reason}' if reason else '.'}"
    if started:
        said += f" {', '.join(started)} had been started, and may have taken effect."
    # The sweep drops the content, once no process can add to it.
    brief = {"keep_until": run.kernel.clock.stamp()} if run.state.brief else {}
    run.record_raw("stopped", {"status": "cancelled", **actor.facts(), **brief}, {"reason": said})


async def lapse(run: Run, flow: Flow) -> None:
    """Record the expiry of a run's overdue approvals, and what follows from it."""
    expire(run)
    await _wind_up(run, flow)
