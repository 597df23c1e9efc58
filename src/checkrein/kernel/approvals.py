"""What people do to a run: approve, reject, cancel. None of it calls a model or runs an effect."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from checkrein.core.actors import REQUESTER, REVIEWER, Actor, format_needs, groups_among
from checkrein.core.errors import InputError, NotAllowed, NotFound
from checkrein.core.events import Approved, Rejected, Stopped
from checkrein.core.state import ApprovalState
from checkrein.core.status import RESUMABLE
from checkrein.journal.database import WriteConflict
from checkrein.kernel.advance import case_of, move
from checkrein.kernel.authority import expire, is_refused, needed, still_needed
from checkrein.kernel.cases import Case, explain, rule
from checkrein.kernel.flow import Flow, FlowOf
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run, child_id, run_id_of
from checkrein.kernel.undo import is_undo
from checkrein.policy import Ruling

Answer = Callable[[Run, Flow, ApprovalState], None]


class RefusedByRules(NotAllowed):
    """The rules refuse a proposal, or an edit of it, so no yes can count."""

    grounds: str = ""
    rules: Sequence[str] = ()


class Outlook(NamedTuple):
    """What today's rules make of an open approval."""

    needs: list[str]
    reason: str
    refusals: dict[str, str]
    """Why the actor may not `approve`, `edit` or `reject` it. What they may do is absent."""


async def find(kernel: Kernel, id: str, actor: Actor | None) -> tuple[Run, ApprovalState]:
    if not isinstance(id, str):
        raise InputError(f"give the id of one approval, as text, not a {type(id).__name__}")
    id = id.strip().lower()
    waiting = ""
    with suppress(InputError):
        run = await Run.load(kernel, run_id_of(id), actor)
        if id in run.state.approvals:
            return run, run.state.approvals[id]
        waiting = ", ".join(approval.id for approval in run.state.open_approvals)
    advice = f"that run is waiting for {waiting}" if waiting else "checkrein approvals lists them"
    raise NotFound(f"there is no approval {id[:80]!r}; {advice}")


async def answer(kernel: Kernel, flow_of: FlowOf, id: str, actor: Actor, record_answer: Answer) -> Run:
    """Record one person's answer. Of two at once, the second finds the first's on record."""
    while True:
        run, approval = await find(kernel, id, actor)
        flow = flow_of(run.state)
        expire(run)
        if approval.status != "expired":
            require_open(run, approval)
            await flow.load_related(run, for_undo=is_undo(approval.proposal))
            record_answer(run, flow, approval)
        with suppress(WriteConflict):
            await _wind_up(run, flow)
            return run


async def _wind_up(run: Run, flow: Flow) -> None:
    """Commit, and end the run if nothing is left to do."""
    if run.state.status == "waiting" and run.pending:
        await run.stop(await move(run, flow))
    await run.commit()


def require_open(run: Run, approval: ApprovalState) -> None:
    if approval.status == "withdrawn":
        raise NotAllowed(f"{approval.id} is closed, because the run has gone on without it")
    if approval.status != "open":
        last = approval.answers[-1]
        raise NotAllowed(f"{approval.id} was already {approval.status} by {last.by.id} at {last.at}")
    if approval not in run.state.open_approvals:
        raise NotAllowed(f"{approval.id} is closed, because its run is {run.state.status}")


def approve(
    run: Run,
    flow: Flow,
    approval: ApprovalState,
    actor: Actor,
    *,
    edit: Any,
    reason: str,
    happened: bool,
    version: int | None,
) -> None:
    if version not in (None, approval.version):
        raise NotAllowed(f"{approval.id} was edited after you saw it, so nothing is approved; look at it again")
    if happened and not approval.unknown_outcome:
        raise InputError(f"{approval.id} is about a call that has not been started, so it cannot have happened")
    if edit is not None and approval.unknown_outcome:
        raise InputError(f"{approval.id} is about a call that was already started, so it cannot be edited")
    case, given = case_of(flow, run.state, approval.proposal), run.state.proposal(approval.proposal).approved
    ruling = rule(run, case)
    groups = needed(run.state, flow.config, case, ruling, unknown_outcome=approval.unknown_outcome)
    _require_member(run, approval, actor, groups)
    changed: dict[str, Any] = {}
    if edit is not None:
        checked = flow.check_edit(run.state, approval.proposal, edit)
        if checked != case.values[case.editable]:
            changed = {case.editable: checked}
            case, given = flow.edited(run.state, case, checked), []
            ruling = rule(run, case, edited=True)
            groups = needed(run.state, flow.config, case, ruling)
    if is_refused(case, ruling) and not happened:
        raise _refusal(approval, case, ruling, "this edit" if changed else "it")
    if approval.unknown_outcome and given and given[-1].happened != happened:
        raise NotAllowed(
            f"{given[-1].by.id} disagrees on whether {approval.id} happened; give the same answer, or reject it"
        )
    yes = partial(
        Approved, approval=approval.id, by=actor, edited=bool(changed), happened=happened, reason=reason, edit=changed
    )
    needs = still_needed(run.state, groups, [*given, yes(needs=())])
    if given and needs and needs == still_needed(run.state, groups, given):
        raise NotAllowed(f"{approval.id} now needs {format_needs(needs)}")
    did_not_happen = approval.unknown_outcome and not happened and not needs
    run.record(yes(needs=needs, released=run.state.proposal(approval.proposal).reserved if did_not_happen else ()))


def reject(run: Run, flow: Flow, approval: ApprovalState, actor: Actor, *, reason: str, revise: bool = False) -> None:
    if revise and not flow.can_revise(approval.proposal):
        raise InputError(f"{approval.id} is not a team's plan, so it cannot be sent back; reject it with a reason")
    if revise and not reason.strip():
        raise InputError("give a reason with it, so that the planner knows what to change")
    # The requester may always withdraw.
    if not actor.is_same(run.state.actor):
        ruling = rule(run, case := case_of(flow, run.state, approval.proposal))
        groups = needed(run.state, flow.config, case, ruling, unknown_outcome=approval.unknown_outcome)
        _require_member(run, approval, actor, groups)
    run.record(Rejected(approval=approval.id, by=actor, reason=reason, revise=revise))


def outlook(run: Run, flow: Flow, approval: ApprovalState, actor: Actor | None) -> Outlook:
    """By the checks that an answer would meet. Today's ruling is added to `run`, which is not to be committed."""
    ruling = rule(run, case := case_of(flow, run.state, approval.proposal))
    groups = needed(run.state, flow.config, case, ruling, unknown_outcome=approval.unknown_outcome)
    given, refusals = run.state.proposal(approval.proposal).approved, {}
    needs = still_needed(run.state, groups, given)
    if is_refused(case, ruling) and not approval.unknown_outcome:
        refusals["approve"] = str(_refusal(approval, case, ruling, "it"))
    elif actor and given and needs and run.state.speaks_for(actor).isdisjoint(needs):
        refusals["approve"] = f"{approval.id} now needs {format_needs(needs)}"
    if actor:
        try:
            _require_member(run, approval, actor, groups)
        except NotAllowed as refusal:
            barred = ("approve", "edit") if actor.is_same(run.state.actor) else ("approve", "edit", "reject")
            refusals = dict.fromkeys(barred, str(refusal))
    return Outlook(needs, explain(case, ruling), refusals)


def _refusal(approval: ApprovalState, case: Case, ruling: Ruling, subject: str) -> RefusedByRules:
    what, grounds = ("reject {}" if ruling.rung == "reject" else "send {} back").format(subject), explain(case, ruling)
    refusal = RefusedByRules(f"{approval.id} stays open: the rules {what}, so nobody can approve it. {grounds}")
    refusal.grounds, refusal.rules = grounds, [fired.id for fired in ruling.fired if fired.rung != "human_review"]
    return refusal


def _require_member(run: Run, approval: ApprovalState, actor: Actor, needs: list[str]) -> None:
    requester, groups = run.state.actor, groups_among(needs)
    if REQUESTER in needs and actor.is_same(requester):
        return
    if run.state.started.chat and actor.id == requester.id:
        raise NotAllowed(f"this conversation is {actor.id}'s, so someone else must approve {approval.id}")
    if needs and not groups and REVIEWER not in needs:
        raise NotAllowed(f"{approval.id} is for {requester.id} to confirm, and nobody else can answer it")
    if groups and actor.id == requester.id:
        raise NotAllowed(f"{actor.id} made this request, so another member of {' or '.join(groups)} must approve it")
    if groups and not set(groups) & set(actor.groups):
        raise NotAllowed(f"{approval.id} is for a member of {' or '.join(groups)} to answer, and {actor.id} is not one")


async def cancel(kernel: Kernel, run_id: str, actor: Actor, reason: str) -> Run:
    """A process that is advancing the run learns of it at its next commit, before any further call."""
    while True:
        run = await Run.load(kernel, run_id, actor)
        if run.state.status not in (*RESUMABLE, "needs_info", "suggested") or run.state.pruned:
            raise NotAllowed(f"run {run.id} has already ended as {run.state.status}")
        with suppress(WriteConflict):
            close(run, actor, reason)
            await run.commit()
            break
    await cancel_children(run, actor, reason)
    return run


async def cancel_children(run: Run, actor: Actor, reason: str) -> None:
    for key, proposal in run.state.proposals.items():
        if proposal.intent and not proposal.result:
            # Most effects are not child runs, and a child may have ended already.
            with suppress(InputError, NotAllowed):
                await cancel(run.kernel, child_id(run.kernel, run.id, key), actor, reason)


def close(run: Run, actor: Actor, reason: str) -> None:
    started = [p.intent.tool for p in run.state.proposals.values() if p.intent and not p.result]
    said = f"Cancelled by {actor.id}{f': {reason}' if reason else '.'}"
    if started:
        said += f" {', '.join(started)} had been started, and may have taken effect."
    # The sweep drops the content, once no process can add to it.
    keep_until = run.kernel.clock.stamp() if run.state.brief else None
    run.record(Stopped(status="cancelled", by=actor, keep_until=keep_until, reason=said))


async def lapse(run: Run, flow: Flow) -> None:
    """Record the expiry of a run's overdue approvals, and what follows from it."""
    expire(run)
    await _wind_up(run, flow)
