"""What an outside agent did in one session, in the order and the words in which a person would ask about it."""

from contextlib import suppress
from typing import Any

from checkrein.audit.record_types import SessionAccount, SessionCall
from checkrein.core.events import Checked, Returned
from checkrein.core.state import State
from checkrein.core.values import dumps
from checkrein.files.git import GitError
from checkrein.flows.guard import changes
from checkrein.flows.guard.events import Prompted, SessionStarted, Snapshot
from checkrein.flows.guard.flow import recorded_call
from checkrein.kernel.kernel import Kernel

_OUTCOMES = {"passed": "allowed", "prompted": "prompted", "held": "held", "rejected": "blocked"}


def account(kernel: Kernel, state: State) -> SessionAccount:
    """It blocks."""
    started, files = state.started.view(SessionStarted), None
    with suppress(GitError, OSError):
        if found := changes.plan(state, changes.snapshots_of(kernel, started.repository)):
            files = {path: changes.how_changed(*versions) for path, versions in found.files.items()}
    returned = [event for event in state.events if isinstance(event, Returned) and event.proposal.isdigit()]
    failures = [
        started.view(Snapshot).no_snapshot,
        *(recorded_call(state, e.proposal).get("no_snapshot") for e in returned),
    ]
    return SessionAccount(
        host=started.host,
        folder=started.repository or str(kernel.config.root),
        calls=_calls(state, returned),
        files=files,
        no_snapshot=next(filter(None, failures), None),
        gates={event.gate: event.status for event in state.events if isinstance(event, Checked)},
    )


def _calls(state: State, returned: list[Returned]) -> list[SessionCall]:
    """A patch or a search is ruled on in parts, and was one call to the agent."""
    calls: list[SessionCall] = []
    for event in returned:
        call = _call(state, event)
        if calls and recorded_call(state, event.proposal).get("part"):
            calls[-1]["rules"] = list(dict.fromkeys([*calls[-1]["rules"], *call["rules"]]))
            calls[-1]["what"] += f", {call['what']}" * calls[-1]["tool"].endswith("_file")
        else:
            calls.append(call)
    return calls


def _call(state: State, event: Returned) -> SessionCall:
    call, ruled = recorded_call(state, event.proposal), state.proposal(event.proposal).rulings[-1]
    return SessionCall(
        number=int(event.proposal),
        at=event.at,
        tool=ruled.tool,
        what=_subject(call),
        outcome="approved" if event.outcome == "passed" and event.approval else _OUTCOMES.get(event.outcome, "blocked"),
        rules=list(ruled.rules),
        reason=event.problem,
        approval=event.approval or (f"{state.run}:{event.proposal}" if event.view(Prompted).scope else None),
    )


def _subject(call: dict[str, Any]) -> str:
    if call["tool"] == "shell":
        return str(call["args"]["command"])
    return ", ".join(call["paths"]) if "paths" in call else dumps(call["args"])
