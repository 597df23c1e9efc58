"""Standing approvals: a yes to one of the guard's approvals that holds for the same call until it ends."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from checkrein.core.actors import Actor, groups_among
from checkrein.core.clock import parse_duration
from checkrein.core.errors import InputError, NotAllowed, StoreError
from checkrein.core.events import Stopped, Told
from checkrein.core.results import Printable
from checkrein.core.state import State
from checkrein.core.values import canonical
from checkrein.flows.authorisation import RuledCall
from checkrein.flows.guard.events import ApprovalStarted, GuardedCall, StandingGranted
from checkrein.flows.guard.flow import GUARD
from checkrein.journal import queries
from checkrein.journal.database import WriteConflict
from checkrein.journal.store import reading
from checkrein.kernel.authority import approved_by, still_needed
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import Run
from checkrein.kernel.standalone_approval import KEY, ApprovalRequest, StandaloneApproval, args_asked_about

USUAL, LONGEST = timedelta(days=30), timedelta(days=365)
MOST_SEARCHED = 20
"""Of the approvals of one call, newest first."""
_STANDING = "standing"


@dataclass(frozen=True, kw_only=True)
class StandingApproval(Printable):
    """An approval that lets a guarded agent repeat the same call freely, until it expires or is withdrawn."""

    id: str
    tool: str
    args: Any
    folder: str
    """Where the call is made."""
    rules: list[str]
    requester: str
    tenant: str | None
    approved_by: list[str]
    expires: str


def scope_of(kernel: Kernel, calls: Sequence[RuledCall], groups: list[str]) -> str | None:
    """A digest of the fired rules and the facts about paths. None where no standing approval may cover the calls."""
    rules = {rule.id: rule.when for rule in kernel.config.rules}
    fired = [one for _, ruling in calls for one in ruling.fired]
    # A live rule, such as a quota, has other grounds each time, and the requester is no group.
    if any(one.error or one.live or one.id not in rules for one in fired) or groups != groups_among(groups):
        return None
    if any(case.at_least != "auto_approve" or case.target.confirm for case, _ in calls):
        return None
    looked = [case.details.view(GuardedCall).call.get("looked") for case, _ in calls if case.details]
    return kernel.journal.blind(canonical([sorted([one.id, rules[one.id]] for one in fired), looked]))


def can_stand(state: State) -> bool:
    return state.started.flow == KEY and state.started.view(ApprovalStarted).scope is not None


def duration(given: str | timedelta | None) -> timedelta:
    try:
        lasts = USUAL if given is None else parse_duration(given)
    except ValueError as error:
        raise InputError(str(error)) from None
    if not timedelta() < lasts <= LONGEST:
        raise InputError(f"a standing approval must last longer than 0, and at most {LONGEST.days} days")
    return lasts


def grant(run: Run, actor: Actor, lasts: timedelta) -> None:
    """Record it beside the actor's yes, in the same commit."""
    if not can_stand(run.state):
        raise NotAllowed(
            "this can be approved only once: a standing approval is for a guarded call that rules hold, and never for "
            "an unknown outcome, a quota, a confirmation, a protected file, an integration's call or the guard itself"
        )
    until = run.kernel.clock.stamp(lasts)
    run.record(
        StandingGranted(
            about=_STANDING,
            by=actor,
            until=until,
            text=f"The same call now passes until {until[:16].replace('T', ' ')} UTC.",
        )
    )


def until(state: State) -> str | None:
    """When it ends, if everyone who approved it made it stand."""
    told = [event.view(StandingGranted) for event in state.events if isinstance(event, Told)]
    ends = {event.by.id: event.until for event in told if event.about == _STANDING and event.by}
    people = approved_by(state.proposal(KEY))
    return min(ends.values()) if people and ends.keys() == set(people) else None


def stands(state: State, now: str) -> bool:
    return can_stand(state) and state.status == "done" and not state.pruned and (until(state) or "") > now


async def find(
    flow: StandaloneApproval, run: Run, about: list[Any], args: Any, scope: str, groups: list[str]
) -> str | None:
    """The id of a standing approval that covers a call. It is read afresh each time, so a withdrawal holds at once."""
    kernel = run.kernel
    for earlier in (await flow.asked_before(kernel, run.state.actor, about))[:MOST_SEARCHED]:
        state = (await Run.load(kernel, earlier)).state
        if stands(state, kernel.clock.stamp()) and state.started.view(ApprovalStarted).scope == scope:
            proposal = state.proposal(KEY)
            if (
                proposal.approval
                and args_asked_about(state) == args
                and not still_needed(state, groups, proposal.approved)
            ):
                return proposal.approval.id
    return None


def listed(kernel: Kernel, tenant: str | None) -> Iterator[StandingApproval]:
    """Oldest first. It blocks."""
    journal, now, oldest = kernel.journal, kernel.clock.stamp(), kernel.clock.stamp(-LONGEST)
    among = queries.RunFilter(tenant, GUARD, "done", flow=KEY, since=oldest)
    for run in queries.runs_with_fact(journal.database, among, "about", _STANDING):
        try:
            with reading(run):
                state = journal.fold(journal.rows(run))
        except StoreError:
            continue  # It lets no call pass, and must not hide the others.
        if stands(state, now):
            asked, proposal = state.started.view(ApprovalRequest), state.proposal(KEY)
            assert proposal.approval is not None
            yield StandingApproval(
                id=proposal.approval.id,
                tool=asked.what,
                args=args_asked_about(state),
                folder=asked.preview.get("folder", "."),
                rules=list(asked.rules),
                requester=state.actor.id,
                tenant=state.actor.tenant,
                approved_by=approved_by(proposal),
                expires=until(state) or now,
            )


async def withdraw(kernel: Kernel, run: Run, actor: Actor, reason: str) -> Run:
    """Anyone may, since it only makes the guard ask again."""
    while stands(run.state, kernel.clock.stamp()):
        said = f"The standing approval was withdrawn by {actor.id}{f': {reason}' if reason else '.'}"
        with suppress(WriteConflict):
            run.record(Stopped(status="cancelled", by=actor, cause="withdrawn", reason=said))
            await run.commit()
            break
        run = await Run.load(kernel, run.id)
    return run
