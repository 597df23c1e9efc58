"""A person's own acts on a finished proposal: using a grant, and asking for an undo."""

from contextlib import suppress
from typing import Any, NamedTuple

from checkrein.core.actors import Actor
from checkrein.core.errors import InputError
from checkrein.core.events import Accepted, Declined, Observed, Undoing
from checkrein.core.state import State
from checkrein.core.status import RESUMABLE, Stop
from checkrein.journal import queries
from checkrein.journal.database import WriteConflict
from checkrein.kernel import grants
from checkrein.kernel.advance import advance, turn
from checkrein.kernel.cases import refusal_of
from checkrein.kernel.flow import Flow, FlowOf
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run
from checkrein.kernel.switch import why_off
from checkrein.kernel.undo import outstanding, what_stays

MOST_DECLINED = 10
"""Misuses of one grant that go on record, so that whoever holds it cannot fill the journal."""


class Refusal(NamedTuple):
    """Nothing was done."""

    state: State | None
    """The run, where the actor may know of it."""
    stop: Stop


async def accept(
    kernel: Kernel,
    flow_of: FlowOf,
    grant: str,
    actor: Actor,
    deps: Any,
    *,
    edit: Any,
    name: str | None,
    subject: object,
) -> State | Refusal:
    """A refusal leaves the grant as it was."""
    await kernel.open()
    if (claims := grants.read(kernel, grant)) is None:
        return Refusal(None, grants.FORGED)
    while True:
        async with turn(kernel, claims["jti"]) as run:
            state = run.state
            if misuse := grants.misuse(kernel, claims, actor, name, subject):
                if sum(isinstance(event, Declined) for event in state.events) < MOST_DECLINED:
                    run.record(Declined(by=actor, cause=misuse.cause))
                with suppress(WriteConflict):
                    await run.commit()
                return Refusal(state if actor.sees(state.actor.tenant) else None, misuse)
            if refusal := await grants.spent(kernel, state) or why_off(
                kernel, await kernel.query(queries.switches), state.name
            ):
                return Refusal(state, refusal._replace(cause=refusal.cause or "off"))
            flow = flow_of(state)
            if refusal := await _use_grant(run, flow, actor, edit):
                return Refusal(state, refusal)
            await advance(run, flow, deps)
            # Unclaimed, it lost a race for the subject, and the next round says to whom.
            if run.claimed:
                return run.state


async def _use_grant(run: Run, flow: Flow, actor: Actor, edit: Any) -> Stop | None:
    """The acceptance stays pending, and is committed together with the effect's intent."""
    state = run.state
    assert state.granted is not None
    key = state.granted.proposal
    offered = flow.case(state, key)
    # Today's contract applies to an unedited suggestion too.
    checked = flow.check_edit(state, key, offered.values[offered.editable] if edit is None else edit)
    edited = checked != offered.values[offered.editable]
    if state.started.scrubbed or (not edited and state.answers[key][-1].scrubbed):
        return Stop("rejected", "It held a secret, which was removed, so it cannot be applied.", cause="secret")
    voids = await run.kernel.query(queries.other_grants, run.id, state.granted.subject_key)
    changed = {offered.editable: checked} if edited else {}
    run.claim()
    run.record(Accepted(proposal=key, by=actor, edited=edited, voids=voids, edit=changed))
    case = flow.case(state, key)
    nothing_yet = Observed(now=run.kernel.clock.stamp())
    return refusal_of(case, run.kernel.policy.rule(case.target, case.values, observed=nothing_yet, age="stale"))


async def undo(kernel: Kernel, flow_of: FlowOf, run_id: str, actor: Actor, deps: Any) -> State | Refusal:
    run_id = (await Run.load(kernel, run_id, actor)).id
    while True:
        async with turn(kernel, run_id) as run:
            flow, stopped = flow_of(run.state), run.state.stopped
            if refusal := await cannot_undo(run, flow, actor):
                return Refusal(run.state, refusal)
            assert stopped is not None
            run.claim()
            run.record(Undoing(by=actor, after=stopped.seq))
            await advance(run, flow, deps)
            if run.claimed:
                if kernel.journal.must_forget(None):
                    await kernel.read(kernel.journal.forget, kernel.clock.stamp())
                return run.state


async def cannot_undo(run: Run, flow: Flow, actor: Actor) -> Stop | None:
    state = run.state
    theirs = (actor.id, actor.tenant) == (state.actor.id, state.actor.tenant)
    if state.granted and not theirs and not set(actor.groups) & set(flow.config.approvers):
        return Stop("rejected", "Another person accepted this, and only they can undo it.", cause="person")
    if state.lineage:
        raise InputError(f"run {state.run} is part of run {state.lineage[0][0]}; undo that one")
    if state.status == "undone":
        return Stop("rejected", "It was already undone; an undo works once.", cause="used")
    if state.status in ("running", "waiting") or (state.accepted and state.status in RESUMABLE):
        raise InputError(f"run {state.run} has not ended; resume or cancel it first")
    ends = state.stopped.keep_until if state.stopped else None
    if state.status == "done" and ends is not None and ends <= run.kernel.clock.stamp():
        return Stop("expired", f"The time for an undo ended at {ends}.", cause="expired")
    await flow.load_related(run, for_undo=True)
    if state.pruned or not any(reversal.effect for reversal in outstanding(flow, state)):
        stays = "" if state.pruned else what_stays(outstanding(flow, state))
        return Stop("rejected", f"There is nothing that can be undone.{stays}", cause="nothing")
    return None
