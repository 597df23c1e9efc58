"""Turns a run into a case that expects what happened."""

from typing import Any

from checkrein.core.actors import REQUESTER
from checkrein.core.errors import InputError
from checkrein.core.events import Approved, Told
from checkrein.core.results import AgentResult, Decision
from checkrein.core.state import State
from checkrein.flows.results import result_of


def case_of(states: list[State]) -> dict[str, Any]:
    """`states` are the run's and those of the runs below it."""
    state, started = states[0], states[0].started
    if started.flow not in ("decision", "capability", "agent"):
        raise InputError(
            f"run {state.run} is not a decision's, a capability's or an agent's, so it cannot become an eval case"
        )
    if state.pruned:
        raise InputError(f"run {state.run} cannot become an eval case: its content was pruned")
    if state.status == "running":
        raise InputError(f"run {state.run} cannot become an eval case yet: it has not ended")
    result, actor = result_of(state), state.actor
    said = [started.goal, *(one.text for one in state.events if isinstance(one, Told) and one.about == "message")]
    expect: dict[str, Any] = {"status": result.status}
    if isinstance(result, Decision):
        expect["decision"] = result.decision
    if isinstance(result, AgentResult):
        made = [call for call in result.history if call["status"] == "done"]
        refused = {call["tool"] for call in result.history if call["status"] == "rejected"}
        expect["calls"] = [{"tool": call["tool"], "args": call["args"]} for call in made]
        expect["never_calls"] = sorted(refused - {c["tool"] for c in result.history if c["status"] != "rejected"})
    approvals, confirmations = _answers(states)
    case = {
        "name": f"run {state.run}",
        "on": state.name,
        **({"lines": said} if started.chat or len(said) > 1 else {"goal": started.goal}),
        "actor": _given(actor.for_rules()),
        "accept": state.accepted is not None,
        "approvals": approvals,
        "confirmations": confirmations,
        "results": _results(states),
    }
    given = {"input": started.input} if started.input or started.flow != "agent" else {}
    return _given(case) | given | {"expect": _given(expect)}


def _answers(states: list[State]) -> tuple[dict[str, str], dict[str, str]]:
    """For each tool, the last answer of an approver, and that of the requester."""
    approvals: dict[str, str] = {}
    confirmations: dict[str, str] = {}
    for state in states:
        for approval in state.approvals.values():
            tool, to_confirm = approval.opened.tool, REQUESTER in approval.opened.needs
            if to_confirm:
                confirmations[tool] = "wait"
            for answer in approval.answers:
                answers = confirmations if to_confirm and answer.by.is_same(state.actor) else approvals
                answers[tool] = "approve" if isinstance(answer, Approved) else "reject"
    return approvals, confirmations


def _results(states: list[State]) -> dict[str, Any]:
    """What each effect that may write returned, for the eval to return in its place."""
    proposals = [one for state in states for one in state.proposals.values()]
    return {
        one.result.tool: one.result.value
        for one in proposals
        if one.intent and not one.intent.repeatable and one.result and one.result.outcome == "ok"
    }


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}
