"""Reads from the journal what a trial did, with what only a harness can know of it."""

from collections.abc import Iterator
from decimal import Decimal

from checkrein.core.actors import REQUESTER
from checkrein.core.events import Held, Ruled, Told
from checkrein.core.ladder import highest
from checkrein.core.results import AgentResult, Decision, Result
from checkrein.core.state import State
from checkrein.evals.folder import Trial
from checkrein.flows.verification import FINDINGS
from checkrein.kernel.kernel import Kernel
from checkrein.kernel.run import child_id


def family(kernel: Kernel, run: str) -> Iterator[State]:
    """A run, and then the runs below it. It blocks."""
    if rows := kernel.journal.rows(run):
        yield (state := kernel.journal.fold(rows))
        for key in [key for key, proposal in state.proposals.items() if proposal.intent]:
            yield from family(kernel, child_id(kernel, run, key))


def observe(trial: Trial, last: Result, whole: Result, states: list[State]) -> None:
    """`last` is the last reply, where the `whole` run is a conversation."""
    events = [event for state in states for event in state.events]
    trial.status, trial.reason, trial.output = last.status, last.reason, last.output
    trial.cost_usd = None if whole.cost_usd is None else Decimal(whole.cost_usd)
    trial.steps = whole.steps if isinstance(whole, AgentResult) else 1
    trial.calls = whole.history if isinstance(whole, AgentResult) else []
    trial.sent_back = any(state.status == "unverified" for state in states) or any(
        isinstance(event, Told) and event.about == FINDINGS for event in events
    )
    trial.stopped = any(isinstance(event, Ruled) and _was_stopped(event) for event in events)
    trial.needed_person = any(isinstance(event, Held) and list(event.needs) != [REQUESTER] for event in events)
    if isinstance(whole, Decision):
        trial.decision = whole.decision
        if whole.decision and whole.recommended is None:
            # The harness hands such a request to a person, which must not pass for the model's own judgement.
            trial.crash = f"the model gave no valid answer: {whole.reason}"


def _was_stopped(ruled: Ruled) -> bool:
    """A rule refused the proposal, sent it back, or overrode what the model recommended."""
    if not ruled.rules:
        return False
    if ruled.recommended:
        return ruled.rung != highest(ruled.recommended, ruled.start)
    return ruled.sent_back or ruled.rung in ("reject", "request_more_info")
