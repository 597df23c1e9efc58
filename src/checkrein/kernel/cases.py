"""A proposal as the policy and an approver see it, and the ruling on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from checkrein.core.actors import REQUESTER, Actor
from checkrein.core.events import FiredRule, Ruled
from checkrein.core.fields import Record, fact
from checkrein.core.ladder import Rung
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.kernel.run import Run
from checkrein.policy import Ruling, Target


class Recommendation(Record):
    """The details of a case for which the model was asked to choose a rung."""

    recommended: Rung | None = fact()


class EarlierRules(Record):
    """The details of a case that rules sent to a person from another run."""

    rules: Sequence[str] = fact()


@dataclass(frozen=True, slots=True)
class Case:
    """A proposal, with all that is needed to rule on it and to show it to an approver."""

    key: str
    """Names the proposal within its run."""
    tool: str
    target: Target
    values: dict[str, Any]
    """What the rules can read."""
    editable: str
    """Which of the values an approver is shown, and may replace."""
    at_least: Rung = "auto_approve"
    why: str = ""
    """The reason for `at_least`."""
    details: Record | None = None
    """Kept with the ruling."""
    repeatable: bool = False
    """Whether its effect can safely run again when the outcome is unknown."""
    preview: dict[str, Any] = field(default_factory=dict)
    """Shown to an approver beside the arguments. An `image` is a PNG in base64."""
    described: Mapping[str, Any] = field(default_factory=dict)
    """What the host's `preview` function made of the arguments. It is shown until they are edited."""
    approvers: Sequence[str] = ()
    """Groups beyond the flow's and the rules', such as those of a parent run."""
    undoer: Actor | None = None
    """Set where the effect reverses another, which a person may do even while the flow is off."""


UNRULED = Target((), {}, "auto_approve")
"""For the own acts of a person or of the harness, which have no model behind them."""
_TO_A_PERSON = Target((), {}, "human_review")


def human_case(key: str, what: str, args: Any, why: str) -> Case:
    """A question that no model proposed and no rule is about."""
    return Case(key, what, _TO_A_PERSON, {"args": args}, "args", "human_review", why)


def as_asked(state: State, key: str) -> Case:
    """Such a question again, from its record."""
    proposal = state.proposal(key)
    held = proposal.approval.opened if proposal.approval else None
    return human_case(key, proposal.rulings[-1].tool, held.args or {} if held else {}, held.reason if held else "")


def rule(run: Run, case: Case) -> Ruling:
    """Rule by today's rules, and record the ruling unless it is the one on record."""
    return _recorded(run, case, run.kernel.policy.rule(case.target, case.values, at_least=case.at_least))


async def rule_async(run: Run, case: Case) -> Ruling:
    """As `rule`, for a model's proposal: large values, and the functions of plugins, are evaluated in a thread."""
    return _recorded(run, case, await run.kernel.policy.rule_async(case.target, case.values, at_least=case.at_least))


def _recorded(run: Run, case: Case, ruling: Ruling) -> Ruling:
    proposal = run.state.proposal(case.key)
    if proposal.result is not None or case.key in run.state.parked:
        return ruling
    ruled = Ruled(
        proposal=case.key,
        tool=case.tool,
        rung=ruling.rung,
        start=ruling.start,
        rules=list(ruling.rules),
        allowed=list(ruling.allowed),
        unevaluated=[fired.id for fired in ruling.fired if fired.error],
        approvers=named_by(case, ruling),
        sent_back=ruling.sent_back,
        config=run.kernel.digest if run.kernel.digest != run.state.started.config else None,
        fired=[FiredRule(id=f.id, rung=f.rung, reason=f.reason, error=f.error) for f in ruling.fired],
    )
    if case.details:
        ruled.including(case.details)
    if isinstance(case.details, EarlierRules):
        ruled.including(EarlierRules(rules=[*case.details.rules, *ruling.rules]))
    if not proposal.rulings or _gist(ruled) != _gist(proposal.rulings[-1]):
        run.record(ruled)
    return ruling


def named_by(case: Case, ruling: Ruling) -> list[str]:
    """Whom the rules and the tool ask for, beside the flow's own approvers."""
    return [*ruling.approvers, *[REQUESTER] * case.target.confirm]


def _gist(ruled: Ruled) -> dict[str, object]:
    return {name: value for name, value in ruled.facts.items() if name not in ("config", "scrubbed")}


def refusal_of(case: Case, ruling: Ruling, *, quoting: bool = True) -> Stop | None:
    """The end of a proposal that the rules reject or send back."""
    if ruling.rung not in ("reject", "request_more_info") and not ruling.sent_back:
        return None
    reason = explain(case, ruling, quoting=quoting)
    return Stop("rejected" if ruling.rung == "reject" else "needs_info", reason, cause="rules")


def explain(case: Case, ruling: Ruling, *, quoting: bool = True) -> str:
    """Why the ruling is at its rung. Without `quoting`, no value from the proposal is in it."""
    rung = "request_more_info" if ruling.sent_back else ruling.rung
    # A person who is asked also learns what a rule found missing.
    rungs = (rung, "request_more_info") if rung == "human_review" else (rung,)
    reasons = [
        f'The rule "{fired.id}" could not be evaluated, so it counts as fired{f": {fired.error}" * quoting}.'
        if fired.error
        else rule_reason(fired.id, fired.reason)
        for fired in ruling.fired
        if fired.rung in rungs
    ]
    if case.why and case.at_least == rung and (not reasons or rung != "reject"):
        reasons.append(case.why)
    if case.target.confirm and rung == "human_review":
        reasons.append(confirmation_reason(case.tool))
    return " ".join(reasons) or default_reason(case.tool, ruling.start)


def rule_reason(rule: str, reason: str) -> str:
    return reason or f'The rule "{rule}" fired.'


def confirmation_reason(tool: str) -> str:
    return f"Each call of {tool} needs the requester's confirmation."


def default_reason(tool: str, start: Rung) -> str:
    """For a ruling that neither a rule nor the model raised."""
    return f"{tool} starts at {start}."
