"""Builds the result of each kind of run from its events alone, so that it needs no configuration."""

from typing import Any

from checkrein.core.actors import REQUESTER, Actor, groups_among
from checkrein.core.events import Acted, Observed, Stopped
from checkrein.core.money import Tokens, to_usd
from checkrein.core.results import AgentResult, Approval, CallSummary, Decision, Result, Suggestion, TeamResult
from checkrein.core.state import ApprovalState, State
from checkrein.core.status import Stop
from checkrein.flows.agent.transcript import COUNTED, STEP, Transcript
from checkrein.flows.team import description, team_progress

DECISION = "decision"
"""The key of a decision's one question and one proposal."""


def result_of(state: State, *, alive: bool = False, repeat: bool = False) -> Result:
    """`alive` says whether some process is advancing the run."""
    status, stopped = state.status, state.stopped
    reason = stopped.reason if stopped and stopped.content else "Its content was pruned."
    if state.queued:
        reason = "It waits for a worker to take it up."
    elif status == "running":
        status = "running" if alive else "interrupted"
        reason = (
            "Another process is running it." if alive else "Its process stopped. Continue it with checkrein resume."
        )
    started = state.started
    common: dict[str, Any] = {
        "run": state.run,
        "name": state.name,
        "status": status,
        "reason": reason,
        "cause": stopped.cause if stopped else None,
        "output": stopped.output if stopped else None,
        "approvals": [
            *(approval.id for approval in state.open_approvals),
            *(stopped.waits_for if stopped else ()),
        ],
        "waits": state.waits,
        "cost_usd": None if state.cost is None or _is_unmetered(state) else to_usd(state.cost),
        "tokens": state.tokens,
        "actor": state.actor.id,
        "tenant": state.actor.tenant,
        "started": state.started.at,
        "repeat": repeat,
    }
    if started.flow == "agent":
        return _agent(state, common)
    if started.flow == "team":
        return _team(state, common)
    if started.flow == "capability":
        return Suggestion(**common, expires=state.keep_until if status in ("suggested", "done") else None)
    return _decision(state, common) if started.flow == "decision" else Result(**common)


def refusal(state: State | None, stop: Stop, actor: Actor) -> Suggestion:
    """The answer to an accept or an undo that changed nothing. It shows nothing of the run but its id."""
    return Suggestion(
        run=state.run if state else "",
        name=state.name if state else "",
        status=stop.status,
        reason=stop.reason,
        cause=stop.cause,
        output=None,
        approvals=[],
        cost_usd="0",
        tokens=Tokens(),
        actor=actor.id,
        tenant=actor.tenant,
        started=state.started.at if state else "",
    )


def _agent(state: State, common: dict[str, Any]) -> AgentResult:
    transcript = None if state.pruned else Transcript.of(state)
    causes = (event.cause for event in reversed(state.events) if isinstance(event, Stopped))
    verdict = next((cause for cause in causes if cause in ("verified", "unchecked")), None)
    return AgentResult(
        **common,
        verified=state.status == "done" and verdict == "verified",
        steps=sum(key.startswith(STEP) and tries[-1].outcome in COUNTED for key, tries in state.answers.items()),
        history=[CallSummary(tool=call["tool"], args=call["args"], status=call["status"]) for call in transcript.calls]
        if transcript
        else [],
        parent=state.started.parent,
    )


def _team(state: State, common: dict[str, Any]) -> TeamResult:
    return TeamResult(
        **common,
        verified=state.status == "done",
        steps=sum(event.used["steps"] for event in state.events if isinstance(event, Acted) and event.used),
        history=[],
        parent=None,
        complexity=team_progress.complexity(state),
        minutes=team_progress.minutes(state),
        tasks=team_progress.tasks(state),
        branch=team_progress.last_branch(state) or None,
        description=description.describe(state),
    )


def _decision(state: State, common: dict[str, Any]) -> Decision:
    proposal = state.proposal(DECISION)
    ruled = proposal.rulings[-1] if proposal.rulings else None
    recommended, decision = (ruled.recommended, ruled.rung) if ruled else (None, None)
    if proposal.approval is not None and not proposal.approval.unknown_outcome and decision != "reject":
        # Once a person has it, it is theirs, even if an edit or new rules would have let it through.
        decision = "human_review"
    return Decision(
        **common | {"output": state.answer(DECISION)},
        recommended=recommended,
        decision=decision,
        overridden=recommended is not None and recommended != decision,
        rules=list(ruled.rules) if ruled else [],
        effect=proposal.result.value if proposal.result else None,
        amends=state.started.amends,
    )


def _is_unmetered(state: State) -> bool:
    """An outside agent calls its model itself, unless an integration reports those calls."""
    return state.started.flow == "guard" and not any(state.tokens)


def approval_of(state: State, approval: ApprovalState, *, for_approvers: bool = False) -> Approval:
    """Unless it is `for_approvers`, it holds nothing that came from a look-up, and no quota's total."""
    shown = approval.shown if approval.shown and for_approvers and not approval.unknown_outcome else Observed()
    proposal, opened = state.proposal(approval.proposal), approval.opened
    ruled = proposal.rulings[-1]
    return Approval(
        id=approval.id,
        run=state.run,
        name=state.name,
        tool=opened.tool,
        args=next(iter(proposal.edit.values()), opened.args),
        rules=list(ruled.rules),
        reason=shown.full_reason or opened.reason,
        recommended=ruled.recommended,
        needs=groups_among(approval.needs),
        confirm=REQUESTER in approval.needs,
        unknown_outcome=approval.unknown_outcome,
        requester=state.actor.id,
        tenant=state.actor.tenant,
        opened=opened.at,
        expires=opened.expires,
        preview={**opened.preview, **({} if approval.edits else opened.described)},
        screenshot=opened.image,
        # After an edit they would be those of another call.
        lookups={} if approval.edits else dict(shown.lookups),
        quotas=[] if approval.edits else list(shown.quotas),
    )


def is_an_approver(state: State, approval: ApprovalState, viewer: Actor | None) -> bool:
    """The requester is one only where anybody may answer. To confirm a call is not to review it."""
    return viewer is None or viewer.id != state.actor.id or not approval.opened.needs
