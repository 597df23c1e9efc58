"""A proposal as the policy and an approver see it, and the ruling on it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from checkrein.core.actors import REQUESTER, Actor
from checkrein.core.events import FiredRule, Observed, QuotaTotal, Reservation, Ruled
from checkrein.core.fields import Record, fact
from checkrein.core.ladder import Rung
from checkrein.core.state import State
from checkrein.core.status import Stop
from checkrein.kernel.observations import merged, observe, on_record
from checkrein.kernel.run import Run
from checkrein.policy import Fired, Policy, Ruling, Target
from checkrein.policy.plan import Age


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
    gives_back: Sequence[Reservation] = ()
    """What the effect that it reverses took from quotas."""
    also: Sequence["Case"] = ()
    """What else it amounts to, as Enter in a form does to a click on its button. The highest ruling counts."""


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


def rule(run: Run, case: Case, *, edited: bool = False) -> Ruling:
    """Rule by today's rules, and record the ruling unless it is the one on record.

    Nothing is looked up. It goes by what the last ruling saw, unless the case has been `edited` since.
    """
    observed = _last_observed(run, case, edited=edited)
    return _recorded(run, case, ruling_on(run.kernel.policy, case, observed, "stale"), observed)


def ruling_on(policy: Policy, case: Case, observed: Observed | None, age: Age) -> Ruling:
    """It records nothing."""
    ruling = policy.rule(case.target, case.values, at_least=case.at_least, observed=observed, age=age)
    return reduce(Ruling.raised_by, (ruling_on(policy, other, observed, age) for other in case.also), ruling)


async def rule_async(run: Run, case: Case, *, beside: Iterable[QuotaTotal] = ()) -> Ruling:
    """As `rule`, for a proposal that may be about to take effect: whatever its rules read is looked up afresh.

    Large values, and the functions of plugins, are evaluated in a thread. `beside` is as `observe` takes it.
    """
    policy = run.kernel.policy
    reads_world, reads_time = _reads(policy, case)
    observed: Observed | None = None
    age: Age = "fresh"
    if reads_world or reads_time:
        if _can_take_effect(run.state, case.key) and (run.live or not reads_world):
            observed = await observe(run, case.key, case.target, case.values, beside)
            for other in case.also:
                observed = merged(observed, await observe(run, case.key, other.target, other.values, beside))
        else:
            observed, age = _last_observed(run, case), "stale"
    ruling = await policy.rule_async(case.target, case.values, at_least=case.at_least, observed=observed, age=age)
    for other in case.also:
        ruling = ruling.raised_by(await policy.rule_async(other.target, other.values, observed=observed, age=age))
    if ruling.provisional and not refusal_of(case, ruling):
        return ruling
    return _recorded(run, case, ruling, observed)


def _reads(policy: Policy, case: Case) -> tuple[bool, bool]:
    """Whether its rules read the world, and whether they read the time."""
    plans = [policy.plan(one.target) for one in (case, *case.also)]
    return any(plan.reads_world for plan in plans), any(plan.reads_time for plan in plans)


def _can_take_effect(state: State, key: str) -> bool:
    """While people are being asked, what they are shown stands still."""
    proposal = state.proposal(key)
    unanswered = proposal.approval is not None and proposal.approval.status not in ("approved", "withdrawn")
    return proposal.result is None and key not in state.parked and not unanswered


def _last_observed(run: Run, case: Case, *, edited: bool = False) -> Observed | None:
    (reads_world, reads_time), rulings = _reads(run.kernel.policy, case), run.state.proposal(case.key).rulings
    if not (reads_world or reads_time):
        return None
    observed = Observed(now=run.kernel.clock.stamp() if reads_time else None)
    return observed.including(on_record(rulings[-1])) if rulings and not edited else observed


def _recorded(run: Run, case: Case, ruling: Ruling, observed: Observed | None) -> Ruling:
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
    if observed:
        ruled.including(
            observed, Observed(live_rules=[f.id for f in ruling.fired if f.live and f.rung != "auto_approve"])
        )
    if any(fired.public_reason is not None for fired in ruling.fired):
        ruled.including(Observed(full_reason=explain(case, ruling, for_approvers=True)))
    if case.details:
        ruled.including(case.details)
    if isinstance(case.details, EarlierRules):
        ruled.including(EarlierRules(rules=[*case.details.rules, *ruling.rules]))
    if not proposal.rulings or _gist(ruled) != _gist(proposal.rulings[-1]):
        run.record(ruled)
    return ruling


def named_by(case: Case, ruling: Ruling) -> list[str]:
    """Whom the rules and the tool ask for, beside the flow's own approvers."""
    return [*ruling.approvers, *[REQUESTER] * any(one.target.confirm for one in (case, *case.also))]


def _gist(ruled: Ruled) -> tuple[object, ...]:
    facts = {name: value for name, value in ruled.facts.items() if name not in ("config", "scrubbed", "now")}
    return facts, ruled.lookups, ruled.failed_lookups, ruled.failed_quotas


def refusal_of(case: Case, ruling: Ruling, *, quoting: bool = True) -> Stop | None:
    """The end of a proposal that the rules reject or send back."""
    if ruling.rung not in ("reject", "request_more_info") and not ruling.sent_back:
        return None
    reason = explain(case, ruling, quoting=quoting)
    return Stop("rejected" if ruling.rung == "reject" else "needs_info", reason, cause="rules")


def explain(case: Case, ruling: Ruling, *, quoting: bool = True, for_approvers: bool = False) -> str:
    """Why the ruling is at its rung. Without `quoting`, no error quotes a value from the proposal.

    Unless it is `for_approvers` a model may be told it, so it holds nothing of a look-up or of a withheld field.
    """
    rung = "request_more_info" if ruling.sent_back else ruling.rung
    # A person who is asked also learns what a rule found missing.
    rungs = (rung, "request_more_info") if rung == "human_review" else (rung,)
    reasons = [_why(fired, quoting, for_approvers) for fired in ruling.fired if fired.rung in rungs]
    if case.why and case.at_least == rung and (not reasons or rung != "reject"):
        reasons.append(case.why)
    if case.target.confirm and rung == "human_review":
        reasons.append(confirmation_reason(case.tool))
    return " ".join(reasons) or default_reason(case.tool, ruling.start)


def _why(fired: Fired, quoting: bool, for_approvers: bool) -> str:
    public = None if for_approvers else fired.public_reason
    if fired.error:
        error = f": {fired.error}" if quoting and public is None else ""
        # With the error withheld, the rule's own reason is all that the model can go by.
        return f'The rule "{fired.id}" could not be evaluated, so it counts as fired{error}. {public or ""}'.rstrip()
    return rule_reason(fired.id, public or fired.reason)


def rule_reason(rule: str, reason: str) -> str:
    return reason or f'The rule "{rule}" fired.'


def confirmation_reason(tool: str) -> str:
    return f"Each call of {tool} needs the requester's confirmation."


def default_reason(tool: str, start: Rung) -> str:
    """For a ruling that neither a rule nor the model raised."""
    return f"{tool} starts at {start}."
