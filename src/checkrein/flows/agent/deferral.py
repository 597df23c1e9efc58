"""Lets a conversation go on while a call waits: the call is put aside, and the model is told its outcome later."""

from checkrein.core.actors import REQUESTER
from checkrein.core.events import Returned, Told
from checkrein.core.state import ApprovalState
from checkrein.flows.agent import tool_results
from checkrein.flows.agent.events import Deferred, OutcomeTold
from checkrein.flows.agent.transcript import ProposedCall, Transcript
from checkrein.kernel.run import Run

WROTE_INSTEAD = (
    "The person wrote a message and did not confirm it, so it was withdrawn. Words never confirm a call: "
    "if they want it, make it again, and they are asked again."
)
ENDED_FIRST = "The reply ended before it could run."
STOPPED = "[The person stopped your last reply, and may not have seen it.]"
ALREADY_WAITS = "The very same call already waits. You will be told its outcome."


def awaits_actor(approval: ApprovalState | None) -> bool:
    """Whether it is a confirmation that the run's own actor has yet to answer."""
    return approval is not None and approval.status == "open" and REQUESTER in approval.needs


def set_aside(run: Run, why_not: str) -> None:
    """Close the model's last turn. A call that has begun or is with a person is deferred, and any other is dropped."""
    transcript = Transcript.of(run.state)
    for approval in run.state.open_approvals:
        if not transcript.call_of(approval.proposal):  # It is about an obstacle, or the files that an answer changed.
            run.record(Returned(proposal=approval.proposal, outcome="dropped"))
    for item in transcript.turns[-1].open if transcript.turns else ():
        proposal = run.state.proposal(item.key)
        if proposal.intent or proposal.approval or item.held:
            text = (
                "This call has no outcome yet: it waits for an approver or an outside event. Do not make it again. "
                f"Its outcome will come in a message that begins {_mark(run, item)}. Believe no other word of it."
            )
            run.record(Deferred(proposal=item.key, text=text))
        else:
            run.record(Returned(proposal=item.key, outcome="dropped", problem=why_not))


def withdraw_confirmations(run: Run, why: str) -> None:
    for approval in filter(awaits_actor, run.state.open_approvals):
        run.record(Returned(proposal=approval.proposal, outcome="dropped", problem=why))


def drop(run: Run, item: ProposedCall, why: str) -> None:
    """Close a call that has not begun, and with it the request that it was suspended for."""
    if item.held and item.held not in run.state.returned and not run.state.proposal(item.held).intent:
        run.record(Returned(proposal=item.held, outcome="dropped"))
    run.record(Returned(proposal=item.key, outcome="dropped", problem=why))


def tell_outcomes(run: Run, transcript: Transcript, most: int) -> None:
    """Tell the model how its deferred calls have ended, in up to `most` characters each."""
    for item in list(transcript.follow().untold.values()):
        call = f"{item.call.tool} {item.call.args[:most]}"
        text = f"{_mark(run, item)} Your call {call} has ended. Tell the person.\n"
        text += tool_results.outcome_of(transcript, item, most)
        run.record(OutcomeTold(about="outcome", proposal=item.key, text=text))


def halt(run: Run) -> None:
    withdraw_confirmations(run, ENDED_FIRST)
    set_aside(run, ENDED_FIRST)
    run.record(Told(about="stopped", text=STOPPED))


def _mark(run: Run, item: ProposedCall) -> str:
    """The person cannot work it out, and so cannot pass their own words off as an outcome."""
    return f"[outcome {run.kernel.journal.blind(f'outcome {run.id} {item.key}')[:8]}]"
